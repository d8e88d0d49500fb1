"""Scores replayed from a score table. No score needs the executor, but a generator still samples and trains."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import ScoreFlowError
from ..executors.calls import Reply, Request
from ..executors.executor import Executor, open_executor
from ..pairs import canonical
from ..profiles import is_local_model
from ..score_tables import Table, file_for, read_table
from ..settings import Settings
from ..storage import fingerprint
from ..tasks import Task
from ..tasks.listed import listing
from ..workflows.runner import Step, Trace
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


@dataclass(frozen=True, kw_only=True)
class ReplayedScorer(Scorer):
    table: Table = field(repr=False)
    executor: Executor = field(init=False, repr=False, compare=False)  # it has none, and opens no call cache

    @property
    def data(self) -> Table:
        return {"score table": self.table}

    def run(self, executions: Sequence[Execution]) -> tuple[list[Trace], list[float]]:
        """The meter counts the calls that these once needed."""
        s, runs = self.settings, self.table["runs"]
        free = (0.0, 0.0) if is_local_model(s.executor) else None
        prices = free if s.price_in is None or s.price_out is None else (s.price_in, s.price_out)
        held = {canonical(workflow): column for column, workflow in enumerate(self.table["workflows"])}
        columns = {workflow: held.get(canonical(workflow)) for workflow in {each[0] for each in executions}}
        replies: dict[str, Reply] = {}
        traces, grades = [], []
        for workflow, task, repeat in executions:
            try:
                grade, calls = (runs.get(task.id) or runs[key_of(task)])[columns[workflow]][repeat]
            except (LookupError, TypeError):
                lacks = f"The score table does not hold this workflow (run {repeat + 1} of {task.id})."
                raise ScoreFlowError(f"{lacks} Leave out score_table.\n{workflow}") from None
            replies |= {str(call): Reply(NO_TEXT, *self.table["calls"][call]) for call in calls}
            step = Step("replay", {}, 0, calls=[(REPLAYED, replies[str(call)]) for call in calls])
            traces.append(Trace(workflow, task.visible(), repeat, [step]))
            grades.append(grade)
        self.meter.check_budget(set(replies))
        for call, reply in replies.items():
            self.meter.note_needed(call, reply, prices)
        return traces, grades

    def open_optimizer(self) -> Executor:
        if "menu" in self.table:
            raise ScoreFlowError("This table has no replies for an optimizer to read. Try fixed, router or scoreflow.")
        if self.settings.optimizer_base_url:
            raise ScoreFlowError("A server's model may write a workflow that the table lacks. Leave out score_table.")
        return self.live.open_optimizer()

    def with_text(self, scored: Sequence[Scored]) -> Sequence[Scored]:
        """The table keeps no text, so these run again. The budget has already paid for their calls."""
        with self.meter.counting("diagnosis"):
            return self.live.score([(each.workflow, each.task) for each in scored]) if scored else []

    @cached_property
    def live(self) -> Scorer:
        """For the starter set it finds our recorded replies. For real tasks the executor really runs."""
        executor = open_executor(replace(self.settings, recorded=True), self.meter)
        return Scorer(self.settings, self.family, self.operators, self.meter, executor)

    def explain(self, task: Task, trace: Trace, score: float) -> tuple[str | None, str]:
        return None, "Replayed from the score table."
