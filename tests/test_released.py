"""What was released at commit 1f1ec2b keeps working: its import paths, and what it stored."""

import shutil
from pathlib import Path

import pytest
from released import OPTIONS, by_length

from scoreflow_lite import evaluate, export, inspect, open_run, optimize, solve
from scoreflow_lite.commands import plan

DATA = Path(__file__).parent / "data"


@pytest.fixture
def stored(tiny_llama, tmp_path, monkeypatch):
    """A copy of the released files, beside the model that they name."""
    shutil.copytree(DATA / "released", tmp_path, dirs_exist_ok=True)
    shutil.copytree(tiny_llama, tmp_path / "tiny")
    monkeypatch.chdir(tmp_path)


def test_a_finished_run_opens_and_its_adapter_writes(stored, capsys):
    run = open_run("finished")
    assert optimize("scoreflow", grader=by_length, out="finished", **OPTIONS).summary == run.summary
    assert "An earlier release" in capsys.readouterr().out
    assert solve(run, "What is 2 + 3?").workflow.startswith("def workflow():")
    assert {"adapter_model.safetensors", "pairs.jsonl"} < {path.name for path in export(run, "away")}
    assert run.results[0]["task_id"] in inspect(run).path.read_text(encoding="utf-8")


def test_the_cache_still_answers(stored):
    run = open_run("finished")
    again = evaluate(run.results[0]["workflow"], grader=by_length, split="test", max_calls=0, **OPTIONS | {"n_test": 1})
    assert run.results[0].items() <= again.results[0].items()


def test_an_unfinished_run_is_found_and_resumes_with_a_notice(stored, capsys):
    [folder] = Path("outputs", "runs").iterdir()
    run = optimize("scoreflow", grader=by_length, **OPTIONS)
    shown = capsys.readouterr().out
    assert run.folder.name == folder.name and "An earlier release" in shown and "Resuming after iteration 1" in shown
    assert run.rows("history")[:2] == open_run("finished").rows("history")[:2] and run.rows("history")[2]["updates"]


def test_a_run_that_an_earlier_release_began_keeps_the_defaults_of_then(stored):
    [folder] = Path("outputs", "runs").iterdir()
    earlier = open_run("finished").settings
    settings = plan("scoreflow", None, {"profile": "gpu", "out": folder})[1]
    assert (settings.executor, settings.tasks, settings.quantize_executor) == (earlier.executor, earlier.tasks, False)
