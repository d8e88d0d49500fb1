"""One run, told: in a few lines, as a page that shows why each task got its grade, or as text for one task."""

import html
import json
import os
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..progress import printable
from ..runs.folder import Run, open_run
from ..stats import verdict
from .tables import dollars, shown, with_interval

TEMPLATE = Path(__file__).with_name("inspect_page.html")
CUT = "cut at reply_tokens"
NOT_STORED = "(this run did not store it)"
REPLAYED = "This run replayed the score table, which holds grades but no prompts or replies."
NO_TRACES = (
    "This folder has no traces.jsonl, so only scores and workflows can be shown. Traces hold task text, and our "
    "recorded runs come without them. Run the method yourself to see every call."
)
NO_START = "This folder has no start_traces.jsonl, so the side before optimizing has only its score and workflow."
MOST_KINDS = 12


def describe_run(run: Run) -> str:
    lines = [*summary_lines(run), f"folder: {run.folder.as_posix()}"]
    if "workflow" in run.summary and "start_score" in run.summary:
        lines += ["", "The workflow that won:", run.summary["workflow"]]
    return printable("\n".join(lines))


def summary_lines(run: Run) -> list[str]:
    s: Mapping[str, Any] = run.summary
    name = s["method"] + (" (replay of the score table)" if run.settings.score_table else "")
    lines = [f"{name}: score {with_interval(s['score'], s['interval'])} on {s['n_tasks']} tasks (95% interval)"]
    lines += kind_lines(run)
    if "start_score" in s:
        gain = with_interval(s["score"] - s["start_score"], s["gain_interval"], signed=True)
        lines.append(f"before optimizing {s['start_score']:.3f}; paired gain {gain}: {verdict(s['gain_interval'])}")
    if "priced_score" in s:
        lines.append(f"priced score {s['priced_score']:.3f}, at {run.settings.token_price:g}; those above are plain")
    if "updates" in s:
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
        "programs failed": s["failed_programs"],
        f"replies were cut at reply_tokens = {run.settings.reply_tokens}": s["cut_replies"],
        "replies were empty": s["empty_replies"],
        "duplicate tasks were dropped": s.get("duplicates_dropped"),
    }
    remarks = [f"{n} {what}" for what, n in counts.items() if n] + [f"{what} ({n})" for what, n in s["notes"].items()]
    lines += ["; ".join(remarks)] if remarks else []
    errors = Counter(row["error"] for row in run.results if row["error"])
    return lines + [f"commonest failure: {error}" for error, _ in errors.most_common(1)]


def kind_lines(run: Run) -> list[str]:
    lines = [
        f"  {' '.join(kind.split())}: {with_interval(part['score'], part['interval'])} on {part['n_tasks']} tasks"
        for kind, part in run.summary["by_source"].items()
    ]
    rest = f"  and {len(lines) - MOST_KINDS} more kinds, in summary.json"
    return [*lines[:MOST_KINDS], rest] if len(lines) > MOST_KINDS + 1 else lines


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
