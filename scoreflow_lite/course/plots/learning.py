"""Lessons 06 and 07: a policy's probabilities, the loss that moves them, and 4-bit weights."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .names import workflow_name
from .style import BLUE, GREEN, GREY, ORANGE, RED, Tensor, figure, name_rows, operator_colour, plain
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
        look = dict(color=operator_colour(first), label=plain(workflow), linewidth=0, **stripes)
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
    s = scores.numpy()
    for ax, (r, curve) in zip(axes[0], curves.items(), strict=True):
        values = curve.numpy()
        covered = (1 + 1 / r if r < -1 else 0, 1 / r if r > 1 else 1)
        ax.axvspan(*covered, color=GREEN, alpha=0.15, lw=0, label="the theorem's condition holds")
        ax.axhline(0, color=GREY, lw=0.8)
        ax.plot(s, values, color=BLUE, label="influence")
        ax.plot(s, np.where(np.gradient(values) < 0, values, np.nan), color=RED, lw=3, label="influence falls")
        ax.set(title=f"$r_z$ = {r:g}", xlabel="score $s_z$", xlim=(0, 1))
    axes[0, 0].set_ylabel("influence $I(z)$")
    fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return fig


def plot_loss(trainings: Sequence[tuple[Sequence[Mapping[str, Any]], Sequence[tuple[int, float]]]]) -> Figure:
    """The loss over the updates, from the data set and the log of each training in turn.

    An update sees one task. So the curve adds up each task's latest term, and divides by those tasks' weight.
    """
    fig, ax = figure(8, 3.4)
    start = 1
    for number, (dataset, log) in enumerate(trainings, start=1):
        latest, curve = {}, []
        for place, term in log:
            latest[place] = term
            curve.append(sum(latest.values()) / (sum(sum(dataset[each]["weights"]) for each in latest) or math.inf))
        ax.plot(range(start, start + len(log)), curve, lw=2, label=f"iteration {number}")
        start += len(log)
    ax.axhline(math.log(2), color=GREY, lw=0.8, ls="--", label="ln 2")
    ax.set(xlabel="update", ylabel="loss, by each task's latest term", ylim=(0, None))
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.legend(frameon=False)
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
