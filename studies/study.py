"""Runs the study, and records it in outputs/reference/STUDY/. docs/results.md has its protocol.

    python studies/study.py [--on starter|combined|unseen|priced|writing] [--only NAME ...] [--seeds N ...] [--missing]
                            [--real-tasks FILES] [--unseen-tasks FILE] [--faithful-tasks FILE]

It works in outputs/studies/, and resumes when it is run again. Then run room.py, claims.py and tables.py.
"""

import argparse
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from record import keep_replies
from score_table import SIZES

from scoreflow_lite import Settings, Task, evaluate, load_tasks, open_run, optimize, storage
from scoreflow_lite.course import warm_started
from scoreflow_lite.profiles import LARGE
from scoreflow_lite.runs import Run
from scoreflow_lite.runs.saving import score_run
from scoreflow_lite.scoring import Scorer, open_scorer
from scoreflow_lite.settings import outputs_folder, reference_folder
from scoreflow_lite.tasks.benchmarks import digest
from scoreflow_lite.tasks.listed import listing
from scoreflow_lite.tasks.loading import splits_of, tasks_of
from scoreflow_lite.tasks.splits import Splits
from scoreflow_lite.workflows.prompts import DIRECT, PLAIN_CODE, STEPS

REAL_TASKS = "gsm8k,mbpp,drop"
SHIPPED = "scoreflow-seed0"  # this record keeps its chosen adapter, and on the starter set its traces
HALF: dict[str, Any] = dict(n_train=48, n_validation=24, n_test=104, iterations=1)  # for a 3B generator on a CPU
WRITER: dict[str, Any] = dict(free_text=True, blocks="all", n_train=64, n_validation=40, n_test=104, repeats=1)
UNSEEN = 80
DRAW_NOTHING = ("cot", "self_consistency", "fixed", "ensemble", "larger_executor")  # so one seed is enough


@dataclass(frozen=True)
class Trial:
    """One seed on one table. Every run has the same tasks and the same replies: the seed is the method's own luck."""

    study: str
    tasks: str
    seed: int

    def options(self, **more: Any) -> dict[str, Any]:
        return {"profile": "cpu", "tasks": self.tasks, "seed": self.seed, "task_seed": 0} | more

    def on_table(self, **more: Any) -> dict[str, Any]:
        return self.options(score_table=True, **more)

    def on_replies(self, **more: Any) -> dict[str, Any]:
        """The table's tasks, with the replies' text. For real tasks the executor runs, unless its cache has them."""
        if self.study == "starter":
            return self.options(recorded=True, **more)
        replay = Settings.create(**self.on_table())
        return self.options(tasks=tasks_of(replay), **replay.values(SIZES), **more)

    def as_writer(self, **more: Any) -> dict[str, Any]:
        """With a cache of its own, which holds no text of a benchmark, so that its replies can be recorded."""
        return self.options(recorded=True, cache=outputs_folder() / "writing" / "cache", **more)

    def folder_of(self, name: str) -> Path:
        return reference_folder() / self.study / f"{name}-seed{self.seed}"

    @property
    def budget(self) -> int:
        return int(open_run(self.folder_of("scoreflow")).summary["cost"]["optimization"]["calls"])


def scoreflow(trial: Trial) -> Run:
    has_traces = trial.study == "starter" and trial.seed == 0
    return optimize("scoreflow", **(trial.on_replies() if has_traces else trial.on_table()))


def replayed(method: str, trial: Trial, **options: Any) -> Run:
    return optimize(method, **trial.on_table(**options))


def router(trial: Trial) -> Run:
    return replayed("router", trial, budget=trial.budget)


def on_policy(objective: str, trial: Trial) -> Run:
    """PPO and GRPO learn from fresh samples alone, so they get more rounds, within the same budget of calls."""
    return replayed("scoreflow", trial, objective=objective, iterations=6, patience=6, budget=trial.budget)


def searched(method: str, trial: Trial, **options: Any) -> Run:
    """The optimizer really runs. The table does not keep the text of each block, which JudgeFlow's judge reads."""
    options = {"optimizer": LARGE, "rounds": "none", "budget": trial.budget} | options
    return optimize(method, **(trial.on_replies(**options) if method == "judgeflow" else trial.on_table(**options)))


def cot(trial: Trial) -> Run:
    return evaluate("cot", **trial.on_table(split="test"))


def self_consistency(trial: Trial) -> Run:
    return evaluate("self_consistency", **trial.on_replies(split="test"))


def larger_executor(trial: Trial) -> Run:
    return evaluate("cot", **trial.options(split="test", executor=LARGE, n_test=104))


def live(trial: Trial) -> Run:
    """The executor really runs, with a cache of its own, which holds nothing at the start."""
    return optimize("scoreflow", **trial.options(cache=outputs_folder() / "live-cache"))


def each_family_alone(method: str, trial: Trial) -> Run:
    """A run for math, one for questions and one for code. AFlow gets the calls that ScoreFlow needed on that family."""
    settings = Settings.create(**trial.on_replies())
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
            calls = open_run(trial.folder_of("scoreflow_alone")).summary["calls_by_family"][family]
            options = {"optimizer": LARGE, "rounds": "none", "budget": calls}
        parts[family] = optimize(method, settings, tasks=tasks, **options)
    chosen = {row["task_id"]: row["workflow"] for part in parts.values() for row in part.results}
    workflows = [chosen[task.id] for task in splits.test]
    calls = {family: part.summary["cost"]["optimization"]["calls"] for family, part in parts.items()}
    scorer = open_scorer(Settings.create(**trial.on_table()))
    mark, details = storage.fingerprint(workflows), {"calls_by_family": calls}
    return score_run(f"{method}_alone", scorer, splits.test, lambda _: workflows, mark, details)


def unseen_tasks(trial: Trial) -> list[Task]:
    """A random draw from the tasks that the real table does not hold."""
    known = {entry["problem"] for entry in listing().values()}
    others = [task for task in load_tasks(trial.tasks) if digest(task.problem) not in known]
    return Random(0).sample(others, UNSEEN)


def on_unseen(shipped: bool, trial: Trial) -> Run:
    """The generator of the real table, or chain of thought, with the executor live."""
    if shipped:
        return evaluate(reference_folder() / "combined" / SHIPPED, tasks=unseen_tasks(trial), split="all")
    return evaluate("cot", **trial.options(tasks=unseen_tasks(trial), split="all"))


def writer(trial: Trial) -> Run:
    return optimize("scoreflow", **trial.as_writer(**WRITER))


def aflow_as_writer(trial: Trial) -> Run:
    return optimize("aflow", **trial.as_writer(**WRITER, optimizer=LARGE, rounds="none", budget=trial.budget))


def ensemble(trial: Trial) -> Run:
    return evaluate("ensemble", **trial.as_writer(split="test", n_test=WRITER["n_test"]))


def as_written(name: str, trial: Trial, write: Callable[[Scorer, Splits], list[str]]) -> Run:
    """Score these workflows on the writer's test tasks."""
    settings = Settings.create(**trial.as_writer(**WRITER))
    scorer, splits = open_scorer(settings), splits_of(settings)
    workflows = write(scorer, splits)
    return score_run(name, scorer, splits.test, lambda _: workflows, storage.fingerprint(workflows), {})


def untrained(trial: Trial) -> Run:
    return as_written("untrained", trial, lambda scorer, splits: warm_started(scorer, splits.train).write(splits.test))


def reworded(name: str, instruction: str, trial: Trial) -> Run:
    """The writer's workflows, with one of the menu's instructions in the place of each of its own."""
    workflows = [row["workflow"] for row in open_run(trial.folder_of("scoreflow")).results]
    for operator, text in (("custom", instruction), ("code_generate", PLAIN_CODE)):
        workflows = [re.sub(rf'{operator}\(".*?"\)', f'{operator}("{text}")', each) for each in workflows]
    return as_written(name, trial, lambda scorer, splits: workflows)


# Each run, and its number of seeds. ScoreFlow comes first, since it sets the budget.
Runs = dict[str, tuple[Callable[[Trial], Run], int]]
ON_BOTH: Runs = {
    "scoreflow": (scoreflow, 5),
    "cot": (cot, 1),
    "self_consistency": (self_consistency, 1),
    "fixed": (partial(replayed, "fixed"), 1),
    "router": (router, 3),
    "aflow": (partial(searched, "aflow"), 5),
    "dpo": (partial(replayed, "scoreflow", objective="dpo"), 3),
}
ON_STARTER: Runs = {
    "sft": (partial(replayed, "scoreflow", objective="sft"), 3),
    **{name: (partial(on_policy, name), 3) for name in ("ppo", "grpo")},
    **{f"alpha_{alpha}": (partial(replayed, "scoreflow", alpha=alpha), 3) for alpha in (0, 100)},
    "judgeflow": (partial(searched, "judgeflow"), 3),
    "random_blame": (partial(searched, "judgeflow", blame="random"), 3),
    "aflow_without_budget": (partial(searched, "aflow", rounds=20, budget="none"), 3),
    "scoreflow_alone": (partial(each_family_alone, "scoreflow"), 3),
    "aflow_alone": (partial(each_family_alone, "aflow"), 3),
    "larger_executor": (larger_executor, 1),
    "larger_generator": (partial(replayed, "scoreflow", profile="gpu", **HALF), 1),
    "live": (live, 1),
}
ON_PRICED: Runs = {
    "scoreflow": (partial(replayed, "scoreflow"), 5),
    "alpha_3": (partial(replayed, "scoreflow", alpha=3), 5),
    "dpo": (partial(replayed, "scoreflow", objective="dpo"), 5),
    "fixed": (partial(replayed, "fixed"), 1),
    "router": (partial(replayed, "router"), 1),
}
ON_UNSEEN: Runs = {"scoreflow": (partial(on_unseen, True), 1), "cot": (partial(on_unseen, False), 1)}
ON_WRITING: Runs = {
    "scoreflow": (writer, 3),
    "untrained": (untrained, 3),
    "with_steps": (partial(reworded, "with_steps", STEPS), 3),
    "with_direct": (partial(reworded, "with_direct", DIRECT), 3),
    "ensemble": (ensemble, 1),
    "aflow": (aflow_as_writer, 1),
}
STUDIES = dict(starter=ON_BOTH | ON_STARTER, combined=ON_BOTH, unseen=ON_UNSEEN, priced=ON_PRICED, writing=ON_WRITING)
TASKS = dict(starter="starter", combined=REAL_TASKS, unseen="drop", priced="faithful-cot", writing="starter")
NAMES = list(dict.fromkeys(name for runs in STUDIES.values() for name in runs))


def record(run: Run, trial: Trial, name: str) -> None:
    """A record holds no path of the machine that made it, and no text of a benchmark."""
    target, is_starter = trial.folder_of(name), TASKS[trial.study] == "starter"
    shutil.rmtree(target, ignore_errors=True)
    kept = ["results", "history"]
    if target.name == SHIPPED and trial.study in ("starter", "combined", "writing"):
        storage.write_bytes(target / run.summary["adapter"], (run.folder / run.summary["adapter"]).read_bytes())
        kept += [
            "start_results",
            *(["traces", "start_traces", "samples", "training", "train_tasks"] if is_starter else []),
        ]
    for rows in kept:
        if run.file(rows).exists():
            storage.write(target / f"{rows}.jsonl.gz", run.rows(rows))
    settings = run.summary["settings"] | {"out": None, "cache": None, "tasks": TASKS[trial.study]}
    storage.write(target / "summary.json", {**run.summary, "settings": settings})


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--on", nargs="+", choices=STUDIES, default=list(STUDIES), help="the tables")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, help="by default those that the study has for each run")
    parser.add_argument("--missing", action="store_true", help="leave out the runs that have a record")
    parser.add_argument("--real-tasks", default=REAL_TASKS, metavar="FILES", help="your copies, in place of the hub's")
    parser.add_argument("--faithful-tasks", default=TASKS["priced"], metavar="FILE", help="in place of the download")
    parser.add_argument("--unseen-tasks", default=TASKS["unseen"], metavar="FILE", help="in place of the hub's DROP")
    args = parser.parse_args(arguments)
    sources = TASKS | {"combined": args.real_tasks, "unseen": args.unseen_tasks, "priced": args.faithful_tasks}
    os.environ["SCOREFLOW_OUTPUTS"] = str(outputs_folder() / "studies")
    for study in args.on:
        for name in (name for name in args.only if name in STUDIES[study]):
            make, seeds = STUDIES[study][name]
            for seed in args.seeds if args.seeds and name not in DRAW_NOTHING else range(seeds):
                trial = Trial(study, sources[study], seed)
                if not (args.missing and (trial.folder_of(name) / "summary.json").exists()):
                    run = make(trial)
                    record(run, trial, name)
                    if study == "writing":
                        keep_replies(outputs_folder() / "writing")
                    print(f"{study}/{name}-seed{seed}: {run.summary['score']:.3f}", flush=True)


if __name__ == "__main__":
    main()
