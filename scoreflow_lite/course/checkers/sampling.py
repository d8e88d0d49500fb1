"""The checkers of lesson 03: the steps of `models.decoding.choose`, one by one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .expecting import Answer, comparer, expect


def library_draw_token(probabilities: Sequence[float], u: float) -> int:
    cumulative = torch.tensor(probabilities, dtype=torch.float64).cumsum(-1)
    return int(torch.searchsorted(cumulative, u * cumulative[-1]))


def check_draw_token(answer: Answer) -> None:
    for u, token in ((0.1, 0), (0.3, 1), (0.7, 1), (0.9, 2)):
        expect(answer, [[0.25, 0.5, 0.25], u], token, "The running totals are 0.25, 0.75 and 1.")
    expect(answer, [[0.5, 0.5], 0.5], 0, "A total that equals u has reached it.")
    expect(answer, [[0.0, 0.5, 0.0, 0.5], 0.6], 3, "A token of probability 0 is never drawn, but keeps its index.")
    expect(answer, [[0.5, 0.5, 0.0], 1.0], 1, "A token of probability 0 is never drawn.")


def library_nucleus(probabilities: Sequence[float], top_p: float) -> list[float]:
    ranked, order = torch.tensor(probabilities, dtype=torch.float64).sort(descending=True, stable=True)
    kept = torch.zeros_like(ranked).scatter(-1, order, ranked.masked_fill(ranked.cumsum(-1) - ranked >= top_p, 0))
    return list((kept / kept.sum()).tolist())


def check_nucleus(answer: Answer) -> None:
    expect(answer, [[0.6, 0.3, 0.1], 0.8], [2 / 3, 1 / 3, 0.0], "Keep the token that crosses top_p, then rescale.")
    expect(answer, [[0.1, 0.6, 0.3], 0.8], [0.0, 2 / 3, 1 / 3], "The list is not sorted, and must keep its order.")
    expect(answer, [[0.25, 0.75], 0.1], [0.0, 1.0], "The likeliest token always stays.")
    expect(answer, [[0.25, 0.75], 1.0], [0.25, 0.75], "At top_p = 1 nothing changes.")
    expect(answer, [[0.125, 0.5, 0.25, 0.125], 0.75], [0.0, 2 / 3, 1 / 3, 0.0], "A total of exactly top_p is enough.")


def library_masked_softmax(logits: Tensor, allowed: Tensor, temperature: float) -> Tensor:
    return (logits.masked_fill(~allowed, -torch.inf) / temperature).softmax(-1)


def check_masked_softmax(answer: Answer) -> None:
    case, some = comparer(answer, library_masked_softmax), torch.tensor([True, False, True])
    case(torch.tensor([1.0, 2.0, 0.0]), some | True, 1.0, "With every token allowed, it is the plain softmax.")
    case(torch.tensor([1.0, 5.0, -1.0]), some, 1.0, "A forbidden token gets 0, and the others add up to 1.")
    case(torch.tensor([1.0, 5.0, -1.0]), some, 2.0, "Divide the logits by the temperature.")
    case(torch.tensor([-30.0, 0.0, -31.0]), some, 1.0, "Real logits can be far below 0: mask with -inf.")
    case(torch.tensor([30.0, 28.0, 29.0]), some, 0.2, "exp(150) is too large for a float32. `softmax` avoids that.")
    case(torch.tensor([0.0, 30.0, 1.0]), some, 0.2, "Mask first: a forbidden favourite can leave the others 0 / 0.")
