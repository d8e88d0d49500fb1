"""Each executed lesson as an HTML page, and an index of all the pages in its folder."""

import html
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .. import storage

# nbconvert's own template, without the scripts that no lesson needs. MathJax stays, for the formulas.
LESSON = """
{% extends "lab/index.html.j2" %}
{% block html_head_js %}{% endblock %}
{% block html_head_js_mermaidjs %}{% endblock %}
{% block html_head_css %}
<style>main { max-width: 64rem; margin: auto } nav { font: 14px system-ui, sans-serif; padding: 1rem }
nav a { text-decoration: underline }</style>
{% endblock %}
{% block body_header %}{{ super() }}
<nav><a href="index.html">All lessons</a> ·
<span class="tex2jax_ignore" id="caption">{{ resources.caption }}</span></nav>
{% endblock %}
"""
SHOWN = ["text/html", "image/png", "image/jpeg", "image/svg+xml", "text/markdown", "text/latex", "text/plain"]
INDEX = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>ScoreFlow: your lessons</title>
<style>body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }}
li {{ margin: .75rem 0 }}</style>
<h1>ScoreFlow: your lessons</h1>
<ul>
{}
</ul></html>
"""
ENTRY = re.compile(r'<title>([^<]*)</title>.*?id="caption">([^<]*)<', re.DOTALL)


def write_page(notebook: Any, path: Path, caption: str) -> None:
    """Write a lesson's page, and renew the index beside it."""
    from nbconvert import HTMLExporter

    notebook.metadata.pop("widgets", None)  # progress bars, which would each load a script
    notebook.metadata["title"] = lesson_title(notebook) or path.stem
    exporter = HTMLExporter(raw_template=LESSON, config={"NbConvertBase": {"display_data_priority": SHOWN}})
    page, _ = exporter.from_notebook_node(notebook, {"caption": html.escape(caption)})
    storage.write_bytes(path, page.encode())
    write_index(path.parent)


def lesson_title(notebook: Any) -> str:
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return match[1] if (match := re.search(r"^# (.+)", text, re.MULTILINE)) else ""


def write_index(folder: Path) -> None:
    """The entries are read from the pages, so a lesson from an earlier run stays listed, with that run's settings."""
    entries = []
    for page in sorted(folder.glob("*.html")):
        if found := ENTRY.search(page.read_text(encoding="utf-8", errors="replace")):
            title, caption = found.groups()  # these are HTML already
            entries.append(f'<li><a href="{quote(page.name)}">{title}</a><br><small>{caption}</small></li>')
    storage.write_bytes(folder / "index.html", INDEX.format("\n".join(entries)).encode())
