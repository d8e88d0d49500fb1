"""Only a whole reply is scored: nothing that is cut, empty, misread by the server, or only thought."""

import json
from pathlib import Path

import pytest
from scripted import scripted_scorer
from scripted_server import Response, ScriptedServer

from scoreflow_lite import ScoreFlowError, Settings, Task, evaluate, solve
from scoreflow_lite.cli import main
from scoreflow_lite.errors import RunStopped
from scoreflow_lite.executors import server as server_module
from scoreflow_lite.executors.calls import Request
from scoreflow_lite.executors.responses import was_cut_short
from scoreflow_lite.grading.thinking import without_thinking
from scoreflow_lite.workflows import prompts

FILES = Path(__file__).parent / "data" / "cases" / "files"
SUMS = FILES / "sums.csv"  # 12 sums, whose answer is 12
ONCE = "def workflow():\n    return custom()"
WHERE = "Ivan works in Boston. Amy works in Lima. Where does Ivan work?"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(server_module, "LONGEST_WAIT", 0.001)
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
    run = score(server, f"def workflow():\n    return {body}", tasks=[Task("a", "math", "Twice 6?", "12")])
    assert (run.summary["score"], run.summary["cut_replies"]) == (expected, 1)


def test_an_empty_reply_is_neither_scored_nor_cached(server):
    server.intercept = lambda body: completion("")
    with pytest.raises(RunStopped, match="its reply is empty"):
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


@pytest.mark.parametrize(
    ("text", "read", "is_cut"),
    [
        ("word " * 5000, 5010, False),
        ("word " * 5000, 2050, True),
        ("lengthy " * 2200, 4096, True),
        ("word " * 100, 1, False),
        ("    x = 1\n" * 900, 3600, False),
    ],
    ids=["whole", "far fewer", "a full context", "short", "indented"],
)
def test_a_count_of_tokens_shows_whether_the_prompt_was_read(text, read, is_cut):
    assert was_cut_short(Request((("user", text),), 16, 0.5), read) == is_cut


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
    with pytest.raises(RunStopped, match="(?s)no quota.*run out of credits"):
        score(server, concurrency=1)
    assert len(server.requests) == 1


def extracted(reply, picked, metric="f1", answer="Boston"):
    """The score and the number of calls, where the extractor would reply with `picked`."""
    scorer = scripted_scorer(lambda ask: picked if ask.messages[0][1] == prompts.EXTRACT else reply, Settings())
    scorer.executor.backend.identity["script"] = [reply, picked]  # so that no other script's replies are in the cache
    [scored] = scorer.score([(ONCE, Task("where", "qa", WHERE, answer, metric=metric))], 1)
    return scored.score, scored.calls


@pytest.mark.parametrize("metric", ["f1", "drop", "hotpotqa"])
def test_the_extractor_takes_a_short_answer_out_of_a_sentence(metric):
    assert extracted("Answer: Ivan works in Boston", "Answer: Boston", metric) == (1, 2)
    assert extracted("Answer: Boston", "Answer: Lima", metric) == (1, 1)


def test_the_extractor_cannot_mend_a_wrong_sentence_and_leaves_prose_alone():
    assert extracted("Answer: Ivan works in Lima", "Answer: Boston") == (0, 2)
    assert extracted("Answer: Lima or Boston", "Answer: Boston")[1] == 1
    prose = "Ivan works in the city of Boston"
    assert extracted(f"Answer: {prose}", "Answer: Boston", answer=prose) == (1, 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>Answer: 1</think>\n2", "2"),
        ("[THINK]Answer: 1[/THINK]2", "2"),
        ("<reasoning>\nAnswer: 1\n</reasoning>\n2", "2"),
        ("Answer: 1</think>2", "2"),
        ("<think>Answer: 1", ""),
        ("<|channel|>analysis<|message|>1<|end|><|start|>assistant<|channel|>final<|message|>2<|return|>", "2"),
    ],
)
def test_thinking_is_removed(text, said):
    assert without_thinking(text) == said


@pytest.mark.parametrize(
    "text",
    [
        "[Reasoning] 41 * 100 [Answer] 4100",
        "def f(d, thought):\n    return d[thought]",
        '```python\nprint(text.split("</think>"))\n```',
        "    return x",
    ],
)
def test_what_only_looks_like_thinking_stays(text):
    assert without_thinking(text) == text


def test_a_workflow_gets_no_thinking_and_the_trace_keeps_the_raw_reply(server):
    server.reply = lambda messages: "<think>Answer: 11</think>\nAnswer: 12"
    run = score(server, ONCE)
    step = run.rows("traces")[0]["steps"][0]
    assert (run.summary["score"], step["result"], step["calls"][0]["text"]) == (1, "Answer: 12", server.reply([]))
