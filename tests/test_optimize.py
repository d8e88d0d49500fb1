"""`optimize scoreflow` from end to end, with a tiny 4-bit generator and a scripted server."""

import os
import shutil
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from scripted import right_on_some
from scripted_server import DROPPED, ScriptedServer

from scoreflow_lite import Settings, evaluate, load_tasks, open_run, optimize, solve, storage
from scoreflow_lite.generator import Generator
from scoreflow_lite.tasks.splits import split_tasks

OPTIONS = dict(
    profile="smoke", tasks="starter:math", operators="custom,review", blocks="plain", dtype="float32", device="cpu",
    iterations=2, warm_start_steps=2, learning_rate=0.01, workflow_tokens=96, repeats=1, concurrency=1,
)  # fmt: skip
TASKS = load_tasks(OPTIONS["tasks"])
SPLITS = split_tasks(TASKS, Settings.create(**OPTIONS))


def split_of(text):
    return next(task.split for task in TASKS if text.startswith(task.problem))


def prompt(body):
    return body["messages"][-1]["content"]


@pytest.fixture(scope="module")
def whole(tiny_llama, tmp_path_factory):
    """An undisturbed run. `shown` lists (model, split, whether every choice was made by then) for each prompt."""
    base, shown, messages = tmp_path_factory.mktemp("whole"), [], Generator.messages

    def note(model, text):
        shown.append((model, split_of(text), (base / "run" / "history.jsonl").exists()))

    with ScriptedServer(right_on_some(TASKS), intercept=lambda body: note("executor", prompt(body))) as server:
        options = OPTIONS | dict(generator=tiny_llama, base_url=server.url)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Generator, "messages", lambda g, task: note("generator", task.problem) or messages(g, task))
            run = optimize("scoreflow", out=base / "run", cache=base / "cache", **options)
        server.intercept = lambda body: None
        yield SimpleNamespace(run=run, server=server, options=options, shown=shown)


def adapters(folder):
    return [load_file(path) for path in sorted((folder / "adapters").iterdir())]


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def test_both_iterations_move_the_adapter(whole):
    history, (start, first, second) = whole.run.rows("history"), adapters(whole.run.folder)
    assert [row["step"] for row in history] == [0, 1, 2] and all(row["updates"] for row in history[1:])
    assert not same(start, first) and not same(first, second)
    summary = whole.run.summary
    assert history[summary["best_iteration"]]["validation_score"] == max(row["validation_score"] for row in history)
    assert [row["task_id"] for row in whole.run.rows("start_results")] == [task.id for task in SPLITS.test]
    assert summary["cost"]["optimization"]["calls"] == history[-1]["calls"] > 0


def test_no_test_task_reaches_training_or_selection(whole):
    stages = {("train", False), ("validation", False), ("test", True)}
    assert set(whole.shown) == {(model, *stage) for model in ("generator", "executor") for stage in stages}
    assert {row["task_id"] for row in whole.run.rows("samples")} == {task.id for task in SPLITS.train}


def test_a_run_killed_five_times_ends_exactly_as_an_undisturbed_one(whole, tmp_path, monkeypatch):
    folder, server, requests = tmp_path / "run", whole.server, []
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (whole.options | {"out": folder}).items()]
    command = [sys.executable, "-m", "scoreflow_lite", "optimize", "scoreflow", *flags]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # their number changes the rounding

    def asked(split):
        return sum(split_of(text) == split for text in requests)

    moments = {
        "before the warm start": (folder / "run.json").exists,
        "while scoring the first samples": lambda: asked("train") >= 3,
        "between an adapter and its checkpoint": (folder / "adapters" / "iteration-1.safetensors").exists,
        "after the last iteration": (folder / "adapters" / "iteration-2.safetensors").exists,
        "while scoring the test split": lambda: asked("test") >= 2,
    }
    for name, reached in moments.items():
        child = subprocess.Popen(command, env=os.environ | threads, stdout=subprocess.DEVNULL)

        def intercept(body, child=child, reached=reached):
            """The run cannot get past its moment, however late the loop below notices."""
            requests.append(prompt(body))
            return child.kill() or DROPPED if reached() else None

        monkeypatch.setattr(server, "intercept", intercept)
        while child.poll() is None and not reached():
            time.sleep(0.002)
        child.kill()
        assert child.wait() != 0 and reached() and not (folder / "summary.json").exists(), name

    monkeypatch.setattr(server, "intercept", lambda body: requests.append(prompt(body)))
    (folder / ".samples.jsonl.1.partial").touch()
    optimize("scoreflow", out=folder, **whole.options)
    run, expected = open_run(folder), whole.run
    for name in ("results", "start_results", "history", "samples", "training", "traces"):
        assert run.rows(name) == expected.rows(name) != [], name
    assert all(same(a, b) for a, b in zip(adapters(folder), adapters(expected.folder), strict=True))
    differing = {name for name in run.summary if run.summary[name] != expected.summary[name]}
    assert differing <= {"seconds", "settings", "given"}  # only one of the two was given a cache
    assert len(requests) <= expected.summary["executor_calls"] + len(moments)  # each kill loses the call in flight
    assert not list(folder.rglob("*.partial"))


def test_under_accelerate_launch_two_processes_pay_once_and_end_as_one_does(whole, tmp_path):
    """The budget ends the second iteration, and both processes must hear of it."""
    options = whole.options | dict(batch_size=2)
    options["budget"] = optimize("scoreflow", **options | dict(iterations=1)).rows("history")[1]["calls"]
    one = optimize("scoreflow", cache=tmp_path / "cache 1", **options)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = options | dict(out=tmp_path / "two", cache=tmp_path / "cache 2")
    launch = f"accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port}".split()
    command = [sys.executable, "-m", *launch, "-m", "scoreflow_lite", "optimize", "scoreflow"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, timeout=600)
    two = open_run(tmp_path / "two")
    assert two.summary["stopped"] == "the budget was spent" and two.rows("samples") == one.rows("samples")
    assert two.summary["executor_calls"] == one.summary["executor_calls"]
    (start, alone), (_, shared) = adapters(one.folder), adapters(two.folder)
    moved, apart = (torch.cat([(alone[n] - other[n]).flatten() for n in alone]).norm() for other in (start, shared))
    assert apart < 0.01 * moved


def test_a_moved_run_writes_the_workflows_that_it_was_scored_on(whole, tmp_path):
    results, away = whole.run.results, shutil.move(whole.run.folder, tmp_path / "moved run")
    try:
        assert evaluate(away).results == results
        solution = solve(away, SPLITS.test[0].problem)
    finally:
        shutil.move(away, whole.run.folder)
    assert solution.workflow.startswith("def workflow():") and solution.answer in (SPLITS.test[0].answer, "-1")


def test_a_budget_ends_the_search_and_the_test_split_is_still_scored(whole):
    budget = whole.run.rows("history")[1]["calls"]
    run = optimize("scoreflow", budget=budget, cache=whole.run.settings.cache, **whole.options)
    assert run.rows("history") == whole.run.rows("history")[:2]
    assert (run.summary["stopped"], run.summary["n_tasks"]) == ("the budget was spent", 3)
    assert run.summary["cost"]["optimization"]["calls"] == budget


def test_an_own_operator_and_grader_and_the_token_price_reach_training(whole):
    def sign(task, draft):
        """signs a draft"""
        return f"{(yield task.problem)}\nSigned."

    options = whole.options | dict(operators="custom", iterations=1, warm_start_steps=0, token_price=0.5)
    prompts, messages = [], Generator.messages
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Generator, "messages", lambda g, task: prompts.append(messages(g, task)) or prompts[-1])
        run = optimize("scoreflow", extra_operators=[sign], grader=lambda task, text: "Signed." in text, **options)
    assert "sign(draft): signs a draft" in prompts[0][0][1]
    scores = {row["workflow"]: row["score"] for row in storage.read(run.folder / "samples.jsonl")}
    signed = [workflow for workflow, score in scores.items() if score]
    assert signed and all("sign(answer)" in workflow and scores[workflow] < 1 for workflow in signed)
