"""Our recorded runs and scores, for a lesson to show beside the student's own."""

from ..errors import ScoreFlowError
from ..runs.folder import Run, open_run
from ..scoring import Scored, open_scorer
from ..scoring.replay import read_table
from ..settings import Settings, reference_folder
from ..tasks.loading import splits_of


def recorded_runs(*names: str, study: str = "starter") -> list[Run]:
    """Every seed of these methods in a study: combined, defaults, objectives, starter or gsm8k."""
    records = reference_folder() / study
    found: list[Run] = []
    for name in names:
        if not (folders := sorted(records.glob(f"{name}-seed*"))):
            raise ScoreFlowError(f"{records} holds no recorded run of {name}.")
        found += map(open_run, folders)
    return found


def table_scores(split: str = "train") -> list[list[Scored]]:
    """The score table, with a row for each task of a split and a column for each workflow.

    A training task was run three times with each workflow, and the others once.
    """
    settings = Settings.create(profile="cpu", score_table=True)
    repeats = settings.repeats if split == "train" else settings.test_repeats
    scorer, workflows = open_scorer(settings), read_table()["workflows"]
    return [scorer.score([(each, task) for each in workflows], repeats) for task in getattr(splits_of(settings), split)]
