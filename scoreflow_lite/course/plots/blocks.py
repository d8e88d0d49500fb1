"""A workflow as blocks: what each one gave on a task, how the judge ranked them, and what skipping each one does."""

import ast
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ...errors import ScoreFlowError
from ...rivals.blocks import blocks_of, steps_by_block
from ...rivals.search import worst_run
from ...scoring import Scored
from ...workflows.checks import CHECKS, QUESTIONS
from ...workflows.quality import parse
from ...workflows.runner import Step
from .style import GREY, figure, operator_colour, plain
from .workflows import FONT_SIZE, LINE, arrow, box, canvas, fitted, operator_in

KINDS = {ast.If: "conditional", ast.For: "loop", ast.While: "loop"}


def plot_blocks(workflow: str, scored: Scored | None = None) -> Figure:
    """The blocks from left to right. With `scored`, also its task and what each block gave in its worst run."""
    if not (blocks := blocks_of(workflow)):
        raise ScoreFlowError("This workflow has no blocks: each must set `answer`, and the last line return it.")
    width, gap = 2.6, 0.65
    across = len(blocks) * (width + gap) - gap
    codes = [fitted(brief(block), width, 5) for block in blocks]
    task = ""
    gave: list[str] = []
    if scored:
        task = f"{fitted(scored.task.problem, across, 4)}\n{fitted(f'Expected: {scored.task.answer}', across, 3)}"
        gave = [fitted(last_draft(steps), width, 8) for steps in steps_by_block(worst_run(scored))]
    top = 0.4 + (height_of([task]) + 0.1 if scored else 0)
    bottom = top + height_of(codes)
    fig, ax = canvas(across + 0.2, bottom + 0.1 + (0.3 + height_of(gave) if scored else 0))
    if scored:
        box(ax, 0.1, 0.1, across, height_of([task]), task, None, centred=False)
    for place, (block, code) in enumerate(zip(blocks, codes, strict=True)):
        x, middle = 0.1 + place * (width + gap), (top + bottom) / 2
        ax.text(x, top - 0.08, f"block {place + 1}: a {kind_of(block)}", size=FONT_SIZE, weight="bold")
        box(ax, x, top, width, bottom - top, code, colour_of(block), centred=False)
        if place:
            arrow(ax, [(x - gap, middle), (x, middle)])
            ax.text(x - gap / 2, middle - 0.08, "answer", size=8, ha="center")
        if scored:
            arrow(ax, [(x + width / 2, bottom), (x + width / 2, bottom + 0.3)])
            ax.text(x + width / 2 + 0.1, bottom + 0.15, "gave", size=8, va="center")
            box(ax, x, bottom + 0.3, width, height_of(gave), gave[place], None, centred=False)
    return fig


def last_draft(steps: Sequence[Step]) -> str:
    drafts = [step.result for step in steps if CHECKS.get(step.operator) not in QUESTIONS]
    if drafts:
        return drafts[-1]
    return "(checked the answer, and kept it)" if steps else "(called no operator)"


def plot_ranks(rankings: Mapping[str, list[int]], n: int, target: int) -> Figure:
    """The rank of the blocks 1 to n on each named failure, above the sums, with the target framed."""
    rows = [[ranking.index(number) + 1 for number in range(1, n + 1)] for ranking in rankings.values()]
    fig, ax = grid([*rankings, "sum of ranks"], n, "The judge's ranks: 1 is the most to blame")
    for row, ranks in enumerate(rows):
        for place, rank in enumerate(ranks):
            cell(ax, row, place, str(rank), shade=0.45 * (n - rank) / max(n - 1, 1))
    for place in range(n):
        total, is_target = sum(ranks[place] for ranks in rows), place + 1 == target
        cell(ax, len(rows), place, f"{total}: the target" if is_target else str(total), framed=is_target)
    return fig


def plot_skips(gains: Mapping[str, Sequence[float]], culprits: Mapping[str, int | None]) -> Figure:
    """What skipping each block gains on each named failure. A culprit is a block's number, and is shaded."""
    title = "The gain when a block is skipped; the culprit is shaded" if gains else "No task failed"
    fig, ax = grid(list(gains), max(map(len, gains.values()), default=0), title)
    for row, (name, found) in enumerate(gains.items()):
        for place, gain in enumerate(found):
            cell(ax, row, place, f"{gain:+.2g}" if gain else "0", shade=0.35 * (place + 1 == culprits[name]))
    return fig


def grid(names: Sequence[str], n: int, title: str) -> tuple[Figure, Any]:
    fig, ax = figure(6.5, 0.8 + 0.24 * len(names))
    ax.set_xticks(range(n), [f"block {place + 1}" for place in range(n)])
    ax.set_yticks(range(len(names)), [plain(name[:30]) for name in names])
    ax.set(xlim=(-0.5, max(n, 1) - 0.5), ylim=(max(len(names), 1) - 0.5, -0.5))
    ax.set_title(title, size=10)
    ax.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=FONT_SIZE)
    ax.spines[:].set_visible(False)
    return fig, ax


def cell(ax: Any, row: int, place: int, text: str, shade: float = 0.0, framed: bool = False) -> None:
    edge: dict[str, Any] = {"ec": "black", "lw": 2} if framed else {"ec": "0.85", "lw": 0.8}
    ax.add_patch(Rectangle((place - 0.47, row - 0.42), 0.94, 0.84, fc=str(1 - 0.7 * shade), **edge))
    ax.text(place, row, text, size=FONT_SIZE, ha="center", va="center")


def brief(code: str) -> str:
    """Code without `answer =`, and with a `break` beside its condition."""
    return re.sub(r":\s+break", ": break", textwrap.dedent(code).replace("answer = ", "")).strip()


def kind_of(block: str) -> str:
    return KINDS.get(type(ast.parse(textwrap.dedent(block)).body[-1]), "sequence")


def colour_of(code: str) -> str:
    tree = parse(textwrap.dedent(code))
    return operator_colour(operator_in(tree)) if tree else GREY


def height_of(texts: Sequence[str]) -> float:
    return LINE * (max(text.count("\n") for text in texts) + 2)
