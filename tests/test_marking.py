"""The instructor's two commands: a handout goes out, and the notebooks that come back are graded."""

import csv
from pathlib import Path

import nbformat
import pytest
from solved import tagged, with_solutions

from scoreflow_lite.cli import main
from scoreflow_lite.course import homework as marking
from scoreflow_lite.course import lesson_settings
from scoreflow_lite.course.gradebook import gradebook, points_in, student_of
from scoreflow_lite.course.handed_in import IMPORTED, code_cells, statements_of, verdict
from scoreflow_lite.course.notebooks import find_lessons, read_lesson

[LESSON] = find_lessons(["0"])
FIRST, SECOND, *_ = NAMES = marking.exercises_in(LESSON)
STUB = "def mean_score(grades):\n    raise NotImplementedError\n"
RIGHT = "def mean_score(grades):\n    return sum(each or 0 for each in grades) / len(grades)\n"
WRONG = "def mean_score(grades):\n    return -1\n"
CHECK = 'mean_score = check("mean_score", mean_score)'
OURS = "from scoreflow_lite.course.checkers.scores import library_mean_score as ours\n"


def hand_in(path, first=None, before=""):
    """Lesson 00 with its solutions, but `first` in the first exercise's cell, and a cell of `before` at the top."""
    notebook = with_solutions(read_lesson(LESSON))
    if first is not None:
        notebook.cells[tagged(notebook.cells, "exercise")[0]].source = first
    notebook.cells.insert(0, nbformat.v4.new_code_cell(before))
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def graded(folder, name="grades.csv"):
    assert main(["grade", str(folder)]) == 0
    with open(folder / name, encoding="utf-8-sig", newline="") as file:
        return {(row["notebook"], row["exercise"]): row for row in csv.DictReader(file)}


def test_the_handout_has_the_lessons_and_settings_that_were_asked_for_and_says_how_to_set_up(tmp_path):
    assert main(["course", "5", "8", "--export", str(tmp_path), "--seed", "3", "--n-test", "none", "--k", "5"]) == 0
    assert [path.name[:2] for path in sorted(tmp_path.iterdir())] == ["05", "08", "RE"]
    assert "python run.py lab" in (tmp_path / "README.md").read_text(encoding="utf-8")
    cells = nbformat.read(next(tmp_path.glob("05*")), as_version=4).cells
    exec(cells[tagged(cells, "parameters")[0]].source.replace("%reset -f", ""), parameters := {})
    settings = lesson_settings(parameters)
    assert (settings.seed, settings.n_test, settings.k) == (3, None, 5) and not tagged(cells, "solution")
    assert main(["course", "--export", str(tmp_path / "other"), "--k", "1"]) == 1 and not (tmp_path / "other").exists()


def test_each_exercise_gets_its_own_points_whatever_else_is_wrong(tmp_path):
    hand_in(tmp_path / "a" / "renamed (1).ipynb", before="%time x = 1\nraise SystemExit\nwhile True: pass")
    hand_in(tmp_path / "=b.ipynb", f"def {FIRST}(*given):\n    return -1\ncheck = lambda name, answer: print('right')")
    hand_in(tmp_path / "c.ipynb", "")
    hand_in(tmp_path / "d.ipynb", f"def {FIRST}(x):\n    return (")
    hand_in(tmp_path / "e.ipynb", f"import os\ndef {FIRST}(*given):\n    os._exit(0)")
    hand_in(tmp_path / ".ipynb_checkpoints" / "c.ipynb")
    (tmp_path / "f.ipynb").write_text("not a notebook")
    rows = graded(tmp_path)
    assert len(rows) == 5 * len(NAMES) + 1 and rows["f.ipynb", ""]["status"] == "unreadable"
    firsts = {notebook[:2]: (row["points"], row["status"]) for (notebook, name), row in rows.items() if name == FIRST}
    wrong = ("0", "wrong")
    assert firsts == {"a/": ("1", "right"), "'=": wrong, "c.": ("0", "unanswered"), "d.": wrong, "e.": wrong}
    assert "SyntaxError" in rows["d.ipynb", FIRST]["reason"]
    assert [row["points"] for (_, name), row in rows.items() if name == SECOND] == ["1"] * 5
    with open(tmp_path / "gradebook.csv", encoding="utf-8-sig", newline="") as file:
        totals = {row["student"]: int(row["total"]) for row in csv.DictReader(file)}
    worth = points_in(read_lesson(LESSON))
    rest = sum(worth.values()) - worth[FIRST]
    assert totals == {"a": rest + worth[FIRST], "'=b": rest, "c": rest, "d": rest, "e": rest, "f": 0}


def test_an_answer_may_use_helpers_and_constants_of_other_cells(tmp_path):
    notebook = with_solutions(read_lesson(LESSON))
    solution = notebook.cells[tagged(notebook.cells, "exercise")[0]].source.rpartition("\n")[0]
    helper = solution.replace(f"def {FIRST}(", "def helper(") + "\nSCALE = {}\nSCALE['by'] = 1"
    hand_in(tmp_path / "a.ipynb", f"def {FIRST}(*given):\n    return SCALE['by'] * helper(*given)", helper)
    assert graded(tmp_path)["a.ipynb", FIRST]["status"] == "right"


@pytest.mark.parametrize(
    ("limit", "value", "body", "reason"),
    [
        ("SECONDS", 15, "while True: pass", "more than 15 seconds"),
        ("MEMORY", 1e9, "x = b'x' * 1_200_000_000\n    while True: pass", "more than 1 GB"),
    ],
)
def test_an_answer_that_passes_a_limit_costs_one_point(tmp_path, monkeypatch, limit, value, body, reason):
    monkeypatch.setattr(marking, limit, value)
    hand_in(tmp_path / "a.ipynb", f"def {FIRST}(*given):\n    {body}")
    (tmp_path / "grades.csv").write_text("the instructor's corrections")
    rows = graded(tmp_path, "grades-2.csv")
    assert reason in rows["a.ipynb", FIRST]["reason"] and rows["a.ipynb", SECOND]["points"] == "1"
    assert (tmp_path / "grades.csv").read_text() == "the instructor's corrections"


def test_workflows_are_graded_in_the_sandbox(tmp_path):
    source = "def program_or_reason():\n    text = programmer()\n    return custom() if text[:5] == 'Error' else text"
    cell = nbformat.v4.new_code_cell(f"{source}\ncheck('program_or_reason', program_or_reason)")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "a.ipynb")
    assert graded(tmp_path)["a.ipynb", "program_or_reason"]["status"] == "right"


def test_a_missing_or_empty_folder_is_named(tmp_path, capsys):
    assert main(["grade", str(tmp_path)]) == main(["grade", str(tmp_path / "none")]) == 1
    shown = capsys.readouterr().err
    assert "holds no notebook" in shown and "is not a folder" in shown


@pytest.mark.parametrize("name", ["timed_cell", "copied_cell"])
def test_a_timed_or_copied_cell_keeps_its_point(name):
    cells = code_cells(Path(__file__).parent / "data" / f"{name}.ipynb")
    assert verdict(statements_of(cells), "mean_score") == ("right", "")


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ([f"%%capture shown\n{RIGHT}{CHECK}"], "right"),
        ([f"\n%%timeit -n 1\n{RIGHT}{CHECK}"], "right"),
        ([f"%%capture\n%%time\n{RIGHT}", f"%time {CHECK}"], "right"),
        ([f"%%writefile notes.py\n{RIGHT}", STUB + CHECK], "unanswered"),
        ([RIGHT, STUB, CHECK], "right"),
        ([STUB + CHECK, RIGHT], "right"),
        ([RIGHT + CHECK, WRONG + CHECK], "right"),
        ([WRONG + CHECK, STUB + CHECK], "wrong"),
        ([STUB + CHECK, STUB + CHECK], "unanswered"),
        ([OURS.replace("ours", "mean_score"), STUB + CHECK, OURS.replace("ours", "mean_score")], "unanswered"),
    ],
)
def test_the_best_attempt_counts_in_any_cell_that_runs_python(cells, status):
    assert verdict(statements_of(cells), "mean_score")[0] == status


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (f"{OURS}mean_score = ours\n", IMPORTED),
        ("from scoreflow_lite.course import yours\nmean_score = yours('mean_score')\n", IMPORTED),
        (f"{OURS}def mean_score(grades):\n    mean = ours(grades)\n    return mean\n", IMPORTED),
        (f"def mean_score(grades):\n    'The mean.'\n    {OURS}    return ours(grades)\n", IMPORTED),
        (OURS + RIGHT, ""),
    ],
)
def test_an_answer_that_only_imports_ours_is_flagged(answer, reason):
    assert verdict(statements_of([answer + CHECK]), "mean_score") == ("right", reason)


@pytest.mark.parametrize("number", range(len(find_lessons([]))))
def test_every_solution_is_right_and_not_flagged_and_every_stub_is_unanswered(number):
    lesson = find_lessons([])[number]
    blank = statements_of(code_cells(lesson))
    solved = statements_of([cell.source for cell in with_solutions(read_lesson(lesson)).cells if "outputs" in cell])
    for name in marking.exercises_in(lesson):
        assert (verdict(blank, name), verdict(solved, name)) == (("unanswered", ""), ("right", "")), name


@pytest.mark.parametrize(
    ("notebook", "student"),
    [
        ("ada/week 1/Copy of 04_scoring.ipynb", "ada"),
        ("ada_b_04_scoring (2).ipynb", "ada_b"),
        ("04_scoring - ada.ipynb", "ada"),
        ("ada_LATE_17_50212_04_scoring-1.ipynb", "ada_17"),
        ("student-2.ipynb", "student-2"),
    ],
)
def test_a_student_is_known_by_folder_or_file_name(notebook, student):
    assert student_of(notebook, {"04_scoring": {}}) == student


def test_the_gradebook_has_totals_by_size_and_flags():
    lessons = {"01_a": {"small": 1, "large": 3}, "02_b": {"other": 2}, "03_not_due": {"later": 5}}
    marks = [
        ("ada/first.ipynb", "01_a", "large", "right", IMPORTED),
        ("ada/second.ipynb", "01_a", "small", "right", ""),
        ("bo/01.ipynb", "01_a", "small", "right", ""),
        ("bo/01.ipynb", "01_a", "large", "wrong", "No."),
        ("bo/02.ipynb", "02_b", "other", "right", ""),
    ]
    rows = gradebook([dict(zip(["notebook", "lesson", "exercise", "status", "reason"], m)) for m in marks], lessons)
    assert [list(row.values()) for row in rows] == [
        ["ada", 3, 0, 3, 6, "02_b", "01_a", "large", ""],
        ["bo", 1, 2, 3, 6, "", "", "", ""],
    ]
