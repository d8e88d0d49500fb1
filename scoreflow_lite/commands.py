"""`optimize`, `sweep`, `evaluate`, `solve` and `transfer`: from settings to a finished run folder, and back."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from . import processes, storage
from .errors import ScoreFlowError
from .executors.executor import open_executor
from .grading import find_answer
from .progress import say
from .rivals.baselines import BASELINES
from .rivals.user_workflow import read_workflow
from .runs.folder import Run, open_run
from .runs.identity import settings_to_resume
from .runs.methods import Method, find_method
from .runs.own_code import OWN_FUNCTIONS, Function, name_of
from .runs.record import recording
from .runs.sweeps import grid, label
from .scoring import Grader, Scored, Scorer, family_of, open_scorer
from .scoring.validation import Policy, always
from .settings import Settings
from .stats import paired_interval
from .tasks import FAMILIES, Task, split_tasks
from .tasks.loading import GIVEN_IN_PYTHON, is_task_list, prepare, tasks_to_evaluate
from .workflows.operators import OPERATORS, Operator
from .workflows.runner import Trace, run_workflows

NOT_SETTINGS = ("grader", "extra_operators", "again")


@dataclass(frozen=True)
class Solution:
    workflow: str
    answer: str
    trace: Trace


def optimize(
    method: str | Function,
    settings: Settings | None = None,
    *,
    grader: Grader | None = None,
    extra_operators: Sequence[Operator] = (),
    again: bool = False,
    **options: Any,
) -> Run:
    """Search on train, choose on validation, then score the start and the choice on test.

    `options` are settings; `loss`, `f` and `d` may be functions. `method` is a name, or a search of your own.
    """
    search, settings, tasks = plan(method, settings, options, again)
    splits = split_tasks(tasks, settings)
    scorer = open_scorer(settings, family_of(tasks), grader, extra_operators)
    used = splits.train + splits.validation + splits.test
    with recording(search.name, scorer, used, functions=search.own, again=again) as recorder:
        if not recorder.finished:
            outcome = search.run(scorer, splits.train, splits.validation, recorder.folder)
            storage.write(recorder.folder / "history.jsonl", outcome.history)
            before = score_policy(scorer, outcome.start, splits.test, "start")
            after = score_policy(scorer, outcome.best, splits.test, "inference")
            recorder.write_results(before, "start_")
            start, end = [s.score for s in before], [s.score for s in after]
            details = {
                "start_score": fmean(start),
                "gain_interval": paired_interval(end, start, [task.group for task in splits.test]),
                "n_train": len(splits.train),
                "n_validation": len(splits.validation),
                "duplicates_dropped": splits.dropped,
            }
            recorder.conclude(after, details | outcome.details)
    return recorder.result()


def plan(
    method: str | Function, settings: Settings | None, options: dict[str, Any], again: bool = False
) -> tuple[Method, Settings, list[Task]]:
    processes.join()
    given = {name: options[name] for name in OWN_FUNCTIONS if callable(options.get(name))}
    options = options | {name: name_of(function) for name, function in given.items()}
    if "objective" in given:  # marked, so that it is never taken for one of ours
        options["objective"] = f"own:{options['objective']}"
    settings, tasks = prepare(settings or (None if again else settings_to_resume(options)), options)
    return find_method(method, settings, given), settings, tasks


def sweep(method: Any, settings: Settings | None = None, **options: Any) -> list[Run]:
    """`optimize` for every combination of the options that have several values, as a list or joined by commas.

    Finished runs are kept, so the same call resumes a sweep.
    """
    planned = grid(method, options)
    for each, chosen in planned:  # a mistake in the last run shows before the first is paid for
        plan(each, settings, {name: value for name, value in chosen.items() if name not in NOT_SETTINGS})
    runs = []
    for number, (each, chosen) in enumerate(planned, start=1):
        swept = [
            f"{name} {label(value)}" for name, value in chosen.items() if name != "out" and value != options.get(name)
        ]
        say(f"[{number}/{len(planned)}] {', '.join([label(each), *swept])}")
        runs.append(optimize(each, settings, **chosen))
    return runs


def evaluate(
    workflow: str | os.PathLike[str] | Run,
    settings: Settings | None = None,
    *,
    grader: Grader | None = None,
    extra_operators: Sequence[Operator] = (),
    again: bool = False,
    **options: Any,
) -> Run:
    """Score one workflow (a baseline's name, a .py file or its source) on every task given, or on `split`.

    A finished run, or its folder, is scored as by `transfer`.
    """
    if isinstance(workflow, Run) or is_run_folder(workflow):
        if settings:
            raise ScoreFlowError("A run brings its own settings. Pass the ones that change by name.")
        return transfer(workflow, grader=grader, extra_operators=extra_operators, again=again, **options)
    settings, tasks = prepare(settings or (None if again else settings_to_resume(options)), options)
    family = family_of(tasks)
    name, source = read_workflow(workflow, family)
    tasks = tasks_to_evaluate(tasks, settings)
    scorer = replace(open_scorer(settings, "mixed", grader, extra_operators), family=family)
    with recording(name, scorer, tasks, source, again=again) as recorder:
        if not recorder.finished:
            recorder.conclude(score_policy(scorer, always(source), tasks, "inference"), {"workflow": source})
    return recorder.result()


def solve(
    run: Run | str | os.PathLike[str],
    question: str,
    *,
    family: str | None = None,
    extra_operators: Sequence[Operator] = (),
    **options: Any,
) -> Solution:
    """The workflow that a finished run writes for a question, and its answer. `options` can name another executor."""
    [solution] = solve_all(run, [question], family=family, extra_operators=extra_operators, **options)
    if solution.trace.error:
        raise ScoreFlowError(f"The workflow failed: {solution.trace.error}\n{solution.workflow}")
    return solution


def solve_all(
    run: Run | str | os.PathLike[str],
    questions: Sequence[str | Task],
    *,
    family: str | None = None,
    extra_operators: Sequence[Operator] = (),
    **options: Any,
) -> list[Solution]:
    """As `solve`, with the generator loaded once. A workflow that fails has its error in its trace."""
    run = run if isinstance(run, Run) else open_run(run)
    tasks = [as_task(question, family or run.summary["family"]) for question in questions]
    scorer, policy = reopen(run, moved(run, options), extra_operators)
    jobs = [(workflow, task, 0) for workflow, task in zip(policy(tasks), tasks, strict=True)]
    with scorer.meter.counting("inference"):
        traces = run_workflows(jobs, open_executor(scorer.settings, scorer.meter), scorer.operators, scorer.settings)
    return [Solution(t.workflow, find_answer(task, t.output) or t.output, t) for task, t in zip(tasks, traces)]


def as_task(question: str | Task, family: str) -> Task:
    task = question if isinstance(question, Task) else Task("question", "", question, "")
    if not task.problem.strip():
        raise ScoreFlowError("The question is empty.")
    if family == "mixed":
        family = guess_family(task.problem)
    if family not in FAMILIES:
        raise ScoreFlowError(f"family must be math, qa or code, not {family!r}.")
    tests = tuple(line.strip() for line in task.problem.splitlines() if line.strip().startswith("assert "))
    return replace(task, family=task.family or family, public_tests=task.public_tests or tests)


def transfer(
    run: Run | str | os.PathLike[str],
    *,
    grader: Grader | None = None,
    extra_operators: Sequence[Operator] = (),
    again: bool = False,
    **options: Any,
) -> Run:
    """Score a finished run's generator or workflow under other settings: an executor, or tasks.

    It scores the test split, unless `split` names another, or all tasks.
    """
    run = run if isinstance(run, Run) else open_run(run)
    given = options.pop("tasks") if is_task_list(options.get("tasks")) else None
    settings = moved(run, options | ({"tasks": GIVEN_IN_PYTHON} if given else {}))
    settings, tasks = prepare(settings, {"tasks": given})
    scorer, policy = reopen(run, settings, extra_operators, grader)
    # Split by the run's own seed: another would put its training tasks among the test tasks.
    splitting = replace(settings, task_seed=run.settings.shared_seed, split=options.get("split") or "test")
    test = tasks_to_evaluate(tasks, splitting)
    scorer, name = replace(scorer, family=family_of(tasks)), f"{run.summary['method']}-moved"
    with recording(name, scorer, test, storage.fingerprint(run.results), again=again) as recorder:
        if not recorder.finished:
            kept = {name: run.summary["settings"][name] for name in ("executor", "tasks", "difficulty")}
            recorder.conclude(score_policy(scorer, policy, test, "inference"), {"optimized_for": kept})
    return recorder.result()


def moved(run: Run, options: dict[str, Any]) -> Settings:
    """The run's settings with `options`, less those that belonged to its machine or to what `options` replace."""
    settings = run.settings_for(**options)
    if settings.dtype == "int8" and "dtype" in settings.stored:
        from .models import hardware

        if hardware.detect(settings.device).device != "cpu" or not hardware.has_int8():
            return settings.changed(dtype="auto")
    return settings


def reopen(
    run: Run, settings: Settings, extra: Sequence[Operator], grader: Grader | None = None
) -> tuple[Scorer, Policy]:
    if missing := set(run.summary["operators"]) - set(OPERATORS) - {operator.__name__ for operator in extra}:
        raise ScoreFlowError(
            f"This run used your own operator {', '.join(sorted(missing))}. Pass it in extra_operators."
        )
    scorer = open_scorer(replace(settings, operators=",".join(run.summary["operators"])), "mixed", grader, extra)
    if "workflow" in run.summary:
        return scorer, always(run.summary["workflow"])
    if "pool" in run.summary:
        from .rivals.router import read_router

        return scorer, read_router(run.folder)
    if "best_iteration" not in run.summary or not (run.folder / "adapters").is_dir():
        raise ScoreFlowError(f"{run.folder} holds scores only. Name the folder of the run that was optimized.")
    from .generator import Generator
    from .runs.checkpoints import policy

    return scorer, policy(Generator(settings, scorer.operators), run.folder, run.summary["best_iteration"])


def is_run_folder(workflow: str | os.PathLike[str]) -> bool:
    names = [os.path.join(os.path.expanduser(workflow), name) for name in ("run.json", "summary.json")]
    return os.fspath(workflow).lower() not in BASELINES and any(map(os.path.isfile, names))


def guess_family(question: str) -> str:
    if re.search(r"(?ims)^\s*assert |\bdef \w+\(|\b(write|implement|define|create)\b.{0,30}\bfunction", question):
        return "code"
    return "math" if any(character.isdigit() for character in question) else "qa"


def score_policy(scorer: Scorer, policy: Policy, tasks: Sequence[Task], phase: str) -> list[Scored]:
    with scorer.meter.counting(phase):
        return scorer.score(list(zip(policy(tasks), tasks, strict=True)), scorer.settings.test_repeats)
