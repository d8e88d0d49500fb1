"""Marking what a class hands in: finding the notebooks and whose they are, and a row of points for each student.

otter-grader and nbgrader run a whole notebook, which here takes minutes and models, and want tests in their own form.
"""

import os
import re
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .. import storage
from ..errors import ScoreFlowError
from ..ideas import load_function
from ..progress import say
from ..reports.tables import Table
from ..sandbox.process import environment
from .exercises import checker_files
from .handed_in import COLUMNS, IGNORED, IMPORTED, Marks, mark_notebook, preload
from .notebooks import CHECKED, code_in, find_lessons, lessons_folder, open_notebook, points_in, read_blank, read_lesson

LARGEST_NOTEBOOK, LARGEST_ZIP = 50e6, 500e6
# With an empty home and no hub, no model can load. Each notebook has an `outputs` of its own, with no saved answers.
VARIABLES = dict(HF_HUB_OFFLINE="1", SCOREFLOW_OUTPUTS="outputs", SCOREFLOW_PROFILE="cpu", MPLBACKEND="agg")
VARIABLES |= dict(PYTHONPATH=str(Path(__file__).parents[2]), PYTHONSAFEPATH="1")
NAMELESS = "(no name)"
Points = dict[str, dict[str, int]]  # by lesson, and then by exercise
# Canvas names a download NAME_USER_FILE_..., with two numbers, and may put LATE after the name.
CANVAS = re.compile(r"([^_]+)_(?:LATE_)?(\d+)_\d{3,}_")
# What browsers, Colab, Jupyter and people add to a file's name.
WORDS = r"copy of|copy ?\d*|final|solved|v\d+|week ?\d+"
ADDED = rf"\.ipynb[^/]*|\.(?:zip|pdf|html|py)\b|\(\d+\)|(?<![^\W_])(?:{WORDS})(?![^\W_])"


def mark_folder(folder: str | Path, out: str | Path | None = None, handout: str | Path | None = None) -> Path:
    """Mark every notebook in a folder and below it, and return the file of the marks. A gradebook goes beside it."""
    folder = Path(os.path.expanduser(folder))
    if not folder.is_dir():
        raise ScoreFlowError(f"{folder} is not a folder. Name the one that holds the returned notebooks.")
    own = Path(handout or lessons_folder(), "checkers.py").expanduser().resolve()
    blanks = read_handout(own) if handout else {lesson.stem: read_blank(lesson) for lesson in find_lessons([])}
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
        for stem in set() if handout else set(lesson_of.values()):
            lessons[stem] = handed_out(lessons[stem], [paths[name] for name in lesson_of if lesson_of[name] == stem])
        preload([blanks[lesson] for lesson in set(lesson_of.values())], own)
        jobs = [(name, paths[name], stem, blanks[stem], lessons[stem], own) for name, stem in lesson_of.items()]
        variables, workers = environment(scratch) | VARIABLES, min(os.cpu_count() or 1, 4)
        with patch.dict(os.environ, variables, clear=True), ThreadPoolExecutor(workers) as pool:
            marks += [mark for its in pool.map(lambda job: mark_notebook(*job), jobs) for mark in its]
    target = write_table(marks, Path(os.path.expanduser(out)) if out else folder / "grades.csv")
    book = write_table(gradebook(marks, lessons), target.with_name("gradebook.csv"))
    say(f"The gradebook, with a row for each student, is {book.as_posix()}.")
    return target


def read_handout(checkers: Path) -> dict[str, Any]:
    """The notebooks beside the instructor's checkers. A fault in those stops the grading, and costs no points."""
    blanks = {path.stem: read_lesson(path) for path in sorted(checkers.parent.glob("*.ipynb"))}
    if not blanks:
        raise ScoreFlowError(f"{checkers.parent} is no handout: it holds no notebook.")
    for name in (name for blank in blanks.values() for name in points_in(blank)):
        if checkers in checker_files(name, checkers):
            load_function(f"{checkers}:check_{name}")
    return blanks


def handed_out(worth: dict[str, int], notebooks: list[Path]) -> dict[str, int]:
    """A lesson's exercises, less those that no notebook of the class mentions, as with an older handout."""
    code = "\n".join(cell for path in notebooks for cell in code_in(open_notebook(path)))
    kept = {name: points for name, points in worth.items() if re.search(rf"""\b{name}[("']""", code)} or worth
    if others := sorted((worth.keys() | set(CHECKED.findall(code))) - kept.keys()):
        say(f"Not marked, since the lesson or the notebooks lack them: {', '.join(others)}. Name your --handout.")
    return kept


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
        raise ScoreFlowError("It holds no exercise that was handed out.")
    return lesson


def name_in(file: str, lessons: Points) -> str:
    """What is left of a file's name or path without the lesson's name and the marks of a copy."""
    if canvas := CANVAS.match(file):
        return f"{canvas[1]}_{canvas[2]}"
    parts = re.split("|".join([ADDED, *map(re.escape, lessons)]), file, flags=re.IGNORECASE)
    return " ".join(filter(None, (part.strip(" _-./") for part in parts)))


def student_of(notebook: str, lessons: Points) -> str:
    """A folder's name is taken as it is. A zip's is read as a notebook's."""
    top, slash, _ = notebook.partition("/")
    return top if slash and not top.lower().endswith(".zip") else name_in(top, lessons) or NAMELESS


def refuse_unclear_names(lesson_of: dict[str, str], lessons: Points) -> None:
    """Two notebooks of one lesson are a resubmission only if their names show that one student sent both."""
    together = defaultdict(list)
    for notebook, lesson in lesson_of.items():
        together[student_of(notebook, lessons), lesson].append(notebook)
    unclear, mixed = [], {}
    for (student, lesson), notebooks in together.items():
        tops, _, inner = zip(*(notebook.partition("/") for notebook in notebooks))
        # `homework.ipynb` and `homework (1).ipynb` are two downloads, and neither names anybody.
        if len(set(tops)) > 1 and not (student != NAMELESS and all(lesson in top or CANVAS.match(top) for top in tops)):
            unclear += notebooks
        if len({name_in(path, lessons) for path in inner} - {""}) > 1:
            mixed[student] = notebooks
    folders = {student_of(notebook, lessons) for notebook in lesson_of if "/" in notebook}
    if 2 * len(mixed) >= len(folders):  # then the folders are rather weeks, or a whole class's download
        unclear += [notebook for notebooks in mixed.values() for notebook in notebooks]
    if unclear:
        raise ScoreFlowError(
            "Nothing was graded, since these names do not tell whether one student sent the notebooks, or several. "
            "Give each student a folder, directly inside the one that you grade, and one name for a lesson.\n"
            + "\n".join(unclear)
        )


def gradebook(marks: Marks, lessons: Points) -> list[dict[str, Any]]:
    """A lesson counts once anyone has handed it in."""
    students: dict[str, dict[str, Marks]] = defaultdict(lambda: defaultdict(list))
    for mark in marks:
        students[student_of(mark["notebook"], lessons)][mark["notebook"]].append(mark)
    counted = {lesson: points for lesson, points in lessons.items() if any(mark["lesson"] == lesson for mark in marks)}
    return [{"student": name} | row_of(list(students[name].values()), counted) for name in sorted(students)]


def row_of(notebooks: list[Marks], lessons: Points) -> dict[str, Any]:
    """Of several notebooks of one lesson, the best counts: a download does not keep the times that files were sent."""
    points = {}
    flags: dict[str, list[str]] = {"missing": [], "resubmitted": [], "only imports ours": []}
    for lesson in lessons:
        handed_in = [marks for marks in notebooks if marks[0]["lesson"] == lesson]
        best = max(handed_in, key=lambda marks: sum(mark["points"] for mark in marks), default=[])
        points[lesson] = sum(mark["points"] for mark in best)
        if len(handed_in) != 1:
            flags["resubmitted" if handed_in else "missing"].append(lesson)
        flags["only imports ours"] += [mark["exercise"] for mark in best if mark["reason"] == IMPORTED]
    flags["unreadable"] = [marks[0]["notebook"] for marks in notebooks if marks[0]["status"] == "unreadable"]
    totals = {"total": sum(points.values()), "out of": sum(sum(each.values()) for each in lessons.values())}
    return points | totals | {flag: ", ".join(names) for flag, names in flags.items()}
