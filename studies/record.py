"""Records the times of a finished course. A cpu course's lessons are also copied, with their outputs, to notebooks/.

python studies/record.py [OUTPUTS] [--run PROFILE]
"""

import argparse
import json
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil

ROOT = Path(__file__).parents[1]


def peak_gb(command):
    """Run a command, and return the most memory that it or any one descendant held: in a course, a lesson's kernel.

    A sum would count the kernel twice whenever it starts a sandbox, which at first shares all of its memory.
    """
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with suppress(psutil.Error):  # a process ended while it was being read
            peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.25)
    if process.returncode:
        sys.exit("The course failed, so nothing was recorded.")
    return round(peak / 1e9, 1)


def record_lesson(path):
    """Returns the key of course.json for the lesson's profile, and the seconds that it took."""
    notebook = nbformat.read(path, as_version=4)
    run = notebook.metadata.papermill
    if run.exception is not None or not run.end_time:
        sys.exit(f"{path} did not finish.")
    if run.parameters == {"profile": "smoke"}:
        return "smoke_seconds", round(run.duration)
    if run.parameters not in ({}, {"profile": "cpu"}):
        sys.exit(f"{path} was not run with the defaults of the cpu or smoke profile.")
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets"):
            part.metadata.pop(key, None)
    nbformat.write(notebook, ROOT / "notebooks" / path.name)
    return "seconds", round(run.duration)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="?", type=Path, default=ROOT / "outputs")
    parser.add_argument("--run", choices=("cpu", "smoke"), help="run the course first, and record its peak memory too")
    args = parser.parse_args()
    times = ROOT / "outputs" / "reference" / "course.json"
    record = json.loads(times.read_text()) if times.exists() else {"format": 1}
    if args.run:
        command = [sys.executable, "-m", "scoreflow_lite", "course", "--profile", args.run, "--out", args.outputs]
        record.setdefault("peak_gb", {})[args.run] = peak_gb(command)
    for lesson in sorted(args.outputs.glob("course/*.ipynb")):
        key, seconds = record_lesson(lesson)
        record.setdefault(key, {})[lesson.stem] = seconds
    times.write_text(json.dumps(record, indent=1) + "\n")
