"""`evaluate`, `optimize` and `solve`: from settings to a finished run folder, and back."""

import importlib
import importlib.metadata
import inspect
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from . import runs
from .errors import ScoreFlowError
from .executors.meter import Usage
from .methods.baselines import BASELINES, baseline
from .methods.outcome import Policy
from .runs import Run
from .scoring import Grader, Scored, Scorer, family_of, open_scorer
from .settings import Settings, suggest
from .stats import interval, paired_interval
from .tasks import Task, find_answer, load_tasks, split_tasks
from .workflows.operators import OPERATORS, Operator
from .workflows.quality import parse
from .workflows.runner import Trace, run_workflows

METHODS = {name: name for name in ("scoreflow", "aflow", "judgeflow", "adas", "fixed")} | {"random": "random_search"}
PACKAGES = ("scoreflow-lite", "torch", "transformers", "peft", "trl", "bitsandbytes", "openai")


@dataclass(frozen=True)
class Solution:
    workflow: str
    answer: str
    trace: Trace


def optimize(
    method: str, settings: Settings | None = None, *, grader: Grader | None = None,
    extra_operators: Sequence[Operator] = (), **options: Any,
) -> Run:  # fmt: skip
    """Search on train, choose on validation, then score the start and the choice on test. `options` are settings."""
    if method not in METHODS:
        raise ScoreFlowError(f"There is no method '{method}'. Choose from {', '.join(METHODS)}.")
    settings, tasks = prepare(settings, options)
    splits = split_tasks(tasks, settings)
    scorer = open_scorer(settings, family_of(tasks), grader, extra_operators)
    with running(method, scorer, splits.train + splits.validation + splits.test) as (folder, conclude):
        if conclude:
            module = importlib.import_module(f"{__package__}.methods.{METHODS[method]}")
            outcome = module.search(scorer, splits.train, splits.validation, folder)
            if not runs.is_main_process():
                return Run(folder, {})
            runs.write(folder / "history.jsonl", outcome.history)
            before = score_policy(scorer, outcome.start, splits.test, "start")
            after = score_policy(scorer, outcome.best, splits.test, "inference")
            runs.write(folder / "start_results.jsonl", map(result_row, before))
            start, end = [s.score for s in before], [s.score for s in after]
            gain = paired_interval(end, start, [task.group for task in splits.test])
            sizes = {
                "n_train": len(splits.train),
                "n_validation": len(splits.validation),
                "duplicates_dropped": splits.dropped,
            }
            conclude(after, {"start_score": fmean(start), "gain_interval": gain, **sizes, **outcome.details})
    return runs.open_run(folder)


def evaluate(
    workflow: str | os.PathLike[str], settings: Settings | None = None, *, grader: Grader | None = None,
    extra_operators: Sequence[Operator] = (), **options: Any,
) -> Run:  # fmt: skip
    """Score one workflow (a baseline's name, a .py file or its source) on every task given, or on `split`."""
    settings, tasks = prepare(settings, options)
    family = family_of(tasks)
    name, source = read_workflow(os.fspath(workflow), family)
    if settings.split != "all":
        tasks = getattr(split_tasks(tasks, settings), settings.split)
    elif settings.tasks.startswith("starter"):  # generated, so "every task" is as many as the settings ask for
        splits = split_tasks(tasks, settings)
        tasks = splits.train + splits.validation + splits.test
    scorer = open_scorer(settings, family if settings.operators else "mixed", grader, extra_operators)
    with running(name, replace(scorer, family=family), tasks, source) as (folder, conclude):
        if conclude:
            conclude(
                score_policy(scorer, lambda tasks: [source] * len(tasks), tasks, "inference"), {"workflow": source}
            )
    return runs.open_run(folder)


def solve(
    run: Run | str | os.PathLike[str], question: str, *, family: str | None = None,
    extra_operators: Sequence[Operator] = (), **options: Any,
) -> Solution:  # fmt: skip
    """The workflow that a finished run writes for a question, and its answer. `options` can name another executor."""
    if not question.strip():
        raise ScoreFlowError("The question is empty.")
    run = run if isinstance(run, Run) else runs.open_run(run)
    family = family or run.summary["family"]
    if family == "mixed":
        family = guess_family(question)
    if family not in ("math", "qa", "code"):
        raise ScoreFlowError(f"family must be math, qa or code, not {family!r}.")
    tests = tuple(line.strip() for line in question.splitlines() if line.strip().startswith("assert "))
    task = Task("question", family, question, "", public_tests=tests)
    scorer, policy = reopen(run, extra_operators, options)
    [workflow] = policy([task])
    [trace] = run_workflows([(workflow, task, 0)], scorer.executor, scorer.operators, scorer.settings)
    if trace.error:
        raise ScoreFlowError(f"The workflow failed: {trace.error}\n{workflow}")
    return Solution(workflow, find_answer(task, trace.output) or trace.output, trace)


def transfer(
    run: Run, *, grader: Grader | None = None, extra_operators: Sequence[Operator] = (), **options: Any
) -> Run:
    """Score a finished run's generator or workflow on the test split under other settings: an executor, or tasks."""
    scorer, policy = reopen(run, extra_operators, options, grader)
    tasks = split_tasks(prepare(scorer.settings, {})[1], scorer.settings).test
    source = runs.fingerprint(run.results)
    with running(f"{run.summary['method']}-moved", scorer, tasks, source) as (folder, conclude):
        if conclude:
            kept = {name: run.summary["settings"][name] for name in ("executor", "tasks", "difficulty")}
            conclude(score_policy(scorer, policy, tasks, "inference"), {"optimized_for": kept})
    return runs.open_run(folder)


def reopen(
    run: Run, extra: Sequence[Operator], options: dict[str, Any], grader: Grader | None = None
) -> tuple[Scorer, Policy]:
    settings = changed(replace(run.settings, out=None), options)
    if missing := set(run.summary["operators"]) - set(OPERATORS) - {operator.__name__ for operator in extra}:
        raise ScoreFlowError(
            f"This run used your own operator {', '.join(sorted(missing))}. Pass it in extra_operators."
        )
    scorer = open_scorer(replace(settings, operators=",".join(run.summary["operators"])), "mixed", grader, extra)
    if "workflow" in run.summary:
        return scorer, lambda tasks: [run.summary["workflow"]] * len(tasks)
    if "best_iteration" not in run.summary:
        raise ScoreFlowError(f"{run.folder} holds scores only. Name the folder of the run that was optimized.")
    from .learning.generator import Generator
    from .methods.scoreflow import policy

    return scorer, policy(Generator(settings, scorer.operators), run.folder, run.summary["best_iteration"])


def guess_family(question: str) -> str:
    if "assert " in question or "def " in question or "function" in question.lower():
        return "code"
    return "math" if any(character.isdigit() for character in question) else "qa"


def changed(settings: Settings | None, options: dict[str, Any]) -> Settings:
    given = {name: value for name, value in options.items() if value is not None}
    if settings and given.get("profile", settings.profile) != settings.profile:
        raise ScoreFlowError("A profile only chooses defaults, so it cannot change existing settings. Leave it out.")
    return Settings.create(**(asdict_kept(settings) if settings else {}) | given)


def asdict_kept(settings: Settings) -> dict[str, Any]:
    return {name: "none" if value is None else value for name, value in asdict(settings).items()}


def prepare(settings: Settings | None, options: dict[str, Any]) -> tuple[Settings, list[Task]]:
    """In Python, `tasks` may also be a list of `Task`."""
    given = options.get("tasks")
    if isinstance(given, list | tuple) and given and all(isinstance(task, Task) for task in given):
        if len({task.id for task in given}) < len(given):
            raise ScoreFlowError("Two of these tasks have the same id.")
        return changed(settings, options | {"tasks": "given in Python"}), list(given)
    settings = changed(settings, options)
    return settings, load_tasks(settings.tasks, seed=settings.seed, difficulty=settings.difficulty)


def read_workflow(given: str, family: str) -> tuple[str, str]:
    if given.lower() in BASELINES:
        return given.lower(), baseline(given.lower(), family)
    source, where = given, "The workflow"
    if "def " not in given:
        try:
            data, where = Path(given).read_bytes(), given
            source = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").replace(
                "\r\n", "\n"
            )
        except OSError as error:
            hint = suggest(given, list(BASELINES)) or f" The baselines are {', '.join(BASELINES)}."
            raise ScoreFlowError(f"'{given}' is neither a baseline nor a file ({error.strerror}).{hint}") from None
        except UnicodeError as error:
            raise ScoreFlowError(f"{given} is not UTF-8 text: {error}") from None
    tree = parse(source)
    if tree is None:
        try:
            compile(source, where, "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ScoreFlowError(f"{where} is not valid Python: {error}") from None
    if not tree or "workflow" not in [getattr(node, "name", "") for node in tree.body]:
        raise ScoreFlowError(f"{where} must define `def workflow():`.")
    return "workflow", source.strip()


def score_policy(scorer: Scorer, policy: Policy, tasks: Sequence[Task], phase: str) -> list[Scored]:
    scorer.executor.meter.phase = phase
    return scorer.score(list(zip(policy(tasks), tasks, strict=True)), scorer.settings.test_repeats)


def result_row(scored: Scored) -> dict[str, Any]:
    task = scored.task
    names = ("workflow", "score", "error", "calls", "tokens")
    return {"task_id": task.id, "group": task.group, "kind": task.kind} | {
        name: getattr(scored, name) for name in names
    }


def trace_row(trace: Trace) -> dict[str, Any]:
    steps = [
        vars(step) | {"calls": [{"prompt": request.messages[-1][1], **asdict(reply)} for request, reply in step.calls]}
        for step in trace.steps
    ]
    return {
        "task_id": trace.task.id,
        "repeat": trace.repeat,
        "output": trace.output,
        "error": trace.error,
        "steps": steps,
    }


@contextmanager
def running(
    method: str, scorer: Scorer, tasks: Sequence[Task], workflow: str = ""
) -> Iterator[tuple[Path, Callable[[list[Scored], dict[str, Any]], None] | None]]:
    """Claim the folder. Yields it with the function that writes the results, or with None if it is already finished."""
    settings, meter = scorer.settings, scorer.executor.meter
    own = [op for op in (scorer.grader, *scorer.operators.values()) if not module_of(op).startswith(f"{__package__}.")]
    inputs = {
        "tasks": runs.fingerprint([[t.id, t.problem, t.answer, t.alternatives, t.hidden_tests] for t in tasks]),
        "workflow": runs.fingerprint(workflow),
        "grader or operators": runs.fingerprint(list(map(source_of, own))),
    }
    with runs.claim(method, settings, inputs) as folder:
        if (folder / "summary.json").exists():
            yield folder, None
            return
        spent, started = folder / "spent.json", time.monotonic()
        earlier = runs.read_versioned(spent) if spent.exists() else {"seconds": 0, "sent": {}}
        meter.sent_before = Usage(**earlier["sent"])

        def seconds() -> float:
            return float(round(earlier["seconds"] + time.monotonic() - started, 1))

        def conclude(scored: list[Scored], details: dict[str, Any]) -> None:
            runs.write(folder / "results.jsonl", map(result_row, scored))
            runs.write(folder / "traces.jsonl", (trace_row(trace) for each in scored for trace in each.traces))
            runs.write(folder / "summary.json", summarize(method, scorer, scored) | details | {"seconds": seconds()})

        try:
            yield folder, conclude
        finally:
            with suppress(ScoreFlowError):  # on a full disk, the error that stopped the run is the one to show
                runs.write(spent, {"format": runs.FORMAT, "seconds": seconds(), "sent": asdict(meter.all_sent())})


def summarize(method: str, scorer: Scorer, scored: list[Scored]) -> dict[str, Any]:
    meter, scores = scorer.executor.meter, [each.score for each in scored]
    sent = meter.all_sent()
    return {
        "format": runs.FORMAT,
        "method": method,
        "settings": asdict(scorer.settings),
        "versions": {name: importlib.metadata.version(name) for name in PACKAGES},
        "family": scorer.family,
        "operators": list(scorer.operators),
        "test_tasks": runs.fingerprint([[each.task.id, each.task.problem] for each in scored]),
        "n_tasks": len(scored),
        "score": fmean(scores),
        "interval": interval(scores, [each.task.group for each in scored]),
        "failed": sum(each.error is not None for each in scored),
        "executor_calls": sent.calls,
        "operator_calls": meter.counts["operator_calls"],
        "tokens": sent.tokens,
        "dollars": sent.dollars,
        "cut_replies": sum(usage.cut for usage in meter.needed.values()),
        "cost": {phase: asdict(meter.needed[phase]) for phase in ("optimization", "inference")},
        "notes": {note: count for note, count in meter.counts.items() if note != "operator_calls" and count},
    }


def module_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__module__", None) or ""


def source_of(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return getattr(function, "__qualname__", type(function).__name__)
