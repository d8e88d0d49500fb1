"""Which tasks two runs share, and whether they were graded alike on them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..runs.damage import Row, results_of
from ..runs.folder import Run
from ..runs.upgrade import results_version, uses_starter
from ..runs.upgrade.results import earlier_grader, earlier_hashes, ids_agree


@dataclass(frozen=True)
class Graded:
    """A run's results by task id, and what they were graded by."""

    run: Run
    results: dict[str, Row]
    grader: str  # a hash of the user's own; empty for ours

    @property
    def version(self) -> int:
        return results_version(self.run.summary)


def graded(run: Run) -> Graded:
    results = {row["task_id"]: row | {"seed": run.settings.seed} for row in results_of(run)}
    if "grader" in run.summary:
        return Graded(run, results, run.summary["grader"])
    for task, hashes in earlier_hashes(run).items():
        results[task] |= hashes
    return Graded(run, results, earlier_grader(run))


def shared_tasks(a: Graded, b: Graded, common: bool) -> set[str]:
    """The ids that stand for the same problem in both runs."""
    ids = a.results.keys() & b.results.keys()
    if a.run.summary["test_tasks"] == b.run.summary["test_tasks"]:
        return ids
    ours, theirs = a.run.settings, b.run.settings
    if uses_starter(a.run.summary) and (ours.difficulty, ours.shared_seed) != (theirs.difficulty, theirs.shared_seed):
        return set()  # another draw of the starter set, whose few equal tasks are chance
    if all("problem_hash" in run.results[task] for run in (a, b) for task in ids):
        return {task for task in ids if a.results[task]["problem_hash"] == b.results[task]["problem_hash"]}
    return ids if ids_agree(a.run, b.run, common) else set()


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
