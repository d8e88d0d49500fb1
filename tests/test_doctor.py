"""`doctor` really runs a profile's models, and its report names what fails."""

import json

import pytest
import torch
from scripted import plant_table, pretend, programs_win
from scripted_server import ScriptedServer

from scoreflow_lite import Settings, doctor
from scoreflow_lite.cli import main
from scoreflow_lite.models import hardware, resident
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


@pytest.fixture
def server():
    with ScriptedServer(lambda messages: "Answer: 4") as running:
        yield running


def test_the_report_is_one_block_of_measurements_even_without_the_packages_metadata(
    settings, server, monkeypatch, capsys
):
    monkeypatch.setattr(doctor, "distributions", list)
    assert doctor.doctor(settings.changed(base_url=server.url))
    block = capsys.readouterr().out.split("```")[1]
    for wanted in ("4 of 4 finished", "tokens a second", "the loss fell", "memory:", "scoreflow-lite not installed"):
        assert wanted in block


def test_it_fails_when_no_reply_finishes(settings, capsys):
    assert not doctor.doctor(settings)
    said = capsys.readouterr().out
    assert "Fix: None of the executor's 4 replies finished" in said and "Nothing to fix" not in said


def test_a_full_card_is_not_taken_for_a_broken_driver(monkeypatch, capsys):
    def full(*args, **kwargs):
        raise RuntimeError("CUDA error: out of memory")

    settings = Settings.create(profile="cpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", full)
    monkeypatch.setattr(doctor.shutil, "which", lambda name: name)
    hardware.multiplies_on.cache_clear()
    assert not doctor.doctor(settings)
    said = capsys.readouterr().out
    assert "kernel or program" in said and ".venv" not in said and "driver" not in said


@pytest.mark.parametrize("learns", [True, False])
def test_full_takes_the_generator_through_every_path(settings, server, learns, monkeypatch):
    plant_table(monkeypatch, programs_win)
    monkeypatch.setattr(doctor, "SHORT_RUN", doctor.SHORT_RUN | dict(n_train=4, n_validation=2, warm_start_steps=1))
    if not learns:
        monkeypatch.setitem(doctor.SHORT_RUN, "learning_rate", 1e-12)
    models = ["--generator", settings.generator, "--base-url", server.url]
    assert main(["doctor", "--full", "--device", "cpu", *models]) == (0 if learns else 1)
    saved = json.loads((outputs_folder() / "doctor.json").read_text())
    assert ("short run" in saved["report"]) == learns
    assert any("does not learn" in remark for remark in saved["remarks"]) != learns


def test_it_fails_when_training_does_nothing(settings, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "train", lambda *args: None)
    assert not doctor.doctor(settings)
    assert "Fix: Training does not work" in capsys.readouterr().out


def test_it_fails_when_the_executor_overflows_as_float16_can(settings, capsys):
    executor = resident.frozen_model(settings.executor, "cpu", "auto")
    executor.network.model.norm.weight.data.fill_(torch.inf)
    assert not doctor.doctor(settings)
    block = capsys.readouterr().out.split("```")[1]
    assert "Fix: The model's output is not finite" in block and "the loss fell" in block
