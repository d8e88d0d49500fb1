"""What the searches for one workflow share: scoring on train, choosing on validation, and stopping at the budget."""

import difflib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean
from textwrap import shorten
from typing import Any

from ..errors import ScoreFlowError
from ..executors.meter import BudgetSpent
from ..pairs import canonical
from ..progress import say
from ..scoring import Scored, Scorer
from ..scoring.validation import Outcome, always, calls_spent, validate
from ..tasks import Task
from ..workflows.grammar import TAIL, Grammar, assemble
from ..workflows.quality import faults
from ..workflows.runner import Trace

TOP = 3
RANDOM_TRIES = 50
IDLE_ROUNDS = 10
BUDGET_SPENT = "the budget was spent"


@dataclass(frozen=True)
class Node:
    """A workflow that has been scored on the training tasks."""

    step: int
    workflow: str
    score: float
    parent: int | None
    change: str
    scored: Sequence[Scored] = field(repr=False)

    @property
    def failures(self) -> list[Scored]:
        return [each for each in self.scored if each.score < 1]


@dataclass
class Search:
    """Every draw is seeded and every call is cached, so an interrupted search resumes by running again."""

    scorer: Scorer
    train: Sequence[Task]
    validation: Sequence[Task]
    nodes: list[Node] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)  # a row a node

    def __post_init__(self) -> None:
        self.settings = self.scorer.settings
        if not (self.settings.rounds or self.settings.budget):
            raise ScoreFlowError("With rounds=none a search runs until its budget is spent, so it needs a `budget`.")
        self.grammar = replace(self.scorer.grammar, free_text=False)
        self.template = self.grammar.template
        self.rng = Random(f"search {self.settings.seed}")

    def run(self, explore: Callable[["Search"], str | None]) -> Outcome:
        """`explore` adds nodes, and says why if it stops early."""
        try:
            stopped = explore(self) or rounds_ended(self.scorer)
            for node in self.top():
                self.validate(node)
        except BudgetSpent:
            stopped = BUDGET_SPENT
        return self.outcome(stopped)

    def outcome(self, stopped: str) -> Outcome:
        """The best workflow of those that were validated."""
        validated = [row for row in self.history if row["validation_score"] is not None]
        if len(validated) < 2 and len(self.nodes) < TOP and stopped == BUDGET_SPENT:
            stopped = f"the budget of {self.settings.budget} calls was too small to improve on the template"
        template: dict[str, Any] = {"workflow": self.template, "step": 0}
        best = max(validated, key=lambda row: (row["validation_score"], row["train_score"]), default=template)
        say(f"Stopped: {stopped}. Workflow {best['step']} is chosen.")
        details = {"workflow": best["workflow"], "best_step": best["step"], "stopped": stopped}
        return Outcome(always(self.template), always(best["workflow"]), self.history, details)

    def begin(self, root: str = "") -> None:
        """Score the root, and then the user's own instructions and workflows, so that no search can overlook them."""
        first = self.add(root or self.template)
        for workflow in filter(self.is_new, self.grammar.ideas):
            self.add(workflow, first, author="user")

    def add(self, workflow: str, parent: Node | None = None, **more: Any) -> Node:
        """Score a workflow. A new leader is validated at once, since the budget may end at any call."""
        scored = self.scorer.score([(workflow, task) for task in self.train])
        score, origin = fmean(map(self.scorer.value, scored)), parent.step if parent else None
        change = describe_change(parent.workflow if parent else "", workflow)
        node = Node(len(self.nodes), workflow, score, origin, change, scored)
        leads = all(score > other.score for other in self.nodes)
        self.nodes.append(node)
        row = {"step": node.step, "parent": origin, "change": change, "workflow": workflow, "train_score": score}
        self.history.append(row | {"validation_score": None, "calls": calls_spent(self.scorer)} | more)
        say(f"workflow {node.step}: train {score:.3f}; {f'from {origin}, ' if parent else ''}{shorten(change, 70)}")
        if leads:
            self.validate(node)
        return node

    def validate(self, node: Node) -> None:
        if (row := self.history[node.step])["validation_score"] is None:
            row |= validate(self.scorer, always(node.workflow), self.validation)
            say(f"workflow {node.step}: validation {row['validation_score']:.3f}")

    def top(self) -> list[Node]:
        return sorted(self.nodes, key=lambda node: -node.score)[:TOP]

    def is_new(self, workflow: str) -> bool:
        return canonical(workflow) not in {canonical(node.workflow) for node in self.nodes}

    def admits(self, workflow: str) -> bool:
        """Whether it is new and meets the quality condition on every training task. This costs no call."""
        jobs = [(workflow, task.problem) for task in self.train]
        return self.is_new(workflow) and not any(faults(jobs, self.scorer.operators, self.grammar))


def search_by(explore: Callable[[Search], str | None]) -> Callable[..., Outcome]:
    """A method for `optimize`."""
    return lambda scorer, train, validation, folder: Search(scorer, train, validation).run(explore)


def first_answers(grammar: Grammar) -> list[str]:
    """The workflows of one line, and those that were given whole."""
    firsts = grammar.expand("<first>") if "first" in grammar.rules else []
    return list(dict.fromkeys([*(assemble([first]) for first in firsts), *grammar.given]))


def rounds(scorer: Scorer) -> Iterator[int]:
    """The rounds of a search. With `rounds=none` the budget ends them, or else ten in a row that add no call."""
    most, idle = scorer.settings.rounds, 0
    for number in range(most) if most else itertools.count():
        before = calls_spent(scorer)
        yield number
        idle = idle + 1 if calls_spent(scorer) == before else 0
        if idle == IDLE_ROUNDS and not most:
            return


def rounds_ended(scorer: Scorer) -> str:
    return "all rounds were run" if scorer.settings.rounds else f"{IDLE_ROUNDS} rounds added no call"


def selection_probabilities(scores: Sequence[float], alpha: float = 0.4, mix: float = 0.2) -> list[float]:
    """AFlow's soft mixed selection, with its paper's constants. `alpha` applies to scores on a scale of 0 to 100."""
    weights = [math.exp(alpha * 100 * (score - max(scores))) for score in scores]
    return [mix / len(scores) + (1 - mix) * weight / sum(weights) for weight in weights]


def describe_change(before: str, after: str) -> str:
    """The lines that came (+) and went (-). It is read from the code, since a model's own account may be wrong."""
    old, new = ([line.strip() for line in text.splitlines()[1:] if line != TAIL] for text in (before, after))
    lines = list(difflib.ndiff(old, new))
    return " ".join(line for sign in "+-" for line in lines if line[0] == sign)


def worst_run(scored: Scored) -> Trace:
    return scored.traces[scored.grades.index(min(scored.grades))]
