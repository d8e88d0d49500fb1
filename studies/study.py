"""Runs the study on the starter set, and records it in outputs/reference/starter/. docs/results.md has its protocol.

    python studies/study.py [--only NAME ...] [--seeds N ...] [--missing]

It works in outputs/studies/, and resumes when it is run again. Then run claims.py and tables.py.
"""

import argparse
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from scoreflow_lite import Settings, evaluate, open_run, optimize, storage
from scoreflow_lite.commands import score_policy
from scoreflow_lite.profiles import LARGE
from scoreflow_lite.runs import Run
from scoreflow_lite.runs.checkpoints import adapter_path
from scoreflow_lite.runs.record import recording
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.settings import outputs_folder, reference_folder
from scoreflow_lite.tasks.loading import splits_of

SHIPPED = "scoreflow-seed0"  # this record keeps its traces and its chosen adapter
SMALL: dict[str, Any] = dict(n_train=24, n_validation=24, n_test=48, iterations=1)
HALF: dict[str, Any] = dict(n_train=48, n_validation=24, n_test=104, iterations=1)  # for a 3B generator on a CPU


def settings_for(seed: int, **options: Any) -> Settings:
    """Every run has the same tasks and the same replies. The seed is the method's own luck."""
    return Settings.create(**{"profile": "cpu", "seed": seed, "task_seed": 0} | options)


def record_of(name: str, seed: int) -> Run:
    return open_run(reference_folder() / "starter" / f"{name}-seed{seed}")


def budget_of(seed: int) -> int:
    return int(record_of("scoreflow", seed).summary["cost"]["optimization"]["calls"])


def scoreflow(seed: int) -> Run:
    """The recorded replies give the table's scores, and traces too."""
    return optimize("scoreflow", settings_for(seed, recorded=True)) if seed == 0 else replayed("scoreflow", seed)


def replayed(method: str, seed: int, **options: Any) -> Run:
    return optimize(method, settings_for(seed, score_table=True, **options))


def router(seed: int) -> Run:
    return replayed("router", seed, budget=budget_of(seed))


def searched(method: str, seed: int, **options: Any) -> Run:
    """These show the replies' text to a model, which really runs."""
    options = {"rounds": "none", "budget": budget_of(seed)} | options
    return optimize(method, settings_for(seed, recorded=True, optimizer=LARGE, **options))


def baseline(name: str, seed: int, **options: Any) -> Run:
    return evaluate(name, settings_for(seed, split="test", **options))


def live(seed: int) -> Run:
    """The executor really runs, with a cache that holds nothing."""
    return optimize("scoreflow", settings_for(seed, cache=outputs_folder() / "live-cache", **SMALL))


def each_family_alone(method: str, seed: int) -> Run:
    """A run for math, one for questions and one for code. AFlow gets the calls that ScoreFlow needed on that family."""
    settings = settings_for(seed, recorded=True)
    splits, parts = splits_of(settings), {}
    for family in dict.fromkeys(task.family for task in splits.train):
        tasks = [
            replace(task, split=split)
            for split in ("train", "validation", "test")
            for task in getattr(splits, split)
            if task.family == family
        ]
        options: dict[str, Any] = {}
        if method == "aflow":
            calls = record_of("scoreflow_alone", seed).summary["calls_by_family"][family]
            options = {"optimizer": LARGE, "rounds": "none", "budget": calls}
        parts[family] = optimize(method, settings, tasks=tasks, **options)
    chosen = {row["task_id"]: row["workflow"] for part in parts.values() for row in part.results}
    workflows = [chosen[task.id] for task in splits.test]
    calls = {family: part.summary["cost"]["optimization"]["calls"] for family, part in parts.items()}
    scorer = open_scorer(settings_for(seed, score_table=True))
    with recording(f"{method}_alone", scorer, splits.test, storage.fingerprint(workflows)) as recorder:
        if not recorder.finished:
            recorder.conclude(
                score_policy(scorer, lambda _: workflows, splits.test, "inference"), {"calls_by_family": calls}
            )
    return recorder.result()


# Each run, as a function of the seed, and its number of seeds. ScoreFlow comes first, since it sets the budget.
RUNS: dict[str, tuple[Callable[[int], Run], int]] = {
    "scoreflow": (scoreflow, 5),
    "cot": (partial(baseline, "cot", score_table=True), 1),
    "self_consistency": (partial(baseline, "self_consistency", recorded=True), 1),
    "fixed": (partial(replayed, "fixed"), 1),
    "router": (router, 3),
    "aflow": (partial(searched, "aflow"), 5),
    **{name: (partial(replayed, "scoreflow", objective=name), 3) for name in ("dpo", "sft", "ppo", "grpo")},
    **{f"alpha_{alpha}": (partial(replayed, "scoreflow", alpha=alpha), 3) for alpha in (0, 100)},
    "judgeflow": (partial(searched, "judgeflow"), 3),
    "random_blame": (partial(searched, "judgeflow", blame="random"), 3),
    "aflow_without_budget": (partial(searched, "aflow", rounds=20, budget="none"), 3),
    "scoreflow_alone": (partial(each_family_alone, "scoreflow"), 3),
    "aflow_alone": (partial(each_family_alone, "aflow"), 3),
    "larger_executor": (partial(baseline, "cot", executor=LARGE, n_test=104), 1),
    "larger_generator": (partial(replayed, "scoreflow", profile="gpu", **HALF), 1),
    "small_replay": (partial(replayed, "scoreflow", **SMALL), 1),
    "small_live": (live, 1),
}


def record(run: Run, name: str) -> None:
    """A record holds no path of the machine that made it."""
    target = reference_folder() / "starter" / name
    shutil.rmtree(target, ignore_errors=True)
    kept = ["results.jsonl", "history.jsonl"]
    if name == SHIPPED:
        adapter = adapter_path(run.folder, run.summary["best_iteration"]).relative_to(run.folder)
        kept += [str(adapter), "start_results.jsonl", "traces.jsonl", "samples.jsonl", "training.jsonl"]
    for file in kept:
        if (run.folder / file).exists():
            storage.write_bytes(target / file, (run.folder / file).read_bytes())
    settings = run.summary["settings"] | {"out": None, "cache": None}
    storage.write(target / "summary.json", run.summary | {"settings": settings})


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS), metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, help="of those that the study has for each run")
    parser.add_argument("--missing", action="store_true", help="leave out the runs that have a record")
    args = parser.parse_args(arguments)
    os.environ["SCOREFLOW_OUTPUTS"] = str(outputs_folder() / "studies")
    for method in args.only:
        make, seeds = RUNS[method]
        for seed in (seed for seed in args.seeds or range(seeds) if seed < seeds):
            name = f"{method}-seed{seed}"
            if not (args.missing and (reference_folder() / "starter" / name / "summary.json").exists()):
                run = make(seed)
                record(run, name)
                print(f"{name}: {run.summary['score']:.3f}", flush=True)


if __name__ == "__main__":
    main()
