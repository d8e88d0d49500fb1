"""The command line, and what importing the package costs."""

import ast
import importlib.util
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from scripted_server import ScriptedServer

import scoreflow_lite
from scoreflow_lite.cli import COMMANDS, SHOWN, build_parser, main

PACKAGE = Path(scoreflow_lite.__file__).parent
# A module imports from its own line and from those below.
LAYERS = [
    "__init__ __main__ cli terminal course doctor",
    "commands reports",
    "solver",
    "runs",
    "rivals trl_trainer",
    "warm_start",
    "scoreflow generator train",
    "processes",
    "scoring stats ideas",
    "workflows",
    "tasks grading executors",
    "models",
    "sandbox settings profiles score_tables storage progress errors pairs loss",
]


def imports():
    """(the part of the package that imports, the full name that it imports), inside functions too."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[1], alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((parts[1], f"{module}.{alias.name}") for alias in node.names)


def test_imports_run_downwards():
    depth = {name: place for place, names in enumerate(LAYERS) for name in names.split()}
    inner = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("scoreflow_lite.")}
    assert ("commands", "scoring") in inner
    assert not {part for pair in inner for part in pair} - set(depth), "give each new module its place in LAYERS"
    assert not [(part, target) for part, target in inner if depth[target] < depth[part]]


def test_only_the_command_line_imports_the_course():
    assert {part for part, name in imports() if name.startswith("scoreflow_lite.course")} == {"course", "terminal"}


def test_only_the_trainer_for_trls_users_imports_trl():
    assert {part for part, name in imports() if name.split(".")[0] == "trl"} == {"trl_trainer"}


def test_help_and_scoring_on_a_server_never_import_torch(tmp_path):
    program = """
import contextlib, sys
from scoreflow_lite import grade, load_tasks
from scoreflow_lite.cli import main
with contextlib.suppress(SystemExit):
    main(["optimize", "--help"])
assert main(["evaluate", "cot", "--base-url", sys.argv[1], "--out", sys.argv[2]]) == 0
assert main(["solve", sys.argv[2], "What is 3 + 4?"]) == 0
assert not {"torch", "transformers"} & set(sys.modules)
"""
    with ScriptedServer(lambda messages: "Answer: 7") as server:
        done = subprocess.run(
            [sys.executable, "-c", program, server.url, tmp_path / "run"], capture_output=True, text=True
        )
    assert (done.returncode, done.stderr) == (0, "")
    assert "--iterations" in done.stdout and "on 9 tasks" in done.stdout and done.stdout.endswith("Answer: 7\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("evalute cot", "invalid choice"),
        ("evaluate cot --repeat 2", "Did you mean '--repeats'"),
        ("evaluate cott", "Did you mean 'cot'"),
        ("evaluate missing.py", "neither a baseline nor a file"),
        ("evaluate .", "neither a baseline nor a file"),
        ("evaluate cot --tasks missing.csv", "neither a file"),
        ("evaluate cot --seed=-1", "seed must be"),
        ("evaluate cot --quantize perhaps", "true or false"),
        ("evaluate cot --base-url localhost", "base_url must look like"),
        ("evaluate cot --operators custm", "Did you mean 'custom'"),
        ("evaluate cot --out file", "as a run folder"),
        ("evaluate cot --cache file", "Cannot use the cache"),
        ("evaluate cot --max-calls 0", "Stopped at max_calls"),
        ("optimize magic", "Choose from scoreflow"),
        ("solve nowhere why?", "not a run folder"),
        ("solve broken why?", "Cannot read"),
    ],
)
def test_a_mistake_exits_with_a_message(command, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").write_text("mine")
    Path("broken").mkdir()
    Path("broken", "summary.json").write_text('{"format": 1, "meth')
    with pytest.raises(SystemExit) as caught:
        sys.exit(main(command.split()))
    assert caught.value.code in (1, 2) and message in capsys.readouterr().err


def test_the_module_is_the_same_program():
    done = subprocess.run(
        [sys.executable, "-m", "scoreflow_lite", "evaluate", "io", "--k", "x"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "Error: k must be a whole number, 2 or more, not 'x'.\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_help_fits_a_screen_and_its_example_parses(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = capsys.readouterr().out
    assert len(shown.splitlines()) <= 36 and COMMANDS[command][1] in shown and "--lora-rank" not in shown
    assert ("scoreflow-lite settings` lists" in shown) == (command in SHOWN)
    assert build_parser().parse_args([command, *shlex.split(COMMANDS[command][1])]).command == command


def test_a_setting_that_help_leaves_out_is_listed_and_works(capsys):
    assert build_parser().parse_args(["optimize", "scoreflow", "--lora-rank", "4"]).lora_rank == "4"
    assert main(["settings", "--profile", "paper"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert all(f"--{spec.name.replace('_', '-')} " in shown for spec in fields(scoreflow_lite.Settings))
    assert "(default: gpt-4o-mini)" in shown
