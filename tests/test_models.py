"""Decoding, loading, and the choice of device and arithmetic."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest
import torch
from safetensors.torch import load_file, save_file
from scripted import build_tiny_model, pretend

from scoreflow_lite import ScoreFlowError, Settings, load_tasks
from scoreflow_lite.generator import Generator
from scoreflow_lite.models import batch, decoding, hardware, linear, loading, resident
from scoreflow_lite.models.decoding import Job, Row, choose, decode
from scoreflow_lite.models.hardware import Hardware
from scoreflow_lite.models.masks import matcher_for
from scoreflow_lite.models.packing import pack
from scoreflow_lite.workflows.operators import OPERATORS

CPU = Hardware("cpu", torch.float32)


def make_jobs(temperature=0.0):
    rng = Random(0)
    prompts = [
        list(range(10, 10 + rng.randint(1, 30))) + rng.sample(range(99, 999), rng.randint(0, 20)) for _ in range(9)
    ]
    return [Job(prompt, rng.randint(1, 10), temperature, seed) for seed, prompt in enumerate(prompts + prompts[:1])]


def replies(model, jobs):
    return [row.ids for row in sorted(decode(model, jobs), key=lambda row: row.index)]


@torch.no_grad()
def plain_reply(model, job):
    """The decoder without any shortcut: one row, and a whole pass for every token."""
    row = Row(0, job, Random(job.seed), matcher_for(model, job.grammar))
    while not row.finished:
        logits = model.network(input_ids=torch.tensor([row.tokens]), logits_to_keep=1).logits[0]
        decoding.append(model, row, *choose(logits, [row]))
    return row.ids


@pytest.mark.parametrize(("kind", "changes"), [("llama", {}), ("qwen2", {}), ("mistral", {"sliding_window": 24})])
def test_greedy_text_equals_generate_while_rows_join_and_leave(kind, changes, tmp_path, monkeypatch):
    monkeypatch.setitem(decoding.MOST_ROWS, "cpu", 4)
    monkeypatch.setattr(batch, "PASS_TOKENS", 16)
    monkeypatch.setattr(decoding, "room_for_tokens", lambda model: 120)
    model, jobs = loading.load_model(build_tiny_model(kind, tmp_path, **changes), CPU), make_jobs()
    expected = [
        model.network.generate(torch.tensor([job.prompt]), max_new_tokens=job.max_tokens, do_sample=False)[0].tolist()
        for job in jobs
    ]
    assert [job.prompt + ids for job, ids in zip(jobs, replies(model, jobs), strict=True)] == expected


def test_a_rows_draws_do_not_depend_on_its_neighbours(tiny_llama):
    model, jobs = loading.load_model(tiny_llama, CPU), make_jobs(temperature=0.1)
    together = replies(model, jobs)
    assert together == [plain_reply(model, job) for job in jobs]
    assert together != replies(model, [replace(job, seed=job.seed + 100) for job in jobs])


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [(1, 1, [0.6, 0.3, 0.1]), (0.5, 1, [36 / 46, 9 / 46, 1 / 46]), (1, 0.8, [2 / 3, 1 / 3, 0])],
)
def test_tokens_are_drawn_with_the_right_probabilities(temperature, top_p, expected):
    rows = [Row(i, Job([1], 1, temperature, top_p=top_p), Random(i), None) for i in range(4000)]
    counts = Counter(choose(torch.tensor([[0.6, 0.3, 0.1]]).log().repeat(4000, 1), rows))
    assert [counts[token] / 4000 for token in range(3)] == pytest.approx(expected, abs=0.025)


def test_out_of_memory_halves_the_batch_and_loses_nothing(tiny_llama, monkeypatch):
    model, jobs = loading.load_model(tiny_llama, CPU), make_jobs()
    expected, read = replies(model, jobs), batch.Batch.read

    def cramped(self, sequences):
        logits = read(self, sequences)
        if len(sequences) > room:
            raise torch.OutOfMemoryError
        return logits

    monkeypatch.setattr(batch.Batch, "read", cramped)
    room = 2
    assert replies(model, jobs) == expected
    room = 0
    with pytest.raises(ScoreFlowError, match="Out of memory: choose a smaller model"):
        replies(model, jobs)


def test_the_padded_calls_of_a_gpu_give_the_same_replies(tiny_qwen, monkeypatch):
    model, jobs, blocks, sizes = loading.load_model(tiny_qwen, CPU), make_jobs(0.1), batch.blocks, []

    def as_on_a_gpu(pack, on_cpu):
        for block in blocks(pack, on_cpu=False):
            sizes.append(len(block[0]))
            yield block

    expected = replies(model, jobs)
    monkeypatch.setattr(batch, "blocks", as_on_a_gpu)
    assert replies(model, jobs) == expected and max(sizes) > 1


def test_a_pack_shares_beginnings_and_hides_other_branches():
    tree = pack([[7, 8, 1], [7, 8, 2]])
    assert (tree.tokens, tree.positions) == ([7, 8, 1, 2], [0, 1, 2, 2])
    assert tree.attention()[1][2:].tolist() == [[1, 1, 1, 0], [1, 1, 0, 1]]


@pytest.mark.parametrize(("dtype", "tolerance"), [("auto", 0.05), ("float32", 1e-4)])
def test_prepacking_keeps_the_logits(tiny_qwen, dtype, tolerance):
    model, ids = loading.load_model(tiny_qwen, hardware.detect("cpu", dtype)), torch.arange(10, 40)[None]
    before = model.network(ids).logits
    linear.prepack(model.network)
    torch.testing.assert_close(model.network(ids).logits, before, atol=tolerance, rtol=tolerance)
    assert isinstance(model.network.lm_head, linear.PrepackedLinear) == bool(torch.cpu.get_capabilities().get("avx2"))


@pytest.mark.parametrize(
    ("machine", "device", "frozen", "trained"),
    [
        pytest.param({"capability": (7, 5)}, "cuda", torch.float16, torch.float32, id="T4"),
        pytest.param({"capability": (8, 6)}, "cuda", torch.bfloat16, torch.bfloat16, id="RTX 3060"),
        pytest.param({"capability": (6, 1), "cuda": "12.6"}, "cuda", torch.float16, torch.float32, id="GTX 1070"),
        pytest.param({"capability": (12, 0), "kernels": False}, "cpu", torch.float32, torch.float32, id="RTX 5060"),
        pytest.param({"apple": True}, "cpu", torch.float32, torch.float32, id="Apple silicon"),
        pytest.param({"cpu_flags": ["avx2"]}, "cpu", torch.float32, torch.float32, id="laptop"),
        pytest.param({"cpu_flags": ["avx512_bf16"]}, "cpu", torch.bfloat16, torch.bfloat16, id="server"),
    ],
)
def test_device_and_arithmetic(monkeypatch, machine, device, frozen, trained):
    pretend(monkeypatch, **machine)
    assert (hardware.detect(), hardware.for_training()) == (Hardware(device, frozen), Hardware(device, trained))


def test_a_card_that_torch_lists_but_cannot_compute_on_is_not_used(monkeypatch):
    def no_kernel(*args, **options):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")

    assert hardware.multiplies_on("cpu")
    monkeypatch.setattr(hardware, "multiplies_on", hardware.multiplies_on.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert hardware.detect().device != "cuda"
    with pytest.raises(ScoreFlowError, match="cannot compute"):
        hardware.detect("cuda")


def test_apples_gpu_is_used_when_it_is_named(monkeypatch):
    pretend(monkeypatch, apple=True)
    assert hardware.detect("mps") == Hardware("mps", torch.float32)


@pytest.mark.parametrize("said", ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_full_card_is_not_taken_for_a_broken_one(monkeypatch, said):
    def full(*args, **options):
        raise torch.AcceleratorError(said)

    monkeypatch.setattr(hardware, "multiplies_on", hardware.multiplies_on.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", full)
    with pytest.raises(ScoreFlowError, match="another notebook kernel or program"):
        hardware.detect()
    assert hardware.detect("cpu").device == "cpu"


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP reports how long it spins")
@pytest.mark.parametrize(("own", "spins"), [({}, False), ({"OMP_WAIT_POLICY": "ACTIVE"}, True)])
def test_torchs_threads_sleep_while_they_wait_unless_the_user_chose(own, spins):
    variables = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    variables |= own | {"OMP_DISPLAY_ENV": "VERBOSE"}
    command = [sys.executable, "-c", "import scoreflow_lite, torch"]
    shown = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr
    assert (int(re.search(r"GOMP_SPINCOUNT = '(\d+)'", shown)[1]) > 0) == spins


def test_bitsandbytes_does_not_warn_of_its_optional_kernel_before_a_model_loads():
    code = "import logging, scoreflow_lite; logging.getLogger('bitsandbytes.backends.cpu.ops').warning('no kernel')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr == ""


def test_a_missing_device_or_model_is_named(monkeypatch, tmp_path):
    pretend(monkeypatch)
    with pytest.raises(ScoreFlowError, match="cuda"):
        hardware.detect("cuda")
    with pytest.raises(ScoreFlowError, match="Cannot load the model"):
        loading.load_model(str(tmp_path), CPU)


def rename_weights(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({name.replace("q_proj", "q_proj.base_layer"): x for name, x in weights.items()}, folder / "renamed")
    (folder / "renamed").replace(folder / "model.safetensors")


def edit_config(folder, old, new):
    (folder / "config.json").write_text((folder / "config.json").read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (rename_weights, "lacks 2 of its weights, such as .*q_proj"),
        (lambda folder: os.truncate(folder / "model.safetensors", 200_000), "SafetensorError.*whole"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "(?i)tokenizer"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "JSONDecodeError.*whole"),
        (lambda folder: edit_config(folder, '"intermediate_size": 128', '"intermediate_size": 96'), "belong together"),
        (lambda folder: edit_config(folder, '"num_hidden_layers": 2', '"num_hidden_layers": 3'), "left random"),
    ],
)
def test_a_model_that_is_not_what_its_folder_claims_is_refused(tiny_llama, tmp_path, damage, cause):
    damage(folder := shutil.copytree(tiny_llama, tmp_path / "mine"))
    with pytest.raises(ScoreFlowError, match=cause) as refusal:
        loading.load_model(str(folder), CPU)
    assert str(folder) in str(refusal.value)


def test_without_4_bit_it_falls_back_and_says_so(tiny_llama, monkeypatch, capsys):
    monkeypatch.setattr(loading, "nf4_problem", lambda hardware: "no kernel")
    model = loading.load_model(tiny_llama, CPU, quantize=True)
    assert {p.dtype for p in model.network.parameters()} == {torch.float32}
    assert "plain LoRA" in capsys.readouterr().out


def test_a_batch_that_starts_with_one_job_takes_all_that_join_later(tiny_llama, monkeypatch):
    model, widths, read = loading.load_model(tiny_llama, CPU), [], batch.Batch.read
    monkeypatch.setattr(batch.Batch, "read", lambda self, rows: widths.append(len(rows)) or read(self, rows))
    jobs = [Job([5, 6], 1)]
    for row in decode(model, jobs):
        jobs += [Job([5, 7 + n], 1) for n in range(60) if row.index == 0]
    assert widths == [1, 60]


def test_threads_get_what_one_thread_gets_from_a_generator_and_an_executor_on_the_same_weights(tiny_llama, monkeypatch):
    settings = Settings(generator=tiny_llama, executor=tiny_llama, quantize_executor=True, dtype="float32")
    operators, tasks = {"custom": OPERATORS["custom"]}, load_tasks("starter")[:4]
    generator, loads, load = Generator(settings, operators), [], resident.load_model
    monkeypatch.setattr(resident, "LOADED", {})
    monkeypatch.setattr(resident, "load_model", lambda *args: loads.append(args) or load(*args))

    def work(task):
        executor = resident.frozen_model(tiny_llama, "auto", "float32", quantize=True)
        drawn = [draft.ids for draft in generator.sample([task], 2)]
        with torch.no_grad():
            return drawn, generator.log_pi(generator.prompt(task), drawn).tolist(), replies(executor, make_jobs()[:2])

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(work, tasks))
    assert together == list(map(work, tasks)) and len(loads) == 1


def test_copies_of_a_prompt_are_decoded_once_for_as_long_as_they_agree(tiny_llama):
    model, read = loading.load_model(tiny_llama, CPU), []
    with model.network.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel())):
        written = replies(model, [Job([10, 11, 12], 6, 0.03, seed) for seed in range(8)])
    beginnings = {tuple(ids[:length]) for ids in written for length in range(1, 6)}
    assert sum(read) == 3 + len(beginnings) and 5 < len(beginnings) < 8 * 5
