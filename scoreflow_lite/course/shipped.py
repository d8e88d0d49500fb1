"""Our recorded runs and scores, for a lesson to show beside the student's own."""

from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..pairs import Sample
from ..runs.folder import Run, open_run
from ..score_tables import is_faithful
from ..scoring import Scored, open_scorer
from ..settings import Settings, reference_folder
from ..tasks import Task
from ..tasks.listed import without_text
from ..tasks.loading import load_tasks, splits_of
from ..tasks.splits import split_tasks

FOLLOWED = "categories-8-0"  # a training task on which the workflows' scores differ clearly


def recorded_runs(*names: str, study: str = "starter") -> list[Run]:
    """Every seed of these methods, in one of the studies of docs/results.md."""
    records = reference_folder() / study
    if missing := [name for name in names if not any(records.glob(f"{name}-seed*"))]:
        raise ScoreFlowError(f"{records} holds no recorded run of {missing[0]}.")
    return [open_run(folder) for name in names for folder in sorted(records.glob(f"{name}-seed*"))]


def read_record(name: str) -> Any:
    """A file that studies/ has made, such as `claims`, `room` or `aflow_runs`."""
    return storage.read(reference_folder() / f"{name}.json")


def table_scores(split: str = "train", tasks: str = "starter") -> list[list[Scored]]:
    """The score table, with a row for each task of a split and a column for each workflow of the menu.

    A training task was run three times with each workflow, and the others once.
    """
    return menu_scores(Settings.create(profile="cpu", score_table=True, tasks=tasks), split)


def menu_scores(settings: Settings, split: str, most: int | None = None) -> list[list[Scored]]:
    """A row for each task of a split, and a column for each workflow of the menu. The executor runs if it must."""
    scorer, repeats = open_scorer(settings), settings.repeats if split == "train" else settings.test_repeats
    menu = scorer.grammar.expand("<workflow>") if settings.score_table else [c.workflow for c in followed_scores()]
    splits = split_tasks(without_text(), settings) if is_faithful(settings.tasks) else splits_of(settings)
    cells = scorer.score([(each, task) for task in getattr(splits, split)[:most] for each in menu], repeats)
    return [cells[start : start + len(menu)] for start in range(0, len(cells), len(menu))]


def followed_task(settings: Settings) -> Task:
    """The task that lessons 03 to 08 follow. The smoke profile has it too, though it does not train on it."""
    tasks = load_tasks("starter", seed=settings.shared_seed, difficulty=settings.difficulty)
    return next(task for task in tasks if task.id == FOLLOWED)


def followed_samples() -> list[Sample]:
    """The eight workflows that our recorded run first drew for that task, with their scores, copies included."""
    rows = recorded_runs("scoreflow")[0].rows("samples")
    drawn = [row for row in rows if row["task_id"] == FOLLOWED and row["iteration"] == 1]
    return [Sample(FOLLOWED, row["workflow"], row["score"], tuple(row["ids"]), iteration=1) for row in drawn]


def followed_scores() -> list[Scored]:
    """That task's row of the score table, with a cell for each workflow of the menu."""
    return next(row for row in table_scores() if row[0].task.id == FOLLOWED)
