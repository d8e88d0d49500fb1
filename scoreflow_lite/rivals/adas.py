"""ADAS (Hu et al., 2024): a model sees a flat archive of workflows with their scores, and writes a new one."""

from collections.abc import Sequence
from pathlib import Path

from ..scoring import Scorer
from ..scoring.validation import Outcome
from ..tasks import Task
from .optimizer import Optimizer
from .search import Search, rounds, rounds_ended


def search(scorer: Scorer, train: Sequence[Task], validation: Sequence[Task], folder: Path) -> Outcome:
    return Search(scorer, train, validation).run(explore)


def explore(archive: Search) -> str:
    archive.add(archive.template)
    optimizer = Optimizer(archive)
    for _ in rounds(archive.scorer):
        optimizer.invent()
    return rounds_ended(archive.scorer)
