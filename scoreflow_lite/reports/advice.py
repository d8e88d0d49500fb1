"""`room`: before anything is trained, will choosing a workflow for each task pay on these tasks?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..rivals.blocks import blocks_of
from ..rivals.room import WORTH_TRAINING, Gain, room_by_reading, room_by_trying, verdict
from ..rivals.router import features_of
from ..rivals.search import first_answers
from ..scoring import Grader, Scored, family_of, open_scorer
from ..settings import Settings
from ..tasks import Task
from ..tasks.loading import prepare
from ..tasks.splits import split_tasks
from ..workflows.operators import Operator
from .tables import Table, with_interval

SENTENCES = {
    "train": "Train a generator: a task's text tells which workflow suits it.",
    "fixed": "Use the fixed workflow {best}: choosing for each task shows no gain that is worth training for.",
    "more tasks": "Bring more tasks, and raise n_train: {tasks} cannot tell whether a generator would beat {best}.",
    "not measured": "These scores cannot tell what suits a task: {fault}.",
}


@dataclass(frozen=True, repr=False)
class Room:
    """What `room` measured. It prints as the command's report."""

    workflows: list[str]
    tasks: list[Task]
    grades: np.ndarray  # (workflows, tasks, repeats)
    by_trying: Gain | None
    by_reading: Gain
    replayed: bool
    fault: str = ""  # why the scores say nothing of the workflows

    @property
    def verdict(self) -> str:
        found = verdict(self.by_trying, self.by_reading)
        return "not measured" if self.fault and found != "train" else found

    @property
    def best(self) -> str:
        """The single workflow that scored highest."""
        return self.workflows[self.grades.mean((1, 2)).argmax()]

    def table(self) -> Table:
        """A row for each kind of task, and one for all: each workflow's score, and the room."""
        kinds: dict[str, list[int]] = {}
        for place, task in enumerate(self.tasks):
            kinds.setdefault(task.kind, []).append(place)
        rows = []
        for kind, places in [*(kinds.items() if len(kinds) > 1 else ()), ("all", list(range(len(self.tasks))))]:
            row: dict[str, Any] = {"kind": kind, "tasks": len(places)}
            for number, score in enumerate(self.grades[:, places].mean((1, 2)), start=1):
                row[f"#{number}"] = f"{score:.2f}"
            among = Gain(*(values[places] for values in vars(self.by_reading).values()))
            rows.append(row | {"room by reading": shown(among)})
        return Table(rows)

    def __repr__(self) -> str:
        best = f"#{self.workflows.index(self.best) + 1}"
        listed = [f"#{n} " + ("".join(blocks_of(each)) or each).strip() for n, each in enumerate(self.workflows, 1)]
        replayed = ", replayed from the score table" if self.replayed else ""
        trying = shown(self.by_trying) if self.by_trying else "it needs 2 repeats or more"
        return "\n\n".join(
            [
                "\n".join([f"Scored on {len(self.tasks):,} training tasks{replayed}:", *listed]),
                repr(self.table()),
                f"The best single workflow is {best}, which scores {self.by_reading.fixed.mean():.3f}:\n{self.best}",
                "The room over one workflow for all, with its 95% interval:\n"
                f"  choosing by trying each workflow on the task: {trying}\n"
                f"  choosing by reading the task, as a generator must: {shown(self.by_reading)}",
                SENTENCES[self.verdict].format(best=best, tasks=len(self.tasks), fault=self.fault),
            ]
        )


def shown(gain: Gain) -> str:
    return with_interval(gain.mean, gain.interval, signed=True)


def room(
    settings: Settings | None = None,
    *,
    grader: Grader | None = None,
    extra_operators: Sequence[Operator] = (),
    **options: Any,
) -> Room:
    """Score every first answer on the training tasks. `optimize` with the same arguments finds those calls cached."""
    settings, tasks = prepare(settings, options | {"budget": "none"})
    train = split_tasks(tasks, settings).train
    scorer = open_scorer(settings, family_of(tasks), grader, extra_operators)
    firsts = first_answers(scorer.grammar)
    on_offer = scorer.grammar.expand("<workflow>") if settings.score_table else firsts  # a replay is free
    scored = scorer.score([(workflow, task) for workflow in on_offer for task in train])
    less_the_price = [np.array(each.grades) + (scorer.value(each) - each.score) for each in scored]
    grades = np.reshape(less_the_price, (len(on_offer), len(train), -1))
    groups, words = [task.group for task in train], features_of(train)
    by_reading = room_by_reading(grades, groups, (words @ words.T).toarray())
    listed = list(dict.fromkeys([*firsts, on_offer[grades.mean((1, 2)).argmax()]]))
    their_grades = grades[[on_offer.index(workflow) for workflow in listed]]
    by_trying = room_by_trying(grades, groups)
    return Room(listed, train, their_grades, by_trying, by_reading, settings.score_table, fault_in(scored))


def fault_in(scored: list[Scored]) -> str:
    """Workflows that cannot finish, or that hardly ever score, are level whatever would suit the tasks."""
    for workflow in dict.fromkeys(each.workflow for each in scored):
        traces = [trace for each in scored if each.workflow == workflow for trace in each.traces]
        if len(errors := [trace.error for trace in traces if trace.error]) > len(traces) / 2:
            return f"most runs of a workflow failed ({errors[0]})"
    if np.mean([each.score for each in scored]) < WORTH_TRAINING / 2:
        return "hardly any answer was right. To see why, run `evaluate cot` and then `inspect`"
    return ""
