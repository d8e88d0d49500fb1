"""The command line. Every setting is a flag of every command that takes settings, and --help shows the main ones."""

import argparse
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import Field
from typing import Any

from .errors import ScoreFlowError
from .progress import printable, say
from .settings import SPECS, Settings, suggest

# What each does, and an example of its arguments.
COMMANDS = {
    "course": ("run lessons through papermill, and gather their results in one page", "4 5 --profile smoke"),
    "grade": ("check the exercises that a class handed in, and write the points to a CSV file", "handed_in"),
    "doctor": ("try the profile's models on this machine, and report their speed and memory", "--profile cpu"),
    "room": ("say whether training a generator will pay on your tasks", "--tasks my_tasks.csv"),
    "optimize": ("run a method, and score the result on the test split", "scoreflow --tasks my_tasks.csv --out mine"),
    "sweep": ("optimize for every combination of the values", "scoreflow --score-table --seed 0,1,2 --beta 0.1,0.5"),
    "evaluate": ("score a workflow, or a finished run on other tasks or another executor", "cot --tasks my_tasks.csv"),
    "solve": ("answer a question, or a file of them, with a run or an export", 'starter "What is 17 times 24?"'),
    "compare": ("compare finished runs, task by task, with their costs", "outputs/cot outputs/mine"),
    "inspect": ("write a page that shows why each task of a run got its grade, or print one task", "outputs/mine"),
    "export": ("write a run's adapter, prompt and pairs, or its workflow, for use elsewhere", "outputs/mine exported"),
    "settings": ("list every setting, with its default", "--profile gpu"),
}
# The commands that take settings, and the ones that their --help shows.
SHOWN = {
    "course": "profile seed out executor base_url".split(),
    "doctor": "profile generator executor base_url device".split(),
    "room": "profile tasks kind n_train repeats executor base_url score_table instruction".split(),
    "optimize": "profile tasks seed out executor base_url score_table objective iterations budget instruction".split(),
    "sweep": "profile tasks seed out executor base_url score_table objective loss".split(),
    "evaluate": "profile tasks split seed out executor base_url".split(),
    "solve": "executor base_url device".split(),
    "settings": ["profile", "tasks"],
}
METHOD = "scoreflow, aflow, judgeflow, adas, router, random, fixed, or your own FILE.py:NAME"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scoreflow-lite", description="Learn ScoreFlow by running it.", allow_abbrev=False)
    choices = parser.add_subparsers(dest="command", required=True)
    commands, raw = {}, argparse.RawDescriptionHelpFormatter
    for name, (text, example) in COMMANDS.items():
        about = f"{text[0].upper()}{text[1:]}.\n\n  scoreflow-lite {name} {example}"
        commands[name] = choices.add_parser(name, help=text, description=about, formatter_class=raw, allow_abbrev=False)

    def add(names: str, argument: str, text: str, **how: Any) -> None:
        for name in names.split():
            commands[name].add_argument(argument, help=text, **how)

    add("course", "lessons", "a number or a name; by default all", nargs="*", metavar="LESSON")
    add("course", "--export", "write a handout there, without solutions", metavar="FOLDER")
    add("doctor", "--full", "also try a short run, and save the report", action="store_true")
    add("grade", "folder", "every notebook in it and below it is graded", metavar="FOLDER")
    add("grade inspect", "--out", "the file to write; by default it goes into the folder", metavar="FILE")
    add("grade", "--handout", "mark the exercises of this handout, with its checkers", metavar="FOLDER")
    add("evaluate", "workflow", "a .py file, a baseline such as cot, or a run", metavar="WORKFLOW")
    add("optimize sweep", "method", METHOD, metavar="METHOD")
    add("room optimize sweep evaluate", "--dry-run", "show the tasks and the cost; spend nothing", action="store_true")
    add("optimize sweep evaluate", "--again", "run anew, even if it has already finished", action="store_true")
    add("inspect export", "run", "a run folder", metavar="RUN")
    add("solve", "run", "a run folder, an export, or `starter` for the generator that we trained", metavar="RUN")
    add("solve", "asked", "a question, or a file of questions", metavar="QUESTION")
    add("solve", "--family", "math, qa or code; by default the run's, or else a guess")
    add("compare", "runs", "run folders, or folders of them; the first run is the reference", nargs="+", metavar="RUN")
    add("compare", "--common", "take equal ids for equal tasks, where a run stored no more", action="store_true")
    add("inspect", "task_id", "print this task, and write no page", nargs="?", metavar="TASK_ID")
    add("export", "folder", "a new or empty folder", metavar="FOLDER")
    for name in SHOWN:
        add_settings(commands[name], name)
    return parser


def add_settings(command: argparse.ArgumentParser, name: str) -> None:
    """The defaults that it shows are the cpu profile's, since finding this machine's profile can take seconds."""
    defaults = None if name == "solve" else Settings.create(profile="cpu")
    whose = "the cpu profile's, on the starter set" if defaults else "the run's"
    group = command.add_argument_group(f"settings (the defaults are {whose})")
    command.epilog = "Every other setting is a flag too. `scoreflow-lite settings` lists them."
    for spec in SPECS.values():
        text = meaning(spec, defaults).replace("%", "%%") if spec.name in SHOWN[name] else argparse.SUPPRESS
        if (name, spec.name) == ("solve", "out"):
            text = "for a file of questions, a new CSV file for the answers"
        how: Any = dict(metavar="BOOL", nargs="?", const="true") if spec.type is bool else dict(metavar="X")
        group.add_argument(flag(spec.name), help=text, action="append" if spec.default == () else "store", **how)


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def meaning(spec: Field[Any], defaults: Settings | None) -> str:
    text, choices = spec.metadata["help"], spec.metadata["choices"]
    text += f": {', '.join(choices)}" if choices else ""
    default = getattr(defaults, spec.name, None)
    shown = str(default).lower() if isinstance(default, bool) else default
    return str(text) if default in (None, ()) or spec.name == "profile" else f"{text} (default: {shown})"


def list_settings(defaults: Settings) -> str:
    lines = [f"The settings, with the defaults of the profile {defaults.profile} on the tasks '{defaults.tasks}':"]
    for spec in SPECS.values():
        line = f"  {flag(spec.name):<24} {meaning(spec, defaults)}"
        lines.append(textwrap.fill(line, 100, subsequent_indent=" " * 27, break_on_hyphens=False))
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        parser.error(
            printable(f"unknown argument {unknown[0]}.{suggest(unknown[0], list(map(flag, [*SPECS, 'dry_run'])))}")
        )
    options = {name: value for name, value in vars(args).items() if name in SPECS and value is not None}
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows console cannot show all that a model writes
    try:
        if args.command == "settings":
            say(list_settings(Settings.create(**options)))
            return 0
        from . import terminal

        return getattr(terminal, args.command)(args, options) or 0
    except ScoreFlowError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Finished calls and iterations are saved; the same command goes on.", file=sys.stderr)
        return 130
