"""From a lesson's `parameters` cell, and the cell that papermill injects after it, to `Settings`.

The values come from those cells' source in the kernel's history, not from the variables: later cells reuse names
such as `k` and `tasks`, and a student may come back and run the settings cell again.
"""

import ast
import os
from contextlib import suppress
from dataclasses import fields
from types import ModuleType
from typing import Any

from ..errors import ScoreFlowError
from ..profiles import GRANITE, REPLAY
from ..runs.own_code import OWN_FUNCTIONS
from ..scoring.replay import table_for
from ..settings import Settings

NAMES = {spec.name for spec in fields(Settings)}
ON_RECORDED = (
    "Recorded replies: where we have asked this executor the same thing, its recorded reply is used. Other calls, "
    "and all sampling and training, run here. `recorded = False` runs every call."
)
ON_TABLE = (
    "Replay: scores come from our recorded score table, so no executor runs. Sampling and training run here. "
    "`score_table = False` uses the real executor, at full size."
)
QUIET = {
    "DATASETS_VERBOSITY": "error",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_SYMLINKS_WARNING": "1",
    "HF_HUB_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "TRL_EXPERIMENTAL_SILENCE": "1",
}


def lesson_settings(namespace: dict[str, Any], replay: bool = False) -> Settings:
    """The settings that a lesson's parameters ask for; pass `globals()`. Also quiets libraries and shows figures.

    With `replay`, a lesson on a CPU takes its scores from the score table, unless its parameters rule that out.
    """
    cells = parameter_cells(namespace.get("In", []))
    given = cell_values(cells, namespace) if cells else first_values(namespace)
    settings = course_settings(given, replay)
    if settings.score_table:
        print(ON_TABLE)
    elif settings.recorded:
        print(ON_RECORDED)
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    if "get_ipython" in namespace:
        namespace["get_ipython"]().run_line_magic("matplotlib", "inline")
    return settings


def course_settings(given: dict[str, Any], replay: bool = False) -> Settings:
    """The parameters, and for those left open, our records, so that every profile tells the same story."""
    settings = Settings.create(**given)
    if settings.profile == "paper" or settings.base_url or given.get("executor") not in (None, GRANITE):
        return settings
    if settings.tasks != REPLAY["tasks"] and not settings.tasks.startswith("starter:"):
        return settings
    if given.get("recorded") is None:
        settings = settings.changed(recorded=True)
    if settings.recorded:  # the recorded replies are granite's, on every profile
        settings = settings.changed(executor=GRANITE)
    if replay and given.get("score_table") is None:
        with suppress(ScoreFlowError):  # the table holds other tasks, or fewer
            replayed = settings.changed(score_table=True)
            table_for(replayed)
            return replayed
    return settings


def parameter_cells(history: list[str]) -> list[str]:
    """The latest run of the parameters cell, then papermill's cell if it ran after that.

    A kernel sees no tags. The parameters cell is the first that assigns a setting, and papermill's has a fixed header.
    """
    cells = [assignments(source) for source in history]
    first = next((index for index, cell in enumerate(cells) if NAMES & cell.keys()), None)
    if first is None:
        return []
    later = range(first + 1, len(cells))
    injected = [index for index in later if history[index].startswith("# Parameters\n")]
    reruns = [index for index in later if index not in injected and is_rerun(cells[index], cells[first])]
    latest = max(reruns, default=first)
    return [history[latest]] + [history[index] for index in injected[-1:] if index > latest]


def is_rerun(cell: dict[str, ast.expr], original: dict[str, ast.expr]) -> bool:
    """An edited parameters cell assigns most of the same settings: None to some, or else a constant to each."""
    settings = NAMES & original.keys()
    constants = [value.value for name in settings if isinstance(value := cell.get(name), ast.Constant)]
    return 2 * len(settings & cell.keys()) > len(settings) and (None in constants or len(constants) == len(settings))


def assignments(source: str) -> dict[str, ast.expr]:
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return {}
    found: dict[str, ast.expr] = {}
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            found |= {target.id: statement.value for target in targets if isinstance(target, ast.Name)}
    return found


def cell_values(cells: list[str], namespace: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for source in cells:
        for name, expression in assignments(source).items():
            try:
                values[name] = eval(ast.unparse(expression), namespace | values)
            except Exception as error:
                raise ScoreFlowError(f"The parameter {name} has no value: {error}") from None
    return values


def first_values(namespace: dict[str, Any]) -> dict[str, Any]:
    """nbval keeps no history, so the variables at the first call stand in for it. A stray None is a misspelling."""
    values = {
        name: value
        for name, value in namespace.items()
        if (name in NAMES or value is None) and not name.startswith("_") and not is_import(name, value)
    }
    return namespace.setdefault("_lesson_parameters", values)


def is_import(name: str, value: Any) -> bool:
    """A module or a function can share its name with a setting, as functools' `cache` does."""
    return isinstance(value, ModuleType) or (callable(value) and name not in OWN_FUNCTIONS)
