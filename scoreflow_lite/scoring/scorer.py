"""A workflow's score on a task: the mean grade of independent runs."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, SupportsFloat

from ..errors import ScoreFlowError
from ..executors.executor import Executor, open_executor
from ..executors.meter import Meter
from ..grading import find_answer, grade
from ..grading.verdict import judge
from ..progress import say
from ..settings import Settings
from ..tasks import Task
from ..workflows.grammar import Grammar, grammar_of
from ..workflows.operators import Operator
from ..workflows.runner import Trace, run_workflows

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
class Scorer:
    """What every method shares: the operators, the scores, and the meter that counts their cost."""

    settings: Settings
    family: str  # math, qa, code or mixed
    operators: Mapping[str, Operator]
    meter: Meter
    executor: Executor
    own_grader: Grader | None = None
    grades: dict[tuple[Task, str], float] = field(default_factory=dict, repr=False)

    @property
    def data(self) -> dict[str, Any]:
        """What decides a grade, beyond the settings and the code."""
        return {"folder of the executor": self.executor.backend.identity.get("weights", [])}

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

    def run(self, executions: Sequence[Execution]) -> tuple[list[Trace], list[float]]:
        traces = run_workflows(executions, self.executor, self.operators, self.settings)
        self.meter.check_any_usable()
        self.count(traces, repeats=1 + max((trace.repeat for trace in traces), default=0))
        return traces, self.grade_all([task for _, task, _ in executions], traces)

    def open_optimizer(self) -> Executor:
        """The model that edits and judges workflows in a search. Its calls count in the budget."""
        if not self.settings.optimizer and not self.settings.optimizer_base_url:
            return self.executor
        return open_executor(self.settings, self.meter, "optimizer_")

    def explain(self, task: Task, trace: Trace, score: float) -> tuple[str | None, str]:
        """What was read as a run's answer, and why it got its grade."""
        if trace.error:
            return None, f"The workflow failed: {trace.error}"
        if self.own_grader:
            return find_answer(task, trace.output), "Graded by your own grader."
        if task.family == "code" and score == 1:  # running the tests again would tell nothing new
            return find_answer(task, trace.output), "The tests pass."
        verdict = judge(task, trace.output)
        return verdict.found, verdict.reason

    def grade_all(self, tasks: Sequence[Task], traces: Sequence[Trace]) -> list[float]:
        """A run that failed has the grade 0. An output is graded once, however many runs gave it."""
        outputs = [(task, trace.output) for task, trace in zip(tasks, traces) if not trace.error]
        new = [output for output in dict.fromkeys(outputs) if output not in self.grades]
        with ThreadPoolExecutor(2) as threads:
            # A user's grader stays on the caller's thread: it may use signals, as math-verify's timeouts do.
            each = map if self.own_grader else threads.map
            self.grades.update(zip(new, each(lambda item: self.checked_grade(*item), new), strict=True))
        return [0.0 if trace.error else self.grades[task, trace.output] for task, trace in zip(tasks, traces)]

    def checked_grade(self, task: Task, output: str) -> float:
        value = (self.own_grader or grade)(task, output)
        if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
            raise ScoreFlowError(f"The grader gave {value!r} on task {task.id}. A grade is a number from 0 to 1.")
        return float(value)

    def count(self, traces: list[Trace], repeats: int) -> None:
        counts = self.meter.counts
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


def priced(score: float, tokens: float, price: float) -> float:
    return max(0.0, score - price * tokens / 1000)
