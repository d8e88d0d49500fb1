"""Records a score table in outputs/reference/, and for the starter set its replies too. Run it again to resume.

    python studies/score_table.py [--tasks gsm8k,mbpp,drop] [--share I/N]

Your own copies of the three benchmarks may stand for their names. Their replies quote them, so those stay in the
study's call cache, where study.py finds them. On several cores, first run `--share 0/2` and `--share 1/2` side by side
with OMP_NUM_THREADS=1: each fills the cache for its share of the tasks.
"""

import argparse
import gzip
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from record import encode_recorded

from scoreflow_lite import Settings, Task, load_tasks, score_tables, storage
from scoreflow_lite.executors.cache import RECORDED_FILE
from scoreflow_lite.executors.calls import Reply, Request, key_of
from scoreflow_lite.executors.executor import Executor, GoOn
from scoreflow_lite.rivals import baseline, without
from scoreflow_lite.rivals.blocks import blocks_of
from scoreflow_lite.scoring import Scored, Scorer, open_scorer, replay
from scoreflow_lite.settings import outputs_folder, reference_folder
from scoreflow_lite.tasks import listed
from scoreflow_lite.tasks.benchmarks import digest
from scoreflow_lite.tasks.loading import source_names, splits_of
from scoreflow_lite.tasks.splits import Splits, interleave, split_tasks

# A replay cannot change these.
CONDITIONS = (
    *"task_seed executor quantize_executor base_url tasks".split(),
    *"difficulty operators blocks executor_temperature prompts reply_tokens grammar free_text".split(),
)
REAL_CONDITIONS = (*(name for name in CONDITIONS if name not in ("tasks", "difficulty")), "test_tasks", "metric")
SIZES = ("n_train", "n_validation", "n_test", "repeats", "test_repeats")
REAL_SIZES = {"n_train": 120, "n_validation": 60, "n_test": 360}
MOST_DRAWS = 3  # of one prompt, in a workflow of the menu


class Eager(Executor):
    """Asks for all draws of each first prompt at once, so that a long passage is read once and not three times."""

    def converse(self, requests: Sequence[Request], go_on: GoOn) -> None:
        awaited = set(requests)

        def pass_on(replies: dict[Request, Reply]) -> Sequence[Request]:
            following = go_on({request: reply for request, reply in replies.items() if request in awaited})
            awaited.difference_update(replies)
            awaited.update(following)
            return following

        draws = [replace(each, draw=(*each.draw[:2], n)) for each in dict.fromkeys(requests) for n in range(MOST_DRAWS)]
        super().converse(draws, pass_on)


def entry_for(task: Task, split: str) -> dict[str, str]:
    return {"benchmark": task.kind, "split": split, "problem": digest(task.problem)}


def list_real_tasks(tasks: str) -> None:
    """Draws the same number from each benchmark, and keeps the questions on one passage together."""
    sources = source_names(tasks)
    settings = Settings.create(profile="cpu", **{name: size // len(sources) for name, size in REAL_SIZES.items()})
    parts = [split_tasks(load_tasks(source), settings) for source in sources]
    entries = {
        task.id: entry_for(task, split)
        for split in ("train", "validation", "test")
        for task in interleave(getattr(part, split) for part in parts)
    }
    storage.write(reference_folder() / listed.FILE, {"format": listed.FORMAT, "tasks": entries})


def columns(scorer: Scorer) -> list[str]:
    """The menu, and then what shares all its calls: two baselines, and each workflow without its first block."""
    menu = scorer.grammar.expand("<workflow>")
    skipped = [without(blocks, 0) for workflow in menu if len(blocks := blocks_of(workflow)) > 1]
    return list(dict.fromkeys([*menu, baseline("cot", "mixed"), baseline("io", "mixed"), *skipped]))


def measure(scorer: Scorer, splits: Splits, workflows: Sequence[str], share: slice) -> list[Scored]:
    def jobs(tasks: list[Task]) -> list[tuple[str, Task]]:
        return [(workflow, task) for task in tasks[share] for workflow in workflows]

    others = jobs(splits.validation) + jobs(splits.test)
    return scorer.score(jobs(splits.train)) + scorer.score(others, scorer.settings.test_repeats)


def write(scorer: Scorer, workflows: Sequence[str], results: Sequence[Scored], real: bool) -> None:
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
        "format": score_tables.FORMAT,
        "conditions": scorer.settings.values(REAL_CONDITIONS if real else CONDITIONS),
        "sizes": scorer.settings.values(SIZES),
        "workflows": workflows,
        "calls": [[replies[key].prompt_tokens, replies[key].reply_tokens, replies[key].cut] for key in places],
        "runs": runs,
    }
    file = score_tables.REAL_FILE if real else score_tables.FILE
    storage.write_bytes(reference_folder() / file, gzip.compress(json.dumps(table).encode(), mtime=0))
    if not real:
        storage.write_bytes(
            reference_folder() / RECORDED_FILE, encode_recorded({**scorer.executor.recorded, **replies})
        )
    print(f"{len(runs)} tasks, {len(workflows)} workflows, {len(places):,} distinct calls.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", default="starter")
    parser.add_argument("--cache", default=outputs_folder() / "studies" / "cache")
    parser.add_argument("--share", default="0/1")
    args = parser.parse_args()
    first, step = map(int, args.share.split("/"))
    real = args.tasks != "starter"
    if real and not (reference_folder() / listed.FILE).exists():
        list_real_tasks(args.tasks)
    replayed = Settings.create(profile="cpu", tasks=args.tasks, score_table=True)
    sizes = replayed.values(SIZES)
    scorer = open_scorer(Settings.create(profile="cpu", task_seed=0, cache=args.cache, recorded=not real, **sizes))
    if real:
        scorer = replace(scorer, executor=Eager(**vars(scorer.executor)))
    workflows = columns(scorer)
    results = measure(scorer, splits_of(replayed), workflows, slice(first, None, step))
    if step == 1:
        write(scorer, workflows, results, real)


if __name__ == "__main__":
    main()
