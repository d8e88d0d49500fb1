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
from ..ideas import with_ideas
from ..rivals.baselines import read_workflow
from ..rivals.judgeflow import MOST_JUDGED
from ..rivals.optimizer import ATTEMPTS, FAILURES_SHOWN
from ..rivals.search import TOP, first_answers
from ..runs.methods import METHODS, WITH_AN_OPTIMIZER, Method
from ..scoring import family_of
from ..settings import Settings
from ..tasks import Task
from ..tasks.splits import split_tasks
from ..workflows.grammar import grammar_of
from ..workflows.runner import run_workflows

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
        traces = run_workflows([(*job, 0) for job in new], cast(Any, self), with_ideas(s, "mixed")[1], s)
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


rehearsal_for = lru_cache(maxsize=2)(Rehearsal)  # training, validation and test try much the same workflows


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
    splits, operators = split_tasks(tasks, s), with_ideas(s, family_of(tasks))[1]
    grammar, few, rng = grammar_of(s, operators), splits.train[:REHEARSED_TASKS], Random(s.seed)
    rounds, firsts = s.rounds or ROUNDS_OF_A_BUDGET, len(first_answers(grammar))
    blocks = len(grammar.expand("<block>")) if "block" in grammar.rules else 0
    # About how many workflows the method runs on each training task, and on each validation task.
    trained, validated = {
        "scoreflow": (s.k * s.iterations, s.iterations + 1),
        "router": (firsts + rounds, firsts),
        "fixed": (firsts + blocks * max(1, rounds // 5) + TOP * s.repeats, TOP + 1),
    }.get(method, (rounds + 1 + len(s.instruction + s.workflows), min(rounds, TOP) + 1))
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
        one = call_cost(s, OPTIMIZER_PROMPT_TOKENS, s.workflow_tokens, role)
        total += rounds * np.outer([1, ATTEMPTS + judged], one)
    for row in total:
        if s.budget and row[0] and (row[0] > s.budget or (not s.rounds and method != "scoreflow")):
            row *= s.budget / row[0]
    if method == "aflow" and s.score_table and s.tasks != "starter":  # the failures that it reads must run again
        total += cost(1, rounds * FAILURES_SHOWN * s.repeats, is_free=False)
    return total + cost(2, len(splits.test) * s.test_repeats)  # the start, and the best


def of_runs(planned: Sequence[tuple[Method, Settings, list[Task]]]) -> str:
    """For `optimize`, and for all the runs of a sweep as if they shared no call."""
    known = [cost_of_method(method.name, s, tasks) for method, s, tasks in planned if method.name in METHODS]
    return report(*planned[0][1:], np.sum(known, 0) if len(known) == len(planned) else np.full((2, 3), np.nan))


def of_evaluate(workflow: str, settings: Settings, tasks: list[Task]) -> str:
    _, source = read_workflow(workflow, family_of(tasks))
    return report(settings, tasks, cost_of_workflows([source], settings.test_repeats, settings, tasks), source)


def of_room(settings: Settings, tasks: list[Task]) -> str:
    settings, operators, _ = with_ideas(settings, family_of(tasks))
    train = split_tasks(tasks, settings).train
    firsts = first_answers(grammar_of(settings, operators))
    return report(settings, tasks, cost_of_workflows(firsts, settings.repeats, settings, train))


def report(settings: Settings, tasks: list[Task], cost: np.ndarray, evaluated: str = "") -> str:
    operators, shown = with_ideas(settings, "mixed" if evaluated else family_of(tasks))[1], tasks[0]
    metrics = ", ".join(f"{metric} ({count:,})" for metric, count in Counter(map(metric_of, tasks)).most_common())
    lines = [f"{len(tasks):,} tasks; family {family_of(tasks)}; metric {metrics}", f"operators: {', '.join(operators)}"]
    if not evaluated:
        splits = split_tasks(tasks, settings)
        sizes = f"train {len(splits.train):,}, validation {len(splits.validation):,}, test {len(splits.test):,}"
        lines.append(f"splits: {sizes}; {splits.dropped:,} duplicates dropped")
        shown = splits.train[0]
    lines += ["", *first_prompt(evaluated or grammar_of(settings, operators).template, shown, settings), ""]
    for name, form, (low, high) in zip(("calls", "tokens", "dollars"), (",.0f", ",.0f", ".4f"), cost.T):
        lines.append(f"{name}: " + ("unknown" if np.isnan(high) else f"{low:{form}} to {high:{form}}"))
        if (cap := getattr(settings, f"max_{name}")) is not None and cap < high:
            lines.append(f"  max_{name} = {cap} holds for the whole command, which may stop there, resumably.")
    return "\n".join([*lines, NOTE])


def first_prompt(workflow: str, task: Task, settings: Settings) -> list[str]:
    turns = next((request.messages for request in rehearsal_for(settings, False).run([(workflow, task)])), ())
    shown = [f"[{role}] {text}" for n, (role, text) in enumerate(turns, 1) if role == "system" or n == len(turns)]
    return [f"The first prompt, for {task.id}, without any worked examples:", *shown, f"Expected: {task.answer}"]
