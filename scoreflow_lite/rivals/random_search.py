"""Random search over the grammar: what an optimizer model has to beat to be worth its calls."""

from collections.abc import Sequence
from pathlib import Path

from ..scoring import Scorer
from ..scoring.validation import Outcome
from ..tasks import Task
from .search import RANDOM_TRIES, Search, rounds, rounds_ended


def search(scorer: Scorer, train: Sequence[Task], validation: Sequence[Task], folder: Path) -> Outcome:
    return Search(scorer, train, validation).run(explore)


def explore(found: Search) -> str:
    found.add(found.template)
    for _ in rounds(found.scorer):
        draws = (found.grammar.sample(found.rng) for _ in range(RANDOM_TRIES))
        if not (workflow := next(filter(found.admits, draws), None)):
            return "no new workflow could be drawn"
        found.add(workflow)
    return rounds_ended(found.scorer)
