"""One side of one benchmark, on the cpu profile's models and prompts. run.py starts it; it prints one line of JSON."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import psutil
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import servers
from scripted import ScriptedBackend, scripted_scorer

from scoreflow_lite import Settings, load_tasks
from scoreflow_lite.executors.calls import Reply, Request
from scoreflow_lite.rivals import baseline
from scoreflow_lite.sandbox import run_program
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.scoring.validation import calls_spent
from scoreflow_lite.tasks.splits import split_tasks
from scoreflow_lite.workflows.grammar import grammar_for
from scoreflow_lite.workflows.operators import OPERATORS

CPU = Settings(profile="cpu")
TASKS = split_tasks(load_tasks("starter"), CPU).train
EVERY_OPERATOR = Settings(profile="cpu", blocks="plain", operators="none", epochs=1, batch_size=1)
Json = dict[str, Any]


def timed(work: Callable[[], object], repeats: int) -> Json:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return {"seconds": median(seconds), "all_seconds": seconds}


def distinct_workflows(n: int) -> list[str]:
    rng = Random(0)
    found: dict[str, None] = {}
    while len(found) < n:
        found[grammar_for(OPERATORS).sample(rng)] = None
    return list(found)


def make_generator() -> Any:
    """It keeps its weights in 4 bits, and remembers no pass, which would flatter us in a repeated timing."""
    from scoreflow_lite.generator import Generator
    from scoreflow_lite.models import adapters

    adapters.SMALL = 0
    return Generator(EVERY_OPERATOR, OPERATORS)


def train_ours(repeats: int) -> Json:
    """The reference pass and one epoch, over the 28 pairs of one task's 8 workflows."""
    from scoreflow_lite.pairs import Sample
    from scoreflow_lite.train import pair_terms, train

    generator, task = make_generator(), TASKS[0]
    samples = [Sample(task.id, w, 1 - i / 7, generator.ids_of(w)) for i, w in enumerate(distinct_workflows(8))]

    def work() -> None:
        train(generator, pair_terms(generator, samples, {task.id: task}, generator.settings), generator.settings)

    work()
    return timed(work, repeats)


def train_trl(repeats: int, batch: int) -> Json:
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    generator = make_generator()
    prompt = generator.model.tokenizer.decode(generator.prompt(TASKS[0]))
    rows = [{"prompt": prompt, "chosen": w, "rejected": lo} for w, lo in combinations(distinct_workflows(8), 2)]

    def work(rows: list[Json] = rows) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            config = DPOConfig(
                scratch, per_device_train_batch_size=batch, gradient_accumulation_steps=28 // batch, num_train_epochs=1,
                bf16=False, use_cpu=True, activation_checkpointing=False, pad_to_multiple_of=None, save_strategy="no",
                report_to="none", disable_tqdm=True,
            )  # fmt: skip
            tokenizer = generator.model.tokenizer
            DPOTrainer(
                generator.network, args=config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
            ).train()
        generator.network.delete_adapter("ref")

    work(rows[:batch])
    return timed(work, repeats)


def random_round(scorer: Any, tasks: Sequence[Any] = TASKS) -> list[tuple[str, Any]]:
    """k random workflows of the default menu for each training task."""
    rng = Random(0)
    return [(scorer.grammar.sample(rng), task) for task in tasks for _ in range(scorer.settings.k)]


def first_calls(source: str, tasks: int, draws: int = CPU.repeats) -> tuple[list[Request], list[int]]:
    """The requests and seeds with which a run begins to score so many tasks: each prompt `draws` times, at 0.3.

    The starter set gets random workflows. Any other source, such as gsm8k or a file, gets chain of thought.
    """

    class Enough(Exception):
        pass

    class Listener(ScriptedBackend):
        def complete(self, requests: Sequence[Request], seeds: Sequence[int]) -> Any:
            raise Enough(list(requests), list(seeds))

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, pytest.raises(Enough) as first:
        scorer: Any = open_scorer(CPU.changed(cache=scratch))
        scorer = replace(scorer, executor=replace(scorer.executor, backend=Listener(None)))
        if source == "starter":
            scorer.score(random_round(scorer, TASKS[:tasks]), draws)
        else:
            scorer.score([(baseline("cot", "math"), task) for task in load_tasks(source)[:tasks]], draws)
    return first.value.args


def greedy_prompts(n: int, source: str = "starter") -> list[Request]:
    """The first n distinct prompts of a round, for the benchmarks that compare the replies' text."""
    return [replace(request, temperature=0.0) for request in first_calls(source, n, draws=1)[0][:n]]


def calls_saved(repeats: int) -> Json:
    """The calls that the operators of a random round ask for, over the distinct ones, from the score table."""
    scorer = open_scorer(Settings.create(profile="cpu", score_table=True))
    asked = sum(len(trace.replies) for each in scorer.score(random_round(scorer)) for trace in each.traces)
    return {"ratio": asked / calls_spent(scorer), "operator_calls": asked, "executor_calls": calls_spent(scorer)}


def executor_round(repeats: int, source: str, tasks: int) -> Json:
    from scoreflow_lite.executors.local import LocalBackend

    (requests, seeds), backend = first_calls(source, tasks), LocalBackend(CPU.executor, "cpu")
    replies: dict[int, Reply] = {}
    list(backend.complete([replace(requests[0], max_tokens=2)], [0]))
    result = timed(lambda: replies.update(backend.complete(requests, seeds)), repeats)
    tokens, cut = sum(each.reply_tokens or 0 for each in replies.values()), sum(each.cut for each in replies.values())
    return result | {"calls": len(requests), "tokens": tokens, "cut": cut}


def executor_ours(repeats: int, dtype: str = "auto", prompts: int = 16) -> Json:
    import torch
    from transformers import AutoModelForCausalLM

    from scoreflow_lite.executors.local import LocalBackend
    from scoreflow_lite.models.packing import pack
    from scoreflow_lite.models.resident import frozen_model

    requests = greedy_prompts(prompts)
    replies: dict[int, Reply] = {}
    backend = LocalBackend(CPU.executor, "cpu", dtype)
    list(backend.complete([replace(request, max_tokens=8) for request in requests[:2]], [0, 0]))
    result = timed(lambda: replies.update(backend.complete(requests, [0] * len(requests))), repeats)
    model = frozen_model(backend.model, "cpu", dtype)
    read = len(pack([model.encode(r.messages, r.prefill) for r in requests]).tokens)
    written = sum(reply.reply_tokens or 0 for reply in replies.values())
    with torch.device("meta"):  # the prepacked model no longer counts its weights
        network = AutoModelForCausalLM.from_config(model.config)
    operations = 2 * (read * network.num_parameters(exclude_embeddings=True) + written * network.num_parameters())
    texts = [replies[i].text.removeprefix(request.prefill) for i, request in enumerate(requests)]
    cut = sum(reply.cut for reply in replies.values())
    return result | {"texts": texts, "tokens": written, "cut": cut, "gflops": operations / result["seconds"] / 1e9}


def executor_generate(repeats: int, batch: int, prompts: int = 16) -> Json:
    """Sorted by length, with the same stop strings and the same limit."""
    from scoreflow_lite.models.hardware import detect
    from scoreflow_lite.models.loading import load_model

    model, requests = load_model(CPU.executor, detect("cpu")), greedy_prompts(prompts)
    texts: dict[int, str] = {}
    ids = [model.encode(r.messages, r.prefill) for r in requests]
    order = sorted(range(len(ids)), key=lambda i: len(ids[i]))

    def work(order: list[int] = order) -> None:
        for start in range(0, len(order), batch):
            rows = order[start : start + batch]
            inputs = model.tokenizer.pad(
                {"input_ids": [ids[i] for i in rows]}, padding_side="left", return_tensors="pt"
            )
            width = inputs.input_ids.shape[1]

            def stopped(output: Any, scores: Any, rows: list[int] = rows, width: int = width, **kwargs: Any) -> Any:
                tails = [model.text(row[width:][-8:]) for row in output]
                return output.new_tensor(
                    [any(s in t for s in requests[i].stop) for i, t in zip(rows, tails, strict=True)]
                ).bool()

            output = model.network.generate(
                **inputs, max_new_tokens=requests[0].max_tokens, do_sample=False, stopping_criteria=[stopped],
                disable_compile=True,
            )  # fmt: skip
            texts.update({i: model.text(row[width:]) for i, row in zip(rows, output, strict=True)})

    work(order[:2])
    return timed(work, repeats) | {"texts": [texts[i] for i in range(len(ids))]}


def executor_llamacpp(repeats: int, quantization: str, slots: int, source: str, tasks: int) -> Json:
    """Each time in a new server, whose cache has seen none of the prompts."""
    from transformers import AutoTokenizer

    from scoreflow_lite.models.loading import ChatModel

    requests, seeds = first_calls(source, tasks)
    chat = ChatModel(None, AutoTokenizer.from_pretrained(CPU.executor))
    texts = [chat.render(chat.turns(request.messages)) + request.prefill for request in requests]
    rounds = [servers.llamacpp_round(texts, requests, seeds, quantization, slots) for _ in range(repeats)]
    seconds = [each["seconds"] for each in rounds]
    return rounds[0] | {"seconds": median(seconds), "all_seconds": seconds}


def beside_a_busy_process(repeats: int, spinning: bool, prompts: int = 4, tokens: int = 32) -> Json:
    """A few short replies on all cores, alone and beside one process that never rests."""
    assert "torch" not in sys.modules, "OpenMP has read its settings already"
    if spinning:  # OpenMP's own default
        del os.environ["OMP_WAIT_POLICY"]
    from scoreflow_lite.executors.local import LocalBackend

    backend = LocalBackend(CPU.executor, "cpu")
    requests = [replace(request, max_tokens=tokens) for request in greedy_prompts(prompts, "starter:math")]

    def work(requests: list[Request] = requests) -> None:
        list(backend.complete(requests, [0] * len(requests)))

    work([replace(requests[0], max_tokens=2)])
    idle = timed(work, repeats)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            busy = timed(work, repeats)
        finally:
            other.kill()
    return {"ratio": busy["seconds"] / idle["seconds"], "idle": idle, "busy": busy}


def slow_replies(repeats: int, **options: Any) -> Json:
    seconds, ideals = zip(*(servers.mock_round(**options) for _ in range(repeats)))
    return {"seconds": median(seconds), "all_seconds": seconds, "ideal_seconds": ideals[0]}


def rounding(repeats: int, prompts: int = 4) -> Json:
    """How far int8 moves the next-token distribution from float32's, along float32's own replies."""
    import torch

    from scoreflow_lite.models.decoding import Job, decode
    from scoreflow_lite.models.resident import frozen_model

    rows: list[Any] = []

    def log_probs(dtype: str) -> Any:
        model = frozen_model(CPU.executor, "cpu", dtype)
        if not rows:
            requests = greedy_prompts(8 * prompts)[::8]
            rows.extend(decode(model, [Job(model.encode(r.messages, r.prefill), 48, stop=r.stop) for r in requests]))
        passes = ((torch.tensor([row.job.prompt + row.ids[:-1]]), len(row.ids)) for row in rows)
        return torch.cat([model.network(ids, logits_to_keep=n).logits[0] for ids, n in passes]).float().log_softmax(-1)

    exact, rounded = log_probs("float32"), log_probs("int8")
    return {
        "kl": float((exact.exp() * (exact - rounded)).sum(-1).mean()),
        "same_token": float((exact.argmax(-1) == rounded.argmax(-1)).float().mean()),
        "tokens": len(exact),
    }


def warm_generator() -> Any:
    from scoreflow_lite.models import adapters
    from scoreflow_lite.warm_start import warm_started

    adapters.SMALL = 0
    return warm_started(open_scorer(EVERY_OPERATOR), TASKS)


def sampling_ours(repeats: int) -> Json:
    """8 workflows for each of 4 tasks from the warm-started generator, without the grammar, which `generate` lacks."""
    generator = warm_generator()
    generator.sample(TASKS[:1], 2, workflow_tokens=16, redraws=0)
    return timed(lambda: generator.sample(TASKS[:4], 8, grammar=False, redraws=0), repeats)


def sampling_generate(repeats: int, batch: int) -> Json:
    generator = warm_generator()

    def work(tasks: Sequence[Any] = TASKS[:4], tokens: int = generator.settings.workflow_tokens) -> None:
        for start in range(0, len(tasks), batch):
            prompts = {"input_ids": [generator.prompt(task) for task in tasks[start : start + batch]]}
            inputs = generator.model.tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
            generator.network.generate(**inputs, max_new_tokens=tokens, do_sample=True, top_k=0, num_return_sequences=8)

    work(TASKS[:1], 16)
    return timed(work, repeats)


def matmul_peak(repeats: int) -> Json:
    """The best rate over a few shapes, with plain weights and, in bfloat16, with prepacked ones."""
    import torch

    from scoreflow_lite.models.hardware import detect
    from scoreflow_lite.models.linear import PrepackedLinear

    dtype, rates = detect("cpu").dtype, []
    for rows, inner, columns in ((512, 960, 2560), (1024, 1024, 1024), (2048, 2048, 2048)):
        x, plain = torch.randn(rows, inner).to(dtype), torch.nn.Linear(inner, columns, bias=False, dtype=dtype)
        for layer in [plain.requires_grad_(False)] + ([PrepackedLinear(plain)] if dtype == torch.bfloat16 else []):
            rates.append(2 * rows * inner * columns / timed(partial(layer, x), 10 * repeats)["seconds"] / 1e9)
    return {"gflops": max(rates)}


def harness(repeats: int, tasks: int) -> Json:
    """Three drafts and a vote on each task, with an executor that answers at once."""
    workflow = 'def workflow():\n    return sc_ensemble([custom("Solve it.") for _ in range(3)])'
    jobs = [(workflow, replace(TASKS[0], id=str(i), problem=f"What is {i} + 1?")) for i in range(tasks)]

    def work() -> None:
        with tempfile.TemporaryDirectory() as scratch:
            scorer = scripted_scorer(
                lambda request: f"Answer: {request.draw[2]}", replace(EVERY_OPERATOR, cache=scratch)
            )
            assert not any(each.error for each in scorer.score(jobs, repeats=1))
            scorer.executor.cache.db.close()

    return timed(work, repeats)


def program(repeats: int, code: str) -> Json:
    assert run_program(code).error is None
    return timed(partial(run_program, code), repeats)


def main(case: str, options: str) -> None:
    peak = [0]

    def watch() -> None:
        while True:
            peak[0] = max(peak[0], psutil.Process().memory_info().rss)
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    print(json.dumps(globals()[case](**json.loads(options)) | {"peak_gb": peak[0] / 1e9}))


if __name__ == "__main__":
    main(*sys.argv[1:])
