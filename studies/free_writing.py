"""How well the generator keeps the form without a grammar, before and after training. No test task is read.

python studies/free_writing.py
"""

import re
from statistics import fmean

from study import splits_of

from scoreflow_lite import Settings, storage
from scoreflow_lite.runs.checkpoints import warm_started
from scoreflow_lite.scoreflow import iterate
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.workflows.grammar import MENUS

TRAINING_TASKS, VALIDATION_TASKS, SAMPLES = 12, 12, 8


def measure(generator, tasks):
    drafts = generator.sample(tasks, SAMPLES, label="free writing", redraws=0)
    written = {text for draft in drafts if not draft.fault for text in re.findall(r'\("(.+?)"\)', draft.workflow)}
    grammar = generator.grammar.with_varied_instructions()
    shown = {text for menu in MENUS for text in grammar.expand(f"<{menu}>") + MENUS[menu]}
    valid = sum(not draft.fault for draft in drafts)
    return {"sampled": len(drafts), "valid": valid, "instructions": len(written), "own": len(written - shown)}


if __name__ == "__main__":
    settings = Settings.create(profile="cpu", grammar=False, k=6, repeats=1, iterations=1, epochs=8)
    splits, scorer = splits_of(settings), open_scorer(settings)
    generator, held_out = warm_started(scorer, splits.train), splits.validation[:VALIDATION_TASKS]
    record = {"format": 1, "before": measure(generator, held_out)}
    [done] = iterate(generator, scorer, splits.train[:TRAINING_TASKS])
    last_pass = done.measures[-len(done.terms) :]
    record |= {"after": measure(generator, held_out), "updates": len(done.measures)}
    record |= {name: fmean(row[name] for row in last_pass) for name in ("margin", "reward_winner")}
    storage.write(reference_folder() / "free_writing.json", record)
    print(record)
