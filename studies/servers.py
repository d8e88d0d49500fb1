"""The sides of the benchmarks that need a server on loopback: Ollama, and a mock with a few slow replies."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
from huggingface_hub import hf_hub_download
from scripted_server import ScriptedServer
from tenacity import retry, stop_after_delay, wait_fixed

from scoreflow_lite import Settings, load_tasks
from scoreflow_lite.rivals import baseline
from scoreflow_lite.scoring import open_scorer

FAST, SLOW, SLOW_SHARE = 0.1, 3.0, 0.02
MODEL_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


@contextmanager
def ollama(model, quantization, parallel):
    """Yields a function from a request's body to the reply of an Ollama of our own, which holds `model`."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    home = Path(tempfile.gettempdir(), "scoreflow-ollama")
    home.mkdir(exist_ok=True)
    variables = os.environ | dict(HOME=str(home), OLLAMA_HOST=address, OLLAMA_NUM_PARALLEL=str(parallel))
    variables |= dict(OLLAMA_CONTEXT_LENGTH="2048", OLLAMA_NO_CLOUD="1")
    quiet = dict(env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    server = subprocess.Popen(["ollama", "serve"], **quiet)

    def generate(body):
        data = json.dumps(body | {"model": quantization, "raw": True, "stream": False}).encode()
        return json.load(direct.open(f"http://{address}/api/generate", data))

    try:
        retry(stop=stop_after_delay(60), wait=wait_fixed(0.5))(direct.open)(f"http://{address}")
        if subprocess.run(["ollama", "show", quantization], **quiet).returncode:
            for name in MODEL_FILES:
                hf_hub_download(model, name, local_dir=home / "source")
            (home / "Modelfile").write_text("FROM ./source\n")
            create = ["ollama", "create", quantization, "--quantize", quantization]
            subprocess.run(create, cwd=home, check=True, **quiet)
        yield generate
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            process.kill()


def ollama_round(model, prompts, requests, quantization, parallel):
    """The very same prompts, sorted so that its own cache of beginnings helps, with the same stops and limit."""
    common = {"temperature": 0, "repeat_penalty": 1, "num_thread": psutil.cpu_count()}
    with ollama(model, quantization, parallel) as generate, ThreadPoolExecutor(parallel) as threads:
        generate({"prompt": "Hello", "options": common | {"num_predict": 2}})  # loading is not timed

        def ask(place):
            options = common | {"num_predict": requests[place].max_tokens, "stop": list(requests[place].stop)}
            return generate({"prompt": prompts[place], "options": options})

        order, started = sorted(range(len(prompts)), key=prompts.__getitem__), time.perf_counter()
        replies = list(threads.map(ask, order))
        return time.perf_counter() - started, sum(reply["eval_count"] for reply in replies)


def mock_round(tasks, concurrency, **caps):
    """The seconds that `multipersona` takes, and the least that the mock's delays allow."""

    def delay(messages):
        return SLOW if zlib.crc32(json.dumps(messages).encode()) / 2**32 < SLOW_SHARE else FAST

    def reply(messages):
        time.sleep(delay(messages))
        return f"Answer: {zlib.crc32(json.dumps(messages).encode()) % 1000}"

    with ScriptedServer(reply) as server, tempfile.TemporaryDirectory() as cache:
        prices = dict(price_in=1, price_out=1)
        scorer = open_scorer(Settings(base_url=server.url, cache=cache, concurrency=concurrency, **prices, **caps))
        jobs = [(baseline("multipersona", "math"), task) for task in load_tasks("starter:math")[:tasks]]
        started = time.perf_counter()
        traces = [each.traces[0] for each in scorer.score(jobs, repeats=1)]
        seconds = time.perf_counter() - started
        scorer.executor.cache.db.close()
    calls = [[request for step in trace.steps for request, _ in step.calls] for trace in traces]
    delays = [[delay([{"role": r, "content": t} for r, t in request.messages]) for request in each] for each in calls]
    # No schedule beats the slowest workflow, or all delays spread evenly over the connections.
    return seconds, max(max(map(sum, delays)), sum(map(sum, delays)) / concurrency)
