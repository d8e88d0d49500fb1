"""The server backend against a scripted server on loopback: what each kind of failure means, and what it costs."""

import _thread
import json
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted_server import DROPPED, Response, ScriptedServer, refusal

from scoreflow_lite import Settings
from scoreflow_lite.errors import RunStopped, ScoreFlowError
from scoreflow_lite.executors import server as server_module
from scoreflow_lite.executors.calls import Reply, Request, key_of
from scoreflow_lite.executors.executor import open_executor

KEY = "sk-made-up-for-this-test"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedServer(lambda messages: f"echo {messages[-1]['content']}") as running:
        yield running


def connect(url, **options):
    return open_executor(Settings(executor="tiny", base_url=url, **options))


def numbered(numbers, limit=16):
    return [Request((("user", str(number)),), limit, 0.5) for number in numbers]


def ask(url, count=1, limit=16, **options):
    return connect(url, **options).ask(numbered(range(count), limit))


def echoes(numbers):
    return [Reply(f"echo {number}", 1, 2) for number in numbers]


def prompt(body):
    return body["messages"][-1]["content"]


def completion(ending="stop", written=5, read=20, **message):
    usage = {"prompt_tokens": read, "completion_tokens": written}
    return Response(200, {"choices": [{"message": message, "finish_reason": ending}], "usage": usage})


FAILURES = [
    DROPPED,
    refusal(400, "Some words of its own."),
    refusal(403, "Your input was flagged."),
    refusal(413, "Too large."),
    refusal(500, "Context size has been exceeded."),
    refusal(200, "Upstream failed."),
    Response(200, '{"choi'),
    Response(200, "<html>Welcome</html>"),
    Response(200, []),
    Response(200, {"choices": []}),
    Response(200, {"choices": [{"finish_reason": "stop"}]}),
    completion(content=" \n"),
    completion(reasoning="Answer: 4"),
    completion("abort", content="4"),
    completion("content_filter", content="4"),
]
BUSY = [refusal(429, "Slow down."), refusal(503, "Loading."), refusal(200, "Slow down.", code="429")]


def test_a_request_asks_for_one_choice_and_carries_the_extra_fields(server):
    assert ask(server.url, extra_body={"top_k": 5}) == echoes([0])
    [sent], messages = server.requests, [{"role": "user", "content": "0"}]
    assert sent == dict(model="tiny", messages=messages, max_tokens=16, temperature=0.5, seed=sent["seed"], top_k=5)
    assert server.authorizations == {f"Bearer {KEY}"}


def test_the_key_may_be_absent_and_is_no_part_of_the_identity(server, monkeypatch):
    identity = connect(server.url + "/").backend.identity
    monkeypatch.delenv("OPENAI_API_KEY")
    assert identity == connect(server.url, concurrency=1).backend.identity and KEY not in json.dumps(identity)
    assert ask(server.url) == echoes([0])


def test_a_server_that_fails_often_gives_the_same_replies(server):
    server.failure_rate = 0.3
    assert ask(server.url, 60) == echoes(range(60))
    assert set(server.statuses) == {200, 429, 500, 0}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_call_that_fails_alone_fails_only_itself_and_is_not_cached(server, failure):
    server.intercept = lambda body: failure if prompt(body) == "0" else None
    failed, *others = ask(server.url, 3)
    assert failed.error and not failed.text and others == echoes([1, 2])
    assert ask(server.url, 3)[0].error  # nor does it stop a later start, in which no other call is sent
    server.intercept = lambda body: None
    assert ask(server.url, 3) == echoes(range(3))


def test_that_failure_has_the_servers_words_without_the_key(server):
    server.intercept = lambda body: refusal(400, f"{KEY} has a context of 8.") if prompt(body) == "0" else None
    assert "400 [key] has a context of 8." in ask(server.url)[0].error


@pytest.mark.parametrize("failure", FAILURES + BUSY)
def test_an_outage_stops_the_run_soon_and_is_never_a_reply(server, failure):
    server.intercept = lambda body: failure if len(server.requests) > 3 else None
    replies = {}
    with pytest.raises(RunStopped, match="same command"):
        connect(server.url, concurrency=2).converse(numbered(range(500)), lambda new: replies.update(new) or [])
    assert len(server.requests) < 40 and not any(reply.error for reply in replies.values())


@pytest.mark.parametrize("failure", FAILURES + BUSY)
def test_a_server_that_fails_under_load_only_slows_us(server, failure):
    """It never answers the first call while the second waits."""
    second_began, second_done = threading.Event(), threading.Event()

    def intercept(body):
        if prompt(body) == "1":
            second_began.set()
            time.sleep(0.2)
            second_done.set()
        second_began.wait(30)  # or the first could be alone before there is any load
        return failure if prompt(body) == "0" and not second_done.is_set() else None

    server.intercept = intercept
    assert ask(server.url, 2) == echoes([0, 1])


@pytest.mark.parametrize("failure", [*BUSY, refusal(402, "Too few credits.")])
def test_a_limit_that_hits_only_one_call_is_still_no_score(server, failure):
    server.intercept = lambda body: failure if prompt(body) == "0" else None
    with pytest.raises(RunStopped, match="reply_tokens"):
        ask(server.url, 2)


def test_an_outage_that_begins_after_the_first_probe_is_no_score(server):
    def intercept(body):
        is_first_probe = [prompt(each) for each in server.requests].count("Say OK.") == 1 and prompt(body) != "0"
        return None if is_first_probe else refusal(500, "Down.")

    server.intercept = intercept
    with pytest.raises(RunStopped, match="500 Down"):
        ask(server.url)


def test_if_only_the_probes_are_answered_the_run_stops_soon(server):
    server.intercept = lambda body: refusal(400, "No room.") if prompt(body).isdigit() else None
    with pytest.raises(ScoreFlowError, match="No call has given a reply.*No room"):
        ask(server.url, 500, concurrency=2)
    assert len({prompt(body) for body in server.requests}) < 12


def test_a_port_where_nothing_listens_is_named(server):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(RunStopped, match=url):
            ask(url)


def test_a_reply_that_trickles_in_or_never_comes_gets_a_deadline(server, monkeypatch):
    monkeypatch.setattr(server_module, "LONGEST_SILENCE", 0.3)
    server.intercept = lambda body: Response(200, " " * 40, pause=0.02)
    with pytest.raises(RunStopped, match="no reply has finished"):
        ask(server.url)


def test_retry_after_is_honoured(server):
    server.intercept = lambda body: Response(429, "", {"Retry-After": "0.5"}) if len(server.requests) == 1 else None
    executor, start = connect(server.url), time.monotonic()
    assert executor.ask(numbered([0])) == echoes([0]) and time.monotonic() - start > 0.5


@pytest.mark.parametrize(
    ("response", "message", "most"),
    [
        (refusal(401, f"Incorrect API key: {KEY}"), r"401 Incorrect API key: \[key\].*OPENAI_API_KEY", 1),
        (refusal(429, "Check your plan.", code="insufficient_quota"), "Check your plan.*no quota", 1),
        (refusal(402, "Pay first."), "Pay first.*no quota", 1),
        (refusal(404, "No such model."), "'tiny': 404 No such model.*model's name", 2),
        (Response(400, {"detail": "Pinned to another."}), "400 Pinned to another", 4),
        (Response(200, {"error": "Unexpected endpoint."}), "Unexpected endpoint.*ends in /v1", 6),
    ],
)
def test_a_wrong_set_up_stops_at_once_with_its_cause(server, response, message, most):
    server.intercept = lambda body: response
    with pytest.raises(RunStopped, match=f"(?s){message}") as caught:
        ask(server.url, 5, concurrency=1)
    assert len(server.requests) == most and KEY not in "".join(traceback.format_exception(caught.value))


def test_the_ceiling_is_asked_for_only_after_a_cut_and_the_reply_is_cached_under_it(server):
    def intercept(body):
        if prompt(body) == "1":
            return completion("length", 2048) if body["max_tokens"] < 3000 else completion("stop", 3000, content="4")

    server.intercept, executor, requests = intercept, connect(server.url, concurrency=1), numbered(range(3), 16384)
    assert [reply.text for reply in executor.ask(requests)] == ["echo 0", "4", "echo 2"]
    assert [body["max_tokens"] for body in server.requests] == [2048, 2048, 16384, 6000]
    assert (executor.meter.sent.calls, executor.meter.sent.tokens) == (4, 3 + 2068 + 3020 + 3)
    assert executor.cache.get(key_of(executor.backend, requests[1])).text == "4"


def troubled(body):
    """Every way in which one call is billed more than once."""
    number = int(prompt(body)) if prompt(body).isdigit() else 0
    if number % 4 == 1 and body["max_tokens"] == 2048:
        return completion("length", 5)
    if number % 4 == 2 or (number % 4 == 3 and body["seed"] % 2):
        return completion(reasoning="Hm.")
    return completion(content="4")


def test_every_billed_reply_is_counted(server):
    server.intercept, executor = troubled, connect(server.url, price_in=1e6, price_out=0)
    executor.ask(numbered(range(12), 16384))
    sent, billed = executor.meter.sent, len(server.requests)
    assert billed >= 12 + 6  # half of the calls are always asked again, and how many more depends on their seeds
    assert (sent.calls, sent.tokens, sent.dollars) == (billed, 25 * billed, 20 * billed)


@pytest.mark.parametrize("cap", [1, 2, 5, 11, 23])
def test_no_second_request_for_a_call_passes_a_cap(server, cap):
    server.intercept = troubled
    with pytest.raises(RunStopped, match="max_calls"):
        ask(server.url, 12, 16384, max_calls=cap)
    assert len(server.requests) == cap


def test_a_model_whose_ceiling_lies_below_ours_still_answers(server):
    server.intercept = lambda body: refusal(400, "At most 8.") if prompt(body) == "0" and "max_tokens" in body else None
    assert ask(server.url, 2, concurrency=1) == echoes([0, 1]) and "max_tokens" in server.requests[-1]


def test_a_refusal_that_says_the_limit_was_reached_is_a_cut_reply_that_costs_its_tokens(server):
    words = "Could not finish the message because max_tokens or model output limit was reached."
    server.intercept = lambda body: refusal(400, words)
    assert connect(server.url).ask(numbered(["word" * 5])) == [Reply("", 5, 16, cut=True)] and len(server.requests) == 1


def test_what_a_refusal_names_is_changed_from_then_on(server):
    rejections = {
        "max_tokens": refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        "temperature": refusal(400, "'temperature' does not support 0.5 with this model."),
        "seed": Response(422, {"detail": "Unexpected fields in the request: {'seed'}"}),
    }
    server.intercept = lambda body: next((rejections[name] for name in rejections if name in body), None)
    with pytest.warns(UserWarning, match="rejects the temperature"):
        assert ask(server.url, 5, concurrency=1) == echoes(range(5))
    assert len(server.requests) == 5 + 3
    assert set(server.requests[-1]) == {"model", "messages", "max_completion_tokens"}


def test_a_change_that_does_not_help_is_not_kept(server):
    server.intercept = lambda body: refusal(400, "Too long: {temperature, seed}") if prompt(body) == "0" else None
    assert ask(server.url, 2, concurrency=1)[1:] == echoes([1]) and {"temperature", "seed"} < set(server.requests[-1])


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
    assert ask(server.url) == [reply]


def test_a_prompt_with_a_broken_character_is_sent(server):
    assert connect(server.url).ask(numbered(["4\ud83d"]))[0].text == "echo 4?"


@pytest.mark.parametrize(
    ("text", "context", "kept", "is_cut"),
    [
        ("word " * 5000, 4096, 4096, True),
        ("word " * 2000, 4096, 2050, True),
        ("12,7;" * 900, 4096, 4096, True),
        ("12,7;" * 900, 4096, 2051, True),
        ("12,7;" * 900, 3333, 3333, True),
        ("w" * 2050, 4096, 2050, False),
        ("word " * 700, 4096, 2050, False),
    ],
    ids=["words", "half", "numbers", "half of numbers", "an odd context", "whole but round", "whole"],
)
def test_a_prompt_that_the_server_cut_short_fails_alone(server, text, context, kept, is_cut):
    """Here each character is a token."""
    server.intercept = lambda body: completion(content="4", read=n if (n := len(prompt(body))) <= context else kept)
    [reply] = connect(server.url).ask(numbered([text]))
    assert (f"read only {kept:,} tokens" in reply.error, reply.text) == (is_cut, "" if is_cut else "4")


def test_threads_share_an_executor_and_their_calls_run_together(server):
    together, executor = threading.Barrier(8, timeout=30), connect(server.url)
    server.intercept = lambda body: together.wait() and None
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(lambda start: [executor.ask(numbered([start + n]))[0] for n in range(5)], range(0, 40, 5))
    assert sum(replies, []) == echoes(range(40))
    assert executor.meter.sent.calls == executor.meter.needed["optimization"].calls == 40


def test_threads_share_a_cap(server):
    executor = connect(server.url, max_calls=13)
    with ThreadPoolExecutor(8) as threads:
        asked = [threads.submit(executor.ask, numbered(range(start, start + 20))) for start in range(0, 160, 20)]
    assert all(isinstance(each.exception(), RunStopped) for each in asked) and len(server.requests) == 13


def test_ctrl_c_does_not_wait_for_the_server(ctrl_c, server):
    release = threading.Event()
    server.intercept = lambda body: _thread.interrupt_main() or (release.wait() and None)
    with pytest.raises(KeyboardInterrupt):
        ask(server.url, 50, concurrency=1)
    release.set()
    assert len(server.requests) == 1


def test_calls_in_flight_are_counted_and_saved_before_the_run_stops(server):
    together, executor = threading.Barrier(3, timeout=30), connect(server.url)

    def intercept(body):
        together.wait()
        return refusal(402, "Pay first.") if prompt(body) == "0" else None

    server.intercept = intercept
    with pytest.raises(RunStopped):
        executor.ask(numbered(range(3)))
    assert executor.meter.sent.calls == 2
    assert executor.ask(numbered([1, 2])) == echoes([1, 2]) and len(server.requests) == 3


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY", "SSL_CERT_FILE"])
def test_network_variables_do_not_concern_a_server_on_this_machine(server, variable, monkeypatch, tmp_path):
    for name in ("no_proxy", "NO_PROXY", variable.lower()):
        monkeypatch.delenv(name, raising=False)
    with ScriptedServer(lambda messages: "The proxy.") as proxy:
        values = {"HTTP_PROXY": proxy.url[:-3], "ALL_PROXY": f"socks5{proxy.url[4:-3]}"}
        monkeypatch.setenv(variable, values.get(variable, str(tmp_path / "gone.pem")))
        assert ask(server.url) == echoes([0]) and not proxy.requests


def test_a_stale_certificate_file_is_named_where_it_matters(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
    with pytest.raises(ScoreFlowError, match="SSL_CERT_FILE"):
        connect("https://127.0.0.1:8000/v1")  # nothing is sent


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://", "http://127.0.0.1:port", f"http://me:{KEY}@127.0.0.1"])
def test_a_bad_base_url_is_refused_without_being_repeated(url):
    with pytest.raises(ScoreFlowError, match="base_url must look like") as caught:
        connect(url)
    assert KEY not in str(caught.value)
