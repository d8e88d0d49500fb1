"""The lessons as files: finding and reading them, and writing them as a handout.

People work in the lessons themselves, and no rule can tell what they typed from what we wrote. So each lesson has a
blank copy, with no outputs and no solutions, in a folder that Jupyter hides. Handouts and grading use that copy.
"""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..progress import say
from ..settings import suggest
from .parameters import as_parameters

CHECKED = re.compile(r"""\bcheck\(\s*["'](\w+)""")
MINUTES_A_POINT = 5
TEMPLATES = Path(__file__).with_name("templates")


def lessons_folder() -> Path:
    """The copy that a wheel carries, or else the checkout's notebooks/."""
    packaged = Path(__file__).with_name("lessons")
    return packaged if packaged.is_dir() else Path(__file__).resolve().parents[2] / "notebooks"


def find_lessons(wanted: Sequence[str]) -> list[Path]:
    """Notebooks by path, or lessons by number (8, 08) or name (scoreflow_loop); all lessons for an empty list."""
    lessons, found = sorted(lessons_folder().glob("[0-9][0-9]_*.ipynb")), dict[str, Path]()
    names = {name: lesson for lesson in lessons for name in (lesson.stem, lesson.stem[:2], lesson.stem[3:])}
    for word in wanted:
        path, key = Path(os.path.expanduser(word)), word.lower().removeprefix("notebooks/").removesuffix(".ipynb")
        if not (lesson := path.resolve() if path.is_file() else names.get(key.zfill(2))):
            stems = [each.stem for each in lessons]
            raise ScoreFlowError(f"There is no lesson '{word}'.{suggest(key, stems)} The lessons: {', '.join(stems)}.")
        if found.setdefault(lesson.name, lesson) != lesson:
            raise ScoreFlowError(f"Two notebooks are named {lesson.name}, so one's results would replace the other's.")
    return list(found.values()) or lessons


def open_notebook(source: Path) -> Any:
    import nbformat  # it is slow to import, and a lesson does not need it

    try:
        return nbformat.reads(source.read_text(encoding="utf-8-sig"), as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ScoreFlowError(f"{source.name} cannot be read as a notebook: {error}") from None


def read_lesson(source: Path) -> Any:
    """A lesson as it was written: without outputs, or any other trace of a run."""
    notebook = open_notebook(source)
    notebook.cells = [cell for cell in notebook.cells if not has_tag(cell, "injected-parameters")]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets"):
            part.metadata.pop(key, None)
        if part.get("cell_type") == "code":
            part.update(outputs=[], execution_count=None)
    return notebook


def has_tag(cell: Any, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def without_solutions(notebook: Any) -> Any:
    notebook.cells = [cell for cell in notebook.cells if not has_tag(cell, "solution")]
    return notebook


def sources_in(notebook: Any) -> list[str]:
    return [cell.source for cell in notebook.cells]


def code_in(notebook: Any) -> list[str]:
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


def read_blank(lesson: Path) -> Any:
    blank = lessons_folder() / ".blank" / lesson.name
    if not blank.is_file():
        raise ScoreFlowError(f"{lesson.name} has no blank copy. `python studies/record.py --no-run` makes one.")
    return read_lesson(blank)


def points_in(lesson: Any) -> dict[str, int]:
    """What each exercise is worth, by the minutes that the text above it states."""
    points, minutes = {}, None
    for cell in lesson.cells:
        if cell.cell_type == "markdown":
            minutes = re.search(r"(?i)about (\d+) minute", cell.source)
        elif checked := CHECKED.search(cell.source):
            if not minutes:
                raise ScoreFlowError(f"The text above the exercise '{checked[1]}' must say 'About N minutes'.")
            points[checked[1]] = math.ceil(int(minutes[1]) / MINUTES_A_POINT)
    return points


def export_lessons(
    folder: str | Path, lessons: Sequence[str] = (), options: dict[str, Any] | None = None
) -> list[Path]:
    """Write a handout, and return its notebooks. Nothing is written if that would replace someone's work."""
    import nbformat

    if (options or {}).get("out"):
        raise ScoreFlowError("An export goes to the folder after --export. Leave out `out`.")
    extras = (TEMPLATES / "README.md", *lessons_folder().glob("*.py"))
    files = {Path(folder, path.name): path.read_bytes() for path in extras}
    parameters = as_parameters(options or {})
    for lesson in find_lessons(lessons):
        blank = read_blank(lesson)
        if sources_in(without_solutions(read_lesson(lesson))) != sources_in(blank):
            say(f"What was typed into {lesson.name} is left out. To change a lesson for your class, edit the handout.")
        for cell in (cell for cell in blank.cells if has_tag(cell, "parameters")):
            for name, value in parameters.items():
                before, _, after = cell.source.partition(f"\n{name} = None")
                cell.source = f"{before}\n{name} = {value!r}{after}"  # on the setting's own line, or else at the end
        files[Path(folder, lesson.name)] = f"{nbformat.writes(blank)}\n".encode()
    if changed := [path.name for path, data in files.items() if path.is_file() and path.read_bytes() != data]:
        raise ScoreFlowError(f"{folder} holds other versions of {', '.join(changed)}. Export to another folder.")
    for path, data in files.items():
        storage.write_bytes(path, data)
    return [path for path in files if path.suffix == ".ipynb"]
