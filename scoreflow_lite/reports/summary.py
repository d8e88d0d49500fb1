"""A run in a few lines."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..progress import printable
from ..runs.folder import Run
from ..stats import verdict
from .tables import dollars, shown, with_interval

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
