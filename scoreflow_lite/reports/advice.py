"""`room`: before anything is trained, will choosing a workflow for each task pay on these tasks?"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from ..rivals.blocks import blocks_of
from ..rivals.room import WORTH_TRAINING, Gain, room_by_reading, room_by_trying, verdict
from ..rivals.router import features_of
from ..rivals.search import first_answers
from ..scoring import Grader, Scored, Scorer, family_of, open_scorer
from ..settings import Settings
from ..tasks import Task
from ..tasks.loading import prepare
from ..tasks.splits import split_tasks
from ..workflows.operators import Operator
from .dry_run import call_cost
from .tables import Table, dollars, with_interval

FAILING = 0.25
SENTENCES = {
    "train": "Train a generator: a task's text tells which workflow suits it.",
    "fixed": "Use the fixed workflow {best}: choosing for each task shows no gain that is worth training for.",
    "more tasks": "Bring more tasks, and raise n_train: {tasks} cannot tell whether a generator would beat {best}.",
    "not measured": "These scores cannot tell what suits a task: {fault}.",
}


@dataclass(frozen=True, repr=False)
class Room:
    """What `room` measured. It prints as the command's report."""

    verdict: str
    best: str  # the single workflow that scored highest
    workflows: list[str]
    grades: np.ndarray  # (workflows, tasks, repeats), less any token_price
    by_trying: Gain | None
    by_reading: Gain
    report: str

    def __repr__(self) -> str:
        return self.report


def room(
    settings: Settings | None = None,
    *,
    grader: Grader | str | None = None,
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
    groups, words, best = [task.group for task in train], features_of(train), on_offer[grades.mean((1, 2)).argmax()]
    trying, reading = room_by_trying(grades, groups), room_by_reading(grades, groups, (words @ words.T).toarray())
    listed = {each: [s for s in scored if s.workflow == each] for each in [*firsts, best]}
    grades, number = grades[list(map(on_offer.index, listed))], f"#{list(listed).index(best) + 1}"
    fault, found = fault_in(listed), verdict(trying, reading)
    found = "not measured" if fault and found != "train" else found
    report = [
        f"Scored on {len(train):,} training tasks{', replayed from the score table' if settings.score_table else ''}:",
        *(f"#{n} " + ("".join(blocks_of(each)) or each).strip() for n, each in enumerate(listed, 1)),
        f"\n{Table([cost_row(n, its, scorer) for n, its in enumerate(listed.values(), 1)])}\n",
        f"{'Priced scores' if settings.token_price else 'Scores'} by kind:\n{by_kind(train, grades, reading)}\n",
        *failing_kinds(listed, scorer),
        f"The best single workflow is {number}:\n{best}\n",
        f"The {'priced ' if settings.token_price else ''}room over one workflow for all, with its 95% interval:",
        f"  choosing by trying each workflow on the task: {shown(trying) if trying else 'it needs 2 repeats or more'}",
        f"  choosing by reading the task, as a generator must: {shown(reading)}\n",
        SENTENCES[found].format(best=number, tasks=len(train), fault=fault),
    ]
    return Room(found, best, list(listed), grades, trying, reading, "\n".join(report))


def shown(gain: Gain) -> str:
    return with_interval(gain.mean, gain.interval, signed=True)


def by_kind(tasks: list[Task], grades: np.ndarray, reading: Gain) -> Table:
    kinds, rows = np.array([task.kind for task in tasks]), []
    parts = [(kind, kinds == kind) for kind in dict.fromkeys(kinds.tolist()) if any(kinds != kind)]
    for kind, own in [*parts, ("all", np.full(len(tasks), True))]:
        scores = {f"#{n}": f"{score:.2f}" for n, score in enumerate(grades[:, own].mean((1, 2)), 1)}
        room = shown(Gain(reading.fixed[own], reading.chosen[own], reading.groups[own]))
        rows.append({"kind": kind, "tasks": int(own.sum()), **scores, "room by reading": room})
    return Table(rows)


def cost_row(number: int, scored: list[Scored], scorer: Scorer) -> dict[str, Any]:
    row = {"workflow": f"#{number}", "score": fmean(each.score for each in scored)}
    if scorer.settings.token_price:
        row["priced score"] = fmean(map(scorer.value, scored))
    runs = [trace for each in scored for trace in each.traces]
    counts = np.array([[reply.prompt_tokens, reply.reply_tokens] for run in runs for reply in run.replies], dtype=float)
    _, tokens, paid = call_cost(scorer.settings, *counts.reshape(-1, 2).sum(0) / len(runs))
    row["tokens a task"] = None if np.isnan(tokens) else round(tokens)
    return row | {"dollars per 1,000 tasks": dollars(None if np.isnan(paid) else 1000 * paid)}


def failing_kinds(by_workflow: dict[str, list[Scored]], scorer: Scorer) -> list[str]:
    """Choosing cannot help where every workflow fails, but a sentence often can."""
    lines, first = [], next(iter(by_workflow.values()))
    for kind in dict.fromkeys(each.task.kind for each in first):
        best = max(fmean(each.score for each in its if each.task.kind == kind) for its in by_workflow.values())
        if best <= FAILING:
            worst = min((each for each in first if each.task.kind == kind), key=lambda each: each.grades[0])
            found, _ = scorer.explain(worst.task, worst.traces[0], worst.grades[0])
            got = f" For {worst.task.id}, #1 gave {found[:60]!r}, not {worst.task.answer[:60]!r}." if found else ""
            lines.append(f"Every workflow fails on {kind or 'these tasks'}: the best scores {best:.2f}.{got}")
    advice = 'If the answers follow a convention, state it: --instruction "Give the answer in minutes."'
    return [*lines, f"{advice}\n"] if lines else []


def fault_in(by_workflow: dict[str, list[Scored]]) -> str:
    """Workflows that cannot finish, or that hardly ever score, are level whatever would suit the tasks."""
    for scored in by_workflow.values():
        errors = [trace.error for each in scored for trace in each.traces]
        if errors.count(None) < len(errors) / 2:
            return f"most runs of a workflow failed ({next(filter(None, errors))})"
    if all(fmean(each.score for each in scored) < WORTH_TRAINING for scored in by_workflow.values()):
        return "hardly any answer was right. To see why, run `evaluate cot` and then `inspect`"
    return ""
