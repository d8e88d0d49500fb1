"""Tiny random models of real architectures, and a scripted executor."""

import pytest
from scripted import build_tiny_model


@pytest.fixture(autouse=True)
def own_outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("SCOREFLOW_OUTPUTS", str(tmp_path / "outputs"))
    monkeypatch.setenv("SCOREFLOW_PROFILE", "smoke")


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    return build_tiny_model("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def tiny_qwen(tmp_path_factory):
    return build_tiny_model("qwen2", tmp_path_factory.mktemp("qwen"))
