"""`--dry-run`: how the tasks were read, and what a run would cost. It calls no model and writes nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, cast

from ..executors.executor import Executor
from ..grading.answers import metric_of
from ..rivals.router import first_answers
from ..rivals.user_workflow import read_workflow
from ..runs.methods import METHODS
from ..scoring import family_of
from ..settings import Settings
from ..tasks import Task
from ..tasks.splits import split_tasks
from ..workflows.grammar import grammar_for
from ..workflows.operators import Operator, operators_for
from ..workflows.runner import run_workflows
from ..workflows.templates import template_for
from .costs import Estimate, Rehearsal, estimate_method, estimate_workflows
from .tables import Table, dollars

NOTE = (
    "A dry run: nothing was sent. The low and high cases are estimates from an empty cache, and not bounds.\n"
    "Local minutes scale our timings of small models on a CPU by the models' sizes. A server's time is not in them."
)


def preview_optimize(method: str, settings: Settings, tasks: list[Task]) -> str:
    """The method that was asked for comes first, and the others follow for comparison."""
    splits, operators = split_tasks(tasks, settings), operators_for(family_of(tasks), settings.operators)
    names = sorted(METHODS, key=lambda name: name != method)
    possible = [name for name in names if not (settings.score_table and name == "judgeflow")]
    costs = Table([cost_row(name, estimate_method(name, settings, splits, operators)) for name in possible])
    unknown = [] if method in METHODS else [f"The cost of your own method, {method}, cannot be estimated."]
    return "\n\n".join([describe_splits(settings, tasks), repr(costs), *unknown, NOTE])


def preview_sweep(planned: Sequence[tuple[str, Settings, list[Task]]]) -> str:
    rows = []
    for method, settings, tasks in planned:
        operators = operators_for(family_of(tasks), settings.operators)
        if method in METHODS:
            rows.append(estimate_method(method, settings, split_tasks(tasks, settings), operators))
    totals = [total(case) for case in zip(*rows)]
    costs = (
        repr(Table([cost_row(f"{len(rows)} of {len(planned)} runs, if they shared no call", totals)])) if rows else ""
    )
    return "\n\n".join([describe_splits(*planned[0][1:]), costs, NOTE])


def preview_evaluate(workflow: str, settings: Settings, tasks: list[Task]) -> str:
    name, source = read_workflow(workflow, family_of(tasks))
    operators = operators_for("mixed", settings.operators)
    costs = estimate_workflows([source], settings.test_repeats, settings, tasks, operators)
    parts = [
        describe_tasks(tasks, operators),
        first_prompt(source, tasks[0], settings),
        repr(Table([cost_row(name, costs)])),
    ]
    return "\n\n".join([*parts, NOTE])


def preview_room(settings: Settings, tasks: list[Task]) -> str:
    train, operators = split_tasks(tasks, settings).train, operators_for(family_of(tasks), settings.operators)
    costs = estimate_workflows(first_answers(grammar_for(operators)), settings.repeats, settings, train, operators)
    return "\n\n".join([describe_splits(settings, tasks), repr(Table([cost_row("room", costs)])), NOTE])


def total(estimates: Sequence[Estimate]) -> Estimate:
    """A sum is unknown if any of its parts is."""
    _, *columns = zip(*map(astuple, estimates))
    sums: list[Any] = [None if None in column else sum(column) for column in columns]
    return Estimate(estimates[0].case, *sums)


def cost_row(name: str, estimates: Sequence[Estimate]) -> dict[str, Any]:
    low, high = estimates
    return {
        "method": name,
        "calls": f"{low.calls:,} to {high.calls:,}",
        "tokens": f"{low.prompt_tokens + low.reply_tokens:,} to {high.prompt_tokens + high.reply_tokens:,}",
        "dollars": "unknown" if low.dollars is None else f"{dollars(low.dollars)} to {high.dollars:.4f}",
        "local minutes": "unknown" if low.minutes is None else f"{low.minutes:,.0f} to {high.minutes:,.0f}",
    }


def describe_tasks(tasks: Sequence[Task], operators: Mapping[str, Operator]) -> str:
    metrics = ", ".join(f"{metric} ({count:,})" for metric, count in Counter(map(metric_of, tasks)).most_common())
    return f"{len(tasks):,} tasks; family {family_of(tasks)}; metric {metrics}\noperators: {', '.join(operators)}"


def describe_splits(settings: Settings, tasks: list[Task]) -> str:
    splits = split_tasks(tasks, settings)
    sizes = f"train {len(splits.train):,}, validation {len(splits.validation):,}, test {len(splits.test):,}"
    operators = operators_for(family_of(tasks), settings.operators)
    prompt = first_prompt(template_for(operators), splits.train[0], settings)
    return f"{describe_tasks(tasks, operators)}\nsplits: {sizes}; {splits.dropped:,} duplicates dropped\n\n{prompt}"


def first_prompt(workflow: str, task: Task, settings: Settings) -> str:
    rehearsal = Rehearsal("low")
    run_workflows([(workflow, task, 0)], cast(Executor, rehearsal), operators_for("mixed"), settings)
    turns = next(iter(rehearsal.replies)).messages if rehearsal.replies else ()
    shown = [
        f"[{role}] {text}" for place, (role, text) in enumerate(turns) if role == "system" or place == len(turns) - 1
    ]
    left_out = ", without its worked examples" if len(shown) < len(turns) else ""
    return "\n".join([f"The first prompt, for {task.id}{left_out}:", *shown, f"Expected: {task.answer}"])
