"""Trials of the recipe on the score table's validation tasks. It never scores a test task.

    python studies/tuning.py '{"learning_rate": 0.003}' '{"objective": "dpo", "beta": 0.1}' ...

Each trial adds a line to outputs/reference/starter/tuning.jsonl. Its seed is none of the study's.
"""

import json
import sys
import time
from typing import Any

from scoreflow_lite import Settings
from scoreflow_lite.progress import say
from scoreflow_lite.rivals.objectives import make_terms
from scoreflow_lite.scoreflow import iterate
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.scoring.validation import validate
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.tasks.loading import splits_of
from scoreflow_lite.warm_start import warm_started

FILE = reference_folder() / "starter" / "tuning.jsonl"
SEED = 100
RECIPE = "objective seed learning_rate beta alpha epochs lora_depth k explore batch_size warm_start_steps".split()


def trial(options: dict[str, Any]) -> dict[str, Any]:
    settings = Settings.create(**{"profile": "cpu", "score_table": True, "seed": SEED} | options)
    scorer, splits = open_scorer(settings), splits_of(settings)
    generator = warm_started(scorer, splits.train)
    started = time.process_time()
    scores = [validate(scorer, generator.write, splits.validation)["validation_score"]]
    for done in iterate(generator, scorer, splits.train, splits.validation, scores, objective=make_terms):
        if done.updates:  # a generator that has collapsed writes only copies, which leave nothing to learn from
            scores.append(done.validation["validation_score"])
            say(f"iteration {done.number}: validation {scores[-1]:.3f}")
    seconds = round(time.process_time() - started)
    return {"settings": settings.values([*RECIPE, *options]), "validation_scores": scores, "cpu_seconds": seconds}


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        line = json.dumps(trial(json.loads(argument)))
        print(line, flush=True)
        with FILE.open("a", encoding="utf-8") as file:
            print(line, file=file)
