"""Preference pairs, as a grid of winners against losers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from .names import workflow_name
from .style import GREY, figure, plain


def plot_pairs(
    workflows: Sequence[str], scores: Sequence[float], pairs: Sequence[tuple[int, int]], weights: Sequence[float] = ()
) -> Figure:
    """A cell for each (winner, loser) of one task, which holds the pair's gap, or its weight if `weights` are given."""
    ranked = sorted(range(len(scores)), key=lambda place: -scores[place])
    cells = np.full((len(scores), len(scores)), np.nan)
    for (won, lost), value in zip(pairs, weights or [scores[won] - scores[lost] for won, lost in pairs], strict=True):
        cells[ranked.index(won), ranked.index(lost)] = value
    fig, ax = figure(4.2 + 0.7 * len(scores), 1.3 + 0.4 * len(scores))
    darkest = 1.7 * np.nan_to_num(cells).max() or 1  # light enough for black text
    ax.imshow(cells, cmap="Blues", vmin=-0.1 * darkest, vmax=darkest, aspect="auto")
    for (row, column), value in np.ndenumerate(cells):
        text, ink = ("·", GREY) if np.isnan(value) else (f"{value:.3f}" if weights else f"{value:.2f}", "black")
        ax.text(column, row, text, ha="center", va="center", size=9, color=ink)
    labels = [f"{plain(workflow_name(workflows[place]))}, {scores[place]:.2f}" for place in ranked]
    letters = [chr(ord("A") + row) for row in range(len(scores))]
    ax.set_yticks(range(len(scores)), [f"{label}   {letter}" for label, letter in zip(labels, letters)])
    ax.set_xticks(range(len(scores)), letters)
    ax.set(title="Each pair's weight" if weights else "Each pair's gap", xlabel="loser", ylabel="winner, and its score")
    return fig
