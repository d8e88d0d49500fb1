"""From a reply to a grade, by rule. No model is ever asked."""

from .answers import find_answer
from .verdict import final_answer, grade, run_tests

__all__ = ["final_answer", "find_answer", "grade", "run_tests"]
