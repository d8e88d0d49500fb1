"""Why each task of a run got its grade: as one self-contained page, or for one task as text."""

import html
import json
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..progress import printable
from ..runs.folder import Run, open_run
from .summary import summary_lines

TEMPLATE = Path(__file__).with_name("inspect_page.html")
CUT = "cut at reply_tokens"
NOT_STORED = "(this run did not store it)"
REPLAYED = "This run replayed the score table, which holds grades but no prompts or replies."
NO_TRACES = (
    "This folder has no traces.jsonl, so only scores and workflows can be shown. Traces hold task text, and our "
    "recorded runs come without them. Run the method yourself to see every call."
)
NO_START = "This folder has no start_traces.jsonl, so the side before optimizing has only its score and workflow."


@dataclass(frozen=True)
class Page:
    """A notebook shows it in a frame."""

    path: Path

    def _repr_html_(self) -> str:
        page = html.escape(self.path.read_text(encoding="utf-8"))
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:40rem;border:0" srcdoc="{page}"></iframe>'


def inspect(run: Run | str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Page:
    """Write inspect.html into the run's folder, or to `out`: an .html file, or a folder for it."""
    run = run if isinstance(run, Run) else open_run(run)
    tasks, notice = tasks_in(run)
    summary = printable("\n".join(summary_lines(run)))
    data = {"summary": summary, "notice": notice, "cut": CUT, "tasks": tasks}
    # The page shows all of this as text. Without a "<", none of it can end the element that holds it.
    embedded = json.dumps(data).replace("<", "\\u003c")
    page = TEMPLATE.read_text(encoding="utf-8").replace("DATA_GOES_HERE", embedded)
    path = Path(os.path.expanduser(out or run.folder))
    with storage.unedited(path if path.suffix in (".html", ".htm") else path / "inspect.html") as path:
        storage.write_bytes(path, page.encode())
    return Page(path)


def tasks_in(run: Run) -> tuple[list[dict[str, Any]], str]:
    """The tasks, and why any traces are missing."""
    after: dict[str, Any] = {row["task_id"]: row | {"runs": []} for row in run.results}
    before: dict[str, Any] = {row["task_id"]: row | {"runs": []} for row in run.rows("start_results")}
    notice = NO_START if before and not run.file("start_traces").exists() else ""
    notice = REPLAYED if run.settings.score_table else notice if run.file("traces").exists() else NO_TRACES
    for name, outcomes in (("traces", after), ("start_traces", before)):
        try:
            for trace in run.rows(name):
                outcomes[trace["task_id"]]["runs"].append(trace)
        except ScoreFlowError as error:  # the scores can still be shown; a page names no folder of its maker's
            notice = str(error).removeprefix(f"{run.folder}{os.sep}")
    tasks = []
    for task_id, outcome in after.items():
        first = outcome["runs"][0] if outcome["runs"] else {}
        start = before.get(task_id)
        task = {"id": task_id, "kind": outcome["kind"], "after": outcome, "before": start}
        task |= {name: first.get(name, NOT_STORED) for name in ("problem", "expected")}
        tasks.append(task | {"changed": start is not None and start["workflow"] != outcome["workflow"]})
    return tasks, notice


def describe_task(run: Run, task_id: str) -> str:
    found, notice = tasks_in(run)
    tasks = {task["id"]: task for task in found}
    if task_id not in tasks:
        raise ScoreFlowError(f"{run.folder} scored no task '{task_id}'. Its first is '{next(iter(tasks))}'.")
    task = tasks[task_id]
    lines = [f"{task['id']} ({task['kind']})", part("Task", task["problem"]), part("Expected", task["expected"])]
    titles = {"before": "Before optimizing", "after": "After optimizing" if task["before"] else "Result"}
    for side, title in titles.items():
        if outcome := task[side]:
            lines += [f"\n== {title}: score {outcome['score']:.3f} ==", part("Workflow", outcome["workflow"])]
            lines += [line for trace in outcome["runs"] for line in describe_trace(trace)]
            if outcome["error"] and not outcome["runs"]:
                lines.append(part("The workflow failed", outcome["error"]))
    return printable("\n".join([*lines, notice]).rstrip())


def describe_trace(trace: dict[str, Any]) -> list[str]:
    lines = [f"-- run {trace['repeat'] + 1} --"]
    for step in trace["steps"]:
        for call in step["calls"]:
            lines.append(part(f"{step['operator']} asked", call["prompt"]))
            lines.append(part(f"The reply was {CUT}" if call["cut"] else "The reply", call["text"]))
        if step["operator"] != "extract":
            lines.append(part(f"{step['operator']} returned", "\n".join([*step["notes"], step["result"]])))
    found = trace.get("found", NOT_STORED) or "(none)"
    return [*lines, part("Answer found", found), part("Reason", trace.get("reason") or trace["error"] or NOT_STORED)]


def part(title: str, text: str) -> str:
    return f"{title}:\n{textwrap.indent(text, '    ')}"
