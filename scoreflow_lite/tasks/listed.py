"""The real tasks of the score table. We ship their ids and splits, and the text comes from the hub or your files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..errors import ScoreFlowError
from ..score_tables import read_table
from .benchmarks import digest
from .task import Task

FORMAT = 1
FILE = "real_tasks.json"


def listing() -> dict[str, dict[str, str]]:
    """By its id, each task's benchmark, split and a digest of its problem."""
    tasks: dict[str, dict[str, str]] = read_table(FILE)["tasks"]
    return tasks


def entry_for(task: Task, split: str) -> dict[str, str]:
    return {"benchmark": task.kind, "split": split, "problem": digest(task.problem)}


def listed_among(tasks: Sequence[Task]) -> list[Task]:
    """The table's tasks, in its order and splits. A benchmark may be left out, but not a part of one."""
    listed = listing()
    found = {task.id: task for task in tasks if listed.get(task.id, {}).get("problem") == digest(task.problem)}
    wanted = Counter(entry["benchmark"] for entry in listed.values())
    counts, sources = Counter(listed[name]["benchmark"] for name in found), {task.source for task in found.values()}
    lacks = [f"no such task of {task.source or 'these'}" for task in tasks if task.source not in sources]
    lacks += [f"{wanted[name]} tasks of {name}, and only {n} here" for name, n in counts.items() if n < wanted[name]]
    if lacks:
        raise ScoreFlowError(
            f"The score table has {lacks[0]}. It holds the starter set alone, or tasks of gsm8k, mbpp and drop in "
            "their publishers' wording. Give their names or their whole files, or leave out score_table."
        )
    # The benchmark is the source, so that neither a file's name nor the files' order changes the run.
    return [
        replace(found[name], split=entry["split"], source=entry["benchmark"])
        for name, entry in listed.items()
        if name in found
    ]
