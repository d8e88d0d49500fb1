"""Rebuilds the measured tables and the figures of the README and docs/ from outputs/reference/.

python tests/benchmarks/tables.py

A table stands in a page between `<!-- table: NAME -->` and `<!-- end -->`, and the function NAME below makes its rows.
"""

import json
import re
from functools import cache
from pathlib import Path
from statistics import fmean

from scoreflow_lite import open_run
from scoreflow_lite.comparison import pooled, variants
from scoreflow_lite.course import recorded_runs
from scoreflow_lite.plots.loop import workflows_by_kind
from scoreflow_lite.report import Table, with_interval
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.stats import paired_interval, verdict
from scoreflow_lite.tasks.starter import KINDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HEADLINE = {
    "scoreflow": "ScoreFlow",
    "untrained": "Its generator before training",
    "aflow": "AFlow",
    "aflow_per_family": "AFlow for each family",
    "judgeflow": "JudgeFlow",
    "fixed": "The best fixed workflow",
    "fixed_per_family": "The best fixed workflow for each family",
}
OTHERS = {
    "dpo": "ScoreFlow's loop with DPO",
    "sft": "ScoreFlow's loop with SFT",
    "ppo": "ScoreFlow's loop with PPO",
    "adas": "ADAS",
    "random": "Random search",
    "io": "A direct answer",
    "cot": "Chain of thought",
    "self_consistency": "Self-consistency",
    "medprompt": "MedPrompt",
    "multipersona": "MultiPersona",
    "self_refine": "Self-Refine",
}


@cache
def seeds_of(name):
    """An entry for each recorded seed, paired with ScoreFlow's."""
    if not any(reference_folder().glob(f"starter/{name}-seed*")):
        return []
    return variants(recorded_runs("scoreflow", name))[-1]


def lead(entry):
    if not entry.pairs:
        return ""
    theirs, ours = ([pair[side]["score"] for pair in entry.pairs] for side in (0, 1))
    bounds = paired_interval(ours, theirs, [result["group"] for result, _ in entry.pairs])
    return f"{with_interval(fmean(ours) - fmean(theirs), bounds, signed=True)}, {verdict(bounds)}"


def methods(titles):
    for name, title in titles.items():
        if seeds := seeds_of(name):
            entry = pooled(seeds)
            yield {
                "Method": title,
                "Seeds": len(seeds),
                "Test score": with_interval(entry.score, entry.interval),
                "ScoreFlow against it": lead(entry),
                "Calls to optimize": round(entry.optimization("calls")),
                "Tokens a task": round(entry.per_task("tokens")),
            }


def headline():
    return methods(HEADLINE)


def every_method():
    return methods(HEADLINE | OTHERS)


def by_seed():
    for name, title in (HEADLINE | OTHERS).items():
        if len(seeds := seeds_of(name)) > 1:
            yield {"Method": title} | {f"Seed {entry.runs[0].settings.seed}": entry.score for entry in seeds}


def validation_by_kind():
    """Validation tasks take the kinds in turn, so every sixth score is of one kind."""
    for name, chosen in (("scoreflow", "best_iteration"), ("aflow", "best_step"), ("fixed", "best_step")):
        scores = [run.rows("history")[run.summary[chosen]]["validation_scores"] for run in recorded_runs(name)]
        yield {"Method": HEADLINE[name]} | {
            kind: f"{fmean(fmean(each[place :: len(KINDS)]) for each in scores):.2f}"
            for place, kind in enumerate(KINDS)
        }


def training():
    for run in recorded_runs("scoreflow"):
        history = run.rows("history")
        yield {
            "Seed": run.settings.seed,
            "Validation score, from iteration 0": ", ".join(f"{row['validation_score']:.2f}" for row in history),
            "Chosen": run.summary["best_iteration"],
            "Distinct workflows": ", ".join(str(row["distinct_workflows"]) for row in history[1:]),
            "Rewards within ±1": ", ".join(f"{row['reward_within_1']:.0%}" for row in history[1:]),
            "Valid without the grammar": f"{run.summary['valid_unaided']:.0%}",
        }


def gpu_small():
    titles = {"cot": "Chain of thought", "programmer": "`programmer()`", "scoreflow": "ScoreFlow, one iteration"}
    for name, title in titles.items():
        s = open_run(reference_folder() / "gpu_small" / f"{name}-seed0").summary
        yield {
            "Run": title,
            "Tasks": f"{s['n_tasks']} {'test' if name == 'scoreflow' else 'validation'}",
            "Score": with_interval(s["score"], s["interval"]),
            "Calls": sum(phase["calls"] for phase in s["cost"].values()),
            "Replies cut": s["cut_replies"],
        }


def speed_record():
    return json.loads((reference_folder() / "speed.json").read_text(encoding="utf-8"))


def speed():
    def seconds(side):
        times = side["all_seconds"]
        return f"{side['seconds']:.1f}" + f" ({min(times):.1f} to {max(times):.1f})" * (len(times) > 1)

    record = speed_record()
    for key in ("train_vs_trl", "executor_vs_generate", "sampling_vs_generate"):
        row = record[key]
        yield {
            "Key": f"`{key}`",
            "Ours, seconds": seconds(row["ours"]),
            "Theirs, seconds": seconds(row["theirs"]),
            "Ratio": f"{row['ratio']:.1f}×",
            "Peak GB, ours and theirs": f"{row['ours']['peak_gb']:.1f}, {row['theirs']['peak_gb']:.1f}",
            "Ours in float32, seconds": seconds(row["float32"].get("ours", row["float32"])),
        }


def executor():
    record = speed_record()
    row, peak, saved = record["executor_vs_generate"], record["executor_vs_peak"], record["calls_saved"]
    plain = record["executor_without_bf16"]
    figures = {
        "Against `generate` in float32, one run": f"{row['float32']['ratio']:.2f}×",
        "`executor_without_bf16`: the same on an EPYC with AVX2 alone, median of three": (
            f"{plain['theirs']['seconds']:.1f} s / {plain['ours']['seconds']:.1f} s = {plain['ratio']:.1f}×"
        ),
        "Replies that equal `generate`'s, in float32": f"{min(row['float32']['same_text'], plain['same_text']):.0%}",
        "The same, in bfloat16": f"{row['same_text']:.0%}",
        "Share of the matrix-multiply peak": f"{peak['ratio']:.0%} of {peak['peak_gflops']:.0f} GFLOP/s",
        "`calls_saved`: calls that operators asked for, over calls made": (
            f"{saved['operator_calls']:,} / {saved['executor_calls']:,} = {saved['ratio']:.1f}×"
        ),
    }
    return [{"The executor": name, "Measured": figure} for name, figure in figures.items()]


def harness():
    for tasks, row in speed_record()["harness"].items():
        yield {"Tasks": int(tasks), "Seconds": f"{row['seconds']:.1f}", "Peak GB": f"{row['peak_gb']:.2f}"}


def course():
    seconds = json.loads((reference_folder() / "course.json").read_text())["seconds"]
    lessons = {name[:2]: taken for name, taken in seconds.items()}
    yield {"Lesson": "Seconds"} | lessons | {"In all": f"{sum(seconds.values()) / 60:.0f} minutes"}


def memory():
    for size, row in speed_record()["memory"].items():
        yield {"SmolLM2": size} | {
            part.capitalize(): f"{gb['measured']:.2f} GB, {gb['estimated'] / gb['measured'] - 1:+.0%}"
            for part, gb in row.items()
            if isinstance(gb, dict)
        }


def least_memory():
    for profile, cards in speed_record()["least_memory"].items():
        yield {"Profile": f"`{profile}`"} | {card: f"{gb:.1f} GB" for card, gb in cards.items()}


def rebuilt(text):
    def table(found):
        return f"{found[1]}\n\n{Table(list(globals()[found[2]]()))}\n\n<!-- end -->"

    return re.sub(r"(<!-- table: (\w+) -->).*?<!-- end -->", table, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rebuilt(page.read_text(encoding="utf-8")), encoding="utf-8")
    first = recorded_runs("scoreflow")[0]
    workflows_by_kind(first.rows("start_results"), first.results).savefig(ROOT / "docs" / "workflows_by_kind.png")
