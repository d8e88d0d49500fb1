"""What every lesson imports, and what runs the lessons. Importing this loads neither papermill nor torch."""

import sys
from typing import Any

from ..grading import find_answer
from ..reports.tables import Table, with_interval
from ..scoring import family_of, open_scorer
from ..settings import outputs_folder
from ..stats import interval, paired_interval, verdict
from ..tasks.loading import splits_of
from .exercises import check, yours
from .notebooks import export_lessons
from .own_runs import keep_own_run, own_run
from .parameters import lesson_settings
from .runner import run_course
from .shipped import followed_samples, followed_scores, followed_task, read_record, recorded_runs, table_scores
from .sources import as_workflow


def warm_started(scorer: Any, tasks: Any) -> Any:
    """The generator after its warm start, which is made once and then read from the cache."""
    from .. import warm_start

    return warm_start.warm_started(scorer, tasks)


def release_models() -> None:
    """Free their memory, since JupyterLab keeps a lesson's kernel. A cell that needs a model loads it again."""
    if resident := sys.modules.get("scoreflow_lite.models.resident"):
        resident.release_models()
