"""What each command of the command line does and prints. Each takes the parsed arguments, and the settings given."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from . import commands, runs, solver, storage
from .errors import ScoreFlowError
from .progress import say
from .reports import comparison, dry_run, inspection, sweeps
from .reports.tables import Table, describe_run
from .runs import exporting
from .settings import Settings, outputs_folder
from .tasks.files import SUFFIXES
from .tasks.loading import load_questions, prepare, tasks_to_evaluate

Options = dict[str, Any]


def course(args: Namespace, options: Options) -> None:
    from .course import export_lessons, run_course

    if args.export:
        written = export_lessons(os.path.expanduser(args.export), args.lessons, options)
        say(f"Wrote {', '.join(path.name for path in written)} and README.md to {args.export}.")
    else:
        say(f"Results and figures: {run_course(args.lessons, options)}")


def grade(args: Namespace, options: Options) -> None:
    from .course.homework import mark_folder

    say(f"The points are in {mark_folder(args.folder, args.out).as_posix()}.")


def doctor(args: Namespace, options: Options) -> int:
    from .doctor.report import doctor

    return 0 if doctor(Settings.create(**options), args.full) else 1


def room(args: Namespace, options: Options) -> None:
    from .reports.advice import room

    say(dry_run.preview_room(*prepare(None, options)) if args.dry_run else repr(room(**options)))


def optimize(args: Namespace, options: Options) -> None:
    if args.dry_run:
        method, settings, tasks = commands.plan(args.method, None, options, args.again)
        say(dry_run.preview_optimize(method.name, settings, tasks))
        return
    run = commands.optimize(args.method, again=args.again, **options)
    say(describe_run(run))


def sweep(args: Namespace, options: Options) -> None:
    if args.dry_run:
        planned = [commands.plan(each, None, chosen, args.again) for each, chosen in sweeps.grid(args.method, options)]
        say(dry_run.preview_sweep([(method.name, settings, tasks) for method, settings, tasks in planned]))
        return
    from .course.plots.comparisons import sweep_figures

    finished = commands.sweep(args.method, again=args.again, **options)
    name = storage.fingerprint([run.folder.name for run in finished])[:8]
    folder = Path(os.path.expanduser(options.get("out") or outputs_folder() / "sweeps" / name))
    say(f"\n{sweeps.summary_table(finished)}\n")
    files = {"sweep.csv": sweeps.numbers_table(finished).csv().encode("utf-8-sig")} | sweep_figures(finished)
    names = sweeps.save(folder, files)
    say(f"Wrote {', '.join(names)} to {folder.as_posix()}.")
    if kept := [name for name in files if name not in names]:
        say(f"Left as you edited them: {', '.join(kept)}.")


def evaluate(args: Namespace, options: Options) -> None:
    if not args.dry_run:
        say(describe_run(commands.evaluate(args.workflow, again=args.again, **options)))
    elif commands.is_run_folder(args.workflow):  # its commonest workflow stands for all that it writes
        run = runs.open_run(args.workflow)
        workflows = [row["workflow"] for row in run.results]
        say(dry_run.preview_evaluate(max(workflows, key=workflows.count), *commands.plan_transfer(run, options)))
    else:
        settings, tasks = commands.prepare_run(None, options, args.again)
        say(dry_run.preview_evaluate(args.workflow, settings, tasks_to_evaluate(tasks, settings)))


def solve(args: Namespace, options: Options) -> None:
    names_a_file = args.asked.lower().removesuffix(".gz").endswith(SUFFIXES)
    if not (names_a_file and (" " not in args.asked or os.path.isfile(args.asked))):
        solution = solver.solve(args.run, args.asked, family=args.family, **options)
        steps = [
            inspection.part(step.operator, step.result) for step in solution.trace.steps if step.line or step.calls
        ]
        say("\n\n".join([solution.workflow, *steps, f"Answer: {solution.answer}"]))
        return
    out = options.pop("out", None)
    if out and os.path.lexists(os.path.expanduser(out)):
        raise ScoreFlowError(f"{out} exists already. Name a new file for the answers.")
    questions = load_questions(args.asked, options.pop("question", None))
    solutions = solver.solve(args.run, questions, family=args.family, **options)
    rows = [
        {
            "id": task.id,
            "question": task.problem,
            "answer": s.answer,
            "error": s.error or "",
            "workflow": s.workflow,
        }
        for task, s in zip(questions, solutions)
    ]
    say(repr(Table([{"id": row["id"], "answer": row["error"] or row["answer"]} for row in rows])))
    if out:
        storage.write_bytes(Path(os.path.expanduser(out)), Table(rows).csv().encode("utf-8-sig"))
        say(f"The questions, answers and workflows are in {out}.")


def compare(args: Namespace, options: Options) -> None:
    say(repr(comparison.compare([runs.open_run(folder) for folder in args.runs], common=args.common)))


def inspect(args: Namespace, options: Options) -> None:
    run = runs.open_run(args.run)
    if args.task_id:
        say(inspection.describe_task(run, args.task_id))
    else:
        say(f"Open {inspection.inspect(run).path.as_posix()} in a browser.")


def export(args: Namespace, options: Options) -> None:
    say(f"Wrote {', '.join(path.name for path in exporting.export(args.run, args.folder))} to {args.folder}.")
    say(f"To use it in Python: scoreflow_lite.load({args.folder!r})(question).answer")
