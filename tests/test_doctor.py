"""`doctor` really runs a profile's models, and its report names what fails."""

import json

import pytest
import torch
from scripted import plant_table, pretend, programs_win

from scoreflow_lite import Settings
from scoreflow_lite.cli import main
from scoreflow_lite.doctor import report as doctor
from scoreflow_lite.doctor import trial
from scoreflow_lite.models import resident
from scoreflow_lite.models.hardware import Hardware
from scoreflow_lite.settings import outputs_folder

CPU = Hardware("cpu", torch.float32)


@pytest.fixture
def settings(tiny_llama, tiny_qwen, monkeypatch):
    monkeypatch.setattr(resident, "LOADED", {})
    return Settings.create(generator=tiny_llama, executor=tiny_qwen, reply_tokens=8, device="cpu")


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
    for wanted in ("tokens a second", "the loss fell", "peak memory:", "the course:", settings.executor):
        assert wanted in block


def test_the_expected_times_follow_the_settings():
    def course(**options):
        seconds = {"sampling": 6, "reference": 12, "update": 30, "call": 1000}
        settings = Settings.create(n_train=4, n_validation=5, n_test=6, warm_start_steps=2, epochs=2, **options)
        return doctor.expected_times(seconds, settings)["the course"]

    def of_a_run(seconds):
        return f"roughly {doctor.duration(doctor.STARTING_SECONDS + doctor.RUNS_IN_THE_COURSE * seconds)}"

    assert course(iterations=1) == course(iterations=1, profile="gpu") == of_a_run(20 * 6 + 4 * 12 + 10 * 30)
    assert course(iterations=3) == of_a_run(38 * 6 + 12 * 12 + 26 * 30)
    assert "hours" in course(iterations=1, recorded=False)  # only now do the calls count


@pytest.mark.parametrize("learns", [True, False])
def test_full_takes_local_models_through_every_path(settings, learns, monkeypatch):
    plant_table(monkeypatch, programs_win)
    monkeypatch.setattr(trial, "SHORT_RUN", trial.SHORT_RUN | dict(n_train=4, n_validation=2, warm_start_steps=1))
    if not learns:
        monkeypatch.setitem(trial.SHORT_RUN, "learning_rate", 1e-12)
    models = ["--generator", settings.generator, "--executor", settings.executor]
    assert main(["doctor", "--full", "--device", "cpu", "--reply-tokens", "8", *models]) == (0 if learns else 1)
    saved = json.loads((outputs_folder() / "doctor.json").read_text())
    assert "checkpointing" in saved["report"]["largest pass"] and "GB" in saved["report"]["pass memory"]
    assert ("resumed once" in saved["report"].get("short run", "")) == learns
    assert any("does not learn" in remark for remark in saved["remarks"]) != learns


def test_it_fails_when_training_does_nothing(settings, monkeypatch, capsys):
    monkeypatch.setattr(trial, "train", lambda *args: None)
    assert not doctor.doctor(settings)
    assert "Fix: Training does not work" in capsys.readouterr().out


def test_it_fails_when_the_executor_overflows_as_float16_can(settings, capsys):
    executor = resident.frozen_model(settings.executor, "cpu", "auto")
    executor.network.model.norm.weight.data.fill_(torch.inf)
    assert not doctor.doctor(settings)
    block = capsys.readouterr().out.split("```")[1]
    assert "Fix: The model's output is not finite" in block and "the loss fell" in block
