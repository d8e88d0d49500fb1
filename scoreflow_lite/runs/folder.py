"""A finished run, as it is read back from its folder."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from ..errors import ScoreFlowError
from ..profiles import is_local_model
from ..settings import SPECS, Settings, read_options
from ..storage import read, read_versioned
from ..tasks import Task

FORMAT = 1
RESULTS_VERSION = 4  # raise it whenever the same settings would give another result
Row = dict[str, Any]


class Description(TypedDict):
    """What using a run's result needs. It is all of an export.json."""

    format: int
    results_version: int
    method: str
    holds: Literal["workflow", "router", "adapter", "scores"]  # what gives a new task its workflow
    family: str
    operators: list[str]
    form: dict[str, Any]
    settings: dict[str, Any]
    given: list[str]
    model_folders: dict[str, str]
    adapter: NotRequired[str]  # its path in the folder
    workflow: NotRequired[str]


class Summary(Description):
    """The part of summary.json that the library reads. docs/runs.md explains it."""

    kind: Literal["optimize", "evaluate", "transfer"]
    own_code: str
    grader: str
    test_tasks: str
    n_tasks: int
    score: float
    interval: tuple[float, float]
    by_source: dict[str, Any]
    failed: int
    executor_calls: int
    operator_calls: int
    tokens: int | None
    dollars: float | None
    seconds: float
    cost: dict[str, dict[str, Any]]
    cut_replies: int
    empty_replies: int
    failed_programs: int
    notes: dict[str, int]
    priced_score: NotRequired[float]
    start_score: NotRequired[float]
    gain_interval: NotRequired[tuple[float, float]]
    n_train: NotRequired[int]
    n_validation: NotRequired[int]
    seen: NotRequired[list[str]]
    best_iteration: NotRequired[int]
    best_step: NotRequired[int]
    updates: NotRequired[int]
    stopped: NotRequired[str]
    pool: NotRequired[list[str]]
    optimized_for: NotRequired[dict[str, Any]]


class Result(TypedDict):
    task_id: str
    group: str
    kind: str
    workflow: str
    score: float
    error: str | None
    calls: float
    tokens: float | None


Call = TypedDict("Call", {"prompt": str, "text": str, "cut": bool})  # noqa: UP013
Step = TypedDict("Step", {"operator": str, "result": str, "notes": list[str], "calls": list[Call]})  # noqa: UP013
Trace = TypedDict("Trace", {"task_id": str, "repeat": int, "error": str | None, "steps": list[Step]})  # noqa: UP013
SHAPES = {"results": list[Result], "traces": list[Trace]}
adapter_for = cache(TypeAdapter)


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: Summary
    reused: bool = field(default=False, compare=False)  # it had finished before the command that returned it

    @cached_property
    def settings(self) -> Settings:
        values = {"profile": "cpu"} | self.summary["settings"]
        return Settings(given=self.summary["given"], stored=values.keys(), **values)

    def settings_for(self, **options: Any) -> Settings:
        """The settings for using this run's result, with `options`. What belonged to its command or its machine is left
        behind, and so is what belonged to an executor or to tasks that `options` replace."""
        before, given = self.settings, read_options(options)
        for name in filter(given.get, ("score_table", "instruction", "workflows")):
            raise ScoreFlowError(f"A finished run is used as it is, with a real executor. Leave out {name}.")
        if "executor" not in self.summary["settings"] | given:
            raise ScoreFlowError(f"{self.folder} does not hold the run's executor. Give it as `executor` (--executor).")
        left = {"out", "device", "score_table", "budget", "max_calls", "max_tokens", "max_dollars"}
        left |= {"reply_tokens"} - before.given
        if before.dtype == "int8":
            from ..models import hardware

            if hardware.detect(given.get("device", "auto")).device != "cpu" or not hardware.has_int8():
                left.add("dtype")
        if not os.path.isdir(before.cache or ""):
            left.add("cache")
        if (executor := given.get("executor", before.executor)) != before.executor:
            left |= {"price_in", "price_out", "quantize_executor", "prompts"}
            given = {"base_url": None} | given if is_local_model(executor) else given
        if (given.get("base_url", before.base_url) or "").rstrip("/") != (before.base_url or "").rstrip("/"):
            left.add("extra_body")
        if "tasks" in given:
            left |= {"test_tasks", "question", "answer", "metric", "kind"}
        kept = before.values(SPECS.keys() - left - given.keys())
        for name, folder in self.summary["model_folders"].items():  # named from another working folder
            if name in kept and os.path.isdir(folder) and folder != os.path.abspath(kept[name]):
                kept[name] = folder
        return Settings(given=before.given - left | given.keys(), stored=kept.keys(), **kept, **given)

    @property
    def results(self) -> list[Row]:
        return self.rows("results")

    @property
    def history(self) -> list[Row]:
        """The steps that were validated."""
        return [row for row in self.rows("history") if row.get("validation_score") is not None]

    def file(self, name: str) -> Path:
        """NAME.jsonl, or NAME.jsonl.gz where only that is there, as in our recorded runs."""
        plain, compressed = self.folder / f"{name}.jsonl", self.folder / f"{name}.jsonl.gz"
        return compressed if compressed.exists() and not plain.exists() else plain

    def rows(self, name: str) -> list[Row]:
        """The lines of results, start_results, history, samples, training, traces or start_traces, if it has them."""
        path, shape = self.file(name), SHAPES.get(name.removeprefix("start_"))
        if not path.exists() and name != "results":
            return []
        with suppress(ScoreFlowError):
            rows: list[Row] = checked(read(path), shape or list[Row], path)
            if not shape or len({row["task_id"] for row in rows}) == self.summary["n_tasks"]:
                return rows
        raise ScoreFlowError(f"{path} is damaged. Repeat the run's command, which rebuilds it from the call cache.")

    def seen(self, tasks: Sequence[Task]) -> set[str]:
        """Fingerprints of what it learned from, to be looked for among `tasks`."""
        return set(self.summary.get("seen", ()))

    def problems(self) -> dict[str, str]:
        """The text of its training tasks, by id."""
        return {row["task_id"]: row["problem"] for row in self.rows("train_tasks")}


def adapter_path(folder: Path, iteration: int) -> Path:
    return folder / "adapters" / f"iteration-{iteration}.safetensors"


def what_it_holds(details: Mapping[str, Any]) -> dict[str, str]:
    """The summary's `holds` and `adapter`, from what a method has reported."""
    if "workflow" in details or "best_iteration" not in details:
        return {"holds": "workflow" if "workflow" in details else "router" if "pool" in details else "scores"}
    return {"holds": "adapter", "adapter": adapter_path(Path(), details["best_iteration"]).as_posix()}


def open_run(folder: str | os.PathLike[str], *, or_export: bool = False) -> Run:
    path = Path(os.path.expanduser(folder))
    if (path / "summary.json").is_file():
        return open_file(path / "summary.json", Summary)
    if or_export and (path / "export.json").is_file():
        return open_file(path / "export.json", Description)
    if (path / "run.json").is_file():
        check_release(path, read_versioned(path / "run.json", FORMAT))
        raise ScoreFlowError(f"{folder} has not finished; run its command again.")
    from .older import export_in

    if or_export and (found := export_in(path)):
        return found
    raise ScoreFlowError(f"{folder} is not a run folder: it has no summary.json.")


def open_file(path: Path, shape: type) -> Run:
    """A summary.json or an export.json, of any release."""
    stored, kind = read_versioned(path, FORMAT), Run
    if stored.get("results_version", 1) in range(RESULTS_VERSION):
        from .older import OlderRun, converted

        stored, kind = converted(stored, path.parent), OlderRun
    if unknown := checked(stored, shape, path)["settings"].keys() - SPECS.keys():
        raise ScoreFlowError(f"{path} uses {min(unknown)}, from a newer scoreflow-lite. Upgrade to open it.")
    return kind(path.parent, cast(Summary, stored))


def check_release(folder: Path, begun: Mapping[str, Any]) -> None:
    if begun.get("results_version") != RESULTS_VERSION:
        raise ScoreFlowError(
            f"Another release of scoreflow-lite began the run in {folder}, and its scores would not match this one's. "
            "Start again with `again` (--again), or in another folder. The calls that it made are still cached."
        )


def checked(value: Any, shape: Any, path: Path) -> Any:
    """`value`, once pydantic has found that it has this shape."""
    try:
        adapter_for(shape).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ScoreFlowError(f"{path} is damaged: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
    return value
