"""What a run would cost, estimated without calling a model.

Random workflows of the grammar stand for the method's, and run on a few training tasks with placeholder replies.
The two cases are not bounds: a trained generator may favour longer workflows, and a cache or an early stop saves calls.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from random import Random
from typing import Any, cast

import numpy as np

from ..errors import ScoreFlowError
from ..executors.calls import Reply, Request
from ..executors.exchange import GoOn
from ..executors.executor import Executor
from ..rivals.optimizer import ATTEMPTS
from ..rivals.search import TOP
from ..scoring import family_of
from ..settings import Settings
from ..tasks import Splits, Task, split_tasks
from ..tasks.loading import prepare
from ..workflows.grammar import Grammar, grammar_for
from ..workflows.operators import Operator, operators_for
from ..workflows.runner import run_workflows
from .methods import METHODS, WITH_AN_OPTIMIZER

REHEARSED_TASKS = 12
CHARACTERS_PER_TOKEN = 4
OPTIMIZER_PROMPT_TOKENS = 800
ROUNDS_OF_A_BUDGET = 10  # only for the mix of calls; the budget sets their number
# low: short replies that agree, and programs that work. high: the longest replies, and programs that fail.
CASES = ("low", "high")


@dataclass(frozen=True)
class Estimate:
    case: str
    calls: int
    prompt_tokens: int
    reply_tokens: int
    dollars: float | None  # None for a server without prices


@dataclass
class Rehearsal:
    """Takes the executor's place, and keeps each distinct request."""

    case: str
    replies: dict[Request, Reply] = field(default_factory=dict)

    def converse(self, requests: Sequence[Request], go_on: GoOn) -> None:
        while requests:
            requests = go_on({each: self.replies.setdefault(each, self.placeholder(each)) for each in requests})

    def placeholder(self, request: Request) -> Reply:
        low, code = self.case == "low", request.prefill.startswith("```")
        if code:
            text = "print(1)" if low else "raise ValueError"
        else:  # the long reply states no answer, so the extractor is paid for too
            text = "Answer: 1" if low else f"Reply {len(self.replies)} goes\non".ljust(longest(request), ".")
        prompt = sum(len(turn) for _, turn in request.messages)
        return Reply(text, tokens_in(prompt), tokens_in(len(text)) if low else request.max_tokens)


def longest(request: Request) -> int:
    return request.max_tokens * CHARACTERS_PER_TOKEN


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
    found = []
    for case in CASES:
        rng = Random(s.seed)

        def cost(workflows: int, runs: int, case: str = case, rng: Random = rng) -> np.ndarray:
            jobs = [(grammar.sample(rng), task) for task in rehearsed for _ in range(workflows)]
            return rehearse(jobs, case, operators, s) * runs / len(rehearsed)

        trained, validated = workflows_scored(method, s, grammar, rounds)
        total = cost(trained, len(splits.train) * (1 if method == "fixed" else s.repeats))
        total += cost(validated, len(splits.validation) * s.test_repeats)
        if method in WITH_AN_OPTIMIZER:
            judged = len(splits.train) if method == "judgeflow" and case == "high" else 0
            calls = rounds * (judged + (ATTEMPTS if case == "high" else 1))
            total += calls * np.array([1, OPTIMIZER_PROMPT_TOKENS, s.workflow_tokens])
        if s.budget and total[0] and (total[0] > s.budget or (not s.rounds and method != "scoreflow")):
            total *= s.budget / total[0]
        total += cost(2, len(splits.test) * s.test_repeats)  # the start, and the best
        found.append(priced(case, total, s))
    return found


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


def estimate_workflow(
    workflow: str, s: Settings, tasks: Sequence[Task], operators: Mapping[str, Operator]
) -> list[Estimate]:
    """The same for `evaluate`."""
    jobs = [(workflow, task) for task in tasks[:REHEARSED_TASKS]]
    runs = len(tasks) * s.test_repeats
    return [priced(case, rehearse(jobs, case, operators, s) * runs / len(jobs), s) for case in CASES]


def rehearse(jobs: Sequence[tuple[str, Task]], case: str, operators: Mapping[str, Operator], s: Settings) -> np.ndarray:
    """The calls, prompt tokens and reply tokens of one run of each job."""
    rehearsal = Rehearsal(case)
    if not s.score_table:
        run_workflows([(*job, 0) for job in dict.fromkeys(jobs)], cast(Executor, rehearsal), operators, s)
    counts = [[1, reply.prompt_tokens, reply.reply_tokens] for reply in rehearsal.replies.values()]
    return np.array([[0, 0, 0], *counts], dtype=float).sum(0)


def priced(case: str, total: np.ndarray, settings: Settings) -> Estimate:
    calls, prompt, reply = map(round, total.tolist())
    return Estimate(case, calls, prompt, reply, price(settings, prompt, reply))


def price(settings: Settings, prompt_tokens: int, reply_tokens: int) -> float | None:
    if settings.price_in is None or settings.price_out is None:
        return None if settings.base_url else 0.0
    return (prompt_tokens * settings.price_in + reply_tokens * settings.price_out) / 1e6
