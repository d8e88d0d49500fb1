"""Settings: conversion, checks and profiles."""

import subprocess
from dataclasses import asdict, replace
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, Settings, evaluate
from scoreflow_lite.errors import RunStopped
from scoreflow_lite.profiles import GRANITE, OBJECTIVES, PROFILES, cuda_works, detect_profile
from scoreflow_lite.settings import outputs_folder, resolve


def test_text_from_flags_and_papermill_is_converted():
    settings = Settings.create(
        quantize="false", k="6", beta="1e-2", n_test="none", tasks=["a.csv", Path("b.csv")], extra_body={"top_k": 5}
    )
    assert (settings.quantize, settings.k, settings.beta, settings.n_test) == (False, 6, 0.01, None)
    assert (settings.tasks, settings.extra_body) == ("a.csv,b.csv", '{"top_k": 5}')


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeat": 2}, "Did you mean 'repeats'"),
        ({"k": 1}, "k must be a whole number, 2 or more"),
        ({"k": 2.5}, "k must be"),
        ({"seed": True}, "seed must be"),
        ({"beta": "nan"}, "beta must be"),
        ({"seed": 10**400}, "seed must be"),
        ({"grammar": "maybe"}, "true or false"),
        ({"objective": "kto"}, "one of score_dpo, dpo"),
        ({"profile": "laptop"}, "one of smoke, cpu"),
        ({"tasks": ""}, "tasks must be text"),
        ({"max_dollars": 1}, "needs price_in"),
        ({"extra_body": "[1]"}, "JSON object"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ScoreFlowError, match=message):
        Settings.create(**options)


@pytest.mark.parametrize(("name", "variable"), [("base_url", "OPENAI"), ("optimizer_base_url", "OPTIMIZER")])
def test_a_key_in_a_url_is_refused_without_being_repeated(name, variable):
    with pytest.raises(ScoreFlowError, match=f"{variable}_API_KEY") as caught:
        Settings(**{name: "http://me:sk-made-up@127.0.0.1/v1"})
    assert "sk-made-up" not in str(caught.value)


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_gives_defaults_that_options_override(profile):
    given = {"profile": profile, "k": 5, "tasks": "mine.csv"}
    settings, expected = Settings.create(repeats=None, **given), PROFILES[profile] | given
    assert settings.values(expected) == expected and set(settings.given) == set(given)
    assert Settings.create(profile="cpu") == Settings()


def test_changing_settings_keeps_what_was_unset():
    settings = Settings.create(n_train="none")
    assert settings.profile == "smoke"  # from SCOREFLOW_PROFILE
    assert asdict(settings.changed(seed=4, k=None)) == asdict(settings) | {"seed": 4}
    with pytest.raises(ScoreFlowError, match="only chooses defaults"):
        settings.changed(profile="cpu")


def test_folders_may_start_with_a_tilde():
    settings = Settings(out="~/run", cache="~/calls")
    assert (Path(settings.out), Path(settings.cache)) == (Path.home() / "run", Path.home() / "calls")


@pytest.mark.parametrize(
    ("megabytes", "status", "profile"),
    [("8192\n", 0, "gpu"), ("8192\n", 1, "cpu"), ("4096\n", 0, "cpu"), ("No devices", 0, "cpu")],
)
def test_the_gpu_profile_needs_a_card_on_which_torch_really_computes(megabytes, status, profile, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=megabytes, returncode=status))
    monkeypatch.setattr("scoreflow_lite.profiles.cuda_works", cuda_works.__wrapped__)
    assert detect_profile() == profile


def test_the_gpu_profile_quantizes_only_its_own_executor():
    own, other = Settings.create(profile="gpu"), Settings.create(profile="gpu", executor="mine")
    assert (own.executor, own.quantize_executor, other.quantize_executor) == (own.generator, True, False)
    replayed = own.changed(score_table=True)
    assert (replayed.executor, replayed.quantize_executor, replayed.tasks) == (GRANITE, False, "starter")


def test_outputs_is_one_folder_from_the_root_and_from_notebooks(tmp_path, monkeypatch):
    monkeypatch.delenv("SCOREFLOW_OUTPUTS")
    (tmp_path / "notebooks").mkdir()
    for start in (tmp_path, tmp_path / "notebooks"):
        monkeypatch.chdir(start)
        assert outputs_folder().resolve() == (tmp_path / "outputs").resolve()


@pytest.mark.parametrize("tasks", [None, "starter:math", "gsm8k", "mine.csv", ["starter", "gsm8k"]])
def test_the_tasks_change_no_other_default(tasks):
    settings = Settings.create(profile="cpu", tasks=tasks)
    assert settings == Settings(tasks=settings.tasks) and (settings.executor, settings.reply_tokens) == (GRANITE, 1024)


CHOICES = [
    {"tasks": "gsm8k"},
    {"objective": "ppo"},
    {"grammar": False},
    {"executor": "mine/model"},
    {"base_url": "http://127.0.0.1:8000/v1"},
    {"score_table": True},
    {"beta": Settings().beta},
    {"n_test": "none"},
]


@pytest.mark.parametrize("profile", PROFILES)
def test_changing_settings_is_the_same_as_giving_them_at_once(profile):
    for first, second in permutations(CHOICES, 2):
        changed = Settings.create(profile=profile, **first).changed(**second)
        at_once = Settings.create(profile=profile, **first, **second)
        assert (changed, changed.given) == (at_once, at_once.given), (first, second)


def test_a_given_value_stays_and_a_default_follows_the_objective():
    usual = Settings().beta
    assert Settings.create().changed(objective="ppo").beta == OBJECTIVES["ppo"]["beta"] != usual
    assert Settings.create(beta=usual).changed(objective="ppo").beta == usual
    assert replace(Settings(), beta=0.7).changed(objective="ppo").beta == 0.7


def test_stored_values_win_over_defaults_and_lose_to_what_is_given():
    settings = resolve({"k": 5}, {"profile": "smoke", "k": 6, "repeats": 7, "beta": 0.9})
    assert (settings.k, settings.repeats, settings.epochs) == (5, 7, PROFILES["smoke"]["epochs"])
    assert settings.given == ("k",) and settings.changed(objective="ppo").beta == 0.9
    assert replace(settings, seed=1).stored == settings.stored == ("profile", "repeats", "beta")


def test_a_run_resumes_with_its_stored_values_after_a_default_has_changed(tmp_path, monkeypatch):
    with ScriptedServer(lambda messages: "Answer: 1") as server:
        options = dict(tasks="starter:math", base_url=server.url, out=tmp_path / "run")
        with pytest.raises(RunStopped, match="max_calls"):
            evaluate("io", max_calls=2, **options)
        monkeypatch.setitem(PROFILES["smoke"], "executor_temperature", 0.9)
        run = evaluate("io", **options)
    assert run.summary["settings"].keys() == asdict(Settings()).keys()
    assert {body["temperature"] for body in server.requests} == {run.settings.executor_temperature} == {0.3}
    assert len(server.requests) == run.summary["n_tasks"]
