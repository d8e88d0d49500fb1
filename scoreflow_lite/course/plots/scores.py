"""Scores and chances: workflows against tasks, the noise of a ranking, and the bootstrap."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from ...errors import ScoreFlowError
from ...scoring import Scored
from .names import workflow_name
from .style import BLUE, GREY, ORANGE, RED, figure, plain

MOST_DOTS = 8
DRAWN_RESAMPLES = 4


def plot_score_matrix(scored: Sequence[Scored], workflows: Mapping[str, str]) -> Figure:
    """A row a task, and a column for each of `workflows` (name: source). Dots show the single runs behind a score."""
    cells = {(each.task.id, each.workflow): each for each in scored}
    tasks = list(dict.fromkeys(each.task.id for each in scored))
    if not tasks or not workflows or any((t, source) not in cells for t in tasks for source in workflows.values()):
        raise ScoreFlowError("A score matrix needs a score for every workflow on every task.")
    rows = [[cells[task, source] for source in workflows.values()] for task in tasks]
    scores = np.array([[each.score for each in row] for row in rows])
    scores = np.vstack([scores, scores.mean(0)])
    fig, ax = figure(2.4 + 1.2 * len(workflows), 1.2 + 0.4 * len(scores))
    ax.imshow(scores, cmap="Blues", vmin=0, vmax=1.8, aspect="auto")  # light enough for black dots
    for (i, j), score in np.ndenumerate(scores):
        text = f"{score:.2f}" + (dots(rows[i][j].grades) if i < len(tasks) else "")
        ax.text(j, i, text, ha="center", va="center", size=9)
    ax.axhline(len(tasks) - 0.5, color="black")
    ax.set_xticks(range(len(workflows)), [plain(textwrap.fill(name, 13, max_lines=3)) for name in workflows])
    ax.set_yticks(range(len(scores)), [*map(short, tasks), "mean"])
    ax.tick_params(top=False, labeltop=True, bottom=False, labelbottom=False, left=False)
    return fig


def dots(grades: Sequence[float]) -> str:
    marks = "".join("●" if grade == 1 else "◐" if grade else "○" for grade in grades)
    return f"\n{marks}" if 1 < len(grades) <= MOST_DOTS else ""


def short(label: str) -> str:
    return plain(label if len(label) <= 24 else f"{label[:12]}…{label[-11:]}")


def plot_score_table(table: Sequence[Sequence[Scored]]) -> Figure:
    """`table_scores()` on its side: a row a workflow, sorted by name, and a column a task, sorted by kind."""
    tasks = sorted(table, key=lambda row: row[0].task.kind)
    rows = sorted(zip(*tasks), key=lambda row: workflow_name(row[0].workflow))
    names = [workflow_name(row[0].workflow) for row in rows]
    fig, ax = figure(10, 5)
    image = ax.imshow([[each.score for each in row] for row in rows], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    kinds = stretches([each.task.kind for each in rows[0]])
    ax.set_xticks([(start + end) / 2 for _, start, end in kinds], [short(kind) for kind, _, _ in kinds], size=9)
    ax.set_yticks(range(len(rows)), names, size=9)
    for _, _, end in kinds[:-1]:
        ax.axvline(end, color=ORANGE, lw=1.5)
    for _, _, end in stretches([name.partition(",")[0] for name in names])[:-1]:
        ax.axhline(end, color=ORANGE, lw=1.5)
    ax.set(xlabel="task, by its kind")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(True)
    fig.colorbar(image, label="score", shrink=0.6)
    return fig


def stretches(labels: Sequence[str]) -> list[tuple[str, float, float]]:
    """Each run of equal labels, with its edges on an axis where label i stands at i."""
    found, start = [], -0.5
    for label, equal in groupby(labels):
        end = start + len(list(equal))
        found.append((label, start, end))
        start = end
    return found


def plot_bootstrap(a: Sequence[float], b: Sequence[float], groups: Sequence[str]) -> Figure:
    """How often a few resamples draw each group, and the means of a - b over many, with their middle 95%."""
    _, member = np.unique(np.asarray(groups), return_inverse=True)
    sums, sizes = np.bincount(member, weights=np.subtract(a, b)), np.bincount(member)
    n = len(sizes)
    counts = np.vstack([np.ones(n, int), np.random.default_rng(0).multinomial(n, [1 / n] * n, 2000)])
    means = counts @ sums / (counts @ sizes)

    fig, (draws, spread) = figure(10, 3.2, ncols=2, width_ratios=(3, 2))
    shown = counts[: 1 + DRAWN_RESAMPLES]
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
    """For each number of runs, the chances that two workflows come out in the right order, tied, and reversed."""
    fig, ax = figure(7.5, 3.2)
    table, labels = np.array(list(chances.values())), [str(runs) for runs in chances]
    for i, (name, colour) in enumerate([("right order", BLUE), ("tie", GREY), ("wrong order", RED)]):
        bars = ax.bar(labels, table[:, i], bottom=table[:, :i].sum(1), color=colour, label=name)
        ax.bar_label(bars, [f"{p:.0%}" if p > 0.06 else "" for p in table[:, i]], label_type="center", color="white")
    ax.set(xlabel="runs of each workflow", ylabel="chance", ylim=(0, 1))
    fig.legend(loc="outside right upper", frameon=False, reverse=True)
    return fig
