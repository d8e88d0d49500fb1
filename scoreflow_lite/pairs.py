"""From scored workflows to weighted preference pairs.

The paper draws pairs with probability proportional to d(s_w, s_l). By default we keep them all and weight each by that
probability, which gives the same expected loss and reads each task's prompt once.
"""

import ast
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from random import Random
from statistics import fmean

TIE = 1e-9  # means of the same grades in another order can differ by rounding
Weigh = Callable[[float, float], float]


@dataclass(frozen=True)
class Sample:
    """A workflow that the generator wrote for a task, and its score."""

    task_id: str
    workflow: str
    score: float
    ids: tuple[int, ...] = ()  # as sampled, with the end-of-turn token
    iteration: int = 1
    at_random: bool = False  # drawn at random from the grammar, and not written by the generator


@dataclass(frozen=True)
class Pair:
    winner: int  # places in the group
    loser: int
    weight: float


@dataclass(frozen=True)
class Group:
    """One task's distinct workflows."""

    task_id: str
    samples: tuple[Sample, ...]
    copies: tuple[int, ...]  # how often each was sampled
    pairs: tuple[Pair, ...] = ()


def d(s_w: float, s_l: float, alpha: float = 3.0) -> float:
    """How strongly a pair is favoured: (s_w - s_l)^alpha."""
    return float((s_w - s_l) ** alpha)


def canonical(workflow: str) -> str:
    """Equal for workflows that differ only in layout, quotes or comments."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as one about a stray backslash
            return ast.unparse(ast.parse(workflow))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # a model can write anything
        return workflow


def merge(samples: Sequence[Sample]) -> list[Group]:
    """A group a task. Copies of a workflow become one entry, so noise cannot pair a workflow with itself."""
    tasks: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        tasks[sample.task_id][canonical(sample.workflow)].append(sample)
    return [
        Group(
            task_id,
            tuple(replace(copies[0], score=fmean(copy.score for copy in copies)) for copies in workflows.values()),
            tuple(map(len, workflows.values())),
        )
        for task_id, workflows in tasks.items()
    ]


def make_groups(samples: Sequence[Sample], alpha: float = 3.0, weigh: Weigh | None = None) -> list[Group]:
    """The groups that have pairs. A pair weighs m_w * m_l * d / Z, where m counts copies and Z sums over all tasks.

    `weigh(s_w, s_l)` takes the place of d.
    """
    groups = [replace(group, pairs=pairs_in(group, weigh or partial(d, alpha=alpha))) for group in merge(samples)]
    z = sum(pair.weight for group in groups for pair in group.pairs)
    if not z and not weigh:  # either all tie, or at a huge alpha every d has rounded to 0, and the widest gaps prevail
        widest = max((w.score - lo.score for g in groups for w, lo in permutations(g.samples, 2)), default=0.0)
        return make_groups(samples, weigh=lambda s_w, s_l: float(s_w - s_l > widest - TIE))
    return [
        replace(group, pairs=tuple(replace(pair, weight=pair.weight / z) for pair in group.pairs))
        for group in groups
        if any(pair.weight for pair in group.pairs)
    ]


def pairs_in(group: Group, weigh: Weigh) -> tuple[Pair, ...]:
    pairs = []
    for winner, loser in permutations(range(len(group.samples)), 2):
        s_w, s_l = group.samples[winner].score, group.samples[loser].score
        if s_w > s_l + TIE:
            pairs.append(Pair(winner, loser, group.copies[winner] * group.copies[loser] * weigh(s_w, s_l)))
    return tuple(pairs)


def share_like_dpo(groups: Sequence[Group]) -> float:
    """The share of all weight that lies on the scores (1, 0), where Score-DPO's loss is DPO's."""
    return sum(
        pair.weight
        for group in groups
        for pair in group.pairs
        if group.samples[pair.winner].score - group.samples[pair.loser].score > 1 - TIE
    )


def draw_pairs(groups: Sequence[Group], n: int, rng: Random) -> list[Group]:
    """The paper's way: n pairs drawn by weight, each a group of two."""
    pool = [(group, pair) for group in groups for pair in group.pairs]
    drawn = rng.choices(pool, [pair.weight for _, pair in pool], k=n) if pool else []
    return [Group(g.task_id, (g.samples[p.winner], g.samples[p.loser]), (1, 1), (Pair(0, 1, 1 / n),)) for g, p in drawn]
