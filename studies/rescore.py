"""After a change to the grading: scores the starter set's records again, from the workflows that they chose.

    python studies/rescore.py

First grade the table again, with score_table.py. Nothing is trained or searched, so each record keeps its choices and
its validation scores. Then run room.py, claims.py and tables.py.
"""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path

from study import SHIPPED, STUDIES, Trial, record

from scoreflow_lite import Settings, open_run, storage
from scoreflow_lite.runs import saving
from scoreflow_lite.runs.folder import RESULTS_VERSION, Run
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.scoring.validation import Outcome, always
from scoreflow_lite.tasks.loading import splits_of
from scoreflow_lite.tasks.splits import Splits

NO_REPLIES = ("live", "larger_executor", "self_consistency")  # we do not ship their replies, so they keep their grades
RENEWED = ("score", "interval", "by_source", "failed", "start_score", "gain_interval")


def rescored(run: Run, trial: Trial, scratch: Path) -> Run:
    options = trial.on_replies(cache=scratch / "cache") if run.folder.name == SHIPPED else trial.on_table()
    settings = Settings.create(**options, n_test=run.summary["n_tasks"])
    scorer, splits = open_scorer(settings), splits_of(settings)
    if "start_score" not in run.summary:
        splits = Splits([], [], splits.test)
    chosen = {row["task_id"]: row["workflow"] for row in run.results}
    outcome = Outcome(always(scorer.grammar.template), lambda tasks: [chosen[t.id] for t in tasks], run.rows("history"))

    folder = Path(shutil.copytree(run.folder, scratch / run.folder.name))
    renewed = {name: value for name, value in saving.test(scorer, splits, outcome, folder).items() if name in RENEWED}
    cost = run.summary["cost"] | {"inference": asdict(scorer.meter.needed["inference"])}
    storage.write(folder / "summary.json", {**run.summary, **renewed, "cost": cost, "results_version": RESULTS_VERSION})
    return open_run(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, (_, seeds) in STUDIES["starter"].items():
            for trial in (Trial("starter", "starter", seed) for seed in range(seeds) if name not in NO_REPLIES):
                before = open_run(trial.folder_of(name))
                record(after := rescored(before, trial, Path(scratch)), trial, name)
                print(f"{after.folder.name}: {before.summary['score']:.4f} -> {after.summary['score']:.4f}", flush=True)
