"""Lessons as HTML pages that need no network, with a page for each file that they link to, and an index."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import jinja2
import mistune
from bs4 import BeautifulSoup
from latex2mathml.converter import convert
from nbconvert.filters import Highlight2HTML, strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat.v4 import new_code_cell, new_raw_cell

from .. import storage
from .notebooks import TEMPLATES, lessons_folder, read_lesson, without_solutions

ENTRY = re.compile(r'<title>([^<]*)</title>.*?id="caption">([^<]+)<', re.DOTALL)


class WithMathML(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return f'<span class="formula">{self.inline_math(body, "block")}</span>'

    def inline_math(self, body: str, display: str = "inline") -> str:
        mathml = convert(body.replace(r"\arg", r"\operatorname{arg}"), display=display).replace("\\_", "_")
        return re.sub("<mi>(?=log|ln|exp)", '<mi class="function">', mathml)


def markdown(source: str, attachments: Any = None) -> str:
    return MarkdownWithMath(WithMathML(escape=False, attachments=attachments, exclude_anchor_links=True)).render(source)


PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True)
PAGES.filters.update(markdown=markdown, highlight=Highlight2HTML("ipython3"), strip_ansi=strip_ansi)


def write_pages(cells: list[Any], source: Path, folder: Path, caption: str) -> None:
    """Write a lesson's page, those that it leads to, and the index, which lists each page that has a caption."""
    write_page(cells, source, folder, caption, set())
    found = {each.name: ENTRY.search(each.read_text("utf-8", "replace")) for each in sorted(folder.glob("*.html"))}
    index = PAGES.get_template("index.html.j2").render(entries={name: each for name, each in found.items() if each})
    storage.write_bytes(folder / "index.html", index.encode())


def write_page(cells: list[Any], source: Path, folder: Path, caption: str, seen: set[Path]) -> None:
    seen.add(source.resolve())
    page = BeautifulSoup(PAGES.get_template("page.html.j2").render(cells=cells, caption=caption), "html.parser")
    page.select("title")[0].string = page.h1.get_text() if page.h1 else source.stem
    for heading in page.select("h1, h2, h3, h4"):
        heading["id"] = anchor(heading.get_text())
    for link in page.select("main a[href], main img[src]"):
        address = urlsplit(str(link[attribute := "href" if link.name == "a" else "src"]))
        if not (address.scheme or address.netloc):
            places = [home / unquote(address.path or source.name) for home in (source.parent, lessons_folder())]
            if target := next((place for place in places if place.is_file()), None):
                link[attribute] = quote(page_of(target)) + f"#{anchor(address.fragment)}" * bool(address.fragment)
                if target.resolve() not in seen:
                    write_linked(target, folder, seen)
            else:
                link.unwrap()  # such as the README, which an installed package does not have
    storage.write_bytes(folder / page_of(source), page.encode())


def write_linked(source: Path, folder: Path, seen: set[Path]) -> None:
    if source.suffix == ".md":  # in the docs, a dollar sign is money and opens no formula
        write_page([new_raw_cell(mistune.html(source.read_text("utf-8")))], source, folder, "", seen)
    elif source.suffix == ".py":
        write_page([new_code_cell(source.read_text("utf-8"))], source, folder, "", seen)
    elif source.suffix != ".ipynb":
        storage.write_bytes(folder / source.name, source.read_bytes())
    elif not (folder / page_of(source)).exists():
        write_page(without_solutions(read_lesson(source)).cells, source, folder, "Not run yet.", seen)


def page_of(source: Path) -> str:
    return f"{source.stem}.html" if source.suffix in (".ipynb", ".md", ".py") else source.name


def anchor(heading: str) -> str:
    """As GitHub names a heading."""
    return re.sub(r"[^\w-]", "", unquote(heading).lower().replace(" ", "-"))
