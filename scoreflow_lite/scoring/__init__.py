"""A workflow's score on a task: from a live executor, or replayed from the score table."""

from collections.abc import Sequence

from ..errors import ScoreFlowError
from ..executors.executor import open_executor
from ..executors.meter import Meter
from ..grading import grade
from ..ideas import with_ideas
from ..settings import Settings
from ..tasks import Task
from ..workflows.operators import OPERATORS, Operator
from .replay import ReplayedScorer, table_for
from .scorer import Grader, Scored, Scorer


def family_of(tasks: Sequence[Task]) -> str:
    families = {task.family for task in tasks}
    return families.pop() if len(families) == 1 else "mixed"


def open_scorer(
    settings: Settings,
    family: str = "mixed",
    grader: Grader | str | None = None,
    extra_operators: Sequence[Operator] = (),
) -> Scorer:
    settings, operators, own = with_ideas(settings, family, None if grader is grade else grader, extra_operators)
    meter = Meter(settings)
    if not settings.score_table:
        return Scorer(settings, family, operators, meter, open_executor(settings, meter), own)
    if own or any(each not in OPERATORS.values() for each in operators.values()):
        raise ScoreFlowError("The score table holds grades alone, so it cannot use your own grader or operators.")
    return ReplayedScorer(settings, family, operators, meter, table=table_for(settings))
