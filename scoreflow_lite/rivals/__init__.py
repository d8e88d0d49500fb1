"""What ScoreFlow is compared with: searches for one workflow, a router, baselines, and other objectives."""

from ..scoring.validation import Outcome, calls_spent
from .baselines import BASELINES, baseline
from .blocks import without
from .optimizer import Optimizer
from .search import Search, rounds, selection_probabilities

__all__ = [
    "BASELINES",
    "Optimizer",
    "Outcome",
    "Search",
    "baseline",
    "calls_spent",
    "rounds",
    "selection_probabilities",
    "without",
]
