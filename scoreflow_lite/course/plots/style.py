"""What the charts share: the canvas, the colours, text that stays text, and two ways to draw numbers."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure

Tensor = Any  # torch's, which most lessons can spare importing
# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#777777")
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = COLOURS
OPERATOR_COLOURS = {
    "custom": BLUE,
    "programmer": ORANGE,
    "answer_generate": GREEN,
    "code_generate": RED,
    "review": PURPLE,
    "sc_ensemble": SKY,
    "test": YELLOW,
}
FIRST_COLOURS = OPERATOR_COLOURS | {"steps": BLUE, "direct": SKY, "program": ORANGE, "custom": PURPLE}  # first answers


class NotebookFigure(Figure):
    """A figure that a notebook can show without pyplot, which would show it twice and keep it in memory."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def figure(width: float, height: float, **subplot_kwargs: Any) -> tuple[Figure, Any]:
    """A figure of this size in inches, and its axes as `Figure.subplots(**subplot_kwargs)` returns them."""
    fig = NotebookFigure(figsize=(width, height), dpi=100, layout="constrained")
    axes = fig.subplots(**subplot_kwargs)
    for ax in fig.axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_prop_cycle(color=COLOURS)
    return fig, axes


def plain(text: object) -> str:
    """Text from a task or a model, safe to draw: `$` starts no formula, and what the font lacks becomes `?`."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    drawn = (c if c == "\n" else " " if c.isspace() else c if font.get_char_index(ord(c)) else "?" for c in str(text))
    return "".join(drawn).replace("$", r"\$")


def grouped_bars(ax: Any, groups: Sequence[str], heights: Mapping[str, Sequence[float]], form: str) -> None:
    width = 0.8 / len(heights)
    for shift, (label, values) in enumerate(heights.items()):
        places = [place - 0.4 + width * (shift + 0.5) for place in range(len(groups))]
        ax.bar_label(ax.bar(places, values, width, label=label), fmt=form, size=8)
    ax.set_xticks(range(len(groups)), groups)
    ax.figure.legend(loc="outside lower center", ncols=len(heights), frameon=False)


def draw_interval(ax: Any, row: int, mean: float, bounds: Sequence[float], colour: str, note: str = "") -> None:
    """A dot on a line, with a note in the right margin."""
    ax.hlines(row, *bounds, color=colour, lw=2)
    ax.plot(mean, row, "o", color=colour)
    ax.text(1.02, row, note, transform=ax.get_yaxis_transform(), va="center", color=colour)


def name_rows(ax: Any, names: Sequence[str]) -> None:
    """The first row is at the top."""
    ax.set_yticks(range(len(names)), map(plain, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
