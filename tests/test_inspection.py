"""`inspect` shows why a task failed, and users' and models' text stays text wherever it is shown."""

import json
import re

import pytest
from scripted_server import Response, ScriptedServer

from scoreflow_lite import Task, evaluate, inspect, optimize
from scoreflow_lite.cli import main
from scoreflow_lite.reports.tables import Table
from scoreflow_lite.workflows import prompts

MARKUP = "</script><b>bold</b> [a](b) \x1b[2J"


@pytest.fixture
def run():
    def reply(messages):
        return f"{MARKUP}\nAnswer: {'4' if messages[-1]['content'].endswith(prompts.DIRECT) else '3 or 4'}"

    tasks = [Task(f"t{n}", "math", f"Task {n}: {MARKUP}", "4") for n in range(6)]
    with ScriptedServer(reply) as server:
        return optimize("fixed", tasks=tasks, base_url=server.url, operators="custom", n_test=1)


def test_the_page_holds_both_sides_as_data(run):
    page = inspect(run)
    text = page.path.read_text(encoding="utf-8")
    [task] = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])["tasks"]
    before, after = (task[side]["runs"][0] for side in ("before", "after"))
    assert task["changed"] and MARKUP in task["problem"] and MARKUP in after["steps"][0]["calls"][0]["text"]
    assert (task["expected"], before["found"], after["found"]) == ("4", None, "4") and "several" in before["reason"]
    assert "<b>" not in text + page._repr_html_() and "innerHTML" not in text and not re.search("https?://", text)


def test_one_task_prints_without_steering_the_terminal(run, capsys):
    assert main(["inspect", str(run.folder), run.results[0]["task_id"]]) == 0
    shown = capsys.readouterr().out
    assert "Before optimizing: score 0.000" in shown and "it gives several answers" in shown and "custom asked" in shown
    assert "\x1b" not in shown and "\\x1b[2J" in shown
    assert main(["inspect", str(run.folder), "absent\x1b"]) == 1 and "\x1b" not in capsys.readouterr().err


def test_a_cut_reply_and_missing_traces_are_explained(capsys):
    choice = {"message": {"content": "Let me see"}, "finish_reason": "length"}
    with ScriptedServer(lambda messages: Response(200, {"choices": [choice]})) as server:
        run = evaluate("cot", tasks=[Task("t", "math", "Twice 2?", "4")], base_url=server.url, reply_tokens=50)
    assert main(["inspect", str(run.folder), "t"]) == 0
    assert "The reply was cut at reply_tokens:\n    Let me see" in capsys.readouterr().out
    assert "has no traces" not in inspect(run).path.read_text(encoding="utf-8")
    (run.folder / "traces.jsonl").unlink()
    assert main(["inspect", str(run.folder), "t"]) == 0
    assert "has no traces" in capsys.readouterr().out and "has no traces" in inspect(run).path.read_text("utf-8")


def test_the_page_goes_where_out_says_and_replaces_no_file_of_yours(run, tmp_path, capsys):
    (tmp_path / "mine.html").write_text("mine")
    for out, written in [("new.html", "new.html"), ("pages", "pages/inspect.html"), ("mine.html", "mine-2.html")]:
        assert main(["inspect", str(run.folder), "--out", str(tmp_path / out)]) == 0
        assert written in capsys.readouterr().out and "Inspect a run" in (tmp_path / written).read_text("utf-8")
    assert (tmp_path / "mine.html").read_text() == "mine" and not (run.folder / "inspect.html").exists()


def test_the_page_says_why_the_side_before_is_empty(run):
    assert "no start_traces" not in inspect(run).path.read_text("utf-8")
    (run.folder / "start_traces.jsonl").unlink()
    assert "no start_traces" in inspect(run).path.read_text("utf-8")


def test_a_tables_cells_stay_text():
    table = Table([{"text": text} for text in (MARKUP, "*a* `b` a\\|b", "=1+1", "-0.5", "snake_case 2 * 3")])
    assert [line.strip("| ") for line in repr(table).splitlines()[2:]] == [
        "\\</script>\\<b>bold\\</b> [a]\\(b) \\x1b[2J",
        "\\*a\\* \\`b\\` a\\\\\\|b",
        "=1+1",
        "-0.5",
        "snake_case 2 * 3",
    ]
    assert table.csv().splitlines()[3:5] == ["'=1+1", "-0.5"]
