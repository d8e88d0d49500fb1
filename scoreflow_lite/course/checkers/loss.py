"""Checkers for the lesson on the loss. Training follows these answers' gradients, so those are checked too."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, tensor

from ... import loss
from .expecting import Answer, call, expect, expect_form, same


def library_workflow_log_prob(logits: Tensor, ids: Tensor, counted: Tensor, allowed: Tensor) -> Tensor:
    """What `Generator.log_pi` computes, from the logits of a whole text."""
    (places,) = counted.nonzero(as_tuple=True)
    log_probs = logits[places - 1].masked_fill(~allowed[places], -torch.inf).log_softmax(-1)
    return log_probs.gather(-1, ids[places, None]).sum()


def check_workflow_log_prob(answer: Answer) -> None:
    logits = torch.randn(6, 5, generator=torch.Generator().manual_seed(0))
    ids, places = tensor([3, 0, 4, 1, 1, 2]), torch.arange(6)
    anything = torch.ones(6, 5, dtype=torch.bool)
    grammar = anything.clone()
    grammar[3:] = tensor([[1, 1, 0, 0, 1], [0, 1, 0, 0, 0], [0, 0, 1, 1, 0]]).bool()
    tempted = logits + 500 * ~grammar.roll(-1, 0)
    cases = [
        (logits, places >= 1, anything, "Row t of the logits predicts token t + 1. Take log_softmax, and sum."),
        (logits, places >= 3, anything, "Sum over the counted tokens alone. counted[t] is about token t, not row t."),
        (logits, places >= 3, grammar, "Before the softmax, set row t to -inf wherever allowed[t + 1] is False."),
        (tempted, places >= 3, grammar, "Forbidden tokens have huge logits here. Mask the logits, not probabilities."),
    ]
    for its_logits, counted, allowed, hint in cases:
        expect_function(answer, library_workflow_log_prob, (its_logits, ids, counted, allowed), 1, hint)


library_score_dpo_loss = loss.score_dpo_loss


def check_score_dpo_loss(answer: Answer) -> None:
    r_w, r_l, ones, zeros = tensor([2.0, 0.0, -0.5]), tensor([-1.0, 0.0, 1.5]), torch.ones(3), torch.zeros(3)
    s_w, s_l = tensor([0.5, 1.0, 0.9]), tensor([0.25, 0.5, 0.6])
    cases = [
        ((r_w, r_l, ones, zeros), "Return one loss a pair. With scores (1, 0) it is -log sigmoid(r_w - r_l)."),
        ((r_w, r_l, s_w, s_l), "The winner's factor is s_w, and the loser's is 1 - s_l. The weight d comes later."),
        ((r_w, r_l, 0.9, 0.4), "The scores may be plain numbers."),
        ((r_w, r_l, s_w, 0.2), "One score may be a tensor while the other is a plain number."),
        ((r_w[0], r_l[0], 0.9, 0.4), "Work on whole tensors, with no loop, so that a single pair will do too."),
        ((r_w.outer(s_w), r_l.outer(s_l), 0.9, 0.4), "The figures pass a grid of rewards. Keep its shape."),
        ((1000 * r_w, 1000 * r_l, ones, zeros), "sigmoid(-2000) rounds to 0. Use logsigmoid."),
    ]
    for arguments, hint in cases:
        expect_function(answer, loss.score_dpo_loss, arguments, 2, hint)


def library_best_margin(gaps: Sequence[float], alpha: float) -> float:
    return math.log(sum(gap**alpha for gap in gaps if gap > 0) / sum((-gap) ** alpha for gap in gaps if gap < 0))


def check_best_margin(answer: Answer) -> None:
    cases = [
        ([0.1, 0.1, 0.1, -0.9], 0, "At α = 0 only the number of wins counts: the logarithm of 3 to 1."),
        ([0.1, 0.1, 0.1, -0.9], 1, "A adds up d over a's wins, and B over b's. A gap's size counts, not its sign."),
        ([0.5, -0.25, -0.25], 3, "Raise each gap to the power α before you add them up."),
        ([0.5, 0.5, 0.0, -0.5], 0, "A tie gives no pair, although 0 ** 0 is 1."),
    ]
    for gaps, alpha, hint in cases:
        expect(answer, (gaps, alpha), library_best_margin(gaps, alpha), hint)


@torch.enable_grad()
def expect_function(answer: Answer, right: Answer, arguments: Sequence[Any], trained: int, hint: str) -> None:
    """The same value as `right`, and the same gradient for the first `trained` arguments."""
    leaves = [each.clone().requires_grad_() for each in arguments[:trained]]
    originals = [*leaves, *arguments[trained:]]
    given = [each.clone() if isinstance(each, Tensor) else each for each in originals]
    got, wanted = call(answer, given, hint), right(*originals)
    assert same(got, wanted), f"{hint}\nIt should give {wanted.tolist()}, and gave {got!r}."
    assert all(map(same, given, originals)), "It changed an argument. Use operations that return a new tensor."
    assert isinstance(got, Tensor) and got.requires_grad, (
        "The value is right, but no gradient flows through it. Use no .item(), .detach(), float() or torch.tensor()."
    )
    expect_form(got, wanted)
    slopes = torch.autograd.grad(got.sum(), leaves, materialize_grads=True)
    assert all(slope.isfinite().all() for slope in slopes), (
        "The value is right, but its gradient is not finite. The logarithm of 0 does that, even where it is not used."
    )
    assert same(slopes, torch.autograd.grad(wanted.sum(), leaves)), (
        "The value is right, but its gradient is not. Is a part of it detached?"
    )
