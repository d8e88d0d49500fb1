"""From the marks of each notebook to a row for each student."""

import math
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

from ..errors import ScoreFlowError
from .handed_in import CHECKED, IMPORTED
from .notebooks import has_tag

MINUTES_A_POINT = 5
Marks = list[dict[str, Any]]
Points = dict[str, dict[str, int]]  # by lesson, and then by exercise


def points_in(lesson: Any) -> dict[str, int]:
    """What each exercise is worth, by the minutes that the cell above it states."""
    points = {}
    for statement, cell in pairwise(lesson.cells):
        if has_tag(cell, "exercise"):
            checked, minutes = CHECKED.search(cell.source), re.search(r"About (\d+) minutes", statement.source)
            if not (checked and minutes):
                raise ScoreFlowError(f"This exercise needs a `check`, and 'About N minutes' above it:\n{cell.source}")
            points[checked[1]] = math.ceil(int(minutes[1]) / MINUTES_A_POINT)
    return points


def student_of(notebook: str, lessons: Points) -> str:
    """The first folder in the notebook's path; or else its name, without the lesson's name and a copy's number."""
    path = PurePosixPath(notebook)
    if len(path.parts) > 1:
        return path.parts[0]
    name = re.sub(r" ?\(\d+\)$", "", path.stem)
    # Canvas names a download NAME_USER_FILE_..., with two numbers, and may put LATE after the name.
    if canvas := re.match(r"([^_]+)_(?:LATE_)?(\d+)_\d{3,}_", name):
        return f"{canvas[1]}_{canvas[2]}"
    parts = (part.strip(" _-.") for part in re.split("|".join(map(re.escape, lessons)), name))
    return next(filter(None, parts), name)


def gradebook(marks: Marks, lessons: Points) -> list[dict[str, Any]]:
    """A lesson counts once anyone has handed it in."""
    students: dict[str, dict[str, Marks]] = defaultdict(lambda: defaultdict(list))
    for mark in marks:
        students[student_of(mark["notebook"], lessons)][mark["notebook"]].append(mark)
    counted = {lesson: points for lesson, points in lessons.items() if any(mark["lesson"] == lesson for mark in marks)}
    return [{"student": name} | row_of(list(students[name].values()), counted) for name in sorted(students)]


def row_of(notebooks: list[Marks], lessons: Points) -> dict[str, Any]:
    """Of several notebooks of one lesson, the best counts: a download does not keep the times that files were sent."""

    def earned(marks: Marks) -> int:
        return sum(lessons[mark["lesson"]][mark["exercise"]] for mark in marks if mark["status"] == "right")

    points = {}
    flags: dict[str, list[str]] = {"missing": [], "resubmitted": [], "only imports ours": []}
    for lesson in lessons:
        handed_in = [marks for marks in notebooks if marks[0]["lesson"] == lesson]
        best = max(handed_in, key=earned, default=[])
        points[lesson] = earned(best)
        if len(handed_in) != 1:
            flags["resubmitted" if handed_in else "missing"].append(lesson)
        flags["only imports ours"] += [mark["exercise"] for mark in best if mark["reason"] == IMPORTED]
    flags["unreadable"] = [marks[0]["notebook"] for marks in notebooks if marks[0]["status"] == "unreadable"]
    totals = {"total": sum(points.values()), "out of": sum(sum(each.values()) for each in lessons.values())}
    return points | totals | {flag: ", ".join(names) for flag, names in flags.items()}
