"""Tables for a terminal, a notebook and a spreadsheet, in which users' text stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from ..progress import printable

WIDTH = 100  # of a terminal
NAME_WIDTH = 25  # what a table of costs leaves for the method
NO_MATHS = "tex2jax_ignore mathjax_ignore"  # keeps MathJax from reading a task's dollar signs as mathematics


@dataclass(frozen=True, repr=False)
class Table:
    """Rows with the same keys. It prints as Markdown, and a notebook shows it as HTML."""

    rows: Sequence[dict[str, Any]]
    markdown: bool = False  # the cells are Markdown already, and not anyone's text

    def cells(self, show: Callable[[Any], str]) -> list[list[str]]:
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        return [list(map(str, names)), *([show(row.get(name, "")) for name in names] for row in self.rows)]

    def __repr__(self) -> str:
        cells = [[printable(" ".join(cell.split())) for cell in row] for row in self.cells(shown)]
        cells = [[(cell if self.markdown else as_markdown(cell)).replace("|", "\\|") for cell in row] for row in cells]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)

    def csv(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([list(map(as_cell, row)) for row in self.cells(str)])
        return text.getvalue()

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            style = "text-align:left;vertical-align:top;white-space:pre-wrap"
            return "<tr>" + "".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for cell in row) + "</tr>"

        head, *body = self.cells(shown)
        rows = "".join(line("td", row) for row in body)
        return f'<table class="{NO_MATHS}"><thead>{line("th", head)}</thead><tbody>{rows}</tbody></table>'


@dataclass(frozen=True, repr=False)
class Report(Table):
    """A table of methods that shows itself in parts, with notes below. `rows` and `csv()` stay whole."""

    notes: Sequence[str] = ()

    def parts(self) -> list[Table]:
        """The columns that are not all empty or zero, as a table of scores and tables of costs."""
        names = [name for name in self.rows[0] if any(str(row[name]).strip("$0.") for row in self.rows)]
        names = [name for name in names if name != "tasks"]  # a note gives their number
        keys = [name for name in names if name in ("method", "seed")]
        blocks = [names[: 1 + names.index("verdict" if "verdict" in names else "test score")]]
        for name in names[len(blocks[0]) :]:
            if len(blocks) == 1 or len(" | ".join([*blocks[-1], name])) > WIDTH - NAME_WIDTH:
                blocks.append(list(keys))
            blocks[-1].append(name)
        return [Table([{name: row[name] for name in block} for row in self.rows]) for block in blocks]

    def __repr__(self) -> str:
        lines = [textwrap.fill(printable(note), WIDTH, subsequent_indent="  ") for note in self.notes]
        return "\n\n".join([*map(repr, self.parts()), "\n".join(lines)]).rstrip()

    def _repr_html_(self) -> str:
        paragraphs = [f'<p class="{NO_MATHS}">{escape(note)}</p>' for note in self.notes]
        return "".join([table._repr_html_() for table in self.parts()] + paragraphs)


def as_markdown(text: str) -> str:
    """Escapes what Markdown would take for a tag, a link, code, emphasis or mathematics."""
    text = re.sub(r"\\(?=[^\w\s])|<(?=[a-zA-Z/!?])|&(?=#?\w+;)|(?<=\])\(", r"\\\g<0>", text)
    for mark in ("`", r"\$", "~", r"\*(?=\S)|(?<=\S)\*", r"(?<![^\W_])_|_(?![^\W_])"):
        if len(re.findall(mark, text)) > 1:
            text = re.sub(mark, r"\\\g<0>", text)
    return text


def as_cell(text: str) -> str:
    """A spreadsheet would run text that opens like a formula."""
    text = printable(text)
    return f"'{text}" if re.match(r"\s*[-+=@]", text) and not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text) else text


def shown(value: Any) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if type(value) is int else str(value)


def with_interval(value: float, bounds: Sequence[float], signed: bool = False) -> str:
    form = "+.3f" if signed else ".3f"
    return f"{value:{form}} [{bounds[0]:{form}}, {bounds[1]:{form}}]"


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.4f}"
