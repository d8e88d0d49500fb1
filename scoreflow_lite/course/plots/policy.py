"""Figures of a policy: how it gives a workflow a probability, what it is measured against, and where it moves."""

from collections.abc import Collection, Mapping, Sequence

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from .names import workflow_name
from .style import BLUE, GREY, OPERATOR_COLOURS, figure, operator_colour, plain
from .workflows import arrow, box, canvas

LEFT, COLUMN, ROW, GRID_TOP = 1.9, 1.15, 0.3, 1.95  # inches


def plot_shift_and_masks(
    vocabulary: Sequence[str], logits: Tensor, ids: Tensor, counted: Tensor, allowed: Tensor
) -> Figure:
    """Under each token, the row of logits that the model gives after it, as chances for the token that follows."""
    bottom = GRID_TOP + ROW * len(vocabulary)
    fig, ax = canvas(LEFT + COLUMN * len(ids) + 0.1, bottom + 0.5)
    for y, label in ((0.25, "counted[t]"), (0.65, "ids[t]"), (1.15, "the shift"), (1.72, "chances from")):
        ax.text(LEFT - 0.15, y, label, ha="right", va="center", size=9, weight="bold")
    for place, word in enumerate(vocabulary):
        ax.text(LEFT - 0.15, GRID_TOP + ROW * (place + 0.5), plain(word), ha="right", va="center", size=9)

    for t, token in enumerate(ids.tolist()):
        x, word = LEFT + COLUMN * t, vocabulary[token]
        middle = x + COLUMN / 2
        ax.text(middle, 0.25, str(bool(counted[t])), ha="center", va="center", size=9)
        box(ax, x + 0.05, 0.45, COLUMN - 0.1, 0.4, plain(word), OPERATOR_COLOURS.get(word))
        ax.text(middle, 1.72, f"logits[{t}]", ha="center", va="center", size=9)
        last = t + 1 == len(ids)
        if not last:
            arrow(ax, [(middle, 1.58), (middle + COLUMN, 0.88)])
        if last or not counted[t + 1]:
            reason = "unused:\nno token\nfollows" if last else "unused:\nit predicts\nthe prompt"
            ax.add_patch(Rectangle((x + 0.05, GRID_TOP), COLUMN - 0.1, bottom - GRID_TOP, fill=False, ec=GREY, ls=":"))
            ax.text(middle, (GRID_TOP + bottom) / 2, reason, ha="center", va="center", size=9, color=GREY)
            continue
        chances = logits[t].masked_fill(~allowed[t + 1], -torch.inf).softmax(-1).tolist()
        for place, chance in enumerate(chances):
            y, permitted, written = GRID_TOP + ROW * place, allowed[t + 1, place], place == ids[t + 1]
            fill = "black" if written else "white" if permitted else "0.88"
            ax.add_patch(Rectangle((x + 0.05, y), COLUMN - 0.1, ROW, fc=fill, ec=GREY, lw=0.5))
            text, ink = f"{chance:.3f}" if permitted else "×", "white" if written else "black"
            ax.text(middle, y + ROW / 2, text, ha="center", va="center", size=9, color=ink)
    key = "Black: the token that was written.    ×: forbidden by allowed[t + 1]."
    ax.text(LEFT + 0.05, bottom + 0.27, key, va="center", size=9)
    return fig


def plot_policy_and_reference() -> Figure:
    """One workflow read by two models, whose log-probabilities differ by its implicit reward."""
    fig, ax = canvas(9, 2.5)
    box(ax, 0.1, 0.85, 1.4, 0.8, "a task x and\na workflow y", None)
    models = [
        (0.2, "the policy\nits weights are trained", r"$\log \pi_\theta(y \mid x)$", None, "+"),
        (
            1.5,
            "the reference\na frozen copy, from\nbefore the training",
            r"$\log \pi_\mathrm{ref}(y \mid x)$",
            GREY,
            "−",
        ),
    ]
    for y, name, result, colour, sign in models:
        middle, edge = y + 0.4, 0.85 if sign == "+" else 1.65
        arrow(ax, [(0.8, edge), (0.8, middle), (2.0, middle)])
        box(ax, 2.0, y, 2.0, 0.8, name, colour)
        arrow(ax, [(4.0, middle), (4.6, middle)])
        box(ax, 4.6, y + 0.15, 1.4, 0.5, result, None)
        arrow(ax, [(6.0, middle), (7.7, middle), (7.7, edge)])
        ax.text(6.85, middle + (-0.15 if sign == "+" else 0.17), f"{sign} β ×", ha="center", va="center", size=11)
    box(ax, 6.5, 0.85, 2.4, 0.8, "the implicit reward r\nabove 0: likelier than it was", None)
    return fig


def plot_policies(workflows: Sequence[str], policies: Mapping[str, Tensor]) -> Figure:
    """A bar for each named policy, divided among the workflows, which are named in words: "custom then review".

    A workflow has the colour of its first operator, and stripes if it goes on.
    """
    fig, ax = figure(9, 1.1 + 0.45 * len(policies))
    table = torch.stack(list(policies.values())).detach().numpy()
    for place, workflow in enumerate(workflows):
        first, *others = workflow.split()
        shares = table[:, place]
        stripes = dict(hatch="///", edgecolor="white") if others else {}
        look = dict(color=operator_colour(first), label=plain(workflow), linewidth=0, **stripes)
        bars = ax.barh([plain(name) for name in policies], shares, left=table[:, :place].sum(1), **look)
        labels = [f"{share:.2f}" if share > 0.05 else "" for share in shares]
        ax.bar_label(bars, labels, label_type="center", size=9, bbox=dict(fc="white", ec="none", pad=1))
    ax.set(xlabel="probability", xlim=(0, 1), ylim=(len(policies) - 0.5, -0.5))
    fig.legend(loc="outside upper center", ncols=4, frameon=False)
    return fig


def plot_menu(scores: Mapping[str, float], before: Tensor, after: Tensor, paired: Collection[str]) -> Figure:
    """Each workflow's probability on one task, best score first. Those in `paired` were trained on, and are bold."""
    workflows = list(scores)
    ranked = sorted(range(len(workflows)), key=lambda place: -scores[workflows[place]])
    fig, ax = figure(8.5, 1.1 + 0.27 * len(workflows))
    for shift, chances, colour, label in ((-0.2, before, GREY, "before training"), (0.2, after, BLUE, "after")):
        rows = [row + shift for row in range(len(ranked))]
        ax.barh(rows, chances[ranked].tolist(), height=0.4, color=colour, label=label)
    names = [f"{plain(workflow_name(workflows[place]))}   {scores[workflows[place]]:.2f}" for place in ranked]
    ax.set_yticks(range(len(ranked)), names, size=9)
    for label, place in zip(ax.get_yticklabels(), ranked):
        label.set_weight("bold" if workflows[place] in paired else "normal")
    ax.set(xlabel="probability", ylabel="workflow, and its score", ylim=(len(ranked) - 0.5, -0.5))
    fig.legend(loc="outside upper center", ncols=2, frameon=False)
    return fig
