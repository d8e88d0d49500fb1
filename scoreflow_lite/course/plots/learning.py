"""Figures of the loss and of training."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from .style import BLUE, GREEN, GREY, RED, figure


def loss_surface(loss: Callable[..., Tensor], scores: Sequence[tuple[float, float]]) -> Figure:
    """`loss(r_w, r_l, s_w, s_l)` over the two rewards, a panel for each (s_w, s_l), with the first step downhill."""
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
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.legend(frameon=False)
    return fig
