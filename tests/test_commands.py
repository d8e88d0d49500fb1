"""`evaluate` and `solve` against a scripted server, their run folders, and what interrupts them."""

import _thread
import asyncio
import errno
import functools
import importlib.metadata
import json
import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from scripted import right_on_some
from scripted_server import DROPPED, Response, ScriptedServer, refusal

from scoreflow_lite import (
    ScoreFlowError,
    Settings,
    Task,
    cli,
    compare,
    evaluate,
    open_run,
    optimize,
    solve,
    storage,
    sweep,
)
from scoreflow_lite.errors import RunStopped
from scoreflow_lite.ideas import fingerprint_of
from scoreflow_lite.reports.inspection import describe_run
from scoreflow_lite.runs.identity import claim
from scoreflow_lite.runs.questions import guess_family

STORED = Path(__file__).parent / "data" / "format-1-run"
TASKS = [Task(f"t{n}", "math", f"What is {n} + {n}?", str(2 * n)) for n in range(12)]
SOURCE = 'def workflow():\n    return review(custom("Réfléchis."))'


@pytest.fixture
def server():
    with ScriptedServer(right_on_some(TASKS)) as running:
        yield running


@pytest.fixture
def score(server, tmp_path):
    """`evaluate`, by default of SOURCE on TASKS, into the folder `run`."""

    def call(workflow=SOURCE, **options):
        return evaluate(workflow, **dict(tasks=TASKS, base_url=server.url, out=tmp_path / "run") | options)

    return call


@pytest.fixture
def healthy(score, server, tmp_path):
    """The results of an undisturbed run with a cache of its own."""
    results = score(out=tmp_path / "healthy", cache=tmp_path / "healthy-cache").results
    assert 0 < sum(row["score"] for row in results) < len(TASKS)
    server.requests.clear()
    return results


def write_csv(path, tasks=TASKS):
    path.write_text("question,answer\n" + "".join(f"{task.problem},{task.answer}\n" for task in tasks))
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_a_run_folder_holds_what_was_scored_and_spent(score, server):
    run = score(price_in=1, price_out=1)
    summary, words = run.summary, sum(len(m["content"].split()) for r in server.requests for m in r["messages"])
    assert [row["task_id"] for row in run.results] == [task.id for task in TASKS]
    assert {"group", "workflow", "score", "error"} < set(run.results[0])
    assert summary["score"] == pytest.approx(sum(row["score"] for row in run.results) / 12)
    assert summary["interval"][0] < summary["score"] < summary["interval"][1]
    assert (summary["format"], summary["n_tasks"], summary["executor_calls"], summary["operator_calls"]) == (
        1,
        12,
        24,
        24,
    )
    assert summary["tokens"] == words + 4 * 24 and summary["dollars"] == pytest.approx(summary["tokens"] / 1e6)
    assert [step["operator"] for step in run.rows("traces")[0]["steps"]] == ["custom", "review", "extract"]


def test_unknown_cost_cut_replies_and_failures_are_shown(score, server):
    choice = {"message": {"content": "Answer: 2"}, "finish_reason": "length"}
    server.reply = lambda messages: Response(200, {"choices": [choice]})
    text = describe_run(score("def workflow():\n    return reveiw(custom())"))
    for part in (
        "tokens unknown; cost unknown",
        "12 replies were cut",
        "12 workflows failed",
        "'reveiw' is not one of",
    ):
        assert part in text


def test_a_server_that_fails_30_percent_gives_the_healthy_scores(score, server, tmp_path):
    expected = score("multipersona", out=tmp_path / "healthy", cache=tmp_path / "healthy-cache")
    server.failure_rate = 0.3
    run = score("multipersona")
    assert all(server.statuses[status] for status in (429, 500, DROPPED.status))
    assert 0 < run.summary["score"] < 1 and run.rows("traces") == expected.rows("traces")
    assert (run.results, run.summary["executor_calls"]) == (expected.results, expected.summary["executor_calls"])


@pytest.mark.parametrize("failure", [refusal(503, "Down."), refusal(429, "insufficient_quota")])
def test_an_outage_is_no_score_and_loses_no_call(failure, score, server, healthy, tmp_path):
    server.intercept = lambda body: failure if len(server.requests) > 15 else None
    with pytest.raises(RunStopped, match="same command"):
        score(concurrency=1)
    with pytest.raises(ScoreFlowError, match="has not finished"):
        open_run(tmp_path / "run")
    server.intercept = lambda body: None
    server.requests.clear()
    run = score()
    assert (run.results, len(server.requests), run.summary["executor_calls"]) == (healthy, 9, 24)


def test_a_spent_cap_resumes_and_may_be_lifted(score, server, healthy):
    for sent in (5, 10):
        with pytest.raises(RunStopped, match="max_calls = 5"):
            score(max_calls=5)
        assert len(server.requests) == sent
    run = score()
    assert (run.results, len(server.requests), run.summary["executor_calls"]) == (healthy, 24, 24)


def test_ctrl_c_loses_no_finished_call(ctrl_c, server, tmp_path, capsys):
    released = threading.Event()

    def interrupt(body):
        if len(server.requests) == 6:
            _thread.interrupt_main()
            released.wait()

    server.intercept = interrupt
    command = ["evaluate", "cot", "--base-url", server.url, "--tasks", str(write_csv(tmp_path / "sums.csv"))]
    status = cli.main([*command, "--concurrency", "1"])
    released.set()
    assert status == 130 and "same command" in capsys.readouterr().err
    assert cli.main(command) == 0 and len(server.requests) == 13
    assert "12 calls sent" in capsys.readouterr().out


@pytest.mark.parametrize("files_written", [0, 2, 4])
def test_a_full_disk_leaves_no_half_file_and_resumes(files_written, score, server, healthy, tmp_path, monkeypatch):
    room = iter(range(files_written))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunStopped, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        score()
    assert len(contents(tmp_path / "run")) == files_written
    assert (score().results, len(server.requests)) == (healthy, 24)


def test_a_finished_run_is_returned_untouched(score, server, tmp_path):
    first = score()
    before = contents(first.folder)
    assert score(cache=tmp_path / "empty", concurrency=2) == first
    assert contents(first.folder) == before and len(server.requests) == 24


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0, not 1"),
        ({"workflow": "cot"}, "its method was workflow"),
        ({"workflow": SOURCE.replace("review", "custom")}, "the workflow changed"),
        ({"tasks": [replace(task, answer="0") for task in TASKS]}, "the tasks changed"),
        ({"tasks": [replace(task, metric="f1") for task in TASKS]}, "the tasks changed"),
        ({"grader": lambda task, output: 1}, "the source of your functions changed"),
    ],
)
def test_another_runs_folder_is_neither_reused_nor_overwritten(change, message, score):
    folder = score().folder
    before = contents(folder)
    with pytest.raises(ScoreFlowError, match=message):
        score(**change)
    assert contents(folder) == before


def constant(task, output, value):
    return value


class Constant:
    def __init__(self, value):
        self.value = value

    def __call__(self, task, output):
        return self.value


@pytest.mark.parametrize(
    "grader_for",
    [
        lambda value: lambda task, output: value,
        lambda value: functools.partial(constant, value=value),
        lambda value: eval(f"lambda task, output: {value}"),
        Constant,
    ],
    ids=["closure", "partial", "no source", "object"],
)
def test_graders_that_differ_in_one_value_get_their_own_runs(grader_for, score):
    low, high, again = (score(grader=grader_for(value), out=None, tasks=TASKS[:1]) for value in (0.25, 0.75, 0.25))
    assert [run.results[0]["score"] for run in (low, high, again)] == [0.25, 0.75, 0.25]
    assert low.summary["grader"] != high.summary["grader"]


def test_a_function_without_source_never_passes_for_one_that_is_gone():
    marks = {fingerprint_of([eval(f"lambda task, output: {value}")]) for value in range(20)}
    assert len(marks) == 20 and fingerprint_of([min]) == fingerprint_of([min]) != fingerprint_of([max])


def test_a_finished_run_with_own_code_is_made_anew_and_the_earlier_one_stays(score, tmp_path):
    table = {"grade": 0.25}

    def look_up(task, output):
        return table["grade"]

    first, named = score(grader=look_up, out=None), score(grader=look_up)
    table["grade"] = 0.75
    assert score(grader=look_up, out=None).summary["score"] == score(grader=look_up).summary["score"] == 0.75
    assert first.results[0]["score"] == open_run(named.folder / ".earlier" / "1").summary["score"] == 0.25


def test_a_grader_with_a_memo_stays_the_same_grader(score):
    memo, calls = {}, 0

    def remembering(task, output):
        nonlocal calls
        calls += 1
        return memo.setdefault((task.id, output), task.answer in output)

    table = compare([score(workflow, grader=remembering, out=None) for workflow in ("io", "cot")])
    assert calls and table.rows[1]["verdict"] != "no verdict"


def test_a_sweep_has_one_cap_and_keeps_runs_with_own_code_only_until_it_ends(server):
    def method(scorer, train, validation):
        return SOURCE

    options = dict(tasks=TASKS, base_url=server.url, seed=[0, 1, 2], operators="custom,review")
    sent = sweep(method, cache=Path(os.environ["SCOREFLOW_OUTPUTS"], "trial"), **options)
    cap = sent[0].summary["executor_calls"] + 2
    server.requests.clear()
    with pytest.raises(RunStopped, match=f"max_calls = {cap}"):
        sweep(method, max_calls=cap, **options)
    assert len(server.requests) == cap
    assert [run.reused for run in sweep(method, **options)] == [True, False, False]
    assert not any(run.reused for run in sweep(method, **options))


def test_an_unfinished_run_resumes_only_while_the_file_of_its_method_is_the_same(server, tmp_path):
    (path := tmp_path / "mine.py").write_text(f"BEST = {SOURCE!r}\ndef search(a, b, c):\n    return BEST\n", "utf-8")
    options = dict(tasks=TASKS, base_url=server.url, operators="custom,review", out=tmp_path / "run")
    for _ in range(2):
        with pytest.raises(RunStopped, match="max_calls"):
            optimize(f"{path}:search", max_calls=1, **options)
    path.write_text(path.read_text("utf-8").replace("review", "custom"), "utf-8")
    with pytest.raises(ScoreFlowError, match="the source of your functions changed"):
        optimize(f"{path}:search", **options)


def test_a_folder_of_other_files_or_in_use_is_refused(score, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ScoreFlowError, match="holds other files"):
        score(out=tmp_path)
    with pytest.raises(ScoreFlowError, match="Cannot use"):
        score(out=tmp_path / "notes.txt")
    with claim("cot", Settings(out=tmp_path / "run"), {}), pytest.raises(ScoreFlowError, match="Another process"):
        score()


def test_the_cache_may_lie_in_the_run_folder(score, tmp_path):
    assert score(cache=tmp_path / "run" / "cache").summary["n_tasks"] == 12


def test_no_key_reaches_a_file(score, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")
    server.reply = lambda messages: "import os\nprint('Answer:', dict(os.environ))"
    run = score("def workflow():\n    return programmer()", tasks=TASKS[:1])
    assert "Answer: {" in run.rows("traces")[0]["steps"][0]["result"]
    assert server.authorizations == {"Bearer sk-made-up-for-this-test"}
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"sk-made-up" in path.read_bytes()]


def test_the_api_works_inside_a_running_event_loop(score, server):
    server.reply = lambda messages: "print(2)"

    async def cell():
        return solve(score("def workflow():\n    return programmer()", tasks=TASKS[:2]), "What is 3 - 1?").answer

    assert asyncio.run(cell()) == "2"


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.encode("cp1252"),
        SOURCE.replace("\n", "\r\n").encode("utf-16"),
        SOURCE.replace("    ", "\t").replace("\n", "\r").encode(),
        f"# -*- coding: utf-8 -*-\n'''Mine.'''\n{SOURCE}\n\nworkflow()\n".encode(),
        f"{SOURCE}\n\nif __name__ == '__main__':\n    print(workflow())  # try it".replace("\n", "\r\n").encode(),
    ],
    ids=["BOM", "Windows-1252", "UTF-16 and CRLF", "tabs and CR", "trailing call", "main block"],
)
def test_a_workflow_file_reads_as_people_save_it(data, score, healthy, tmp_path):
    path = tmp_path / "abc def" / "my workflow.py"
    path.parent.mkdir()
    path.write_bytes(data)
    outcome = [(row["score"], row["calls"], row["tokens"]) for row in score(str(path)).results]
    assert outcome == [(row["score"], row["calls"], row["tokens"]) for row in healthy]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "must define"),
        (b"def workflow(problem):\n    return custom()", "without parameters"),
        (b"async def workflow():\n    return custom()", "must define"),
        (b"def workflow():\nreturn 1", "line 2"),
        (b"def workflow():\n    return custom()\0", "not valid Python"),
    ],
)
def test_a_bad_workflow_file_is_refused_before_any_call(data, message, score, server, tmp_path):
    (tmp_path / "mine.py").write_bytes(data)
    with pytest.raises(ScoreFlowError, match=f"mine.py.*{message}"):
        score(tmp_path / "mine.py")
    assert not server.requests and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("tasks", "count"), [("starter.csv", 12), ("Starter:math", 9), ("starter.csv,starter:math", 21)]
)
def test_every_task_of_a_file_is_scored_and_the_starter_set_is_sized(
    tasks, count, score, server, tmp_path, monkeypatch
):
    monkeypatch.chdir(write_csv(tmp_path / "starter.csv").parent)
    server.reply = lambda messages: "Answer: 1"
    assert score("io", tasks=tasks).summary["n_tasks"] == count


@pytest.mark.parametrize(
    "bad", [replace(TASKS[1], id="t0"), replace(TASKS[1], family="maths"), Task("n", "qa", "?", 4)]
)
def test_bad_tasks_from_python_are_refused(bad, score):
    with pytest.raises(ScoreFlowError, match="same id|needs the family"):
        score(tasks=[TASKS[0], bad])


def test_a_package_that_is_not_installed_does_not_cost_the_results(score, monkeypatch):
    monkeypatch.setattr("scoreflow_lite.runs.saving.PACKAGES", ("openai", "not-installed"))
    assert score().summary["versions"] == {"openai": importlib.metadata.version("openai")}


def test_solve_and_transfer_follow_a_run_that_was_moved(score, server, tmp_path):
    old = tmp_path / "old machine"
    first = score(out=old / "run", cache=old / "cache", device="cuda", budget=1, price_in=1, price_out=1)
    folder = shutil.move(first.folder, tmp_path / "new place")
    shutil.rmtree(old, ignore_errors=True)  # Windows keeps a cache that is still open
    was_there, before = old.exists(), contents(Path(folder))
    server.reply = lambda messages: "Answer: 2"
    solution = solve(folder, "What is 5 - 3?")
    assert (solution.workflow, solution.answer) == (SOURCE, "2")
    with pytest.raises(ScoreFlowError, match="Pass them again"):
        evaluate(folder, executor="larger")
    again = evaluate(folder, executor="larger", tasks=TASKS)
    assert server.requests[-1]["model"] == "larger" and again.summary["dollars"] is None  # the prices were not its own
    assert (again.settings.device, again.summary["optimized_for"]["executor"]) == ("auto", first.settings.executor)
    assert old.exists() == was_there and contents(Path(folder)) == before
    with pytest.raises(ScoreFlowError, match="holds scores only"):
        solve(again, "What is 5 - 3?")


def test_transfer_with_another_seed_keeps_to_the_test_split(score, tmp_path):
    run = score(tasks=write_csv(tmp_path / "sums.csv"), split="test")
    assert evaluate(run, seed=1).summary["test_tasks"] == run.summary["test_tasks"]


def test_solve_needs_a_question_and_the_runs_own_operator(score):
    def guess(task):
        """guesses"""
        return (yield task.problem)

    run = score("def workflow():\n    return guess()", extra_operators=[guess])
    assert solve(run, TASKS[3].problem, extra_operators=[guess]).trace.steps[0].operator == "guess"
    for question, options, message in [
        ("Why?", {}, "own operator guess"),
        (" ", {"extra_operators": [guess]}, "empty"),
        ("Why?", {"family": "art"}, "family"),
    ]:
        with pytest.raises(ScoreFlowError, match=message):
            solve(run, question, **options)


def test_the_family_of_a_new_question_is_guessed():
    questions = ["What is the function of the liver?", "Add 2 and 3.", "Write a function that adds.", "f?\nassert f(1)"]
    assert list(map(guess_family, questions)) == ["qa", "math", "code", "code"]


def test_a_stored_format_1_run_keeps_working(server):
    run = open_run(STORED)
    assert describe_run(run).startswith("cot: score 0.500 [0.000, 1.000] on 2 tasks")
    server.reply = lambda messages: "Answer: 5"
    assert solve(STORED, "What is 2 + 3?", base_url=server.url).answer == "5"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda summary: summary | {"format": 2}, "format 2, from a newer"),
        (
            lambda summary: summary | {"results_version": 5, "settings": summary["settings"] | {"invented": 1}},
            "invented, from a newer",
        ),
        (lambda summary: {"format": 1}, "summary.json is damaged: method: Field required"),
        (lambda summary: [summary], "no format number"),
    ],
)
def test_a_newer_or_damaged_run_is_refused(edit, message, tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps(edit(open_run(STORED).summary)))
    with pytest.raises(ScoreFlowError, match=message):
        solve(tmp_path, "What is 2 + 3?")


def test_a_newer_folder_is_not_resumed(score, tmp_path):
    storage.write(tmp_path / "run" / "run.json", {"format": 2})
    with pytest.raises(ScoreFlowError, match="newer"):
        score()


def test_a_combined_set_reports_each_part_and_failed_programs_are_counted(score, server, tmp_path):
    server.reply = lambda messages: "print(2)" if "1 + 1" in messages[-1]["content"] else "raise ValueError"
    paths = [write_csv(tmp_path / "easy.csv", TASKS[1:2]), write_csv(tmp_path / "hard.csv", TASKS[2:4])]
    shown = describe_run(score("def workflow():\n    return programmer()", tasks=paths))
    assert "easy: 1.000" in shown and "hard: 0.000" in shown and "6 programs failed" in shown


def test_a_workflow_goes_on_while_anothers_call_is_slow(score, server):
    """The first task's first call returns only once all the others have had their second."""
    others_done, reply = threading.Event(), server.reply

    def intercept(body):
        if sum("Proposed" in request["messages"][-1]["content"] for request in server.requests) == len(TASKS) - 1:
            others_done.set()
        if body["messages"][-1]["content"].startswith(f"{TASKS[0].problem}\nR") and not others_done.wait(20):
            return refusal(400, "The others waited for this call.")
        return reply(body["messages"])

    server.intercept = intercept
    assert score(price_in=1, price_out=1, max_dollars=100).summary["executor_calls"] == 24


def test_a_dollar_cap_is_passed_by_one_call_at_most(score, server):
    usage = {"prompt_tokens": 0, "completion_tokens": 90}
    server.reply = lambda messages: Response(200, {"choices": [{"message": {"content": "1"}}], "usage": usage})
    with pytest.raises(RunStopped, match="max_dollars"):
        score(price_in=0, price_out=1e6, max_dollars=400, reply_tokens=96, concurrency=64)
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("response", "message", "most"),
    [
        (
            Response(200, {"choices": [{"message": {"content": None}, "finish_reason": "length"}]}),
            "Raise reply_tokens",
            16,
        ),
        (refusal(400, "The context length is only 8."), "400 The context length is only 8", 4),
    ],
)
def test_a_run_that_gets_no_reply_stops_and_does_not_score_0(response, message, most, score, server):
    server.intercept = lambda body: response
    with pytest.raises(ScoreFlowError, match=message):
        score(concurrency=1)
    assert len(server.requests) <= most


def test_a_served_optimizer_has_its_own_fields_and_prices(server):
    server.reply = lambda messages: "Answer: 1"
    own = dict(optimizer="large", optimizer_base_url=server.url, optimizer_extra_body={"top_k": 5})
    prices = dict(price_in=0, price_out=0, optimizer_price_in=1, optimizer_price_out=1)
    run = optimize("adas", tasks=TASKS, base_url=server.url, operators="custom", **own, **prices)
    assert {(body["model"] == "large", body.get("top_k")) for body in server.requests} == {(True, 5), (False, None)}
    assert run.summary["dollars"] > 0
