"""From a lesson's `parameters` cell, and the cell that papermill injects after it, to `Settings`.

The parameters cell opens with `%reset -f`, so the parameters are the only variables when the settings cell first runs.
They are remembered then, since later cells reuse names such as `k` and `tasks`. The next `%reset` forgets them.
"""

import os
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import ScoreFlowError
from ..ideas import OWN_FUNCTIONS
from ..profiles import GRANITE, SMALL
from ..scoring.replay import table_for
from ..settings import SPECS, Settings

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

    With `replay`, a lesson takes its scores from the score table, unless its parameters rule that out.
    """
    settings = course_settings(parameters_in(namespace), replay)
    if replay and not settings.score_table:
        print("These parameters rule out the score table, so the executor really runs. On a CPU that can take hours.")
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    if "get_ipython" in namespace:
        namespace["get_ipython"]().run_line_magic("matplotlib", "inline")
    return settings


def course_settings(given: dict[str, Any], replay: bool = False) -> Settings:
    """The parameters, and for those left open, our records, so that every profile tells the same story."""
    settings = Settings.create(**given)
    if settings.profile == "gpu" and given.get("generator") is None:  # the text tells of the small one
        settings = settings.changed(generator=SMALL)
    if settings.profile == "paper" or settings.base_url or given.get("executor") not in (None, GRANITE):
        return settings
    if settings.tasks.partition(":")[0] != "starter":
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


def as_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, checked, as a lesson's parameters. There, None would mean "not given"."""
    settings = Settings.create(**options)
    given = {name: getattr(settings, name) for name, value in options.items() if value is not None and name != "out"}
    return {name: "none" if value is None else value for name, value in given.items()}


def parameters_in(namespace: dict[str, Any]) -> dict[str, Any]:
    if "_parameters" not in namespace:
        namespace["_parameters"] = {name: value for name, value in namespace.items() if is_parameter(name, value)}
    elif "profile" in namespace:
        raise ScoreFlowError("The parameters were set again. Put `%reset -f` first in their cell, and run it again.")
    namespace.pop("profile", None)  # if it comes back with no reset, an edit would otherwise be ignored in silence
    return dict(namespace["_parameters"])


def is_parameter(name: str, value: Any) -> bool:
    """A plain value under another name than a setting's is a misspelt parameter, which `Settings` then names."""
    if name not in SPECS:
        return isinstance(value, str | int | float | list | Path | None) and name != "In" and not name.startswith("_")
    # An import can share its name with a setting, as functools' `cache` does.
    return name in OWN_FUNCTIONS or not (isinstance(value, ModuleType) or callable(value))
