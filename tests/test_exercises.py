"""Every lesson has its parameters and its exercises, and every checker tells right from wrong."""

import ast
import re
from pathlib import Path

import nbformat
import pytest

from scoreflow_lite.course import check, lesson_settings
from scoreflow_lite.course.parameters import assignments

LESSONS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


def cells_of(lesson):
    return nbformat.read(lesson, as_version=4).cells


def positions(cells, tag):
    return [index for index, cell in enumerate(cells) if tag in cell.metadata.get("tags", [])]


def exercises():
    for lesson in LESSONS:
        cells = cells_of(lesson)
        for number, index in enumerate(positions(cells, "exercise"), start=1):
            yield pytest.param(cells[index : index + 2], id=f"{lesson.stem}-{number}")


def checked_names(cell):
    """The exercise's name and its function's."""
    call = re.search(r"""^check\(\s*["'](\w+)["'],\s*(\w+),?\s*\)""", cell.source, re.MULTILINE)
    assert call, 'An exercise ends with check("name", function).'
    return call.groups()


def stub(cell, name):
    """The stub alone, without annotations and defaults, which may need earlier cells."""
    (function,) = (node for node in ast.parse(cell.source).body if getattr(node, "name", None) == name)
    function.args, function.returns, function.decorator_list = (
        ast.parse("lambda *_, **__: 0").body[0].value.args,
        None,
        [],
    )
    return defined(ast.unparse(function), name)


def defined(source, name):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace[name]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_its_parameters_and_exercises(lesson, monkeypatch):
    cells = cells_of(lesson)
    (index,) = positions(cells, "parameters")
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert code[0] is cells[index], "The parameters cell is the first code cell."
    assert assignments(code[0].source), "The parameters cell assigns settings."
    assert not positions(cells, "injected-parameters"), "A committed lesson holds no parameters of a past run."
    assert "lesson_settings(globals())" in code[1].source
    monkeypatch.setattr("scoreflow_lite.course.parameters.QUIET", {})
    lesson_settings({"In": [code[0].source]})
    assert 2 <= len(positions(cells, "exercise")) <= 3
    assert positions(cells, "solution") == [index + 1 for index in positions(cells, "exercise")]


@pytest.mark.parametrize("cells", list(exercises()))
def test_a_checker_tells_the_stub_the_solution_and_a_wrong_answer_apart(cells, capsys):
    exercise, solution = cells
    name, function = checked_names(exercise)
    check(name, stub(exercise, function))
    assert "not answered" in capsys.readouterr().out

    assert solution.cell_type == "markdown" and "<details>" in solution.source
    (source,) = re.findall(r"^```python\n(.*?)^```$", solution.source, re.DOTALL | re.MULTILINE)
    check(name, defined(source, function))
    assert "is right" in capsys.readouterr().out

    for constant in (0, 1.0, "", []):
        with pytest.raises(AssertionError, match=r"not right yet\. \S"):
            check(name, lambda *_, constant=constant, **__: constant)
