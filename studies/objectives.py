"""Compares the objectives on the score table. Run a step again to resume it.

python studies/objectives.py tune      each objective's learning rate and beta, on validation tasks alone
python studies/objectives.py test      the four objectives and three controls, over eight seeds
python studies/objectives.py differ    Score-DPO against DPO under other conditions, on validation tasks alone
"""

import argparse
import os
import tempfile
from pathlib import Path

from study import record_run, splits_of

from scoreflow_lite import Settings, optimize, storage
from scoreflow_lite.runs.training import search
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.settings import outputs_folder, reference_folder

NAMES = {"score_dpo": "scoreflow", "dpo": "dpo", "sft": "sft", "ppo": "ppo"}
SEEDS = range(8)
ITERATIONS = 1  # in every step, so that the objectives are compared as they were tuned
TUNING_SEED = 100
TRIALS = reference_folder() / "objectives" / "validation.jsonl"
RATES = (1e-3, 3e-4, 3e-3)  # of settings that tie, the first is chosen
BETAS = {"score_dpo": (0.5, 0.1), "dpo": (0.5, 0.1), "sft": (None,), "ppo": (0.1, 0.02)}
# Each is tried with Score-DPO and with DPO. alpha does not reach DPO, whose runs of `test` stand in there.
CONDITIONS = {
    "One repeat": dict(repeats=1),
    "Fractional scores: `token_price` 0.5": dict(token_price=0.5),
    "α = 0": dict(alpha=0),
    "α = 100": dict(alpha=100),
}


def on_table(**options):
    return Settings.create(profile="cpu", score_table=True, iterations=ITERATIONS, **options)


def trial(step, seed, **options):
    """Train, and record the validation scores. No test task is read."""
    rows = storage.read(TRIALS) if TRIALS.exists() else []
    if any((row["step"], row["seed"], row["options"]) == (step, seed, options) for row in rows):
        return
    settings = on_table(seed=seed, **options)
    splits = splits_of(settings)
    with tempfile.TemporaryDirectory() as folder:
        history = search(open_scorer(settings), splits.train, splits.validation, Path(folder)).history
    kept = ("validation_score", "validation_scores", "weight_on_1_0")
    row = {"step": step, "seed": seed, "options": options} | {name: history[1][name] for name in kept}
    storage.write(TRIALS, [*rows, {"format": 1} | row])
    print(step, seed, options, row["validation_score"], flush=True)


def tune():
    for objective, betas in BETAS.items():
        for rate in RATES:
            for beta in betas:
                trial("tune", TUNING_SEED, objective=objective, learning_rate=rate, beta=beta)


def test():
    for seed in SEEDS:
        runs = {name: optimize("scoreflow", on_table(seed=seed, objective=each)) for each, name in NAMES.items()}
        budget = runs["scoreflow"].summary["cost"]["optimization"]["calls"]
        runs["router"] = optimize("router", on_table(seed=seed, budget=budget, rounds="none"))
        # Without a budget, these two show what a router and one workflow can reach.
        runs["router_without_budget"] = optimize("router", on_table(seed=seed))
        runs["fixed"] = optimize("fixed", on_table(seed=seed))
        for name, run in runs.items():
            record_run(run, reference_folder() / "objectives" / f"{name}-seed{seed}", "starter")
            print("test", name, seed, f"{run.summary['seconds']} s", flush=True)


def differ():
    for seed in SEEDS[:3]:
        for options in CONDITIONS.values():
            for objective in ["score_dpo"] if "alpha" in options else ["score_dpo", "dpo"]:
                trial("differ", seed, objective=objective, **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("tune", "test", "differ"))
    step = globals()[parser.parse_args().step]
    os.environ["SCOREFLOW_OUTPUTS"] = str(outputs_folder() / "studies" / "objectives")
    step()
