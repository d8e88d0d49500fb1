"""The run that the student's own loop makes in lesson 08. It is an ordinary run folder, and lesson 09 reads it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .. import storage
from ..pairs import Sample
from ..runs.folder import RESULTS_VERSION, Row, Run, adapter_path, open_run
from ..runs.questions import tasks_hash
from ..runs.saving import make_run
from ..scoring import Scored, Scorer
from ..scoring.validation import Outcome, always
from ..settings import Settings, outputs_folder
from ..tasks.loading import splits_of
from ..tasks.splits import Splits


def own_folder(settings: Settings) -> Path:
    return outputs_folder() / "runs" / f"your-scoreflow-{settings.profile}-seed{settings.seed}"


def keep_own_run(
    scorer: Scorer,
    generator: Any,
    splits: Splits,
    history: Sequence[Row],
    chosen: int,
    tested: list[Scored],
    sampled: Sequence[Sequence[Sample]] = (),
) -> Run:
    """Store the generator's adapter, which is that of iteration `chosen`, with its results on the test tasks.

    `sampled` holds each iteration's samples, for `export` to pair. An earlier run in the folder is set aside.
    """

    def store(folder: Path) -> Outcome:
        generator.save(adapter_path(folder, chosen))
        if rows := [asdict(each) | {"iteration": n} for n, samples in enumerate(sampled, 1) for each in samples]:
            storage.write(folder / "samples.jsonl", rows)
            storage.write(folder / "train_tasks.jsonl", ({"task_id": t.id, "problem": t.problem} for t in splits.train))
        workflows = [each.workflow for each in tested]
        return Outcome(always(generator.template), lambda tasks: workflows, list(history), {"best_iteration": chosen})

    scorer = replace(scorer, settings=scorer.settings.changed(out=own_folder(scorer.settings)))
    return make_run("scoreflow", scorer, splits, store, again=True)


def own_run(settings: Settings) -> Run | None:
    """That run, unless there is none yet, or it had other test tasks, another executor or another release's grading."""
    if not (own_folder(settings) / "summary.json").is_file():
        return None
    run = open_run(own_folder(settings))
    had = run.summary["test_tasks"], run.settings.executor, run.summary["results_version"]
    return run if had == (tasks_hash(splits_of(settings).test), settings.executor, RESULTS_VERSION) else None
