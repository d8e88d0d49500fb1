"""An estimate spends nothing, counts shared calls once, and brackets what a run then needs."""

import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import Settings, Task, optimize
from scoreflow_lite.reports.costs import REHEARSED_TASKS, estimate
from scoreflow_lite.settings import outputs_folder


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


def only(operator, **options):
    return estimate(Settings(), operators=operator.__name__, extra_operators=[operator], **options)


def test_counts_and_dollars_by_hand(monkeypatch):
    monkeypatch.setattr("scoreflow_lite.workflows.grammar.Grammar.sample", lambda *_: "def workflow(): return once()")
    low, high = only(once, tasks=tasks(), repeats=5, test_repeats=2, reply_tokens=50, price_in=2, price_out=10)
    runs = 2 * 5 + 3 * 2 + 4 * 2  # the copies of a task's one workflow share their call
    assert (low.calls, low.prompt_tokens, low.reply_tokens) == (runs, 10 * runs, 3 * runs)
    assert low.dollars == pytest.approx(runs * (10 * 2 + 3 * 10) / 1e6)
    assert (high.calls, high.reply_tokens) == (2 * runs, 100 * runs)  # with the extractor's call

    many = 2 * REHEARSED_TASKS + 1
    assert only(once, tasks=tasks(train=many), repeats=1)[0].calls == many + 3 + 4


def test_an_operator_that_asks_nothing_costs_nothing():
    assert [each.calls for each in only(free, tasks=tasks())] == [0, 0]


def test_it_sends_and_writes_nothing_and_an_unknown_price_stays_unknown():
    with ScriptedServer(lambda messages: "Answer: 1") as server:
        low, high = estimate(tasks=tasks(), base_url=server.url)
    assert 0 < low.calls < high.calls
    assert low.dollars is None and high.dollars is None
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


def test_minutes_follow_the_models_size_and_the_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 4)

    def minutes(**options):
        low = only(once, method="random", tasks=tasks(), **options)[0]
        return low.minutes and low.minutes / low.calls

    assert minutes(executor="a/granite-4.0-350m") == pytest.approx(0.5 * 2.7 / 4 / 60)
    assert minutes(executor="b/large-3.5B-Instruct") == pytest.approx(0.5 * 27 / 4 / 60)
    assert minutes(executor="nameless") is None and minutes(device="cuda") is None
    assert minutes(executor="nameless", base_url="http://127.0.0.1:1/v1") == 0
    assert estimate(tasks=tasks(), base_url="http://127.0.0.1:1/v1")[0].minutes > 0  # the generator still trains here
