"""The one way to make a run: claim its folder, search, score the result on the test tasks, and write all that down."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from importlib.metadata import distributions
from pathlib import Path
from statistics import fmean
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..executors.meter import Meter, Usage
from ..grading.metrics import metric_of
from ..ideas import fingerprint_of
from ..progress import say
from ..scoring import Scored, Scorer
from ..scoring.validation import Outcome, Policy
from ..stats import interval, paired_interval
from ..tasks import Task
from ..tasks.loading import STARTERS
from ..tasks.splits import Splits
from ..workflows.operators import OPERATORS, PROGRAM_FAILED
from ..workflows.runner import Trace
from .folder import FORMAT, RESULTS_VERSION, Row, Run, checked, open_run, what_it_holds
from .identity import OWN_CODE, claim
from .questions import form_of, keys_of, tasks_hash

PACKAGES = ("scoreflow-lite", "torch", "transformers", "peft", "trl", "bitsandbytes", "openai")


def make_run(
    method: str,
    scorer: Scorer,
    splits: Splits,
    search: Callable[[Path], Outcome],
    source: str = "",
    own: Sequence[Any] = (),
    again: bool = False,
    mark: str = "",
) -> Run:
    """`search` gets the run's folder. `source` stands for what is scored, and `own` holds the user's loss or method."""
    tasks, grader = splits.train + splits.validation + splits.test, [scorer.own_grader] if scorer.own_grader else []
    operators = [operator for operator in scorer.operators.values() if operator not in OPERATORS.values()]
    code = {"own_code": fingerprint_of([*grader, *operators, *own]), "grader": fingerprint_of(grader)}
    inputs = {"tasks": [asdict(task) for task in tasks], "workflow": source, **scorer.data}
    hashes = {name: storage.fingerprint(value) for name, value in inputs.items()} | {OWN_CODE: code["own_code"]}
    with claim(method, scorer.settings, hashes, again, mark) as folder:
        if is_finished(folder):
            say("This run had already finished, so nothing was sent now. `again` runs it anew.")
            return replace(open_run(folder), reused=True)
        with spending(scorer.meter, folder / "spent.json") as seconds:
            details = test(scorer, splits, search(folder), folder)
            summary = summarize(method, scorer) | code | {"form": form_of(tasks), "seconds": seconds()} | details
        storage.write(folder / "summary.json", summary)  # last, since it marks the run as finished
    return open_run(folder)


def score_run(
    method: str, scorer: Scorer, tasks: list[Task], policy: Policy, source: str, details: Row, again: bool = False
) -> Run:
    """A run that learns nothing, and only scores a policy."""
    outcome = Outcome(policy, policy, [], details)
    return make_run(method, scorer, Splits([], [], tasks), lambda folder: outcome, source, again=again)


def test(scorer: Scorer, splits: Splits, outcome: Outcome, folder: Path) -> Row:
    """Score the result, and after a search its start too. Returns their part of the summary."""
    details: Row = {"kind": "transfer" if "optimized_for" in outcome.details else "evaluate"}
    if splits.train:
        storage.write(folder / "history.jsonl", outcome.history)
        start = [each.score for each in score(scorer, outcome.start, splits.test, folder, "start_")]
    scored = score(scorer, outcome.best, splits.test, folder)
    if splits.train:
        details = {
            "kind": "optimize",
            "start_score": fmean(start),
            "gain_interval": paired_interval([s.score for s in scored], start, [task.group for task in splits.test]),
            "n_train": len(splits.train),
            "n_validation": len(splits.validation),
            "duplicates_dropped": splits.dropped,
            # A published test split may share a passage with the training tasks.
            "seen": sorted(keys_of(splits.train + splits.validation) - keys_of(splits.test)),
        }
    details |= {"test_tasks": tasks_hash(splits.test), "failed": sum(each.error is not None for each in scored)}
    if scorer.settings.token_price:  # `score` is always the plain one
        details["priced_score"] = fmean(map(scorer.value, scored))
    details |= mean_of(scored) | {"by_source": by_source(scored)}
    return details | what_it_holds(outcome.details) | outcome.details


def score(scorer: Scorer, policy: Policy, tasks: Sequence[Task], folder: Path, prefix: str = "") -> list[Scored]:
    with scorer.meter.counting("start" if prefix else "inference"):
        scored = scorer.score(list(zip(policy(tasks), tasks, strict=True)), scorer.settings.test_repeats)
    storage.write(folder / f"{prefix}results.jsonl", map(result_row, scored))
    traces = [trace_row(scorer, each.task, *run) for each in scored for run in zip(each.traces, each.grades)]
    storage.write(folder / f"{prefix}traces.jsonl", traces)
    return scored


def is_finished(folder: Path) -> bool:
    """A finished run with a damaged file resumes, which writes the file again."""
    if not (folder / "summary.json").exists():
        return False
    try:
        run = open_run(folder)
        for name in ("history", "results", "traces", "start_results", "start_traces"):
            run.rows(name)
    except ScoreFlowError:
        say(f"A file in {folder} is damaged. The run resumes to rebuild it, and sends only what its cache lacks.")
        return False
    return True


@contextmanager
def spending(meter: Meter, path: Path) -> Iterator[Callable[[], float]]:
    """Keeps the calls and the seconds in a file, so that they add up over all the starts of a run."""
    before, sent = 0.0, Usage()
    try:
        if path.exists():
            earlier = storage.read_versioned(path, FORMAT)
            before, sent = float(earlier["seconds"]), Usage(**checked(earlier["sent"], Usage, path))
    except (ScoreFlowError, KeyError, TypeError, ValueError):
        say(f"{path} is damaged. The run goes on: its calls and seconds count from now, and its cost is unknown.")
        sent = Usage(tokens=None, dollars=None)
    storage.write(path, {"format": FORMAT, "seconds": before, "sent": asdict(sent)})
    started = time.monotonic() - before

    def seconds() -> float:
        return round(time.monotonic() - started, 1)

    def save() -> None:
        """One small write in place: cheap enough to follow every call, so that kill -9 does not lose the count."""
        spent = {"format": FORMAT, "seconds": seconds(), "sent": asdict(meter.all_sent())}
        with suppress(OSError), path.open("r+b", buffering=0) as file:  # the cache reports a full disk
            file.write(json.dumps(spent).ljust(256).encode())

    meter.go_on_from(sent, save)
    try:
        yield seconds
    finally:
        save()
        meter.go_on_from(sent, lambda: None)


def result_row(scored: Scored) -> Row:
    """The hashes tell a task from another of the same id, and hold none of its text."""
    task = scored.task
    row = {"task_id": task.id, "group": task.group, "kind": task.kind, "metric": metric_of(task)}
    row |= {name: getattr(scored, name) for name in ("workflow", "score", "error", "calls", "tokens")}
    hashed = {"problem_hash": task.problem, "key_hash": [task.problem, expected_of(task)]}
    return row | {name: storage.fingerprint(value) for name, value in hashed.items()}


def expected_of(task: Task) -> str:
    return task.hidden_tests if task.family == "code" else " | ".join((task.answer, *task.alternatives))


def trace_row(scorer: Scorer, task: Task, trace: Trace, grade: float) -> Row:
    """What `inspect` shows: every call, what was read as the answer, and why it got its grade."""
    steps = []
    for step in trace.steps:
        calls = [{"earlier_turns": q.messages[:-1], "prompt": q.messages[-1][1], **asdict(a)} for q, a in step.calls]
        steps.append(vars(step) | {"calls": calls})
    found, reason = scorer.explain(task, trace, grade)
    row = {"task_id": task.id, "repeat": trace.repeat, "output": trace.output, "error": trace.error, "steps": steps}
    return row | dict(problem=task.problem, expected=expected_of(task), found=found, grade=grade, reason=reason)


def mean_of(scored: list[Scored]) -> Row:
    scores, groups = [each.score for each in scored], [each.task.group for each in scored]
    return {"n_tasks": len(scored), "score": fmean(scores), "interval": interval(scores, groups)}


def by_source(scored: list[Scored]) -> Row:
    """Each kind's own score, where there are several. Beside other sources, the starter set counts as one kind."""
    combined = len({each.task.source for each in scored}) > 1
    kinds: dict[str, list[Scored]] = {}
    for each in scored:
        name = each.task.source if combined and each.task.source.lower() in STARTERS else each.task.kind
        kinds.setdefault(name or "(no kind)", []).append(each)
    return {name: mean_of(its) for name, its in kinds.items()} if len(kinds) > 1 else {}


def summarize(method: str, scorer: Scorer) -> Row:
    """What was run, and what it cost."""
    settings, meter, sent, notes = scorer.settings, scorer.meter, scorer.meter.all_sent(), +scorer.meter.counts
    models = settings.values(("generator",) if settings.base_url else ("generator", "executor"))
    return {
        "format": FORMAT,
        "results_version": RESULTS_VERSION,
        "method": method,
        "settings": asdict(settings),
        "given": sorted(settings.given),
        "model_folders": {name: os.path.abspath(model) for name, model in models.items() if os.path.isdir(model)},
        "versions": {name: package.version for name in PACKAGES for package in distributions(name=name)},
        "family": scorer.family,
        "operators": list(scorer.operators),
        "executor_calls": sent.calls,
        "operator_calls": notes.pop("operator_calls", 0),
        "tokens": sent.tokens,
        "dollars": sent.dollars,
        "cut_replies": sum(usage.cut for usage in meter.needed.values()),
        "empty_replies": sum(usage.empty for usage in meter.needed.values()),
        "failed_programs": notes.pop(PROGRAM_FAILED, 0),
        "cost": {phase: asdict(meter.needed[phase]) for phase in ("optimization", "inference")},
        "notes": notes,
    }
