"""Settings: conversion, checks and profiles."""

import subprocess
from dataclasses import asdict, replace
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, Settings, evaluate
from scoreflow_lite.profiles import GRANITE, OBJECTIVES, PROFILES, detect_profile
from scoreflow_lite.settings import outputs_folder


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
    assert Settings(repeats=None, **given) == settings and Settings() == Settings.create()


def test_changing_settings_keeps_what_was_unset():
    settings = Settings.create(n_train="none")
    assert settings.profile == "smoke"  # from SCOREFLOW_PROFILE
    assert asdict(settings.changed(seed=4, k=None)) == asdict(settings) | {"seed": 4}
    assert settings.changed(profile="cpu") == Settings(profile="cpu", n_train="none")


def test_folders_may_start_with_a_tilde(monkeypatch):
    monkeypatch.setenv("SCOREFLOW_OUTPUTS", "~/course")
    assert outputs_folder() == Path.home() / "course"
    settings = Settings(out="~/run", cache="~/calls")
    assert (Path(settings.out), Path(settings.cache)) == (Path.home() / "run", Path.home() / "calls")


@pytest.mark.parametrize(
    ("megabytes", "status", "profile"),
    [("8192\n", 0, "gpu"), ("8192\n", 1, "cpu"), ("4096\n", 0, "cpu"), ("No devices", 0, "cpu")],
)
def test_the_gpu_profile_needs_a_card_on_which_torch_really_computes(megabytes, status, profile, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=megabytes, returncode=status))
    assert detect_profile.__wrapped__() == profile and detect_profile.__wrapped__("cpu") == "cpu"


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
    assert asdict(settings) == asdict(Settings(profile="cpu")) | {"tasks": settings.tasks}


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
    settings = Settings(given=(), stored=("k", "repeats", "beta"), k=6, repeats=7, beta=0.9).changed(k=5)
    assert (settings.k, settings.repeats, settings.epochs) == (5, 7, PROFILES["smoke"]["epochs"])
    assert settings.given == {"k"} and settings.changed(objective="ppo").beta == 0.9
    assert replace(settings, seed=1).stored == settings.stored == {"repeats", "beta"}
    with pytest.raises(ScoreFlowError, match="only chooses defaults"):
        settings.changed(profile="cpu")


def test_the_cpu_device_takes_no_models_of_a_gpu_that_was_only_detected(monkeypatch):
    monkeypatch.delenv("SCOREFLOW_PROFILE")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout="8192", returncode=0))
    monkeypatch.setattr("scoreflow_lite.settings.detect_profile", detect_profile.__wrapped__)
    assert Settings().profile == Settings(profile="gpu", device="cpu").profile == "gpu"
    assert Settings(device="cpu") == Settings().changed(device="cpu") == Settings(profile="cpu", device="cpu")


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_gpu_profiles_rate_is_for_its_own_generator(objective):
    on_cpu = Settings(profile="cpu", objective=objective)
    assert on_cpu.changed(profile="gpu", generator=on_cpu.generator).learning_rate == on_cpu.learning_rate


def test_a_folder_lends_no_setting_to_the_command_that_names_it(tmp_path):
    with ScriptedServer(lambda messages: "Answer: 1") as server:
        options = dict(tasks="starter:math", base_url=server.url, out=tmp_path / "run", split="test")
        assert evaluate("io", profile="smoke", **options).summary["n_tasks"] == 3
        with pytest.raises(ScoreFlowError, match="n_test was 3, not 312"):
            evaluate("io", profile="cpu", **options)
        assert evaluate("io", profile="cpu", n_test=9, again=True, **options).settings.n_train == 96
