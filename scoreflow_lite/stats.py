"""95% intervals by the bootstrap. Tasks that share a wording or a passage are resampled together."""

import math
from collections.abc import Sequence

import numpy as np
import scipy  # it loads `special` only when that is used

RESAMPLES = 4000
FEWEST_GROUPS = 5


def interval(
    values: Sequence[float], groups: Sequence[str], low: float = 0.0, seeds: Sequence[int] | None = None
) -> tuple[float, float]:
    """For the mean of `values`, which lie between `low` and 1. With under five groups it is that whole range.

    `seeds` names the run behind each value. With several, the interval also covers the luck of a run.
    """
    lower, upper = over_tasks(values, groups, low)
    if seeds is None or len(set(seeds)) < 2:
        return lower, upper
    # The two margins add as squares. A run's luck on single tasks counts in both, so this errs on the wide side.
    mean, luck = float(np.mean(values)), margin_over_seeds(values, seeds)
    return max(low, mean - math.hypot(mean - lower, luck)), min(1.0, mean + math.hypot(upper - mean, luck))


def margin_over_seeds(values: Sequence[float], seeds: Sequence[int]) -> float:
    """Half the width of Student's t interval for the mean of the seeds' own means."""
    _, member = np.unique(np.asarray(seeds), return_inverse=True)
    means = np.bincount(member, weights=values) / np.bincount(member)
    return float(scipy.special.stdtrit(len(means) - 1, 0.975) * means.std(ddof=1) / np.sqrt(len(means)))


def over_tasks(values: Sequence[float], groups: Sequence[str], low: float) -> tuple[float, float]:
    _, member = np.unique(np.asarray(groups), return_inverse=True)
    sums, sizes = np.bincount(member, weights=values), np.bincount(member)
    n = len(sizes)
    if n < FEWEST_GROUPS:
        return low, 1.0
    if min(values) == max(values):  # the bootstrap would claim certainty; by the rule of three, 3 / n could differ
        return values[0] + (low - values[0]) * 3 / n, values[0] + (1 - values[0]) * 3 / n
    rng = np.random.default_rng(0)
    draws = (rng.integers(n, size=(100, n)) for _ in range(RESAMPLES // 100))  # 100 resamples at a time fit in memory
    means = np.concatenate([sums[drawn].sum(1) / sizes[drawn].sum(1) for drawn in draws])
    # Plain 2.5% tails cover under 90% with few groups. These are widened as Student's t widens a normal interval.
    tail = scipy.special.ndtr(scipy.special.stdtrit(n - 1, 0.025) * np.sqrt(n / (n - 1)))
    lower, upper = np.quantile(means, [tail, 1 - tail])
    return float(lower), float(upper)


def paired_interval(
    a: Sequence[float], b: Sequence[float], groups: Sequence[str], seeds: Sequence[int] | None = None
) -> tuple[float, float]:
    """For the mean of a - b, where both were scored on the same tasks."""
    return interval([x - y for x, y in zip(a, b, strict=True)], groups, low=-1.0, seeds=seeds)


def verdict(difference: Sequence[float]) -> str:
    """What the interval of a difference supports."""
    return "better" if difference[0] > 0 else "worse" if difference[1] < 0 else "inconclusive"
