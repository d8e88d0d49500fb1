"""A lesson as a student leaves it who has answered every exercise with its folded solution."""

import re
from typing import Any

from scoreflow_lite.course.notebooks import has_tag

CHECK = re.compile(r"""^(\w+) = check\("(\w+)", \1\)$""", re.MULTILINE)
PYTHON = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def tagged(cells: list[Any], tag: str) -> list[int]:
    return [index for index, cell in enumerate(cells) if has_tag(cell, tag)]


def solution_in(cell: Any) -> str:
    blocks: list[str] = PYTHON.findall(cell.source)
    if not has_tag(cell, "solution") or len(blocks) != 1:
        raise ValueError(f"After an exercise comes a cell tagged `solution`, with one block of Python:\n{cell.source}")
    return blocks[0]


def solutions_in(notebook: Any) -> dict[str, str]:
    """By the exercise's name, in the lesson's order."""
    solutions = {}
    for index in tagged(notebook.cells, "exercise"):
        exercise, solution = notebook.cells[index : index + 2]
        if not (checked := CHECK.search(exercise.source)):
            raise ValueError(f'An exercise ends with `name = check("name", name)`:\n{exercise.source}')
        solutions[checked[2]] = solution_in(solution)
    return solutions


def with_solutions(notebook: Any) -> Any:
    for index, (name, solution) in zip(tagged(notebook.cells, "exercise"), solutions_in(notebook).items(), strict=True):
        notebook.cells[index].source = f'{solution}\n\n{name} = check("{name}", {name})'
    return notebook
