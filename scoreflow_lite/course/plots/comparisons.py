"""Runs side by side: scores, score against budget and against cost, and moves to other executors or tasks."""

import io
import itertools
import textwrap
from collections.abc import Sequence
from pathlib import PurePath
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from ...reports.comparison import Entry, labels, pareto_front, pooled, variants
from ...runs.folder import Run
from .style import BLUE, COLOURS, GREY, ORANGE, draw_interval, figure, name_rows, plain

MARKERS = "osD^vP"


def plot_scores(runs: Sequence[Run], common: bool = False) -> Figure:
    """Each variant's test score with its 95% interval, and a tick for each seed where there are several."""
    found = variants(runs, common)
    fig, ax = figure(7.5, 1.2 + 0.45 * len(found))
    draw_variants(ax, found)
    return fig


def sweep_figures(runs: Sequence[Run]) -> dict[str, bytes]:
    """A sweep's figures as files, by name."""
    files = {}
    for name, fig in {"sweep": plot_differences(runs), "curves": plot_curves(runs)}.items():
        for form in ("png", "pdf"):
            image = io.BytesIO()
            fig.savefig(image, format=form, dpi=200)
            files[f"{name}.{form}"] = image.getvalue()
    return files


def plot_differences(runs: Sequence[Run]) -> Figure:
    """Each variant's test score, and beside it the paired difference from the first, which decides the verdict."""
    found = variants(runs)
    fig, (scores, leads) = figure(11, 1.2 + 0.6 * len(found), ncols=2, sharey=True)
    draw_variants(scores, found)
    for place, seeds in enumerate(found):
        if (entry := pooled(seeds)).pairs:
            draw_interval(leads, place, *entry.lead(), ORANGE)
            draw_seeds(leads, place, [seed.lead()[0] for seed in seeds if seed.pairs])
        else:
            leads.text(0, place, " no verdict" if place else " the reference", va="center", color=GREY)
    leads.axvline(0, color=GREY, linewidth=1)
    leads.locator_params("x", nbins=6)
    reach = max(map(abs, leads.get_xlim()))
    leads.set(xlim=(-reach, reach), xlabel=wrapped(f"paired difference from {found[0][0].label}", 50))
    return fig


def plot_curves(runs: Sequence[Run]) -> Figure:
    """The validation score after each iteration. Searches have no iterations, so with one it is `plot_budget`."""
    found = variants(runs)
    if any(run.summary["method"] != "scoreflow" for run in runs):
        entries = [entry for seeds in found for entry in seeds]
        return plot_budget([entry.runs[0] for entry in entries], [entry.label for entry in entries])
    fig, ax = figure(8, 3.8)
    for place, seeds in enumerate(found):
        style = style_of(place)
        curves = [[row["validation_score"] for row in entry.runs[0].history] for entry in seeds]
        for curve in curves:
            ax.plot(curve, color=style["color"], linewidth=0.8, alpha=0.4)
        # The mean ends with the first seed that stops: over fewer seeds it would rise or fall for that alone.
        ax.plot([fmean(scores) for scores in zip(*curves)], linewidth=2, label=wrapped(seeds[0].label), **style)
    thin = "; a thin line is one seed" if any(len(seeds) > 1 for seeds in found) else ""
    ax.set(xlabel=f"iteration (0 is before training){thin}", ylabel="validation score")
    ax.locator_params("x", integer=True)
    fig.legend(loc="outside right upper", frameon=False)
    return fig


def plot_budget(runs: Sequence[Run], names: Sequence[str] = ()) -> Figure:
    """The best validation score so far, against the distinct calls spent. A line ends where its run did."""
    fig, ax = figure(8, 3.8)
    names = names or labels(runs)
    for name, run in zip(names, runs, strict=True):
        if points := sorted((row["calls"], row["validation_score"]) for row in run.history):
            calls = [*(spent for spent, _ in points), run.summary["cost"]["optimization"]["calls"]]
            best = list(itertools.accumulate((score for _, score in points), max))
            style = style_of(list(dict.fromkeys(names)).index(name))
            ax.step(calls, [*best, best[-1]], where="post", markevery=slice(-1), label=wrapped(name), **style)
    ax.set(xlabel="distinct calls spent on optimizing", xlim=(0, None))
    ax.set(ylabel="best validation score so far", ylim=(0, 1.02))
    handles, texts = ax.get_legend_handles_labels()
    once = dict(zip(texts, handles, strict=True))
    fig.legend(once.values(), once.keys(), loc="outside right upper", frameon=False)
    return fig


def plot_pareto(runs: Sequence[Run], common: bool = False) -> Figure:
    """Test score against the cost of answering a task: in tokens, or in calls where a server counts no tokens."""
    entries = [pooled(seeds) for seeds in variants(runs, common)]
    unit = "calls" if any(entry.per_task("tokens") is None for entry in entries) else "tokens"
    points = [(entry.per_task(unit) or 0.0, entry.score) for entry in entries]
    fig, ax = figure(8, 4)
    for place, (entry, (cost, score)) in enumerate(zip(entries, points, strict=True)):
        style = style_of(place)
        ax.vlines(cost, *entry.interval, color=style["color"], alpha=0.35)
        ax.plot(cost, score, linestyle="none", markersize=8, label=plain(entry.label), **style)
    front, right = pareto_front(points), 1.05 * max(cost for cost, _ in points)
    ax.step(*zip(*front, (right, front[-1][1])), "--", where="post", color=GREY, zorder=0, label="Pareto front")
    ax.set(xlabel=f"executor {unit} a test task", ylabel="test score, with its 95% interval", xlim=(0, None))
    fig.legend(loc="outside right upper", frameon=False)
    return fig


def plot_transfer(runs: Sequence[Run]) -> Figure:
    """Runs where they were optimized, beside the same runs after `commands.transfer`."""
    places = [{name: run.summary["settings"][name] for name in ("executor", "tasks", "difficulty")} for run in runs]
    differing = [name for name in places[0] if len({place[name] for place in places}) > 1]
    fig, ax = figure(8, 1.3 + 0.4 * len(runs))
    texts = []
    for row, (run, place) in enumerate(zip(runs, places, strict=True)):
        moved = "optimized_for" in run.summary
        draw_interval(ax, row, run.summary["score"], run.summary["interval"], ORANGE if moved else BLUE)
        where = ", ".join(f"{name} {PurePath(str(place[name])).name}" for name in differing or ["executor"])
        texts.append(f"{run.summary['method'].partition('-')[0]} {'moved to' if moved else 'on'} {where}")
    name_rows(ax, texts)
    ax.set(xlabel="test score, with its 95% interval", xlim=(-0.02, 1.02))
    return fig


def draw_variants(ax: Any, found: Sequence[Sequence[Entry]]) -> None:
    for place, seeds in enumerate(found):
        entry, times = pooled(seeds), f"{len(seeds)} × " if len(seeds) > 1 else ""
        draw_interval(ax, place, entry.score, entry.interval, BLUE, f"{times}{len(seeds[0].results)} tasks")
        draw_seeds(ax, place, [seed.score for seed in seeds])
    name_rows(ax, [textwrap.fill(seeds[0].label, 30) for seeds in found])
    ticks = "; a tick marks each seed" if any(len(seeds) > 1 for seeds in found) else ""
    ax.set(xlim=(-0.02, 1.02), xlabel=f"test score, with its 95% interval{ticks}")


def draw_seeds(ax: Any, row: int, values: Sequence[float]) -> None:
    if len(values) > 1:
        ax.plot(values, [row] * len(values), "|", color=GREY, markersize=12)


def wrapped(label: str, width: int = 30) -> str:
    return plain(textwrap.fill(label, width))


def style_of(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
