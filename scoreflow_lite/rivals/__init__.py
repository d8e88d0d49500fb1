"""What ScoreFlow is compared with: searches for one workflow, a router, baselines, and other objectives."""

from ..scoring.validation import Outcome
from .baselines import baseline
from .blocks import without
from .optimizer import Optimizer
from .search import Search, rounds, selection_probabilities
