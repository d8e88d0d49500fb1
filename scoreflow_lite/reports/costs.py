"""What a run would cost, estimated without calling a model.

Random workflows of the grammar stand for the method's, and run on a few training tasks with placeholder replies.
The two cases are not bounds: a trained generator may favour longer workflows, and a cache or an early stop saves calls.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from random import Random
from typing import Any, cast

import numpy as np

from ..errors import ScoreFlowError
from ..executors.calls import Reply, Request
from ..executors.exchange import GoOn
from ..executors.executor import Executor
from ..rivals.judgeflow import MOST_JUDGED
from ..rivals.optimizer import ATTEMPTS
from ..rivals.search import TOP
from ..runs.methods import METHODS, WITH_AN_OPTIMIZER
from ..scoring import family_of
from ..settings import Settings
from ..tasks import Task
from ..tasks.loading import prepare
from ..tasks.splits import Splits, split_tasks
from ..workflows.grammar import Grammar, grammar_for
from ..workflows.operators import Operator, operators_for
from ..workflows.prompts import DIRECT
from ..workflows.runner import run_workflows

REHEARSED_TASKS = 12
CHARACTERS_PER_TOKEN = 4
OPTIMIZER_PROMPT_TOKENS = 800
ROUNDS_OF_A_BUDGET = 10  # only for the mix of calls; the budget sets their number
LONG_REPLY_TOKENS = 400  # reply_tokens is a ceiling, which few replies reach
# low: short replies that agree, and programs that work. high: long replies, and programs that fail.
CASES = ("low", "high")

# Measured seconds of one CPU core in float32, for each billion weights of the model; see docs/experiments.md.
SECONDS = {"direct": 0.4 / 0.35, "program": 1.5 / 0.35, "reasoning": 2.7 / 0.35}
SECONDS |= {"sample": 0.14 / 0.135, "update": 5.2 / 0.135}
PACE = {"low": 0.5, "high": 3}  # a faster processor; and tasks with longer texts than the starter set's
MENU_PACE = 0.25  # with the checks' short menu, most of the generator's work is remembered


@dataclass(frozen=True)
class Estimate:
    case: str
    calls: int
    prompt_tokens: int
    reply_tokens: int
    dollars: float | None  # None for a server without prices
    minutes: float | None  # of work on this machine's CPU; None on a GPU, or if a model's size is unknown


@dataclass
class Rehearsal:
    """Takes the executor's place, and keeps each distinct request."""

    case: str
    replies: dict[Request, Reply] = field(default_factory=dict)

    def converse(self, requests: Sequence[Request], go_on: GoOn) -> None:
        while requests:
            requests = go_on({each: self.replies.setdefault(each, self.placeholder(each)) for each in requests})

    def placeholder(self, request: Request) -> Reply:
        low, longest = self.case == "low", min(request.max_tokens, LONG_REPLY_TOKENS)
        if kind_of(request) == "program":
            text = "print(1)" if low else "raise ValueError"
        else:  # the long reply states no answer, so the extractor is paid for too
            text = (
                "Answer: 1" if low else f"Reply {len(self.replies)} goes\non".ljust(longest * CHARACTERS_PER_TOKEN, ".")
            )
        prompt = sum(len(turn) for _, turn in request.messages)
        return Reply(text, tokens_in(prompt), tokens_in(len(text)) if low else longest)


def kind_of(request: Request) -> str:
    if request.prefill.startswith("```"):
        return "program"
    return "direct" if request.stop or request.grammar or request.messages[-1][1].endswith(DIRECT) else "reasoning"


def tokens_in(characters: int) -> int:
    return ceil(characters / CHARACTERS_PER_TOKEN)


def estimate(
    settings: Settings | None = None,
    *,
    method: str = "scoreflow",
    extra_operators: Sequence[Operator] = (),
    **options: Any,
) -> list[Estimate]:
    """A low and a high estimate for `optimize(method, ...)` with the same arguments, from an empty cache."""
    settings, tasks = prepare(settings, options)
    operators = operators_for(family_of(tasks), settings.operators, extra_operators)
    return estimate_method(method, settings, split_tasks(tasks, settings), operators)


def estimate_method(method: str, s: Settings, splits: Splits, operators: Mapping[str, Operator]) -> list[Estimate]:
    if method not in METHODS:
        raise ScoreFlowError(f"Only the cost of {', '.join(METHODS)} can be estimated.")
    grammar, rehearsed = grammar_for(operators, blocks=s.blocks), splits.train[:REHEARSED_TASKS]
    rounds = s.rounds or ROUNDS_OF_A_BUDGET
    writer = grammar
    if (s.free_text or not s.grammar) and method in ("scoreflow", *WITH_AN_OPTIMIZER):
        writer = grammar.with_varied_instructions()  # a model's own instructions differ, and so share few calls
    found = []
    for case in CASES:
        rng = Random(s.seed)

        def cost(workflows: int, runs: int, case: str = case, rng: Random = rng) -> np.ndarray:
            jobs = [(writer.sample(rng), task) for task in rehearsed for _ in range(workflows)]
            return rehearse(jobs, case, operators, s) * runs / len(rehearsed)

        trained, validated = workflows_scored(method, s, grammar, rounds)
        total = cost(trained, len(splits.train) * (1 if method == "fixed" else s.repeats))
        total += cost(validated, len(splits.validation) * s.test_repeats)
        if method in WITH_AN_OPTIMIZER:
            judged = min(len(splits.train), MOST_JUDGED) if method == "judgeflow" and case == "high" else 0
            calls = rounds * (judged + (ATTEMPTS if case == "high" else 1))
            served = s.optimizer_base_url or (None if s.optimizer else s.base_url)
            seconds = call_seconds("reasoning", s.optimizer or s.executor, served)
            total += calls * np.array([1, OPTIMIZER_PROMPT_TOKENS, s.workflow_tokens, seconds])
        if s.budget and total[0] and (total[0] > s.budget or (not s.rounds and method != "scoreflow")):
            total *= s.budget / total[0]
        total += cost(2, len(splits.test) * s.test_repeats)  # the start, and the best
        found.append(priced(case, total, s, generator_seconds(s, splits) if method == "scoreflow" else 0))
    return found


def generator_seconds(s: Settings, splits: Splits) -> float:
    """The warm start, sampling and training. A step of the warm start counts as an update."""
    updates = s.warm_start_steps + s.iterations * s.epochs * len(splits.train)
    samples = (
        s.iterations * s.k * len(splits.train) + (s.iterations + 1) * len(splits.validation) + 2 * len(splits.test)
    )
    seconds = (updates * SECONDS["update"] + samples * SECONDS["sample"]) * billions_of(s.generator)
    has_short_menu = s.blocks == "checks" and s.grammar and not s.free_text
    return seconds * MENU_PACE if has_short_menu else seconds


def call_seconds(kind: str, model: str, base_url: str | None) -> float:
    return 0 if base_url else SECONDS[kind] * billions_of(model)


def billions_of(model: str) -> float:
    """A model's weights, from its name (135M, 1.7B) or its folder's files of 16 bits a weight. NaN if neither tells."""
    if named := re.search(r"(?i)(?<![\w.])(\d+(?:\.\d+)?)([mb])\b", Path(model).name):
        return float(named[1]) / (1000 if named[2] in "mM" else 1)
    return sum(path.stat().st_size for path in Path(model).glob("*.safetensors")) / 2e9 or np.nan


def workflows_scored(method: str, s: Settings, grammar: Grammar, rounds: int) -> tuple[int, int]:
    """About how many workflows a method runs on each training task, and on each validation task."""
    firsts, blocks = len(grammar.expand("<first>")), len(grammar.expand("<block>"))
    if method == "scoreflow":
        return s.k * s.iterations, s.iterations + 1
    if method == "router":
        return firsts + rounds, firsts
    if method == "fixed":
        return firsts + blocks * max(1, rounds // 5) + TOP * s.repeats, TOP + 1
    return rounds + 1, min(rounds, TOP) + 1


def estimate_workflows(
    workflows: Sequence[str], repeats: int, s: Settings, tasks: Sequence[Task], operators: Mapping[str, Operator]
) -> list[Estimate]:
    """The same for `evaluate` and `room`, which run each workflow on each task."""
    rehearsed = tasks[:REHEARSED_TASKS]
    jobs = [(workflow, task) for workflow in workflows for task in rehearsed]
    scale = repeats * len(tasks) / len(rehearsed)
    return [priced(case, rehearse(jobs, case, operators, s) * scale, s) for case in CASES]


def rehearse(jobs: Sequence[tuple[str, Task]], case: str, operators: Mapping[str, Operator], s: Settings) -> np.ndarray:
    """The calls, prompt tokens, reply tokens and seconds of one core, for one run of each job."""
    rehearsal = Rehearsal(case)
    if not s.score_table:
        run_workflows([(*job, 0) for job in dict.fromkeys(jobs)], cast(Executor, rehearsal), operators, s)
    seconds = {kind: call_seconds(kind, s.executor, s.base_url) for kind in SECONDS}
    counts = [
        [1, reply.prompt_tokens, reply.reply_tokens, seconds[kind_of(request)]]
        for request, reply in rehearsal.replies.items()
    ]
    return np.array([[0, 0, 0, 0], *counts], dtype=float).sum(0)


def priced(case: str, total: np.ndarray, settings: Settings, more_seconds: float = 0) -> Estimate:
    calls, prompt, reply = map(round, total[:3].tolist())
    spent = price(settings, prompt, reply), minutes(case, total[3] + more_seconds, settings)
    return Estimate(case, calls, prompt, reply, *spent)


def minutes(case: str, seconds: float, settings: Settings) -> float | None:
    """In the low case every core helps fully. In the high case two do, which is as many as we have measured."""
    on_gpu = settings.device in ("cuda", "mps") or (settings.device == "auto" and settings.profile == "gpu")
    if np.isnan(seconds) or (seconds and on_gpu):
        return None
    cores = os.cpu_count() or 1
    return float(seconds * PACE[case] / (cores if case == "low" else min(cores, 2)) / 60)


def price(settings: Settings, prompt_tokens: int, reply_tokens: int) -> float | None:
    if settings.price_in is None or settings.price_out is None:
        return None if settings.base_url else 0.0
    return (prompt_tokens * settings.price_in + reply_tokens * settings.price_out) / 1e6
