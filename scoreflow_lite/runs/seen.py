"""The tasks that a run trained or validated on, so that it is never tested on them. Only fingerprints are stored."""

from collections.abc import Sequence
from contextlib import suppress

from ..errors import ScoreFlowError
from ..storage import fingerprint
from ..tasks import Splits, Task
from ..tasks.loading import prepare
from .folder import Run
from .questions import LABELS_LINE


def problem_key(problem: str) -> str:
    """The labels are left out, since one new row can add a label to every task."""
    return fingerprint(LABELS_LINE.sub("", problem).split())


def keys_of(tasks: Sequence[Task]) -> set[str]:
    """Of their problems, and of the passages or wordings that several tasks share."""
    shared = {fingerprint({"group": task.group}) for task in tasks if task.group != task.id}
    return shared | {problem_key(task.problem) for task in tasks}


def seen_in(splits: Splits) -> list[str]:
    """What a run's summary keeps as `seen`. A published test split may share a passage with the training tasks."""
    return sorted(keys_of(splits.train + splits.validation) - keys_of(splits.test))


def seen_by(run: Run, tasks: Sequence[Task]) -> set[str]:
    """An earlier release stored no fingerprints. All of its tasks that it did not test on then count as seen."""
    if "seen" in run.summary or "n_train" not in run.summary:  # `evaluate` learns from no task
        return set(run.summary.get("seen", ()))
    sources = [tasks]
    with suppress(ScoreFlowError):
        sources.insert(0, prepare(run.settings, {})[1])
    for source in sources:
        tested = tested_among(run, source)
        if tested and len(source) >= len(tested) + run.summary["n_train"] + run.summary["n_validation"]:
            trained = {problem_key(row["problem"]) for row in run.rows("train_tasks")}
            return (keys_of([task for task in source if task.split != "test"]) | trained) - keys_of(tested)
    raise ScoreFlowError(
        f"An earlier release made {run.folder}, and did not store which tasks it learned from. Its tasks "
        f"({run.settings.tasks}) are gone or have changed, so a test might use those. Restore them, or optimize again."
    )


def tested_among(run: Run, tasks: Sequence[Task]) -> list[Task]:
    """The run's own test tasks, if all of them are here. Its traces know their text, and its results their ids."""
    by_id, by_problem = {task.id: task for task in tasks}, {problem_key(task.problem): task for task in tasks}
    found = [by_id[row["task_id"]] for row in run.results if row["task_id"] in by_id]
    if fingerprint([[task.id, task.problem] for task in found]) == run.summary["test_tasks"]:
        return found
    keys = dict.fromkeys(problem_key(row.get("problem", "")) for row in run.rows("traces"))
    return [by_problem[key] for key in keys] if keys.keys() <= by_problem.keys() else []
