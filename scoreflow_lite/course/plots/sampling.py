"""How a model writes: tokens, the next token's probabilities, one draw, and a grammar's mask."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from .style import BLUE, GREY, figure, name_rows, plain
from .views import View, tag, tint

DARK, PALE = "#22303C", "#E4E7EA"
MOST_OPTIONS = 6


def visible(token: str) -> str:
    """A token with its spaces and line ends shown. The one that ends a reply has no text."""
    return token.replace(" ", "·").replace("\n", "↵") or "(end)"


def plot_tokens(tokens: Sequence[str], options: Mapping[int, Sequence[str]] | None = None) -> View:
    """A text as a row of tokens. At each place in `options` the token is bold, before those that were allowed there."""
    shown: list[View | str] = []
    for place, token in enumerate(tokens):
        if allowed := [visible(each) for each in (options or {}).get(place, [])]:
            more = [f"{len(allowed) - MOST_OPTIONS:,} more"] if len(allowed) > MOST_OPTIONS else []
            choice = tag("b", visible(token)), tag("small", f" (of {' | '.join([*allowed[:MOST_OPTIONS], *more])})")
            shown += [tag("code", *choice, style=f"{tint(BLUE)};padding:3px"), " "]
        else:
            shown += [tag("code", visible(token), style=f"{tint(GREY, 0.2)};padding:3px"), " "]
    return tag("p", *shown, style="line-height:2.2;text-align:left")


def plot_next_token(
    tokens: Mapping[int, str], panels: Mapping[str, Sequence[float]], forbidden: Collection[int] = ()
) -> Figure:
    """A panel for each distribution over the vocabulary: the `tokens` (id: text), and then all others together."""
    fig, axes = figure(3 + 2 * len(panels), 1.4 + 0.28 * len(tokens), ncols=len(panels), sharey=True, squeeze=False)
    labels = [visible(text) + " (forbidden)" * (token in forbidden) for token, text in tokens.items()]
    colours = [PALE if token in forbidden else DARK for token in tokens]
    for ax, (title, probabilities) in zip(axes[0], panels.items()):
        shown = [float(probabilities[token]) for token in tokens]
        bars = ax.barh(range(len(tokens) + 1), [*shown, max(0.0, 1 - sum(shown))], color=[*colours, "white"], ec=GREY)
        ax.bar_label(bars, fmt="%.2f", padding=2, size=8)
        ax.set(xlim=(0, 1.2), xticks=[0, 0.5, 1], xlabel="probability")
        ax.set_title(plain(title), size=10)
    name_rows(axes[0, 0], [*labels, "all other tokens"])
    return fig


def plot_draw(probabilities: Mapping[str, float], u: float) -> Figure:
    """Probabilities laid end to end from 0 to 1, and the token on which `u` lands."""
    fig, ax = figure(8, 1.5)
    ends = np.cumsum(list(probabilities.values()))
    for (token, width), end in zip(probabilities.items(), ends):
        hit = end - width < u <= end
        ax.barh(0, width, 1, left=end - width, color=DARK if hit else PALE, ec="white", linewidth=2)
        text = plain(f"{visible(token)}\n{width:.2f}")
        ax.text(end - width / 2, 0, text, color="white" if hit else "black", size=9, ha="center", va="center")
    ax.annotate(f"u = {u:.2f}", (u, 0.5), (u, 1.2), ha="center", arrowprops=dict(arrowstyle="-|>", color=DARK))
    ax.set(xlim=(0, 1), ylim=(-0.5, 1.6), xticks=[0, *ends], yticks=[], xlabel="running total")
    ax.spines["left"].set_visible(False)
    return fig
