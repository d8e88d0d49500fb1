"""What a run remembers of its tasks: how they were put, for new questions, and which it has seen, for new tests."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median_low
from typing import Any

from ..errors import ScoreFlowError
from ..grading.metrics import metric_of
from ..storage import fingerprint
from ..tasks import Task
from ..tasks.multiple_choice import options_in
from ..tasks.task import shared_labels, with_labels
from .folder import Run

LABELS_LINE = re.compile(r"\nLabels: (.*)\Z")


@dataclass(frozen=True)
class Form:
    metric: str = ""  # if all the tasks had the same
    labels: Sequence[str] = ()
    labels_line: bool = True  # a file's tasks list their labels; tasks that were made in Python need not
    answer_words: int = 0  # of a typical answer


def form_of(tasks: Sequence[Task]) -> dict[str, Any]:
    """What a run's summary keeps as `form`."""
    metrics = set(map(metric_of, tasks))
    listed = all(LABELS_LINE.search(task.problem) for task in tasks)
    words = median_low(len(task.answer.split()) for task in tasks)
    return asdict(Form(metrics.pop() if len(metrics) == 1 else "", shared_labels(tasks), listed, words))


def as_task(question: str | Task, form: Form, family: str) -> Task:
    """Whatever a `Task` says of itself stands."""
    task = question if isinstance(question, Task) else Task("", "", question, "")
    if not isinstance(task.problem, str):
        raise ScoreFlowError(f"A question is text, not {type(task.problem).__name__}.")
    if not task.problem.strip():
        raise ScoreFlowError("The question is empty.")
    task = replace(task, family=task.family or (guess_family(task.problem) if family == "mixed" else family))
    # Grading reads only the length of this expected answer, to know whether a few words are wanted.
    explains = not form.metric and re.match(r"(?i)\W*(why|explain|describe)\b", task.problem)
    task = replace(task, answer=task.answer or "word " * (20 if explains else form.answer_words))
    task = task if task.metric else with_metric(task, form)
    tests = tuple(line.strip() for line in task.problem.splitlines() if line.strip().startswith("assert "))
    return replace(task, public_tests=task.public_tests or tests)


def with_metric(task: Task, form: Form) -> Task:
    if form.labels:
        labelled = with_labels(task, form.labels)
        return labelled if form.labels_line else replace(labelled, problem=task.problem)
    if form.metric == "choice" and (options := options_in(task.problem).texts):
        return replace(task, metric="choice", options=options)
    unfit = form.metric in ("choice", "label", "code") or task.family == "code"
    return task if unfit else replace(task, metric=form.metric)


def guess_family(question: str) -> str:
    if re.search(r"(?ims)^\s*assert |\bdef \w+\(|\b(write|implement|define|create)\b.{0,30}\bfunction", question):
        return "code"
    return "math" if any(character.isdigit() for character in question) else "qa"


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
