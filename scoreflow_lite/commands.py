"""`optimize`, `sweep` and `evaluate`: from settings to a finished run folder."""

import itertools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from . import processes, storage
from .errors import ScoreFlowError
from .executors.meter import one_allowance
from .ideas import OWN_FUNCTIONS, Function, name_of, with_ideas
from .progress import say
from .rivals.baselines import BASELINES, baseline, read_workflow
from .runs.exporting import usable
from .runs.folder import Run, open_run
from .runs.methods import METHODS, Method, check_operators_are_used, find_method
from .runs.questions import keys_of, tested_among
from .runs.saving import make_run, score_run
from .scoring import Grader, family_of, open_scorer
from .scoring.validation import always
from .settings import Settings
from .solver import reopen
from .tasks import Task
from .tasks.loading import GIVEN_IN_PYTHON, is_task_list, prepare, tasks_to_evaluate
from .tasks.splits import split_tasks
from .workflows.operators import Operator

CHOOSING_TASKS = {"tasks", "test_tasks", "n_train", "n_validation", "n_test"}
MOST_RUNS = 1000
# A comma belongs to the value of these, so they are never swept.
WHOLE = """tasks test_tasks question answer operators extra_operators lora_targets extra_body
    optimizer_extra_body out cache instruction workflows grader""".split()


def optimize(
    method: str | Function,
    settings: Settings | None = None,
    *,
    grader: Grader | str | None = None,
    extra_operators: Sequence[Operator] = (),
    again: bool = False,
    **options: Any,
) -> Run:
    """Search on train, choose on validation, then score the start and the choice on test.

    `options` are settings; `loss`, `f` and `d` may be functions. `method` is a name, or a search of your own.
    """
    return run_search(method, settings, options | dict(grader=grader, extra_operators=extra_operators), again)


def run_search(method: Any, settings: Settings | None, options: dict[str, Any], again: bool, mark: str = "") -> Run:
    found, settings, tasks = plan(method, settings, options)
    splits = split_tasks(tasks, settings)
    scorer = open_scorer(settings, family_of(tasks), options.get("grader"), options.get("extra_operators", ()))
    if settings.token_price:
        say(f"Training and validation scores are priced: less {settings.token_price:g} for each 1,000 tokens.")
    search = partial(found.run, scorer, splits.train, splits.validation)
    return make_run(found.name, scorer, splits, search, own=found.own, again=again, mark=mark)


def plan(method: Any, settings: Settings | None, options: dict[str, Any]) -> tuple[Method, Settings, list[Task]]:
    processes.join()
    given = {name: options[name] for name in OWN_FUNCTIONS if callable(options.get(name))}
    # An objective is marked, so that it is never taken for one of ours.
    named = {name: ("own:" if name == "objective" else "") + name_of(function) for name, function in given.items()}
    chosen = {name: value for name, value in options.items() if name not in ("grader", "extra_operators")}
    settings, tasks = prepare(settings, chosen | named)
    grader, extra = options.get("grader"), options.get("extra_operators", ())
    settings, operators, _ = with_ideas(settings, family_of(tasks), grader, extra)
    search = find_method(method, settings, given)
    if search.name in METHODS:
        check_operators_are_used(operators, settings)
    return search, settings, tasks


def sweep(method: Any, settings: Settings | None = None, *, again: bool = False, **options: Any) -> list[Run]:
    """`optimize` for every combination of the options that have several values, as a list or joined by commas.

    A cap holds for all the runs together. Finished runs are kept, so the same call resumes a sweep.
    """
    planned, runs = grid(method, options), []
    for each, chosen in planned:  # a mistake in the last run shows before the first is paid for
        plan(each, settings, chosen)
    with one_allowance():
        for number, (each, chosen) in enumerate(planned, start=1):
            swept = [f"{name} {label(x)}" for name, x in chosen.items() if name != "out" and x != options.get(name)]
            say(f"[{number}/{len(planned)}] {', '.join([label(each), *swept])}")
            runs.append(run_search(each, settings, chosen, again, mark=f".in-sweep-{number}"))
    for mark in [mark for run in runs for mark in run.folder.glob(".in-sweep-*")]:
        mark.unlink(missing_ok=True)
    return runs


def values_of(given: Any) -> list[Any]:
    if isinstance(given, str):
        return list(dict.fromkeys(value.strip() for value in given.split(",") if value.strip())) or [given]
    return list(given) if isinstance(given, list | tuple | range) else [given]


def grid(method: Any, options: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Each run's method and options. Seeds change slowest, so that a sweep cut short has whole seeds."""
    choices = {name: [value] if name in WHOLE else values_of(value) for name, value in options.items()}
    choices = {"seed": [None], "method": values_of(method)} | choices
    if not 0 < (size := math.prod(map(len, choices.values()))) <= MOST_RUNS:
        raise ScoreFlowError(f"This sweep has {size:,} runs, and may have 1 to {MOST_RUNS:,}.")
    runs = []
    for values in itertools.product(*choices.values()):
        chosen = dict(zip(choices, values))
        if options.get("out"):
            swept = [f"{name}-{label(chosen[name])}" for name in choices if name == "method" or len(choices[name]) > 1]
            chosen["out"] = os.path.join(options["out"], "_".join(swept))
        runs.append((chosen.pop("method"), chosen))
    return runs


def label(value: Any) -> str:
    return re.sub(r"[^\w.]+", "-", name_of(value) if callable(value) else str(value))


def evaluate(
    workflow: str | os.PathLike[str] | Run,
    settings: Settings | None = None,
    *,
    grader: Grader | str | None = None,
    extra_operators: Sequence[Operator] = (),
    again: bool = False,
    **options: Any,
) -> Run:
    """Score one workflow (a baseline's name, a .py file or its source) on every task given, or on `split`.

    Of a finished run, or its folder, the result is scored, on the test split unless `split` says otherwise.
    """
    if not (isinstance(workflow, Run) or is_run_folder(workflow)):
        settings, tasks = prepare(settings, options)
        name, source = read_workflow(workflow, family_of(tasks))
        scorer = replace(open_scorer(settings, "mixed", grader, extra_operators), family=family_of(tasks))
        tasks = tasks_to_evaluate(tasks, settings)
        if name == "ensemble" and scorer.family == "mixed":  # the authors have one for each family
            return score_run(name, scorer, tasks, lambda its: [baseline(name, t.family) for t in its], name, {}, again)
        return score_run(name, scorer, tasks, always(source), source, {"workflow": source}, again)
    if settings:
        raise ScoreFlowError("A run brings its own settings. Pass the ones that change by name.")
    run = usable(workflow if isinstance(workflow, Run) else open_run(workflow))
    settings, tasks = plan_transfer(run, options)
    scorer, policy = reopen(run, settings, extra_operators, grader)
    scorer, name = replace(scorer, family=family_of(tasks)), f"{run.summary['method']}-transfer"
    details = {"optimized_for": run.settings.values(("executor", "tasks", "difficulty"))}
    files = [storage.digest(run.folder / file) for file in (run.summary.get("adapter", "router.json"), "summary.json")]
    return score_run(name, scorer, tasks, policy, storage.fingerprint(files), details, again)


def plan_transfer(run: Run, options: dict[str, Any]) -> tuple[Settings, list[Task]]:
    """The settings, and the tasks to score. Unless `split` asks for just those, the run has seen none of them."""
    given = options["tasks"] if is_task_list(options.get("tasks")) else None
    settings = run.settings_for(**options | ({"tasks": GIVEN_IN_PYTHON} if given else {}))
    settings, tasks = prepare(settings, {"tasks": given})
    split, named = options.get("split") or "test", {name for name, value in options.items() if value is not None}
    had_test_split = run.summary["kind"] == "optimize" or run.settings.split == "test"
    if split == "test" and had_test_split and not named & CHOOSING_TASKS and (own := tested_among(run, tasks)):
        return settings, own  # even if the file has grown, so that the two runs compare
    chosen = tasks_to_evaluate(tasks, settings.changed(task_seed=run.settings.shared_seed, split=split))
    seen = set() if split in ("train", "validation") else run.seen(tasks)
    unseen = [task for task in chosen if not keys_of([task]) & seen]
    if not unseen:
        raise ScoreFlowError(f"{run.folder} has seen all {len(chosen):,} of these tasks. Test it on others.")
    if len(unseen) < len(chosen):
        say(f"{len(chosen) - len(unseen):,} tasks are left out, since the run may have learned from them.")
    return settings, unseen


def is_run_folder(workflow: str | os.PathLike[str]) -> bool:
    names = [os.path.join(os.path.expanduser(workflow), name) for name in ("run.json", "summary.json")]
    return os.fspath(workflow).lower() not in BASELINES and any(map(os.path.isfile, names))
