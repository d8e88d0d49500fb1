"""Marking the notebooks that a class hands in: each exercise is right if its checker accepts it.

otter-grader and nbgrader run a whole notebook, which here takes minutes and models, and want tests in their own form.
"""

import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from .. import storage
from ..errors import ScoreFlowError
from ..progress import say
from ..reports.tables import Table
from ..sandbox.process import environment, watch
from .exercises import checker_module
from .gradebook import IMPORTED, Marks, Points, gradebook, refuse_unclear_names, student_of
from .handed_in import try_answers
from .notebooks import CHECKED, code_in, find_lessons, open_notebook, points_in, read_blank

SECONDS, MEMORY = 60, 4 * 10**9  # processor time for each statement and each answer
LARGEST_NOTEBOOK, LARGEST_ZIP = 50e6, 500e6
IGNORED = (".*", "__MACOSX", "__pycache__", "outputs")  # what tools leave in a student's folder
COLUMNS = ("notebook", "lesson", "exercise", "points", "status", "reason")
BEST_FIRST = ("right", "wrong", "unanswered", "begun")  # as in Jupyter, a right answer is kept whatever follows
# On Linux, each notebook's process is forked from one that has done the slow imports.
PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
# With an empty home and no hub, no model can load. Each notebook has an `outputs` of its own, with no saved answers.
VARIABLES = dict(HF_HUB_OFFLINE="1", SCOREFLOW_OUTPUTS="outputs", SCOREFLOW_PROFILE="cpu", MPLBACKEND="agg")
VARIABLES |= dict(PYTHONPATH=str(Path(__file__).parents[2]), PYTHONSAFEPATH="1")


def mark_folder(folder: str | Path, out: str | Path | None = None) -> Path:
    """Mark every notebook in a folder and below it, and return the file of the marks. A gradebook goes beside it."""
    folder = Path(os.path.expanduser(folder))
    if not folder.is_dir():
        raise ScoreFlowError(f"{folder} is not a folder. Name the one that holds the returned notebooks.")
    blanks = {lesson.stem: read_blank(lesson) for lesson in find_lessons([])}
    lessons = {stem: points_in(blank) for stem, blank in blanks.items()}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        paths, lesson_of, marks = dict(files_in(folder, scratch)), {}, Marks()
        for name, path in paths.items():
            try:
                lesson_of[name] = lesson_in(path, lessons)
            except (ScoreFlowError, OSError) as error:
                marks.append(dict(zip(COLUMNS, (name, "", "", 0, "unreadable", str(error)))))
                say(f"{name} is not graded. {error}")
        if not lesson_of:
            raise ScoreFlowError(f"{folder} holds no notebook of the course.")
        refuse_unclear_names(lesson_of, lessons)
        say(f"Students found: {len({student_of(name, lessons) for name in paths})}. Notebooks: {len(lesson_of)}.")
        preload([blanks[lesson] for lesson in set(lesson_of.values())])
        jobs = [(name, paths[name], lesson, blanks[lesson], lessons[lesson]) for name, lesson in lesson_of.items()]
        variables, workers = environment(scratch) | VARIABLES, min(os.cpu_count() or 1, 4)
        with patch.dict(os.environ, variables, clear=True), ThreadPoolExecutor(workers) as pool:
            marks += [mark for its in pool.map(lambda job: mark_notebook(*job), jobs) for mark in its]
    target = write_table(marks, Path(os.path.expanduser(out)) if out else folder / "grades.csv")
    book = write_table(gradebook(marks, lessons), target.with_name("gradebook.csv"))
    say(f"The gradebook, with a row for each student, is {book.as_posix()}.")
    return target


def write_table(rows: Marks, path: Path) -> Path:
    with storage.unedited(path) as target:
        storage.write_bytes(target, Table(rows).csv().encode("utf-8-sig"))
    return target


def files_in(folder: Path, scratch: str, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Each notebook's name and path, in zips too. A student's folder or file that holds none is given itself."""
    for path in sorted(path for path in folder.iterdir() if not any(map(path.match, IGNORED))):
        name, inner = prefix + path.name, path
        if path.suffix.lower() == ".zip" and ".zip/" not in prefix.lower():
            with suppress(OSError, RuntimeError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) <= LARGEST_ZIP:
                    archive.extractall(unpacked := tempfile.mkdtemp(dir=scratch))
                    inner = Path(unpacked)
        if inner.is_dir():
            yield from list(files_in(inner, scratch, f"{name}/")) or ([] if prefix else [(f"{name}/", inner)])
        elif re.search(r"(?i)\.ipynb|\.zip$", path.name) or not (prefix or path.suffix in (".csv", ".md")):
            yield name, path


def lesson_in(path: Path, lessons: Points) -> str:
    """The lesson, by the notebook's exercises or else by its name."""
    if path.is_dir() or path.suffix.lower() == ".zip":
        raise ScoreFlowError("It holds no notebook, or is a zip that is damaged, locked, nested or over 500 MB.")
    if path.stat().st_size > LARGEST_NOTEBOOK:
        raise ScoreFlowError("It is larger than 50 MB.")
    own = set(CHECKED.findall("\n".join(code_in(open_notebook(path)))))
    lesson = max(lessons, key=lambda stem: (len(own & lessons[stem].keys()), stem in path.name))
    if not lessons[lesson] or not (own & lessons[lesson].keys() or lesson in path.name):
        raise ScoreFlowError("It holds no exercise of the course.")
    return lesson


def preload(blanks: list[Any]) -> None:
    code = "\n".join(source for blank in blanks for source in code_in(blank))
    modules = re.findall(r"^(?:from|import) ([\w.]+)", code, re.MULTILINE)
    checkers = map(checker_module, CHECKED.findall(code))
    PROCESSES.set_forkserver_preload([__name__, f"{__package__}.plots", *modules, *checkers])


def mark_notebook(name: str, path: Path, lesson: str, blank: Any, worth: dict[str, int]) -> Marks:
    """After a step that hangs or crashes, the notebook runs again without that step."""
    cells, ours = code_in(open_notebook(path)), [source for source in code_in(blank) if not CHECKED.search(source)]
    sent, skipped = [(exercise, "unanswered", "") for exercise in worth], set[str]()
    others = (*IGNORED, "*.ipynb*", "*.zip") if "/" in name else ("*[!y]",)  # beside a loose one, only Python files
    while True:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            shutil.copytree(path.parent, folder, True, shutil.ignore_patterns(*others), dirs_exist_ok=True)
            if not (cause := run_process((cells, ours, list(worth), folder, skipped), sent)):
                break
        exercise, _, step = next((each for each in reversed(sent) if each[1] == "begun"), ("", "", ""))
        if not step or step in skipped:
            raise ScoreFlowError(f"The process that marks {name} could not run. {cause}")
        skipped.add(step)
        sent.append((exercise, "wrong", cause))
    sent.sort(key=lambda each: (BEST_FIRST.index(each[1]), each[2] == IMPORTED))
    best = [next(each for each in sent if each[0] == exercise) for exercise in worth]
    rows = [(name, lesson, each, worth[each] * (status == "right"), status, why[:500]) for each, status, why in best]
    say(f"{name}: {sum(row[3] for row in rows)} of {sum(worth.values())} points")
    return [dict(zip(COLUMNS, row)) for row in rows]


def run_process(arguments: tuple[Any, ...], sent: list[tuple[str, str, str]]) -> str | None:
    """Add what one process sends to `sent`. If it does not reach the notebook's end, say why."""
    reader, writer = PROCESSES.Pipe(duplex=False)
    child = PROCESSES.Process(target=try_answers, args=(*arguments, writer))
    child.start()
    writer.close()
    try:
        while not (cause := watch(child.pid, reader.poll, SECONDS, MEMORY)) and (message := reader.recv())[1] != "done":
            sent.append(message)
        return cause
    except EOFError:
        return "It ended the process."
    finally:
        with suppress(psutil.Error):
            for process in psutil.Process(child.pid).children(recursive=True):
                process.kill()
        child.kill()
