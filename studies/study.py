"""Runs a study, and records it in outputs/reference/STUDY/. Run it again to resume.

python studies/study.py combined [--data FOLDER] [--dtype DTYPE] [--only NAME ...] [--seeds N ...] [--missing]
python studies/study.py defaults | starter
python studies/study.py gsm8k [--tasks FILE]

It works in outputs/studies/STUDY/, with a call cache of its own, so that no call of yours ends up in the record.
"""

import argparse
import json
import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from scoreflow_lite import ScoreFlowError, Settings, evaluate, open_run, optimize, storage
from scoreflow_lite.commands import score_policy
from scoreflow_lite.executors import recorded
from scoreflow_lite.executors.cache import CallCache
from scoreflow_lite.executors.meter import Usage
from scoreflow_lite.rivals.baselines import BASELINES
from scoreflow_lite.runs.checkpoints import adapter_path
from scoreflow_lite.runs.record import recording
from scoreflow_lite.runs.report import describe_run
from scoreflow_lite.scoring import family_of, open_scorer
from scoreflow_lite.settings import LARGE, MEDIUM, outputs_folder, reference_folder
from scoreflow_lite.tasks.loading import splits_of
from scoreflow_lite.tasks.splits import SHARES

KEPT = ("results.jsonl", "start_results.jsonl", "history.jsonl")  # traces hold task text, and adapters are large
SHIPPED = ("combined", "scoreflow-seed0")  # this record keeps its chosen adapter


def record_of(study, settings, name="scoreflow"):
    return open_run(reference_folder() / study / f"{name}-seed{settings.seed}")


def within_budget(study, method, settings):
    """`method` may use as many calls as ScoreFlow did on this seed."""
    budget = record_of(study, settings).summary["cost"]["optimization"]["calls"]
    return method(replace(settings, rounds=None, budget=budget))


def score_choices(name, settings, choose, parts=()):
    """A run that gives each test task the workflow `choose(task)`, and is charged for optimizing `parts`."""
    test = splits_of(settings).test
    scorer, workflows = open_scorer(settings, family_of(test)), list(map(choose, test))
    costs = [part.summary["cost"]["optimization"] for part in parts]
    scorer.executor.meter.needed["optimization"] = Usage(
        **{key: sum(c[key] for c in costs) for key in costs[0]} if costs else {}
    )
    with recording(name, scorer, test, storage.fingerprint(workflows)) as recorder:
        if not recorder.finished:
            kept = ("workflow", "stopped", "cost")
            details = {"searches": {p.summary["family"]: {key: p.summary.get(key) for key in kept} for p in parts}}
            recorder.conclude(score_policy(scorer, lambda _: workflows, test, "inference"), details if parts else {})
    return open_run(recorder.folder)


def untrained(study, settings):
    """What the warm-started generator wrote before it saw any score."""
    written = {row["task_id"]: row["workflow"] for row in record_of(study, settings).rows("start_results")}
    return score_choices("untrained", settings, lambda task: written[task.id])


def again(name, study, settings):
    """A record's test workflows on the replies of this call cache. The cache that made it gives the same scores."""
    record = record_of(study, settings, name)
    written = {row["task_id"]: row["workflow"] for row in record.results}
    return score_choices(f"{name}_again", settings, lambda task: written[task.id], [record])


def per_family(method, settings, budgets=None):
    """A run for each family, on its part of the same tasks, with the same operators and its share of any budget."""
    splits, parts = splits_of(settings), {}
    operators = ",".join(open_scorer(settings, family_of(splits.train)).operators)
    for family in dict.fromkeys(task.family for task in splits.train):
        tasks = [
            replace(task, split=name) for name in SHARES for task in getattr(splits, name) if task.family == family
        ]
        share = sum(task.family == family for task in splits.train) / len(splits.train)
        budget = budgets[family] if budgets else settings.budget and int(settings.budget * share)
        parts[family] = optimize(method, settings, tasks=tasks, test_tasks="none", operators=operators, budget=budget)
    chosen = {row["task_id"]: row["workflow"] for part in parts.values() for row in part.results}
    return score_choices(f"{method}_per_family", settings, lambda task: chosen[task.id], list(parts.values()))


def aflow_alone(study, settings):
    """AFlow on each benchmark alone, with as many calls as ScoreFlow used on that benchmark alone."""
    searches = record_of(study, settings, "scoreflow_alone").summary["searches"]
    budgets = {family: search["cost"]["optimization"]["calls"] for family, search in searches.items()}
    return per_family("aflow", replace(settings, rounds=None), budgets)


def runs_of(study):
    """For each name, a function from settings to a finished run."""

    def at_budget(method, **options):
        return partial(within_budget, study, partial(optimize, method, **options))

    return {
        "scoreflow": partial(optimize, "scoreflow"),
        "untrained": partial(untrained, study),
        **{name: at_budget(name) for name in ("aflow", "judgeflow", "adas", "random", "router")},
        "aflow_until_converged": partial(optimize, "aflow", rounds=20),  # its paper's own rule for stopping
        "random_blame": at_budget("judgeflow", blame="random"),
        "fixed": partial(optimize, "fixed"),
        "fixed_per_family": partial(per_family, "fixed"),
        "aflow_per_family": partial(within_budget, study, partial(per_family, "aflow")),
        **{name: partial(evaluate, name, split="test") for name in BASELINES},
        # These sample and score as many workflows as ScoreFlow. A cap on calls could cost them a whole iteration.
        **{name: partial(optimize, "scoreflow", objective=name) for name in ("dpo", "sft", "ppo")},
        "priced": partial(optimize, "scoreflow", token_price=0.5, alpha=1),
        **{f"{name}_again": partial(again, name, study) for name in ("scoreflow", "aflow", "fixed", "cot")},
        **{f"{name}_third": partial(again, name, study) for name in ("scoreflow", "untrained", "aflow", "cot")},
        "scoreflow_alone": partial(per_family, "scoreflow"),
        "aflow_alone": partial(aflow_alone, study),
        "larger_generator": partial(optimize, "scoreflow", generator=MEDIUM),
        "larger_executor": partial(evaluate, "cot", split="test", executor=LARGE, prompts="rules", n_test=150),
        "free_text": partial(optimize, "scoreflow", free_text=True, **SMALL_RUN),
    }


def plan(three, one=""):
    """The seeds of each run. ScoreFlow is named first, since it sets the budget."""
    return dict.fromkeys(three.split(), (0, 1, 2)) | dict.fromkeys(one.split(), (0,))


# One seed for the tasks and the executor, and a closed menu of workflows, so that all runs share their calls.
COMBINED = dict(
    tasks="gsm8k,mbpp,drop",
    task_seed=0,
    n_train=90,
    n_validation=60,
    n_test=300,
    repeats=2,
    operators="custom,programmer",
    blocks="checks",
    iterations=2,
    epochs=2,
    warm_start_steps=20,
    lora_depth=1 / 6,
)
# Free instructions share no calls, so their run takes only the first tasks of each split.
SMALL_RUN = dict(n_train=18, n_validation=18, n_test=60, k=4, iterations=1, epochs=4)
# Sized for about 3,000 calls in all.
GSM8K = dict(tasks="gsm8k", executor=LARGE, dtype="int8", n_train=24, n_validation=24, n_test=100, k=6, repeats=2)

STUDIES = {
    "combined": (
        COMBINED,
        plan(
            "scoreflow untrained cot self_consistency fixed fixed_per_family router aflow dpo priced judgeflow "
            "random_blame aflow_until_converged larger_executor "
            "scoreflow_again aflow_again fixed_again cot_again scoreflow_third untrained_third aflow_third cot_third",
            "larger_generator scoreflow_alone aflow_alone free_text",
        ),
    ),
    # What a student gets from the cpu profile's defaults, beside the template and the hardest simple rival.
    "defaults": (dict(tasks="starter"), plan("", "scoreflow cot fixed")),
    "starter": (
        dict(tasks="starter"),
        plan(
            "scoreflow untrained aflow fixed judgeflow fixed_per_family aflow_per_family dpo",
            f"{' '.join(BASELINES)} adas random router sft ppo",
        ),
    ),
    "gsm8k": (GSM8K | dict(iterations=2, blocks="plain"), plan("", "scoreflow aflow cot self_consistency")),
}


def aflow_files(folder):
    """The settings that read AFlow's splits from FOLDER/BENCHMARK/aflow_validate.jsonl and aflow_test*.jsonl."""
    found = {}
    for setting, pattern in (("tasks", "aflow_validate.jsonl"), ("test_tasks", "aflow_test*.jsonl")):
        files = [min(Path(folder, name).glob(pattern), default=None) for name in COMBINED["tasks"].split(",")]
        if None in files:
            raise ScoreFlowError(f"{folder} needs a file {pattern} in each of the folders {COMBINED['tasks']}.")
        found[setting] = files
    return found


def record_run(run, target, tasks):
    """The record names the tasks as the study does, and holds no path of the machine that made it."""
    target.mkdir(parents=True, exist_ok=True)
    for name in KEPT:
        if (run.folder / name).exists():
            shutil.copyfile(run.folder / name, target / name)
    settings = run.summary["settings"] | dict(out=None, cache=None, tasks=tasks, test_tasks=None)
    storage.write(target / "summary.json", run.summary | {"settings": settings})


def ship_adapter(run, target):
    shutil.rmtree(target / "adapters", ignore_errors=True)
    chosen = run.summary["best_iteration"]
    storage.write_bytes(adapter_path(target, chosen), adapter_path(run.folder, chosen).read_bytes())


def record_calls():
    """Add this study's replies to the recorded ones."""
    path, cache = reference_folder() / recorded.FILE, CallCache(outputs_folder() / "cache")
    earlier = recorded.read_recorded(path) if path.exists() else {}
    made = {key: recorded.Reply(**json.loads(reply)) for key, reply in cache.db.execute("SELECT * FROM calls")}
    storage.write_bytes(path, recorded.encode_recorded({**earlier, **made}))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--seeds", nargs="+", type=int, help="by default, those that the study lists for each run")
    parser.add_argument(
        "--missing", action="store_true", help="add only the runs not yet recorded, on recorded replies"
    )
    parser.add_argument("--tasks", metavar="FILE", help="for gsm8k: a copy of its test split, in place of the hub's")
    parser.add_argument("--data", metavar="FOLDER", help="for combined: AFlow's files, in place of the hub's data sets")
    parser.add_argument("--dtype", help="the arithmetic of the models")
    args = parser.parse_args(arguments)
    options, seeds_of = STUDIES[args.study]
    for flag, study in (("tasks", "gsm8k"), ("data", "combined")):
        if getattr(args, flag) and args.study != study:
            parser.error(f"--{flag} is for the {study} study alone.")
    if unknown := set(args.only or ()) - set(seeds_of):
        parser.error(f"{args.study} has no run named {min(unknown)}. It has {', '.join(seeds_of)}.")
    given = {name: value for name in ("tasks", "dtype") if (value := getattr(args, name))}
    given |= aflow_files(args.data) if args.data else {}
    os.environ["SCOREFLOW_OUTPUTS"] = str(outputs_folder() / "studies" / args.study)
    for name in args.only or seeds_of:
        for seed in args.seeds or seeds_of[name]:
            target = reference_folder() / args.study / f"{name}-seed{seed}"
            if not (args.missing and (target / "summary.json").exists()):
                # The profile only names the models: they run on a GPU if there is one.
                settings = Settings.create(profile="cpu", seed=seed, recorded=args.missing, **options | given)
                run = runs_of(args.study)[name](settings)
                record_run(run, target, options["tasks"])
                if (args.study, target.name) == SHIPPED:
                    ship_adapter(run, target)
                if args.study == "starter":
                    record_calls()
                print(f"{target.name}\n{describe_run(run)}\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except ScoreFlowError as error:
        raise SystemExit(str(error)) from None
