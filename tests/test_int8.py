"""The executor's 8-bit matrix products."""

import inspect
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from scripted import pretend
from test_models import CPU, make_jobs, replies

from scoreflow_lite import ScoreFlowError, evaluate
from scoreflow_lite.models import batch, hardware, linear, loading
from scoreflow_lite.models.resident import frozen_model

on_x86 = pytest.mark.skipif(not hardware.has_int8(), reason="the kernels need AVX2")


def relative_error(width=128, outlier=0.0):
    """The outlier is an input feature that the layer ignores, so that it cannot hide the error in the others."""
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(width, 96).requires_grad_(False), torch.randn(2, 9, width)
    layer.weight[:, 3], x[..., 3] = 0, outlier
    return float((linear.Int8Linear(layer)(x) - layer(x)).norm() / layer(x).norm())


@on_x86
@pytest.mark.parametrize("width", [128, 96, 33])
def test_a_layer_of_any_width_keeps_its_product(width):
    assert 0 < relative_error(width) < 0.02


@on_x86
def test_the_rotation_protects_the_features_beside_an_outlier(monkeypatch):
    rotated = relative_error(2048, outlier=50)
    monkeypatch.setattr(linear, "BLOCK", 1)
    assert rotated < relative_error(2048, outlier=50) / 3


@on_x86
def test_a_cpu_without_vnni_does_not_overflow():
    script = (
        "import torch; from scoreflow_lite.models import linear\n"
        "torch.cpu.get_capabilities = lambda: {'avx2': True}\n"
        f"{inspect.getsource(relative_error)}print(relative_error(2048))"
    )
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    error = subprocess.check_output([sys.executable, "-c", script], env=older)
    assert float(error) < 0.02


@on_x86
def test_a_row_does_not_depend_on_its_batch():
    layer, x = linear.Int8Linear(torch.nn.Linear(64, 8).requires_grad_(False)), torch.randn(3, 64)
    x[1], x[2] = 1000 * x[1], 0
    torch.testing.assert_close(layer(x), torch.cat([layer(row[None]) for row in x]))


@on_x86
def test_the_setting_reaches_the_executor(tiny_qwen):
    run = evaluate("io", executor=tiny_qwen, device="cpu", dtype="int8", split="test", n_test=2, reply_tokens=4)
    network, ids = frozen_model(str(tiny_qwen), "cpu", "int8").network, torch.arange(10, 40)[None]
    assert run.summary["executor_calls"] >= 2 and isinstance(network.lm_head, linear.Int8Linear)
    exact = frozen_model(str(tiny_qwen), "cpu", "float32").network(ids).logits
    assert 0 < (network(ids).logits - exact).norm() / exact.norm() < 0.05


@on_x86
def test_a_prompt_longer_than_a_chunk_is_read(tiny_llama, monkeypatch):
    model = loading.load_model(tiny_llama, CPU)
    linear.prepack(model.network, int8=True)
    job = replace(make_jobs()[0], prompt=list(range(10, 50)), max_tokens=1)
    whole = replies(model, [job])
    monkeypatch.setattr(batch, "PASS_TOKENS", 16)
    assert replies(model, [job]) == whole


def test_the_generator_trains_as_it_would_without_the_setting(monkeypatch):
    pretend(monkeypatch, cpu_flags=["avx2", "avx512_bf16"])
    assert hardware.for_training(dtype="int8") == hardware.for_training() == hardware.Hardware("cpu", torch.bfloat16)


@pytest.mark.parametrize("machine", [{"capability": (8, 6), "cpu_flags": ["avx2"]}, {"apple": True}, {}])
def test_other_hardware_is_refused_before_any_training(monkeypatch, machine):
    pretend(monkeypatch, **machine)
    with pytest.raises(ScoreFlowError, match="'int8' needs device 'cpu', on an x86"):
        hardware.for_training(dtype="int8")
