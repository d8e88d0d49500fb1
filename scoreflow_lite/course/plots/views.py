"""Text and tables as HTML, which can be unfolded and copied.

GitHub drops every style, so a colour only repeats what a tag or a word says. Colours are see-through, for dark themes.
"""

import base64
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from ...progress import printable
from ...reports.tables import NO_MATHS

SEPARATORS = {"div": "\n", "details": "\n", "ul": "\n", "li": "\n", "table": "\n", "tr": " | "}  # in the plain text
PRE = "white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;margin:2px 0;padding:0;background:none"


@dataclass(frozen=True, repr=False)
class View:
    """A notebook shows `html`, and a terminal `text`."""

    html: str
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f'<div class="{NO_MATHS}" style="overflow-x:auto;width:100%">{self.html}</div>'


def tag(name: str, *parts: View | str, **attributes: object) -> View:
    """An element. A part that is a string is anyone's text, and is escaped."""
    views = [part if isinstance(part, View) else View(escape(printable(part)), printable(part)) for part in parts]
    opening = name + "".join(f' {key}="{escape(str(value))}"' for key, value in attributes.items())
    text = SEPARATORS.get(name, "").join(view.text for view in views if view.text)
    return View(f"<{opening}>{''.join(view.html for view in views)}</{name}>", text)


def image(data: bytes, form: str, description: str) -> View:
    source = f"data:image/{form};base64,{base64.b64encode(data).decode()}"
    return View(f'<img src="{source}" alt="{escape(description)}" style="max-width:100%;height:auto">', description)


def tint(colour: str, strength: float = 0.25) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"background-color:rgba({red},{green},{blue},{strength:.2f})"


def pre(*parts: View | str) -> View:
    return tag("pre", *parts, style=PRE)


def fold(title: str, *parts: View | str, text: str = "") -> View:
    """The plain text has `text` in place of all that is folded."""
    return View(tag("details", tag("summary", title, style="cursor:pointer"), *parts).html, text)


def card(title: str, colour: str, *parts: View | str) -> View:
    style = f"border-left:4px solid {colour};{tint(colour, 0.08)};margin:6px 0;padding:4px 8px;text-align:left"
    return tag("div", tag("b", title), *parts, style=style)


def side_by_side(*columns: View) -> View:
    """On a narrow screen they stand one below another."""
    flexible = (tag("div", column, style="flex:1 1 18em;min-width:0;margin-right:8px") for column in columns)
    return tag("div", *flexible, style="display:flex;flex-wrap:wrap")


def cell(*parts: View | str, style: str = "", marked: bool = False) -> View:
    shown = [View(tag("b", *parts).html, f"[{tag('b', *parts).text}]")] if marked else parts
    frame = "2px solid" if marked else "1px solid rgba(128,128,128,0.3)"
    return tag("td", *shown, style=f"text-align:center;vertical-align:top;padding:4px 6px;border:{frame};{style}")


def grid(title: str, columns: Sequence[str], rows: Mapping[str, Sequence[View]]) -> View:
    """A table of `cell`s, whose rows and columns have names. The first of `columns` stands over the rows' names."""
    head = tag("tr", *(tag("th", name, style="text-align:center") for name in columns))
    body = (tag("tr", tag("th", name, style="vertical-align:top"), *cells) for name, cells in rows.items())
    return tag("div", tag("p", title), tag("table", head, *body, style="margin-left:0;table-layout:auto"))


def slider(draw: Callable[[Any], Any], name: str, values: Sequence[float], start: float) -> View:
    """A slider over `draw(value)`, which gives a figure or a view. Where scripts do not run, it shows that of `start`.

    Every frame is drawn now, so the slider needs no kernel, and it moves in the lesson's HTML page too.
    """
    values, frames = sorted({*values, start}), []
    for value in values:
        drawn, label = draw(value), f"{name} = {value:g}"
        shown = drawn if isinstance(drawn, View) else image(drawn._repr_png_(), "png", f"The figure at {label}")
        frames.append(tag("div", tag("p", tag("b", label)), shown))
    still, stored = values.index(start), escape(json.dumps([frame.html for frame in frames]))
    handle = (
        f'<input type="range" min="0" max="{len(values) - 1}" value="{still}" aria-label="{escape(name)}" '
        f'data-frames="{stored}" style="width:20em;max-width:90%" data-lm-suppress-shortcuts="" '  # for arrow keys
        'oninput="this.nextElementSibling.innerHTML = JSON.parse(this.dataset.frames)[this.value]">'
    )
    return tag("div", View(handle, ""), frames[still])
