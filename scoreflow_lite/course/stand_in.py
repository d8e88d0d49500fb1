"""A stand-in for the generator, for experiments that need many seeds: a row of logits for each kind of task.

It is no language model, and it is told each task's kind. It chooses among a score table's workflows, its grades are a
real executor's, and its pairs and losses are the library's. It trains for one iteration, from a uniform reference.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..loss import PairBatch, PairLoss
from ..pairs import Sample, make_groups
from ..scoring import Scored
from ..scoring.replay import table_for
from ..settings import Settings
from ..stats import interval
from .shipped import menu_scores

K, BETA, STEPS, REPEATS = 8, 0.1, 20, 3
RATES = (30, 100, 300, 1000, 3000, 10000)


@dataclass(frozen=True)
class Condition:
    """What a seed learns from."""

    repeats: int = REPEATS
    token_price: float = 0.0
    pass_fail: bool = False  # a partly right answer counts as wrong
    n_train: int | None = None  # each seed draws so many of the training tasks; by default it has them all


@dataclass(frozen=True)
class Grid:
    """Every workflow on every task of one split."""

    kinds: np.ndarray  # (tasks,) each task's row of logits
    groups: list[str]
    grades: np.ndarray  # (tasks, workflows, repeats)
    tokens: np.ndarray

    @staticmethod
    def of(rows: Sequence[Sequence[Scored]], kinds: list[str]) -> "Grid":
        return Grid(
            np.array([kinds.index(row[0].task.kind) for row in rows]),
            [row[0].task.group for row in rows],
            np.array([[cell.grades for cell in row] for row in rows]),
            np.array([[[trace.tokens or 0 for trace in cell.traces] for cell in row] for row in rows]),
        )

    def scores(self, condition: Condition, repeats: Sequence[int] | slice = slice(None)) -> np.ndarray:
        """(tasks, workflows) what `Scorer.value` gives, from these repeats."""
        grades = self.grades[..., repeats]
        grades = grades == 1 if condition.pass_fail else grades
        return np.maximum(0, grades.mean(-1) - condition.token_price * self.tokens[..., repeats].mean(-1) / 1000)


@dataclass(frozen=True)
class Pairs:
    """The pairs of several seeds, side by side. Each seed has its own logits, and weights that add up to 1."""

    shape: tuple[int, int, int]  # of the logits: (seeds, kinds, workflows)
    winners: Tensor  # (pairs,) places in the flattened logits
    losers: Tensor
    s_w: Tensor
    s_l: Tensor
    weights: Tensor

    def batch(self, logits: Tensor) -> PairBatch:
        """A workflow is one choice here, so its length is 1."""
        logp, ones = logits.log_softmax(-1).flatten(), torch.ones_like(self.s_w)
        logp_w, logp_l = logp.index_select(0, self.winners), logp.index_select(0, self.losers)
        uniform = -math.log(self.shape[-1]) * ones
        return PairBatch(logp_w, logp_l, uniform, uniform, ones, ones, self.s_w, self.s_l, BETA)

    def trained(self, loss: PairLoss, rate: float) -> Tensor:
        """The logits after plain gradient descent. Adam would give a logit of light pairs the step of a heavy one."""
        logits = torch.zeros(self.shape, requires_grad=True)
        for _ in range(STEPS):
            (gradient,) = torch.autograd.grad(self.weights @ loss(self.batch(logits)), logits)
            logits = logits - rate * gradient
        return logits.detach()


@dataclass(frozen=True)
class VariantResult:
    """One variant under one condition."""

    tuning: dict[int, float]  # each step size's mean score on the tuning seeds
    rate: int
    logits: Tensor  # (seeds, kinds, workflows)
    by_task: np.ndarray  # (seeds, validation tasks) the expected score, less any price
    right: float  # the mean grade, without the price
    tokens: float  # a task

    @property
    def scores(self) -> list[float]:
        """For each seed."""
        return list(self.by_task.mean(1).tolist())


@dataclass(frozen=True)
class StandIn:
    workflows: list[str]
    kinds: list[str]
    train: Grid
    validation: Grid

    @staticmethod
    def of(settings: Settings) -> "StandIn":
        """On the whole of a score table, or else on 24 tasks a split that the executor scores now."""
        sizes = table_for(settings)["sizes"] if settings.score_table else {"repeats": REPEATS}
        whole, most = settings.changed(**sizes), None if settings.score_table else 24
        train, validation = (menu_scores(whole, split, most) for split in ("train", "validation"))
        kinds = list(dict.fromkeys(row[0].task.kind for row in train + validation))
        return StandIn([cell.workflow for cell in train[0]], kinds, Grid.of(train, kinds), Grid.of(validation, kinds))

    def samples(self, condition: Condition, seed: int) -> list[Sample]:
        """K draws a task, or all of a shorter menu. The seed also picks the repeats. A workflow goes by its number."""
        rng, (tasks, menu, repeats) = np.random.default_rng(seed), self.train.grades.shape
        scores = self.train.scores(condition, rng.permutation(repeats)[: condition.repeats].tolist()).tolist()
        drawn = rng.integers(menu, size=(tasks, K)).tolist() if menu > K else [range(menu)] * tasks
        chosen = sorted(rng.permutation(tasks)[: condition.n_train])
        return [Sample(str(task), str(w), scores[task][w]) for task in chosen for w in drawn[task]]

    def pairs(self, condition: Condition, alpha: float, seeds: Sequence[int]) -> Pairs:
        shape, rows = (len(seeds), len(self.kinds), len(self.workflows)), []
        for place, seed in enumerate(seeds):
            for group in make_groups(self.samples(condition, seed), alpha):
                start = (place * shape[1] + int(self.train.kinds[int(group.task_id)])) * shape[2]
                for pair in group.pairs:
                    w, lo = group.samples[pair.winner], group.samples[pair.loser]
                    rows.append((start + int(w.workflow), start + int(lo.workflow), w.score, lo.score, pair.weight))
        winners, losers, s_w, s_l, weights = torch.tensor(rows).reshape(-1, 5).T.contiguous()
        return Pairs(shape, winners.long(), losers.long(), s_w, s_l, weights)

    def expected(self, logits: Tensor, values: np.ndarray) -> np.ndarray:
        """(seeds, validation tasks) the mean of `values` (validation tasks, workflows) over the policy's draws."""
        chances = logits.detach().double().softmax(-1).numpy()[:, self.validation.kinds]
        return np.asarray((chances * values).sum(-1))

    def trial(
        self, condition: Condition, alpha: float, loss: PairLoss, seeds: Sequence[int], tuning_seeds: Sequence[int]
    ) -> VariantResult:
        """The step size that does best on the tuning seeds, and what it gives on the others."""
        scores, pairs = self.validation.scores(condition), self.pairs(condition, alpha, tuning_seeds)
        tuning = {rate: float(self.expected(pairs.trained(loss, rate), scores).mean()) for rate in RATES}
        rate = max(tuning, key=tuning.__getitem__)
        logits = self.pairs(condition, alpha, seeds).trained(loss, rate)
        right = float(self.expected(logits, self.validation.grades.mean(-1)).mean())
        tokens = float(self.expected(logits, self.validation.tokens.mean(-1)).mean())
        return VariantResult(tuning, rate, logits, self.expected(logits, scores), right, tokens)

    def lead(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[float, tuple[float, float]]:
        """One `by_task` less another, or less one workflow's scores, with a 95% interval over tasks and seeds."""
        leads = ours - theirs
        seeds = np.arange(len(leads)).repeat(leads.shape[1]).tolist()
        return float(leads.mean()), interval(leads.ravel().tolist(), self.validation.groups * len(leads), -1.0, seeds)
