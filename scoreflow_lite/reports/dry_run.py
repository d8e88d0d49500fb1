"""`--dry-run`: how the tasks were read, and what a run would cost. It calls no model and writes nothing.

Random workflows of the grammar stand for the method's, and run on a few training tasks with placeholder replies.
A cost is an array with a row for each case, and the columns calls, tokens and dollars. Unknown dollars are NaN.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil
from random import Random
from typing import Any, cast
from zlib import crc32

import numpy as np

from ..executors.calls import Reply, Request
from ..grading.metrics import metric_of
from ..rivals.baselines import read_workflow
from ..rivals.judgeflow import MOST_JUDGED
from ..rivals.optimizer import ATTEMPTS, FAILURES_SHOWN
from ..rivals.search import TOP, first_answers
from ..runs.methods import METHODS, WITH_AN_OPTIMIZER
from ..scoring import family_of
from ..settings import Settings
from ..tasks import Task
from ..tasks.splits import split_tasks
from ..workflows import operators_for
from ..workflows.grammar import grammar_of
from ..workflows.runner import run_workflows
from .tables import Table

REHEARSED_TASKS = 12
CHARACTERS_PER_TOKEN = 4
OPTIMIZER_PROMPT_TOKENS = 800
ROUNDS_OF_A_BUDGET = 10  # only for the mix of calls; the budget sets their number
LONG_REPLY_TOKENS = 400  # reply_tokens is a ceiling, which few replies reach
LONG = "(and so on)"  # stands for that many tokens, since really reading them would take most of the time
NOTE = "A dry run: nothing was sent. The low and high cases are estimates from an empty cache, and not bounds."


@dataclass
class Rehearsal:
    """Takes the executor's place. The low case has short replies and programs that work; the high case has neither."""

    settings: Settings
    high: bool
    calls: dict[tuple[str, Task], list[tuple[Request, Reply]]] = field(default_factory=dict)  # of each job so far

    def run(self, jobs: Sequence[tuple[str, Task]]) -> dict[Request, Reply]:
        """The distinct calls of one run of each job."""
        new, s = [job for job in dict.fromkeys(jobs) if job not in self.calls], self.settings
        traces = run_workflows([(*job, 0) for job in new], cast(Any, self), operators_for("mixed", s.operators), s)
        self.calls |= {job: [call for step in trace.steps for call in step.calls] for job, trace in zip(new, traces)}
        return {request: reply for job in jobs for request, reply in self.calls[job]}

    def converse(self, requests: Sequence[Request], go_on: Callable[..., Sequence[Request]]) -> None:
        while requests:
            requests = go_on({request: self.placeholder(request) for request in requests})

    def placeholder(self, request: Request) -> Reply:
        longest, prompt = min(request.max_tokens, LONG_REPLY_TOKENS), "".join(turn for _, turn in request.messages)
        if request.prefill.startswith("```"):
            text = "raise ValueError" if self.high else "print(1)"
        else:  # the long reply states no answer, so the extractor is paid for too
            text = f"Reply {crc32(repr(request).encode()):010} goes\non {LONG}" if self.high else "Answer: 1"
        read = ceil(len(prompt) / CHARACTERS_PER_TOKEN) + longest * prompt.count(LONG)
        return Reply(text, read, longest if self.high else ceil(len(text) / CHARACTERS_PER_TOKEN))


rehearsal_for = lru_cache(maxsize=2)(Rehearsal)  # the methods of one dry run try much the same workflows


def rehearse(jobs: Sequence[tuple[str, Task]], s: Settings) -> np.ndarray:
    """The cost of one run of each job."""
    cases: list[Any] = [rehearsal_for(s, high).run(jobs).values() for high in (False, True)]
    return np.array([sum((call_cost(s, r.prompt_tokens, r.reply_tokens) for r in case), np.zeros(3)) for case in cases])


def call_cost(s: Settings, prompt: int, reply: int, role: str = "") -> np.ndarray:
    base_url, *prices = (getattr(s, role + name) for name in ("base_url", "price_in", "price_out"))
    paid = (prompt * prices[0] + reply * prices[1]) / 1e6 if None not in prices else np.nan if base_url else 0
    return np.array([1, prompt + reply, paid])


def cost_of_workflows(workflows: Sequence[str], repeats: int, s: Settings, tasks: Sequence[Task]) -> np.ndarray:
    """For `evaluate` and `room`, which run each workflow on each task."""
    few = tasks[:REHEARSED_TASKS]
    jobs = [] if s.score_table else [(workflow, task) for workflow in workflows for task in few]
    return rehearse(jobs, s) * repeats * len(tasks) / len(few)


def cost_of_method(method: str, s: Settings, tasks: list[Task]) -> np.ndarray:
    splits, operators = split_tasks(tasks, s), operators_for(family_of(tasks), s.operators)
    grammar, few, rng = grammar_of(s, operators), splits.train[:REHEARSED_TASKS], Random(s.seed)
    rounds, firsts = s.rounds or ROUNDS_OF_A_BUDGET, len(first_answers(grammar))
    blocks = len(grammar.expand("<block>")) if "block" in grammar.rules else 0
    # About how many workflows the method runs on each training task, and on each validation task.
    trained, validated = {
        "scoreflow": (s.k * s.iterations, s.iterations + 1),
        "router": (firsts + rounds, firsts),
        "fixed": (firsts + blocks * max(1, rounds // 5) + TOP * s.repeats, TOP + 1),
    }.get(method, (rounds + 1, min(rounds, TOP) + 1))
    if (s.free_text or not s.grammar) and method in ("scoreflow", *WITH_AN_OPTIMIZER):
        grammar = grammar.with_varied_instructions()  # a model's own instructions differ, and so share few calls

    def cost(workflows: int, runs: int, is_free: bool = s.score_table) -> np.ndarray:
        jobs = [] if is_free else [(grammar.sample(rng), task) for task in few for _ in range(workflows)]
        return rehearse(jobs, s) * runs / len(few)

    total = cost(trained, len(splits.train) * (1 if method == "fixed" else s.repeats))
    total += cost(validated, len(splits.validation) * s.test_repeats)
    if method in WITH_AN_OPTIMIZER:
        judged = min(len(splits.train), MOST_JUDGED) if method == "judgeflow" else 0
        role = "optimizer_" if s.optimizer or s.optimizer_base_url else ""
        total += rounds * np.outer(
            [1, ATTEMPTS + judged], call_cost(s, OPTIMIZER_PROMPT_TOKENS, s.workflow_tokens, role)
        )
    for row in total:
        if s.budget and row[0] and (row[0] > s.budget or (not s.rounds and method != "scoreflow")):
            row *= s.budget / row[0]
    if (
        method == "aflow" and s.score_table and s.tasks != "starter"
    ):  # no text is recorded of the failures that it reads
        total += cost(1, rounds * FAILURES_SHOWN * s.repeats, is_free=False)
    return total + cost(2, len(splits.test) * s.test_repeats)  # the start, and the best


def of_optimize(method: str, settings: Settings, tasks: list[Task]) -> str:
    """The method that was asked for comes first, and the others follow for comparison."""
    names = [name for name in METHODS if not (settings.score_table and name == "judgeflow")]
    costs = {name: cost_of_method(name, settings, tasks) for name in sorted(names, key=lambda name: name != method)}
    unknown = "" if method in METHODS else f"\nThe cost of your own method, {method}, cannot be estimated."
    return report(settings, tasks, costs) + unknown


def of_sweep(planned: Sequence[tuple[str, Settings, list[Task]]]) -> str:
    known = [cost_of_method(*each) for each in planned if each[0] in METHODS]
    name = f"{len(known)} of {len(planned)} runs together, if they shared no call"
    return report(*planned[0][1:], {name: sum(known, np.zeros((2, 3)))})


def of_evaluate(workflow: str, settings: Settings, tasks: list[Task]) -> str:
    name, source = read_workflow(workflow, family_of(tasks))
    return report(settings, tasks, {name: cost_of_workflows([source], settings.test_repeats, settings, tasks)}, source)


def of_room(settings: Settings, tasks: list[Task]) -> str:
    train, operators = split_tasks(tasks, settings).train, operators_for(family_of(tasks), settings.operators)
    firsts = first_answers(grammar_of(settings, operators))
    return report(settings, tasks, {"room": cost_of_workflows(firsts, settings.repeats, settings, train)})


def report(settings: Settings, tasks: list[Task], costs: dict[str, np.ndarray], evaluated: str = "") -> str:
    operators, shown = operators_for("mixed" if evaluated else family_of(tasks), settings.operators), tasks[0]
    metrics = ", ".join(f"{metric} ({count:,})" for metric, count in Counter(map(metric_of, tasks)).most_common())
    lines = [f"{len(tasks):,} tasks; family {family_of(tasks)}; metric {metrics}", f"operators: {', '.join(operators)}"]
    if not evaluated:
        splits = split_tasks(tasks, settings)
        sizes = f"train {len(splits.train):,}, validation {len(splits.validation):,}, test {len(splits.test):,}"
        lines.append(f"splits: {sizes}; {splits.dropped:,} duplicates dropped")
        shown = splits.train[0]
    lines += ["", *first_prompt(evaluated or grammar_of(settings, operators).template, shown, settings), ""]
    lines += [repr(Table([cost_row(*each) for each in costs.items()])), "", NOTE]
    for name, highest in zip(("max_calls", "max_tokens", "max_dollars"), next(iter(costs.values()))[1]):
        if (cap := getattr(settings, name)) is not None and cap < highest:
            lines.append(f"{name} = {cap} holds for the whole command, which may stop there. Run it again to go on.")
    return "\n".join(lines)


def cost_row(name: str, cost: np.ndarray) -> dict[str, str]:
    calls, tokens, paid = cost.T
    row = {"method": name, "calls": "{:,.0f} to {:,.0f}".format(*calls), "tokens": "{:,.0f} to {:,.0f}".format(*tokens)}
    return row | {"dollars": "unknown" if np.isnan(paid).any() else "${:.4f} to {:.4f}".format(*paid)}


def first_prompt(workflow: str, task: Task, settings: Settings) -> list[str]:
    turns = next((request.messages for request in rehearsal_for(settings, False).run([(workflow, task)])), ())
    shown = [f"[{role}] {text}" for n, (role, text) in enumerate(turns, 1) if role == "system" or n == len(turns)]
    return [f"The first prompt, for {task.id}, without any worked examples:", *shown, f"Expected: {task.answer}"]
