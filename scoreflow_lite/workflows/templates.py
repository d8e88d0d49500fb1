"""Moved."""

from .grammar import on_offer
from .operators import describe

__all__ = ["describe", "on_offer"]
