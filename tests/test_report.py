"""Tables and progress."""

import itertools
from html.parser import HTMLParser
from types import SimpleNamespace

from scoreflow_lite import progress as progress_module
from scoreflow_lite.progress import progress
from scoreflow_lite.reports.tables import Table


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, text):
        self.texts.append(text)


def test_text_stays_text_in_html():
    text = '</td><script>alert("x")</script> costs $5 & $6'
    page = Page(Table([{"<b>name</b>": text}])._repr_html_())
    assert page.texts == ["<b>name</b>", text]
    assert set(page.tags) == {"table", "thead", "tbody", "tr", "th", "td"}
    assert "mathjax_ignore" in page.tags["table"]["class"]


def test_a_cell_cannot_break_a_printed_row():
    table = Table([{"a": "x|y\nz", 3: 0.5}, {3: 12000, "cost": None}])
    assert repr(table).splitlines() == [
        "| a      | 3      | cost    |",
        "| ------ | ------ | ------- |",
        "| x\\|y z | 0.500  |         |",
        "|        | 12,000 | unknown |",
    ]


def count_to_100(monkeypatch):
    """Each step takes two seconds of a made-up clock."""
    monkeypatch.setattr(progress_module, "time", SimpleNamespace(monotonic=itertools.count(0, 2).__next__))
    with progress("calls", 100) as step:
        for _ in range(100):
            step()


def test_a_log_gets_a_line_a_minute_with_the_time_left(monkeypatch, capsys):
    monkeypatch.delenv("SCOREFLOW_PROGRESS", raising=False)
    monkeypatch.setattr(progress_module, "in_notebook", lambda: False)
    count_to_100(monkeypatch)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 3 and lines[0] == "  calls: 31/100, about 02:18 left"
