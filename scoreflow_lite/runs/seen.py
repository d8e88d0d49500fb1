"""The tasks that a run has seen, as fingerprints: it is never tested on what it learned from."""

import re
from collections.abc import Sequence

from ..storage import fingerprint
from ..tasks import Task
from .folder import Run

LABELS_LINE = re.compile(r"\nLabels: (.*)\Z")


def tasks_hash(tasks: Sequence[Task]) -> str:
    return fingerprint([[task.id, task.problem] for task in tasks])


def problem_key(problem: str) -> str:
    """The labels are left out, since one new row can add a label to every task."""
    return fingerprint(LABELS_LINE.sub("", problem).split())


def keys_of(tasks: Sequence[Task]) -> set[str]:
    """Of their problems, and of the passages or wordings that several tasks share."""
    shared = {fingerprint({"group": task.group}) for task in tasks if task.group != task.id}
    return shared | {problem_key(task.problem) for task in tasks}


def tested_among(run: Run, tasks: Sequence[Task]) -> list[Task]:
    """The run's own test tasks, if all of them are here. Its traces know their text, and its results their ids."""
    by_id, by_problem = {task.id: task for task in tasks}, {problem_key(task.problem): task for task in tasks}
    found = [by_id[row["task_id"]] for row in run.results if row["task_id"] in by_id]
    if tasks_hash(found) == run.summary["test_tasks"]:
        return found
    keys = dict.fromkeys(problem_key(row.get("problem", "")) for row in run.rows("traces"))
    return [by_problem[key] for key in keys] if keys.keys() <= by_problem.keys() else []
