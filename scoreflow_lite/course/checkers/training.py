"""Checkers for the pieces that train the generator: a task's loss, one step, and Algorithm 1."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, tensor

from ...loss import score_dpo_loss
from .expecting import Answer, expect_form, same
from .loss import expect_function


def library_task_loss(
    rewards: Tensor, scores: Tensor, pairs: Sequence[tuple[int, int]], weights: Sequence[float], pair_loss: Answer
) -> Tensor:
    """What `PairTerm.loss` computes."""
    won, lost = [winner for winner, _ in pairs], [loser for _, loser in pairs]
    return rewards.new_tensor(weights) @ pair_loss(rewards[won], rewards[lost], scores[won], scores[lost])


def check_task_loss(answer: Answer) -> None:
    def another_loss(r_w: Tensor, r_l: Tensor, s_w: Tensor, s_l: Tensor) -> Tensor:
        return (s_w - s_l - r_w + r_l) ** 2

    rewards, scores = tensor([0.5, -1.0, 2.0]), tensor([0.6, 0.2, 0.9])
    pairs = [(2, 0), (2, 1), (0, 1)]
    cases = [
        ([(2, 1)], [1.0], score_dpo_loss, "A pair is (the winner's place, the loser's place). Return one number."),
        (pairs, [0.1, 0.7, 0.2], score_dpo_loss, "Multiply each pair's loss by its own weight, and add them up."),
        (pairs, [0.01, 0.07, 0.02], score_dpo_loss, "The weights add up to 1 over all tasks. Do not rescale them."),
        (pairs, [0.1, 0.7, 0.2], another_loss, "Use the pair_loss that you are given."),
    ]
    for its_pairs, weights, pair_loss, hint in cases:
        expect_function(answer, library_task_loss, (rewards, scores, its_pairs, weights, pair_loss), 1, hint)


def library_train_step(compute_loss: Callable[[], Tensor], optimizer: Any, schedule: Any) -> float:
    """The heart of `train.descend`."""
    optimizer.zero_grad()
    loss = compute_loss()
    loss.backward()
    optimizer.step()
    schedule.step()
    return float(loss.item())


class Halving:
    """A schedule that halves the learning rate. Unlike torch's, it gives no warning when it is called too soon."""

    def __init__(self, optimizer: Any) -> None:
        self.optimizer = optimizer

    def step(self) -> None:
        self.optimizer.param_groups[0]["lr"] /= 2


@torch.enable_grad()
def check_train_step(answer: Answer) -> None:
    """Two steps downhill on w squared, from w = 1, whose gradient is 2w."""
    w, calls = torch.ones((), requires_grad=True), []
    optimizer = torch.optim.SGD([w], lr=0.2)

    def compute_loss() -> Tensor:
        calls.append(w.item())
        return w**2

    got = answer(compute_loss, optimizer, Halving(optimizer))
    assert len(calls) == 1, f"Call compute_loss() once, not {len(calls)} times: each call is a pass of the model."
    assert w.item() != 1, "The weight did not move. Call backward(), then optimizer.step(), with no zeroing between."
    assert same(w, 0.6), f"The weight should go from 1 to 0.6, and went to {w:.3f}. Step the schedule last."
    assert same(optimizer.param_groups[0]["lr"], 0.1), "Call schedule.step() once, after optimizer.step()."
    assert isinstance(got, float) and same(got, 1.0), f"Return the loss as a plain float: 1.0 here, not {got!r}."
    answer(compute_loss, optimizer, Halving(optimizer))
    assert same(w, 0.48), (
        f"A second step should take the weight to 0.48, and took it to {w:.3f}. "
        "backward() adds to the gradient that is already there, so zero it in every step."
    )


def library_scoreflow_loop(
    sample: Answer, score: Answer, make_terms: Answer, train: Answer, validate: Answer, iterations: int, stop: Answer
) -> list[float]:
    """`scoreflow.iterate`, with the validation that `runs.training.search` puts around it."""
    samples: list[Any] = []
    history = [validate()]
    for iteration in range(1, iterations + 1):
        samples = samples + score(sample(iteration))
        terms = make_terms(samples)
        if not terms:
            break
        train(terms)
        history.append(validate())
        if stop(history):
            break
    return history


def papers_loop(
    sample: Answer, score: Answer, make_terms: Answer, train: Answer, validate: Answer, iterations: int, stop: Answer
) -> list[float]:
    """Algorithm 1 as the paper has it: an iteration trains on its own samples alone, and ties do not end the loop."""
    history = [validate()]
    for iteration in range(1, iterations + 1):
        train(make_terms(score(sample(iteration))))
        history.append(validate())
        if stop(history):
            break
    return history


def check_scoreflow_loop(answer: Answer) -> None:
    cases = [
        (1, 9, True, "Validate before any training. Then sample, score, make terms, train, and validate again."),
        (3, 9, True, "Count from 1. Make the terms from the new samples, or from all so far, oldest first."),
        (3, 1, True, "End the loop once stop(history) is true. Ask it after the newest score has joined the history."),
        (3, 9, False, "With no terms there is nothing to learn from. Either end the loop, or validate and go on."),
    ]
    for iterations, stop_after, has_pairs, hint in cases:
        run = partial(calls_of, iterations=iterations, stop_after=stop_after, has_pairs=has_pairs)
        calls, got = run(answer)
        wanted_calls, wanted = run(papers_loop)
        if calls != wanted_calls:
            wanted_calls, wanted = run(library_scoreflow_loop)
        for place, (call, wanted_call) in enumerate(zip([*calls, "the end"], [*wanted_calls, "the end"])):
            after = f"After {calls[place - 1]}" if place else "First"
            assert call == wanted_call, f"{hint}\n{after} should come {wanted_call}, and there came {call}."
        assert same(got, wanted), f"It should return every validation score, {wanted}, and gave {got!r}."
        expect_form(got, wanted)


def calls_of(loop: Answer, iterations: int, stop_after: int, has_pairs: bool) -> tuple[list[str], Any]:
    """Run a loop on steps that only note how they were called. Returns those notes, and the loop's result."""
    calls: list[str] = []

    def sample(iteration: int) -> list[str]:
        calls.append(f"sample({iteration})")
        return [f"draft {iteration}"]

    def score(drafts: list[str]) -> list[str]:
        calls.append(f"score({list(drafts)})")
        return [draft.replace("draft", "sample") for draft in drafts]

    def make_terms(samples: list[str]) -> list[str]:
        calls.append(f"make_terms({list(samples)})" if has_pairs else "make_terms(samples that all tie)")
        return [f"term of {len(samples)}"] if has_pairs else []

    def train(terms: list[str]) -> None:
        if terms:  # training on nothing changes nothing
            calls.append(f"train({list(terms)})")

    def validate() -> float:
        calls.append("validate()")
        return calls.count("validate()") / 8

    return calls, loop(sample, score, make_terms, train, validate, iterations, lambda scores: len(scores) > stop_after)
