"""Going on with a run that an earlier release began."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import ScoreFlowError
from ...pairs import Sample
from ...progress import say
from ...scoring import Scorer
from ...scoring.validation import Policy, validate
from ...settings import Settings, outputs_folder
from ...tasks import Task
from ..folder import read_versioned
from . import is_older, uses_starter

if TYPE_CHECKING:
    from ...generator import Generator

SIZES = ("n_train", "n_validation", "n_test")


def as_begun(settings: Settings, tasks: list[Task]) -> tuple[Settings, list[Task]]:
    """For an earlier release's run in `out`: it split every file as a benchmark, and its sizes were only caps."""
    record = Path(settings.out or "", "run.json")
    if not (settings.out and record.is_file() and is_older(stored := read_versioned(record))):
        return settings, tasks
    if stored["settings"].get("score_table"):
        raise ScoreFlowError(
            f"{settings.out} replays the score table of an earlier release, which has been recorded anew since. "
            "Name another folder with `out`, or use `again`."
        )
    given = tuple(name for name in settings.given if name not in SIZES)
    settings = replace(settings, given=given, stored=(*settings.stored, *SIZES))  # type: ignore[call-arg]
    return settings, [replace(task, benchmark=True) for task in tasks]


def comparable(stored: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
    """A run.json's method, and the fingerprints that must hold. Corrected grading is no reason to refuse an old run."""
    method, inputs = stored["method"], dict(stored["inputs"])
    if is_older(stored):
        inputs.pop("grading of the tasks", None)
        method = method.replace("-moved", "-transfer")
    return method, inputs


def why_tasks_changed(stored: Mapping[str, Any]) -> str:
    if not is_older(stored):
        return ""
    if uses_starter(stored):
        return ", since the starter set is no longer that of the release that began it"
    return ", or the release that began it read them in another way"


def mention_unfinished(method: str, settings: Settings) -> None:
    """The defaults have changed, so the command that began such a run now starts another, unless `out` names it."""
    for record in sorted((outputs_folder() / "runs").glob(f"{method}-seed{settings.seed}-*/run.json")):
        with suppress(ScoreFlowError):  # another run's damaged folder is no reason to stop this one
            stored = read_versioned(record)
            same_tasks = stored["settings"].get("tasks") == settings.tasks and not uses_starter(stored)
            if is_older(stored) and same_tasks and not record.with_name("summary.json").exists():
                say(f"An earlier release left a run on these tasks unfinished. To go on, add --out {record.parent}")


def regraded_samples(
    rows: Sequence[Mapping[str, Any]], generator: "Generator", scorer: Scorer, tasks: Sequence[Task]
) -> list[Sample]:
    """Graded as new samples will be, since they are paired with those. The cache holds nearly all of the calls."""
    by_id = {task.id: task for task in tasks}
    jobs = list(dict.fromkeys((row["workflow"], by_id[row["task_id"]]) for row in rows))
    with scorer.meter.counting("regrading"):
        scores = {(each.workflow, each.task.id): scorer.value(each) for each in scorer.score(jobs)}
    samples = []
    for row in rows:
        # Version 1 could spell a workflow in several ways. Such a sample takes the spelling that is drawn now.
        ids = tuple(row["ids"]) if generator.can_draw(row["ids"]) else generator.ids_of(row["workflow"])
        samples.append(Sample(**{**row, "ids": ids, "score": scores[row["workflow"], row["task_id"]]}))
    return samples


def regraded_history(
    history: Sequence[dict[str, Any]], policy_after: Callable[[int], Policy], scorer: Scorer, tasks: Sequence[Task]
) -> list[dict[str, Any]]:
    """Each iteration is validated again, so that the best is chosen under one grading."""
    with scorer.meter.counting("regrading"):
        return [row | validate(scorer, policy_after(row["step"]), tasks) | {"calls": row["calls"]} for row in history]
