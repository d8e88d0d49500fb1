"""A finished run, as it is read back from its folder."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import ScoreFlowError
from ..profiles import is_local_model
from ..settings import PLAIN, Settings, read_options, resolve
from ..storage import read
from .upgrade import stored_settings

FORMAT = 1


class Stored(dict[str, Any]):
    """A JSON file's object. A missing field is the file's fault, and is reported as that."""

    path: Path

    def __missing__(self, name: str) -> Any:
        raise ScoreFlowError(f"{self.path} has no '{name}'.")


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: dict[str, Any]
    reused: bool = field(default=False, compare=False)  # it had finished before the command that returned it

    @cached_property
    def settings(self) -> Settings:
        values = stored_settings(self.summary, self.folder)
        return resolve({}, {"profile": "cpu"} | values, self.summary.get("given", ()))

    def settings_for(self, **options: Any) -> Settings:
        """The settings for using this run's result, with `options`. What belonged to its machine is left behind, and so
        is what belonged to an executor or to tasks that `options` replace."""
        before, given = self.settings, read_options(options)
        if given.pop("score_table", False):
            raise ScoreFlowError("A finished run is scored and used with a real executor. Leave out score_table.")
        left = ["out", "device", "score_table", "reply_tokens", "budget"]
        if before.cache and not os.path.isdir(before.cache):
            left.append("cache")
        executor = given.get("executor", before.executor)
        if executor != before.executor:
            left += ["price_in", "price_out", "max_dollars", "quantize_executor", "prompts"]
        if (executor != before.executor and is_local_model(executor)) or "base_url" in given:
            left += ["base_url"] if given.get("base_url") == before.base_url else ["base_url", "extra_body"]
        if "tasks" in given:
            left += ["test_tasks", "question", "answer", "metric", "kind"]
        if "reply_tokens" in before.given:
            left.remove("reply_tokens")
        kept = before.values(name for name in PLAIN if name not in left)
        # The profile's own server must not come back as if this user had chosen it.
        return resolve(given, {"base_url": None} | kept, set(before.given) - set(left))

    @property
    def results(self) -> list[dict[str, Any]]:
        return self.rows("results")

    def rows(self, name: str) -> list[dict[str, Any]]:
        """The lines of NAME.jsonl: results, start_results, history, samples, training, traces or start_traces."""
        path = self.file(name)
        return read(path) if path.exists() else []

    @property
    def history(self) -> list[dict[str, Any]]:
        """The steps that were validated."""
        return [row for row in self.rows("history") if row.get("validation_score") is not None]

    def file(self, name: str) -> Path:
        """NAME.jsonl, or NAME.jsonl.gz where only that is there, as in our recorded runs."""
        plain, compressed = self.folder / f"{name}.jsonl", self.folder / f"{name}.jsonl.gz"
        return compressed if compressed.exists() and not plain.exists() else plain


def open_run(folder: str | os.PathLike[str]) -> Run:
    path = Path(os.path.expanduser(folder)) / "summary.json"
    if not path.is_file():
        unfinished = (path.parent / "run.json").exists()
        cause = (
            "has not finished; run its command again" if unfinished else "is not a run folder: it has no summary.json"
        )
        raise ScoreFlowError(f"{folder} {cause}.")
    return Run(path.parent, read_versioned(path))


def read_versioned(path: Path) -> dict[str, Any]:
    value = read(path)
    if not isinstance(value, dict) or not isinstance(value.get("format"), int):
        raise ScoreFlowError(f"{path} was not written by scoreflow-lite: it has no format number.")
    if value["format"] > FORMAT:
        raise ScoreFlowError(f"{path} has format {value['format']}, from a newer scoreflow-lite. Upgrade to open it.")
    stored = Stored(value)
    stored.path = path
    return stored
