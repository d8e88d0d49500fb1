"""run.py, with the commands that it would start recorded instead, and the files that it installs from."""

import ast
import importlib.util
import shutil
import sys
import tomllib
from contextlib import nullcontext
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


@pytest.fixture
def script(tmp_path):
    """A copy of run.py in a checkout of its own."""
    for name in ("run.py", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    spec = importlib.util.spec_from_file_location("run", tmp_path / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def run(script):
    """Calls main, and returns the commands started. `run.failing` names the modules that fail."""

    def call(command, cwd=None, **variables):
        started.append(" ".join(command[2:]))
        run.variables = variables
        if command[2] == "venv":
            Path(script.venv_python()).parent.mkdir(parents=True)
            Path(script.venv_python()).touch()
        return int(command[2] in run.failing)

    def run(*arguments):
        started.clear()
        run.status = script.main(list(arguments))
        return list(started)

    started, run.failing = [], ()
    script.call, script.output_of = call, lambda command: "" if Path(command[0]).exists() else None
    return run


def programs(commands):
    return [command.split()[0] for command in commands]


def test_it_parses_on_old_pythons_and_imports_only_the_standard_library():
    nodes = list(ast.walk(ast.parse((ROOT / "run.py").read_text(encoding="utf-8"), feature_version=(3, 4))))
    assert not any(isinstance(node, ast.JoinedStr) for node in nodes)
    assert {
        name.name for node in nodes if isinstance(node, ast.Import) for name in node.names
    } <= sys.stdlib_module_names


@pytest.mark.parametrize(
    ("python", "message"),
    [
        (((3, 9, 1), "Linux", "x86_64", 64), "this is 3.9"),
        (((3, 99), "Linux", "x86_64", 64), "this is 3.99"),
        (((3, 12), "Windows", "win32", 32), "64-bit"),
        (((3, 12), "Darwin", "x86_64", 64), "arm64 Python"),
        (((3, 12), "Darwin", "arm64", 64, "13.6"), "macOS 14"),
        (((3, 12), "FreeBSD", "amd64", 64), "FreeBSD"),
    ],
)
def test_an_unsupported_python_is_told_why(script, python, message):
    assert message in script.unsupported(*python)


@pytest.mark.parametrize("platform", [("Linux", "aarch64"), ("Darwin", "arm64"), ("Windows", "AMD64")])
def test_the_three_platforms_are_accepted(script, platform):
    assert script.unsupported((3, 11, 7), *platform, 64) is None


def test_it_installs_once_and_again_when_the_requirements_change(run, tmp_path):
    assert programs(run()) == ["venv", "pip", "uv", "pip", "scoreflow_lite"]
    assert programs(run()) == ["scoreflow_lite"]
    (tmp_path / "requirements.txt").write_text("torch==9")
    assert programs(run()) == ["pip", "uv", "pip", "scoreflow_lite"]


def test_a_failed_install_is_taken_up_again(run):
    run.failing = ["pip"]
    with pytest.raises(SystemExit, match="pip failed"):
        run()
    run.failing = []
    assert programs(run()) == ["pip", "uv", "pip", "scoreflow_lite"]


def test_a_venv_without_its_python_is_made_again(script, run):
    run()
    Path(script.venv_python()).unlink()
    assert programs(run()) == ["venv", "pip", "uv", "pip", "scoreflow_lite"]


@pytest.mark.parametrize(
    ("card", "backend"), [("8.6\r\n", "auto"), ("6.1\n", "cu126"), ("[N/A]", "auto"), (None, "cpu")]
)
def test_uv_chooses_the_build_of_torch_only_for_a_card_that_it_chooses_well_for(script, run, card, backend):
    script.output_of = lambda command: card if command[0] == "nvidia-smi" else None
    assert f"--torch-backend={backend} -r" in run()[2]


@pytest.mark.parametrize(
    ("length", "long_paths", "installs"), [(60, "0x0", True), (61, "0x0", False), (61, "0x1", True)]
)
def test_on_windows_a_path_too_long_for_torch_is_told_before_anything_is_installed(
    script, run, monkeypatch, length, long_paths, installs
):
    monkeypatch.setattr(script.platform, "system", lambda: "Windows")
    script.ROOT = "C:\\" + "x" * (length - 3)
    script.output_of = lambda command: f"LongPathsEnabled  REG_DWORD  {long_paths}" if command[0] == "reg" else None
    with nullcontext() if installs else pytest.raises(SystemExit, match="61 characters.*Move the project"):
        script.set_up()
    assert Path(script.VENV).exists() == installs


def test_without_the_index_of_pytorch_pip_installs_and_says_so(run, capsys):
    run.failing = ["uv"]
    commands = run()
    assert programs(commands) == ["venv", "pip", "uv", "pip", "pip", "scoreflow_lite"] and " -r " in commands[3]
    assert "may not suit your GPU" in capsys.readouterr().out


def test_commands_pass_through_and_course_is_the_default(run):
    assert run("--help") == []
    run()
    assert run("8", "--profile", "smoke") == ["scoreflow_lite course 8 --profile smoke"]
    assert run("optimize", "aflow") == ["scoreflow_lite optimize aflow"]
    assert programs(run("lab")) == ["jupyterlab"]


def test_lab_opens_what_is_named_from_where_it_was_typed(run, tmp_path, tmp_path_factory, monkeypatch):
    run()
    assert run("lab", "--no-browser")[0].endswith("00_start_here.ipynb --no-browser")
    for start in (tmp_path, tmp_path_factory.mktemp("elsewhere")):
        (start / "handout").mkdir()
        monkeypatch.chdir(start)
        root = tmp_path if start == tmp_path else start / "handout"
        assert run("lab", "handout") == [f"jupyterlab --ServerApp.root_dir={root} {start / 'handout'}"]
    with pytest.raises(SystemExit, match="no notebook or folder"):
        run("lab", "misspelt")


def test_test_runs_every_check_and_stops_at_a_failure(run):
    run()
    commands = run("test", "-k", "pairs")
    assert programs(commands) == ["ruff", "ruff", "mypy", "pytest"] and run.status == 0
    assert "--nbval-lax" in commands[-1] and commands[-1].endswith("-k pairs")
    assert run.variables["SCOREFLOW_PROFILE"] == "smoke" and not Path(run.variables["SCOREFLOW_OUTPUTS"]).exists()
    run.failing = ["mypy"]
    assert programs(run("test"))[-1] == "mypy" and run.status == 1


def test_the_quick_tier_leaves_out_the_lessons_and_the_slow_tests(run):
    run()
    assert run("test", "--quick")[-1] == "pytest --quick -n 2 --dist loadgroup"
    assert run("test", "-k", "pairs", "--quick")[-1] == "pytest --quick -k pairs"


def test_a_child_prefers_the_venvs_kernel_and_its_status_comes_back(script):
    assert script.call([sys.executable, "-c", "import os; exit(2 + int(os.environ['JUPYTER_PREFER_ENV_PATH']))"]) == 3


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert pins[requirement.name] in requirement.specifier
