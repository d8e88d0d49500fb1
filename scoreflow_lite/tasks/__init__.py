"""Tasks: where they come from, and how they are split."""

from ..task import FAMILIES, Task
from .labels import shared_labels, with_labels
from .loading import load_tasks
from .splits import Splits, split_tasks

__all__ = ["FAMILIES", "Splits", "Task", "load_tasks", "shared_labels", "split_tasks", "with_labels"]
