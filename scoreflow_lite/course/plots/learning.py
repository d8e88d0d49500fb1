"""Figures of learning: a policy's probabilities, the losses that move them, 4-bit weights, and the stand-in."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .style import BLUE, GREEN, GREY, OPERATOR_COLOURS, ORANGE, RED, Tensor, figure, name_rows, plain
from .traces import workflow_name
from .views import View, cell, grid, tint


def plot_shift_and_masks(
    vocabulary: Sequence[str], logits: Tensor, ids: Tensor, counted: Tensor, allowed: Tensor
) -> View:
    """Under each token, the row of logits that the model gives after it, as chances for the token that follows."""
    columns = []
    for t in range(len(ids)):
        column = [cell(str(bool(counted[t]))), cell(vocabulary[ids[t]])]
        if t + 1 < len(ids) and counted[t + 1]:
            column.append(cell(f"{vocabulary[ids[t + 1]]} ↗"))
            for token, chance in enumerate(logits[t].masked_fill(~allowed[t + 1], -math.inf).softmax(-1).tolist()):
                text = f"{chance:.3f}" if allowed[t + 1, token] else "×"
                column.append(cell(text, style=tint(BLUE, 0.4 * chance), marked=bool(token == ids[t + 1])))
        else:
            column += [cell("unused"), *[cell("·")] * len(vocabulary)]
        columns.append(column)
    names = ["counted[t]", "ids[t]", "logits[t] predicts", *(f"chance of {word}" for word in vocabulary)]
    title = "The token that was written is marked, and × is forbidden by allowed[t + 1]."
    return grid(title, ["t", *map(str, range(len(ids)))], dict(zip(names, zip(*columns))))


def plot_policies(workflows: Sequence[str], policies: Mapping[str, Tensor]) -> Figure:
    """A bar for each named policy, divided among the workflows, which are named in words: "custom then review".

    A workflow has the colour of its first operator, and stripes if it goes on.
    """
    fig, ax = figure(9, 1.1 + 0.45 * len(policies))
    table = np.array([policy.tolist() for policy in policies.values()])
    for place, workflow in enumerate(workflows):
        first, *others = workflow.split()
        shares = table[:, place]
        stripes = dict(hatch="///", edgecolor="white") if others else {}
        look = dict(color=OPERATOR_COLOURS.get(first, GREY), label=plain(workflow), linewidth=0, **stripes)
        bars = ax.barh([plain(name) for name in policies], shares, left=table[:, :place].sum(1), **look)
        labels = [f"{share:.2f}" if share > 0.05 else "" for share in shares]
        ax.bar_label(bars, labels, label_type="center", size=9, bbox=dict(fc="white", ec="none", pad=1))
    ax.set(xlabel="probability", xlim=(0, 1), ylim=(len(policies) - 0.5, -0.5))
    fig.legend(loc="outside upper center", ncols=4, frameon=False)
    return fig


def plot_menu(scores: Mapping[str, float], before: Tensor, after: Tensor, paired: Collection[str]) -> Figure:
    """Each workflow's probability on one task, best score first. Those in `paired` were trained on, and are bold."""
    workflows = list(scores)
    ranked = sorted(range(len(workflows)), key=lambda place: -scores[workflows[place]])
    fig, ax = figure(8.5, 1.1 + 0.27 * len(workflows))
    for shift, chances, colour, label in ((-0.2, before, GREY, "before training"), (0.2, after, BLUE, "after")):
        rows = [row + shift for row in range(len(ranked))]
        ax.barh(rows, chances[ranked].tolist(), height=0.4, color=colour, label=label)
    name_rows(ax, [f"{workflow_name(workflows[place])}   {scores[workflows[place]]:.2f}" for place in ranked])
    for label, place in zip(ax.get_yticklabels(), ranked):
        label.set_weight("bold" if workflows[place] in paired else "normal")
    ax.set(xlabel="probability", ylabel="workflow, and its score")
    fig.legend(loc="outside upper center", ncols=2, frameon=False)
    return fig


def loss_surface(loss: Callable[..., Tensor], scores: Sequence[tuple[float, float]]) -> Figure:
    """`loss(r_w, r_l, s_w, s_l)` over the two rewards, a panel for each (s_w, s_l), with the first step downhill."""
    import torch

    fig, axes = figure(3.1 * len(scores) + 1, 3.5, ncols=len(scores), sharey=True, squeeze=False)
    r_w, r_l = torch.meshgrid(*[torch.linspace(-3, 3, 61)] * 2, indexing="xy")
    surfaces = [loss(r_w, r_l, *pair).numpy() for pair in scores]
    levels = np.linspace(0, math.ceil(np.max(surfaces)), 29)
    for ax, pair, surface in zip(axes[0], scores, surfaces, strict=True):
        filled = ax.contourf(r_w.numpy(), r_l.numpy(), surface, levels, cmap="YlOrBr")
        ax.contour(r_w.numpy(), r_l.numpy(), surface, [math.log(2)], colors="black", linestyles="--", linewidths=1)
        start = torch.zeros(2, requires_grad=True)
        (slope,) = torch.autograd.grad(loss(start[0], start[1], *pair), start)
        ax.annotate("", (-4 * slope).tolist(), (0, 0), arrowprops={"arrowstyle": "-|>", "color": BLUE, "lw": 2})
        ax.set(title=f"$s_w$ = {pair[0]:g}, $s_l$ = {pair[1]:g}", xlabel="winner's reward $r_w$", aspect="equal")
    axes[0, 0].set_ylabel("loser's reward $r_l$")
    fig.colorbar(filled, ax=axes, label="loss (dashed: ln 2)", shrink=0.8, ticks=range(int(levels[-1]) + 1))
    return fig


def influence(scores: Tensor, curves: Mapping[float, Tensor]) -> Figure:
    """Influence against score, a panel for each reward, with the range that Theorem 3.2 covers."""
    fig, axes = figure(3.3 * len(curves), 3.5, ncols=len(curves), squeeze=False)
    for ax, (r, curve) in zip(axes[0], curves.items(), strict=True):
        s, values = scores.numpy(), curve.numpy()
        covered = (1 + 1 / r if r < -1 else 0, 1 / r if r > 1 else 1)
        ax.axvspan(*covered, color=GREEN, alpha=0.15, lw=0, label="the theorem's condition holds")
        ax.axhline(0, color=GREY, lw=0.8)
        ax.plot(s, values, color=BLUE, label="influence")
        ax.plot(s, np.where(np.gradient(values) < 0, values, np.nan), color=RED, lw=3, label="influence falls")
        ax.set(title=f"$r_z$ = {r:g}", xlabel="score $s_z$", xlim=(0, 1))
    axes[0, 0].set_ylabel("influence $I(z)$")
    fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return fig


def plot_loss(trainings: Sequence[tuple[Sequence[Any], Sequence[Any]]], floors: Sequence[float] = ()) -> Figure:
    """The loss over the updates, from the data set and the log of each training in turn.

    An update sees one task. So the curve adds up each task's latest term, and divides by those tasks' weight.
    `floors` has each training's lowest loss for a policy that ignores the task.
    """
    fig, ax = figure(8, 3.4)
    start = 1
    for number, (dataset, log) in enumerate(trainings, start=1):
        latest, curve = {}, []
        for place, term in log:
            latest[place] = term
            curve.append(sum(latest.values()) / (sum(sum(dataset[each]["weights"]) for each in latest) or math.inf))
        ax.plot(range(start, start + len(log)), curve, lw=2, label=f"iteration {number}")
        if floors:
            label = "the floor without reading the task" if number == 1 else None
            ax.hlines(floors[number - 1], start, start + len(log), color=RED, ls=":", label=label)
        start += len(log)
    ax.axhline(math.log(2), color=GREY, lw=0.8, ls="--", label="ln 2")
    ax.set(xlabel="update", ylabel="loss, by each task's latest term", ylim=(0, None))
    ax.locator_params("x", integer=True, min_n_ticks=1)
    fig.legend(loc="outside upper center", ncols=4, frameon=False)
    return fig


def plot_nf4_block(block: Tensor, levels: Tensor) -> Figure:
    """One block of weights on its way to 4 bits: scaled to [-1, 1], and each rounded to the nearest level."""
    fig, ax = figure(10, 4.8)
    scale = block.abs().max().item()
    scaled, places = block / scale, range(len(block))
    rounded = levels[(scaled[:, None] - levels).abs().argmin(1)]
    ax.hlines(levels.numpy(), -1, len(block), color=GREY, lw=0.5)
    ax.vlines(places, scaled.numpy(), rounded.numpy(), color=ORANGE, lw=2, label="the error")
    ax.plot(places, scaled.numpy(), "o", color="black", mfc="white", ms=5, label="a weight")
    ax.plot(places, rounded.numpy(), "s", color=BLUE, ms=4, label="its nearest level")
    ax.set(xlabel=f"the {len(block)} weights that share a scale", xlim=(-1, len(block)), ylim=(-1.06, 1.06))
    ax.set(ylabel=f"weight ÷ their scale, {scale:.3f}")
    codes = ax.secondary_yaxis("right")
    codes.set_yticks(levels.tolist(), [f"{code:04b}" for code in range(len(levels))], fontsize=8)
    codes.set_ylabel("the 4 bits that are stored")
    fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig


def plot_stand_in(stand_in: Any, logits: Tensor) -> Figure:
    """A `StandIn`'s training grades on each kind of task, above the policy of the first seed."""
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


def plot_step_sizes(trials: Mapping[str, Any]) -> Figure:
    """Each `VariantResult`'s score on the tuning seeds against its step size, with a ring round the one chosen."""
    fig, ax = figure(7.5, 3.6)
    for name, trial in trials.items():
        [line] = ax.plot(list(trial.tuning), list(trial.tuning.values()), "o-", ms=4, label=plain(name))
        ax.plot(trial.rate, trial.tuning[trial.rate], "o", ms=12, mfc="none", color=line.get_color())
    ax.set(xscale="log", xlabel="step size; a ring marks the one chosen", ylabel="validation score, tuning seeds")
    ax.legend(frameon=False, loc="lower right")
    return fig


def first_pushes(scores: Sequence[float]) -> dict[str, Any]:
    """For one task, minus each objective's gradient by each log-probability before any update, up to a factor."""
    s = np.array(scores)
    gaps = np.maximum(s[:, None] - s, 0)  # a row is a winner, and a column a loser
    return {
        "SFT": 1.0 * (s == s.max()),
        "PPO": s - s.mean(),
        "DPO": np.sign(gaps).sum(1) - np.sign(gaps).sum(0),
        "Score-DPO": s * (gaps**3).sum(1) - (1 - s) * (gaps**3).sum(0),
    }


def plot_pushes(scores: Sequence[float]) -> Figure:
    """Which of one task's workflows each objective raises and lowers. Each panel is scaled to its longest bar."""
    pushes = first_pushes(scores)
    fig, axes = figure(9.5, 3, ncols=len(pushes), sharey=True)
    for ax, (name, push) in zip(axes, pushes.items(), strict=True):
        heights = (push / abs(push).max()).tolist()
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


def plot_lines(curves: Mapping[str, Sequence[float]], xlabel: str, ylabel: str) -> Figure:
    """A line for each named list of values, from step 0."""
    fig, ax = figure(7.5, 3.6)
    for name, values in curves.items():
        ax.plot(values, lw=2, label=plain(name))
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    ax.locator_params("x", integer=True)
    ax.grid(axis="y", alpha=0.3)
    fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig
