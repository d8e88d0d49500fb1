"""Lesson 06, which loads no model, under papermill; and what the committed lessons may show."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from record import LOCAL_PATH
from solved import with_solutions

from scoreflow_lite.course.notebooks import read_lesson
from scoreflow_lite.course.runner import run_lesson
from scoreflow_lite.errors import ScoreFlowError

ROOT = Path(__file__).parents[1]
LOSS_LESSON = ROOT / "notebooks" / "06_score_dpo_loss.ipynb"
RIGHT, WRONG = "-logsigmoid(s_w * r_w - (1 - s_l) * r_l)", "-logsigmoid(s_w * r_w - s_l * r_l)"


def papermill(folder, target, monkeypatch, **parameters):
    """Run lesson 06 as a user would, from `folder`, on this interpreter's kernel."""
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
    flags = [part for name, value in parameters.items() for part in ("-p", name, str(value))]
    command = [sys.executable, "-m", "papermill", str(LOSS_LESSON.relative_to(folder)), str(target), *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")


def texts(cell):
    for output in cell.get("outputs", []):
        yield output.get("text", "")
        yield from (value for kind, value in output.get("data", {}).items() if kind.startswith("text/"))


def blemishes(notebook):
    found = []
    for cell in notebook.cells:
        outputs = cell.get("outputs", [])
        found += [f"{cell.id}: an error" for output in outputs if output.output_type == "error"]
        found += [f"{cell.id}: standard error" for output in outputs if output.get("name") == "stderr"]
        found += [f"{cell.id}: a warning" for text in texts(cell) if "Warning:" in text]
        found += [f"{cell.id}: a path" for text in [cell.source, *texts(cell)] if LOCAL_PATH.search(text)]
    return found + ["a path in the metadata"] * bool(LOCAL_PATH.search(str(notebook.metadata)))


@pytest.mark.parametrize(
    ("folder", "alpha", "beta", "first_row"),
    [(ROOT, 0, 0.4, [1, 0, 0.25, 0.05, -0.05]), (ROOT / "notebooks", 1, 2, [1, 0, 0.5, 0.5, -0.5])],
    ids=["root", "notebooks"],
)
def test_papermill_parameters_reach_the_result(folder, alpha, beta, first_row, tmp_path, monkeypatch):
    done = papermill(folder, tmp_path / "out.ipynb", monkeypatch, alpha=alpha, beta=beta, seed=7 + alpha)
    assert done.returncode == 0, done.stderr
    notebook = nbformat.read(tmp_path / "out.ipynb", as_version=4)
    [result] = (cell for cell in notebook.cells if cell.cell_type == "code" and "push on the winner" in cell.source)
    row = result.outputs[-1].data["text/plain"].splitlines()[2]
    assert [float(value) for value in row.strip("| ").split("|")] == pytest.approx(first_row)
    notebook.metadata.pop("papermill")  # it names the output file
    assert not blemishes(notebook)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"alhpa": 1}, "no setting named 'alhpa'. Did you mean 'alpha'?"), ({"beta": "small"}, "beta must be a number")],
)
def test_a_bad_parameter_stops_the_lesson_by_name(parameters, message, tmp_path, monkeypatch):
    done = papermill(ROOT, tmp_path / "out.ipynb", monkeypatch, **parameters)
    assert done.returncode != 0
    assert message in done.stderr


def run_edited(notebook, folder):
    nbformat.write(notebook, folder / LOSS_LESSON.name)
    run_lesson(folder / LOSS_LESSON.name, folder / "out.ipynb", {}, folder)


def test_a_wrong_answer_for_the_loss_fails_the_lesson(tmp_path):
    notebook = with_solutions(read_lesson(LOSS_LESSON))
    (cell,) = (cell for cell in notebook.cells if cell.cell_type == "code" and RIGHT in cell.source)
    cell.source = cell.source.replace(RIGHT, WRONG)
    with pytest.raises(ScoreFlowError, match="WrongAnswer: Exercise 'score_dpo_loss' is not right yet"):
        run_edited(notebook, tmp_path)


def test_a_wrong_loss_in_the_library_fails_the_unanswered_lesson(tmp_path):
    notebook = read_lesson(LOSS_LESSON)
    (cell,) = (cell for cell in notebook.cells if "lesson_settings(globals())" in cell.source)
    cell.source += "\nimport scoreflow_lite.loss"
    cell.source += f"\nscoreflow_lite.loss.score_dpo_loss = lambda r_w, r_l, s_w, s_l: {WRONG}"
    with pytest.raises(ScoreFlowError, match=r"AssertionError: With scores \(1, 0\) it must be DPO"):
        run_edited(notebook, tmp_path)


def test_the_solved_lesson_runs_and_loads_no_model(tmp_path):
    notebook = with_solutions(read_lesson(LOSS_LESSON))
    notebook.cells.append(nbformat.v4.new_code_cell("import sys\nassert 'transformers' not in sys.modules"))
    run_edited(notebook, tmp_path)
    shown = [text for cell in nbformat.read(tmp_path / "out.ipynb", as_version=4).cells for text in texts(cell)]
    assert "".join(shown).count("' is right.") == 3


@pytest.mark.parametrize("lesson", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_committed_lesson_shows_no_path_warning_or_error(lesson):
    assert not blemishes(nbformat.read(lesson, as_version=4))


@pytest.mark.parametrize(
    "output",
    [
        dict(output_type="error", ename="ValueError", evalue="", traceback=[]),
        dict(output_type="stream", name="stderr", text="50%"),
        dict(output_type="stream", name="stdout", text="UserWarning: slow"),
        dict(output_type="stream", name="stdout", text="folder: /home/ada/outputs"),
        dict(output_type="display_data", data={"text/html": r"<td>C:\Users\ada</td>"}),
    ],
)
def test_each_blemish_is_noticed(output):
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output(**output)])
    assert len(blemishes(nbformat.v4.new_notebook(cells=[cell]))) == 1
