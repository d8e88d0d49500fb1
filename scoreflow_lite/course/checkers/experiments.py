"""The checkers of the experiments in lessons 08, 11 and 12."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from ...grading import find_answer
from ...rivals.objectives import GroupBatch, grpo, ppo_loss, share_of_loss
from ...stats import margin_over_seeds
from ...tasks import Task
from ...workflows.operators import Steps, custom
from ...workflows.prompts import DIRECT
from .expecting import Answer, call, expect, expect_form, same
from .loss import expect_function
from .workflows import drive


def library_route(train_features: Tensor, train_scores: Tensor, features: Tensor) -> list[int]:
    x, means = train_features, train_scores.mean(0)
    weights = x.T @ torch.linalg.solve(x @ x.T + torch.eye(len(x)), train_scores - means)
    return list((features @ weights + means).argmax(1).tolist())


def check_route(answer: Answer) -> None:
    words = torch.tensor([[1.0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0]])
    cases = [
        ([[0.0, 1], [0, 1], [1, 0], [1, 0]], "Predict each workflow's score, and return the place of the highest."),
        ([[0.0, 1], [0, 1], [0, 1], [1, 0]], "A task with no known word gets the best mean, so add the means back."),
        ([[0.0, 1], [0, 1], [0, 1], [0.4, 0]], "With the I in the formula, one task does not outweigh the means."),
    ]
    for scores, hint in cases:
        arguments = words, torch.tensor(scores), torch.eye(3)
        expect(answer, arguments, library_route(*arguments), hint)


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


library_clipped_loss = ppo_loss


def check_clipped_loss(answer: Answer) -> None:
    old = torch.tensor([-1.0, -2.0, -3.0])
    cases = [
        ([0.9, 1.0, 1.1], [1.0, -0.5, 2.0], "Inside the clip it is -ρ·A, with one loss a workflow."),
        ([1.5, 2.0, 0.5], [1.0, 0.5, -1.0], "A move in the wanted direction counts only up to 1.2, or down to 0.8."),
        ([0.5, 1.5, 3.0], [1.0, -1.0, -0.5], "A move in the wrong direction is not clipped: take the minimum."),
    ]
    for ratios, advantages, hint in cases:
        expect_function(answer, ppo_loss, (old + torch.tensor(ratios).log(), old, torch.tensor(advantages)), 1, hint)


library_grpo_loss = grpo


def check_grpo_loss(answer: Answer) -> None:
    # The scores and the copies; then how far each log-probability has moved since sampling, and from the reference.
    cases = [
        ([1.0, 0.0], [1.0, 1.0], [0.1, -0.1], [0.0, 0.0], "Centre the scores, and divide by their spread."),
        ([1.0, 0.5, 0.0], [5.0, 1.0, 2.0], [0.1, 0.0, -0.1], [0.0] * 3, "Every mean is over the samples: use shares."),
        ([1.0, 0.0], [1.0, 3.0], [0.5, -0.5], [0.0, 0.0], "The ratio is against old_logp, and is clipped as in PPO."),
        ([1.0, 0.0], [3.0, 1.0], [0.0, 0.0], [1.0, -0.5], "Add beta times the KL estimate. u is ref_logp - logp."),
        ([0.5], [8.0], [0.1], [0.3], "One workflow has no spread. Add 1e-4 to the spread before you divide."),
    ]
    for scores, copies, since_sampling, from_reference, hint in cases:
        start = -torch.arange(1.0, len(scores) + 1)
        lengths = torch.full_like(start, 12)
        old, reference = start - torch.tensor(since_sampling), start - torch.tensor(from_reference)
        g = GroupBatch(start, old, reference, torch.tensor(scores), lengths, torch.tensor(copies), 0.3)
        case = f"{hint}\nThe scores are {scores}, sampled {copies} times."
        expect_function(partial(share_of_loss, answer, g, 1), partial(share_of_loss, grpo, g, 1), [start], 1, case)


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


def library_answer_from(task: Task, handbook: Mapping[str, str]) -> Steps:
    entries = [entry for word, entry in handbook.items() if word in task.problem.lower()]
    return (yield from custom(task, "\n".join([*entries, DIRECT])))


def check_answer_from(answer: Answer) -> None:
    handbook = {"bun": "A bun has 3 raisins.", "tart": "A tart has 8 plums."}
    cases = [
        ("How many raisins has a bun?", "Pass on the entries whose key is in the problem, and no other."),
        ("Tart or bun: which has plums?", "Every entry that fits counts, also where the problem has a capital letter."),
        ("What is 6 times 7?", "Where no entry fits, ask all the same, with the last line alone."),
    ]
    for problem, hint in cases:
        task = Task("exercise", "math", problem, "")
        [wanted], _ = drive(library_answer_from(task, handbook), ["Answer: 3"])
        [asked], result = drive(call(answer, [task, handbook], hint), ["Answer: 3"])
        assert asked == wanted, f"{hint}\n`yield from custom(...)` should ask {wanted!r}, and not {asked!r}."
        assert result == "Answer: 3", f"Return the reply that `yield from` gives you, and not {result!r}."
