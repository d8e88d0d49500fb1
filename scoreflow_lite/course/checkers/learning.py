"""Checkers for the lessons on pairs, the loss, training, the loop and the ablations."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import tensor

Answer = Callable[..., Any]


def expect(answer: Answer, arguments: tuple[Any, ...], wanted: Any, hint: str) -> None:
    """The answer must give these numbers, in this shape."""
    got = answer(*arguments)
    try:
        ours, theirs = (torch.as_tensor(value).detach().double() for value in (wanted, got))
        same = ours.shape == theirs.shape and torch.allclose(theirs, ours, atol=1e-4)
    except (TypeError, ValueError, RuntimeError):
        same = False
    assert same, f"For {', '.join(map(repr, arguments))} it should give {wanted!r}, and gave {got!r}. {hint}"


def check_count_pairs(answer: Answer) -> None:
    expect(answer, ([1.0, 0.5, 0.0],), 3, "Count each pair once, with the winner first.")
    expect(answer, ([0.0, 1.0, 1.0, 0.0],), 4, "Equal scores form no pair, and the list is not sorted.")
    expect(answer, ([0.5, 0.5],), 0, "Equal scores form no pair.")
    expect(answer, ([],), 0, "No workflows, no pairs.")


def check_effective_pairs(answer: Answer) -> None:
    expect(answer, ([0.25] * 4,), 4, "Four equal weights count as four pairs.")
    expect(answer, ([3.0, 1.0],), 1.6, "The weights need not add up to 1.")
    expect(answer, ([1.0, 0.0, 0.0],), 1, "A pair of weight 0 does not count.")
    expect(answer, ([],), 0, "With no pairs, return 0.")


def check_task_shares(answer: Answer) -> None:
    expect(answer, ([[1.0, 0.0], [0.5, 0.0]], 3), [8 / 9, 1 / 9], "Divide by the total over all tasks.")
    expect(answer, ([[0.0, 1.0, 1.0], [1.0, 0.5]], 1), [0.8, 0.2], "Add up d over all of a task's pairs.")
    expect(answer, ([[1.0, 0.0], [0.5, 0.5]], 0), [1, 0], "In Python 0 ** 0 is 1, but a tie is no pair.")
    expect(answer, ([[1.0, 1.0]], 3), [0], "With no pairs at all, every share is 0.")


def check_best_policy(answer: Answer) -> None:
    rewards, even = tensor([math.log(3), 0.0]), tensor([0.5, 0.5])
    expect(answer, (even, rewards, 1.0), [0.75, 0.25], "The probabilities add up to 1.")
    expect(answer, (tensor([0.1, 0.9]), rewards, 0.5), [0.5, 0.5], "Divide the rewards by beta; keep the reference.")
    expect(answer, (even, tensor([1.0, 0.0]), 0.001), [1, 0], "exp(1000) overflows. Use softmax on logarithms.")


def check_loss_with_f(answer: Answer) -> None:
    r_w, r_l, s_w, s_l = tensor([2.0, 0.0]), tensor([-1.0, 0.0]), tensor([0.5, 1.0]), tensor([0.25, 0.0])
    for f, margin in ((torch.clone, 1.75), (torch.square, 1.4375)):
        wanted = [math.log1p(math.exp(-margin)), math.log(2)]
        expect(answer, (r_w, r_l, s_w, s_l, f), wanted, "One loss a pair. The loser's factor is 1 - f(s_l).")
    far = (tensor([-2000.0]), tensor([0.0]), tensor([1.0]), tensor([0.0]), torch.clone)
    expect(answer, far, [2000], "sigmoid(-2000) rounds to 0. Use logsigmoid.")


def check_reward_range(answer: Answer) -> None:
    expect(answer, (0.5,), (-2, 2), "Return (lowest, highest).")
    expect(answer, (0.2,), (-1.25, 5), "The upper bound is the reciprocal of the score.")
    expect(answer, (0.0,), (-1, math.inf), "A score of 0 has no upper bound.")
    expect(answer, (1.0,), (-math.inf, 1), "A score of 1 has no lower bound.")


def check_bits_per_weight(answer: Answer) -> None:
    expect(answer, (4, 64, 32), 4.5, "A block's weights share one scale.")
    expect(answer, (8, 16, 16), 9, "Use all three arguments.")


def check_lora_forward(answer: Answer) -> None:
    x, w = tensor([[1.0, 2.0, 3.0]]), tensor([[1.0, 0.0, 0.0], [0.0, 1.0, 1.0]])
    a, b = tensor([[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]), tensor([[1.0, 0.0], [1.0, 1.0]])
    expect(answer, (x, w, a, 0 * b, 4), [[1, 5]], "With B = 0 the layer is the frozen one: x @ W.T.")
    expect(answer, (x, w, a, b, 4), [[7, 17]], "Apply A, then B, and scale by lora_alpha / rank.")
    expect(answer, (x, w, a[:1], b[:, :1], 4), [[13, 17]], "The rank is the number of rows of A.")


def check_batch_log_probs(answer: Answer) -> None:
    logits = tensor([[0.5, 0.5], [0.25, 0.75], [0.1, 0.9]]).log().repeat(2, 1, 1)
    ids, mask = tensor([[0, 1, 0], [1, 0, 1]]), tensor([[0, 1, 1], [0, 1, 0]])
    wanted = [math.log(0.5 * 0.25), math.log(0.5)]
    expect(answer, (logits, ids, mask), wanted, "Position t predicts token t + 1: shift the mask too, and sum.")
    expect(answer, (logits + 3, ids, mask), wanted, "Logits are not log-probabilities until log_softmax.")


def check_should_stop(answer: Answer) -> None:
    expect(answer, ([0.3, 0.5, 0.4], 2), False, "Only one iteration has passed since the best.")
    expect(answer, ([0.3, 0.5, 0.4, 0.45], 2), True, "Count from the best score, not from the latest.")
    expect(answer, ([0.3, 0.3, 0.3], 2), True, "A tie is not an improvement.")
    expect(answer, ([0.3], 1), False, "Nothing has been trained yet.")


def check_gain_by_kind(answer: Answer) -> None:
    before = [{"task_id": name, "kind": kind, "score": s} for name, kind, s in zip("abc", "xxy", (0.0, 0.5, 1.0))]
    after = [row | {"score": s} for row, s in zip(before, (1.0, 0.5, 0.75))]
    for rows in (after, after[::-1]):
        got, wanted = answer(before, rows), {"x": 0.5, "y": -0.25}
        assert got == wanted, f"For {before} and {rows} it should give {wanted}, and gave {got!r}. Match by task_id."


def check_false_alarm(answer: Answer) -> None:
    expect(answer, (1, 0.95), 0.05, "One 95% interval misses one time in twenty.")
    expect(answer, (30, 0.9), 1 - 0.9**30, "Start from the chance that none misses.")


def check_tasks_needed(answer: Answer) -> None:
    expect(answer, (0.1, 0.5), 97, "Solve 1.96 * spread / sqrt(n) <= margin for n, and round up.")
    expect(answer, (0.03, 0.4), 683, "n grows with the square of spread / margin.")


def check_break_even_price(answer: Answer) -> None:
    expect(answer, (0.6, 200, 0.8, 700), 0.4, "The price is per 1,000 tokens.")
    expect(answer, (0.8, 200, 0.6, 700), 0, "The cheaper workflow already scores higher, so it needs no price.")
