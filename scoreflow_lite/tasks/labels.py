"""How a classifier's task shows its labels, while optimizing and while solving."""

from collections.abc import Sequence
from dataclasses import replace

from .task import Task


def with_labels(question: str | Task, labels: Sequence[str]) -> Task:
    """The question as a file with these labels would show it. Without labels, or with its own options, it stays."""
    task = question if isinstance(question, Task) else Task("question", "", question, "")
    if not labels or task.options:
        return task
    return replace(task, problem=f"{task.problem}\nLabels: {', '.join(labels)}", metric="label", options=tuple(labels))


def shared_labels(tasks: Sequence[Task]) -> tuple[str, ...]:
    """The labels of these tasks if they make one classifier, and otherwise none."""
    found = {task.options if task.metric == "label" else () for task in tasks}
    return found.pop() if len(found) == 1 else ()
