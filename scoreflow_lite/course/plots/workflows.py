"""Diagrams: the ScoreFlow loop, a workflow's control flow, and a trace. All are drawn in inches from the top left."""

import ast
import builtins
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.textpath import text_to_path

from ...errors import ScoreFlowError
from ...workflows.quality import parse
from ...workflows.runner import Step, Trace
from .style import GREY, RED, figure, operator_colour, plain

FONT_SIZE, LINE, GAP, LANE = 9, 0.16, 0.3, 0.2
MOST_NODES = 60
COMPREHENSION = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Exits = list[tuple[int, str]]  # edges that still need their end: (node, label)


@dataclass
class Graph:
    """The control flow of a workflow. A node is (text, the operator that it calls or ""); an edge (from, to, label)."""

    nodes: list[tuple[str, str]] = field(default_factory=list)
    edges: list[tuple[int, int, str]] = field(default_factory=list)
    loops: list[tuple[int, Exits]] = field(default_factory=list)  # the open loops: each one's head and its breaks

    def add(self, text: str, exits: Exits, code: ast.AST | None = None) -> int:
        self.nodes.append((text, operator_in(code) if code else ""))
        self.join(exits, len(self.nodes) - 1)
        return len(self.nodes) - 1

    def join(self, exits: Exits, node: int) -> None:
        self.edges += [(start, node, label) for start, label in exits]

    def block(self, statements: Sequence[ast.stmt], exits: Exits) -> Exits:
        for statement in statements:
            exits = self.statement(statement, exits)
        return exits

    def statement(self, code: ast.stmt, exits: Exits) -> Exits:
        match code:
            case ast.FunctionDef() | ast.Expr(ast.Constant()):  # a function is drawn apart, and a docstring not at all
                return exits
            case ast.If(test, body, orelse):
                node = self.add(f"{ast.unparse(test)} ?", exits, test)
                return self.block(body, [(node, "yes")]) + self.block(orelse, [(node, "no")])
            case ast.For(iter=head) | ast.While(test=head):
                node = self.add(ast.unparse(code).partition(":\n")[0], exits, head)
                self.loops.append((node, []))
                self.join([(start, label or "again") for start, label in self.block(code.body, [(node, "")])], node)
                return self.loops.pop()[1] + self.block(code.orelse, [(node, "done")])
            case ast.Break() if self.loops:
                self.loops[-1][1].extend((start, label or "break") for start, label in exits)
                return []
            case ast.Continue() if self.loops:
                self.join(exits, self.loops[-1][0])
                return []
            case ast.Try(body, handlers, orelse, finalbody):
                node = self.add("try", exits)
                exits = self.block(body + orelse, [(node, "")])
                exits += [end for handler in handlers for end in self.block(handler.body, [(node, "error")])]
                return self.block(finalbody, exits)
        exits = self.arguments(code, exits)
        node = self.add(ast.unparse(code), exits, code)
        if isinstance(value := getattr(code, "value", None), COMPREHENSION) and operator_in(value):
            self.join([(node, "each")], node)
        return [] if isinstance(code, ast.Return | ast.Raise) else [(node, "")]

    def arguments(self, code: ast.AST, exits: Exits) -> Exits:
        """A call inside another gets a node before it, and a numbered name. One that may not run stays where it is."""
        if not isinstance(code, ast.Assign | ast.Return | ast.Expr | ast.Call | ast.List | ast.Tuple | ast.BinOp):
            return exits
        for child in list(ast.iter_child_nodes(code)):
            calls = isinstance(child, COMPREHENSION) and operator_in(child) or operator_called(child)
            if calls and isinstance(code, ast.expr) and isinstance(child, ast.expr):
                name = ast.Name("")
                exits = self.arguments(child, exits)
                name.id = f"#{1 + sum(text.startswith('#') for text, _ in self.nodes)}"
                exits = self.statement(ast.Assign([name], child, lineno=0), exits)
                for key, value in ast.iter_fields(code):
                    swapped = [name if v is child else v for v in value] if isinstance(value, list) else value
                    setattr(code, key, name if value is child else swapped)
            else:
                exits = self.arguments(child, exits)
        return exits


def operator_called(code: ast.AST) -> str:
    name = code.func.id if isinstance(code, ast.Call) and isinstance(code.func, ast.Name) else ""
    return "" if hasattr(builtins, name) else name


def operator_in(code: ast.AST) -> str:
    return next(filter(None, map(operator_called, ast.walk(code))), "")


def graph_of(source: str) -> Graph:
    functions = [node for node in ast.walk(parse(source) or ast.parse("")) if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise ScoreFlowError("There is nothing to draw: a workflow is valid Python that defines `def workflow():`.")
    graph = Graph()
    for function in functions:
        start = graph.add(f"{function.name}({ast.unparse(function.args)})", [])
        if exits := graph.block(function.body, [(start, "")]):
            graph.add("return None", exits)
    return graph


def plot_workflow(source: str) -> Figure:
    """A flowchart. Operator calls are coloured; jumps forward pass on the right, and loops go back on the left."""
    graph, width = graph_of(source), 4.2
    nodes = graph.nodes[:MOST_NODES]
    if len(graph.nodes) > MOST_NODES:
        nodes.append((f"and {len(graph.nodes) - MOST_NODES} more steps", ""))
    edges = [edge for edge in graph.edges if max(edge[:2]) < MOST_NODES]
    down = {start: label for start, end, label in edges if end == start + 1}
    jumps = [edge for edge in edges if edge[1] != edge[0] + 1]
    lanes = [lanes_of([edge for edge in jumps if (edge[1] > edge[0]) == forward]) for forward in (False, True)]
    left, right = (0.7 + LANE * max(side.values(), default=0) for side in lanes)
    texts = [fitted(text, width, 3) for text, _ in nodes]
    tops, heights = stacked(texts, least=0.36)
    fig, ax = canvas(left + width + right, tops[-1] + heights[-1] + 0.1)
    for text, (_, operator), top, height in zip(texts, nodes, tops, heights, strict=True):
        box(ax, left, top, width, height, text, operator_colour(operator) if operator else None)
    for start, label in down.items():
        arrow(ax, [(left + width / 2, tops[start] + heights[start]), (left + width / 2, tops[start + 1])])
        ax.text(left + width / 2 + 0.08, tops[start + 1] - GAP / 2, label, size=8, va="center")
    for side, x, sign in zip(lanes, (left, left + width), (-1, 1), strict=True):
        for (start, end, label), lane in side.items():
            out, y, to = x + sign * (0.55 + LANE * lane), tops[start] + heights[start] - 0.06, tops[end] + 0.07
            arrow(ax, [(x, y), (out, y), (out, to), (x, to)])
            ax.text(x + sign * 0.28, y - 0.02, label, size=8, ha="center", va="bottom")
    return fig


def lanes_of(jumps: Sequence[tuple[int, int, str]]) -> dict[tuple[int, int, str], int]:
    """Shorter jumps run closer to the boxes, and two that overlap never share a lane."""
    lanes: dict[tuple[int, int, str], int] = {}
    for jump in sorted(jumps, key=lambda edge: abs(edge[1] - edge[0])):
        low, high = sorted(jump[:2])
        taken = {lane for other, lane in lanes.items() if min(other[:2]) < high and low < max(other[:2])}
        lanes[jump] = min(set(range(len(taken) + 1)) - taken)
    return lanes


def plot_trace(trace: Trace) -> Figure:
    """The task, then each operator call with its cost and what it returned."""
    rows = [("task", trace.task.problem, None), *map(trace_row, trace.steps)]
    rows += [("failed", trace.error, RED)] if trace.error else []
    texts = [fitted(text, 6, 8) for _, text, _ in rows]
    tops, heights = stacked(texts, least=0.5)
    fig, ax = canvas(8.5, tops[-1] + heights[-1] + 0.1)
    for (name, _, colour), text, top, height in zip(rows, texts, tops, heights, strict=True):
        box(ax, 0.1, top, 2.2, height, fitted(name, 2.2, 2), colour)
        box(ax, 2.4, top, 6, height, text, None, centred=False)
        if top > tops[0]:
            arrow(ax, [(1.2, top - GAP), (1.2, top)])
    return fig


def trace_row(step: Step) -> tuple[str, str, str | None]:
    calls = f"{len(step.calls)} executor call{'s' * (len(step.calls) != 1)}"
    if not step.line:
        return f"answer extractor\n{calls}", step.result if step.calls else "(passed on unchanged)", None
    return f"{step.operator}, line {step.line}\n{calls}", step.result, operator_colour(step.operator)


def canvas(width: float, height: float) -> tuple[Figure, Any]:
    fig, ax = figure(width, height)
    fig.set_layout_engine("none")
    ax.set(position=(0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    return fig, ax


def stacked(texts: Sequence[str], least: float) -> tuple[list[float], list[float]]:
    """The tops and heights of a column of boxes."""
    heights = [max(least, LINE * (text.count("\n") + 2)) for text in texts]
    return [0.1 + sum(heights[:i]) + GAP * i for i in range(len(heights))], heights


def fitted(text: str, inches: float, most_lines: int) -> str:
    """Text wrapped to a box's width. Of too many lines it keeps the first ones and the last, where answers are."""
    font, lines = FontProperties(size=FONT_SIZE), text.strip().splitlines()
    for columns in range(int(inches * 16), 0, -4):
        wrapped = [plain(part) for line in lines for part in textwrap.wrap(line, columns)]
        if len(wrapped) > most_lines:
            ending = min(2, len(textwrap.wrap(lines[-1], columns)), most_lines - 1)  # a sentence may take two
            first = most_lines - 1 - ending
            wrapped = [*wrapped[:first], f"{wrapped[first][:-2]} …", *wrapped[-ending:]]
        points = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in wrapped]
        if max(points, default=0) < 0.95 * 72 * (inches - 0.3):  # drawn glyphs are a little wider
            break
    return "\n".join(wrapped)


def box(ax: Any, x: float, y: float, w: float, h: float, text: str, colour: str | None, centred: bool = True) -> None:
    fill = to_rgba(colour, 0.3) if colour else "white"
    ax.add_patch(FancyBboxPatch((x, y), w, h, "round,pad=0,rounding_size=0.06", fc=fill, ec=colour or GREY))
    start, align = (x + w / 2, "center") if centred else (x + 0.1, "left")
    ax.text(start, y + h / 2, text, size=FONT_SIZE, ha=align, va="center")


def arrow(ax: Any, points: Sequence[tuple[float, float]]) -> None:
    ax.plot(*zip(*points[:-1], strict=True), color=GREY, linewidth=1)
    ax.annotate("", points[-1], points[-2], arrowprops=dict(arrowstyle="-|>", color=GREY, shrinkA=0, shrinkB=0))
