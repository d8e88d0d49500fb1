"""The server backend against a scripted server on loopback."""

import _thread
import json
import socket
import threading
import time
import traceback
from email.utils import formatdate

import pytest
from scripted_server import DROPPED, Response, ScriptedServer, refusal

from scoreflow_lite.errors import RunStopped, ScoreFlowError
from scoreflow_lite.executors import server as server_module
from scoreflow_lite.executors.calls import Reply, Request
from scoreflow_lite.executors.responses import Refusal
from scoreflow_lite.executors.server import ServerBackend

KEY = "sk-made-up-for-this-test"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(server_module, "LONGEST_WAIT", 0.001)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def server():
    with ScriptedServer(lambda messages: f"echo {messages[-1]['content']}") as running:
        yield running


def start(url, count=1, **options):
    requests = [Request((("user", str(index)),), 16, 0.5) for index in range(count)]
    return ServerBackend("tiny", url, **options).complete(requests, range(2**40, 2**40 + count))


def prompt(body):
    return int(body["messages"][-1]["content"])


def test_a_request_asks_for_one_choice_and_carries_the_extra_fields(server):
    assert list(start(server.url, extra_body={"top_k": 5})) == [(0, Reply("echo 0", 1, 2))]
    messages = [{"role": "user", "content": "0"}]
    assert server.requests == [dict(model="tiny", messages=messages, max_tokens=16, temperature=0.5, seed=0, top_k=5)]
    assert server.authorizations == {f"Bearer {KEY}"}


def test_the_key_may_be_absent_and_is_no_part_of_the_identity(server, monkeypatch):
    identity = ServerBackend("tiny", server.url + "/").identity
    monkeypatch.delenv("OPENAI_API_KEY")
    assert identity == ServerBackend("tiny", server.url, concurrency=1).identity and KEY not in json.dumps(identity)
    assert identity != ServerBackend("tiny", server.url, extra_body={"top_k": 5}).identity
    assert len(list(start(server.url))) == 1


def test_a_server_that_fails_often_gives_the_same_replies(server):
    healthy = dict(start(server.url, 60))
    server.failure_rate = 0.3
    assert dict(start(server.url, 60)) == healthy
    assert set(server.statuses) == {200, 429, 500, 0}


@pytest.mark.parametrize(
    "failure",
    [
        DROPPED,
        refusal(503, "Loading."),
        refusal(200, "Upstream failed."),
        Response(200, '{"choi'),
        Response(200, []),
        Response(200, {"choices": []}),
        Response(200, {"choices": [{"finish_reason": "stop"}]}),
        *(Response(200, {"choices": [{"message": {"content": nothing}}]}) for nothing in (None, "", " \n")),
        *(
            Response(200, {"choices": [{"message": {"content": "4"}, "finish_reason": reason}]})
            for reason in ("abort", "insufficient_system_resource")
        ),
    ],
)
def test_an_outage_stops_the_run_and_is_never_a_reply(server, failure):
    server.intercept = lambda body: failure
    with pytest.raises(RunStopped, match="not answering"):
        next(start(server.url))
    assert len(server.requests) == server_module.ATTEMPTS


def test_a_port_where_nothing_listens_is_named(monkeypatch):
    monkeypatch.setattr(server_module, "ATTEMPTS", 2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(RunStopped, match=url):
            next(start(url))


def test_a_server_that_hangs_is_not_waited_for_twice(server, monkeypatch):
    monkeypatch.setattr(server_module, "REPLY_TIMEOUT", 0.05)
    monkeypatch.setattr(server_module, "MOST_SILENCE", 0.01)
    release = threading.Event()
    server.intercept = lambda body: release.wait() and None
    with pytest.raises(RunStopped, match="timed out"):
        next(start(server.url))
    release.set()
    assert len(server.requests) <= 1


def test_retry_after_is_honoured_up_to_a_limit(server):
    class Recorder:
        wait = (waits := []).append
        is_set = bool

    server.intercept = lambda body: Response(429, "Slow down.", {"Retry-After": "120"})
    with pytest.raises(RunStopped, match="Slow down.*pause of 120 s"):
        ServerBackend("tiny", server.url)._call(Request((("user", "0"),), 16, 0.5), 0, Recorder)
    assert Recorder.waits == [120, 120]
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    assert 3000 < Refusal(429, "", {"retry-after": in_an_hour}).retry_after <= 3600
    assert Refusal(429, "", {"retry-after": "soon"}).retry_after == Refusal(429, "").retry_after == 0


@pytest.mark.parametrize(
    ("response", "kind", "message"),
    [
        (refusal(401, f"Incorrect API key: {KEY}"), ScoreFlowError, r"OPENAI_API_KEY.*401 Incorrect API key: \[key\]"),
        (refusal(404, "No such model."), ScoreFlowError, "model 'tiny'.*No such model"),
        (Response(400, {"detail": "Pinned to another."}), ScoreFlowError, "model 'tiny'.*400 Pinned to another"),
        (refusal(429, "Check your plan.", code="insufficient_quota"), RunStopped, "no quota.*Check your plan"),
        (refusal(402, "Pay first."), RunStopped, "no quota.*Pay first"),
        (Response(200, "<html>Welcome</html>"), ScoreFlowError, "web page"),
    ],
)
def test_a_lasting_failure_stops_at_once_with_its_cause(server, response, kind, message):
    server.intercept = lambda body: response
    with pytest.raises(kind, match=f"(?s){message}") as caught:
        list(start(server.url, 5, concurrency=1))
    assert caught.type is kind and len(server.requests) == 1
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_prompt_past_the_context_fails_alone(server):
    too_long = refusal(400, "The context length is only 8; lower max_tokens.")
    server.intercept = lambda body: too_long if prompt(body) == 0 else None
    replies = dict(start(server.url, 2, concurrency=1))
    assert "does not fit the context" in replies[0].error and "only 8" in replies[0].error
    assert replies[1] == Reply("echo 1", 1, 2) and "max_tokens" in server.requests[-1]


@pytest.mark.parametrize("words", ["max_tokens is too large: 16. It supports at most 8.", "The context length is 12."])
def test_a_model_whose_ceiling_lies_below_ours_still_answers(server, words):
    server.intercept = lambda body: refusal(400, words) if "max_tokens" in body else None
    assert list(start(server.url)) == [(0, Reply("echo 0", 1, 2))]


def test_a_refusal_that_says_the_limit_was_reached_is_a_cut_reply_that_costs_its_tokens(server):
    words = "Could not finish the message because max_tokens or model output limit was reached."
    server.intercept = lambda body: refusal(400, words)
    replies = ServerBackend("tiny", server.url).complete([Request((("user", "word" * 5),), 16, 0.5)], [0])
    assert list(replies) == [(0, Reply("", 5, 16, cut=True))] and len(server.requests) == 1


def test_an_empty_reply_is_drawn_again_with_another_seed(server):
    server.intercept = lambda body: Response(200, {"choices": [{"message": {}}]}) if body["seed"] == 0 else None
    assert list(start(server.url)) == [(0, Reply("echo 0", 1, 2))]
    assert [body["seed"] for body in server.requests] == [0, 1]


def test_a_reply_that_trickles_in_gets_a_deadline(server, monkeypatch):
    monkeypatch.setattr(server_module, "REPLY_TIMEOUT", 1)
    server.intercept = lambda body: Response(200, " " * 80, pause=0.05)
    with pytest.raises(RunStopped, match="no reply has finished in 2 s"):
        next(start(server.url))


def test_a_prompt_that_moderation_refuses_fails_alone(server):
    server.intercept = lambda body: refusal(403, "Your input was flagged.") if prompt(body) == 0 else None
    replies = dict(start(server.url, 2, concurrency=1))
    assert "moderation" in replies[0].error and replies[1] == Reply("echo 1", 1, 2)


def test_rejected_parameters_are_adapted_once(server):
    rejections = {
        "max_tokens": refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        "temperature": refusal(400, "'temperature' does not support 0.5 with this model."),
        "seed": Response(422, {"detail": "Unexpected fields in the request: {'seed'}"}),
    }
    server.intercept = lambda body: next((rejections[name] for name in rejections if name in body), None)
    with pytest.warns(UserWarning, match="rejects the temperature"):
        assert len(list(start(server.url, 5, concurrency=1))) == 5
    assert len(server.requests) == 5 + 3
    assert set(server.requests[-1]) == {"model", "messages", "max_completion_tokens"}
    with pytest.warns(UserWarning) as caught:
        assert len(list(start(server.url, 16))) == 16
    assert sum("temperature" in str(warning.message) for warning in caught) == 1


def test_a_rejection_that_adapting_does_not_cure_is_reported(server):
    server.intercept = lambda body: refusal(400, "Unsupported parameter: seed")
    with pytest.raises(ScoreFlowError, match="Unsupported parameter: seed"):
        next(start(server.url))
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ({"choices": [{"message": {"content": "4"}}]}, Reply("4")),
        ({"choices": [{"message": {"content": None}, "finish_reason": "length"}], "usage": None}, Reply("", cut=True)),
        ({"choices": [{"message": {"content": "It is"}, "finish_reason": "length"}]}, Reply("It is", cut=True)),
        ({"choices": [{"message": {"content": [{"type": "thinking"}, {"type": "text", "text": "4"}]}}]}, Reply("4")),
        ({"choices": [{"message": {"content": "4\ud83d"}}]}, Reply("4?")),
    ],
)
def test_odd_replies_are_read(server, body, reply):
    server.intercept = lambda _: Response(200, body)
    assert list(start(server.url)) == [(0, reply)]


def test_a_prompt_with_a_broken_character_is_sent(server):
    ((_, reply),) = ServerBackend("tiny", server.url).complete([Request((("user", "4\ud83d"),), 16, 0.5)], [0])
    assert reply.text == "echo 4?"


def test_calls_run_together_and_only_while_replies_are_wanted(server):
    together = threading.Barrier(3, timeout=30)
    server.intercept = lambda body: together.wait() and None
    replies = start(server.url, 50, concurrency=3)
    next(replies)
    replies.close()
    assert sorted(map(prompt, server.requests)) == [0, 1, 2]


def test_ctrl_c_does_not_wait_for_the_server(ctrl_c, server):
    release = threading.Event()
    server.intercept = lambda body: _thread.interrupt_main() or (release.wait() and None)
    with pytest.raises(KeyboardInterrupt):
        list(start(server.url, 50, concurrency=1))
    release.set()
    assert len(server.requests) == 1


def test_calls_in_flight_are_yielded_before_a_failure_is_raised(server):
    together = threading.Barrier(3, timeout=30)

    def intercept(body):
        together.wait()
        return refusal(402, "Pay first.") if prompt(body) == 0 else None

    server.intercept, finished = intercept, {}
    with pytest.raises(RunStopped):
        finished.update(start(server.url, 3))
    assert sorted(finished) == [1, 2]


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://", "http://127.0.0.1:port", f"http://me:{KEY}@127.0.0.1"])
def test_a_bad_base_url_is_refused_without_being_repeated(url):
    with pytest.raises(ScoreFlowError, match="base_url must look like") as caught:
        ServerBackend("tiny", url)
    assert KEY not in str(caught.value)
