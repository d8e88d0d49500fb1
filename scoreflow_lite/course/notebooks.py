"""The lessons as files: finding and reading them, and their blank copies.

People work in the lessons themselves, and no rule can tell what they typed from what we wrote. So each lesson has a
blank copy, with no outputs and no solutions, in a folder that Jupyter hides. Handouts and grading use that copy.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import ScoreFlowError
from ..settings import suggest


def lessons_folder() -> Path:
    """The copy that a wheel carries, or else the checkout's notebooks/."""
    packaged = Path(__file__).with_name("lessons")
    return packaged if packaged.is_dir() else Path(__file__).resolve().parents[2] / "notebooks"


def find_lessons(wanted: Sequence[str]) -> list[Path]:
    """Notebooks by path, or lessons by number (8, 08) or name (scoreflow_loop); all lessons for an empty list."""
    lessons = sorted(lessons_folder().glob("[0-9][0-9]_*.ipynb"))
    if not lessons:
        raise ScoreFlowError(f"There are no lessons in {lessons_folder()}.")
    found = list(dict.fromkeys(find_lesson(word, lessons) for word in wanted))
    if len({path.name for path in found}) < len(found):
        raise ScoreFlowError("Two of these notebooks have the same name, so one's results would replace the other's.")
    return found or lessons


def find_lesson(word: str, lessons: list[Path]) -> Path:
    path = Path(os.path.expanduser(word))
    if path.suffix.lower() == ".ipynb" and path.is_file():
        return path.resolve()
    names = {name: lesson for lesson in lessons for name in (lesson.stem, lesson.stem[:2], lesson.stem[3:])}
    key = path.name.lower().removesuffix(".ipynb").zfill(2)
    if key in names and path.parent in (Path(), Path("notebooks")):
        return names[key]
    stems = [lesson.stem for lesson in lessons]
    raise ScoreFlowError(f"There is no lesson '{word}'.{suggest(key, stems)} The lessons: {', '.join(stems)}.")


def open_notebook(source: Path) -> Any:
    import nbformat  # it is slow to import, and a lesson does not need it

    try:
        return nbformat.read(source, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ScoreFlowError(f"{source} cannot be read as a notebook: {error}") from None


def read_lesson(source: Path) -> Any:
    """A lesson as it was written: without outputs, or any other trace of a run."""
    notebook = open_notebook(source)
    notebook.cells = [cell for cell in notebook.cells if not has_tag(cell, "injected-parameters")]
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets", "scoreflow"):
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


def blanks_folder() -> Path:
    return lessons_folder() / ".blank"


def read_blank(lesson: Path) -> Any:
    blank = blanks_folder() / lesson.name
    if not blank.is_file():
        raise ScoreFlowError(
            f"{lesson.name} has no blank copy in {blanks_folder()}, so its exercises cannot be told from answers that "
            "were typed in. For a lesson that you wrote, `python studies/record.py --no-run` makes one."
        )
    return read_lesson(blank)
