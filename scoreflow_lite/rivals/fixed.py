"""The best fixed workflow that a wide search finds: a beam search over the grammar, with no optimizer model.

It shows what one workflow for all tasks can reach, however weak the optimizer of AFlow or JudgeFlow may be.
"""

from collections.abc import Sequence
from statistics import fmean

from ..progress import say
from ..tasks import Task
from ..workflows.grammar import assemble
from .blocks import blocks_of
from .search import TOP, Search, first_answers, rounds, search_by

ROUNDS_PER_PARENT = 5  # the default of 10 rounds extends the best two workflows, and then the best


def explore(beam: Search) -> str | None:
    beam.add(beam.template)
    if beam.grammar.is_menu:
        confirm(beam, screen(beam, beam.grammar.expand("<workflow>"), beam.train)[:TOP])
        return "every workflow of the grammar was screened"
    if beam.settings.rounds:
        search_with(beam, width=beam.settings.rounds // ROUNDS_PER_PARENT)
        return "the beam search was finished"
    for width in rounds(beam.scorer):  # a wider beam repeats the calls of a narrower one, and adds to them
        search_with(beam, width)
    return None


def search_with(beam: Search, width: int) -> None:
    ranked = screen(beam, first_answers(beam.grammar), beam.train)
    for depth, size in enumerate((max(width, 1), width // 2), start=1):
        confirm(beam, ranked[:1])
        if parents := [workflow for workflow in ranked if len(blocks_of(workflow)) == depth][:size]:
            children = [child for parent in parents for child in extend(beam, parent, thorough=width > 0)]
            ranked = screen(beam, ranked + children, beam.train)
    confirm(beam, ranked[: max(width, 1)])
    say(f"{len(ranked)} workflows were screened on all training tasks.")


def extend(beam: Search, parent: str, thorough: bool) -> list[str]:
    """The parent with each block added. Loops and ensembles cost most, so only the best on a few tasks goes on."""
    grammar, blocks = beam.grammar, blocks_of(parent)
    if not thorough:  # only switches to another first answer, whose calls have all been made
        others = [first for first in grammar.expand("<first>") if first not in blocks]
        switches = [block for block in grammar.expand("<conditional>") if block.endswith(tuple(others))]
        return [assemble([*blocks, block]) for block in switches]
    children = {assemble([*blocks, block]): "range(" in block for block in grammar.expand("<block>")}
    costly = [child for child, repeats_calls in children.items() if repeats_calls]
    best = screen(beam, costly, beam.train[: max(len(beam.train) // 4, 6)])[0]
    return [child for child in children if child not in costly] + [best]


def screen(beam: Search, workflows: Sequence[str], tasks: Sequence[Task]) -> list[str]:
    """Best first, by one run a task. Of equals, the one with fewer calls comes first."""
    scored = beam.scorer.score([(workflow, task) for workflow in workflows for task in tasks], repeats=1)
    rows = {workflow: scored[i * len(tasks) : (i + 1) * len(tasks)] for i, workflow in enumerate(workflows)}
    return sorted(rows, key=lambda w: (-fmean(map(beam.scorer.value, rows[w])), sum(each.calls for each in rows[w])))


def confirm(beam: Search, finalists: Sequence[str]) -> None:
    for workflow in filter(beam.is_new, finalists):
        shorter = assemble(blocks_of(workflow)[:-1])
        parent = next((node for node in beam.nodes if node.workflow == shorter), None)
        beam.validate(beam.add(workflow, parent))


search = search_by(explore)
