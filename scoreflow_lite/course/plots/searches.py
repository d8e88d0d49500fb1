"""What a search did: its tree, its choice of parents, and where JudgeFlow put the blame."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...errors import ScoreFlowError
from ...rivals.blocks import blocks_of
from ...rivals.judgeflow import culprit
from ...rivals.search import selection_probabilities
from ...runs.folder import Run
from .style import BLUE, GREEN, GREY, ORANGE, figure, grouped_bars
from .traces import plot_workflow
from .views import View, card, cell, grid, tag, tint

Row = dict[str, Any]  # a line of a search's history


def plot_search_tree(run: Run) -> View:
    """The tree of a finished search. See `plot_tree`."""
    if "best_step" not in run.summary:
        raise ScoreFlowError(f"{run.folder} is not a search for one workflow, so it has no tree.")
    return plot_tree(run.rows("history"), run.summary["best_step"])


def plot_tree(history: Sequence[Row], chosen: int) -> View:
    """Each workflow hangs under its parent, as a file does under its folder, with its scores and its new blocks."""

    def children(parent: int | None) -> View:
        rows = [row for row in history if row["parent"] == parent]
        nodes = (tag("li", node_card(row, history, chosen), children(row["step"])) for row in rows)
        return tag("ul", *nodes, style="list-style:none;margin:0;padding-left:12px;border-left:1px dotted gray")

    return children(None) if history else tag("p", "No workflow was scored.")


def node_card(row: Row, history: Sequence[Row], chosen: int) -> View:
    parent = row if row["parent"] is None else history[row["parent"]]
    blocks, inherited = (blocks_of(each["workflow"]) or [each["workflow"]] for each in (row, parent))
    new = Counter(blocks) - Counter(inherited)
    shown: list[View] = []
    for block in reversed(blocks):  # of two equal blocks, the later is the new one
        shown.insert(0, card("new", ORANGE, plot_workflow(block)) if new[block] > 0 else plot_workflow(block))
        new[block] -= 1
    origin = "the root" if parent is row else f"from {row['parent']}"
    origin += " by a random edit" if row.get("author") == "random" else ""
    scores = [f"{name} {score:.2f}" for name in ("train", "validation") if (score := row[f"{name}_score"]) is not None]
    title = f"Workflow {row['step']}, {origin}: {', '.join(scores)}"
    return card(f"{title}. Chosen", GREEN, *shown) if row["step"] == chosen else card(title, GREY, *shown)


def plot_selection(scores: Sequence[float]) -> Figure:
    """AFlow's chance of choosing each parent, under the paper's constants, the code's, and a wrong scale."""
    fig, ax = figure(7, 3.2)
    constants = {"AFlow's paper": (0.4, 0.2), "AFlow's code": (0.2, 0.3), "the paper, without × 100": (0.004, 0.2)}
    chances = {label: selection_probabilities(scores, *pair) for label, pair in constants.items()}
    grouped_bars(ax, [f"{score:.2f}" for score in scores], chances, "%.2f")
    ax.set(xlabel="the candidate's score", ylabel="chance of being the parent")
    return fig


def plot_published_searches(searches: Mapping[str, Any]) -> Figure:
    """A panel for each search of the record `aflow_runs`. A workflow without scores is left out, with its lines."""
    fig, axes = figure(10, 5, nrows=2, ncols=3, sharey=True)
    for ax, (benchmark, search) in zip(axes.flat, searches.items(), strict=True):
        means = {each["round"]: np.mean(each["scores"]) for each in search["workflows"] if each["scores"]}
        for ends in ([each["parent"], each["round"]] for each in search["workflows"]):
            if means.keys() >= set(ends):
                ax.plot(ends, [means[end] for end in ends], color=GREY, linewidth=0.6)
        ax.scatter(list(means), list(means.values()), color=BLUE, s=18, zorder=3)
        ax.set(title=f"{benchmark}, {len(search['rows'])} tasks", xlim=(0, None), ylim=(-0.04, 1.04))
        ax.locator_params("x", integer=True)
    fig.supxlabel("round; a dot is a workflow, and a line joins it to its parent", size=10)
    fig.supylabel("mean score", size=10)
    return fig


def plot_ranks(rankings: Mapping[str, list[int]], n: int, target: int) -> View:
    """The rank of the blocks 1 to n on each named failure, above the sums, with the target framed."""
    ranks = {name: [ranking.index(block + 1) + 1 for block in range(n)] for name, ranking in rankings.items()}
    rows = {name: [cell(str(rank), style=tint(BLUE, 0.4 * (1 - rank / n))) for rank in ranks[name]] for name in ranks}
    sums = [cell(str(sum(row[block] for row in ranks.values())), marked=block + 1 == target) for block in range(n)]
    title = "The judge's ranks: 1 is the most to blame. The target is marked."
    return grid(title, block_columns(n), rows | {"sum of ranks": sums})


def plot_skips(gains: Mapping[str, Sequence[float]], culprits: Mapping[str, int | None]) -> View:
    """What skipping each block gains on each named failure. A culprit is a block's number, and is framed."""
    rows = {
        name: [cell(f"{gain:+.2g}" if gain else "0", marked=n == culprits[name]) for n, gain in enumerate(found, 1)]
        for name, found in gains.items()
    }
    title = "The gain when a block is skipped. The culprit is marked." if gains else "No task failed."
    return grid(title, block_columns(max(map(len, gains.values()), default=0)), rows)


def block_columns(n: int) -> list[str]:
    return ["task", *(f"block {place + 1}" for place in range(n))]


def plot_blame(cases: Sequence[dict]) -> Figure:
    """By block: how often it was ranked first, and how often skipping it helped most. See `judgeflow.audit`."""
    fig, ax = figure(7, 3.3)
    n = max((len(case["ranking"]) for case in cases), default=0)
    blamed = {
        "ranked most to blame": [case["ranking"][0] for case in cases],
        "skipping it helps most": [culprit(case["gains"]) for case in cases],
    }
    counts = {label: [places.count(place) for place in [*range(n), None]] for label, places in blamed.items()}
    grouped_bars(ax, [*block_columns(n)[1:], "no single block"], counts, "%d")
    title = f"Blame for {len(cases)} failures" if cases else "No workflow of several blocks had a failure to judge"
    ax.set(ylabel="failures", title=title, ylim=(0, 1.12 * len(cases) + 0.5))
    ax.locator_params("y", integer=True)
    return fig
