"""One self-contained HTML page of the lessons' figures and results."""

import base64
import html
import re
from collections.abc import Mapping
from typing import Any

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 60rem; margin: 2rem auto;
       padding: 0 1rem }
h2 { border-top: 1px solid #ccc; margin-top: 2.5rem; padding-top: 1rem }
img { display: block; max-width: 100%; margin: 1rem 0 }
pre { background: #f5f5f5; padding: .75rem; overflow-x: auto }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { border-bottom: 1px solid #ddd; padding: .25rem .75rem; text-align: left }
"""
LAYOUT_TAG = re.compile(r"<(/?(?:table|caption|thead|tbody|tr|th|td|div|p|pre|code|b|i|br|ul|ol|li))(?:\s[^>]*)?/?>")


def render_page(notebooks: Mapping[str, Any], caption: str) -> str:
    """Every figure, and every output of the cells tagged `result`, of executed notebooks keyed by name."""
    links, sections = [], []
    for name, notebook in notebooks.items():
        anchor, title = html.escape(name), html.escape(lesson_title(notebook) or name)
        links.append(f'<li><a href="#{anchor}">{title}</a></li>')
        sections.append(f'<h2 id="{anchor}">{title}</h2><p>The whole lesson is in {anchor}.ipynb.</p>')
        for cell in notebook["cells"]:
            is_result = "result" in cell["metadata"].get("tags", [])
            sections += [figure(output) or (result(output) if is_result else "") for output in cell.get("outputs", [])]
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>ScoreFlow course</title><style>{STYLE}</style>'
    top = f"<h1>ScoreFlow: your results</h1><p>{html.escape(caption)}</p><ul>{''.join(links)}</ul>"
    return "\n".join([head, top, *filter(None, sections), "</html>\n"])


def lesson_title(notebook: Any) -> str:
    text = "\n".join(cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "markdown")
    return match[1] if (match := re.search(r"^# (.+)", text, re.MULTILINE)) else ""


def figure(output: Any) -> str:
    """An <img>, even for SVG: scripts inside one do not run."""
    data = output.get("data", {})
    for kind in ("image/png", "image/jpeg", "image/svg+xml"):
        if kind in data:
            encoded = base64.b64encode(data[kind].encode()).decode() if "svg" in kind else "".join(data[kind].split())
            return f'<img alt="A figure of the lesson" src="data:{kind};base64,{html.escape(encoded)}">'
    return ""


def result(output: Any) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return layout_only(data["text/html"])
    text = output["text"] if output.get("name") == "stdout" else data.get("text/markdown") or data.get("text/plain")
    return f"<pre>{html.escape(text)}</pre>" if text else ""


def layout_only(markup: str) -> str:
    """Keep tables and paragraphs, without their attributes. Every other tag becomes text."""
    parts = LAYOUT_TAG.split(re.sub(r"<style\b.*?</style>|</?span\b[^>]*>", "", markup, flags=re.DOTALL))
    return "".join(f"<{part}>" if index % 2 else html.escape(html.unescape(part)) for index, part in enumerate(parts))
