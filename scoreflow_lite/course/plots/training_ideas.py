"""Drawings of how the generator is trained: NF4, LoRA, and the loop with the student's pieces in it."""

from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch, Rectangle
from torch import Tensor

from ..exercises import library_version
from .style import BLUE, GREEN, GREY, ORANGE, figure

CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "size": 11}
# Each step of the loop, what it hands on, and the exercises that it runs.
STEPS = {
    "sample": ("drafts", []),
    "score": ("samples", ["mean_score"]),
    "make_dataset": ("pairs", ["make_pairs", "pair_dataset"]),
    "train": ("adapter", ["reference_pass", "train_adapter", "workflow_log_prob", "score_dpo_loss"]),
    "validate": ("", ["mean_score", "should_stop"]),
}


def plot_nf4_block(block: Tensor, levels: Tensor) -> Figure:
    """One block of weights on its way to 4 bits: scaled to [-1, 1], and each rounded to the nearest level."""
    fig, ax = figure(10, 4.8)
    scale = block.abs().max().item()
    scaled, places = block / scale, range(len(block))
    rounded = levels[(scaled[:, None] - levels).abs().argmin(1)]
    ax.hlines(levels.numpy(), -1, len(block), color=GREY, lw=0.5)
    ax.vlines(places, scaled.numpy(), rounded.numpy(), color=ORANGE, lw=2, label="the error")
    ax.plot(places, scaled.numpy(), "o", color="black", mfc="white", ms=5, label="a weight")
    ax.plot(places, rounded.numpy(), "s", color=BLUE, ms=4, label="its nearest level")
    ax.set(xlabel=f"the {len(block)} weights of one run", xlim=(-1, len(block)), ylim=(-1.06, 1.06))
    ax.set(ylabel=f"weight ÷ the run's scale, {scale:.3f}")
    codes = ax.secondary_yaxis("right")
    codes.set_yticks(levels.tolist(), [f"{code:04b}" for code in range(len(levels))], fontsize=8)
    codes.set_ylabel("the 4 bits that are stored")
    fig.legend(loc="outside upper center", ncols=3, frameon=False)
    return fig


def plot_lora(outputs: int, inputs: int, rank: int) -> Figure:
    """A frozen matrix, and the two thin ones that are trained beside it."""
    fig, ax = blank_figure(10, 4.2)
    ax.add_patch(Rectangle((3.3, 2.0), 3.0, 2.0, color=GREY, alpha=0.25, lw=0))
    ax.text(4.8, 3.0, f"$W$: frozen, in 4 bits\n{outputs} × {inputs}\n{outputs * inputs:,} weights", **CENTRED)
    ax.add_patch(Rectangle((2.0, 1.12), 3.0, 0.16, color=BLUE, lw=0))
    ax.text(3.5, 0.65, f"$A$: trained\n{rank} × {inputs}", **CENTRED, color=BLUE)
    ax.add_patch(Rectangle((6.6, 0.2), 0.16, 1.6, color=BLUE, lw=0))
    ax.text(7.7, 0.65, f"$B$: trained\n{outputs} × {rank}, starts at 0", **CENTRED, color=BLUE)
    ax.text(5.8, 1.4, f"{rank} numbers", **CENTRED)
    ax.text(7.7, 1.4, "× $c$", **CENTRED)
    ax.text(4.2, 0.12, f"$A$ and $B$: {rank * (inputs + outputs):,} weights", **CENTRED, color=BLUE)
    for x, label in ((0.5, "$x$"), (8.6, "+"), (9.7, "$h$")):
        ax.text(x, 3.0, label, ha="center", va="center", size=18)
    ax.plot([1.2, 1.2], [3.0, 1.2], color="black", lw=1.3)
    ax.plot([6.85, 8.6], [1.2, 1.2], color="black", lw=1.3)
    for start, end, height in ((0.75, 3.25, 3), (6.35, 8.35, 3), (8.85, 9.5, 3), (1.2, 1.95, 1.2), (5.05, 6.55, 1.2)):
        straight_arrow(ax, (start, height), (end, height))
    straight_arrow(ax, (8.6, 1.2), (8.6, 2.75))
    return fig


def plot_own_loop(pieces: Mapping[str, Callable[..., Any]]) -> Figure:
    """Algorithm 1, with the exercises under the step that runs them. `pieces` holds those functions by name."""
    fig, ax = blank_figure(11, 4.3)
    fig.set_figheight(3.4)
    ax.set_ylim(0.9, 4.3)
    own = {name: pieces[name] is not library_version(name) for _, names in STEPS.values() for name in names}
    for place, (step, (result, names)) in enumerate(STEPS.items()):
        x = 0.9 + 2.3 * place
        ax.add_patch(FancyBboxPatch((x - 0.6, 2.85), 1.2, 0.4, boxstyle="round,pad=0.08", fc="white", ec="black"))
        ax.text(x, 3.05, step, **CENTRED, weight="bold")
        if result:
            straight_arrow(ax, (x + 0.72, 3.05), (x + 1.58, 3.05))
            ax.text(x + 1.15, 3.25, result, ha="center", va="center", size=9)
        for row, name in enumerate(names):
            box = {"boxstyle": "round", "fc": GREEN if own[name] else GREY, "alpha": 0.3, "lw": 0}
            ax.text(x, 2.45 - 0.38 * row, name, ha="center", va="center", bbox=box)
    ax.plot([10.1, 10.1, 0.9], [3.35, 3.85, 3.85], color="black", lw=1.3)
    straight_arrow(ax, (0.9, 3.85), (0.9, 3.35))
    ax.text(5.5, 4.05, "the next iteration samples from the generator as it now is", **CENTRED)
    keys = [Patch(color=GREEN, alpha=0.3, label="yours"), Patch(color=GREY, alpha=0.3, label="the library's")]
    ax.legend(handles=keys, loc="lower left", frameon=False)
    return fig


def blank_figure(width: float, height: float) -> tuple[Figure, Any]:
    fig, ax = figure(width, height)
    ax.set(xlim=(0, width), ylim=(0, height))
    ax.set_axis_off()
    return fig, ax


def straight_arrow(ax: Any, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": "black", "lw": 1.3, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style)
