"""Tables and progress."""

from html.parser import HTMLParser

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


def test_a_log_gets_a_line_a_minute_with_the_time_left(monkeypatch, capfd):
    monkeypatch.delenv("SCOREFLOW_PROGRESS", raising=False)
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    now = [0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    with progress("calls", 90) as step:
        for number in range(100):
            now[0] += 2
            step(10 if number == 0 else 0)
    lines = [line.strip() for line in capfd.readouterr().err.splitlines() if line.strip()]
    assert len(lines) <= 4 and lines[0] == "calls: 30/100, about 02:20 left"
