"""An estimate spends nothing, counts shared calls once, and brackets what a run then needs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import Task, optimize
from scoreflow_lite.cli import main
from scoreflow_lite.reports import dry_run
from scoreflow_lite.settings import outputs_folder
from scoreflow_lite.tasks.loading import prepare
from scoreflow_lite.workflows.operators import OPERATORS


def tasks(train=2, validation=3, test=4):
    splits = ["train"] * train + ["validation"] * validation + ["test"] * test
    return [
        Task(str(n), "math", f"What is {n + 100} + 1?", str(n + 101), split=split) for n, split in enumerate(splits)
    ]


def once(task):
    """asks once, in 40 characters"""
    return (yield task.problem.ljust(40))


def free(task):
    """answers without the executor"""
    return "Answer: 1"
    yield


def estimate(method="scoreflow", **options):
    cases = dry_run.cost_of_method(method, *prepare(None, options))
    return [SimpleNamespace(calls=calls, tokens=tokens, dollars=dollars) for calls, tokens, dollars in cases]


def test_counts_and_dollars_by_hand(monkeypatch):
    monkeypatch.setitem(OPERATORS, "once", once)
    monkeypatch.setattr("scoreflow_lite.workflows.grammar.Grammar.sample", lambda *_: "def workflow(): return once()")
    prices = dict(profile="cpu", price_in=2, price_out=10)
    low, high = estimate(operators="once", tasks=tasks(), repeats=5, test_repeats=2, reply_tokens=50, **prices)
    runs = 2 * 5 + 3 * 2 + 4 * 2  # the copies of a task's one workflow share their call
    assert (low.calls, low.tokens, high.calls) == (runs, (10 + 3) * runs, 2 * runs)  # with the extractor's call
    assert low.dollars == pytest.approx(runs * (10 * 2 + 3 * 10) / 1e6)

    many = 2 * dry_run.REHEARSED_TASKS + 1
    assert estimate(profile="cpu", operators="once", tasks=tasks(train=many), repeats=1)[0].calls == many + 3 + 4


def test_an_operator_that_asks_nothing_costs_nothing(monkeypatch):
    monkeypatch.setitem(OPERATORS, "free", free)
    assert [each.calls for each in estimate(operators="free", tasks=tasks())] == [0, 0]


def test_it_sends_and_writes_nothing_and_an_unknown_price_stays_unknown():
    with ScriptedServer(lambda messages: "Answer: 1") as server:
        low, high = estimate(tasks=tasks(), base_url=server.url)
    assert 0 < low.calls < high.calls
    assert np.isnan(low.dollars) and np.isnan(high.dollars)
    assert not server.requests and not outputs_folder().exists()
    assert estimate(tasks=tasks())[1].dollars == 0  # a local model


def test_a_run_lands_between_the_two_cases(tiny_llama):
    def reply(messages):
        """Only programs are right, so the run has pairs and goes through all that is estimated."""
        if "program" in messages[0]["content"]:
            return f"print({messages[-1]['content'].split()[2]} + 1)"
        return "It is hard to say here."

    with ScriptedServer(reply) as server:
        options = dict(tasks=tasks(train=3), base_url=server.url, generator=tiny_llama, warm_start_steps=0)
        low, high = estimate(**options)
        run = optimize("scoreflow", **options)
    assert run.summary["updates"] and low.calls <= run.summary["executor_calls"] == len(server.requests) < high.calls


def test_instructions_in_free_text_share_few_calls():
    options = dict(tasks=tasks(train=12), operators="custom", k=8, iterations=3)
    assert estimate(free_text=True, **options)[0].calls > 2 * estimate(**options)[0].calls
    assert estimate(method="router", free_text=True, **options) == estimate(method="router", **options)


def test_the_high_case_does_not_fill_a_generous_ceiling():
    assert estimate(tasks=tasks(), reply_tokens=16384) == estimate(tasks=tasks(), reply_tokens=1024)


def test_aflow_on_the_real_table_runs_the_failures_that_it_reads_again():
    settings, starter = prepare(None, dict(score_table=True, rounds=4))
    recorded, real = (dry_run.cost_of_method("aflow", s, starter) for s in (settings, replace(settings, tasks="gsm8k")))
    assert recorded[0, 0] == 4 and real[0, 0] >= 4 + 4 * 3 * settings.repeats


def test_a_sweeps_cap_is_set_against_all_its_runs_together(capsys):
    def shown(seeds, cap):
        assert main(f"sweep random --profile smoke --seed {seeds} --max-calls {cap} --dry-run".split()) == 0
        return capsys.readouterr().out

    one = int(estimate("random", profile="smoke")[1].calls) + 1
    assert "whole command" not in shown("0", one) and "minutes" not in shown("0", one)
    assert f"max_calls = {one} holds for the whole command" in shown("0,1,2", one)
