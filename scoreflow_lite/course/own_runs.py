"""The run that the student's own loop makes in lesson 08. It is an ordinary run folder, and lesson 09 reads it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from .. import storage
from ..runs.folder import Run, open_run
from ..runs.questions import form_of
from ..runs.saving import recording
from ..runs.seen import seen_in
from ..scoring import Scored, Scorer
from ..settings import Settings, outputs_folder
from ..stats import paired_interval
from ..tasks.loading import splits_of
from ..tasks.splits import Splits


def own_folder(settings: Settings) -> Path:
    return outputs_folder() / "runs" / f"your-scoreflow-{settings.profile}-seed{settings.seed}"


def keep_own_run(
    scorer: Scorer, generator: Any, splits: Splits, history: Sequence[dict[str, Any]], chosen: int, tested: list[Scored]
) -> Run:
    """Store the generator's adapter, which is that of iteration `chosen`, with its results on the test tasks.

    As in the library's runs, the gain is counted from the template. An earlier run in the folder is set aside.
    """
    from ..runs.checkpoints import adapter_path  # this loads torch, which `own_run` does not need

    settings, tasks = scorer.settings, splits.train + splits.validation + splits.test
    with scorer.meter.counting("start"):
        start = scorer.score([(generator.template, task) for task in splits.test], settings.test_repeats)
    before, after = [each.score for each in start], [each.score for each in tested]
    details = {
        "start_score": fmean(before),
        "gain_interval": paired_interval(after, before, [task.group for task in splits.test]),
        "best_iteration": chosen,
        "n_train": len(splits.train),
        "n_validation": len(splits.validation),
        "seen": seen_in(splits),
        "form": form_of(tasks),
    }
    scorer = replace(scorer, settings=settings.changed(out=own_folder(settings)))
    with recording("scoreflow", scorer, tasks, again=True) as recorder:
        generator.save(adapter_path(recorder.folder, chosen))
        storage.write(recorder.folder / "history.jsonl", history)
        recorder.write_results(start, "start_")
        recorder.conclude(tested, details)
    return recorder.result()


def own_run(settings: Settings) -> Run | None:
    """That run, unless there is none yet, or it had other test tasks or another executor than these settings."""
    if not (own_folder(settings) / "summary.json").is_file():
        return None
    run = open_run(own_folder(settings))
    test_tasks = storage.fingerprint([[task.id, task.problem] for task in splits_of(settings).test])
    return run if run.summary["test_tasks"] == test_tasks and run.settings.executor == settings.executor else None
