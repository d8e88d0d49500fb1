"""Checkers for the lesson on scores. They need no torch."""

from collections.abc import Sequence
from random import Random
from statistics import fmean

import numpy as np

from .expecting import Answer, expect, same

# At this many resamples, luck moves an end of the interval by under 1% of its width. A 90% interval's ends are 8% off.
RESAMPLES, TOLERANCE = 8000, 0.04


def library_mean_score(grades: Sequence[float | None]) -> float:
    return fmean(0.0 if grade is None else grade for grade in grades)


def check_mean_score(answer: Answer) -> None:
    expect(answer, ([1.0, 0.0, 1.0],), 2 / 3, "The score is the mean of the grades, not rounded.")
    expect(answer, ([0.8, 0.5],), 0.65, "A grade may be a fraction, and there may be any number of them.")
    expect(answer, ([1.0, None, None, 1.0],), 0.5, "A repeat that crashed counts as 0, and stays in the mean.")
    expect(answer, ([None],), 0.0, "If every repeat crashed, the score is 0.")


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
    hint = "Take a - b task by task first, so that both are drawn together. Here a is b + 0.25 on every task."
    expect(lambda gap: answer([s + gap for s in b], list(b), list(alone), Random(0)), [0.25], (0.25, 0.25), hint)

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
