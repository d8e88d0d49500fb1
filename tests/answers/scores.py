"""Right and wrong answers to the exercises on scores."""

import random
from statistics import fmean, median, quantiles

import numpy as np


def by_group(values, groups):
    return [[value for value, its in zip(values, groups) if its == name] for name in dict.fromkeys(groups)]


def with_replacement(items, rng):
    return rng.choices(items, k=len(items))


def pooled_mean(drawn):
    return fmean(value for group in drawn for value in group)


def bootstrap(draw=with_replacement, mean=pooled_mean, tail=0.025):
    def answer(a, b, groups, rng, resamples=2000):
        members = by_group([x - y for x, y in zip(a, b)], groups)
        means = sorted(mean(draw(members, rng)) for _ in range(resamples))
        return means[int(tail * resamples)], means[-1 - int(tail * resamples)]

    return answer


def bootstrap_by_counts(a, b, groups, rng, resamples=2000):
    names = sorted(set(groups))
    counts = np.random.default_rng(rng.randrange(10**9)).multinomial(
        len(names), [1 / len(names)] * len(names), resamples
    )
    weights = counts[:, [names.index(name) for name in groups]]
    return np.percentile(weights @ (np.array(a) - np.array(b)) / weights.sum(1), [2.5, 97.5]).tolist()


def unpaired(a, b, groups, rng, resamples=2000):
    sides = by_group(a, groups), by_group(b, groups)
    means = ([pooled_mean(with_replacement(side, rng)) for side in sides] for _ in range(resamples))
    cuts = quantiles([x - y for x, y in means], n=40)
    return cuts[0], cuts[-1]


ANSWERS = {
    "mean_score": {
        "right": [
            lambda grades: sum(filter(None, grades)) / len(grades),
            lambda grades: np.nan_to_num(np.array(grades, dtype=float)).mean(),
        ],
        "wrong": [
            lambda grades: fmean([grade for grade in grades if grade is not None] or [0]),
            lambda grades: 0.0 if None in grades else fmean(grades),
            lambda grades: median(grade or 0 for grade in grades),
            lambda grades: sum(filter(None, grades)) / 3,
            lambda grades: grades.count(1.0) / len(grades),
        ],
    },
    "paired_bootstrap": {
        "right": [
            bootstrap(),
            bootstrap(draw=lambda items, rng: [items[rng.randrange(len(items))] for _ in items]),
            bootstrap_by_counts,
        ],
        "wrong": [
            unpaired,
            lambda a, b, groups, *rest: bootstrap()(a, b, range(len(a)), *rest),
            lambda a, b, *rest: bootstrap()(b, a, *rest),
            bootstrap(draw=lambda items, rng: rng.sample(items, len(items))),
            bootstrap(draw=lambda items, rng: rng.choices(items, k=sum(map(len, items)))),
            bootstrap(draw=lambda items, rng: with_replacement(items, random)),
            bootstrap(mean=lambda drawn: fmean(map(fmean, drawn))),
            bootstrap(tail=0.05),
            bootstrap(tail=0.005),
        ],
    },
}
