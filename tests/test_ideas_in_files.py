"""A user's instructions, workflows, operators and grader, from the command line to an export; prices; `starter`."""

import shutil
from pathlib import Path

import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, Settings, Task, evaluate, export, load, open_run, optimize, storage
from scoreflow_lite.cli import main

MINUTES = "Give durations in minutes, never in hours."
OWN = '''
import pathlib

pathlib.Path("it-ran").touch()

def look_up(task):
    """looks the answer up"""
    return "Answer: 120"

def strict(task, output):
    return output == "Answer: 120"
'''


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    """Options for tasks that a server gets right only when it is told of their convention."""
    monkeypatch.chdir(tmp_path)
    Path("hours.csv").write_text(
        "question,answer\n" + "".join(f"From {n} to {n + 2} o'clock?,120\n" for n in range(12))
    )
    with ScriptedServer(lambda turns: f"Answer: {120 if MINUTES in turns[-1]['content'] else 2}") as server:
        yield dict(tasks="hours.csv", base_url=server.url)


@pytest.mark.parametrize("idea", ["instruction", "workflows"])
def test_an_idea_wins_and_its_export_needs_nothing_more(idea, sheet):
    Path("mine.py").write_text(f"def in_minutes():\r\n    return custom({MINUTES!r})\r\n", "utf-8-sig", newline="")
    ideas = {"instruction": [MINUTES, "Be brief."], "workflows": "mine.py"}
    run = optimize("fixed", out="run", operators="custom", rounds=5, **sheet, **{idea: ideas[idea]})
    assert (run.summary["start_score"], run.summary["score"]) == (0, 1)
    Path("mine.py").write_text("def other():\n    return custom('Guess.')")
    with pytest.raises(ScoreFlowError, match="another run"):
        optimize("fixed", out="run", operators="custom", rounds=5, workflows="mine.py", **sheet)
    export(run, "away")
    shutil.rmtree("run")
    Path("mine.py").unlink()
    solver = load("away")
    assert solver("From 1 to 3?").answer == "120" and MINUTES in getattr(solver.scorer.settings, idea)[0]


def test_an_operator_and_a_grader_never_run_from_a_stored_folder(sheet, capsys):
    Path("own.py").write_text(OWN)
    own = ["--operators", "custom,own.py:look_up", "--grader", "own.py:strict"]
    assert main(["optimize", "fixed", "--tasks=hours.csv", f"--base-url={sheet['base_url']}", "--out=run", *own]) == 0
    run = open_run("run")
    assert run.summary["score"] == 1 and run.summary["grader"] and "look_up()" in run.summary["workflow"]
    Path("it-ran").unlink()
    for attempt in (load, evaluate, lambda run: optimize("fixed", run.settings, out="other")):
        with pytest.raises(ScoreFlowError, match="Name it again"):
            attempt(run)
    assert not Path("it-ran").exists()
    assert load(run, operators="own.py:look_up")("How long?").answer == "120"
    with pytest.raises(ScoreFlowError, match="in --grader"):
        evaluate(run, operators="own.py:look_up")
    assert evaluate(run, operators="own.py:look_up", grader="own.py:strict").summary["grader"] == run.summary["grader"]


def test_an_instruction_keeps_its_commas_and_may_not_be_blank():
    assert Settings(instruction=MINUTES).instruction == (MINUTES,) and Settings(instruction="none").instruction == ()
    with pytest.raises(ScoreFlowError, match="not blank"):
        Settings(instruction=[MINUTES, " "])


def test_under_a_price_alpha_is_1_and_the_summary_has_both_scores(sheet):
    assert [Settings(**each).alpha for each in ({}, {"token_price": 0.1}, {"token_price": 0.1, "alpha": 3})] == [
        3,
        1,
        3,
    ]
    run = evaluate(f"def workflow():\n    return custom({MINUTES!r})", token_price=2, **sheet)
    tokens = run.summary["tokens"] / run.summary["n_tasks"]
    assert (run.summary["score"], run.summary["priced_score"]) == (1, pytest.approx(1 - 2 * tokens / 1000))


def test_a_run_on_recorded_strategies_says_that_it_cannot_run_live(sheet):
    run = evaluate("io", **sheet)
    replayed = dict(score_table=True, tasks="faithful-cot", executor="gpt-4", base_url=None)
    storage.write(run.folder / "summary.json", run.summary | {"settings": run.summary["settings"] | replayed})
    for attempt in (load, evaluate, lambda folder: export(folder, "away")):
        with pytest.raises(ScoreFlowError, match="cannot run live"):
            attempt(run.folder)


@pytest.mark.slow
def test_starter_names_the_shipped_generator_from_any_folder(sheet, capsys):
    solver = load("starter", executor="scripted", base_url=sheet["base_url"])
    assert "only the starter set's kinds" in capsys.readouterr().out
    assert solver.write([Task("a", "math", "What is 24 times 17?", "")])[0].startswith("def workflow():")
