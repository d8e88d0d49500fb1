"""A workflow's score on a task: the mean grade of independent runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ..errors import ScoreFlowError
from ..executors.executor import Executor
from ..executors.meter import Meter
from ..settings import Settings
from ..tasks import Task
from ..workflows.grammar import Grammar, grammar_of
from ..workflows.operators import Operator
from ..workflows.runner import Trace

Grader = Callable[[Task, str], float]
Execution = tuple[str, Task, int]  # a workflow, a task, and which repeat it is


@dataclass(frozen=True)
class Scored:
    """One workflow on one task, over all its repeats. A run that failed has the grade 0."""

    task: Task
    workflow: str
    grades: tuple[float, ...]
    traces: tuple[Trace, ...] = field(repr=False)

    @property
    def score(self) -> float:
        return fmean(self.grades)

    @property
    def error(self) -> str | None:
        return next((trace.error for trace in self.traces if trace.error), None)

    @property
    def calls(self) -> float:
        """Executor calls a run, cached or not."""
        return fmean(len(trace.replies) for trace in self.traces)

    @property
    def tokens(self) -> float | None:
        counts = [trace.tokens for trace in self.traces]
        return None if None in counts else fmean(count or 0 for count in counts)


@dataclass(frozen=True)
class Scorer(ABC):
    """What every method shares: the operators, the scores, and the meter that counts their cost."""

    settings: Settings
    family: str  # math, qa, code or mixed
    operators: Mapping[str, Operator]
    meter: Meter
    own_grader: Grader | None
    data: dict[str, Any] = field(repr=False)  # what decides a grade, beyond the settings and the code

    @abstractmethod
    def run(self, executions: Sequence[Execution]) -> tuple[list[Trace], list[float]]:
        """The trace and the grade of each."""

    @abstractmethod
    def explain(self, task: Task, trace: Trace, score: float) -> tuple[str | None, str]:
        """What was read as a run's answer, and why it got its grade."""

    @abstractmethod
    def open_optimizer(self) -> Executor:
        """The model that edits and judges workflows in a search. Its calls count in the budget."""

    @property
    def grammar(self) -> Grammar:
        """The workflows that a method may write."""
        return grammar_of(self.settings, self.operators)

    def score(self, jobs: Sequence[tuple[str, Task]], repeats: int | None = None) -> list[Scored]:
        """Score each (workflow, task), with `settings.repeats` runs unless told otherwise."""
        n = repeats or self.settings.repeats
        traces, grades = self.run([(workflow, task, repeat) for workflow, task in jobs for repeat in range(n)])
        return [
            Scored(task, workflow, tuple(grades[i * n : i * n + n]), tuple(traces[i * n : i * n + n]))
            for i, (workflow, task) in enumerate(jobs)
        ]

    def with_text(self, scored: Sequence[Scored]) -> Sequence[Scored]:
        """The same jobs, with the replies in their traces, for a model to read."""
        return scored

    def value(self, scored: Scored) -> float:
        """What methods maximize: the score less the price of its tokens, kept in [0, 1]."""
        if not self.settings.token_price:
            return scored.score
        if scored.tokens is None:
            raise ScoreFlowError("token_price needs token counts, and this server reports none.")
        return priced(scored.score, scored.tokens, self.settings.token_price)


def priced(score: float, tokens: float, price: float) -> float:
    return max(0.0, score - price * tokens / 1000)
