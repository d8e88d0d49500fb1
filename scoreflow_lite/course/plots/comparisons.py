"""Figures of runs: scores, choices, leads over others, and what they cost."""

import io
import itertools
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...reports.comparison import labels, pareto_front, pooled, variants
from ...runs.folder import Run
from ...stats import verdict
from .style import BLUE, COLOURS, FIRST_COLOURS, GREEN, GREY, ORANGE, RED, draw_interval, figure, name_rows, plain
from .traces import workflow_name

MARKERS = "osD^vPX*<>"
Rows = Sequence[Mapping[str, Any]]


def sweep_figures(runs: Sequence[Run]) -> dict[str, bytes]:
    """A sweep's figures as files, by name."""
    files, figures = {}, {"sweep": plot_scores(runs), "curves": plot_budget(runs)}
    if len({run.settings.token_price for run in runs}) > 1:
        figures["frontier"] = plot_pareto(runs)
    for name, fig in figures.items():
        for form in ("png", "pdf"):
            image = io.BytesIO()
            fig.savefig(image, format=form, dpi=200)
            files[f"{name}.{form}"] = image.getvalue()
    return files


def plot_scores(runs: Sequence[Run], common: bool = False) -> Figure:
    """Each variant's test score, and beside it the paired difference from the first, which decides the verdict."""
    found = variants(runs, common)
    fig, (scores, leads) = figure(11, 1.2 + 0.6 * len(found), ncols=2, sharey=True)
    for place, seeds in enumerate(found):
        entry, times = pooled(seeds), f"{len(seeds)} × " if len(seeds) > 1 else ""
        draw_interval(scores, place, entry.score, entry.interval, BLUE, f"{times}{len(seeds[0].results)} tasks")
        scores.plot([seed.score for seed in seeds], [place] * len(seeds), "|", color=GREY, markersize=12)
        if entry.pairs:
            draw_interval(leads, place, *entry.lead(), ORANGE)
        else:
            leads.text(0, place, " no verdict" if place else " the reference", va="center", color=GREY)
    name_rows(scores, [textwrap.fill(seeds[0].label, 30) for seeds in found])
    scores.set(xlim=(-0.02, 1.02), xlabel="test score, with its 95% interval; a tick marks each seed")
    leads.axvline(0, color=GREY, linewidth=1)
    leads.locator_params("x", nbins=6)
    reach = max(map(abs, leads.get_xlim()))
    leads.set(xlim=(-reach, reach), xlabel=wrapped(f"paired difference from {found[0][0].label}", 50))
    return fig


def plot_budget(runs: Sequence[Run]) -> Figure:
    """The best validation score so far, against the distinct calls spent. A line ends where its run did."""
    fig, ax = figure(8, 3.8)
    names = labels(runs)
    for name, run in zip(names, runs, strict=True):
        if points := sorted((row["calls"], row["validation_score"]) for row in run.history):
            calls = [*(spent for spent, _ in points), run.summary["cost"]["optimization"]["calls"]]
            best = list(itertools.accumulate((score for _, score in points), max))
            style = style_of(list(dict.fromkeys(names)).index(name))
            ax.step(calls, [*best, best[-1]], where="post", markevery=slice(-1), label=wrapped(name), **style)
    ax.set(xlabel="distinct calls spent on optimizing", xlim=(0, None))
    priced = "priced " if any(run.settings.token_price for run in runs) else ""
    ax.set(ylabel=f"best {priced}validation score so far", ylim=(0, 1.02))
    handles, texts = ax.get_legend_handles_labels()
    once = dict(zip(texts, handles, strict=True))
    fig.legend(once.values(), once.keys(), loc="outside right upper", frameon=False)
    return fig


def plot_pareto(runs: Sequence[Run], common: bool = False) -> Figure:
    """Test score against the cost of answering a task: in tokens, or in calls where a server counts no tokens."""
    entries = [pooled(seeds) for seeds in variants(runs, common)]
    unit = "calls" if any(entry.per_task("tokens") is None for entry in entries) else "tokens"
    points = {entry.label: (entry.per_task(unit) or 0.0, entry.score) for entry in entries}
    fig = plot_frontier(points)
    for place, entry in enumerate(entries):
        fig.axes[0].vlines(points[entry.label][0], *entry.interval, color=style_of(place)["color"], alpha=0.35)
    fig.axes[0].set(xlabel=f"executor {unit} a test task", ylabel="test score, with its 95% interval")
    return fig


def plot_frontier(points: Mapping[str, tuple[float, float]], highlight: Sequence[str] = ()) -> Figure:
    """Each named (tokens a task, share right), and their Pareto front. With `highlight`, the others are grey."""
    fig, ax = figure(8, 4)
    for place, (name, point) in enumerate(points.items()):
        colour = style_of(list(highlight or points).index(name))["color"] if name in (highlight or points) else "0.7"
        ax.plot(*point, style_of(place)["marker"], ms=14 if name in highlight else 7, color=colour, label=wrapped(name))
    front, right = pareto_front(list(points.values())), 1.05 * max(cost for cost, _ in points.values())
    ax.step(*zip(*front, (right, front[-1][1])), "--", where="post", color=GREY, zorder=0, label="Pareto front")
    ax.set(xlabel="executor tokens per task", ylabel="share of right answers", xlim=(0, None))
    fig.legend(loc="outside right upper", frameon=False)
    return fig


def plot_transfer(runs: Sequence[Run]) -> Figure:
    """Runs where they were optimized, beside the same runs with another executor or other tasks."""
    fig, ax = figure(8, 1.3 + 0.5 * len(runs))
    for row, run in enumerate(runs):
        draw_interval(ax, row, run.summary["score"], run.summary["interval"], BLUE, run.summary["method"])
    name_rows(ax, [f"{PurePath(run.settings.executor).name}\non {PurePath(run.settings.tasks).name}" for run in runs])
    ax.set(xlabel="test score, with its 95% interval", xlim=(-0.02, 1.02))
    return fig


def wrapped(label: str, width: int = 30) -> str:
    return plain(textwrap.fill(label, width))


def style_of(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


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
                share, colour = count / counts.total(), FIRST_COLOURS.get(first, GREY)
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
