"""Scores from really running the workflows, and grading what they return."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import SupportsFloat

from ..errors import ScoreFlowError
from ..executors.executor import Executor, open_executor
from ..grading import find_answer, grade
from ..grading.verdict import judge
from ..progress import say
from ..tasks import Task
from ..workflows.runner import Trace, run_workflows
from .scorer import Execution, Scorer

OWN_GRADER = "Graded by your own grader."


@dataclass(frozen=True)
class LiveScorer(Scorer):
    executor: Executor
    grades: dict[tuple[Task, str], float] = field(default_factory=dict, repr=False)

    def run(self, executions: Sequence[Execution]) -> tuple[list[Trace], list[float]]:
        traces = run_workflows(executions, self.executor, self.operators, self.settings)
        self.meter.check_any_usable()
        self.count(traces, repeats=1 + max((trace.repeat for trace in traces), default=0))
        return traces, self.grade_all([task for _, task, _ in executions], traces)

    def open_optimizer(self) -> Executor:
        if not self.settings.optimizer and not self.settings.optimizer_base_url:
            return self.executor
        return open_executor(self.settings, self.meter, "optimizer_")

    def explain(self, task: Task, trace: Trace, score: float) -> tuple[str | None, str]:
        if trace.error:
            return None, f"The workflow failed: {trace.error}"
        if self.own_grader:
            return find_answer(task, trace.output), OWN_GRADER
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
