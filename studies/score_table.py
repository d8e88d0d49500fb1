"""Records the starter set's score table and its replies, in outputs/reference/. Run it again to resume.

    python studies/score_table.py [--cache FOLDER] [--share I/N]

It takes the recorded replies where it can, so raising a size pays only for what is new. On several cores, first run
`--share 0/2` and `--share 1/2` side by side with OMP_NUM_THREADS=1: each fills the cache for its share of the tasks.
"""

import argparse
import gzip
import json
from collections.abc import Sequence
from typing import Any

from scoreflow_lite import Settings, Task, storage
from scoreflow_lite.executors import recorded
from scoreflow_lite.executors.calls import Reply, key_of
from scoreflow_lite.profiles import REPLAY
from scoreflow_lite.rivals import baseline, without
from scoreflow_lite.rivals.blocks import blocks_of
from scoreflow_lite.scoring import Scored, open_scorer, replay
from scoreflow_lite.scoring.live import LiveScorer
from scoreflow_lite.settings import outputs_folder, reference_folder
from scoreflow_lite.tasks.loading import splits_of

# A replay cannot change these.
CONDITIONS = (
    *REPLAY,
    *"difficulty operators blocks executor_temperature prompts reply_tokens grammar free_text".split(),
)
SIZES = ("n_train", "n_validation", "n_test", "repeats", "test_repeats")


def columns(scorer: LiveScorer) -> list[str]:
    """The menu, and then what shares all its calls: two baselines, and each workflow without its first block."""
    menu = scorer.grammar.expand("<workflow>")
    skipped = [without(blocks, 0) for workflow in menu if len(blocks := blocks_of(workflow)) > 1]
    return list(dict.fromkeys([*menu, baseline("cot", "mixed"), baseline("io", "mixed"), *skipped]))


def measure(scorer: LiveScorer, workflows: Sequence[str], share: slice) -> list[Scored]:
    settings, splits = scorer.settings, splits_of(scorer.settings)

    def jobs(tasks: list[Task]) -> list[tuple[str, Task]]:
        return [(workflow, task) for task in tasks[share] for workflow in workflows]

    others = jobs(splits.validation) + jobs(splits.test)
    return scorer.score(jobs(splits.train)) + scorer.score(others, settings.test_repeats)


def write(scorer: LiveScorer, workflows: Sequence[str], results: Sequence[Scored]) -> None:
    replies: dict[str, Reply] = {}
    places: dict[str, int] = {}
    runs: dict[str, list[Any]] = {}
    for scored in results:
        cell = []
        for grade, trace in zip(scored.grades, scored.traces):
            calls = [
                (key_of(scorer.executor.backend, asked), reply) for step in trace.steps for asked, reply in step.calls
            ]
            replies.update(calls)
            cell.append([grade, [places.setdefault(key, len(places)) for key, _ in calls]])
        runs.setdefault(replay.key_of(scored.task), []).append(cell)
    table = {
        "format": replay.FORMAT,
        "conditions": scorer.settings.values(CONDITIONS),
        "sizes": scorer.settings.values(SIZES),
        "workflows": workflows,
        "calls": [[replies[key].prompt_tokens, replies[key].reply_tokens, replies[key].cut] for key in places],
        "runs": runs,
    }
    storage.write_bytes(reference_folder() / replay.FILE, gzip.compress(json.dumps(table).encode(), mtime=0))
    storage.write_bytes(
        reference_folder() / recorded.FILE, recorded.encode_recorded({**scorer.executor.recorded, **replies})
    )
    print(f"{len(runs)} tasks, {len(workflows)} workflows, {len(places):,} distinct calls.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", default=outputs_folder() / "studies" / "cache")
    parser.add_argument("--share", default="0/1")
    args = parser.parse_args()
    first, step = map(int, args.share.split("/"))
    scorer = open_scorer(Settings.create(profile="cpu", task_seed=0, recorded=True, cache=args.cache))
    assert isinstance(scorer, LiveScorer)
    workflows = columns(scorer)
    results = measure(scorer, workflows, slice(first, None, step))
    if step == 1:
        write(scorer, workflows, results)


if __name__ == "__main__":
    main()
