"""The room: what choosing a workflow for each task can gain over the best single one.

These are plain functions of grades, an array of the shape (workflows, tasks, repeats).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..stats import paired_interval

WORTH_TRAINING = 0.1  # a smaller gain is hard even to show on a hundred test tasks
ENOUGH_TASKS = 96  # for the text to reveal the room, if it ever will


@dataclass(frozen=True)
class Gain:
    """Each task's score with one workflow for all, and with the workflow that was chosen for it."""

    fixed: np.ndarray
    chosen: np.ndarray
    groups: np.ndarray

    @property
    def mean(self) -> float:
        return float((self.chosen - self.fixed).mean())

    @property
    def interval(self) -> tuple[float, float]:
        return paired_interval(self.chosen.tolist(), self.fixed.tolist(), self.groups.tolist())

    def record(self) -> dict[str, object]:
        return {"fixed": float(self.fixed.mean()), "per_task": float(self.chosen.mean()), "interval": self.interval}


def ridge(similarity: np.ndarray) -> np.ndarray:
    """A ridge regression with an intercept, as the matrix that turns the tasks' scores into their weights in it."""
    centred = similarity - similarity.mean(0) - similarity.mean(1)[:, None] + similarity.mean()
    return np.linalg.inv(centred + np.eye(len(centred))) - 1 / len(centred)


def room_by_trying(grades: np.ndarray, groups: Sequence[str]) -> Gain | None:
    """Each choice is made on a task's other repeats, since choosing and scoring on the same runs would count luck."""
    _, tasks, repeats = grades.shape
    if repeats < 2:
        return None
    fixed, chosen = np.zeros(tasks), np.zeros(tasks)
    for repeat in range(repeats):
        others = np.delete(grades, repeat, axis=2).mean(2)
        overall = others.mean(1)
        fixed += grades[overall.argmax(), :, repeat] / repeats
        choice = (others + 1e-6 * overall[:, None]).argmax(0)  # of equals, the best overall
        chosen += grades[choice, range(tasks), repeat] / repeats
    return Gain(fixed, chosen, np.array(groups))


def room_by_reading(grades: np.ndarray, groups: Sequence[str], similarity: np.ndarray) -> Gain:
    """Each choice is made from the task's text, as a generator's is. `similarity` has the shape (tasks, tasks).

    A ridge regression predicts a task's scores from the tasks of the other groups. Its rival is the single workflow
    that is best in hindsight, so luck favours the rival.
    """
    scores, members = grades.mean(2).T, np.array(groups)
    inverse = ridge(similarity)  # it also gives each group's errors, as if the model had been fitted without the group
    weights, predicted = inverse @ scores, scores.copy()
    for group in set(groups):
        own = members == group
        predicted[own] -= np.linalg.lstsq(inverse[np.ix_(own, own)], weights[own], rcond=1e-9)[0]
    choice = predicted.round(9).argmax(1)  # of equals, the earlier and simpler
    return Gain(scores[:, scores.mean(0).argmax()], scores[range(len(scores)), choice], members)


def verdict(by_trying: Gain | None, by_reading: Gain) -> str:
    """One of "train", "fixed" and "more tasks". Only room that the text reveals is a reason to train."""
    lowest, highest = by_reading.interval
    if lowest > 0:
        return "train"
    # If trying finds room, or might, then a few tasks may only have failed to show which text goes with it.
    nothing_hidden = by_trying is not None and by_trying.interval[1] < WORTH_TRAINING
    settled = nothing_hidden or len(by_reading.fixed) >= ENOUGH_TASKS
    return "fixed" if highest < WORTH_TRAINING and settled else "more tasks"
