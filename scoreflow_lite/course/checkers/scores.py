"""Checkers for the lessons on scores and on pairs. They need no torch."""

import copy
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from ...pairs import Group, Sample, d, pairs_in
from .expecting import Answer, expect, expect_form, same

# At this many resamples, luck moves an end of the interval by under 1% of its width. A 90% interval's ends are 8% off.
RESAMPLES, TOLERANCE = 8000, 0.04


def library_mean_score(grades: Sequence[float | None]) -> float:
    return fmean(0.0 if grade is None else grade for grade in grades)


def check_mean_score(answer: Answer) -> None:
    expect(answer, ([1.0, 0.0, 1.0],), 2 / 3, "The score is the mean of the grades, not rounded.")
    expect(answer, ([0.8, 0.5],), 0.65, "A grade may be a fraction, and there may be any number of runs.")
    expect(answer, ([1.0, None, None, 1.0],), 0.5, "A run that crashed counts as 0, and stays in the mean.")
    expect(answer, ([None],), 0.0, "If every run crashed, the score is 0.")


def library_paired_bootstrap(
    a: Sequence[float], b: Sequence[float], groups: Sequence[str], rng: Random, resamples: int = 2000
) -> tuple[float, float]:
    """The plain percentile interval. `stats.paired_interval` resamples in the same way, and then widens the tails."""
    _, member = np.unique(np.asarray(groups), return_inverse=True)
    sums, sizes = np.bincount(member, weights=np.subtract(a, b)), np.bincount(member)
    drawn = np.random.default_rng(rng.getrandbits(64)).integers(len(sizes), size=(resamples, len(sizes)))
    low, high = np.quantile(sums[drawn].sum(1) / sizes[drawn].sum(1), [0.025, 0.975])
    return float(low), float(high)


def check_paired_bootstrap(answer: Answer) -> None:
    rng = Random(0)
    b = [rng.uniform(0.2, 0.6) for _ in range(24)]
    alone = [f"task {place}" for place in range(24)]
    steady = ([score + 0.25 for score in b], b, alone)
    got = answer(*copy.deepcopy(steady), Random(0))
    assert same(got, (0.25, 0.25)), (
        "Take a - b task by task first, so that a task's two scores are drawn together.\n"
        f"Where a is b + 0.25 on every task, it should give (0.25, 0.25), and gave {got!r}."
    )
    expect_form(got, (0.25, 0.25))

    a = [score + rng.uniform(-0.2, 0.4) for score in b]
    hint = "Draw as many groups as there are, with replacement, and leave out 2.5% of the means at each end."
    expect_interval(answer, a, b, alone, "24 tasks, each a group of its own", hint)
    first, second = (answer(list(a), list(b), list(alone), Random(1), 200) for _ in range(2))
    assert same(first, tuple(second)), "The same rng gave two intervals. Take all your random numbers from rng."

    hint = "Draw whole groups: tasks with the same name in `groups` come along together, wherever they stand."
    expect_interval(answer, a[:12] * 3, b[:12] * 3, alone[:12] * 3, "12 groups of 3 equal tasks", hint)

    best = sorted(range(12), key=lambda place: b[place] - a[place])[:4]
    places = [*range(12), *best * 4]
    uneven = [a[i] for i in places], [b[i] for i in places], [alone[i] for i in places]
    hint = "Take the mean over the drawn tasks, not over the groups' means: a large group counts for more."
    expect_interval(answer, *uneven, "groups of 1 and of 5 tasks", hint)


def expect_interval(answer: Answer, a: list[float], b: list[float], groups: list[str], case: str, hint: str) -> None:
    """Any way of drawing is right, so the ends need only lie near those from very many resamples."""
    low, high = library_paired_bootstrap(a, b, groups, Random(0), 5 * RESAMPLES)
    got_low, got_high = answer(list(a), list(b), list(groups), Random(0), RESAMPLES)
    assert max(abs(got_low - low), abs(got_high - high)) <= TOLERANCE * (high - low), (
        f"{hint}\nFor {case}, it should give about ({low:.3f}, {high:.3f}), and gave ({got_low:.3f}, {got_high:.3f})."
    )


def library_make_pairs(scores: Sequence[float]) -> list[tuple[int, int]]:
    group = Group("", tuple(Sample("", "", score) for score in scores), (1,) * len(scores))
    return [(pair.winner, pair.loser) for pair in pairs_in(group, d)]


def check_make_pairs(answer: Answer) -> None:
    def in_order(scores: list[float]) -> list[Any]:
        pairs = answer(scores)
        assert isinstance(pairs, list | tuple), f"Return a list of pairs, and not the {type(pairs).__name__} {pairs!r}."
        return sorted(pairs, key=tuple)

    cases: list[tuple[list[float], str]] = [
        ([1.0, 0.0], "A pair is (the winner's place, the loser's place)."),
        ([0.5, 0.0, 1.0], "Every two unequal scores form a pair. Places refer to the list as it was given."),
        ([0.0, 1.0, 1.0, 0.0], "Equal scores form no pair, but each has its own place."),
        ([0.5, 0.5], "Equal scores form no pair."),
        ([0.1 + 0.2, 0.3], "These differ only by rounding. Ask for a gap of more than 1e-9."),
        ([0.5, 0.5001], "A narrow win is still a win."),
        ([1.0], "One workflow has no rival."),
        ([], "No workflows, no pairs."),
    ]
    for scores, hint in cases:
        expect(in_order, (scores,), library_make_pairs(scores), hint)


def library_pair_weights(score_pairs: Sequence[tuple[float, float]], alpha: float) -> list[float]:
    # In units of the widest gap, so that a huge alpha cannot round every d to 0. The unit cancels in the division.
    widest = max((s_w - s_l for s_w, s_l in score_pairs), default=1.0)
    weights = [d((s_w - s_l) / widest, 0.0, alpha) for s_w, s_l in score_pairs]
    total = sum(weights)
    return [weight / total for weight in weights]


def check_pair_weights(answer: Answer) -> None:
    cases: list[tuple[list[tuple[float, float]], float, str]] = [
        ([(1.0, 0.0), (0.5, 0.0)], 1, "Divide each d by the total of all, so that the weights add up to 1."),
        ([(1.0, 0.5), (1.0, 0.0)], 3, "Subtract first, then raise to the power alpha. Keep the pairs' order."),
        ([(1.0, 0.0), (0.75, 0.5), (1.0, 0.0)], 0.5, "Each pair has a weight, even if another has the same scores."),
        ([(1.0, 0.0), (0.5, 0.25)], 0, "At alpha = 0 all pairs weigh the same."),
        ([(0.51, 0.5)], 3, "A lone pair has all the weight, however narrow. Add nothing to the total."),
        ([], 3, "No pairs, no weights."),
    ]
    for score_pairs, alpha, hint in cases:
        expect(answer, (score_pairs, alpha), library_pair_weights(score_pairs, alpha), hint)
    # From NumPy's floats, torch would make a tensor of float64, which the float32 losses cannot be multiplied with.
    [weight] = answer([(1.0, 0.5)], 3)
    assert type(weight) in (float, int), f"Training needs Python's own floats, and not {weight!r}. `float()` makes one."
