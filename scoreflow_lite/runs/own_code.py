"""To be deleted."""

from ..ideas import OWN_FUNCTIONS, load_function

__all__ = ["OWN_FUNCTIONS", "load_function"]
