"""Scores replayed from a score table: real grades and token counts of a menu of workflows, recorded once.

The starter set has one table, and the real tasks another. No score needs the executor, but a generator still
samples and trains for real, and a search's optimizer really edits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import ScoreFlowError
from ..executors.calls import Reply, Request
from ..executors.executor import Executor, open_executor
from ..score_tables import FILE, FORMAT, REAL_FILE, Table, file_for, read_table  # noqa: F401
from ..settings import Settings
from ..storage import fingerprint
from ..tasks import Task
from ..tasks.listed import listing
from ..workflows.quality import canonical
from ..workflows.runner import Step, Trace
from .live import LiveScorer
from .scorer import Execution, Scored, Scorer

NO_TEXT = "(replayed from the score table, which keeps no text)"
REPLAYED = Request((("user", NO_TEXT),), 0, 0.0)


def table_for(settings: Settings) -> Table:
    """The table, if it holds what a run with these settings would ask for."""
    table = read_table(file_for(settings.tasks, settings.executor))
    for name, value in table.get("conditions", {}).items():
        if getattr(settings, name) != value:
            raise ScoreFlowError(f"The score table was recorded with {name} = {value}. Leave out one of the two.")
    for name, most in table.get("sizes", {}).items():
        if not 0 < (getattr(settings, name) or 0) <= most:
            raise ScoreFlowError(f"With the score table, {name} is at most {most}.")
    return table


def key_of(task: Task) -> str:
    """A real task goes by its id, since copies of a benchmark differ in their spaces."""
    return task.id if task.id in listing() else fingerprint([task.problem, task.answer])


@dataclass(frozen=True)
class ReplayedScorer(Scorer):
    table: Table = field(repr=False)

    @property
    def data(self) -> dict[str, object]:
        return {"score table": self.table}

    def run(self, executions: Sequence[Execution]) -> tuple[list[Trace], list[float]]:
        """The meter counts the calls that these once needed."""
        columns = {workflow: self.column_of(workflow) for workflow in {workflow for workflow, _, _ in executions}}
        found = [self.look_up(task, columns[workflow], repeat) for workflow, task, repeat in executions]
        replies = {call: Reply(NO_TEXT, *self.table["calls"][call]) for _, calls in found for call in calls}
        self.meter.check_budget(set(map(str, replies)))
        for call, reply in replies.items():
            self.meter.note_needed(str(call), reply, (0.0, 0.0))
        traces = []
        for (workflow, task, repeat), (_, calls) in zip(executions, found):
            step = Step("replay", {}, 0, calls=[(REPLAYED, replies[call]) for call in calls])
            traces.append(Trace(workflow, task.visible(), repeat, [step]))
        return traces, [grade for grade, _ in found]

    def open_optimizer(self) -> Executor:
        if self.settings.optimizer_base_url:
            raise ScoreFlowError("A server's model may write a workflow that the table lacks. Leave out score_table.")
        return self.live.open_optimizer()

    def with_text(self, scored: Sequence[Scored]) -> Sequence[Scored]:
        """The table keeps no text, so these run again. The budget has already paid for their calls."""
        with self.meter.counting("diagnosis"):
            return self.live.score([(each.workflow, each.task) for each in scored]) if scored else []

    @cached_property
    def live(self) -> LiveScorer:
        """For the starter set it finds our recorded replies. For real tasks the executor really runs."""
        executor = open_executor(replace(self.settings, recorded=True), self.meter)
        return LiveScorer(self.settings, self.family, self.operators, self.meter, executor)

    def explain(self, task: Task, trace: Trace, score: float) -> tuple[str | None, str]:
        return None, "Replayed from the score table."

    @cached_property
    def columns(self) -> list[str]:
        return list(map(canonical, self.table["workflows"]))

    def column_of(self, workflow: str) -> int:
        if (wanted := canonical(workflow)) not in self.columns:
            raise ScoreFlowError(f"The score table does not hold this workflow. Leave out score_table.\n{workflow}")
        return self.columns.index(wanted)

    def look_up(self, task: Task, column: int, repeat: int) -> tuple[float, list[int]]:
        try:
            grade, calls = self.table["runs"][key_of(task)][column][repeat]
        except LookupError:
            workflow = self.table["workflows"][column]
            raise ScoreFlowError(
                f"The score table has no run {repeat + 1} of the task {task.id} for\n{workflow}"
            ) from None
        return grade, calls
