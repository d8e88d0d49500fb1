"""The checkers of lessons 11 and 12."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import torch
from torch import Tensor

from ...grading import find_answer
from ...loss import PairBatch
from ...rivals.objectives import ppo_loss
from ...stats import margin_over_seeds
from ...tasks import Task
from .expecting import Answer, call, expect, expect_form, same


def library_lead_over_seeds(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float, float]:
    leads = [a - b for a, b in zip(ours, theirs, strict=True)]
    mean, margin = fmean(leads), margin_over_seeds(leads, range(len(leads)))
    return mean, mean - margin, mean + margin


def check_lead_over_seeds(answer: Answer) -> None:
    cases = [
        ([0.5, 0.75, 1.0], [0.25, 0.5, 0.75], "Every seed has the same lead, so subtract seed by seed first."),
        ([0.6, 0.7, 0.5], [0.5, 0.5, 0.5], "With three seeds t is 4.30, and the standard deviation divides by n - 1."),
        ([0.4, 0.6, 0.5, 0.7, 0.3], [0.5, 0.6, 0.8, 0.6, 0.5], "t depends on n, and a lead may be negative."),
    ]
    for ours, theirs, hint in cases:
        expect(answer, [ours, theirs], library_lead_over_seeds(ours, theirs), hint)


def library_clipped_loss(logp: Tensor, old_logp: Tensor, advantage: Tensor) -> Tensor:
    return ppo_loss(logp, old_logp, advantage)


def check_clipped_loss(answer: Answer) -> None:
    old = torch.tensor([-1.0, -2.0, -3.0])
    cases = [
        ([0.9, 1.0, 1.1], [1.0, -0.5, 2.0], "Inside the clip it is -ρ·A, with one loss a workflow."),
        ([1.5, 2.0, 0.5], [1.0, 0.5, -1.0], "A move in the wanted direction counts only up to 1.2, or down to 0.8."),
        ([0.5, 1.5, 3.0], [1.0, -1.0, -0.5], "A move in the wrong direction is not clipped: take the minimum."),
    ]
    for ratios, advantages, hint in cases:
        logp, advantage = old + torch.tensor(ratios).log(), torch.tensor(advantages)
        expect(answer, [logp, old, advantage], ppo_loss(logp, old, advantage), hint)
        logp.requires_grad_()
        expect_slopes(answer(logp, old, advantage), ppo_loss(logp, old, advantage), [logp])


def expect_slopes(got: Tensor, wanted: Tensor, inputs: list[Tensor]) -> None:
    advice = "Use tensor operations throughout, without detach() or item()."
    assert getattr(got, "requires_grad", False), f"The loss has no gradient. {advice}"
    found, right = (torch.autograd.grad(each.sum(), inputs, materialize_grads=True) for each in (got, wanted))
    assert same(found, right), f"The loss is right, but its gradient is {found}, not {right}. {advice}"


def library_tasks_to_tell(differences: Sequence[float], margin: float) -> int:
    return math.ceil((1.96 * stdev(differences) / margin) ** 2)


def check_tasks_to_tell(answer: Answer) -> None:
    cases = [
        ([1.0, 0.0, -1.0], 0.1, "The standard deviation divides by n - 1, so here it is 1. Round up."),
        ([1.0, 0.0, -1.0], 0.05, "Half the margin takes four times the tasks."),
        ([1.0, 1.0, 0.0, 1.0, 0.5], 0.03, "The spread is measured about the mean difference, and not about 0."),
    ]
    for differences, margin, hint in cases:
        expect(answer, [differences, margin], library_tasks_to_tell(differences, margin), hint)


def library_close_enough(task: Task, output: str) -> float:
    try:
        value = float((find_answer(task, output) or "").replace(",", ""))
    except ValueError:
        return 0.0
    return float(abs(value - float(task.answer)) <= 0.01 * abs(float(task.answer)))


def check_close_enough(answer: Answer) -> None:
    cases = [
        ("11.76", "Answer: 11.76", 1.0, "The same number is right."),
        ("11.76", "1000 / 85 is about 12.\nAnswer: 11.7647", 1.0, "Let find_answer pick the answer out of the reply."),
        ("200", "Answer: 198.5", 1.0, "The tolerance is 1% of the right answer, and not 0.01."),
        ("200", "Answer: 203", 0.0, "That is 1.5% too high."),
        ("200", "Answer: 150", 0.0, "Too low is as wrong as too high."),
        ("-200", "Answer: -201", 1.0, "Take 1% of the size of the right answer, without its sign."),
        ("1200", "Answer: 1,200", 1.0, "Remove the commas before float()."),
        ("0", "Answer: 0", 1.0, "Do not divide by the right answer, which may be 0."),
        ("200", "Answer: rather a lot", 0.0, "What is no number is wrong, and must not raise."),
        ("200", "", 0.0, "find_answer gives None where it finds nothing."),
    ]
    for right, output, wanted, hint in cases:
        case = f"{hint}\nFor the output {output!r}, where {right} is right, it should give {wanted}"
        got = call(answer, [Task("exercise", "math", "How much is it?", right), output], f"{case}.")
        assert same(got, wanted), f"{case}, and gave {got!r}."
        expect_form(got, wanted)


def library_ipo_loss(p: PairBatch) -> Tensor:
    margin = (p.logp_w - p.ref_logp_w) - (p.logp_l - p.ref_logp_l)
    return (margin - 1 / (2 * p.beta)) ** 2


def check_ipo_loss(answer: Answer) -> None:
    ref_w, ref_l = torch.tensor([-2.0, -4.0]), torch.tensor([-3.0, -1.5])
    lengths, scores = torch.tensor([[12.0, 20.0], [15.0, 9.0]]), torch.tensor([[1.0, 0.5], [0.0, 0.25]])
    cases = [
        ([0.0, 0.0], [0.0, 0.0], 0.1, "At the reference h is 0, and each pair's loss is (1 / (2β))²."),
        ([1.0, -0.5], [-1.0, -2.0], 0.1, "h holds no β, as r_w and r_l do. It uses neither scores nor lengths."),
        ([0.5, 1.0], [-0.5, -3.0], 0.5, "Read β from p.beta. A margin past the target costs too."),
    ]
    for rise_w, rise_l, beta, hint in cases:
        logp_w, logp_l = ((ref + torch.tensor(by)).requires_grad_() for ref, by in ((ref_w, rise_w), (ref_l, rise_l)))
        p = PairBatch(logp_w, logp_l, ref_w, ref_l, lengths[0], lengths[1], scores[0], scores[1], beta)
        got, wanted = call(answer, [p], hint), library_ipo_loss(p)
        case = f"With β = {beta}, where the winners' log-probabilities moved by {rise_w} and the losers' by {rise_l},"
        assert same(got, wanted), f"{hint}\n{case} it should give {wanted.tolist()}, and gave {got!r}."
        expect_form(got, wanted)
        expect_slopes(got, wanted, [logp_w, logp_l])
