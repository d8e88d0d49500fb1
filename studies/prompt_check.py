"""Tries the operators' prompts on training rows of real benchmarks, and writes outputs/reference/prompt_check.json.

python studies/prompt_check.py [GSM8K MBPP DROP]     three files of training rows; by default the hub's
"""

import os
import sys
from statistics import fmean

from scoreflow_lite import Settings, load_tasks, storage
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.settings import outputs_folder, reference_folder
from scoreflow_lite.stats import paired_interval
from scoreflow_lite.tasks import split_tasks
from scoreflow_lite.workflows import prompts
from scoreflow_lite.workflows.operators import PROGRAM_FAILED

CALLS = {
    "GSM8K": (32, [f'custom("{prompts.STEPS}")', "programmer()"]),
    "MBPP": (16, [f'code_generate("{prompts.PLAIN_CODE}")']),
    "DROP": (16, ["answer_generate()"]),
}
STYLES = ("examples", "rules")


def counts(scored):
    firsts = [each.traces[0].replies[0] for each in scored]
    return {
        "scores": [each.score for each in scored],
        "tokens": fmean(each.tokens for each in scored),
        "answered_at_once": sum(reply.text.lstrip().startswith("Answer") for reply in firsts),
        "cut": sum(reply.cut for reply in firsts),
        "program_failed": sum(PROGRAM_FAILED in each.traces[0].steps[0].notes for each in scored),
    }


if __name__ == "__main__":
    os.environ["SCOREFLOW_OUTPUTS"] = str(outputs_folder() / "studies" / "prompt_check")
    prompts.RULES[prompts.EVIDENCE] = prompts.EVIDENCE  # the library keeps these examples, and this shows why
    rows = []
    for name, source in zip(CALLS, sys.argv[1:] or map(str.lower, CALLS), strict=True):
        n, calls = CALLS[name]
        settings = Settings.create(profile="cpu", tasks=source, n_train=n)
        tasks = load_tasks(source)
        tasks = tasks[:n] if sys.argv[1:] else split_tasks(tasks, settings).train
        for call in calls:
            row = {"benchmark": name, "call": call}
            for style in STYLES:
                scorer = open_scorer(settings.changed(prompts=style))
                row[style] = counts(scorer.score([(f"def workflow():\n    return {call}", t) for t in tasks], 1))
                print(name, call, style, fmean(row[style]["scores"]), row[style] | {"scores": ""}, flush=True)
            sides = row["rules"]["scores"], row["examples"]["scores"]
            rows.append(row | {"interval": paired_interval(*sides, [task.group for task in tasks])})
    storage.write(reference_folder() / "prompt_check.json", {"format": 1, "executor": settings.executor, "rows": rows})
