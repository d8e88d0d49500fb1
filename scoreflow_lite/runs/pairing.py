"""Which tasks two runs share, and whether they were graded alike on them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..errors import ScoreFlowError
from ..scoring.live import OWN_GRADER
from ..storage import fingerprint
from ..tasks.hub import BENCHMARKS
from ..tasks.loading import STARTERS
from ..workflows.operators import OPERATORS
from .damage import Damaged, Row, results_of, traces_of
from .folder import Run, read_versioned


def task_hashes(problem: str, expected: str) -> dict[str, str]:
    """They tell a task from another of the same id, and hold none of its text."""
    return {"problem_hash": fingerprint(problem), "key_hash": fingerprint([problem, expected])}


@dataclass(frozen=True)
class Graded:
    """A run's results by task id, and what they were graded by."""

    run: Run
    results: dict[str, Row]
    grader: str  # a hash of the user's own; empty for ours

    @property
    def version(self) -> int:
        return int(self.run.summary.get("results_version", 1))


def graded(run: Run) -> Graded:
    results = {row["task_id"]: row | {"seed": run.settings.seed} for row in results_of(run)}
    if "grader" in run.summary:
        return Graded(run, results, run.summary["grader"])
    # Earlier releases stored no hashes of tasks, and one hash for a user's grader and operators together.
    traces, grader = [], ""
    with suppress(Damaged):
        traces = [trace for trace in traces_of(run) if "problem" in trace and "expected" in trace]
    for trace in traces:
        results[trace["task_id"]] |= task_hashes(trace["problem"], trace["expected"])
    own_operators = set(run.summary["operators"]) - set(OPERATORS)
    if (run.folder / "run.json").exists() and (not own_operators or any(t["reason"] == OWN_GRADER for t in traces)):
        grader = read_versioned(run.folder / "run.json")["inputs"]["grader or operators"]
    return Graded(run, results, "" if grader == fingerprint([]) else grader)


def shared_tasks(a: Graded, b: Graded, common: bool) -> set[str]:
    """The ids that stand for the same problem in both runs."""
    ids = a.results.keys() & b.results.keys()
    if a.run.summary["test_tasks"] == b.run.summary["test_tasks"]:
        return ids
    ours, theirs = a.run.settings, b.run.settings
    sources = {name.strip().lower() for name in ours.tasks.split(",")}
    if sources & set(STARTERS) and (ours.difficulty, ours.shared_seed) != (theirs.difficulty, theirs.shared_seed):
        return set()  # another draw of the starter set, whose few equal tasks are chance
    if all("problem_hash" in run.results[task] for run in (a, b) for task in ids):
        return {task for task in ids if a.results[task]["problem_hash"] == b.results[task]["problem_hash"]}
    if (ours.tasks, ours.test_tasks, ours.question) != (theirs.tasks, theirs.test_tasks, theirs.question):
        return set()
    if not (common or sources <= {*STARTERS, *BENCHMARKS}):
        raise ScoreFlowError(
            f"{a.run.folder} and {b.run.folder} were scored on different tasks, and one is too old to say whether an "
            "id stands for the same task in both. If the tasks were not edited in between, add --common (common=True)."
        )
    return ids


def grading_differences(a: Graded, b: Graded, tasks: Sequence[str]) -> list[str]:
    """What would give the same replies other scores, as it is in `b`."""

    def count(name: str) -> int:
        both = [(a.results[task].get(name), b.results[task].get(name)) for task in tasks]
        return sum(None not in pair and pair[0] != pair[1] for pair in both)

    found = []
    if a.version != b.version:
        found.append(f"results version ({b.version}, not {a.version})")
    if a.grader != b.grader:
        found.append("grader")
    if changed := count("key_hash"):
        found.append(f"answer key (on {changed:,} of {len(tasks):,} tasks)")
    # Without each task's own metric, the setting is all there is to go by.
    metrics = [
        [run.results[task].get("metric") or run.run.settings.metric or "the default" for task in tasks]
        for run in (a, b)
    ]
    if a.version == b.version and (other := [pair for pair in zip(*metrics) if pair[0] != pair[1]]):
        found.append(f"metric ({other[0][1]}, not {other[0][0]})")
    return found
