"""The checkers of lessons 04 and 05: scores and pairs. They need no torch."""

from collections.abc import Sequence
from functools import partial
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from ...pairs import Group, Sample, d, make_groups, pairs_in
from .expecting import Answer, comparer, expect, expect_form, same

# At this many resamples, luck moves an end of the interval by under 1% of its width. A 90% interval's ends are 8% off.
RESAMPLES, TOLERANCE = 8000, 0.04
Entry = dict[str, Any]  # one task of the pair data set
FIELDS = {"task_id": "", "workflows": [""], "scores": [0.0], "pairs": [(0, 0)], "weights": [0.0]}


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


def library_make_pairs(scores: Sequence[float]) -> list[tuple[int, int]]:
    group = Group("", tuple(Sample("", "", score) for score in scores), (1,) * len(scores))
    return [(pair.winner, pair.loser) for pair in pairs_in(group, d)]


def check_make_pairs(answer: Answer) -> None:
    def in_order(scores: list[float]) -> list[Any]:
        pairs = answer(scores)
        assert isinstance(pairs, list | tuple), f"Return a list of pairs, and not the {type(pairs).__name__} {pairs!r}."
        return sorted(pairs, key=tuple)

    case = comparer(in_order, library_make_pairs)
    case([1.0, 0.0], "A pair is (the winner's place, the loser's place).")
    case([0.5, 0.0, 1.0], "Every two unequal scores form a pair. Places refer to the list as it was given.")
    case([0.0, 1.0, 1.0, 0.0], "Equal scores form no pair, but each has its own place.")
    case([0.5, 0.5], "Equal scores form no pair.")
    case([0.1 + 0.2, 0.3], "These differ only by rounding. Ask for a gap of more than 1e-9.")
    case([0.5, 0.5001], "A narrow win is still a win.")
    case([1.0], "One workflow has no rival.")
    case([], "No workflows, no pairs.")


def library_pair_dataset(samples: Sequence[Sample], alpha: float, make_pairs: Answer) -> list[Entry]:
    """`pairs.make_groups`, which finds the pairs by itself, in the lessons' form."""
    return [
        {
            "task_id": group.task_id,
            "workflows": [sample.workflow for sample in group.samples],
            "scores": [sample.score for sample in group.samples],
            "pairs": [(pair.winner, pair.loser) for pair in group.pairs],
            "weights": [pair.weight for pair in group.pairs],
        }
        for group in make_groups(samples, alpha)
    ]


def check_pair_dataset(answer: Answer) -> None:
    def described(build: Answer, rows: list[tuple[str, str, float]], alpha: float) -> list[dict[str, Any]]:
        dataset = build([Sample(*row) for row in rows], alpha, library_make_pairs)
        assert isinstance(dataset, list), f"Return a list of dicts, and not the {type(dataset).__name__} {dataset!r}."
        return sorted(map(by_name, dataset), key=lambda entry: entry["task"])

    key = "Below, a sample is (task, workflow, score)."
    case = comparer(partial(described, answer), partial(described, library_pair_dataset), key)
    two = [("x", "A", 1.0), ("x", "B", 0.5)]
    case(two, 3, "A lone pair has all the weight, however narrow it is.")
    case([*two, ("x", "C", 0.0)], 1, "Divide each d by the total of all, so that the weights add up to 1.")
    case([*two, ("x", "C", 0.0)], 2, "Subtract first, then raise to the power alpha.")
    case([("y", "A", 0.0), *two, ("y", "B", 1.0)], 1, "Pair within a task, but divide by the total over all tasks.")
    case([*two, ("y", "A", 1.0), ("y", "B", 1.0)], 3, "Leave out a task that gives no pair.")
    case([*two, ("x", "B", 0.0)], 3, "List a workflow once, with the mean score of its copies.")
    case([*two, *two, ("x", "C", 0.0)], 1, "Multiply d by the number of copies of the winner, and of the loser.")
    case([], 3, "No samples, no entries.")


def by_name(entry: Entry) -> dict[str, Any]:
    """An entry with names in the place of places, since its workflows and pairs may come in any order."""
    assert isinstance(entry, dict) and entry.keys() >= FIELDS.keys(), f"An entry is a dict with {', '.join(FIELDS)}."
    expect_form(entry, FIELDS)
    # From NumPy's floats, torch would make a tensor of float64, which the float32 losses cannot be multiplied with.
    for number in (*entry["scores"], *entry["weights"]):
        assert type(number) is float, f"Training needs Python's own floats, and not {number!r}. `float()` makes one."
    names, weighted = entry["workflows"], zip(entry["pairs"], entry["weights"], strict=True)
    return {
        "task": entry["task_id"],
        "scores": sorted(zip(names, entry["scores"], strict=True)),
        "weights": sorted((f"{names[won]} over {names[lost]}", weight) for (won, lost), weight in weighted),
    }
