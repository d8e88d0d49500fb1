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
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge

from .. import storage
from ..errors import ScoreFlowError
from ..executors.meter import BudgetSpent
from ..progress import say
from ..scoring import Scored, Scorer
from ..scoring.validation import Outcome, always, calls_spent, validate
from ..tasks import Task
from ..workflows.grammar import Grammar, assemble
from .blocks import blocks_of
from .room import room_by_trying
from .search import Search, rounds, rounds_ended

FORMAT = 1
FILE = "router.json"
# Words and pairs of words, hashed, so that no task's text is stored. A change here is a new FORMAT.
WORDS = HashingVectorizer(n_features=2**16, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", alternate_sign=False)

Pool = dict[str, list[Scored]]  # each workflow's results on the training tasks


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
    return WORDS.transform([re.sub(r"\d", "0", task.problem) for task in tasks])


def fit(scorer: Scorer, pool: Pool, tasks: Sequence[Task]) -> Router:
    features = features_of(tasks)
    seen = np.unique(features.indices)
    values = np.array([list(map(scorer.value, results)) for results in pool.values()]).T
    model = Ridge(alpha=1.0).fit(features[:, seen].toarray(), values)
    weights = model.coef_.reshape(len(pool), -1)
    return Router(list(pool), seen.tolist(), weights.tolist(), np.ravel(model.intercept_).tolist())


def search(scorer: Scorer, train: Sequence[Task], validation: Sequence[Task], folder: Path) -> Outcome:
    means = Search(scorer, train, validation)  # the grammar, template and random stream that every search has
    pool: Pool = {}
    routers: list[Router] = []
    history: list[dict[str, Any]] = []
    stopped = "the budget was spent"
    with suppress(BudgetSpent):
        for workflow in candidates(means, pool):
            pool[workflow] = scorer.score([(workflow, task) for task in train])
            leader = max(pool, key=lambda each: fmean(map(scorer.value, pool[each])))
            options = [Router([leader], [], [[]], [0.0]), fit(scorer, pool, train)]
            validated = [validate(scorer, option, validation) for option in options]
            pick = int(validated[1]["validation_score"] > validated[0]["validation_score"])
            routers.append(options[pick])
            routed = fmean(scorer.value(pool[choice][place]) for place, choice in enumerate(routers[-1](train)))
            row = {"step": len(history), "workflow": workflow, "train_score": routed}
            history.append(row | validated[pick] | {"calls": calls_spent(scorer)})
            say(f"pool of {len(pool)}: train {routed:.3f}, validation {history[-1]['validation_score']:.3f}")
        stopped = "every workflow was tried" if means.grammar.has_only_checks else rounds_ended(scorer)
    if not history:
        stopped = f"the budget of {scorer.settings.budget} calls was too small to improve on the template"
        return Outcome(
            always(means.template), always(means.template), [], {"workflow": means.template, "stopped": stopped}
        )
    best = max(history, key=lambda row: (row["validation_score"], row["train_score"]))["step"]
    storage.write(folder / FILE, {"format": FORMAT, **asdict(routers[best])})
    say(f"Stopped: {stopped}. The chosen router has {len(routers[best].workflows)} of the {len(pool)} workflows.")
    grades = np.array([[each.grades for each in results] for results in pool.values()])
    room = room_by_trying(grades, [task.group for task in train])
    details = {"pool": routers[best].workflows, "best_step": best, "stopped": stopped, "room": room and room.record()}
    return Outcome(always(means.template), routers[best], history, details)


def candidates(means: Search, pool: Pool) -> Iterator[str]:
    """Every first answer; then the rest of a short menu, or else in each round a random block after a leader."""
    grammar = means.grammar
    firsts = first_answers(grammar)
    yield from firsts
    leaders = sorted(firsts, key=lambda workflow: -fmean(map(means.scorer.value, pool[workflow])))
    if grammar.has_only_checks:
        yield from (assemble([*blocks_of(first), block]) for first in leaders for block in grammar.expand("<block>"))
        return
    longer = [assemble([*blocks_of(leader), block]) for leader in leaders[:2] for block in grammar.expand("<block>")]
    for _, workflow in zip(rounds(means.scorer), means.rng.sample(longer, len(longer))):
        yield workflow


def first_answers(grammar: Grammar) -> list[str]:
    """The workflows of one line."""
    return [assemble([first]) for first in grammar.expand("<first>")]


def read_router(folder: Path) -> Router:
    stored = storage.read(folder / FILE)
    if stored.pop("format") > FORMAT:
        raise ScoreFlowError(f"{folder / FILE} is from a newer scoreflow-lite. Upgrade to use it.")
    return Router(**stored)
