"""AFlow (Zhang et al., 2025): a tree search for one workflow, in which a model makes one change at a time.

Departures: a child is scored `repeats` times, not 5; the variance filter is a setting; the choice is on validation.
"""

from collections.abc import Sequence
from statistics import fmean

from ..progress import say
from ..tasks import Task
from .optimizer import Optimizer
from .search import TOP, Node, Search, rounds, search_by, selection_probabilities

FILTER_RUNS = 5
PATIENCE = 5


def explore(tree: Search) -> str | None:
    if tree.settings.variance_filter:
        tree.train = varying_tasks(tree)
    tree.begin()
    optimizer = Optimizer(tree)
    for _ in rounds(tree.scorer):
        parent = select(tree)
        optimizer.edit(parent, parent.failures)
        if tree.settings.rounds and has_converged([node.score for node in tree.nodes]):
            return f"the mean of the top {TOP} did not rise for {PATIENCE} rounds"
    return None


def varying_tasks(tree: Search) -> Sequence[Task]:
    scored = tree.scorer.score([(tree.template, task) for task in tree.train], FILTER_RUNS)
    varying = [each.task for each in scored if len(set(each.grades)) > 1]
    say(f"The template's score varies on {len(varying)} of {len(scored)} tasks. With none, all are kept.")
    return varying or tree.train


def select(tree: Search) -> Node:
    """A parent among the best workflows and the root, which keeps a fresh start possible."""
    candidates = list({node.step: node for node in [*tree.top(), tree.nodes[0]]}.values())
    return tree.rng.choices(candidates, selection_probabilities([node.score for node in candidates]))[0]


def has_converged(scores: Sequence[float]) -> bool:
    earlier = scores[:-PATIENCE]
    return len(earlier) >= TOP and fmean(sorted(scores)[-TOP:]) <= fmean(sorted(earlier)[-TOP:])


search = search_by(explore)
