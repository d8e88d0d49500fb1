"""What a run of ScoreFlow reports about its own training: a line for each update, and one for each iteration."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch

from ..pairs import Sample, make_groups, share_like_dpo
from ..progress import say
from ..scoreflow import Iteration
from ..train import Update, WeightedPairs

Measures = dict[str, float]


def measures_of(updates: Sequence[Update]) -> list[Measures]:
    """The lines of training.jsonl. Each loss is scaled to estimate that of all terms."""
    terms, rows = len({id(update.term) for update in updates}), []
    for update in updates:
        loss = update.term.loss
        row = {"step": update.step, "loss": terms * loss(update.logp).item(), "gradient_norm": update.gradient_norm}
        rows.append(row | (pair_measures(loss, update.logp) if isinstance(loss, WeightedPairs) else {}))
    return rows


def pair_measures(loss: WeightedPairs, logp: torch.Tensor) -> Measures:
    p, weights = loss.pairs(logp), torch.tensor([pair.weight for pair in loss.group.pairs])
    share = weights / weights.sum().clamp(min=1e-30)
    each = {"pair_loss": loss.pair_loss(p), "reward_winner": p.r_w, "reward_loser": p.r_l, "margin": p.r_w - p.r_l}
    return {name: (share @ values).item() for name, values in each.items()}


def describe(done: Iteration, tasks: int) -> dict[str, Any]:
    """An iteration's line of history.jsonl."""
    groups = make_groups(done.trained_on)
    if 0 < len(groups) < tasks / 5:
        say(f"Warning: only {len(groups)} of {tasks} tasks give a pair. Raise k, temperature or repeats.")
    losses = {id(update.term): update.term.loss for update in done.updates}.values()
    weighted = [loss.group for loss in losses if isinstance(loss, WeightedPairs)]
    return {
        "train_score": fmean(sample.score for sample in done.new),
        "valid_first_try": fmean(not draft.fault and not draft.redraws for draft in done.drafts),
        "distinct_workflows": len({sample.workflow for sample in done.new}),
        "tasks_with_pairs": len(groups),
        "pairs": sum(len(group.pairs) for group in groups),
        "weight_on_1_0": share_like_dpo(weighted or groups),
        "updates": done.updates[-1].step + 1,
    }


def one_line(row: dict[str, Any]) -> str:
    line = f"iteration {row['step']}: validation {row['validation_score']:.3f}"
    if row["step"]:
        line += f"; {row['distinct_workflows']} distinct workflows"
        line += f", {row['pairs']} pairs on {row['tasks_with_pairs']} tasks"
        line += f"; {row['weight_on_1_0']:.0%} of their weight on scores (1, 0), where Score-DPO is DPO"
    return line


def no_pairs(samples: Sequence[Sample], iteration: int) -> str:
    mean = fmean(sample.score for sample in samples)
    advice = "Try easier tasks or a stronger executor" if mean < 0.5 else "Try harder tasks"
    reason = f"no task gave a pair: its workflows all tied (mean score {mean:.2f})"
    say(f"Warning: nothing to learn from in iteration {iteration}, as {reason}. {advice}, or raise k or temperature.")
    return reason
