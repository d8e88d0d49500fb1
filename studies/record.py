"""Runs lessons with every solution filled in, and copies their outputs into notebooks/. The exercises stay unanswered.

python studies/record.py [LESSON ...]      all lessons, or some, by number or name
python studies/record.py --no-run          only renew the blank copies, after a change to a lesson's text
"""

import argparse
import gzip
import json
import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import nbformat
import psutil
from solved import solutions_in, with_solutions

from scoreflow_lite import ScoreFlowError, storage
from scoreflow_lite.course.notebooks import (
    code_in,
    find_lessons,
    has_tag,
    open_notebook,
    read_lesson,
    without_solutions,
)
from scoreflow_lite.executors.cache import RECORDED_FILE, RECORDED_FORMAT, CallCache, read_recorded
from scoreflow_lite.executors.calls import Reply
from scoreflow_lite.settings import reference_folder

ROOT = Path(__file__).resolve().parents[1]
TIMES = ROOT / "outputs" / "reference" / "course.json"
LOCAL_PATH = re.compile(r"(?<![\w.])/(?:home|Users|root|work|tmp|var|opt|mnt|usr)/|\b[A-Z]:\\\w{2}|site-packages")
UNANSWERED = re.compile(r"is not answered yet|: the library's, since")


def write_notebook(notebook: Any, path: Path) -> None:
    storage.write_bytes(path, f"{nbformat.writes(notebook)}\n".encode())


def write_blanks(lessons: list[Path]) -> None:
    names = [lesson.name for lesson in find_lessons([])]
    folder = find_lessons([])[0].with_name(".blank")
    for lesson in lessons:
        write_notebook(without_solutions(read_lesson(lesson)), folder / lesson.name)
    for blank in folder.glob("*.ipynb"):
        if blank.name not in names:
            blank.unlink()


def save_solutions(folder: Path) -> None:
    """As if the student had answered every lesson, so that `yours` finds them in a lesson that runs alone."""
    for lesson in find_lessons([]):
        for name, solution in solutions_in(read_lesson(lesson)).items():
            storage.write_bytes(folder / f"{name}.py", solution.encode())


def run_solved(lesson: Path, profile: str, out: Path) -> tuple[Path, float]:
    """Returns the executed copy, and the most gigabytes that any one process held, which is the lesson's kernel.

    A sum would count the kernel twice whenever it starts a sandbox, which at first shares all of its memory.
    """
    solved = out / "solved" / lesson.name
    with storage.unedited(out / "course" / lesson.name) as executed:
        executed.unlink(missing_ok=True)  # the course will choose the same name
    write_notebook(with_solutions(read_lesson(lesson)), solved)
    command = [sys.executable, "-m", "scoreflow_lite", "course", str(solved), "--profile", profile, "--out", str(out)]
    process, peak = psutil.Popen(command, env=os.environ | {"SCOREFLOW_ANSWERS": str(out / "solved")}), 0
    while process.poll() is None:
        with suppress(psutil.Error):  # a process ended while it was being read
            peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.25)
    if process.returncode:
        raise ScoreFlowError(f"{lesson.stem} failed, so it was not recorded.")
    return executed, round(peak / 1e9, 1)


def portable(text: str, out: Path) -> str:
    """An output's text, with this machine's folders as a student in the project's folder would see them."""
    text = text.replace(str(out), "outputs").replace(f"{ROOT}{os.sep}", "")
    if found := LOCAL_PATH.search(text) or UNANSWERED.search(text):
        shown = text[max(0, found.start() - 200) : found.end() + 200]
        raise ScoreFlowError(f"An output shows a path of this machine, or an unanswered exercise:\n{shown}")
    return text


def copy_outputs(executed: Path, lesson: Path, out: Path) -> None:
    """The lesson is read anew, so that its text may be edited while it runs."""
    notebook, solved = read_lesson(lesson), with_solutions(read_lesson(lesson))
    if code_in(solved) != code_in(read_lesson(executed)):
        raise ScoreFlowError(f"The code of {lesson.name} changed while it ran, so it was not recorded.")
    ran = (cell for cell in open_notebook(executed).cells if "outputs" in cell)
    ran = (cell for cell in ran if not has_tag(cell, "injected-parameters"))
    for number, (cell, done) in enumerate(zip((cell for cell in notebook.cells if "outputs" in cell), ran), start=1):
        if has_tag(cell, "exercise"):  # "is right" would be untrue below a stub
            continue
        cell.update(outputs=done.outputs, execution_count=number)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = number
            if "text" in output:
                output.text = portable(output.text, out)
            data = output.get("data", {})
            data.update({kind: portable(text, out) for kind, text in data.items() if kind.startswith("text/")})
    write_notebook(notebook, lesson)


def encode_recorded(replies: Mapping[str, Reply]) -> bytes:
    stored = {"format": RECORDED_FORMAT, "replies": {key: asdict(reply) for key, reply in sorted(replies.items())}}
    return gzip.compress(json.dumps(stored).encode(), mtime=0)


def keep_replies(out: Path) -> None:
    """Add the calls that were made there to the recorded replies, so that a student sees what the text tells."""
    cache, path = CallCache(out / "cache"), reference_folder() / RECORDED_FILE
    keys = [key.decode() for (key,) in cache.db.execute("SELECT key FROM calls").fetchall()]
    made = {key: reply for key in keys if (reply := cache.get(key))}
    storage.write_bytes(path, encode_recorded(made | dict(read_recorded(path))))


def note_time(lesson: Path, seconds: float, peak_gb: float) -> None:
    times: dict[str, Any] = json.loads(TIMES.read_text()) if TIMES.exists() else {"format": 1}
    known = times.get("seconds", {}) | {lesson.stem: round(seconds)}
    times["seconds"] = {each.stem: known[each.stem] for each in find_lessons([]) if each.stem in known}
    times["peak_gb"] = {"cpu": peak_gb}
    storage.write(TIMES, times)


def record(wanted: list[str], profile: str, out: Path, timed: bool) -> None:
    lessons, peak = find_lessons(wanted), 0.0
    if timed and wanted and TIMES.exists():  # the peak may be that of a lesson which does not run now
        peak = json.loads(TIMES.read_text()).get("peak_gb", {}).get(profile, 0.0)
    save_solutions(out / "solved")
    for lesson in lessons:
        executed, gigabytes = run_solved(lesson, profile, out)
        peak = max(peak, gigabytes)
        if profile == "cpu":
            copy_outputs(executed, lesson, out)
            keep_replies(out)
            write_blanks([lesson])
        if timed and profile == "cpu":
            note_time(lesson, open_notebook(executed).metadata.papermill.duration, peak)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lessons", nargs="*", metavar="LESSON")
    parser.add_argument("--profile", choices=("cpu", "smoke"), default="cpu", help="only cpu's outputs are copied")
    parser.add_argument("--out", type=Path, default=ROOT / "outputs" / "recording", help="for the cache and the runs")
    parser.add_argument("--times", action="store_true", help=f"write the seconds and the peak memory to {TIMES.name}")
    parser.add_argument("--no-run", action="store_true", help="only renew the blank copies")
    args = parser.parse_args()
    try:
        if args.no_run:
            write_blanks(find_lessons(args.lessons))
        else:
            record(args.lessons, args.profile, args.out.resolve(), args.times)
    except ScoreFlowError as error:
        sys.exit(str(error))
