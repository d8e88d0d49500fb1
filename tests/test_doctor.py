"""`doctor` really runs a profile's models, and its report names what fails."""

import pytest
import torch
from scripted import pretend

from scoreflow_lite import Settings
from scoreflow_lite.course import doctor, trial
from scoreflow_lite.models import resident
from scoreflow_lite.models.hardware import Hardware

CPU = Hardware("cpu", torch.float32)


@pytest.fixture
def settings(tiny_llama, tiny_qwen, monkeypatch):
    monkeypatch.setattr(resident, "LOADED", {})
    return Settings(generator=tiny_llama, executor=tiny_qwen, reply_tokens=8, workflow_tokens=400, device="cpu")


@pytest.mark.parametrize("capability", [None, (6, 1)], ids=["old driver", "old card"])
def test_it_notices_an_idle_gpu(monkeypatch, capability):
    pretend(monkeypatch, capability, kernels=False)
    monkeypatch.setattr(doctor.shutil, "which", lambda name: name)
    assert "sits idle" in doctor.advice(CPU)[0]


def test_it_explains_the_recorded_replies_on_a_slow_laptop_only(monkeypatch):
    monkeypatch.setattr(doctor.shutil, "which", lambda name: None)
    assert "--recorded" in doctor.advice(CPU)[0] and not doctor.advice(Hardware("cpu", torch.bfloat16))


def test_the_report_is_one_block_with_speeds_memory_and_times(settings, capsys):
    assert doctor.doctor(settings)
    block = capsys.readouterr().out.split("```")[1]
    for wanted in ("reply tokens a second", "the margin rose", "peak memory:", "the course:", settings.executor):
        assert wanted in block


def test_it_fails_when_training_does_nothing(settings, monkeypatch, capsys):
    monkeypatch.setattr(trial, "train", lambda *args: None)
    assert not doctor.doctor(settings)
    assert "Fix: Training does not work" in capsys.readouterr().out


def test_it_fails_when_the_executor_overflows_as_float16_can(settings, capsys):
    executor = resident.frozen_model(settings.executor, "cpu", "auto")
    executor.network.model.norm.weight.data.fill_(torch.inf)
    assert not doctor.doctor(settings)
    block = capsys.readouterr().out.split("```")[1]
    assert "Fix: The model's output is not finite" in block and "the margin rose" in block
