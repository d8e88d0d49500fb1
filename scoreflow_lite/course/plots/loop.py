"""Figures of a ScoreFlow run: its scores, its choices, and its lead over others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...stats import verdict
from .names import workflow_name
from .style import BLUE, GREEN, GREY, ORANGE, RED, SKY, draw_interval, figure, name_rows, operator_colour, plain

Rows = Sequence[Mapping[str, Any]]
FIRST_COLOURS = {"steps": BLUE, "direct": SKY, "program": ORANGE}


def score_by_iteration(history: Rows, chosen: int | None = None) -> Figure:
    """Validation scores with their 95% intervals, and the mean score of the samples that each adapter drew."""
    fig, ax = figure(7.5, 3.8)
    steps, scores = [row["step"] for row in history], [row["validation_score"] for row in history]
    ax.vlines(steps, *zip(*(row["validation_interval"] for row in history), strict=True), color=BLUE)
    ax.plot(steps, scores, "o-", color=BLUE, label="validation, with its 95% interval")
    if sampled := [row for row in history if row["train_score"] is not None]:
        # An iteration samples before it trains, so its samples are the work of the adapter before it.
        drawn_by, means = [row["step"] - 1 for row in sampled], [row["train_score"] for row in sampled]
        ax.plot(drawn_by, means, "s--", color=ORANGE, label="samples on training tasks")
    if chosen is not None:
        ax.plot(chosen, scores[steps.index(chosen)], "o", ms=15, mfc="none", color=GREEN, label="chosen")
    ax.set(xlabel="iterations of training", ylabel="mean score", xticks=steps)
    ax.grid(axis="y", alpha=0.3)
    fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig


def workflows_by_kind(before: Rows, after: Rows, first_title: str = "Before training") -> Figure:
    """Which workflows each kind of task gets, from two lists of results. The colour is the first answer."""
    kinds = list(dict.fromkeys(row["kind"] for row in [*before, *after]))
    fig, axes = figure(9, 1.7 + 0.4 * len(kinds), ncols=2, sharey=True)
    keys = {}
    for ax, title, rows in zip(axes, (first_title, "After training"), (before, after), strict=True):
        for place, kind in enumerate(kinds):
            names = (workflow_name(row["workflow"]).partition(",") for row in rows if row["kind"] == kind)
            counts, left = Counter((first, bool(more)) for first, _, more in names), 0.0
            for (first, goes_on), count in sorted(counts.items()):
                share, colour = count / counts.total(), FIRST_COLOURS.get(first) or operator_colour(first)
                ax.barh(place, share, left=left, color=colour, edgecolor="white", hatch="///" if goes_on else None)
                keys[plain(first)] = Patch(color=colour)
                left += share
        ax.set(title=plain(title), xlabel="share of tasks", xlim=(0, 1))
    name_rows(axes[0], [kind or "all tasks" for kind in kinds])
    keys["hatched: more calls follow"] = Patch(facecolor="white", edgecolor=GREY, hatch="///")
    fig.legend(keys.values(), keys.keys(), loc="outside lower center", ncols=4, frameon=False)
    return fig


def paired_gains(gains: Mapping[str, tuple[float, Sequence[float]]], label: str) -> Figure:
    """A line for each named (mean difference, 95% interval). Grey marks an interval that holds 0."""
    fig, ax = figure(7.5, 1.2 + 0.4 * len(gains))
    for place, (mean, bounds) in enumerate(gains.values()):
        colour = {"better": GREEN, "worse": RED}.get(verdict(bounds), GREY)
        draw_interval(ax, place, mean, bounds, colour, verdict(bounds))
    ax.axvline(0, color="black", lw=0.8)
    name_rows(ax, list(gains))
    ax.set_xlabel(f"{plain(label)}, with its paired 95% interval")
    return fig
