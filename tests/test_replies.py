"""Only a whole reply is scored: nothing that is cut, empty, misread by the server, or only thought."""

import json
from pathlib import Path

import pytest
from scripted_server import Response, ScriptedServer

from scoreflow_lite import ScoreFlowError, Task, evaluate, solve
from scoreflow_lite.cli import main
from scoreflow_lite.errors import RunStopped

FILES = Path(__file__).parent / "data" / "cases" / "files"
SUMS = FILES / "sums.csv"  # 12 sums, whose answer is 12
ONCE = "def workflow():\n    return custom()"


@pytest.fixture
def server():
    with ScriptedServer(lambda messages: "Answer: 12") as running:
        yield running


def completion(text, ending="stop", read=20, written=5):
    choice = {"message": {"content": text}, "finish_reason": ending}
    return Response(200, {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": written}})


def score(server, workflow="cot", tasks=SUMS, **options):
    return evaluate(workflow, tasks=tasks, executor="mock", base_url=server.url, **options)


def follow(server, name):
    """Answer by a case's rules: the first that fits a request."""
    rules = json.loads((FILES / name).read_text(encoding="utf-8"))

    def intercept(body):
        roles = {None, *(message["role"] for message in body["messages"])}
        rule = next(rule for rule in rules if rule.get("if_role") in roles)
        return Response(rule["status"], rule["body"])

    server.intercept = intercept


def test_by_default_a_model_that_thinks_at_length_finishes(server):
    server.intercept = lambda body: completion("<think>So", "length") if body["max_tokens"] < 10_000 else None
    summary = score(server).summary
    assert (summary["score"], summary["cut_replies"]) == (1, 0)


def test_a_cut_reply_is_cached_and_counted_earns_nothing_and_says_so(server, tmp_path, capsys):
    whole = score(server, "io")
    server.requests.clear()
    server.reply = lambda messages: completion("Answer: 12", "length") if "is 1 " in str(messages) else "Answer: 12"
    run = score(server, reply_tokens=50)
    [failed] = [row for row in run.results if row["error"]]
    assert (run.summary["score"], run.summary["cut_replies"]) == (pytest.approx(11 / 12), 1)
    assert failed["score"] == 0 and "cut at reply_tokens = 50" in failed["error"]
    assert score(server, reply_tokens=50, out=tmp_path / "again").summary["cut_replies"] == 1
    with pytest.raises(ScoreFlowError, match="cut at reply_tokens = 50"):
        solve(run, "What is 1 plus 11?")
    assert len(server.requests) == 12  # no extractor was asked, and nothing was asked twice
    for command in (["compare", whole.folder, run.folder], ["inspect", run.folder, failed["task_id"]]):
        capsys.readouterr()
        assert main([str(word) for word in command]) == 0
        assert "cut at reply_tokens = 50" in capsys.readouterr().out


@pytest.mark.parametrize(("body", "expected"), [("vote([custom(), custom()])", 1), ("programmer()", 0)])
def test_no_operator_reads_a_cut_reply(body, expected, server):
    def reply(messages):
        is_first = sum(sent["messages"] == messages for sent in server.requests) == 1
        return completion("print(12)\nAnswer: 11", "length") if is_first else "Answer: 12"

    server.reply = reply
    run = score(
        server, f"def workflow():\n    return {body}", tasks=[Task("a", "math", "Twice 6?", "12")], reply_tokens=50
    )
    assert (run.summary["score"], run.summary["cut_replies"]) == (expected, 1)


def test_an_empty_reply_is_neither_scored_nor_cached(server):
    server.intercept = lambda body: completion("")
    with pytest.raises(RunStopped, match="the reply is empty"):
        score(server, concurrency=1)
    server.intercept = lambda body: None
    assert score(server).summary["score"] == 1


def test_a_prompt_that_the_server_cut_short_fails_alone_until_the_server_reads_it_all(server, tmp_path):
    tasks = [Task("long", "math", "Some filler here. " * 3000 + "Twice 6?", "12"), Task("short", "math", "6+6?", "12")]
    server.reply = lambda messages: completion("Answer: 12", read=min(4096, len(str(messages)) // 4))
    long, short = score(server, tasks=tasks).results
    assert (long["score"], short["score"]) == (0, 1) and "read only 4,096 tokens" in long["error"]
    server.reply = lambda messages: "Answer: 12"
    assert score(server, tasks=tasks, out=tmp_path / "again").summary["score"] == 1


def test_thinking_tokens_that_only_the_total_shows_are_paid_for_and_capped(server, tmp_path):
    follow(server, "hidden_thinking_tokens.json")
    summary = score(server, price_in=1, price_out=10).summary
    assert (summary["tokens"], summary["dollars"]) == (2700, pytest.approx(0.02484))
    with pytest.raises(RunStopped, match="max_tokens"):
        score(server, max_tokens=450, cache=tmp_path / "new")
    assert len(server.requests) == 12 + 2


def test_one_reply_that_holds_only_reasoning_is_asked_for_again(server):
    odd = [Response(200, {"choices": [{"finish_reason": "stop", "message": {"reasoning": "Answer: 1"}}]})]
    server.intercept = lambda body: odd.pop() if odd else None
    assert score(server, concurrency=1).summary["score"] == 1
    assert server.requests[0]["seed"] != server.requests[1]["seed"]


def test_replies_that_hold_only_reasoning_stop_the_run(server):
    follow(server, "only_reasoning.json")
    with pytest.raises(ScoreFlowError, match="only reasoning"):
        score(server)
    server.intercept = lambda body: completion("<think>Adding them up.\nAnswer: 12</think>")
    with pytest.raises(ScoreFlowError, match="only thinking"):
        score(server)


def test_without_a_system_role_its_text_opens_the_first_user_turn(server):
    follow(server, "no_system_role.json")
    assert score(server, concurrency=1).summary["score"] == 1
    refused, taken = (body["messages"] for body in server.requests[:2])
    assert taken[0] == {"role": "user", "content": f"{refused[0]['content']}\n\n{refused[1]['content']}"}
    assert len(server.requests) == 12 + 1


def test_a_lasting_error_inside_a_200_stops_at_once(server):
    follow(server, "error_in_200.json")
    with pytest.raises(RunStopped, match="(?s)run out of credits.*no quota"):
        score(server, concurrency=1)
    assert len(server.requests) == 1


def test_a_workflow_gets_no_thinking_and_the_trace_keeps_the_raw_reply(server):
    server.reply = lambda messages: "<think>Answer: 11</think>\nAnswer: 12"
    run = score(server, ONCE)
    step = run.rows("traces")[0]["steps"][0]
    assert (run.summary["score"], step["result"], step["calls"][0]["text"]) == (1, "Answer: 12", server.reply([]))
