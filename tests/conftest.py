"""What the tests share: an outputs folder each, and tiny random models of real architectures."""

import signal

import pytest
from scripted import build_tiny_model

MODEL_FIXTURES = {"tiny_llama", "tiny_qwen"}
# These load their models in another process, or install the package.
SLOW_FILES = {"test_real_server", "test_released", "test_wheel"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The lessons run in order in one worker, since they share run folders. Lesson 12 shares nothing with them."""
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker(pytest.mark.xdist_group("own_tasks" if "own_tasks" in item.path.name else "lessons"))
        if item.path.suffix == ".ipynb" or item.path.stem in SLOW_FILES or MODEL_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def quick_tier(request):
    """`run.py test --quick` leaves out the slow tests, and skips any other one that starts a model or a kernel."""

    def skip(*args, **kwargs):
        pytest.skip("it needs a model or a kernel, and this is the quick tier")

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("markexpr") == "not slow":
            patch.setattr("transformers.AutoTokenizer.from_pretrained", skip)
            patch.setattr("jupyter_client.manager.AsyncKernelManager.__init__", skip)
            patch.setattr("jupyter_client.manager.KernelManager.__init__", skip)
        yield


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
