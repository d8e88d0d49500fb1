"""Times each command and each name of the Python interface, and writes outputs/reference/doors.json.

python studies/doors.py [--only TEXT ...] [--no-models] [--out FILE]

Each door gets a small input and one ten times as large. A command is cold in an empty outputs folder, and warm when
it is repeated there. A name is cold at its first call in a process, with its imports, and warm at its second. `silent`
is the wait for a command's first output. The server answers at once, so a door that uses it shows only our own time.
"""

import argparse
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from scripted_server import ScriptedServer  # noqa: E402

import scoreflow_lite  # noqa: E402

SIZES = (1, 10)
# At size 1: {sheet} has 100 tasks, {questions} one question, {students} three notebooks, and {n} is 9.
COMMANDS = {
    "--help": "optimize --help",
    "settings": "settings",
    "--dry-run": "optimize scoreflow --dry-run --tasks {sheet}",
    "room": "room {served} --n-train {n}",
    "room --score-table": "room --score-table --n-train {n}",
    "evaluate": "evaluate cot {served}",
    "optimize": "optimize fixed {served} --n-train {n}",
    "sweep": "sweep random --score-table --seed 0,1 --n-train {n}",
    "compare": "compare {cot} {io}",
    "inspect": "inspect {cot}",
    "export": "export {generator} {new}",
    "course --export": "course --export {new}",
    "grade": "grade {students} --out {new}.csv",
    "solve, served": "solve {cot} {questions} --base-url {url}",
    "solve": "solve starter {questions}",
}
# The set-up, which is not timed, and the call.
NAMES = {
    "Settings": ("", "api.Settings(seed=1)"),
    "Task": ("", "api.Task('t', 'math', 'What is 3 + 4?', '7')"),
    "load_tasks": ("", "api.load_tasks(sheet)"),
    "grade": ("tasks = api.load_tasks(sheet)", "[api.grade(task, 'Answer: 7') for task in tasks]"),
    "room": ("", "api.room(score_table=True, n_train=n)"),
    "evaluate": ("", "api.evaluate('cot', tasks=sheet, base_url=url)"),
    "optimize": ("", "api.optimize('fixed', tasks=sheet, base_url=url, n_train=n)"),
    "sweep": ("", "api.sweep('random', seed=[0, 1], score_table=True, n_train=n)"),
    "open_run": ("", "api.open_run(cot).results"),
    "compare": ("", "api.compare(cot, io)"),
    "inspect": ("", "api.inspect(cot)"),
    "export": ("", "api.export(generator, new)"),
    "load": ("", "api.load('starter')"),
    "solve": ("", "api.solve('starter', open(questions).read().splitlines())"),
    "a solver's question": ("solver = api.load('starter')", "solver(open(questions).read().splitlines())"),
    "score_dpo_loss": ("", "api.score_dpo_loss"),
    "ScoreDPOTrainer": ("", "api.ScoreDPOTrainer"),
}
WITH_MODELS = ("solve", "load", "a solver's question", "score_dpo_loss", "ScoreDPOTrainer")
TWICE = """
import json, sys, time
import scoreflow_lite as api
globals().update(json.loads(sys.argv[1]))
{}
seconds = []
for _ in range(2):
    started = time.perf_counter()
    {}
    seconds.append(time.perf_counter() - started)
print(json.dumps(seconds))
"""
Json = dict[str, Any]


def make_inputs(folder: Path, size: int, url: str) -> Json:
    (folder / "students").mkdir(parents=True)
    for student in range(3 * size):
        shutil.copy(ROOT / "notebooks" / "04_scoring.ipynb", folder / "students" / f"04_scoring - s{student}.ipynb")
    asked = [f"A box holds {n} pens. How many are in {n + 3} boxes?" for n in range(2, 2 + 100 * size)]
    rows = [f"{question},{n * (n + 3)}\n" for n, question in enumerate(asked, 2)]
    (folder / "sheet.csv").write_text("question,answer\n" + "".join(rows))
    (folder / "questions.txt").write_text("\n".join(asked[:size]))
    for name in ("cot", "io"):
        scoreflow_lite.evaluate(
            name, tasks=folder / "sheet.csv", base_url=url, out=folder / name, cache=folder / "cache"
        )
    paths = {path.stem: path.as_posix() for path in folder.iterdir()}
    generator = ROOT / "outputs" / "reference" / "starter" / "scoreflow-seed0"
    return paths | {"n": 9 * size, "url": url, "generator": generator.as_posix()}


def time_command(command: str, inputs: Json, outputs: Path) -> Json:
    quoted = {name: shlex.quote(str(value)) for name, value in inputs.items()}
    quoted["served"] = "--tasks {sheet} --base-url {url}".format(**quoted)
    row = {}
    for state in ("cold", "warm"):
        arguments = shlex.split(command.format(new=shlex.quote((outputs / state).as_posix()), **quoted))
        started = time.perf_counter()
        with start(["-m", "scoreflow_lite", *arguments], outputs) as process:
            assert process.stdout
            said = process.stdout.read(1)
            row[f"{state}_silent"] = time.perf_counter() - started
            said += process.stdout.read()
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{said}")
        row[state] = time.perf_counter() - started
    return row


def time_name(lines: tuple[str, str], inputs: Json, outputs: Path) -> Json:
    with start(["-c", TWICE.format(*lines), json.dumps(inputs | {"new": str(outputs / "new")})], outputs) as process:
        said = process.communicate()[0]
    if process.returncode:
        raise SystemExit(f"{lines[1]} failed:\n{said}")
    return dict(zip(("cold", "warm"), json.loads(said.splitlines()[-1])))


def start(arguments: list[str], outputs: Path) -> "subprocess.Popen[str]":
    environment = os.environ | {"SCOREFLOW_OUTPUTS": str(outputs), "SCOREFLOW_PROFILE": "cpu"}
    pipes: Json = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return subprocess.Popen([sys.executable, *arguments], env=environment, **pipes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the doors whose names hold one of these")
    parser.add_argument("--no-models", action="store_true", help="leave out the doors that need torch")
    parser.add_argument("--out", type=Path, default=ROOT / "outputs" / "reference" / "doors.json")
    args = parser.parse_args()
    doors: list[Any] = [("command", time_command, *each) for each in COMMANDS.items()]
    doors += [("name", time_name, *each) for each in NAMES.items()]
    rows = []
    with tempfile.TemporaryDirectory() as folder, ScriptedServer(lambda messages: "Answer: 10") as server:
        for size in SIZES:
            inputs = make_inputs(Path(folder, f"inputs{size}"), size, server.url)
            for number, (kind, measure, door, work) in enumerate(doors):
                if any(text in door for text in args.only) and not (args.no_models and door in WITH_MODELS):
                    seconds = measure(work, inputs, Path(folder, f"outputs{size}-{number}"))
                    rows.append(
                        {"kind": kind, "door": door, "size": size} | {k: round(s, 2) for k, s in seconds.items()}
                    )
                    print(rows[-1], flush=True)
    machine = {
        "platform": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "python": platform.python_version(),
    }
    args.out.write_text(json.dumps({"format": 1, "machine": machine, "seconds": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
