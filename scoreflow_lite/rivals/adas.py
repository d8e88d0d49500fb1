"""ADAS (Hu et al., 2024): a model sees a flat archive of workflows with their scores, and writes a new one."""

from .optimizer import Optimizer
from .search import Search, rounds, search_by


def explore(archive: Search) -> None:
    archive.begin()
    optimizer = Optimizer(archive)
    for _ in rounds(archive.scorer):
        optimizer.invent()


search = search_by(explore)
