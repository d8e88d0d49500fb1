"""Figures of a ScoreFlow run: its scores, its choices, and its lead over others."""

import ast
import builtins
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...stats import verdict
from ...workflows.prompts import STEPS
from ...workflows.quality import parse
from .style import BLUE, GREEN, GREY, ORANGE, RED, figure, operator_colour, plain

Rows = Sequence[Mapping[str, Any]]
MOST_CALLS = 7  # that a legend names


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


def opening(workflow: str) -> tuple[str, bool]:
    """A workflow's first operator call, and whether it has others."""
    calls = [
        node
        for node in ast.walk(parse(workflow) or ast.parse(""))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not hasattr(builtins, node.func.id)
    ]
    first = min(calls, key=lambda node: (node.end_lineno, node.end_col_offset), default=None)
    return ast.unparse(first) if first else "no operator", len(calls) > 1


def call_colours(calls: Sequence[str]) -> dict[str, Any]:
    """Each call has its operator's colour. Further calls of one operator, with other arguments, are paler."""
    colours = {}
    seen: Counter[str] = Counter()
    for call in sorted(calls, key=lambda call: (STEPS not in call, call)):  # the template's call is always darkest
        colour = operator_colour(call.partition("(")[0])
        colours[call] = tuple(1 - (1 - part) * 0.5 ** seen[colour] for part in to_rgb(colour))
        seen[colour] += 1
    return colours


def workflows_by_kind(before: Rows, after: Rows) -> Figure:
    """Which workflows each kind of task gets, from two lists of results. The colour is the first operator call."""
    kinds = list(dict.fromkeys(row["kind"] for row in [*before, *after]))
    common = Counter(opening(row["workflow"])[0] for row in [*before, *after]).most_common(MOST_CALLS)
    colours = call_colours([call for call, _ in common])
    fig, axes = figure(10, 1.9 + 0.4 * len(kinds), ncols=2, sharey=True)
    keys = {call: Patch(color=colour) for call, colour in colours.items()}
    for ax, title, rows in zip(axes, ("Before training", "After training"), (before, after), strict=True):
        for place, kind in enumerate(kinds):
            counts, left = Counter(opening(row["workflow"]) for row in rows if row["kind"] == kind), 0.0
            for (call, goes_on), count in sorted(counts.items()):
                share, colour = count / counts.total(), colours.get(call, GREY)
                ax.barh(place, share, left=left, color=colour, edgecolor="white", hatch="///" if goes_on else None)
                keys.setdefault(call if call in colours else "another call", Patch(color=colour))
                left += share
        ax.set(title=title, xlabel="share of tasks", xlim=(0, 1))
    axes[0].set_yticks(range(len(kinds)), [plain(kind or "all tasks") for kind in kinds])
    axes[0].invert_yaxis()
    keys["hatched: more calls follow"] = Patch(facecolor="white", edgecolor=GREY, hatch="///")
    labels = [plain(call if len(call) < 42 else f"{call[:40]}…") for call in keys]
    fig.legend(keys.values(), labels, loc="outside lower center", ncols=3, frameon=False)
    return fig


def paired_gains(gains: Mapping[str, tuple[float, Sequence[float]]], label: str) -> Figure:
    """A line for each named (mean difference, 95% interval). Grey marks an interval that holds 0."""
    fig, ax = figure(7.5, 1.2 + 0.4 * len(gains))
    for place, (mean, bounds) in enumerate(gains.values()):
        colour = {"better": GREEN, "worse": RED}.get(verdict(bounds), GREY)
        ax.hlines(place, *bounds, color=colour, lw=2)
        ax.plot(mean, place, "o", color=colour)
        ax.text(1.02, place, verdict(bounds), transform=ax.get_yaxis_transform(), va="center", color=colour)
    ax.axvline(0, color="black", lw=0.8)
    ax.set_yticks(range(len(gains)), map(plain, gains))
    ax.set(xlabel=f"{plain(label)}, with its paired 95% interval", ylim=(len(gains) - 0.5, -0.5))
    return fig
