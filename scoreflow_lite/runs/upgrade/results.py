"""What a finished run of an earlier release did not store, worked out from what it did."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...errors import ScoreFlowError
from ...scoring.live import OWN_GRADER
from ...storage import fingerprint
from ...tasks import Task
from ...tasks.hub import BENCHMARKS
from ...tasks.loading import STARTERS, prepare
from ...workflows.operators import OPERATORS
from ..damage import Damaged, Row, traces_of
from ..folder import Run, read_versioned
from ..seen import LABELS_LINE, keys_of, problem_key, task_hashes, tested_among
from . import sources_of


def readable_traces(run: Run) -> list[Row]:
    """Those that hold their task's text, as version 2 wrote them."""
    with suppress(Damaged):
        return [trace for trace in traces_of(run) if "problem" in trace and "expected" in trace]
    return []


def earlier_hashes(run: Run) -> dict[str, dict[str, str]]:
    """The hashes that a line of results.jsonl now has, by task id."""
    return {trace["task_id"]: task_hashes(trace["problem"], trace["expected"]) for trace in readable_traces(run)}


def earlier_grader(run: Run) -> str:
    """The summary's `grader`. One hash stood for a user's grader and operators together."""
    only_our_operators = set(run.summary["operators"]) <= set(OPERATORS)
    own_grader = any(trace["reason"] == OWN_GRADER for trace in readable_traces(run))
    if not (run.folder / "run.json").exists() or not (only_our_operators or own_grader):
        return ""
    stored: str = read_versioned(run.folder / "run.json")["inputs"]["grader or operators"]
    return "" if stored == fingerprint([]) else stored


def ids_agree(a: Run, b: Run, common: bool) -> bool:
    """Whether an id stands for the same problem in two runs, of which one has nothing but ids."""
    names = ("tasks", "test_tasks", "question")
    if a.settings.values(names) != b.settings.values(names):
        return False
    if not (common or sources_of(a.summary) <= {*STARTERS, *BENCHMARKS}):
        raise ScoreFlowError(
            f"{a.folder} and {b.folder} were scored on different tasks, and one is too old to say whether an "
            "id stands for the same task in both. If the tasks were not edited in between, add --common (common=True)."
        )
    return True


def earlier_form(run: Run) -> dict[str, Any]:
    """The summary's `form`. The traces show a classifier's labels."""
    lines = [LABELS_LINE.search(trace["problem"]) for trace in readable_traces(run)]
    labels = {line[1] if line else "" for line in lines}
    if len(labels) == 1 and (listed := labels.pop()):
        return {"metric": "label", "labels": listed.split(", ")}
    return {"metric": run.summary["settings"].get("metric") or ""}


def earlier_seen(run: Run, tasks: Sequence[Task]) -> set[str]:
    """The summary's `seen`. All of the run's tasks that it did not test on count as seen."""
    if sources_of(run.summary) <= set(STARTERS):  # the set has changed, but no wording has moved into its test split
        return keys_of([task for task in tasks if task.source.lower() in STARTERS and task.split != "test"])
    candidates = [tasks]
    with suppress(ScoreFlowError):
        candidates.insert(0, prepare(run.settings, {})[1])
    for own in candidates:
        tested = tested_among(run, own)
        if tested and len(own) >= len(tested) + run.summary["n_train"] + run.summary["n_validation"]:
            trained = {problem_key(row["problem"]) for row in run.rows("train_tasks")}
            return (keys_of([task for task in own if task.split != "test"]) | trained) - keys_of(tested)
    raise ScoreFlowError(
        f"An earlier release made {run.folder}, and did not store which tasks it learned from. Its tasks "
        f"({run.settings.tasks}) are gone or have changed, so a test might use those. Restore them, or optimize again."
    )
