"""What each command of the command line does and prints. Each takes the parsed arguments, and the settings given."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import scoreflow_lite as api

from . import commands, storage
from .errors import ScoreFlowError
from .progress import say
from .reports import dry_run, inspection, sweeps
from .reports.inspection import describe_run
from .reports.tables import Table
from .tasks.files import SUFFIXES
from .tasks.loading import load_questions, prepare, tasks_to_evaluate

Options = dict[str, Any]


def course(args: Namespace, options: Options) -> None:
    from .course import export_lessons, run_course

    if args.export:
        written = export_lessons(os.path.expanduser(args.export), args.lessons, options)
        say(f"Wrote a handout of {', '.join(path.name for path in written)} to {args.export}.")
    else:
        say(f"Results and figures: {run_course(args.lessons, options)}")


def grade(args: Namespace, options: Options) -> None:
    from .course.homework import mark_folder

    say(f"The points are in {mark_folder(args.folder, args.out, args.handout).as_posix()}.")


def doctor(args: Namespace, options: Options) -> int:
    from .doctor import doctor

    return 0 if doctor(api.Settings.create(**options), args.full) else 1


def room(args: Namespace, options: Options) -> None:
    say(dry_run.of_room(*prepare(None, options)) if args.dry_run else repr(api.room(**options)))


def optimize(args: Namespace, options: Options) -> None:
    if args.dry_run:
        say(dry_run.of_runs([commands.plan(args.method, None, options)]))
    else:
        say(describe_run(commands.optimize(args.method, again=args.again, **options)))


def sweep(args: Namespace, options: Options) -> None:
    if args.dry_run:
        say(dry_run.of_runs([commands.plan(each, None, its) for each, its in commands.grid(args.method, options)]))
        return
    finished = commands.sweep(args.method, again=args.again, **options)
    say(f"\n{sweeps.summary_table(finished)}\n")
    from .course.plots.comparisons import sweep_figures  # last, since matplotlib is slow to import

    say(sweeps.save(finished, sweep_figures(finished), options.get("out")))


def evaluate(args: Namespace, options: Options) -> None:
    if not args.dry_run:
        say(describe_run(commands.evaluate(args.workflow, again=args.again, **options)))
    elif commands.is_run_folder(args.workflow):  # its commonest workflow stands for all that it writes
        run = api.open_run(args.workflow)
        workflows = [row["workflow"] for row in run.results]
        say(dry_run.of_evaluate(max(workflows, key=workflows.count), *commands.plan_transfer(run, options)))
    else:
        settings, tasks = prepare(None, options)
        say(dry_run.of_evaluate(args.workflow, settings, tasks_to_evaluate(tasks, settings)))


def solve(args: Namespace, options: Options) -> None:
    names_a_file = args.asked.lower().removesuffix(".gz").endswith(SUFFIXES)
    if not (names_a_file and (" " not in args.asked or os.path.isfile(args.asked))):
        solution = api.solve(args.run, args.asked, family=args.family, **options)
        steps = [inspection.part(s.operator, s.result) for s in solution.trace.steps if s.line or s.calls]
        say("\n\n".join([solution.workflow, *steps, f"Answer: {solution.answer}"]))
        return
    if (out := options.pop("out", None)) and os.path.lexists(os.path.expanduser(out)):
        raise ScoreFlowError(f"{out} exists already. Name a new file for the answers.")
    solver = api.load(args.run, family=args.family, **options)
    questions = load_questions(args.asked, solver.scorer.settings.question)
    rows = [
        dict(id=task.id, question=task.problem, answer=found.answer, error=found.error or "", workflow=found.workflow)
        for task, found in zip(questions, solver(questions))
    ]
    say(repr(Table([{"id": row["id"], "answer": row["error"] or row["answer"]} for row in rows])))
    if out:
        storage.write_bytes(Path(os.path.expanduser(out)), Table(rows).csv().encode("utf-8-sig"))
        say(f"The questions, answers and workflows are in {out}.")


def compare(args: Namespace, options: Options) -> None:
    say(repr(api.compare(args.runs, common=args.common)))


def inspect(args: Namespace, options: Options) -> None:
    if args.task_id:
        say(inspection.describe_task(api.open_run(args.run), args.task_id))
    else:
        say(f"Open {inspection.inspect(args.run, args.out).path.as_posix()} in a browser.")


def export(args: Namespace, options: Options) -> None:
    say(f"Wrote {', '.join(path.name for path in api.export(args.run, args.folder))} to {args.folder}.")
    say(f"To use it in Python: scoreflow_lite.load({args.folder!r})(question).answer")
