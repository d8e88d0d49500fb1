"""How AFlow differs from ScoreFlow, and what its authors' own searches found."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .style import BLUE, GREY, figure
from .workflows import FONT_SIZE, arrow, box, canvas

WAYS = {
    "AFlow": ("(the task is not read)", "the one workflow that\na search found"),
    "ScoreFlow": ("a trained generator\nreads the task", "a workflow written\nfor this task"),
}


def plot_two_ways() -> Figure:
    """How each method gets from a task to a workflow, once it has been optimized."""
    fig, ax = canvas(8.6, 0.1 + 0.75 * len(WAYS))
    for row, (name, (chooser, workflow)) in enumerate(WAYS.items()):
        y = 0.1 + 0.75 * row
        ax.text(0.1, y + 0.3, name, size=FONT_SIZE + 1, weight="bold", va="center")
        boxes = [(1.3, 0.8, "a task"), (2.5, 1.9, chooser), (4.8, 1.9, workflow), (7.1, 1.4, "the executor\nruns it")]
        for x, width, text in boxes:
            box(ax, x, y, width, 0.6, text, GREY if text == chooser and row else None)
        for x, _, _ in boxes[1:]:
            arrow(ax, [(x - 0.4, y + 0.3), (x, y + 0.3)])
    return fig


def plot_published_searches(searches: Mapping[str, Any]) -> Figure:
    """A panel for each search of the record `aflow_runs`. A workflow without scores is left out, with its lines."""
    fig, axes = figure(10, 5, nrows=2, ncols=3, sharey=True)
    for ax, (benchmark, search) in zip(axes.flat, searches.items(), strict=True):
        scored = [each for each in search["workflows"] if each["scores"]]
        means = {each["round"]: float(np.mean(each["scores"])) for each in scored}
        for each in scored:
            if each["parent"] in means:
                ends = [each["parent"], each["round"]]
                ax.plot(ends, [means[end] for end in ends], color=GREY, linewidth=0.6)
        ax.scatter(list(means), list(means.values()), color=BLUE, s=18, zorder=3)
        ax.set(title=f"{benchmark}, {len(search['rows'])} tasks", xlim=(0, None), ylim=(-0.04, 1.04))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    fig.supxlabel("round; a dot is a workflow, and a line joins it to its parent", size=10)
    fig.supylabel("mean score", size=10)
    return fig
