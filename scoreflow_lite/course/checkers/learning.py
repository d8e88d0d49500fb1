"""The checkers of the adapter's layer, the stopping rule, and the gain by kind of task."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, tensor
from torch.nn.functional import linear

from ...settings import Settings
from .expecting import Answer, expect
from .loss import expect_function

Rows = Sequence[Mapping[str, Any]]


def library_lora_forward(x: Tensor, W: Tensor, A: Tensor, B: Tensor, lora_alpha: float) -> Tensor:
    """What PEFT's layer computes."""
    return linear(x, W) + linear(linear(x, A), B) * (lora_alpha / len(A))


def check_lora_forward(answer: Answer) -> None:
    x, w = tensor([[1.0, 2.0, 3.0]]), tensor([[1.0, 0.0, 0.0], [0.0, 1.0, 1.0]])
    a, b = tensor([[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]), tensor([[1.0, 0.0], [1.0, 1.0]])
    expect(answer, (x, w, a, 0 * b, 4), tensor([[1.0, 5.0]]), "With B = 0 the layer is the frozen one: x @ W.T.")
    expect(answer, (x, w, a, b, 4), tensor([[7.0, 17.0]]), "Apply A, then B, and scale by lora_alpha / rank.")
    expect(answer, (x, w, a[:1], b[:, :1], 4), tensor([[13.0, 17.0]]), "The rank is the number of rows of A.")
    batch = torch.cat([x, 1 - x])
    expect_function(answer, library_lora_forward, (batch, w, a, b, 3), 4, "Each row of x is an input of its own.")


def library_should_stop(scores: Sequence[float], patience: int) -> bool:
    from ...scoreflow import should_stop  # this loads the model libraries, which few checkers need

    return should_stop(scores, Settings(iterations=len(scores), patience=patience))


def check_should_stop(answer: Answer) -> None:
    expect(answer, ([0.3, 0.5, 0.4], 2), False, "Only one iteration has passed since the best.")
    expect(answer, ([0.3, 0.5, 0.4, 0.45], 2), True, "Count from the best score, not from the latest.")
    expect(answer, ([0.3, 0.3, 0.3], 2), True, "A tie is not an improvement.")
    expect(answer, ([0.3], 1), False, "Nothing has been trained yet.")
    expect(answer, ([0.3, 0.2], 1), True, "The untrained generator's score can be the best.")
    expect(answer, ([0.5, 0.4, 0.3, 0.2], 2), True, "It stays true when more than `patience` iterations have failed.")
    expect(answer, ([0.9, 0.2, 0.3, 0.4], 2), True, "A rise is no improvement unless it passes the best so far.")
    expect(answer, ([0.5, 0.4, 0.3, 0.6], 2), False, "A new best score starts the count again.")


def library_gain_by_kind(before: Rows, after: Rows) -> dict[str, float]:
    start, gains = {row["task_id"]: row["score"] for row in before}, defaultdict(list)
    for row in after:
        gains[row["kind"]].append(row["score"] - start[row["task_id"]])
    return {kind: fmean(each) for kind, each in gains.items()}


def check_gain_by_kind(answer: Answer) -> None:
    scores = (0.0, 0.5, 1.0, 0.1)
    before = [{"task_id": name, "kind": kind, "score": s} for name, kind, s in zip("abcd", "xxyx", scores)]
    after = [row | {"score": s} for row, s in zip(before, (1.0, 0.5, 0.75, 0.3))]
    wanted = {"x": 0.4, "y": -0.25}
    expect(answer, (before, after), wanted, "Take after - before, and the mean over all the tasks of a kind.")
    expect(answer, (before, after[1:] + after[:1]), wanted, "The lists may be in different orders. Match by task_id.")
