"""Tables, and a run in a few lines."""

import csv
import io
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from ..progress import printable
from ..runs.damage import results_of
from ..runs.folder import Run
from ..runs.upgrade import fate_of_cut_replies
from ..stats import verdict
from ..tasks.loading import STARTERS

WIDTH = 100  # of a terminal
LONGEST_NAME = 19  # what the widest table of scores leaves for a method
MOST_KINDS = 12
NO_MATHS = "tex2jax_ignore mathjax_ignore"  # keeps MathJax from reading a task's dollar signs as mathematics


@dataclass(frozen=True, repr=False)
class Table:
    """Rows with the same keys. It prints as Markdown, and a notebook shows it as HTML."""

    rows: Sequence[dict[str, Any]]
    markdown: bool = False  # the cells are Markdown already, and not anyone's text

    def cells(self, show: Callable[[Any], str] | None = None) -> list[list[str]]:
        show = show or shown
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        return [list(map(str, names)), *([show(row.get(name, "")) for name in names] for row in self.rows)]

    def __repr__(self) -> str:
        cells = [[printable(" ".join(cell.split())) for cell in row] for row in self.cells()]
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

        head, *body = self.cells()
        rows = "".join(line("td", row) for row in body)
        return f'<table class="{NO_MATHS}"><thead>{line("th", head)}</thead><tbody>{rows}</tbody></table>'


@dataclass(frozen=True, repr=False)
class Report(Table):
    """A table of methods that shows itself within `WIDTH`, with notes below. `rows` and `csv()` stay whole."""

    notes: Sequence[str] = ()
    hidden: Sequence[str] = ()  # columns that the notes stand for

    def parts(self) -> tuple[list[Table], list[str]]:
        """The columns that are not all empty or zero, in as many tables as they need, and the notes."""
        names = [name for name in self.rows[0] if any(str(row[name]).strip("$0.") for row in self.rows)]
        names = [name for name in names if name not in self.hidden]
        keys = [name for name in names if name in ("method", "seed")]
        main = names[: 1 + names.index("verdict" if "verdict" in names else "test score")]
        rows, notes = list(self.rows), list(self.notes)

        def table(columns: list[str]) -> Table:
            return Table([{name: row[name] for name in columns} for row in rows])

        def fit(columns: list[str]) -> bool:
            return len(repr(table(columns)).partition("\n")[0]) <= WIDTH

        if not fit(main):
            long = dict.fromkeys(row["method"] for row in rows if len(row["method"]) > LONGEST_NAME)
            short = {
                label: f"{label.split()[0].rstrip(',')[: LONGEST_NAME - 4]} #{n}" for n, label in enumerate(long, 1)
            }
            rows = [row | {"method": short.get(row["method"], row["method"])} for row in rows]
            notes = [f"{name} is {label}." for label, name in short.items()] + notes
        blocks = [names if fit(names) else main]
        for name in names[len(blocks[0]) :]:
            if len(blocks) > 1 and fit([*blocks[-1], name]):
                blocks[-1].append(name)
            else:
                blocks.append([*keys, name])
        return list(map(table, blocks)), notes

    def __repr__(self) -> str:
        tables, notes = self.parts()
        lines = [textwrap.fill(printable(note), WIDTH, subsequent_indent="  ") for note in notes]
        return "\n\n".join([*map(repr, tables), "\n".join(lines)]).rstrip()

    def _repr_html_(self) -> str:
        tables, notes = self.parts()
        paragraphs = [f'<p class="{NO_MATHS}">{escape(note)}</p>' for note in notes]
        return "".join([table._repr_html_() for table in tables] + paragraphs)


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


def what_cut_means(run: Run) -> str:
    return f"cut at reply_tokens = {run.summary['settings']['reply_tokens']}, and {fate_of_cut_replies(run.summary)}"


def describe_run(run: Run) -> str:
    lines = [*summary_lines(run), f"folder: {run.folder.as_posix()}"]
    if "workflow" in run.summary and "start_score" in run.summary:
        lines += ["", "The workflow that won:", run.summary["workflow"]]
    return printable("\n".join(lines))


def kind_lines(run: Run) -> list[str]:
    kinds = run.summary.get("by_source", {})
    if kinds and run.summary["settings"]["tasks"].lower() in STARTERS:  # a kind has too few wordings for an interval
        return ["  " + ", ".join(f"{kind} {part['score']:.2f}" for kind, part in kinds.items())]
    lines = [
        f"  {' '.join(kind.split())}: {with_interval(part['score'], part['interval'])} on {part['n_tasks']} tasks"
        for kind, part in kinds.items()
    ]
    rest = f"  and {len(lines) - MOST_KINDS} more kinds, in summary.json"
    return [*lines[:MOST_KINDS], rest] if len(lines) > MOST_KINDS + 1 else lines


def summary_lines(run: Run) -> list[str]:
    s = run.summary
    name = s["method"] + (" (replay of the score table)" if s["settings"].get("score_table") else "")
    lines = [f"{name}: score {with_interval(s['score'], s['interval'])} on {s['n_tasks']} tasks (95% interval)"]
    lines += kind_lines(run)
    if "start_score" in s:
        gain = with_interval(s["score"] - s["start_score"], s["gain_interval"], signed=True)
        lines.append(f"before optimizing {s['start_score']:.3f}; paired gain {gain}: {verdict(s['gain_interval'])}")
    if "best_iteration" in s:
        lines.append(f"{s['updates']} updates; iteration {s['best_iteration']} was best on validation; {s['stopped']}")
    if room := s.get("room"):
        gain = with_interval(room["per_task"] - room["fixed"], room["interval"], signed=True)
        lines.append(f"room for choosing per task, over the best fixed workflow on the training tasks: {gain}")
    spent = (
        f"{s['executor_calls']:,} calls sent of {s['operator_calls']:,} asked for; tokens {shown(s['tokens'])}; "
        f"cost {dollars(s['dollars'])}; {s['seconds']:.0f} s"
    )
    lines.append(f"0 calls sent now; when it ran: {spent}" if run.reused else spent)
    counts = {
        "workflows failed": s["failed"],
        "programs failed": s.get("failed_programs"),
        f"replies were {what_cut_means(run)}": s["cut_replies"],
        "replies were empty": s.get("empty_replies"),
        "duplicate tasks were dropped": s.get("duplicates_dropped"),
    }
    remarks = [f"{n} {what}" for what, n in counts.items() if n] + [f"{what} ({n})" for what, n in s["notes"].items()]
    lines += ["; ".join(remarks)] if remarks else []
    errors = Counter(row["error"] for row in results_of(run) if row["error"])
    return lines + [f"commonest failure: {error}" for error, _ in errors.most_common(1)]
