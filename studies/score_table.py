"""Records the score table, in outputs/reference/. It takes the recorded replies where it can, and adds its own to them.

python studies/score_table.py
"""

import gzip
import json
import os

from study import record_calls, splits_of

from scoreflow_lite import Settings, storage
from scoreflow_lite.profiles import TABLE_CONDITIONS, TABLE_SIZES
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.settings import outputs_folder, reference_folder
from scoreflow_lite.workflows import prompts, table
from scoreflow_lite.workflows.grammar import assemble

STEPS, DIRECT = f'custom("{prompts.STEPS}")', f'custom("{prompts.DIRECT}")'
FIRSTS = [f"    answer = {call}\n" for call in (STEPS, DIRECT, "answer_generate()", "programmer()")]
SWITCHES = [
    ('"Error" in answer', STEPS),
    ('"Error" in answer', "programmer()"),
    ("len(answer) > 200", DIRECT),
    ('"assert" in problem', STEPS),
    ("any(c.isdigit() for c in problem)", "programmer()"),
]
SECONDS = ["", "    answer = programmer(answer)\n", "    answer = test(answer)\n"]
SECONDS += [f"    if {condition}:\n        answer = {call}\n" for condition, call in SWITCHES]
WORKFLOWS = [assemble([first, second]) for first in FIRSTS for second in SECONDS]


def measure(settings, tasks, repeats, calls):
    """Each task's row of the table. `calls` gains each distinct call, with its place and its counts."""
    scorer, rows = open_scorer(settings), {}
    for scored in scorer.score([(workflow, task) for task in tasks for workflow in WORKFLOWS], repeats):
        runs = []
        for grade, trace in zip(scored.grades, scored.traces):
            places = []
            for request, reply in (call for step in trace.steps for call in step.calls):
                counts = [reply.prompt_tokens, reply.reply_tokens, reply.cut]
                places.append(calls.setdefault(request, (len(calls), counts))[0])
            runs.append([grade, places])
        rows.setdefault(table.key_of(scored.task), []).append(runs)
    return rows


if __name__ == "__main__":
    os.environ["SCOREFLOW_OUTPUTS"] = str(outputs_folder() / "studies" / "score_table")
    settings, calls = Settings(**TABLE_CONDITIONS, **TABLE_SIZES, recorded=True), {}
    splits = splits_of(settings)
    runs = measure(settings, splits.train, settings.repeats, calls)
    runs |= measure(settings, splits.validation + splits.test, settings.test_repeats, calls)
    stored = {"format": table.FORMAT, "workflows": WORKFLOWS, "calls": [n for _, n in calls.values()], "runs": runs}
    storage.write_bytes(reference_folder() / table.FILE, gzip.compress(json.dumps(stored).encode(), mtime=0))
    record_calls()
    print(f"{len(runs)} tasks, {len(WORKFLOWS)} workflows, {len(calls):,} distinct calls.")
