"""Rebuilds the measured tables and the figures of the README and docs/ from outputs/reference/.

python studies/tables.py

A table stands in a page between `<!-- table: NAME -->` and `<!-- end -->`, and the function NAME below makes its rows.
"""

import json
import re
from collections import Counter
from dataclasses import fields
from functools import cache
from pathlib import Path
from statistics import fmean

from objectives import CONDITIONS, NAMES, TRIALS, on_table
from study import splits_of

from scoreflow_lite import Settings, open_run, storage
from scoreflow_lite.cli import MAIN_SETTINGS
from scoreflow_lite.course import recorded_runs
from scoreflow_lite.course.claims import claims as course_claims
from scoreflow_lite.course.plots.comparisons import style_of
from scoreflow_lite.course.plots.loop import workflows_by_kind
from scoreflow_lite.course.plots.style import figure
from scoreflow_lite.profiles import PROFILES, TABLE_TUNED
from scoreflow_lite.runs.comparison import pooled, variants
from scoreflow_lite.runs.report import Table, with_interval
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.stats import paired_interval, verdict
from scoreflow_lite.tasks.starter import KINDS

ROOT = Path(__file__).parents[1]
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
COMBINED = {
    **{name: HEADLINE[name] for name in ("scoreflow", "untrained")},
    "dpo": OTHERS["dpo"],
    "priced": "ScoreFlow with a price on tokens",
    "aflow": "AFlow",
    "fixed": HEADLINE["fixed"],
    "fixed_per_family": "The best fixed workflow for each benchmark",
    "router": "The router",
    **{name: OTHERS[name] for name in ("cot", "self_consistency")},
}
SECOND_DRAW = {
    **{f"{name}_again": f"{COMBINED[name]}, again" for name in ("scoreflow", "aflow", "fixed", "cot")},
    "aflow_until_converged": "AFlow, stopped by its own rule",
    "judgeflow": "JudgeFlow",
    "random_blame": "JudgeFlow with random blame",
}
THIRD_DRAW = {
    **{f"{name}_third": f"{COMBINED[name]}, again" for name in ("scoreflow", "untrained", "aflow", "cot")},
    "scoreflow_alone": "ScoreFlow for each benchmark",
    "aflow_alone": "AFlow for each benchmark",
    "larger_generator": "ScoreFlow with a 360M generator",
}
ON_FEWER_TASKS = {
    "larger_executor": "Chain of thought on a 1.7B executor",
    "free_text": "ScoreFlow with free instructions",
}
BENCHMARKS = {"gsm8k": "GSM8K", "mbpp": "MBPP", "drop": "DROP"}


@cache
def seeds_of(name, study="starter", scoreflow="scoreflow"):
    """An entry for each recorded seed, paired with ScoreFlow's."""
    ours, theirs = (sorted(reference_folder().glob(f"{study}/{each}-seed*")) for each in (scoreflow, name))
    return variants(list(map(open_run, ours + theirs)), common=True)[-1] if theirs else []


def lead(entry):
    if not entry.pairs:
        return ""
    theirs, (low, high) = entry.lead()
    return f"{with_interval(-theirs, (-high, -low), signed=True)}, {verdict((-high, -low))}"


def methods(titles, study="starter", scoreflow="scoreflow"):
    for name, title in titles.items():
        if seeds := seeds_of(name, study, scoreflow):
            entry = pooled(seeds)
            yield {
                "Method": title,
                "Seeds": len(seeds),
                "Test score": with_interval(entry.score, entry.interval),
                "ScoreFlow against it": lead(entry),
                "Calls to optimize": round(entry.optimization("calls")),
                "Tokens a task": round(entry.per_task("tokens")),
            }


def claims():
    return course_claims()


def headline():
    return [{name: row[name] for name in ("Claim", "Ours", "Verdict")} for row in claims()]


def every_method():
    return methods(HEADLINE | OTHERS)


def combined():
    return methods(COMBINED, "combined")


def second_draw():
    yield from methods(SECOND_DRAW, "combined", "scoreflow_again")
    for name, title in ON_FEWER_TASKS.items():
        tasks = recorded_runs(name, study="combined")[0].summary["n_tasks"]
        yield from methods({name: f"{title}, on {tasks} tasks"}, "combined", "scoreflow_again")


def third_draw():
    return methods(THIRD_DRAW, "combined", "scoreflow_third")


def combined_by_benchmark():
    for name, title in COMBINED.items():
        if not (runs := [entry.runs[0] for entry in seeds_of(name, "combined")]):
            continue
        parts = {kind: fmean(run.summary["by_source"][kind]["score"] for run in runs) for kind in BENCHMARKS}
        by_seed = ", ".join(f"{run.summary['score']:.3f}" for run in runs)
        yield {"Method": title} | {BENCHMARKS[kind]: score for kind, score in parts.items()} | {"By seed": by_seed}


def room():
    for pool, found in read_record("combined/room")["room"].items():
        yield {
            "Workflows": pool.capitalize(),
            "The best for all tasks": found["fixed"],
            "The best for each task": found["per_task"],
            "Room": with_interval(found["per_task"] - found["fixed"], found["interval"], signed=True),
        }


def combined_trials():
    """Each trial against the workflow that is best on the training tasks, which is what a search tends to find."""
    record = read_record("combined/room")
    totals = Counter()
    for row in record["train"]:
        totals[row["workflow"]] += row["score"]
    fixed = record["validation"][max(totals, key=totals.get)]
    for trial in storage.read(reference_folder() / "combined" / "validation.jsonl"):
        bounds = paired_interval(trial["scores"], fixed["scores"], record["validation_groups"])
        yield {
            "Trial": ", ".join(f"`{name}` {value}" for name, value in trial["options"].items()) or "The protocol's",
            "Validation score": fmean(trial["scores"]),
            "Against the best fixed workflow": with_interval(
                fmean(trial["scores"]) - fmean(fixed["scores"]), bounds, signed=True
            ),
            "Tokens a task, and that workflow's": f"{trial['tokens']:.0f}, {fixed['tokens']:.0f}",
        }


def defaults():
    return methods({name: (HEADLINE | OTHERS)[name] for name in ("scoreflow", "fixed", "cot")}, "defaults")


def objectives():
    titles = {"scoreflow": "Score-DPO", "dpo": "DPO", "sft": "SFT", "ppo": "PPO"}
    titles |= {"router": "The router, at Score-DPO's budget", "router_without_budget": "The router, with no budget"}
    return methods(titles | {"fixed": "The best fixed workflow, with no budget"}, "objectives")


def objectives_in_training():
    for objective, name in NAMES.items():
        runs = recorded_runs(name, study="objectives")
        rows = [row for run in runs for row in run.rows("history")[1:]]
        before, after = ([row for run in runs for row in run.rows(file)] for file in ("start_results", "results"))
        seeds = [run.settings.seed for run in runs for _ in run.results]
        scores = [[row["score"] for row in side] for side in (after, before)]
        gain = paired_interval(*scores, [row["group"] for row in after], seeds)
        has_pairs = "margin" in rows[0]
        yield {
            "Objective": f"`{objective}`",
            "Gain over its warm start": with_interval(fmean(scores[0]) - fmean(scores[1]), gain, signed=True),
            "Lowest and highest seed": "{:.3f}, {:.3f}".format(
                *(f(r.summary["score"] for r in runs) for f in (min, max))
            ),
            "Updates with a gradient over 1": f"{fmean(row['gradient_over_1'] for row in rows):.0%}",
            "Weight on scores (1, 0)": f"{fmean(row['weight_on_1_0'] for row in rows):.0%}" if has_pairs else "",
            "Winners' mean reward": f"{fmean(row['reward_winner'] for row in rows):+.2f}" if has_pairs else "",
        }


def trials(step):
    return [row for row in storage.read(TRIALS) if row["step"] == step]


def tuning():
    rows = {}
    for trial in trials("tune"):
        objective, rate, beta = (trial["options"][name] for name in ("objective", "learning_rate", "beta"))
        row = rows.setdefault((objective, beta), {"Objective": f"`{objective}`", "β": str(beta or "")})
        tuned = TABLE_TUNED[objective]
        chosen = (tuned["learning_rate"], tuned.get("beta")) == (rate, beta)
        row[f"Rate {rate:g}"] = ("**{:.3f}**" if chosen else "{:.3f}").format(trial["validation_score"])
    return rows.values()


def conditions():
    """After one iteration, on validation tasks. Where a side was not run anew, the main study's run stands in."""
    groups = [task.group for task in splits_of(on_table()).validation]
    seeds = sorted({trial["seed"] for trial in trials("differ")})

    def side(objective, options):
        found = [trial for trial in trials("differ") if trial["options"] == {"objective": objective, **options}]
        return found or [recorded_runs(NAMES[objective], study="objectives")[s].rows("history")[1] for s in seeds]

    for title, options in ({"The defaults": {}} | CONDITIONS).items():
        ours, theirs = side("score_dpo", options), side("dpo", options)
        a, b = ([score for row in rows for score in row["validation_scores"]] for rows in (ours, theirs))
        bounds = paired_interval(a, b, groups * len(seeds), [seed for seed in seeds for _ in groups])
        yield {
            "Condition": title,
            "Score-DPO's weight on (1, 0)": f"{fmean(row['weight_on_1_0'] for row in ours):.0%}",
            "Score-DPO": fmean(a),
            "DPO": fmean(b),
            "Difference": f"{with_interval(fmean(a) - fmean(b), bounds, signed=True)}, {verdict(bounds)}",
        }


def free_writing():
    record = read_record("free_writing")
    for side, title in {"before": "After the warm start", "after": f"After {record['updates']} updates"}.items():
        counts = record[side]
        yield {
            "Generator": title,
            "Valid at the first try": f"{counts['valid']} of {counts['sampled']}",
            "Distinct instructions": counts["instructions"],
            "Of those, never shown to it": counts["own"],
        }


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


def read_record(name):
    return json.loads((reference_folder() / f"{name}.json").read_text(encoding="utf-8"))


def prompt_check():
    for row in read_record("prompt_check")["rows"]:
        old, new = (fmean(row[style]["scores"]) for style in ("examples", "rules"))
        yield {
            "Rows": f"{len(row['rules']['scores'])} of {row['benchmark']}",
            "Call": f"`{row['call']}`",
            "`examples`": old,
            "`rules`": new,
            "Difference": with_interval(new - old, row["interval"], signed=True),
            "Tokens a task": "{:.0f}, {:.0f}".format(row["examples"]["tokens"], row["rules"]["tokens"]),
        }


def references():
    record = read_record("graders")
    titles = {
        "references": f"The reference answers and solutions in all {record['references']['files']} problem files",
        "reasoning": "AFlow's GSM8K solutions, without the line that states the answer",
    }
    return [
        {"Texts": title, "Score 1": "{right:,} of {texts:,}".format(**record[key])} for key, title in titles.items()
    ]


def labels():
    for name in ("GSM8K", "MATH", "MBPP", "HumanEval", "DROP", "HotpotQA"):
        counts = read_record("graders")["labels"][name.lower()]
        yield {
            "Outputs": name,
            "Same score": "{same:,} of {outputs:,}".format(**counts),
            "Marked right, and accepted": "{kept:,} of {right:,}".format(**counts),
        }


def seconds(side):
    times = side["all_seconds"]
    return f"{side['seconds']:.1f}" + f" ({min(times):.1f} to {max(times):.1f})" * (len(times) > 1)


def speed():
    record = read_record("speed")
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
    record = read_record("speed")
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


def waiting():
    record = read_record("speed")
    llama, server = record["executor_vs_llamacpp"], record["server_vs_ideal"]
    grammar = record["sampling_vs_every_token"]
    ideal, capped = server["ours"]["ideal_seconds"], server["with_a_cap"]
    for key, ours, other, ratio, aim in (
        ("`executor_vs_llamacpp`", llama["ours"], seconds(llama["theirs"]), llama["ratio"], "1.5× as fast"),
        ("`sampling_vs_every_token`", grammar["ours"], seconds(grammar["theirs"]), grammar["ratio"], "2× as fast"),
        ("`server_vs_ideal`", server["ours"], f"{ideal:.1f}", server["ratio"], "1.3× as long"),
        ("The same, with a dollar cap", capped, f"{ideal:.1f}", capped["seconds"] / ideal, "1.3× as long"),
    ):
        times = {"Ours, seconds": seconds(ours), "Compared with, seconds": other}
        yield {"Key": key} | times | {"Ratio": f"{ratio:.2f}×", "Aim": aim}


def int8():
    row = read_record("speed")["executor_in_int8"]
    yield {
        "32 prompts, SmolLM2-360M": "Seconds",
        "float32": seconds(row["theirs"]),
        "int8": seconds(row["ours"]),
        "Ratio": f"{row['ratio']:.1f}×",
    }


def rounding():
    for size, row in read_record("speed")["executor_in_int8"]["rounding"].items():
        yield {"SmolLM2": size, "Tokens": row["tokens"]} | {
            dtype: "{kl:.4f} nats, {same_token:.1%}".format(**row[dtype]) for dtype in ("bfloat16", "int8")
        }


def sandbox():
    record = read_record("speed")["sandbox"]
    return [{"Program": f"`{code}`", "Milliseconds": round(1000 * row["seconds"])} for code, row in record.items()]


def harness():
    for tasks, row in read_record("speed")["harness"].items():
        yield {"Tasks": int(tasks), "Seconds": f"{row['seconds']:.1f}", "Peak GB": f"{row['peak_gb']:.2f}"}


def course():
    record = read_record("course")
    for profile, key in (("cpu", "seconds"), ("smoke", "smoke_seconds")):
        lessons = {name[:2]: taken for name, taken in record[key].items()}
        peak = str(record["peak_gb"].get(profile, ""))
        in_all = {"In all": f"{sum(lessons.values()) / 60:.0f} minutes", "Peak GB": peak}
        yield {"Profile": f"`{profile}`"} | lessons | in_all


def memory():
    for size, row in read_record("speed")["memory"].items():
        yield {"SmolLM2": size} | {
            part.capitalize(): f"{gb['measured']:.2f} GB, {gb['estimated'] / gb['measured'] - 1:+.0%}"
            for part, gb in row.items()
            if isinstance(gb, dict)
        }


def least_memory():
    for profile, cards in read_record("speed")["least_memory"].items():
        yield {"Profile": f"`{profile}`"} | {
            card: f"{row['gb']:.1f} GB" + f"; {row['rows_in_8_gb']} rows" * (profile == "gpu")
            for card, row in cards.items()
        }


def settings_rows(main):
    def code(value):
        return f"`{str(value).lower() if value is None or isinstance(value, bool) else value}`".replace(
            "HuggingFaceTB/", ""
        )

    for spec in fields(Settings):
        if (spec.name in MAIN_SETTINGS) == main:
            text, choices = spec.metadata["help"], ", ".join(spec.metadata["choices"])
            others = [f"{name} {code(values[spec.name])}" for name, values in PROFILES.items() if spec.name in values]
            meaning = text[0].upper() + text[1:] + (f": {choices}" if choices else "")
            yield {
                "Name": f"`{spec.name}`",
                "Meaning": meaning,
                "Default": code(spec.default),
                "Profiles that change it": "; ".join(others),
            }


def main_settings():
    return settings_rows(main=True)


def other_settings():
    return settings_rows(main=False)


def score_against_tokens():
    """Many methods land on nearly one point, so the markers are hollow."""
    draws = {"The first draw": COMBINED, "The second draw": SECOND_DRAW, "The third draw": THIRD_DRAW}
    fig, axes = figure(10, 10, nrows=len(draws), sharex=True, sharey=True)
    styles = {}  # a method keeps its marker in every draw
    for ax, (heading, titles) in zip(axes, draws.items(), strict=True):
        for name, title in titles.items():
            entry = pooled(seeds_of(name, "combined"))
            style = styles.setdefault(title.removesuffix(", again"), style_of(len(styles)))
            ax.vlines(entry.per_task("tokens"), *entry.interval, color=style["color"], alpha=0.35)
            ax.plot(entry.per_task("tokens"), entry.score, ls="none", ms=10, mfc="none", mew=2, label=title, **style)
        ax.set(xscale="log", title=heading, ylabel="test score, with its 95% interval")
        ax.set_xticks([300, 500, 1000, 2000], ["300", "500", "1,000", "2,000"])
        ax.minorticks_off()
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes[-1].set(xlabel="executor tokens a test task")
    return fig


def rebuilt(text):
    def table(found):
        return f"{found[1]}\n\n{Table(list(globals()[found[2]]()), markdown=True)}\n\n<!-- end -->"

    return re.sub(r"(<!-- table: (\w+) -->).*?<!-- end -->", table, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rebuilt(page.read_text(encoding="utf-8")), encoding="utf-8")
    first = recorded_runs("scoreflow", study="combined")[0]
    workflows_by_kind(first.rows("start_results"), first.results).savefig(ROOT / "docs" / "workflows_by_kind.png")
    score_against_tokens().savefig(ROOT / "docs" / "score_against_tokens.png")
