"""What was tried for the combined study before its protocol was fixed. No test task is scored here.

python studies/combined_trials.py room [--data FOLDER] [--dtype DTYPE]   every workflow on the training tasks
python studies/combined_trials.py tune [--data FOLDER] [--dtype DTYPE]   the generator, on validation tasks
"""

import argparse
import os
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean

from study import COMBINED, aflow_files, splits_of

from scoreflow_lite import Settings, storage
from scoreflow_lite.rivals.blocks import blocks_of
from scoreflow_lite.rivals.router import room as room_in
from scoreflow_lite.runs.training import search
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.scoring.replay import grammar_of
from scoreflow_lite.settings import outputs_folder, reference_folder

ROOM, TRIALS = (reference_folder() / "combined" / name for name in ("room.json", "validation.jsonl"))
TUNING_SEED = 100
CHANGES = [{}, dict(token_price=0.2), dict(token_price=0.5, alpha=1)]


def room(settings):
    scorer, splits = open_scorer(settings), splits_of(settings)
    train = splits.train
    workflows = grammar_of(settings, scorer.operators).expand("<workflow>")
    scored = scorer.score([(workflow, task) for workflow in workflows for task in train])
    pool = {workflow: [each for each in scored if each.workflow == workflow] for workflow in workflows}
    firsts = {workflow: results for workflow, results in pool.items() if len(blocks_of(workflow)) == 1}
    rows = [
        {
            "workflow": workflow,
            "kind": kind,
            "score": fmean(e.score for e in its),
            "tokens": fmean(e.tokens for e in its),
        }
        for workflow, results in pool.items()
        for kind in dict.fromkeys(task.kind for task in train)
        for its in [[each for each in results if each.task.kind == kind]]
    ]
    validated = scorer.score([(workflow, task) for workflow in workflows for task in splits.validation], repeats=1)
    record = {
        "format": 1,
        "room": {"first answers": room_in(firsts), "with checks": room_in(pool)},
        "train": rows,
        "validation": {each: measured([run for run in validated if run.workflow == each]) for each in workflows},
        "validation_groups": [task.group for task in splits.validation],
    }
    storage.write(ROOM, record)


def measured(scored):
    return {"scores": [each.score for each in scored], "tokens": fmean(each.tokens for each in scored)}


def tune(settings):
    splits = splits_of(settings)
    for options in CHANGES:
        rows = storage.read(TRIALS) if TRIALS.exists() else []
        if any(row["options"] == options for row in rows):
            continue
        scorer = open_scorer(settings.changed(seed=TUNING_SEED, **options))
        with tempfile.TemporaryDirectory() as folder:
            outcome = search(scorer, splits.train, splits.validation, Path(folder))
            written = outcome.best(splits.validation)
        chosen = Counter((task.kind, workflow) for task, workflow in zip(splits.validation, written))
        row = {
            "format": 1,
            "options": options,
            "by_iteration": [step["validation_score"] for step in outcome.history],
            **measured(scorer.score(list(zip(written, splits.validation)), repeats=1)),
            "written": [{"kind": kind, "workflow": text, "tasks": n} for (kind, text), n in chosen.most_common()],
        }
        storage.write(TRIALS, [*rows, row])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("room", "tune"))
    parser.add_argument("--data", metavar="FOLDER")
    parser.add_argument("--dtype")
    args = parser.parse_args()
    os.environ["SCOREFLOW_OUTPUTS"] = str(outputs_folder() / "studies" / "combined")
    files = aflow_files(args.data) if args.data else {}
    globals()[args.step](Settings.create(profile="cpu", dtype=args.dtype, **COMBINED | files))
