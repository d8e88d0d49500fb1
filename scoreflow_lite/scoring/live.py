from .scorer import Scorer as LiveScorer  # noqa: F401
