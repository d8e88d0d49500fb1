"""The lessons as a class gets them: without solutions, with the instructor's settings, and a page on setting up."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import ScoreFlowError
from ..progress import say
from .notebooks import find_lessons, has_tag, lessons_folder, read_blank, read_lesson, sources_in, without_solutions
from .runner import as_parameters

SET_UP = """# Setting up

These notebooks are lessons of scoreflow-lite. You need Python 3.11 to 3.14, about 8 GB of memory, and the project's
folder, which your instructor gives you. You need no GPU and no API key.

1. In the project's folder, install it and check your machine. The first time downloads about 1 GB of models.

       python run.py doctor

2. Copy this handout's folder into the project's folder, and start JupyterLab there:

       python run.py lab

3. In JupyterLab's file list, open this handout's folder, and then its first notebook. Run the cells from the top.

In an environment of your own, `pip install "PROJECT_FOLDER[lab]"` and `jupyter lab` in this folder do the same.

## Exercises

Replace `raise NotImplementedError` with your code, and run the cell. The checker says what is wrong, if anything.
Until you answer, the lesson goes on with the library's version. Right answers are kept, and later lessons run on them,
whichever folder their notebooks are in.

Save and hand in the notebooks themselves. Keep the names of the exercises' functions.
"""


def export_lessons(
    folder: str | Path, lessons: Sequence[str] = (), options: dict[str, Any] | None = None
) -> list[Path]:
    """Write a handout: the lessons' blank copies, with `options` as their parameters."""
    if Path(folder).resolve() == lessons_folder().resolve():
        raise ScoreFlowError(f"{folder} holds the lessons themselves. Export them to another folder.")
    if (options or {}).get("out"):
        raise ScoreFlowError("An export goes to the folder after --export. Leave out `out`.")
    notebooks = {}
    for lesson in find_lessons(lessons):
        notebooks[lesson.name] = blank = read_blank(lesson)
        if sources_in(without_solutions(read_lesson(lesson))) != sources_in(blank):
            say(f"What was typed into {lesson.name} is left out. To change a lesson for your class, edit the handout.")
    return write_handout(Path(folder), notebooks, as_parameters(options or {}))


def write_handout(folder: Path, notebooks: dict[str, Any], parameters: dict[str, Any]) -> list[Path]:
    """Returns the notebooks' paths. Nothing is written if that would replace someone's work."""
    texts = {folder / name: for_students(notebook, parameters) for name, notebook in notebooks.items()}
    files = {path: text.encode() for path, text in (texts | {folder / "README.md": SET_UP}).items()}
    try:
        if changed := [path.name for path, data in files.items() if path.exists() and path.read_bytes() != data]:
            raise ScoreFlowError(f"{folder} holds other versions of {', '.join(changed)}. Export to another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, data in files.items():
            path.write_bytes(data)
    except OSError as error:
        raise ScoreFlowError(f"The lessons could not be written to {folder}: {error}") from None
    return list(texts)


def for_students(notebook: Any, parameters: dict[str, Any]) -> str:
    import nbformat

    for cell in notebook.cells:
        if has_tag(cell, "parameters"):
            for name, value in parameters.items():
                cell.source = assigned(cell.source, name, value)
    return str(nbformat.writes(notebook)) + "\n"


def assigned(source: str, name: str, value: Any) -> str:
    """The parameters cell with this value, on the setting's own line if it has one."""
    line = f"{name} = {value!r}"
    changed, count = re.subn(rf"^{name} = None\b", lambda _: line, source, flags=re.MULTILINE)
    return changed if count else f"{source}\n{line}"
