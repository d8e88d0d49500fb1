"""The executor: its cache, its meter, scoring through it, and the local backend."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scripted import ScriptedBackend, scripted_scorer

from scoreflow_lite import ScoreFlowError, Settings, Task, evaluate
from scoreflow_lite.errors import RunStopped
from scoreflow_lite.executors.cache import CallCache
from scoreflow_lite.executors.calls import Reply, Request, key_of
from scoreflow_lite.executors.executor import open_executor
from scoreflow_lite.executors.meter import BudgetSpent, Usage, one_allowance

SUM = Task("sum", "math", "What is 6 * 7?", "42")
ONCE = "def workflow():\n    return custom()"
REQUEST = Request((("system", "Be brief."), ("user", "Où?")), 96, 0.3, (0, 1, 2), "Answer:", ("\n",), "start: /A/")


def asking(*texts):
    return [Request((("user", str(text)),), 8, 1.0) for text in texts]


def scripted(script=lambda request: "two words", **options):
    return replace(open_executor(Settings(**options)), backend=ScriptedBackend(script))


def key(request=REQUEST, **options):
    return key_of(open_executor(Settings(**options)).backend, request)


def test_the_key_is_frozen():
    """Another value here would orphan every cache that users have paid for."""
    assert key(executor="some/model") == "95a2e39ac862342afc7e76a07485587d"
    assert key(executor="m", base_url="http://127.0.0.1:8000/v1") == "15a3190054983ee246152ae015826956"


def test_the_key_holds_all_that_decides_a_reply():
    changes = dict(messages=(("user", "Où?"),), max_tokens=97, temperature=0, draw=(), prefill="", stop=(), grammar="")
    assert set(changes) == set(vars(REQUEST))
    keys = [key(replace(REQUEST, **{name: value})) for name, value in changes.items()]
    url = "http://127.0.0.1:8000/v1"
    for options in (
        {},
        {"dtype": "int8"},
        {"executor": "other"},
        {"base_url": url},
        {"base_url": url, "extra_body": {"top_k": 1}},
    ):
        keys.append(key(**options))
    assert len(set(keys)) == len(keys)


def test_a_format_1_cache_still_opens_and_a_newer_one_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "calls.sqlite", isolation_level=None)) as db:
        db.execute("CREATE TABLE calls (key TEXT PRIMARY KEY, reply TEXT) WITHOUT ROWID")
        reply = '{"text": "hi", "prompt_tokens": 3, "reply_tokens": null, "cut": true, "error": ""}'
        db.execute("INSERT INTO calls VALUES ('k', ?)", (reply,))
        db.execute("PRAGMA user_version = 1")
        assert CallCache(tmp_path).get("k") == Reply("hi", 3, None, True)
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(ScoreFlowError, match="newer scoreflow-lite"):
        CallCache(tmp_path)


def test_a_cache_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "calls.sqlite").write_text("not a database " * 100)
    with pytest.raises(ScoreFlowError, match="damaged"):
        CallCache(tmp_path)
    with pytest.raises(ScoreFlowError, match="Cannot use the cache"):
        CallCache(tmp_path / "calls.sqlite")


def test_processes_that_share_a_new_cache_agree_on_every_reply(tmp_path):
    program = """
import sys
from scoreflow_lite.executors.cache import CallCache, Reply
print(flush=True)
input()
cache = CallCache(sys.argv[1])
print([cache.put(str(key), Reply(sys.argv[2])).text for key in range(300)])
"""
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    children = [subprocess.Popen([sys.executable, "-c", program, tmp_path, name], **pipes) for name in "abc"]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    printed = {child.communicate()[0].strip() for child in children}
    cache = CallCache(tmp_path)
    assert printed == {str([cache.get(str(key)).text for key in range(300)])}


def test_a_full_disk_keeps_the_calls_that_were_stored():
    executor, requests = scripted(lambda request: "x" * 3000), asking(*range(30))
    executor.cache.db.execute("PRAGMA max_page_count = 12")
    with pytest.raises(RunStopped, match="disk is full"):
        executor.ask(requests)
    again = scripted()
    again.ask(requests)
    assert 1 < len(executor.backend.requests) < 30
    assert len(executor.backend.requests) + len(again.backend.requests) == 31  # only the refused one is sent twice


def test_workflows_share_calls_but_samples_stay_independent():
    scorer = scripted_scorer(lambda request: f"Answer: {request.draw[1]}{request.draw[2]}", Settings(seed=5))
    thrice = "def workflow():\n    return [custom() for _ in range(3)][-1]"
    once, three = scorer.score([(ONCE, SUM), (thrice, SUM)], 2)
    draws = [request.draw for request in scorer.executor.backend.requests]
    assert sorted(draws) == [(5, repeat, nth) for repeat in range(2) for nth in range(3)]
    assert [trace.output for trace in once.traces + three.traces] == [f"Answer: {n}" for n in ("00", "10", "02", "12")]
    assert scorer.executor.meter.counts["operator_calls"] == 8


@pytest.mark.parametrize("row", ['{"text": "", "prompt_tokens": 3, "reply_tokens": 0}', '{"text": "hi', b"\xff", "[]"])
def test_an_empty_or_damaged_row_is_asked_for_again(row):
    executor, requests = scripted(), asking("q")
    executor.cache.db.execute("INSERT INTO calls VALUES (?, ?)", (key_of(executor.backend, requests[0]), row))
    assert [executor.ask(requests)[0].text for _ in range(2)] == ["two words"] * 2
    assert len(executor.backend.requests) == 1


@pytest.mark.parametrize(
    "cap", [{"max_calls": 4}, {"max_tokens": 12}, {"max_dollars": 20e-6, "price_in": 1, "price_out": 2}]
)
def test_a_cap_stops_the_run_and_each_start_gets_further(cap):
    sent = []
    for _ in range(2):
        executor = scripted(concurrency=2, **cap)
        with pytest.raises(RunStopped, match=next(iter(cap))):
            executor.ask(asking(*range(10)))
        sent.append(len(executor.backend.requests))
    last = scripted(concurrency=2, **cap)
    assert len(last.ask(asking(*range(10)))) == 10 and [*sent, len(last.backend.requests)] == [4, 4, 2]


def test_unknown_usage_is_never_zero_and_cannot_be_capped():
    executor = scripted(max_tokens=10_000, price_in=2, price_out=4)
    executor.backend.complete = lambda requests, seeds: enumerate([Reply("a", 1000, 500)])
    executor.ask(asking(0))
    assert executor.meter.sent == Usage(1, 1500, 0.004)
    executor.backend.complete = lambda requests, seeds: enumerate([Reply("b", cut=True), Reply("c", 1, 1)])
    executor.ask(asking(1, 2))
    assert executor.meter.all_sent() == Usage(3, None, None, 1)
    with pytest.raises(RunStopped, match="cannot be enforced"):
        executor.ask(asking(3))


def test_runs_with_one_allowance_share_their_cap_and_each_counts_its_own_calls():
    with one_allowance():
        first, second = scripted(max_calls=5), scripted(max_calls=5)
    first.ask(asking(0, 1, 2))
    with pytest.raises(RunStopped, match="max_calls = 5"):
        second.ask(asking(3, 4, 5))
    assert (first.meter.sent.calls, second.meter.sent.calls) == (3, 2)
    assert len(scripted(max_calls=5).ask(asking(*range(10)))) == 10


def test_a_phase_holds_only_in_the_thread_that_entered_it():
    executor = scripted()
    with executor.meter.counting("inference"):
        other = threading.Thread(target=executor.ask, args=(asking(0, 1),))
        other.start()
        other.join()
        executor.ask(asking(2))
    assert {phase: usage.calls for phase, usage in executor.meter.needed.items()} == {"optimization": 2, "inference": 1}


def test_a_budget_counts_distinct_calls_whoever_cached_them():
    scripted().ask(asking(*range(9)))
    executor = scripted(budget=3)
    executor.ask(asking(0, 1, 1))
    executor.ask(asking(1, 2))
    with pytest.raises(BudgetSpent):
        executor.ask(asking(2, 3))
    assert (executor.meter.needed["optimization"].calls, executor.meter.sent.calls) == (3, 0)
    with executor.meter.counting("inference"):
        assert len(executor.ask(asking(*range(9)))) == 9


def test_the_optimizer_spends_from_the_executors_budget():
    executor = scripted(budget=1)
    optimizer = open_executor(Settings(optimizer="larger"), executor.meter, "optimizer_")
    executor.ask(asking(0))
    with pytest.raises(BudgetSpent):
        replace(optimizer, backend=ScriptedBackend(str, identity=optimizer.backend.identity)).ask(asking(0))


def test_a_failed_run_scores_0_and_stays_in_the_mean():
    source = "def workflow():\n    answer = custom()\n    assert answer\n    return answer"
    scorer = scripted_scorer(lambda request: "Answer: 42" if request.draw[1] else "", Settings(repeats=4))
    [scored] = scorer.score([(source, SUM)])
    assert (scored.grades, scored.score) == ((0, 1, 1, 1), 0.75) and "AssertionError" in scored.error


@pytest.mark.parametrize(("price", "value"), [(0, 1), (2, 0.8), (50, 0)])
def test_token_price_is_taken_off_the_score_down_to_0(price, value):
    scorer = scripted_scorer(str, Settings(token_price=price))
    scorer.executor.backend.complete = lambda requests, seeds: enumerate([Reply("Answer: 42", 60, 40)])
    [scored] = scorer.score([(ONCE, SUM)], 1)
    assert (scored.score, scorer.value(scored)) == (1, pytest.approx(value))


def test_token_price_needs_token_counts():
    scorer = scripted_scorer(str, Settings(token_price=1))
    scorer.executor.backend.complete = lambda requests, seeds: enumerate([Reply("Answer: 42")])
    with pytest.raises(ScoreFlowError, match="reports none"):
        scorer.value(scorer.score([(ONCE, SUM)], 1)[0])


@pytest.mark.parametrize("greedy", [True, False])
def test_identical_repeats_get_one_warning(greedy, capsys):
    scorer = scripted_scorer(lambda r: f"{r.messages[-1][1]}Answer: {0 if greedy else r.draw[1]}", Settings())
    for _ in range(2):
        scorer.score([(ONCE, replace(SUM, problem=f"Task {n}")) for n in range(8)])
    assert capsys.readouterr().out.count("all repeats were identical") == greedy


def test_an_own_grader_runs_on_the_callers_thread_and_may_return_numpy_values():
    def grader(task, output):
        return np.bool_(threading.current_thread() is threading.main_thread() and output == "Answer: 7")

    assert scripted_scorer(lambda request: "Answer: 7", Settings(), grader=grader).score([(ONCE, SUM)])[0].score == 1


@pytest.mark.parametrize("value", [1.5, -1, float("nan"), None, "1"])
def test_a_grade_outside_0_to_1_stops_the_run(value):
    scorer = scripted_scorer(lambda request: "Answer: 7", Settings(), grader=lambda task, output: value)
    with pytest.raises(ScoreFlowError, match="on task sum"):
        scorer.score([(ONCE, SUM)])


def test_each_row_of_a_local_batch_has_its_own_random_stream(tiny_llama, tmp_path):
    requests = [Request((("user", "Hello"),), 6, 1.0, (0, repeat, 0), prefill="Answer:") for repeat in range(4)]
    settings = Settings(executor=tiny_llama, dtype="float32")
    together = open_executor(settings).ask(requests)
    assert open_executor(replace(settings, cache=tmp_path / "other")).ask(requests[2:3]) == together[2:3]
    assert len({reply.text for reply in together}) == 4
    assert all(reply.text.startswith("Answer:") and reply.cut and reply.reply_tokens == 6 for reply in together)


def test_a_prompt_past_the_local_context_fails_alone_and_is_not_cached(tiny_llama):
    executor = open_executor(Settings(executor=tiny_llama, dtype="float32"))
    requests = asking("word " * 5000, "Hello")
    long, short = executor.ask(requests)
    assert "the model holds 4096" in long.error and short.text and not short.error
    assert [executor.cache.get(key_of(executor.backend, request)) is None for request in requests] == [True, False]


def test_new_weights_in_the_same_folder_get_neither_the_old_replies_nor_the_old_run(tmp_path, monkeypatch):
    weights = tmp_path / "model" / "model.safetensors"
    weights.parent.mkdir()

    def complete(backend, requests, seeds):
        for place in range(len(requests)):
            yield place, Reply(f"Answer: {weights.read_text()}", 5, 2)

    monkeypatch.setattr("scoreflow_lite.executors.local.LocalBackend.complete", complete)
    runs = []
    for contents in ("4", "555", "4"):
        weights.write_text(contents)
        os.utime(weights, (len(runs), len(runs)))
        runs.append(evaluate("io", tasks=[Task("sum", "math", "2 + 2?", "4")], executor=str(weights.parent)))
    assert [(run.summary["score"], run.reused) for run in runs] == [(1, False), (0, False), (1, True)]
