"""The score table: real grades and token counts of a few dozen workflows on starter tasks, recorded once.

A run with `score_table` replays them, so no executor runs. Its generator still samples and trains for real.
"""

import gzip
import json
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ..errors import ScoreFlowError
from ..executors.calls import Reply, Request
from ..executors.meter import Meter
from ..settings import Settings, reference_folder
from ..storage import fingerprint
from ..tasks import Task
from .grammar import Grammar, grammar_for
from .operators import Operator
from .quality import canonical
from .runner import Step, Trace

FORMAT = 1
FILE = "score_table.json.gz"
NO_TEXT = "(replayed from the score table, which keeps no text)"
REPLAYED = Request((("user", NO_TEXT),), 0, 0.0)


@lru_cache(maxsize=1)
def read_table() -> dict[str, Any]:
    """`runs[task][workflow][repeat]` is a grade and the run's places in `calls`, which holds token counts."""
    path = reference_folder() / FILE
    try:
        table: dict[str, Any] = json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise ScoreFlowError(f"Cannot read the score table {path}: {error}") from error
    if table["format"] > FORMAT:
        raise ScoreFlowError(f"{path} has format {table['format']}, from a newer scoreflow-lite. Upgrade to use it.")
    return table


def grammar_of(settings: Settings, operators: Mapping[str, Operator]) -> Grammar:
    """The workflows that a run may write."""
    if settings.score_table:
        return Grammar({"workflow": read_table()["workflows"]})
    return grammar_for(operators, settings.free_text, settings.blocks)


def key_of(task: Task) -> str:
    return fingerprint([task.problem, task.answer])


def replay(jobs: Sequence[tuple[str, Task, int]], meter: Meter) -> tuple[list[Trace], list[float]]:
    """The trace and grade of each (workflow, task, repeat). The meter counts the calls that they once needed."""
    table = read_table()
    columns = {canonical(workflow): place for place, workflow in enumerate(table["workflows"])}
    column_of = {workflow: columns.get(canonical(workflow)) for workflow in {job[0] for job in jobs}}
    found = []
    for workflow, task, repeat in jobs:
        if column_of[workflow] is None:
            raise ScoreFlowError(f"The score table does not hold this workflow. Leave out score_table.\n{workflow}")
        try:
            found.append(table["runs"][key_of(task)][column_of[workflow]][repeat])
        except LookupError:
            raise ScoreFlowError(f"The score table has no run {repeat + 1} of the task {task.id}.") from None
    replies = {call: Reply(NO_TEXT, *table["calls"][call]) for _, calls in found for call in calls}
    meter.check_budget(set(map(str, replies)))
    for call, reply in replies.items():
        meter.note_needed(str(call), reply, (0.0, 0.0))
    traces = [
        Trace(workflow, task.visible(), repeat, [Step("replay", {}, 0, calls=[(REPLAYED, replies[c]) for c in calls])])
        for (workflow, task, repeat), (_, calls) in zip(jobs, found)
    ]
    return traces, [grade for grade, _ in found]
