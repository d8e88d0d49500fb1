"""Reading a run's results and traces, so that a damaged file is named with its remedy."""

from typing import Any

from ..errors import ScoreFlowError
from .folder import Run
from .upgrade import is_older

Row = dict[str, Any]

# The fields that are read, with their types.
RESULT: dict[str, Any] = {"task_id": str, "group": str, "kind": str, "workflow": str, "error": str | None}
RESULT |= {"score": int | float, "calls": int | float, "tokens": int | float | None}
CALL = {"prompt": str, "text": str, "cut": bool}
STEP = {"operator": str, "result": str, "notes": [str], "calls": [CALL]}
TRACE = {"task_id": str, "repeat": int, "error": str | None, "steps": [STEP]}


class Damaged(ScoreFlowError):
    def __init__(self, run: Run, name: str, cause: str) -> None:
        self.fault = f"{run.folder / name}.jsonl is damaged: {cause}."
        flag = " with `again`" if is_older(run.summary) else ""
        super().__init__(f"{self.fault} Repeat the run's command{flag}, which rebuilds it from the call cache.")


def results_of(run: Run, prefix: str = "") -> list[Row]:
    rows = rows_of(run, f"{prefix}results", RESULT)
    wanted = run.summary["n_tasks"] if not prefix or "start_score" in run.summary else 0
    if (found := len({row["task_id"] for row in rows})) != wanted or len(rows) != wanted:
        raise Damaged(run, f"{prefix}results", f"it has {found} of its {wanted} results, in {len(rows)} lines")
    return rows


def traces_of(run: Run, prefix: str = "") -> list[Row]:
    """Traces hold task text, so a folder may well be passed on without them."""
    name = f"{prefix}traces"
    if not run.file(name).exists():
        return []
    rows = rows_of(run, name, TRACE)
    if {row["task_id"] for row in rows} != {row["task_id"] for row in results_of(run, prefix)}:
        raise Damaged(run, name, "it does not hold the run's tasks")
    return rows


def history_of(run: Run) -> list[Row]:
    """The steps that were validated."""
    return [row for row in rows_of(run, "history", {}) if isinstance(row.get("validation_score"), int | float)]


def damage_in(run: Run) -> str | None:
    try:
        history_of(run)
        for prefix in ("", "start_"):
            results_of(run, prefix)
            traces_of(run, prefix)
    except Damaged as error:
        return error.fault
    return None


def rows_of(run: Run, name: str, shape: dict[str, Any]) -> list[Row]:
    try:
        rows = run.rows(name)
    except ScoreFlowError as error:
        raise Damaged(run, name, "it cannot be read as JSON Lines") from error
    for number, row in enumerate(rows, start=1):
        if not fits(row, shape):
            raise Damaged(run, name, f"line {number} lacks a field, or has one of the wrong type")
    return rows


def fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(name in value and fits(value[name], shape[name]) for name in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    return isinstance(value, shape)
