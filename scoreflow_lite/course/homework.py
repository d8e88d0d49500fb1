"""Marking the notebooks that a class hands in: each exercise is right if its checker accepts it.

otter-grader and nbgrader run a whole notebook, which here takes minutes and models, and want tests in their own form.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from .. import storage
from ..errors import ScoreFlowError
from ..progress import say
from ..reports.tables import Table
from ..sandbox.process import environment, usage
from .gradebook import gradebook, points_in
from .handed_in import CHECKED, code_cells
from .notebooks import find_lessons, read_blank

SECONDS = 60  # for each exercise
MEMORY = 4e9
LARGEST_NOTEBOOK = 50e6


def mark_folder(folder: str | Path, out: str | Path | None = None) -> Path:
    """Mark every notebook in a folder and below it, and return the file of the marks. A gradebook goes beside it."""
    folder = Path(os.path.expanduser(folder))
    if not folder.is_dir():
        raise ScoreFlowError(f"{folder} is not a folder. Name the one that holds the returned notebooks.")
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".ipynb")
    notebooks = [path for path in found if not any(part[0] == "." for part in path.relative_to(folder).parts)]
    if not notebooks:
        raise ScoreFlowError(f"{folder} holds no notebook.")
    lessons = {lesson.stem: points_in(read_blank(lesson)) for lesson in find_lessons([])}
    rows = []
    for path in notebooks:
        name, marks = path.relative_to(folder).as_posix(), mark_notebook(path, lessons)
        rows += [{"notebook": name} | mark for mark in marks]
        total = f"{sum(mark['points'] for mark in marks)} of {len(marks)}"
        say(f"{name}: {total if marks[0]['exercise'] else marks[0]['reason']}")
    target = write_table(rows, Path(os.path.expanduser(out)) if out else folder / "grades.csv")
    book = write_table(gradebook(rows, lessons), target.with_name("gradebook.csv"))
    say(f"The gradebook, with a row for each student, is {book.as_posix()}.")
    return target


def write_table(rows: list[dict[str, Any]], path: Path) -> Path:
    """An earlier file may hold the instructor's own corrections, so it stays, and the new one gets a number."""
    data = Table(rows).csv().encode("utf-8-sig")
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    while path.exists() and not (path.is_file() and path.read_bytes() == data):
        path = next(others)
    storage.write_bytes(path, data)
    return path


def exercises_in(path: Path) -> list[str]:
    return list(dict.fromkeys(name for cell in code_cells(path) for name, _ in CHECKED.findall(cell)))


def mark_notebook(path: Path, lessons: dict[str, dict[str, int]]) -> list[dict[str, Any]]:
    try:
        if path.stat().st_size > LARGEST_NOTEBOOK:
            raise ScoreFlowError(f"It is larger than {LARGEST_NOTEBOOK / 1e6:.0f} MB.")
        lesson, names = lesson_of(path, lessons)
    except (ScoreFlowError, OSError) as error:
        return [{"lesson": "", "exercise": "", "points": 0, "status": "unreadable", "reason": str(error)}]
    verdicts: list[list[str]] = []
    while len(verdicts) < len(names):  # an answer that hangs or crashes costs only its own point
        verdicts += run_checkers(path, names[len(verdicts) :])
    return [
        {"lesson": lesson, "exercise": name, "points": int(status == "right"), "status": status, "reason": reason[:500]}
        for name, (status, reason) in zip(names, verdicts)
    ]


def lesson_of(path: Path, lessons: dict[str, dict[str, int]]) -> tuple[str, list[str]]:
    """The lesson, by the notebook's exercises or else its name, and all its exercises: a deleted one earns nothing."""
    own = set(exercises_in(path))
    lesson = max(lessons, key=lambda stem: (len(own & lessons[stem].keys()), stem in path.stem))
    if not lessons[lesson] or not (own & lessons[lesson].keys() or lesson in path.stem):
        raise ScoreFlowError("It holds no exercise of the course.")
    return lesson, list(lessons[lesson])


def run_checkers(path: Path, names: list[str]) -> list[list[str]]:
    """The verdicts of one process, up to and with the exercise at which it ended."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        report = Path(scratch, "report.jsonl")
        report.touch()
        command = [sys.executable, "-m", "scoreflow_lite.course.handed_in", str(path.resolve()), str(report), *names]
        variables = environment(scratch) | {"PYTHONPATH": str(Path(__file__).parents[2]), "HF_HUB_OFFLINE": "1"}
        variables["SCOREFLOW_OUTPUTS"] = scratch  # or `yours` would find the instructor's saved answers
        silent: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        child = subprocess.Popen(command, cwd=scratch, env=variables, **silent)
        try:
            cause = watch(child, report)
        finally:
            with suppress(psutil.Error):
                for process in psutil.Process(child.pid).children(recursive=True):
                    process.kill()
            child.kill()
            child.wait()
        verdicts = [json.loads(line) for line in report.read_text(encoding="utf-8").splitlines()]
    return [*verdicts, ["wrong", cause]][: len(names)]


def watch(child: subprocess.Popen[bytes], report: Path) -> str:
    """Wait until the process ends or passes a limit, and say which. The clock starts again with each verdict."""
    size, since = 0, time.monotonic()
    while child.poll() is None:
        if report.stat().st_size > size:
            size, since = report.stat().st_size, time.monotonic()
        if time.monotonic() - since > SECONDS:
            return f"It ran for more than {SECONDS} seconds."
        if usage(child)[1] > MEMORY:
            return f"It used more than {MEMORY / 1e9:g} GB of memory."
        time.sleep(0.05)
    return "It ended the process."
