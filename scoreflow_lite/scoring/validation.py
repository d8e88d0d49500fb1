"""What every method hands back, and how all of them are validated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ..stats import interval
from ..tasks import Task
from .scorer import Scorer

Policy = Callable[[Sequence[Task]], list[str]]  # a workflow for each task
Validation = dict[str, Any]  # the part of a history row that `validate` fills in


@dataclass(frozen=True)
class Outcome:
    start: Policy
    best: Policy  # chosen on validation
    history: list[dict[str, Any]]  # a row a step, with at least step, calls, train_score and validation_score
    details: dict[str, Any] = field(default_factory=dict)  # joins the summary; a fixed `workflow` goes here


def always(workflow: str) -> Policy:
    return lambda tasks: [workflow] * len(tasks)


def validate(scorer: Scorer, policy: Policy, tasks: Sequence[Task]) -> Validation:
    """How a policy does on validation tasks, and what has been spent so far. Its score is less any token_price."""
    scored = scorer.score(list(zip(policy(tasks), tasks, strict=True)), scorer.settings.test_repeats)
    values = [scorer.value(each) for each in scored]
    parts: Validation = {}
    if scorer.settings.token_price:
        plain, tokens = fmean(each.score for each in scored), fmean(each.tokens or 0 for each in scored)
        parts = {"validation_plain_score": plain, "validation_tokens": tokens}
    return parts | {
        "validation_score": fmean(values),
        "validation_interval": list(interval(values, [task.group for task in tasks])),
        "validation_scores": values,
        "calls": calls_spent(scorer),
    }


def calls_spent(scorer: Scorer) -> int:
    return scorer.meter.needed["optimization"].calls
