"""ScoreFlow at the size of one consumer GPU, or none. The names listed here are the stable interface."""

import importlib
import logging
import os
from typing import Any

# By default torch's threads spin while they wait, which is very slow beside another busy program. OpenMP reads this
# once, when torch is imported, so import scoreflow_lite first.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # on import, it warns of an optional kernel that we never use

# Imported on first use, so that `import scoreflow_lite` is quick and never loads torch.
_HOMES = {
    "Settings": "settings",
    "ScoreFlowError": "errors",
    "Task": "tasks",
    "load_tasks": "tasks.loading",
    "grade": "grading",
    "evaluate": "commands",
    "optimize": "commands",
    "room": "reports.advice",
    "load": "solver",
    "solve": "solver",
    "sweep": "commands",
    "open_run": "runs",
    "compare": "reports.comparison",
    "inspect": "reports.inspection",
    "export": "runs.exporting",
    "ScoreDPOTrainer": "trl_trainer",
    "score_dpo_loss": "loss",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
