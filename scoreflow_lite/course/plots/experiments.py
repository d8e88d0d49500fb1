"""Figures for comparing objectives: what each loss does, and what the stand-in learns."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ...pairs import Sample, make_groups
from .names import workflow_name
from .style import BLUE, GREEN, GREY, RED, Tensor, figure, plain

if TYPE_CHECKING:
    from ..stand_in import StandIn, VariantResult


def plot_stand_in(stand_in: "StandIn", logits: Tensor) -> Figure:
    """The training grades of each kind of task, above the policy of the first seed."""
    train, workflows = stand_in.train, stand_in.workflows
    rows = sorted(set(train.kinds.tolist()))
    panels = {
        "mean grade on the training tasks": np.array([train.grades[train.kinds == row].mean((0, 2)) for row in rows]),
        "chance that the trained stand-in draws it": logits.detach()[0, rows].softmax(-1).numpy(),
    }
    fig, axes = figure(9.5, 3.2 + 0.4 * len(rows), nrows=2, sharex=True)
    for ax, (title, values) in zip(axes, panels.items(), strict=True):
        image = ax.imshow(values, cmap="Greys", vmin=0, vmax=1, aspect="auto")
        ax.set_title(title, loc="left")
        ax.set_yticks(range(len(rows)), [plain(stand_in.kinds[row] or "all tasks") for row in rows])
    axes[-1].set_xticks(range(len(workflows)), map(workflow_name, workflows), rotation=45, ha="right", fontsize=8.5)
    fig.colorbar(image, ax=axes, shrink=0.6)
    return fig


def plot_step_sizes(trials: Mapping[str, "VariantResult"]) -> Figure:
    """Each variant's score on the tuning seeds against its step size, with a ring round the one chosen."""
    fig, ax = figure(7.5, 3.6)
    for name, trial in trials.items():
        [line] = ax.plot(list(trial.tuning), list(trial.tuning.values()), "o-", ms=4, label=plain(name))
        ax.plot(trial.rate, trial.tuning[trial.rate], "o", ms=12, mfc="none", color=line.get_color())
    ax.set(xscale="log", xlabel="step size; a ring marks the one chosen", ylabel="validation score, tuning seeds")
    ax.legend(frameon=False, loc="lower right")
    return fig


def first_pushes(scores: Sequence[float]) -> dict[str, Tensor]:
    """For one task, minus each objective's gradient by each workflow's log-probability, before any update."""
    import torch

    from ...loss import PairBatch, PairLoss, dpo, score_dpo, sft_loss
    from ...rivals.objectives import ppo_loss

    s, logp = torch.tensor(scores), torch.zeros(len(scores), requires_grad=True)
    start, ones = logp.detach(), torch.ones(len(scores))

    def paired(loss: PairLoss, alpha: float) -> Tensor:
        [group] = make_groups([Sample("", str(place), score) for place, score in enumerate(scores)], alpha)
        w, lo = [pair.winner for pair in group.pairs], [pair.loser for pair in group.pairs]
        each = loss(PairBatch(logp[w], logp[lo], start[w], start[lo], ones[w], ones[lo], s[w], s[lo], 1.0))
        return torch.tensor([pair.weight for pair in group.pairs]) @ each

    losses = {
        "SFT": sft_loss(logp, ones)[s == s.max()].mean(),
        "PPO": ppo_loss(logp, start, s - s.mean()).mean(),
        "DPO": paired(dpo, 0),
        "Score-DPO": paired(score_dpo, 3),
    }
    return {name: -torch.autograd.grad(loss, logp)[0] for name, loss in losses.items()}


def plot_pushes(scores: Sequence[float]) -> Figure:
    """Which of one task's workflows each objective raises and lowers. Each panel is scaled to its longest bar."""
    pushes = first_pushes(scores)
    fig, axes = figure(9.5, 3, ncols=len(pushes), sharey=True)
    for ax, (name, push) in zip(axes, pushes.items(), strict=True):
        heights = (push / push.abs().max()).tolist()
        ax.bar(range(len(scores)), heights, color=[GREEN if height > 0 else RED for height in heights])
        ax.axhline(0, color="black", lw=0.8)
        ax.set_xticks(range(len(scores)), [f"{score:.2g}" for score in scores])
        ax.set(title=name, xlabel="the workflow's score")
    axes[0].set_yticks([-1, 0, 1], ["lowered", "left alone", "raised"])
    return fig


def plot_clip(loss: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Figure:
    """PPO's loss against the ratio of the new probability to the old, for a good workflow and for a bad one."""
    import torch

    from ...rivals.objectives import PPO_CLIP

    ratio = torch.linspace(0.4, 1.6, 121)
    fig, axes = figure(8, 3, ncols=2)
    for ax, advantage in zip(axes, (1.0, -1.0), strict=True):
        values = loss(ratio.log(), torch.zeros_like(ratio), torch.full_like(ratio, advantage))
        ax.axvspan(1 - PPO_CLIP, 1 + PPO_CLIP, color=GREY, alpha=0.12, lw=0)
        ax.plot(ratio, values.detach(), color=BLUE, lw=2, label="clipped")
        ax.plot(ratio, -advantage * ratio, ":", color=GREY, label="without the clip")
        title = f"{'better' if advantage > 0 else 'worse'} than expected: A = {advantage:+.0f}"
        ax.set(title=title, xlabel="ρ, the new probability over the old", ylabel="loss")
    axes[0].legend(frameon=False)
    return fig
