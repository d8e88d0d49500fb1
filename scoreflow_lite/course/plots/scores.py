"""Scores: workflows against tasks, the noise of a ranking, the bootstrap, and the pairs of one task."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from ...scoring import Scored
from .style import BLUE, GREY, ORANGE, RED, figure, plain
from .traces import steps_of, workflow_name
from .views import View, card, cell, fold, grid, pre, tag, tint


def plot_score_matrix(scored: Sequence[Scored], workflows: Mapping[str, str]) -> View:
    """A row a task, and a column for each of `workflows` (name: source). Each needs a score on every task."""
    found = {(each.task.id, each.workflow): each for each in scored}
    tasks = dict.fromkeys(task for task, _ in found)
    cells = {task: [score_cell(found[task, source]) for source in workflows.values()] for task in tasks}
    means = [cell(f"{fmean(found[task, source].score for task in tasks):.2f}") for source in workflows.values()]
    title = "● right, ◐ partly right, ○ wrong. Click a score to open its traces."
    return grid(title, ["task", *workflows], cells | {"mean of all tasks": means})


def score_cell(scored: Scored) -> View:
    dots = "".join("●" if grade == 1 else "◐" if grade else "○" for grade in scored.grades)
    label = f"{scored.score:.2f} {dots}"
    titles = [f"repeat {number}: grade {grade:.2g}" for number, grade in enumerate(scored.grades, start=1)]
    repeats = [card(title, GREY, steps_of(trace)) for title, trace in zip(titles, scored.traces)]
    task = pre(f"{scored.task.problem}\nKnown answer: {scored.task.answer}")
    inside = tag("div", task, *repeats, style="min-width:17em;text-align:left")
    return cell(fold(label, inside, text=label), style=tint(BLUE, 0.4 * scored.score))


def plot_score_table(table: Sequence[Sequence[Scored]]) -> Figure:
    """`table_scores()` on its side: a row a workflow, sorted by name, and a column a task, sorted by kind."""
    tasks = sorted(table, key=lambda row: row[0].task.kind)
    rows = sorted(zip(*tasks), key=lambda row: workflow_name(row[0].workflow))
    names = [workflow_name(row[0].workflow) for row in rows]
    fig, ax = figure(10, 5)
    image = ax.imshow([[each.score for each in row] for row in rows], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    kinds, starts, counts = np.unique([each.task.kind for each in rows[0]], return_index=True, return_counts=True)
    _, tops = np.unique([name.partition(",")[0] for name in names], return_index=True)
    ax.vlines(starts[1:] - 0.5, -0.5, len(rows) - 0.5, color=ORANGE)
    ax.hlines(tops[1:] - 0.5, -0.5, len(tasks) - 0.5, color=ORANGE)
    ax.set_xticks(starts + counts / 2 - 0.5, map(plain, kinds), size=9)
    ax.set_yticks(range(len(rows)), map(plain, names), size=9)
    ax.set(xlabel="task, by its kind")
    fig.colorbar(image, label="score", shrink=0.6)
    return fig


def plot_bootstrap(a: Sequence[float], b: Sequence[float], groups: Sequence[str]) -> Figure:
    """How often a few resamples draw each group, and the means of a - b over many, with their middle 95%."""
    _, member = np.unique(np.asarray(groups), return_inverse=True)
    sums, sizes = np.bincount(member, weights=np.subtract(a, b)), np.bincount(member)
    n = len(sizes)
    counts = np.vstack([np.ones(n, int), np.random.default_rng(0).multinomial(n, [1 / n] * n, 2000)])
    means = counts @ sums / (counts @ sizes)

    fig, (draws, spread) = figure(10, 3.2, ncols=2, width_ratios=(3, 2))
    shown = counts[:5]
    draws.imshow(shown, cmap="Blues", vmin=0, vmax=1.6 * shown.max(), aspect="auto")  # light enough for black text
    for (row, column), count in np.ndenumerate(shown):
        draws.text(column, row, str(count or ""), ha="center", va="center", size=9)
    names = ["our tasks", *(f"resample {row}" for row in range(1, len(shown)))]
    draws.set_yticks(range(len(shown)), [f"{name}: mean {mean:+.2f}" for name, mean in zip(names, means)])
    draws.axhline(0.5, color="black")
    draws.set(title="How often each group is drawn", xlabel=f"the {n} groups of tasks", xticks=[])

    low, high = np.quantile(means[1:], [0.025, 0.975])
    step = max(1 / len(a), np.ptp(means) / 40)  # pass/fail means are multiples of 1 / tasks, so finer bins leave gaps
    spread.hist(means[1:], np.arange(means.min() - step / 2, means.max() + step, step), color=GREY)
    spread.axvspan(low, high, color=BLUE, alpha=0.2, lw=0)
    spread.axvline(0, color="black", ls="--", lw=1)
    spread.set(title="2,000 resamples", xlabel="mean of a − b", yticks=[])
    return fig


def plot_ranking_noise(chances: Mapping[int, Sequence[float]]) -> Figure:
    """For each number of repeats, the chances that two workflows come out in the right order, tied, and reversed."""
    fig, ax = figure(7.5, 3.2)
    table, labels = np.array(list(chances.values())), [str(repeats) for repeats in chances]
    for i, (name, colour) in enumerate([("right order", BLUE), ("tie", GREY), ("wrong order", RED)]):
        bars = ax.bar(labels, table[:, i], bottom=table[:, :i].sum(1), color=colour, label=name)
        ax.bar_label(bars, [f"{p:.0%}" if p > 0.06 else "" for p in table[:, i]], label_type="center", color="white")
    ax.set(xlabel="repeats of each workflow", ylabel="chance", ylim=(0, 1))
    fig.legend(loc="outside right upper", frameon=False, reverse=True)
    return fig


def plot_pairs(
    workflows: Sequence[str], scores: Sequence[float], pairs: Sequence[tuple[int, int]], weights: Sequence[float] = ()
) -> View:
    """A cell for each (winner, loser) of one task, which holds the pair's gap, or its weight if `weights` are given."""
    ranked = sorted(range(len(scores)), key=lambda place: -scores[place])
    letters = {place: chr(ord("A") + row) for row, place in enumerate(ranked)}
    values = weights or [scores[won] - scores[lost] for won, lost in pairs]
    cells = {
        (won, lost): cell(f"{value:.{3 if weights else 2}f}", style=tint(BLUE, 0.5 * value / (max(values) or 1)))
        for (won, lost), value in zip(pairs, values, strict=True)
    }
    names = {place: f"{letters[place]}: {workflow_name(workflows[place])}, {scores[place]:.2f}" for place in ranked}
    rows = {names[won]: [cells.get((won, lost), cell("·")) for lost in ranked] for won in ranked}
    title = f"Each pair's {'weight' if weights else 'gap'}. The row is the winner, and the column the loser."
    return grid(title, ["workflow, and its score", *letters.values()], rows)
