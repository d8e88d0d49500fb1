"""What a command puts in its run folder: what the run is, what it has spent, and its scores."""

import importlib.metadata
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..executors.calls import Reply, Request
from ..executors.meter import Usage
from ..grading.answers import metric_of
from ..progress import say
from ..scoring import Scored, Scorer
from ..stats import interval
from ..tasks import Task
from ..tasks.loading import STARTERS
from ..workflows.operators import PROGRAM_FAILED
from ..workflows.runner import Trace
from .damage import damage_in, fits
from .fingerprints import definition, fingerprints
from .folder import FORMAT, Run, open_run, read_versioned
from .identity import claim
from .own_code import Function
from .seen import task_hashes
from .upgrade import RESULTS_VERSION, is_older

SENT = {"calls": int, "tokens": int | None, "dollars": int | float | None, "cut": int, "empty": int}
PACKAGES = ("scoreflow-lite", "torch", "transformers", "peft", "trl", "bitsandbytes", "openai")


class Recorder:
    """Writes to a claimed folder. Calls and seconds add up over all the starts of a run."""

    def __init__(self, method: str, scorer: Scorer, folder: Path, own_code: str = "") -> None:
        self.method, self.scorer, self.folder, self.own_code = method, scorer, folder, own_code
        self.finished, self.spent = is_finished(folder), folder / "spent.json"
        self.grader = storage.fingerprint(fingerprints([scorer.own_grader])) if scorer.own_grader else ""
        earlier: dict[str, Any] = {"seconds": 0, "sent": {}} if self.finished else spent_before(self.spent)
        self.started = time.monotonic() - earlier["seconds"]
        scorer.meter.go_on_from(Usage(**earlier["sent"]), self.save_spent)

    def seconds(self) -> float:
        return float(round(time.monotonic() - self.started, 1))

    def save_spent(self) -> None:
        """One small write in place: cheap enough to follow every call, so that kill -9 does not lose the count."""
        spent = {
            "format": FORMAT,
            "seconds": self.seconds(),
            "sent": asdict(self.scorer.meter.all_sent()),
        }
        if not self.finished:
            with suppress(OSError), self.spent.open("r+b", buffering=0) as file:  # the cache reports a full disk
                file.write(json.dumps(spent).ljust(256).encode())

    def write_results(self, scored: list[Scored], prefix: str = "") -> None:
        storage.write(self.folder / f"{prefix}results.jsonl", map(result_row, scored))
        rows = [
            trace_row(trace) | grading_row(self.scorer, each.task, trace, grade)
            for each in scored
            for trace, grade in zip(each.traces, each.grades)
        ]
        storage.write(self.folder / f"{prefix}traces.jsonl", rows)

    def conclude(self, scored: list[Scored], details: dict[str, Any]) -> None:
        """The summary goes last, since it marks the run as finished."""
        self.write_results(scored)
        summary = summarize(self.method, self.scorer, scored) | details
        summary |= {"own_code": self.own_code, "grader": self.grader, "seconds": self.seconds()}
        storage.write(self.folder / "summary.json", summary)

    def result(self) -> Run:
        return replace(open_run(self.folder), reused=self.finished)


def is_finished(folder: Path) -> bool:
    """A finished run with a damaged file resumes, which writes the file again. An older one keeps its own scores."""
    if not (folder / "summary.json").exists():
        return False
    try:
        run = open_run(folder)
        fault = None if is_older(run.summary) else damage_in(run)
    except ScoreFlowError:
        fault = f"{folder / 'summary.json'} is damaged."
    if fault:
        say(f"{fault} The run resumes to rebuild it, and sends only the calls that its cache lacks.")
    return not fault


def spent_before(path: Path) -> dict[str, Any]:
    """What the earlier starts of a run spent. The file is whole afterwards."""
    sent = Usage()
    if path.exists():
        with suppress(ScoreFlowError, TypeError):
            earlier = read_versioned(path)
            if fits(earlier["seconds"], int | float) and fits(asdict(Usage(**earlier["sent"])), SENT):
                return earlier
        say(f"{path} is damaged. The run goes on: its calls and seconds count from now, and its cost is unknown.")
        sent = Usage(tokens=None, dollars=None)
    spent = {"format": FORMAT, "seconds": 0, "sent": asdict(sent)}
    storage.write(path, spent)
    return spent


@contextmanager
def recording(
    method: str,
    scorer: Scorer,
    tasks: Sequence[Task],
    workflow: str = "",
    functions: Sequence[Function] = (),
    again: bool = False,
) -> Iterator[Recorder]:
    """Claim the folder of the run that these describe. `functions` are the user's own loss, f, d or method."""
    # A wrapper can take on the `__module__` of a function of ours, but not its globals.
    own = [
        f
        for f in scorer.functions
        if not getattr(f, "__globals__", {}).get("__name__", "").startswith("scoreflow_lite.")
    ]
    code, details = fingerprints([*own, *functions])
    grading = [[t.family, t.metric, t.group, t.setup, t.public_tests] for t in tasks]
    inputs = {
        "tasks": storage.fingerprint([[t.id, t.problem, t.answer, t.alternatives, t.hidden_tests] for t in tasks]),
        "grading of the tasks": storage.fingerprint(grading),
        "options of the tasks": storage.fingerprint([t.options for t in tasks if t.options]),
        "workflow": storage.fingerprint(workflow),
        "grader or operators": storage.fingerprint(list(map(definition, own))),
        "code of your functions": code,
        "code or data that your functions use": details,
        **{name: storage.fingerprint(value) for name, value in scorer.data.items()},
    }
    with claim(method, scorer.settings, inputs, again) as folder:
        recorder = Recorder(method, scorer, folder, storage.fingerprint([code, details]) if own or functions else "")
        if recorder.finished:
            say("This run had already finished, so nothing was sent now. `again` runs it anew.")
        try:
            yield recorder
        finally:
            recorder.save_spent()


def result_row(scored: Scored) -> dict[str, Any]:
    task = scored.task
    names = ("workflow", "score", "error", "calls", "tokens")
    row = {"task_id": task.id, "group": task.group, "kind": task.kind} | {name: getattr(scored, name) for name in names}
    return row | {"metric": metric_of(task)} | task_hashes(task.problem, expected_of(task))


def expected_of(task: Task) -> str:
    return task.hidden_tests if task.family == "code" else " | ".join((task.answer, *task.alternatives))


def trace_row(trace: Trace) -> dict[str, Any]:
    steps = [vars(step) | {"calls": [call_row(*call) for call in step.calls]} for step in trace.steps]
    return {
        "task_id": trace.task.id,
        "repeat": trace.repeat,
        "output": trace.output,
        "error": trace.error,
        "steps": steps,
    }


def call_row(request: Request, reply: Reply) -> dict[str, Any]:
    return {"earlier_turns": request.messages[:-1], "prompt": request.messages[-1][1], **asdict(reply)}


def grading_row(scorer: Scorer, task: Task, trace: Trace, score: float) -> dict[str, Any]:
    """What `inspect` shows beside a trace: the task, what was read as the answer, and why it got its grade."""
    found, reason = scorer.explain(task, trace, score)
    return {"problem": task.problem, "expected": expected_of(task), "found": found, "grade": score, "reason": reason}


def by_source(scored: list[Scored]) -> dict[str, Any]:
    """Each kind's own score, where there are several. Beside other sources, the starter set counts as one kind."""
    combined = len({each.task.source for each in scored}) > 1
    sources: dict[str, list[Scored]] = {}
    for each in scored:
        task = each.task
        name = task.source if combined and task.source.lower() in STARTERS else task.kind
        sources.setdefault(name or "(no kind)", []).append(each)
    found = {}
    for name, its in sources.items():
        scores, groups = [each.score for each in its], [each.task.group for each in its]
        found[name] = {"n_tasks": len(its), "score": fmean(scores), "interval": interval(scores, groups)}
    return found if len(found) > 1 else {}


def summarize(method: str, scorer: Scorer, scored: list[Scored]) -> dict[str, Any]:
    meter, scores = scorer.meter, [each.score for each in scored]
    sent = meter.all_sent()
    return {
        "format": FORMAT,
        "results_version": RESULTS_VERSION,
        "method": method,
        "settings": asdict(scorer.settings),
        "given": scorer.settings.given,
        "versions": {name: version(name) for name in PACKAGES},
        "family": scorer.family,
        "operators": list(scorer.operators),
        "test_tasks": storage.fingerprint([[each.task.id, each.task.problem] for each in scored]),
        "n_tasks": len(scored),
        "score": fmean(scores),
        "interval": interval(scores, [each.task.group for each in scored]),
        "by_source": by_source(scored),
        "failed": sum(each.error is not None for each in scored),
        "executor_calls": sent.calls,
        "operator_calls": meter.counts["operator_calls"],
        "tokens": sent.tokens,
        "dollars": sent.dollars,
        "cut_replies": sum(usage.cut for usage in meter.needed.values()),
        "empty_replies": sum(usage.empty for usage in meter.needed.values()),
        "failed_programs": meter.counts[PROGRAM_FAILED],
        "cost": {phase: asdict(meter.needed[phase]) for phase in ("optimization", "inference")},
        "notes": {
            note: count
            for note, count in meter.counts.items()
            if note not in ("operator_calls", PROGRAM_FAILED) and count
        },
    }


def version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # scoring against a server needs few of them
        return None
