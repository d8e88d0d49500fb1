"""What is solved: a task, where tasks come from, and how they are split."""

from .task import FAMILIES, Task
