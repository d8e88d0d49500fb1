"""Every lesson has its parameters and its exercises, and every checker tells right from wrong."""

import ast
import linecache
import re
import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest
import torch
from solved import CHECK, solution_in, solutions_in, tagged

from scoreflow_lite.course import check, checkers, yours
from scoreflow_lite.course.exercises import answer_path, is_right, library_version
from scoreflow_lite.course.notebooks import read_blank, read_lesson, sources_in, without_solutions

TESTS = Path(__file__).parent
LESSONS = sorted(TESTS.parent.glob("notebooks/*.ipynb"))
SOURCES = [file.read_text("utf-8") for file in Path(checkers.__path__[0]).glob("*.py")]
NAMES = sorted(name for source in SOURCES for name in re.findall(r"^def check_(\w+)\(", source, re.MULTILINE))


def cells_of(lesson):
    return nbformat.read(lesson, as_version=4).cells


def exercises():
    for lesson in LESSONS:
        cells = cells_of(lesson)
        for number, index in enumerate(tagged(cells, "exercise"), start=1):
            yield pytest.param(cells[index - 1 : index + 2], id=f"{lesson.stem}-{number}")


def defined(source, name):
    """As in a notebook, where a cell's source can be looked up."""
    file, namespace = f"<cell {hash(source)}>", {"__name__": "__main__"}
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), namespace)
    return namespace[name]


@pytest.fixture(scope="module")
def answers():
    files = [runpy.run_path(str(file)) for file in TESTS.glob("answers/*.py")]
    return {name: each for file in files for name, each in file["ANSWERS"].items()}


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_its_parameters_map_exercises_and_recap(lesson, monkeypatch):
    cells = cells_of(lesson)
    (index,) = tagged(cells, "parameters")
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert code[0] is cells[index], "The parameters cell is the first code cell."
    assert "profile = None" in code[0].source
    assert not tagged(cells, "injected-parameters"), "A committed lesson holds no parameters of a past run."
    assert "lesson_settings(globals()" in code[1].source
    monkeypatch.setattr("scoreflow_lite.course.parameters.QUIET", {})
    imports = code[1].source.partition("settings = lesson_settings")[0]
    exec(f"{code[0].source.replace('%reset -f', '')}\n{imports}lesson_settings(globals())", {})
    assert 2 <= len(tagged(cells, "exercise")) <= 5
    assert tagged(cells, "solution") == [index + 1 for index in tagged(cells, "exercise")]
    text = "\n".join(cell.source for cell in cells)
    assert f"plot_map({int(lesson.name[:2])})" in text and "NBVAL" not in text
    assert "## Recap" in text and text.partition("## Read on")[2].count("](http") >= 2


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_parameters_cell_opens_with_a_reset(lesson):
    cells = cells_of(lesson)
    assert cells[tagged(cells, "parameters")[0]].source.startswith("%reset -f\n")


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lessons_blank_copy_is_up_to_date(lesson):
    renewed = sources_in(without_solutions(read_lesson(lesson)))
    assert sources_in(read_blank(lesson)) == renewed, "Run `python studies/record.py --no-run`."


def test_every_checker_has_its_exercise():
    assert sorted(name for lesson in LESSONS for name in solutions_in(read_lesson(lesson))) == NAMES


@pytest.mark.parametrize("cells", list(exercises()))
def test_an_exercise_has_its_help_and_the_lesson_goes_on_with_the_answer_or_the_librarys(cells, capsys):
    task, exercise, solution = cells
    assert re.search(r"Difficulty: [123] of 3\. About \d+ minutes", task.source) and "<summary>Hint" in task.source
    function, name = CHECK.search(exercise.source).groups()
    assert function == name and "<details>" in solution.source

    [stub] = (node for node in ast.parse(exercise.source).body if getattr(node, "name", None) == name)
    ours = check(name, defined(ast.unparse(stub), name))
    assert ours is library_version(name) and is_right(name, ours)
    assert yours(name) is ours and capsys.readouterr().out.count("the library's") == 2

    answer = defined(solution_in(solution), name)
    assert check(name, answer) is answer
    assert yours(name) is not ours
    assert capsys.readouterr().out == f"Exercise '{name}' is right.\n{name}: yours\n"


@pytest.mark.parametrize("name", NAMES)
def test_a_checker_accepts_two_right_answers_and_rejects_three_wrong_ones(name, answers):
    right, wrong = answers[name]["right"], answers[name]["wrong"]
    assert len(right) >= 2 and len(wrong) >= 3
    assert all(is_right(name, answer) for answer in right)
    for answer in wrong + [lambda *_, constant=constant, **__: constant for constant in (0, 1.0, "", [])]:
        with pytest.raises(AssertionError, match=r"not right yet\. \S"):
            check(name, answer)
    assert not answer_path(name).exists()


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("pair_dataset", iter, "Return a list"),
        ("score_once", lambda scores: list(torch.tensor(scores)), "a plain number"),
        ("make_pairs", iter, "Return a list"),
        ("make_pairs", np.array, "Return a list"),
        ("paired_bootstrap", torch.tensor, "a list or a tuple"),
        ("target_block", float, "a whole number"),
        ("masked_softmax", torch.Tensor.tolist, "a tensor"),
        ("workflow_log_prob", torch.Tensor.double, "a tensor of torch.float32"),
    ],
)
def test_a_right_value_that_the_next_cells_cannot_use_is_refused(name, spoil, message):
    with pytest.raises(AssertionError, match=message):
        is_right(name, lambda *arguments: spoil(library_version(name)(*arguments)))


def test_an_answer_that_changes_its_argument_is_refused():
    with pytest.raises(AssertionError, match="changed an argument"):
        is_right("target_block", lambda rankings: rankings.sort() or library_version("target_block")(rankings))


def test_a_workflow_that_the_sandbox_cannot_run_is_refused_and_an_unfinished_one_is_unanswered():
    start = "def program_or_reason():\n    text = programmer()\n    "
    outside = "import difflib\n    return custom('Go.') if text.startswith('Error') else text"
    with pytest.raises(AssertionError, match=r"(?s)sandbox.*cannot use import"):
        is_right("program_or_reason", defined(start + outside, "program_or_reason"))
    assert not is_right("program_or_reason", defined(start + "raise NotImplementedError", "program_or_reason"))
