"""Our recorded runs, for a lesson to show beside the student's own."""

from ..errors import ScoreFlowError
from ..runs import Run, open_run
from ..settings import reference_folder


def recorded_runs(*names: str) -> list[Run]:
    """Every seed of these methods in the starter study."""
    study = reference_folder() / "starter"
    found: list[Run] = []
    for name in names:
        if not (folders := sorted(study.glob(f"{name}-seed*"))):
            raise ScoreFlowError(f"{study} holds no recorded run of {name}.")
        found += map(open_run, folders)
    return found
