"""Lesson parameters, the course runner, its pages, the export and the recording, on small notebooks made here."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
import record
from bs4 import BeautifulSoup
from IPython.core.interactiveshell import InteractiveShell
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from traitlets.config import Config

from scoreflow_lite.course import (
    Table,
    check,
    checkers,
    exercises,
    export_lessons,
    lesson_settings,
    notebooks,
    run_course,
    yours,
)
from scoreflow_lite.course.page import write_pages
from scoreflow_lite.errors import ScoreFlowError
from scoreflow_lite.profiles import SMALL, SMOLLM3
from scoreflow_lite.settings import Settings

PARAMETERS = "%reset -f\nprofile = None\nk = None  # workflows per task\ntasks = None"
SETUP = "from scoreflow_lite.course import lesson_settings\nsettings = lesson_settings(globals())"
STUB = 'def mean_score(grades):\n    raise NotImplementedError\n\n\nmean_score = check("mean_score", mean_score)'
ANSWER = "def mean_score(grades):\n    return sum(each or 0 for each in grades) / len(grades)\n"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setenv("SCOREFLOW_PROFILE", "smoke")
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def shell(monkeypatch, tmp_path):
    """IPython, in this process."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # a shell replaces it
    monkeypatch.setattr(InteractiveShell, "enable_matplotlib", lambda *_: (None, None))
    return InteractiveShell(config=Config(HistoryManager={"enabled": False}))


@pytest.fixture
def run_cells(shell):
    def settings_after(*cells):
        for cell in cells:
            shell.run_cell(cell).raise_error()
        return shell.user_ns["settings"]

    return settings_after


def exercise():
    solution = new_markdown_cell(f"<details>\n\n```python\n{ANSWER}```\n\n</details>", metadata={"tags": ["solution"]})
    return [new_code_cell("from scoreflow_lite.course import check"), tagged(STUB, "exercise"), solution]


def write_lesson(path, *cells):
    start = [new_markdown_cell("# A `<small>` lesson"), tagged(PARAMETERS, "parameters"), new_code_cell(SETUP)]
    kernel = {"name": "python3", "language": "python", "display_name": "Python 3"}
    nbformat.write(new_notebook(cells=[*start, *cells], metadata={"kernelspec": kernel}), path)
    return path


def tagged(source, tag, **fields):
    return new_code_cell(source, metadata={"tags": [tag]}, **fields)


@pytest.fixture
def lessons(tmp_path, monkeypatch):
    folder = tmp_path / "lessons"
    folder.mkdir()
    monkeypatch.setattr(notebooks, "lessons_folder", lambda: folder)
    monkeypatch.chdir(tmp_path)
    return folder


def test_injected_parameters_are_converted_and_may_be_any_setting(run_cells):
    settings = run_cells(PARAMETERS, '# Parameters\nk = "6"\ngrammar = "false"\nn_test = "none"\n', SETUP)
    assert (settings.profile, settings.k, settings.grammar, settings.n_test) == ("smoke", 6, False, None)


@pytest.mark.parametrize(
    ("injected", "message"),
    [("repeets = 2", "'repeets'. Did you mean 'repeats'"), ("k = 'many'", "k must be a whole number")],
)
def test_a_bad_parameter_is_named(run_cells, injected, message):
    with pytest.raises(ScoreFlowError, match=message):
        run_cells(PARAMETERS, f"# Parameters\n{injected}\n", SETUP)


def test_a_misspelling_in_the_parameters_cell_is_named(run_cells):
    with pytest.raises(ScoreFlowError, match="Did you mean 'seed'"):
        run_cells(PARAMETERS + "\nsead = None", SETUP)


def test_variables_of_later_cells_are_not_parameters(run_cells):
    later = ["k = 99", "tasks = [1, 2]\nk = 3\nalpha = 7\nunrelated = None"]
    assert run_cells(PARAMETERS, SETUP, *later, SETUP) == run_cells(PARAMETERS, SETUP)


def test_an_import_with_the_name_of_a_setting_is_not_a_parameter(run_cells):
    imports = "from functools import cache\nfrom scoreflow_lite import tasks"
    assert run_cells(PARAMETERS, imports, SETUP) == run_cells(PARAMETERS, SETUP)


def test_an_edited_parameters_cell_takes_effect(run_cells):
    edited = f"{PARAMETERS}\nfrom pathlib import Path\nk = 5\ntasks = Path('mine.csv')\nseed = k + 1"
    settings = run_cells(PARAMETERS + "\nalpha = 1", SETUP, "k = seed = 99", edited, SETUP, "k = 98", SETUP)
    assert (settings.k, settings.tasks, settings.seed, settings.alpha) == (5, "mine.csv", 6, 3)


def test_an_edit_without_a_reset_is_not_ignored(run_cells):
    with pytest.raises(ScoreFlowError, match="%reset -f"):
        run_cells(PARAMETERS, SETUP, "profile = None\nk = 5", SETUP)


def test_a_corrected_misspelling_is_forgotten(run_cells):
    with pytest.raises(ScoreFlowError, match="sead"):
        run_cells(PARAMETERS + "\nsead = 1", SETUP)
    assert run_cells(PARAMETERS + "\nseed = 1", SETUP).seed == 1


def test_lessons_start_without_the_heavy_imports():
    code = f"import sys\n{SETUP}\nassert not {{'torch', 'papermill', 'transformers'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_nbval_runs_a_lesson(tmp_path):
    lesson = write_lesson(tmp_path / "00_a.ipynb", new_code_cell(f"k = 99\n{SETUP}\nassert settings.k == 4"))
    subprocess.run([sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", lesson], check=True)


def test_the_course_runs_a_lesson_and_ends_with_a_page(lessons, tmp_path, monkeypatch, capfd):
    shadow = tmp_path / "jupyter" / "kernels" / "python3"
    shadow.mkdir(parents=True)
    (shadow / "kernel.json").write_text(json.dumps({"argv": ["no-such-python"], "display_name": "Another"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    where = "from scoreflow_lite.settings import outputs_folder\n(outputs_folder() / 'made.txt').touch()"
    shown = "print(settings.k, settings.tasks, settings.n_test, settings.out, '<script>')"
    plot = "from matplotlib.figure import Figure\nfigure = Figure()\nfigure.subplots()\nprint('an aside')\nfigure"
    write_lesson(lessons / "01_first.ipynb", new_code_cell(where), tagged(shown, "result"), new_code_cell(plot))
    write_lesson(lessons / "02_second.ipynb")

    page = run_course(["1"], {"k": "6", "tasks": Path("a.csv"), "n_test": "none", "seed": None, "out": "my {runs}"})

    text = page.with_name("01_first.html").read_text(encoding="utf-8")
    assert '<a href="01_first.html">A &lt;small&gt; lesson</a>' in page.read_text(encoding="utf-8")
    assert page == Path("my {runs}", "course", "index.html")
    assert "6 a.csv None None &lt;script&gt;" in text and "workflows per task" in text
    assert text.count('src="data:image/png;base64,') == 1 and "an aside" in text
    assert (tmp_path / "my {runs}" / "made.txt").exists()
    assert [path.name for path in page.parent.glob("*.ipynb")] == ["01_first.ipynb"]
    # Not an exact match: on a busy machine, ipykernel's sockets now and then complain as they close.
    printed = capfd.readouterr().err
    assert printed.startswith("[1/1] 01_first\n") and "done in" in printed.splitlines()[-1]
    assert not re.search("(?i)IPKernelApp|warning|parameter|an aside", printed)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("share = 1 / 0", r"(?s)03_broken failed in cell \[3\] \(share = 1 / 0\).*ZeroDivisionError"),
        ("from scoreflow_lite.course import check\ncheck('mean_score', len)", "WrongAnswer: Exercise 'mean_score'"),
        ("import os\nos._exit(1)", "03_broken failed: its kernel died"),
    ],
)
def test_a_failure_names_the_lesson_and_the_cause(lessons, monkeypatch, source, message):
    monkeypatch.setenv("SCOREFLOW_OUTPUTS", "elsewhere")
    write_lesson(lessons / "03_broken.ipynb", new_code_cell(source))
    with pytest.raises(ScoreFlowError, match=message):
        run_course([], {})
    assert Path("elsewhere", "course", "03_broken.ipynb").exists()


def test_lessons_are_found_by_number_or_name(lessons):
    first, loop = write_lesson(lessons / "00_start.ipynb"), write_lesson(lessons / "08_the_loop.ipynb")
    assert notebooks.find_lessons([]) == [first, loop]
    assert notebooks.find_lessons(["8", "08", "the_loop", "notebooks/08_the_loop.ipynb", "0"]) == [loop, first]
    with pytest.raises(ScoreFlowError, match="Did you mean '08_the_loop'"):
        notebooks.find_lessons(["the_lop"])
    with pytest.raises(ScoreFlowError, match="Did you mean 'seed'"):
        run_course([], {"sead": 1})


def test_text_stays_text_on_a_page_and_the_index_keeps_earlier_lessons(tmp_path):
    text = "</pre><img src=x onerror=f()> {{ 6 * 7 }}"
    outputs = [
        new_output("stream", text=text),
        new_output("display_data", {"text/plain": text}),
        new_output("display_data", {"text/html": Table([{"problem": text}])._repr_html_()}),
    ]
    write_pages([new_code_cell(repr(text), outputs=outputs)], Path("02 #b.ipynb"), tmp_path, text)
    write_pages([new_markdown_cell("# First")], Path("01_a.ipynb"), tmp_path, "Seed 1.")
    page, index = ((tmp_path / name).read_text(encoding="utf-8") for name in ("02 #b.html", "index.html"))
    assert page.count("&lt;img src=x onerror=f()&gt; {{ 6 * 7 }}") == 5 and "<img src=x" not in page + index
    assert re.findall('href="(.*?)">(.*?)</a><br><small>(.{4})', index) == [
        ("01_a.html", "First", "Seed"),
        ("02%20%23b.html", "02 #b", "&lt;"),
    ]


def test_a_widget_shows_its_still_figure_or_nothing(tmp_path):
    widget = {"application/vnd.jupyter.widget-view+json": {"model_id": "1"}, "text/plain": "HBox()"}
    outputs = [new_output("display_data", data) for data in (widget, widget | {"image/png": "AAAA"})]
    write_pages([new_code_cell(outputs=outputs)], Path("a.ipynb"), tmp_path, "Seed 1.")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert page.count("data:image/png;base64,AAAA") == 1 and "HBox" not in page


@pytest.mark.slow
def test_every_link_of_the_course_leads_to_a_page_and_no_page_needs_the_network(tmp_path):
    for lesson in notebooks.find_lessons([]):
        cells = notebooks.open_notebook(lesson).cells
        write_pages(cells, lesson, tmp_path, "As recorded.")
        text = "".join(cell.source for cell in cells if cell.cell_type == "markdown")
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):  # the page would show a dead link as plain text
            assert (lesson.parent / target).is_file(), (lesson.name, target)
    pages = {path.name: BeautifulSoup(path.read_bytes(), "html.parser") for path in tmp_path.glob("*.html")}
    assert {"results.html", "minimal_scoreflow.html"} <= pages.keys() and pages["06_score_dpo_loss.html"].math
    assert len(pages["index.html"].select("a")) == len(notebooks.find_lessons([]))
    for name, page in pages.items():
        assert not page.select("script[src], link, [src^=http]"), name
        assert not [each for each in page.select("math") if "\\" in each.get_text()], name
        for link in page.select("a[href]:not([href^=http]), img:not([src^=data])"):
            file, _, heading = unquote(link.get("href") or link["src"]).partition("#")
            assert (tmp_path / file).is_file() and not file.endswith((".ipynb", ".md")), (name, link)
            assert not heading or pages[file].find(id=heading), (name, link)


def test_a_link_to_a_lesson_that_has_not_run_shows_no_solution_and_replaces_no_page(lessons, tmp_path):
    first, second = write_lesson(lessons / "01_a.ipynb"), write_lesson(lessons / "02_b.ipynb", *exercise())
    cells = [new_markdown_cell("[Next](02_b.ipynb)")]
    write_pages(cells, first, tmp_path, "Seed 1.")
    page = (tmp_path / "02_b.html").read_text(encoding="utf-8")
    assert "Not run yet" in page and "mean_score" in page and "<details>" not in page
    write_pages([], second, tmp_path, "Seed 2.")
    write_pages(cells, first, tmp_path, "Seed 1.")
    assert "Seed 2." in (tmp_path / "index.html").read_text(encoding="utf-8")


def test_a_second_run_replaces_its_own_copy_and_never_an_edited_one(lessons):
    write_lesson(lessons / "01_a.ipynb")
    copy = run_course([], {}).with_name("01_a.ipynb")
    notebook = nbformat.read(copy, as_version=4)
    notebook.cells.append(new_markdown_cell("My notes"))
    nbformat.write(notebook, copy)
    edited = copy.read_bytes()
    for seed in (1, 2):
        run_course([], {"seed": seed})
    assert copy.read_bytes() == edited and "seed = 2" in copy.with_stem("01_a-2").read_text(encoding="utf-8")
    assert len(list(copy.parent.glob("*.ipynb"))) == 2


def test_a_handout_holds_nothing_that_the_instructor_typed(lessons, tmp_path, capsys):
    lesson = write_lesson(lessons / "01_a.ipynb", *exercise())
    with pytest.raises(ScoreFlowError, match="no blank copy"):
        export_lessons(tmp_path / "class")
    record.write_blanks([lesson])
    notebook = nbformat.read(lesson, as_version=4)
    for cell in notebook.cells:
        cell.source += "\n# SECRET"
    notebook.cells[-2].update(source=f"{ANSWER}# SECRET", outputs=[new_output("stream", text="SECRET")])
    notebook.cells += [new_code_cell("SECRET"), new_markdown_cell("SECRET")]
    nbformat.write(notebook, lesson)
    [copy] = export_lessons(tmp_path / "class")
    assert not re.search("SECRET|each or 0", copy.read_text(encoding="utf-8"))
    assert nbformat.read(copy, as_version=4).cells[-1].source == STUB and "left out" in capsys.readouterr().out


def test_a_recorded_lesson_has_solved_outputs_below_unanswered_cells_and_no_path(lessons, tmp_path, monkeypatch):
    monkeypatch.setattr(record, "TIMES", tmp_path / "course.json")
    first = write_lesson(lessons / "01_a.ipynb", *exercise())
    shown = (
        "from scoreflow_lite.course import outputs_folder, yours\nyours('mean_score')\nprint(outputs_folder() / 'x')"
    )
    second = write_lesson(
        lessons / "02_b.ipynb", new_code_cell(shown), *exercise(), new_code_cell("mean_score.__module__")
    )
    before = first.read_bytes()
    record.record(["2"], "cpu", tmp_path / "recording", timed=True)
    assert list(json.loads(record.TIMES.read_text())["seconds"]) == ["02_b"]
    *_, printing, _, stub, _, last = nbformat.read(second, as_version=4).cells
    assert "".join(output.text for output in printing.outputs) == f"mean_score: yours\n{Path('outputs', 'x')}\n"
    assert (stub.source, stub.outputs, last.outputs[0].data["text/plain"]) == (STUB, [], "'__main__'")
    assert first.read_bytes() == before and (lessons / ".blank" / second.name).exists()
    for text in ("saved in /home/ada", "Exercise 'a' is not answered yet."):
        with pytest.raises(ScoreFlowError, match=text):
            record.portable(text, tmp_path)


def test_a_failed_check_shows_its_hint_and_the_answers_line_and_no_traceback(shell, capsys):
    wrong = STUB.replace("raise NotImplementedError", "return grades / 3")
    assert not shell.run_cell(f"from scoreflow_lite.course import check\n{wrong}").success
    hint, _, error = capsys.readouterr().out.strip().splitlines()
    assert hint == "Exercise 'mean_score' is not right yet. The score is the mean of the grades, not rounded."
    assert error.startswith("Line 3, `return grades / 3`, raised TypeError")


def test_an_answer_is_found_from_another_folder(shell, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("SCOREFLOW_OUTPUTS")
    monkeypatch.setattr(exercises, "__file__", str(tmp_path / "scoreflow_lite" / "course" / "exercises.py"))
    for name in ("pyproject.toml", "week1/a", "week2/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "week1")
    shell.run_cell(f"from scoreflow_lite.course import check\n{ANSWER}check('mean_score', mean_score)").raise_error()
    monkeypatch.chdir(tmp_path / "week2")
    yours("mean_score")
    assert "mean_score: yours" in capsys.readouterr().out and (tmp_path / "outputs/answers/mean_score.py").exists()


def test_export_drops_outputs_and_solutions_and_replaces_nothing(lessons, tmp_path):
    ran = tagged("print(1)", "exercise", outputs=[new_output("stream", text="printed")], execution_count=3)
    write_lesson(lessons / "01_a.ipynb", ran, new_markdown_cell("the answer", metadata={"tags": ["solution"]}))
    record.write_blanks([lessons / "01_a.ipynb"])
    (copy,) = export_lessons(tmp_path / "class")
    text = copy.read_text(encoding="utf-8")
    assert "print(1)" in text and "printed" not in text and "the answer" not in text
    assert export_lessons(tmp_path / "class") == [copy]

    copy.write_text("a student's work")
    for folder, message in [
        (copy.parent, "other versions of 01_a"),
        (lessons, "other versions"),
        (copy, "Cannot write"),
    ]:
        with pytest.raises(ScoreFlowError, match=message):
            export_lessons(folder)
    assert copy.read_text() == "a student's work"


@pytest.mark.parametrize(
    ("given", "generator"), [({"profile": "gpu"}, SMALL), ({"profile": "gpu", "generator": SMOLLM3}, SMOLLM3)]
)
def test_a_lesson_has_the_small_generator_on_a_gpu_too_unless_another_is_named(given, generator):
    settings = lesson_settings(dict(given))
    assert settings.changed(k=3).generator == generator and settings.device == "auto"
    assert settings.learning_rate == Settings.create(profile="cpu" if generator == SMALL else "gpu").learning_rate


def test_an_exercise_is_unanswered_right_or_wrong(tmp_path, monkeypatch, capsys):
    (tmp_path / "doubling.py").write_text("def check_double(double):\n    assert double(2) == 4, 'Twice 2 is 4.'\n")
    monkeypatch.setattr(checkers, "__path__", [str(tmp_path)])

    def stub(x):
        raise NotImplementedError

    def unfinished(x):
        x += 1
        raise NotImplementedError

    for answer in (stub, unfinished, lambda x: 2 * x):
        check("double", answer)
    assert ["not answered" in line for line in capsys.readouterr().out.splitlines()[:3]] == [True, True, False]
    for answer, message in [(lambda x: 0, "Twice 2 is 4"), (lambda x: x / 0, "ZeroDivisionError")]:
        with pytest.raises(AssertionError, match=message):
            check("double", answer)
    with pytest.raises(ScoreFlowError, match="check_triple"):
        check("triple", stub)


def test_a_named_file_is_run_in_place_of_the_lesson_of_its_name(lessons, tmp_path):
    write_lesson(lessons / "01_first.ipynb")
    (tmp_path / "mine").mkdir()
    mine = write_lesson(tmp_path / "mine" / "01_first.ipynb")
    assert notebooks.find_lessons(["mine/01_first.ipynb"]) == [mine.resolve()]
    with pytest.raises(ScoreFlowError, match="no lesson 'yours/01_first.ipynb'"):
        notebooks.find_lessons(["yours/01_first.ipynb"])


@pytest.mark.parametrize(
    ("given", "recorded", "replayed"),
    [
        ({}, True, True),
        ({"profile": "smoke"}, True, True),
        ({"profile": "gpu"}, True, True),
        ({"recorded": False, "score_table": False}, False, False),
        ({"n_train": 100}, True, False),
        ({"tasks": "gsm8k"}, False, False),
        ({"executor": "some/model"}, False, False),
    ],
)
def test_every_profile_uses_our_records_and_a_lesson_says_when_it_cannot(given, recorded, replayed, capsys):
    namespace = {"profile": "cpu"} | given
    assert lesson_settings(namespace).recorded == recorded and not capsys.readouterr().out
    assert lesson_settings(namespace, replay=True).score_table == replayed
    assert ("the executor really runs" in capsys.readouterr().out) != replayed
