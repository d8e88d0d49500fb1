"""Tasks: where they come from, how they are split, and how an answer to one is graded."""

from .answers import find_answer
from .grading import grade, run_tests
from .loading import load_tasks
from .splits import Splits, split_tasks
from .task import FAMILIES, Task

__all__ = ["FAMILIES", "Splits", "Task", "find_answer", "grade", "load_tasks", "run_tests", "split_tasks"]
