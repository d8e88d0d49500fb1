"""Decoding, the choice of device and arithmetic, and the memory estimate."""

import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
import torch
from scripted import build_tiny_model, pretend
from tensor_memory import TensorMemory

from scoreflow_lite import ScoreFlowError, Settings, load_tasks
from scoreflow_lite.generator import Generator
from scoreflow_lite.models import attention, batch, decoding, hardware, loading, memory
from scoreflow_lite.models.decoding import Job, Row, choose, decode
from scoreflow_lite.models.hardware import Hardware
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


@pytest.mark.parametrize(("kind", "changes"), [("llama", {}), ("qwen2", {}), ("mistral", {"sliding_window": 8})])
def test_greedy_text_equals_generate_while_rows_join_and_leave(kind, changes, tmp_path, monkeypatch):
    monkeypatch.setitem(decoding.MOST_ROWS, "cpu", 4)
    monkeypatch.setattr(batch, "PREFILL_CHUNK", 16)
    model, jobs = loading.load_model(build_tiny_model(kind, tmp_path, **changes), CPU), make_jobs()
    expected = [
        model.network.generate(torch.tensor([job.prompt]), max_new_tokens=job.max_tokens, do_sample=False)[0].tolist()
        for job in jobs
    ]
    assert [job.prompt + ids for job, ids in zip(jobs, replies(model, jobs), strict=True)] == expected


def test_a_rows_draws_do_not_depend_on_its_neighbours(tiny_llama):
    model, jobs = loading.load_model(tiny_llama, CPU), make_jobs(temperature=0.1)
    together = replies(model, jobs)
    assert together == [replies(model, [job])[0] for job in jobs]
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
    expected, step = replies(model, jobs), batch.Batch.step

    def cramped(self, tokens):
        if len(tokens) > 2:
            raise torch.OutOfMemoryError
        return step(self, tokens)

    monkeypatch.setattr(batch.Batch, "step", cramped)
    assert replies(model, jobs) == expected


def test_on_a_cpu_the_cache_may_grow_as_large_as_the_weights(tiny_llama, monkeypatch):
    monkeypatch.setattr(decoding, "CPU_CACHE_BYTES", 1)
    model = loading.load_model(tiny_llama, CPU)
    assert decoding.rows_that_fit(model, length=4000) == 4 * model.network.num_parameters() // (4000 * 512) > 1


def test_a_pack_shares_beginnings_and_hides_other_branches():
    tree = pack([[7, 8, 1], [7, 8, 2]])
    assert (tree.tokens.tolist(), tree.positions.tolist()) == ([7, 8, 1, 2], [0, 1, 2, 2])
    assert tree.mask(2, 4).int().tolist() == [[1, 1, 1, 0], [1, 1, 0, 1]]


@pytest.mark.parametrize(("dtype", "tolerance"), [("auto", 0.05), ("float32", 1e-4)])
def test_prepacking_keeps_the_logits(tiny_qwen, dtype, tolerance):
    model, ids = loading.load_model(tiny_qwen, hardware.detect("cpu", dtype)), torch.arange(10, 40)[None]
    before = model.network(ids).logits
    torch.testing.assert_close(loading.prepack(model).network(ids).logits, before, atol=tolerance, rtol=tolerance)
    assert isinstance(model.network.lm_head, loading.PrepackedLinear) == bool(torch.cpu.get_capabilities().get("avx2"))


@pytest.mark.parametrize(
    ("machine", "device", "frozen", "trained"),
    [
        pytest.param({"capability": (7, 5)}, "cuda", torch.float16, torch.float32, id="T4"),
        pytest.param({"capability": (8, 6)}, "cuda", torch.bfloat16, torch.bfloat16, id="RTX 3060"),
        pytest.param({"capability": (6, 1), "cuda": "12.6"}, "cuda", torch.float16, torch.float32, id="GTX 1070"),
        pytest.param({"capability": (12, 0), "kernels": False}, "cpu", torch.float32, torch.float32, id="RTX 5060"),
        pytest.param({"apple": True}, "mps", torch.float32, torch.float32, id="Apple silicon"),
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


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP reports how long it spins")
@pytest.mark.parametrize(("own", "spins"), [({}, False), ({"OMP_WAIT_POLICY": "ACTIVE"}, True)])
def test_torchs_threads_sleep_while_they_wait_unless_the_user_chose(own, spins):
    variables = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    variables |= own | {"OMP_DISPLAY_ENV": "VERBOSE"}
    command = [sys.executable, "-c", "import scoreflow_lite, torch"]
    shown = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr
    assert (int(re.search(r"GOMP_SPINCOUNT = '(\d+)'", shown)[1]) > 0) == spins


def test_a_missing_device_or_model_is_named(monkeypatch, tmp_path):
    pretend(monkeypatch)
    with pytest.raises(ScoreFlowError, match="cuda"):
        hardware.detect("cuda")
    with pytest.raises(ScoreFlowError, match="Cannot load the model"):
        loading.load_model(str(tmp_path), CPU)


def test_without_4_bit_it_falls_back_and_says_so(tiny_llama, monkeypatch, capsys):
    monkeypatch.setattr(loading, "nf4_problem", lambda hardware: "no kernel")
    model = loading.load_model(tiny_llama, CPU, quantize=True)
    assert {p.dtype for p in model.network.parameters()} == {torch.float32}
    assert "plain LoRA" in capsys.readouterr().out


def test_the_estimate_matches_measured_tensors_on_the_real_generator():
    generator = Generator(Settings(device="cpu", blocks="plain"), OPERATORS)
    rng, config, itemsize = Random(0), generator.model.config, generator.network.dtype.itemsize
    prompt = generator.prompt(load_tasks("starter")[0])
    workflows = [generator.ids_of(generator.grammar.sample(rng)) for _ in range(8)]
    with TensorMemory() as measured:
        generator.log_probs(prompt, workflows).sum().backward()
    scored, depth = len(pack(workflows).tokens), generator.settings.lora_depth
    assert memory.activation_bytes(config, len(prompt) + scored, scored, itemsize, depth) == pytest.approx(
        measured.peak, rel=0.25
    )
    assert memory.weight_bytes(config, itemsize, True) == pytest.approx(
        TensorMemory.weights(generator.network), rel=0.05
    )


def test_a_batch_that_starts_with_one_job_takes_all_that_join_later_whatever_their_ceiling(tiny_llama, monkeypatch):
    model, widths, step = loading.load_model(tiny_llama, CPU), [], decoding.Batch.step
    monkeypatch.setattr(decoding.Batch, "step", lambda batch, tokens: widths.append(len(tokens)) or step(batch, tokens))
    monkeypatch.setattr(decoding, "append", lambda model, row, token: row.ids.append(token) or len(row.ids) == 3)
    monkeypatch.setattr(decoding, "CPU_CACHE_BYTES", 0)  # so that the weights' size decides, as for a real model
    jobs = [Job([5, 6], 1024)]
    for row in decoding.decode(model, jobs):
        jobs += [Job([5, 7 + n], 1024) for n in range(60) if row.index == 0]
    assert max(widths) == 60


@pytest.mark.parametrize("hidden", [slice(0), slice(1, 3)], ids=["beginnings", "with a gap"])
def test_attention_for_one_token_a_row_equals_whole_attention(hidden, monkeypatch):
    monkeypatch.setattr(attention, "KEYS_A_CALL", 0)
    query, key, value = torch.randn(3, 4, 1, 8), torch.randn(3, 2, 9, 8), torch.randn(3, 2, 9, 8)
    mask = (torch.arange(9) < torch.tensor([[9], [1], [5]]))[:, None, None]
    mask[..., hidden] = False
    assert attention.ragged_widths(mask) == ([] if hidden.start else [9, 1, 5])
    layer = SimpleNamespace(num_key_value_groups=2)
    ours, _ = attention.in_blocks(layer, query, key, value, mask, scaling=0.1)
    torch.testing.assert_close(ours, attention.sdpa_attention_forward(layer, query, key, value, mask, scaling=0.1)[0])


def test_attention_in_blocks_gives_the_logits_and_gradients_of_whole_attention(tiny_qwen, monkeypatch):
    generator = Generator(Settings(generator=tiny_qwen, dtype="float32", lora_depth=1.0), OPERATORS)
    workflows, found = list(map(generator.ids_of, generator.grammar.expand("<workflow>"))), []
    assert generator.model.config._attn_implementation == attention.NAME
    for block in (16, 10**6):
        monkeypatch.setattr(attention, "BLOCK", block)
        logp = generator.log_probs(list(range(10, 60)), workflows)
        adapter = [parameter for parameter in generator.network.parameters() if parameter.requires_grad]
        found.append([logp, *torch.autograd.grad(logp.mean(), adapter)])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)
