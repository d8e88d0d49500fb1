"""Whose a notebook is, and from the marks of all notebooks, a row for each student."""

import re
from collections import defaultdict
from typing import Any

from ..errors import ScoreFlowError

IMPORTED = "It only imports the library's answer."
NAMELESS = "(no name)"
Marks = list[dict[str, Any]]
Points = dict[str, dict[str, int]]  # by lesson, and then by exercise
# Canvas names a download NAME_USER_FILE_..., with two numbers, and may put LATE after the name.
CANVAS = re.compile(r"([^_]+)_(?:LATE_)?(\d+)_\d{3,}_")
# What browsers, Colab, Jupyter and people add to a file's name.
WORDS = r"copy of|copy ?\d*|final|solved|v\d+|week ?\d+"
ADDED = rf"\.ipynb[^/]*|\.(?:zip|pdf|html|py)\b|\(\d+\)|(?<![^\W_])(?:{WORDS})(?![^\W_])"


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
