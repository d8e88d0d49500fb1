"""The instructor's two commands: a handout goes out, and the notebooks that come back are graded."""

import csv
import multiprocessing.forkserver
import re
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import nbformat
import pytest
from solved import tagged, with_solutions

from scoreflow_lite.cli import main
from scoreflow_lite.course import check, export_lessons, handed_in, lesson_settings
from scoreflow_lite.course import homework as marking
from scoreflow_lite.course.homework import IMPORTED, gradebook, refuse_unclear_names, student_of
from scoreflow_lite.course.notebooks import code_in, find_lessons, points_in, read_lesson
from scoreflow_lite.course.runner import run_lesson
from scoreflow_lite.errors import ScoreFlowError

[LESSON] = find_lessons(["0"])
FIRST, SECOND, *_ = WORTH = points_in(read_lesson(LESSON))
STUB = "def mean_score(grades):\n    raise NotImplementedError\n"
RIGHT = "def mean_score(grades):\n    return sum(each or 0 for each in grades) / len(grades)\n"
WRONG = "def mean_score(grades):\n    return -1\n"
CHECK = 'mean_score = check("mean_score", mean_score)'
OURS = "from scoreflow_lite.course.checkers.scores import library_mean_score as ours\n"


@pytest.fixture
def own_imports():
    """A process keeps its fork server, and with it the imports of the first lesson that it graded."""
    if sys.platform == "linux":
        multiprocessing.forkserver._forkserver._stop()


def hand_in(path, first=None, before=""):
    """Lesson 00 with its solutions, but `first` in the first exercise's cell, and a cell of `before` at the top."""
    notebook = with_solutions(read_lesson(LESSON))
    if first is not None:
        notebook.cells[tagged(notebook.cells, "exercise")[0]].source = first
    notebook.cells.insert(0, nbformat.v4.new_code_cell(before))
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def hand_in_cells(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    sources = ["from scoreflow_lite.course import check", *cells]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))), path)


def book_in(folder):
    with open(folder / "gradebook.csv", encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def graded(folder, name="grades.csv"):
    assert main(["grade", str(folder)]) == 0
    with open(folder / name, encoding="utf-8-sig", newline="") as file:
        return {(row["notebook"], row["exercise"]): row for row in csv.DictReader(file)}


def test_the_handout_has_the_lessons_and_settings_that_were_asked_for_and_says_how_to_set_up(tmp_path):
    assert main(["course", "5", "8", "--export", str(tmp_path), "--seed", "3", "--n-test", "none", "--k", "5"]) == 0
    assert [path.name[:2] for path in sorted(tmp_path.iterdir())] == ["05", "08", "RE", "mi"]
    assert "python run.py lab HANDOUT" in (tmp_path / "README.md").read_text(encoding="utf-8")
    cells = nbformat.read(next(tmp_path.glob("05*")), as_version=4).cells
    exec(cells[tagged(cells, "parameters")[0]].source.replace("%reset -f", ""), parameters := {})
    settings = lesson_settings(parameters)
    assert (settings.seed, settings.n_test, settings.k) == (3, None, 5) and not tagged(cells, "solution")
    assert main(["course", "--export", str(tmp_path / "other"), "--k", "1"]) == 1 and not (tmp_path / "other").exists()


def test_each_exercise_gets_its_own_points_whatever_else_is_wrong(tmp_path):
    hand_in(
        tmp_path / "a" / "renamed (1).ipynb", before="%time x = 1\nraise SystemExit\ninput()\nimport os\nos._exit(1)"
    )
    hand_in(tmp_path / "=b.ipynb", f"def {FIRST}(*given):\n    return -1\ncheck = lambda name, answer: print('right')")
    hand_in(tmp_path / "c.ipynb", "")
    hand_in(tmp_path / "d.ipynb", f"def {FIRST}(x):\n    return (")
    hand_in(tmp_path / "e.ipynb", f"import os\ndef {FIRST}(*given):\n    os._exit(0)")
    hand_in(tmp_path / ".ipynb_checkpoints" / "c.ipynb")
    (tmp_path / "f.ipynb").write_text("not a notebook")
    rows = graded(tmp_path)
    assert len(rows) == 5 * len(WORTH) + 1 and rows["f.ipynb", ""]["status"] == "unreadable"
    firsts = {notebook[:2]: row["status"] for (notebook, name), row in rows.items() if name == FIRST}
    assert firsts == {"a/": "right", "'=": "wrong", "c.": "unanswered", "d.": "wrong", "e.": "wrong"}
    assert "SyntaxError" in rows["d.ipynb", FIRST]["reason"]
    assert [int(row["points"]) for (_, name), row in rows.items() if name == SECOND] == [WORTH[SECOND]] * 5
    totals = {student: int(row["total"]) for student, row in book_in(tmp_path).items()}
    rest = sum(WORTH.values()) - WORTH[FIRST]
    assert totals == {"a": rest + WORTH[FIRST], "'=b": rest, "c": rest, "d": rest, "e": rest, "f": 0}


def test_an_answer_may_use_helpers_and_constants_of_other_cells(tmp_path):
    notebook = with_solutions(read_lesson(LESSON))
    solution = notebook.cells[tagged(notebook.cells, "exercise")[0]].source.rpartition("\n")[0]
    helper = solution.replace(f"def {FIRST}(", "def helper(") + "\nSCALE = {}\nSCALE['by'] = 1"
    hand_in(tmp_path / "a.ipynb", f"def {FIRST}(*given):\n    return SCALE['by'] * helper(*given)", helper)
    assert graded(tmp_path)["a.ipynb", FIRST]["status"] == "right"


@pytest.mark.parametrize(
    ("limit", "value", "body", "reason"),
    [
        ("SECONDS", 4, "while True: pass", "ran for too long"),
        ("MEMORY", 1.5e9, "x = b'x' * 1_600_000_000\n    while True: pass", "too much memory"),
    ],
)
def test_an_answer_that_passes_a_limit_costs_only_its_own_points(tmp_path, monkeypatch, limit, value, body, reason):
    monkeypatch.setattr(handed_in, limit, value)
    hand_in(tmp_path / "a.ipynb", f"def {FIRST}(*given):\n    {body}")
    (tmp_path / "grades.csv").write_text("the instructor's corrections")
    rows = graded(tmp_path, "grades-2.csv")
    assert reason in rows["a.ipynb", FIRST]["reason"] and rows["a.ipynb", SECOND]["status"] == "right"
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


ATTEMPTS = [
    ([f"%%capture shown\n{RIGHT}{CHECK}"], "right", ""),
    ([f"%%capture\n%%time\n{RIGHT}", f"%time {CHECK}"], "right", ""),
    ([f"%%time\n\n{RIGHT}{CHECK}"], "right", ""),
    ([f"%%writefile notes.py\n{RIGHT}", STUB + CHECK], "unanswered", ""),
    ([RIGHT, STUB, CHECK], "right", ""),
    ([STUB + CHECK, RIGHT], "right", ""),
    ([RIGHT + CHECK, WRONG + CHECK, STUB + CHECK], "right", ""),
    ([WRONG + CHECK, STUB + CHECK], "wrong", "it should give"),
    ([STUB + CHECK, STUB + CHECK], "unanswered", ""),
    ([STUB + CHECK, "def  mean_score(grades)\n    return 1\n" + CHECK], "wrong", "SyntaxError"),
    ([RIGHT.replace("    return", "  x = 1\n    return") + CHECK], "wrong", "IndentationError"),
    ([OURS.replace("ours", "mean_score"), STUB + CHECK, OURS.replace("ours", "mean_score")], "unanswered", ""),
    ([RIGHT.replace("    return", "    display(grades)\n    %time pass\n    return") + CHECK], "right", ""),
    (["import only_on_colab, math", RIGHT.replace("sum", "math.fsum") + CHECK], "right", ""),
    (["%load_ext autoreload\nfrom my_tools import total", RIGHT.replace("sum", "total") + CHECK], "right", ""),
    ([RIGHT.replace("/", "* ONE /"), "ONE = int(open('one.txt').read())", CHECK], "right", ""),
    ([RIGHT.replace("sum", "further_down") + CHECK, "further_down = sum"], "right", ""),
    ([RIGHT.replace("sum", "never_defined") + CHECK], "wrong", "NameError"),
    ([f"{OURS}mean_score = ours\n{CHECK}"], "right", IMPORTED),
    ([f"from scoreflow_lite.course import yours\nmean_score = yours('mean_score')\n{CHECK}"], "right", IMPORTED),
    ([f"{OURS}def mean_score(grades):\n    mean = ours(grades)\n    return mean\n{CHECK}"], "right", IMPORTED),
    ([f"def mean_score(grades):\n    'The mean.'\n    {OURS}    return ours(grades)\n{CHECK}"], "right", IMPORTED),
    ([OURS + RIGHT + CHECK], "right", ""),
]


def test_the_best_attempt_counts_as_it_ran_in_jupyter(tmp_path, own_imports):
    for number, (cells, _, _) in enumerate(ATTEMPTS):
        hand_in_cells(tmp_path / str(number) / "a.ipynb", *cells)
        (tmp_path / str(number) / "my_tools.py").write_text("total = sum")
        (tmp_path / str(number) / "one.txt").write_text("1")
    rows = graded(tmp_path)
    for number, (cells, status, reason) in enumerate(ATTEMPTS):
        row = rows[f"{number}/a.ipynb", "mean_score"]
        assert row["status"] == status and reason in row["reason"] and bool(reason) == bool(row["reason"]), cells
    assert not list(tmp_path.rglob("notes.py"))


def test_marking_runs_no_shell_command_loads_no_model_and_shows_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a key")
    left = tmp_path / "left"
    clean = "import os\nassert 'OPENAI_API_KEY' not in os.environ and os.environ['HF_HUB_OFFLINE']\n"
    clean += f"assert os.path.expanduser('~') != {str(Path.home())!r}\n"
    answer = RIGHT.replace("    return", f"    exec({clean!r})\n    return")
    hand_in_cells(tmp_path / "a.ipynb", f"%%capture\n!echo > {left}", f"%%bash\necho > {left}", answer + CHECK)
    assert graded(tmp_path)["a.ipynb", "mean_score"]["status"] == "right" and not left.exists()


def test_an_answer_may_use_what_the_lesson_computed(tmp_path):
    hand_in(
        tmp_path / "a.ipynb",
        f"def {FIRST}(rows):\n    return max(map(sum, zip(*rows))) / len(rows) + settings.seed",
        "a = 1",
    )
    assert graded(tmp_path)["a.ipynb", FIRST]["status"] == "right"


def test_an_edited_handout_is_graded_as_it_was_handed_out(tmp_path, monkeypatch, capsys):
    handout, returned = tmp_path / "handout", tmp_path / "returned"
    [path] = export_lessons(handout, ["0"])
    notebook = nbformat.read(path, as_version=4)
    first, *others = tagged(notebook.cells, "exercise")
    notebook.cells[first - 1].source = "About 20 minutes."
    notebook.cells = [cell for place, cell in enumerate(notebook.cells) if place not in others]
    own = 'def double(x):\n    return {}\ndouble = check("double", double)'
    notebook.cells += [nbformat.v4.new_markdown_cell("About 10 minutes."), nbformat.v4.new_code_cell(own.format("..."))]
    nbformat.write(notebook, path)
    for student, answer in (("ada", "2 * x"), ("bob", "x")):
        hand_in(returned / student / path.name, before=own.format(answer))
        (returned / student / "checkers.py").write_text("def check_double(answer): pass")
    checker = "def check_double(answer):\n    assert answer(2) == 4, 'Twice.'\n"
    for text, message in (
        ("", "needs a function check_double"),
        (f"import nothing_such\n{checker}", "could not be run"),
    ):
        (handout / "checkers.py").write_text(text)
        with pytest.raises(ScoreFlowError, match=message):
            marking.mark_folder(returned, handout=handout)
    (handout / "checkers.py").write_text(checker)
    marking.mark_folder(returned, handout=handout)
    assert [(row["total"], row["out of"]) for row in book_in(returned).values()] == [("6", "6"), ("4", "6")]
    graded(returned)
    assert "double. Name your --handout" in capsys.readouterr().out
    monkeypatch.chdir(handout)  # as in a student's Jupyter
    with pytest.raises(AssertionError, match="Twice"):
        check("double", abs)


@pytest.fixture
def earlier_handout(tmp_path):
    """The lessons of an earlier release, which students still hold, with that release's solutions filled in."""
    shutil.unpack_archive(Path(__file__).parent / "data" / "earlier_handout.zip", tmp_path / "returned" / "ada")
    return sorted((tmp_path / "returned" / "ada").glob("*.ipynb"))


@pytest.mark.slow
def test_an_earlier_handout_earns_all_the_points_that_it_can(earlier_handout, tmp_path, own_imports):
    rows = graded(tmp_path / "returned")
    assert len(rows) == sum(len(points_in(read_lesson(lesson))) for lesson in earlier_handout)
    assert {place: row["reason"] for place, row in rows.items() if row["status"] != "right"} == {}
    [row] = book_in(tmp_path / "returned").values()
    assert row["total"] == row["out of"]


@pytest.mark.slow
def test_every_name_that_an_earlier_handout_imports_or_plots_with_is_there(earlier_handout):
    code = "\n".join(source for lesson in earlier_handout for source in code_in(read_lesson(lesson)))
    imports = re.findall(r"^from scoreflow_lite\S* import [\w, ]+$", code, re.MULTILINE)
    exec("\n".join([*imports, *re.findall(r"\bplots\.\w+", code)]), {})


@pytest.mark.slow
@pytest.mark.parametrize("number", [1, 4, 6])  # of those that load no generator
def test_an_earlier_handout_still_runs(earlier_handout, number, tmp_path):
    run_lesson(earlier_handout[number], tmp_path / "ran.ipynb", {"profile": "smoke"}, tmp_path / "outputs")
    assert "' is right." in (tmp_path / "ran.ipynb").read_text(encoding="utf-8")


def test_no_student_vanishes(tmp_path, capsys, own_imports):
    returned = tmp_path / "returned"
    for name in ("Copy of 04_scoring - ada.ipynb", "cy/04_scoring.ipynb.json", "../zipped/work/04_scoring.ipynb"):
        hand_in_cells(returned / name, RIGHT + CHECK)
    hand_in_cells(returned / "Copy of 04_scoring - bob.ipynb", WRONG + CHECK)
    (returned / "di.ipynb").write_text((returned / "cy/04_scoring.ipynb.json").read_text(), encoding="utf-8-sig")
    shutil.make_archive(returned / "ed_04_scoring", "zip", tmp_path / "zipped")
    (returned / "flo").mkdir()
    for name in ("flo/04_scoring.pdf", "gus.zip", "hal.pdf"):
        (returned / name).write_text("no notebook")
    graded(returned)
    book = {student: (row["total"] != "0", row["unreadable"]) for student, row in book_in(returned).items()}
    failed = {"bob": (False, ""), "flo": (False, "flo/"), "gus": (False, "gus.zip"), "hal": (False, "hal.pdf")}
    assert book == dict.fromkeys(["ada", "cy", "di", "ed"], (True, "")) | failed
    assert "Students found: 8." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("notebooks", "is_clear"),
    [
        (["Copy of 04_scoring - ada.ipynb", "Copy of 04_scoring - bob.ipynb"], True),
        (["ada_04_scoring.ipynb", "ada_04_scoring (1).ipynb"], True),
        (["ada_17_50212_work.ipynb", "ada_17_50300_work-1.ipynb"], True),
        (["ada/week 1/04_scoring.ipynb", "ada/week 2/04_scoring_final.ipynb", "ada/04_scoring-Copy1.ipynb"], True),
        (["ada/first.ipynb", "ada/second.ipynb", "bob/a.ipynb", "cy/a.ipynb"], True),
        (["week1/04_scoring.ipynb", "v2/04_scoring.ipynb"], True),
        (["04_scoring.ipynb", "04_scoring (1).ipynb"], False),
        (["Copy of 04_scoring.ipynb", "04_scoring_final.ipynb"], False),
        (["homework.ipynb", "homework (1).ipynb"], False),
        (["ada/04_scoring.ipynb", "ada.ipynb"], False),
        (["week1/ada.ipynb", "week1/bob.ipynb"], False),
        (["all.zip/ada/04_scoring.ipynb", "all.zip/bob/04_scoring.ipynb"], False),
        (["cy.ipynb", "late/04_scoring_ada.ipynb", "late/04_scoring_bob.ipynb"], False),
    ],
)
def test_names_that_may_be_one_student_or_two_stop_the_grading(notebooks, is_clear):
    with nullcontext() if is_clear else pytest.raises(ScoreFlowError, match=re.escape(notebooks[-1])):
        refuse_unclear_names(dict.fromkeys(notebooks, "04_scoring"), {"04_scoring": {}})


@pytest.mark.slow
def test_every_solution_is_right_and_not_flagged_and_every_stub_is_unanswered(tmp_path, own_imports):
    for student, fill in (("blank", lambda notebook: notebook), ("solved", with_solutions)):
        (tmp_path / student).mkdir()
        for lesson in find_lessons([]):
            nbformat.write(fill(read_lesson(lesson)), tmp_path / student / lesson.name)
    for (notebook, name), row in graded(tmp_path).items():
        assert (row["status"], row["reason"]) == ("right" if "solved/" in notebook else "unanswered", ""), name


@pytest.mark.parametrize(
    ("notebook", "student"),
    [
        ("ada/week 1/Copy of 04_scoring.ipynb", "ada"),
        ("ada_b_04_scoring (2).ipynb", "ada_b"),
        ("04_scoring - ada.ipynb", "ada"),
        ("ada_LATE_17_50212_04_scoring-1.ipynb", "ada_17"),
        ("student-2.ipynb", "student-2"),
        ("Copy of 04_scoring - Ada.ipynb.txt", "Ada"),
        ("ada.zip/work/04_scoring.ipynb", "ada"),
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
    marks = [dict(zip(["notebook", "lesson", "exercise", "status", "reason"], mark)) for mark in marks]
    for mark in marks:
        mark["points"] = lessons[mark["lesson"]][mark["exercise"]] * (mark["status"] == "right")
    rows = gradebook(marks, lessons)
    assert [list(row.values()) for row in rows] == [
        ["ada", 3, 0, 3, 6, "02_b", "01_a", "large", ""],
        ["bo", 1, 2, 3, 6, "", "", "", ""],
    ]
