"""Checkers for the lesson on pairs. They need no torch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...pairs import Group, Sample, d, make_groups, pairs_in
from .expecting import Answer, comparer, expect_form

Entry = dict[str, Any]  # one task of the pair data set
FIELDS = {"task_id": "", "workflows": [""], "scores": [0.0], "pairs": [(0, 0)], "weights": [0.0]}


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
