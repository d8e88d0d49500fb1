"""What the tests share: an outputs folder each, and tiny random models of real architectures."""

import signal
import sys

import pytest
from scripted import build_tiny_model

MODEL_FIXTURES = {"tiny_llama", "tiny_qwen"}
# These start models or notebooks in other processes, install the package, or run hundreds of programs.
SLOW_FILES = {"test_benchmark_data", "test_lessons", "test_marking", "test_real_server", "test_released", "test_wheel"}
SLOW_LIBRARIES = ("torch", "transformers", "trl", "peft", "jupyter_client", "papermill", "nbclient")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out whatever imports torch or starts a kernel")


class SlowImports:
    """In the quick tier, a file or a test is left out at the moment that it imports one of the slow libraries."""

    @staticmethod
    def find_spec(name, *_):
        if name in SLOW_LIBRARIES:
            pytest.skip(f"it needs {name}, and this is the quick tier", allow_module_level=True)


def pytest_configure(config):
    if config.getoption("quick"):
        config.option.markexpr = "not slow"
        sys.meta_path.insert(0, SlowImports)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The lessons run in order in one worker, since they share run folders. Lesson 12 shares nothing with them."""
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker(pytest.mark.xdist_group("own_tasks" if "own_tasks" in item.path.name else "lessons"))
        if item.path.suffix == ".ipynb" or item.path.stem in SLOW_FILES or MODEL_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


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
