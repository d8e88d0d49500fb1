"""A workflow's score on a task: the mean grade of independent runs."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import fmean
from typing import SupportsFloat

from .errors import ScoreFlowError
from .executors.executor import Executor, open_executor
from .grading import grade
from .progress import say
from .settings import Settings
from .tasks import Task
from .workflows.operators import Operator, operators_for
from .workflows.runner import Trace, run_workflows
from .workflows.table import replay

Grader = Callable[[Task, str], float]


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
class Scorer:
    """What every method shares: the operators, the extractor, the executor with its cache, and the grader."""

    settings: Settings
    family: str  # math, qa, code or mixed
    operators: Mapping[str, Operator]
    executor: Executor
    grader: Grader = grade
    grades: dict[tuple[Task, str], float] = field(default_factory=dict, repr=False)

    def score(self, jobs: Sequence[tuple[str, Task]], repeats: int | None = None) -> list[Scored]:
        """Score each (workflow, task), with `settings.repeats` runs unless told otherwise."""
        n = repeats or self.settings.repeats
        runs = [(workflow, task, repeat) for workflow, task in jobs for repeat in range(n)]
        if self.settings.score_table:
            traces, grades = replay(runs, self.executor.meter)
        else:
            traces = run_workflows(runs, self.executor, self.operators, self.settings)
            self.executor.meter.check_any_usable()
            self.count(traces, n)
            grades = self.grade_all([task for _, task, _ in runs], traces)
        return [
            Scored(task, workflow, tuple(grades[i * n : i * n + n]), tuple(traces[i * n : i * n + n]))
            for i, (workflow, task) in enumerate(jobs)
        ]

    def grade_all(self, tasks: Sequence[Task], traces: Sequence[Trace]) -> list[float]:
        """A run that failed has the grade 0. An output is graded once, however many runs gave it."""
        outputs = [(task, trace.output) for task, trace in zip(tasks, traces) if not trace.error]
        new = [output for output in dict.fromkeys(outputs) if output not in self.grades]
        with ThreadPoolExecutor(2) as threads:
            # A user's grader stays on the caller's thread: it may use signals, as math-verify's timeouts do.
            each = threads.map if self.grader is grade else map
            self.grades.update(zip(new, each(lambda item: self.checked_grade(*item), new), strict=True))
        return [0.0 if trace.error else self.grades[task, trace.output] for task, trace in zip(tasks, traces)]

    def value(self, scored: Scored) -> float:
        """What methods maximize: the score less the price of its tokens, kept in [0, 1]."""
        if not self.settings.token_price:
            return scored.score
        if scored.tokens is None:
            raise ScoreFlowError("token_price needs token counts, and this server reports none.")
        return max(0.0, scored.score - self.settings.token_price * scored.tokens / 1000)

    def checked_grade(self, task: Task, output: str) -> float:
        value = self.grader(task, output)
        if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
            raise ScoreFlowError(f"The grader gave {value!r} on task {task.id}. A grade is a number from 0 to 1.")
        return float(value)

    def count(self, traces: list[Trace], repeats: int) -> None:
        counts = self.executor.meter.counts
        counts["operator_calls"] += sum(len(trace.replies) for trace in traces)
        counts.update(note for trace in traces for step in trace.steps for note in step.notes)
        texts = [tuple(reply.text for reply in trace.replies) for trace in traces]
        runs = [texts[i : i + repeats] for i in range(0, len(texts), repeats) if texts[i]]
        warning = "all repeats were identical"
        if repeats > 1 and len(set(texts)) >= 8 and all(len(set(run)) == 1 for run in runs) and not counts[warning]:
            counts[warning] = 1
            say(
                "Warning: all repeats were identical, so they add nothing and pass/fail scores turn Score-DPO into "
                "DPO. Raise executor_temperature; `transformers serve` also needs do_sample in extra_body."
            )


def family_of(tasks: Sequence[Task]) -> str:
    families = {task.family for task in tasks}
    return families.pop() if len(families) == 1 else "mixed"


def open_scorer(
    settings: Settings, family: str = "mixed", grader: Grader | None = None, extra_operators: Sequence[Operator] = ()
) -> Scorer:
    if settings.score_table and (grader or extra_operators):
        raise ScoreFlowError("The score table holds grades alone, so it cannot use your own grader or operators.")
    operators = operators_for(family, settings.operators, extra_operators)
    return Scorer(settings, family, operators, open_executor(settings), grader or grade)
