"""The server executor against a real one: `transformers serve` on loopback, with the smallest model."""

import json
import socket
import subprocess
import sys
import time

import psutil
import pytest

import scoreflow_lite
from scoreflow_lite.errors import ScoreFlowError
from scoreflow_lite.executors.calls import Request
from scoreflow_lite.executors.executor import open_executor
from scoreflow_lite.profiles import SMALL


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("serve") / "log.txt"
    serve = ["transformers.cli.transformers", "serve", SMALL, "--host", "127.0.0.1", "--port", str(port)]
    with log.open("wb") as output:
        server = subprocess.Popen([sys.executable, "-m", *serve, "--device", "cpu"], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 900  # the first start downloads the model
        while not listening(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text("utf-8", errors="replace")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        if server.poll() is None:
            # The model runs in a process of its own, which would outlive the server.
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()
        server.wait()


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ask(url, text="Tell me a long story.", copies=1, executor=SMALL, **options):
    requests = [Request((("user", text),), max_tokens=8, temperature=1.5, draw=(copy,)) for copy in range(copies)]
    return open_executor(scoreflow_lite.Settings(executor=executor, base_url=url, **options)).ask(requests)


def test_evaluate_scores_every_task_and_the_cache_answers_a_second_run(url, tmp_path):
    tasks = tmp_path / "tasks.csv"
    tasks.write_text("question,answer\nWhat is 2 + 3?,5\nWhat is the capital of France?,Paris\n", encoding="utf-8")
    options = dict(profile="smoke", tasks=tasks, executor=SMALL, base_url=url, cache=tmp_path / "c", reply_tokens=16)
    first, second = (scoreflow_lite.evaluate("io", out=tmp_path / name, **options).summary for name in "ab")
    assert first["n_tasks"] == 2 and first["executor_calls"] >= 2
    assert second["executor_calls"] == 0 and second["score"] == first["score"]
    results = (tmp_path / "a" / "results.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line)["error"] for line in results] == [None, None]


def test_replies_are_counted_and_cut_and_sampled_only_on_request(url):
    greedy = ask(url, copies=2)
    assert greedy[0] == greedy[1] and greedy[0].text
    assert greedy[0].cut and greedy[0].reply_tokens == 8 and greedy[0].prompt_tokens > 5
    sampled = ask(url, extra_body={"generation_config": '{"do_sample": true}'}, copies=3)
    assert len({reply.text for reply in sampled}) > 1


def test_a_wrong_model_gets_the_servers_own_words(url):
    with pytest.raises(ScoreFlowError, match=f"400 .*{SMALL}"):
        ask(url, executor="another-model")


def test_a_prompt_past_the_context_is_explained(url):
    (reply,) = ask(url, "word " * 9000)
    assert "fails on this call alone" in reply.error and "8192" in reply.error  # the model's context
