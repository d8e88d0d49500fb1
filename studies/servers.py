"""The sides of the benchmarks that need a server on loopback: llama.cpp's, and a mock with a few slow replies."""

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
def llama_server(folder: str, quantization: str, slots: int) -> Iterator[Callable[[Json], Json]]:
    """Yields a function from a request's body to the reply of a llama-server of our own, on the file GGUF."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    model = str(Path(folder, "model.gguf"))
    quiet: Json = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    subprocess.run(["llama-quantize", os.environ["GGUF"], model, quantization], check=True, **quiet)
    flags = f"--port {port} --parallel {slots} --ctx-size {1536 * slots} --threads {psutil.cpu_count()}"
    server = subprocess.Popen(["llama-server", "--model", model, *flags.split()], **quiet)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        for _ in range(120):  # until it has loaded
            with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield lambda body: json.load(direct.open(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode()))
    finally:
        server.kill()
        server.wait()


def llamacpp_round(
    prompts: Sequence[str], requests: Sequence[Request], seeds: Sequence[int], quantization: str, slots: int
) -> Json:
    """The very same prompts, sorted so that its own cache of beginnings helps, with the same temperature and stops."""
    with (
        tempfile.TemporaryDirectory() as folder,
        llama_server(folder, quantization, slots) as complete,
        ThreadPoolExecutor(slots) as threads,
    ):
        complete({"prompt": "Hello", "n_predict": 2})  # loading is not timed

        def ask(place: int) -> Json:
            asked = requests[place]
            draw = {"samplers": ["temperature"], "temperature": asked.temperature, "seed": seeds[place] % 2**31}
            return complete({"prompt": prompts[place], "n_predict": asked.max_tokens, "stop": asked.stop} | draw)

        order, started = sorted(range(len(prompts)), key=prompts.__getitem__), time.perf_counter()
        replies = list(threads.map(ask, order))
        seconds = time.perf_counter() - started
    cut = sum(reply["stop_type"] == "limit" for reply in replies)
    return {"seconds": seconds, "tokens": sum(reply["tokens_predicted"] for reply in replies), "cut": cut}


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
