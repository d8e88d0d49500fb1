"""`optimize`, `sweep`, `evaluate` and `transfer`: from settings to a finished run folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from . import processes, storage
from .errors import ScoreFlowError
from .progress import say
from .reports.sweeps import grid, label
from .rivals.baselines import BASELINES
from .rivals.user_workflow import read_workflow
from .runs.folder import Run, open_run
from .runs.identity import settings_to_resume
from .runs.methods import METHODS, Method, check_operators_are_used, find_method
from .runs.own_code import OWN_FUNCTIONS, Function, name_of
from .runs.questions import form_of
from .runs.saving import recording
from .runs.seen import keys_of, seen_in, tested_among
from .runs.upgrade.results import earlier_seen
from .runs.upgrade.resuming import as_begun
from .scoring import Grader, Scored, Scorer, family_of, open_scorer
from .scoring.validation import Policy, always
from .settings import Settings
from .solver import reopen, settings_to_reuse
from .stats import paired_interval
from .tasks import Task
from .tasks.loading import GIVEN_IN_PYTHON, is_task_list, prepare, tasks_to_evaluate
from .tasks.splits import split_tasks
from .workflows.operators import Operator, operators_for

NOT_SETTINGS = ("grader", "extra_operators", "again")
CHOOSING_TASKS = {"tasks", "test_tasks", "n_train", "n_validation", "n_test"}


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
    search, settings, tasks = plan(method, settings, options, again, extra_operators)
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
                "seen": seen_in(splits),
                "form": form_of(used),
            }
            recorder.conclude(after, details | outcome.details)
    return recorder.result()


def plan(
    method: str | Function,
    settings: Settings | None,
    options: dict[str, Any],
    again: bool = False,
    extra_operators: Sequence[Operator] = (),
) -> tuple[Method, Settings, list[Task]]:
    processes.join()
    given = {name: options[name] for name in OWN_FUNCTIONS if callable(options.get(name))}
    options = options | {name: name_of(function) for name, function in given.items()}
    if "objective" in given:  # marked, so that it is never taken for one of ours
        options["objective"] = f"own:{options['objective']}"
    settings, tasks = prepare_run(settings, options, again)
    search = find_method(method, settings, given)
    if search.name in METHODS:
        check_operators_are_used(operators_for(family_of(tasks), settings.operators, extra_operators), settings)
    return search, settings, tasks


def prepare_run(settings: Settings | None, options: dict[str, Any], again: bool) -> tuple[Settings, list[Task]]:
    """A run that `out` already holds goes on with its own settings, unless it is run `again`."""
    if again:
        return prepare(settings, options)
    return as_begun(*prepare(settings or settings_to_resume(options), options))


def sweep(method: Any, settings: Settings | None = None, **options: Any) -> list[Run]:
    """`optimize` for every combination of the options that have several values, as a list or joined by commas.

    Finished runs are kept, so the same call resumes a sweep.
    """
    planned = grid(method, options)
    for each, chosen in planned:  # a mistake in the last run shows before the first is paid for
        its_settings = {name: value for name, value in chosen.items() if name not in NOT_SETTINGS}
        plan(each, settings, its_settings, chosen.get("again", False), chosen.get("extra_operators", ()))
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
    settings, tasks = prepare_run(settings, options, again)
    family = family_of(tasks)
    name, source = read_workflow(workflow, family)
    tasks = tasks_to_evaluate(tasks, settings)
    scorer = replace(open_scorer(settings, "mixed", grader, extra_operators), family=family)
    with recording(name, scorer, tasks, source, again=again) as recorder:
        if not recorder.finished:
            details = {"workflow": source, "form": form_of(tasks)}
            recorder.conclude(score_policy(scorer, always(source), tasks, "inference"), details)
    return recorder.result()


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
    settings, tasks = plan_transfer(run, options)
    scorer, policy = reopen(run, settings, extra_operators, grader)
    scorer, name = replace(scorer, family=family_of(tasks)), f"{run.summary['method']}-transfer"
    with recording(name, scorer, tasks, storage.fingerprint(run.results), again=again) as recorder:
        if not recorder.finished:
            kept = {name: run.summary["settings"][name] for name in ("executor", "tasks", "difficulty")}
            recorder.conclude(score_policy(scorer, policy, tasks, "inference"), {"optimized_for": kept})
    return recorder.result()


def plan_transfer(run: Run, options: dict[str, Any]) -> tuple[Settings, list[Task]]:
    """The settings, and the tasks to score. Unless `split` asks for just those, the run has seen none of them."""
    given = options["tasks"] if is_task_list(options.get("tasks")) else None
    settings = settings_to_reuse(run, options | ({"tasks": GIVEN_IN_PYTHON} if given else {}))
    settings, tasks = prepare(settings, {"tasks": given})
    split, named = options.get("split") or "test", {name for name, value in options.items() if value is not None}
    was_optimized = "n_train" in run.summary
    same_test = split == "test" and (was_optimized or run.settings.split == "test") and not named & CHOOSING_TASKS
    if same_test and (own := tested_among(run, tasks)):  # even if the file has grown, so that the two runs compare
        return settings, own
    chosen = tasks_to_evaluate(tasks, settings.changed(task_seed=run.settings.shared_seed, split=split))
    if split in ("train", "validation"):
        return settings, chosen
    seen = set(run.summary.get("seen", ()))  # `evaluate` learns from no task
    if was_optimized and "seen" not in run.summary:
        seen = earlier_seen(run, tasks)
    unseen = [task for task in chosen if not keys_of([task]) & seen]
    if not unseen:
        raise ScoreFlowError(f"{run.folder} has seen all {len(chosen):,} of these tasks. Test it on others.")
    if len(unseen) < len(chosen):
        say(f"{len(chosen) - len(unseen):,} tasks are left out, since the run may have learned from them.")
    return settings, unseen


def is_run_folder(workflow: str | os.PathLike[str]) -> bool:
    names = [os.path.join(os.path.expanduser(workflow), name) for name in ("run.json", "summary.json")]
    return os.fspath(workflow).lower() not in BASELINES and any(map(os.path.isfile, names))


def score_policy(scorer: Scorer, policy: Policy, tasks: Sequence[Task], phase: str) -> list[Scored]:
    with scorer.meter.counting(phase):
        return scorer.score(list(zip(policy(tasks), tasks, strict=True)), scorer.settings.test_repeats)
