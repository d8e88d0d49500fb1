"""From a name or a path to tasks."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import ScoreFlowError
from ..settings import suggest
from .answers import metric_of
from .task import FAMILIES, Task

Source = str | os.PathLike[str]
STARTERS = ["starter", *(f"starter:{family}" for family in FAMILIES)]


def load_tasks(source: Source | Sequence[Source], *, seed: int = 0, difficulty: int = 2) -> list[Task]:
    """The tasks of "starter", a benchmark's name or a file; or of several, in a list or joined by commas."""
    tasks: list[Task] = []
    seen: Counter[str] = Counter()
    for name in source_names(source):
        for task in load_source(name, seed, difficulty):
            seen[task.id] += 1
            if seen[task.id] > 1:
                new_id = f"{task.id}#{seen[task.id]}"
                task = replace(task, id=new_id, group=new_id if task.group == task.id else task.group)
            tasks.append(replace(task, source=name, metric=metric_of(task)))
    return tasks


def source_names(source: Source | Sequence[Source]) -> list[str]:
    if isinstance(source, str) and not os.path.exists(source):  # a file's own name may hold a comma
        source = [part.strip() for part in source.split(",") if part.strip()]
    parts = source if isinstance(source, list | tuple) else [source]
    if not parts or not all(isinstance(part, str | os.PathLike) for part in parts):
        raise ScoreFlowError("tasks must be 'starter', a benchmark's name or a file, or a list of them.")
    return list(dict.fromkeys(map(str, parts)))


def load_source(name: str, seed: int, difficulty: int) -> list[Task]:
    if name.lower() in STARTERS:
        from .starter import starter_tasks

        return starter_tasks(seed, difficulty, name.lower().partition(":")[2] or None)
    raise ScoreFlowError(f"There is no file {Path(name)}.{suggest(name, STARTERS)}")
