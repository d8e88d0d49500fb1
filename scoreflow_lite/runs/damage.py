"""To be deleted: use the methods of `Run`."""

from ..errors import ScoreFlowError as Damaged
from .folder import Row, Run

__all__ = ["Damaged", "Row"]


def results_of(run: Run, prefix: str = "") -> list[Row]:
    return run.rows(f"{prefix}results")


def traces_of(run: Run, prefix: str = "") -> list[Row]:
    return run.rows(f"{prefix}traces")


def history_of(run: Run) -> list[Row]:
    return run.history
