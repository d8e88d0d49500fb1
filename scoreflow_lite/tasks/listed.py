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
    known_sources = {task.source for task in tasks if task.id in found}
    if stranger := next((task for task in tasks if task.source not in known_sources), None):
        raise ScoreFlowError(
            f"The score table holds the starter set alone, or tasks of gsm8k, mbpp and drop in their publishers' "
            f"wording. It has no such task of {stranger.source or 'these'}. Leave out score_table."
        )
    wanted = Counter(entry["benchmark"] for entry in listed.values())
    for benchmark, count in Counter(listed[name]["benchmark"] for name in found).items():
        if count < wanted[benchmark]:
            raise ScoreFlowError(
                f"The score table has {wanted[benchmark]} tasks of {benchmark}, and only {count} of them are among "
                f"yours. Give the publisher's whole file, or the name {benchmark}."
            )
    # The benchmark is the source, so that neither a file's name nor the files' order changes the run.
    return [
        replace(found[name], split=entry["split"], source=entry["benchmark"])
        for name, entry in listed.items()
        if name in found
    ]
