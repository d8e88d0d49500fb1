"""Random search over the grammar: what an optimizer model has to beat to be worth its calls."""

from .search import RANDOM_TRIES, Search, rounds, search_by


def explore(found: Search) -> str | None:
    found.begin()
    for _ in rounds(found.scorer):
        draws = (found.grammar.sample(found.rng) for _ in range(RANDOM_TRIES))
        if not (workflow := next(filter(found.admits, draws), None)):
            return "no new workflow could be drawn"
        found.add(workflow)
    return None


search = search_by(explore)
