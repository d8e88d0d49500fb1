"""The router: the control that a sceptic asks for first. Is a trained generator needed to choose a workflow per task?

A pool of fixed workflows is scored on the training tasks. A linear classifier over a task's words, with the scores as
soft labels, then sends each task to its predicted best. The pool grows round by round, and validation picks its size.
The pool's best workflow is the fallback: if no router validates above it, every task gets that.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from .. import storage
from ..executors.meter import BudgetSpent
from ..progress import say
from ..scoring import Scorer
from ..scoring.validation import Outcome, always, validate
from ..tasks import Task
from ..workflows.grammar import assemble
from .blocks import blocks_of
from .room import ridge, room_by_trying
from .search import BUDGET_SPENT, Search, first_answers, rounds, rounds_ended

FORMAT = 1
FILE = "router.json"


@dataclass(frozen=True)
class Router:
    workflows: list[str]
    features: list[int]  # those that came up in training
    weights: list[list[float]]  # (workflows, features)
    biases: list[float]

    def __call__(self, tasks: Sequence[Task]) -> list[str]:
        predicted = features_of(tasks)[:, self.features] @ np.array(self.weights).T + self.biases
        return [self.workflows[place] for place in predicted.round(9).argmax(1)]  # of equals, the earlier and simpler


def features_of(tasks: Sequence[Task]) -> Any:
    """Words and pairs of words, hashed, so that no task's text is stored. A change here is a new FORMAT."""
    from sklearn.feature_extraction.text import HashingVectorizer  # slow to import

    words = HashingVectorizer(n_features=2**16, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", alternate_sign=False)
    return words.transform([re.sub(r"\d", "0", task.problem) for task in tasks])


def fit(values: dict[str, list[float]], features: Any) -> Router:
    seen, scores = np.unique(features.indices), np.array(list(values.values())).T
    weights = features.T @ (ridge((features @ features.T).toarray()) @ scores)
    return Router(list(values), seen.tolist(), weights[seen].T.tolist(), (scores - features @ weights).mean(0).tolist())


def search(scorer: Scorer, train: Sequence[Task], validation: Sequence[Task], folder: Path) -> Outcome:
    means = Search(scorer, train, validation)  # the grammar, template and random stream that every search has
    pool: dict[str, list[float]] = {}  # each workflow's scores on the training tasks, less any price
    grades, features = [], features_of(train)
    routers: list[Router] = []
    history: list[dict[str, Any]] = []
    stopped = BUDGET_SPENT
    with suppress(BudgetSpent):
        for workflow in candidates(means, pool):
            scored = scorer.score([(workflow, task) for task in train])
            pool[workflow] = list(map(scorer.value, scored))
            grades.append([each.grades for each in scored])
            options = [Router([max(pool, key=lambda each: fmean(pool[each]))], [], [[]], [0.0]), fit(pool, features)]
            validated = [validate(scorer, option, validation) for option in options]
            pick = int(validated[1]["validation_score"] > validated[0]["validation_score"])
            routers.append(options[pick])
            routed = fmean(pool[choice][place] for place, choice in enumerate(routers[-1](train)))
            row = {"step": len(history), "workflow": workflow, "train_score": routed}
            history.append(row | validated[pick] | {"calls": validated[1]["calls"]})
            say(f"pool of {len(pool)}: train {routed:.3f}, validation {history[-1]['validation_score']:.3f}")
        stopped = "every workflow was tried" if means.grammar.is_menu else rounds_ended(scorer)
    if not history:
        return means.outcome(stopped)
    best = max(history, key=lambda row: (row["validation_score"], row["train_score"]))["step"]
    storage.write(folder / FILE, {"format": FORMAT, **asdict(routers[best])})
    say(f"Stopped: {stopped}. The chosen router has {len(routers[best].workflows)} of the {len(pool)} workflows.")
    room = room_by_trying(np.array(grades), [task.group for task in train])
    details = {"pool": routers[best].workflows, "best_step": best, "stopped": stopped, "room": room and room.record()}
    return Outcome(always(means.template), routers[best], history, details)


def candidates(means: Search, pool: dict[str, list[float]]) -> Iterator[str]:
    """Every first answer; then the rest of a short menu, or else in each round a random block after a leader."""
    grammar, firsts = means.grammar, first_answers(means.grammar)
    yield from firsts
    leaders = sorted((each for each in firsts if each not in grammar.given), key=lambda each: -fmean(pool[each]))
    leaders = leaders if grammar.is_menu else leaders[:2]
    longer = [assemble([*blocks_of(leader), block]) for leader in leaders for block in grammar.expand("<block>")]
    drawn = (workflow for _, workflow in zip(rounds(means.scorer), means.rng.sample(longer, len(longer))))
    yield from longer if grammar.is_menu else drawn


def read_router(folder: Path) -> Router:
    stored = storage.read_versioned(folder / FILE, FORMAT)
    return Router(stored["workflows"], stored["features"], stored["weights"], stored["biases"])
