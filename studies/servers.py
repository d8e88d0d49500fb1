"""The sides of the benchmarks that need a server on loopback: Ollama, and a mock with a few slow replies."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from scripted_server import ScriptedServer

from scoreflow_lite import Settings, load_tasks
from scoreflow_lite.executors.calls import Request
from scoreflow_lite.rivals import baseline
from scoreflow_lite.scoring import open_scorer

FAST, SLOW, SLOW_SHARE = 0.1, 3.0, 0.02
Json = dict[str, Any]


@contextmanager
def ollama(home: str, quantization: str, parallel: int) -> Iterator[Callable[[Json], Json]]:
    """Yields a function from a request's body to the reply of an Ollama of our own, which holds the file GGUF."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    variables = os.environ | dict(HOME=home, OLLAMA_HOST=address, OLLAMA_NUM_PARALLEL=str(parallel))
    variables |= dict(OLLAMA_CONTEXT_LENGTH="2048", OLLAMA_NO_CLOUD="1")
    quiet: Json = dict(env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    server = subprocess.Popen(["ollama", "serve"], **quiet)

    def generate(body: Json) -> Json:
        data = json.dumps(body | {"model": quantization, "raw": True, "stream": False}).encode()
        return json.load(direct.open(f"http://{address}/api/generate", data))

    try:
        for _ in range(120):  # until it listens
            with suppress(OSError), direct.open(f"http://{address}"):
                break
            time.sleep(0.5)
        Path(home, "Modelfile").write_text(f"FROM {Path(os.environ['GGUF']).resolve()}\n")
        subprocess.run(["ollama", "create", quantization, "--quantize", quantization], cwd=home, check=True, **quiet)
        yield generate
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            process.kill()
        server.wait()


def ollama_round(
    prompts: Sequence[str], requests: Sequence[Request], seeds: Sequence[int], quantization: str, parallel: int
) -> Json:
    """The very same prompts, sorted so that its own cache of beginnings helps, with the same temperature and stops."""
    common = {"top_k": 0, "top_p": 1, "repeat_penalty": 1, "num_thread": psutil.cpu_count()}
    with (
        tempfile.TemporaryDirectory() as home,
        ollama(home, quantization, parallel) as generate,
        ThreadPoolExecutor(parallel) as threads,
    ):
        generate({"prompt": "Hello", "options": common | {"num_predict": 2}})  # loading is not timed

        def ask(place: int) -> Json:
            asked = requests[place]
            options = common | {"temperature": asked.temperature, "seed": seeds[place] % 2**31}
            options |= {"num_predict": asked.max_tokens, "stop": list(asked.stop)}
            return generate({"prompt": prompts[place], "options": options})

        order, started = sorted(range(len(prompts)), key=prompts.__getitem__), time.perf_counter()
        replies = list(threads.map(ask, order))
        seconds = time.perf_counter() - started
    cut = sum(reply["done_reason"] == "length" for reply in replies)
    return {"seconds": seconds, "tokens": sum(reply["eval_count"] for reply in replies), "cut": cut}


def mock_round(tasks: int, concurrency: int, **caps: Any) -> tuple[float, float]:
    """The seconds that `multipersona` takes, and the least that the mock's delays allow."""

    def delay(messages: list[Json]) -> float:
        return SLOW if zlib.crc32(json.dumps(messages).encode()) / 2**32 < SLOW_SHARE else FAST

    def reply(messages: list[Json]) -> str:
        time.sleep(delay(messages))
        return f"Answer: {zlib.crc32(json.dumps(messages).encode()) % 1000}"

    with ScriptedServer(reply) as server, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        served = Settings(base_url=server.url, cache=cache, concurrency=concurrency, price_in=1, price_out=1, **caps)
        scorer = open_scorer(replace(served, operators="none", blocks="plain"))
        jobs = [(baseline("multipersona", "math"), task) for task in load_tasks("starter:math")[:tasks]]
        started = time.perf_counter()
        traces = [each.traces[0] for each in scorer.score(jobs, repeats=1)]
        seconds = time.perf_counter() - started
    calls = [[request for step in trace.steps for request, _ in step.calls] for trace in traces]
    assert not any(trace.error for trace in traces)
    delays = [[delay([{"role": r, "content": t} for r, t in request.messages]) for request in each] for each in calls]
    # No schedule beats the slowest workflow, or all delays spread evenly over the connections.
    return seconds, max(max(map(sum, delays)), sum(map(sum, delays)) / concurrency)
