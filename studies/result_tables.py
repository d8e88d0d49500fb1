"""The tables and the figure of docs/results.md."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from claims import WRITERS_RIVALS, lead_over, value, writers_lead
from matplotlib.figure import Figure
from speed_tables import Rows
from tuning import FILE as TRIALS

from scoreflow_lite import storage
from scoreflow_lite.course import plots, read_record, recorded_runs, table_scores
from scoreflow_lite.course.plots.style import BLUE, GREY, figure
from scoreflow_lite.reports.tables import with_interval
from scoreflow_lite.runs import Run
from scoreflow_lite.stats import interval

MAIN = {
    "scoreflow": "ScoreFlow",
    "cot": "The template: chain of thought",
    "self_consistency": "Self-consistency",
    "aflow": "AFlow",
    "fixed": "The best fixed workflow",
    "router": "The router",
    "dpo": "ScoreFlow with plain DPO",
}
OTHERS = {
    "sft": "SFT",
    "ppo": "PPO",
    "grpo": "GRPO",
    "alpha_0": "Score-DPO, α = 0",
    "alpha_100": "Score-DPO, α = 100",
    "larger_generator": "ScoreFlow with SmolLM3-3B: one iteration on 48 tasks, 104 test tasks",
    "aflow_without_budget": "AFlow with no budget",
    "judgeflow": "JudgeFlow",
    "random_blame": "JudgeFlow with random blame",
    "scoreflow_alone": "ScoreFlow for each family",
    "aflow_alone": "AFlow for each family",
    "larger_executor": "Chain of thought on a 1.7B executor, 104 tasks",
}
PRICED = {
    "scoreflow": "Score-DPO, α = 1",
    "alpha_3": "Score-DPO, α = 3",
    "dpo": "DPO",
    "fixed": "The best fixed strategy",
    "router": "The router",
}
CONTROLS = {"dpo_unpriced": "DPO that ignores the price", "most_accurate": "The most accurate strategy"}
STRATEGIES = ("direct", "steps", "least to most", "program", "commented program")
BENCHMARKS = dict(gsm8k="GSM8K", math="MATH", drop="DROP", hotpotqa="HotpotQA", mbpp="MBPP", humaneval="HumanEval")


def score_of(runs: Sequence[Run]) -> tuple[float, tuple[float, float]]:
    rows: list[dict[str, Any]] = [row | {"seed": run.settings.seed} for run in runs for row in run.results]
    scores, groups, seeds = ([row[name] for row in rows] for name in ("score", "group", "seed"))
    return fmean(scores), interval(scores, groups, seeds=seeds)


def calls_to_optimize(run: Run) -> int:
    summary: Mapping[str, Any] = run.summary
    return int(sum(summary.get("calls_by_family", {}).values()) or summary["cost"]["optimization"]["calls"])


def results_of(runs: Sequence[Run]) -> list[Mapping[str, Any]]:
    return [row for run in runs for row in run.results]


def costs(runs: Sequence[Run], rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    """The two columns of cost: what these runs took to optimize, and what these of their results took to answer."""
    return {
        "Calls to optimize": round(fmean(map(calls_to_optimize, runs))),
        "Tokens per task": round(fmean(row["tokens"] for row in rows)),
    }


def methods(titles: Mapping[str, str], study: str = "starter") -> Iterator[dict[str, Any]]:
    for name, title in titles.items():
        runs = recorded_runs(name, study=study)
        yield {
            "Method": title,
            "Seeds": len(runs),
            "Test score": with_interval(*score_of(runs)),
            "ScoreFlow's lead": "" if name == "scoreflow" else str(lead_over(name, study=study)),
            **costs(runs, results_of(runs)),
        }


def main_methods() -> Rows:
    return methods(MAIN)


def other_methods() -> Rows:
    return methods(OTHERS)


def combined() -> Rows:
    return methods(MAIN, "combined")


def by_benchmark() -> Rows:
    for kind in ("gsm8k", "mbpp", "drop"):
        row: dict[str, Any] = {"Benchmark": BENCHMARKS[kind]}
        for name, title in (("scoreflow", "ScoreFlow"), ("cot", "Chain of thought")):
            runs = recorded_runs(name, study="combined")
            row[title] = fmean(run.summary["by_source"][kind]["score"] for run in runs)
        yield row | {"ScoreFlow's lead": str(lead_over("cot", study="combined", kinds=[kind]))}
    [run], lead = recorded_runs("scoreflow", study="unseen"), lead_over("cot", study="unseen")
    scores = {"ScoreFlow": run.summary["score"], "Chain of thought": run.summary["score"] - lead.mean}
    yield {"Benchmark": f"DROP, {len(run.results)} random questions, live"} | scores | {"ScoreFlow's lead": str(lead)}


def priced() -> Rows:
    for name, title in PRICED.items():
        runs = recorded_runs(name, study="priced")
        rows = results_of(runs)
        yield {
            "Method": title,
            "Seeds": len(runs),
            "Priced score": fmean(value(run, row) for run in runs for row in run.results),
            "The lead of α = 1": "" if name == "scoreflow" else str(lead_over(name, study="priced")),
            "Right": fmean(row["score"] for row in rows),
            **costs(runs, rows),
        }


def priced_stand_in() -> Rows:
    for executor, found in read_record("priced/stand_in")["executors"].items():
        for name, row in found.items():
            lead, bounds = row["lead_of_scoreflow"]
            yield {
                "Executor": executor,
                "Method": (PRICED | CONTROLS)[name],
                "Priced score": row["priced"],
                "The lead of α = 1": "" if name == "scoreflow" else with_interval(lead, bounds, signed=True),
                "Right": row["right"],
                "Tokens per task": round(row["tokens"]),
            }


def writing() -> Rows:
    tested = {row["task_id"] for row in recorded_runs("scoreflow", study="writing")[0].results}
    for title, (name, study) in ({"The writer": ("scoreflow", "writing")} | WRITERS_RIVALS).items():
        runs = recorded_runs(name, study=study)
        rows = [row for row in results_of(runs) if row["task_id"] in tested]
        yield {
            "Method": title[0].upper() + title[1:],
            "Seeds": len(runs),
            "Test score": fmean(row["score"] for row in rows),
            "The writer's lead": "" if title == "The writer" else str(writers_lead(title)),
            **costs(runs, rows),
        }


def own_words() -> Rows:
    columns = {
        "scoreflow": "Its own words",
        "with_steps": "Think step by step.",
        "with_direct": "Give only the answer.",
    }
    runs = {name: [run.summary for run in recorded_runs(name, study="writing")] for name in columns}
    for kind in runs["scoreflow"][0]["by_source"]:
        scores = {columns[name]: fmean(run["by_source"][kind]["score"] for run in runs[name]) for name in runs}
        yield {"Kind": kind} | scores
    yield {"Kind": "All"} | {columns[name]: fmean(run["score"] for run in runs[name]) for name in runs}
    yield {"Kind": "Its words' lead"} | {columns[name]: str(lead_over(name, study="writing")) for name in [*runs][1:]}


def priced_figure() -> Figure:
    """Accuracy against cost: the two generators and the router, beside each strategy on all tasks."""
    shown, points = ("dpo", "scoreflow", "router"), {}
    for name in shown:
        rows = results_of(recorded_runs(name, study="priced"))
        points[PRICED[name]] = fmean(row["tokens"] for row in rows), fmean(row["score"] for row in rows)
    for name, cells in zip(STRATEGIES, zip(*table_scores("test", "faithful-cot")), strict=True):
        points[f"Always {name}"] = fmean(cell.tokens or 0 for cell in cells), fmean(cell.score for cell in cells)
    return plots.plot_frontier(points, highlight=[PRICED[name] for name in shown])


def claims() -> Rows:
    return list(read_record("claims")["claims"])


def gain(found: Mapping[str, Any]) -> str:
    return with_interval(found["per_task"] - found["fixed"], found["interval"], signed=True)


def room() -> Rows:
    record = read_record("room")
    sets = {"Our starter set": record["starter"], "Our real tasks": record["combined"]}
    sets |= {f"AFlow's {BENCHMARKS[name]}": found for name, found in record["aflow"].items()}
    for title, found in sets.items():
        yield {
            "Tasks": f"{title} ({found['tasks']})",
            "Workflows": found["workflows"],
            "Room by trying": gain(found["by_trying"]),
            "Room by reading": gain(found["by_reading"]),
        }


def tuning() -> Rows:
    for trial in storage.read(TRIALS):
        chosen = trial["settings"]
        yield {
            "Objective": f"`{chosen['objective']}`",
            "Seed": chosen["seed"],
            **{
                f"`{name}`": f"{chosen[name]:.3g}"
                for name in ("learning_rate", "beta", "epochs", "lora_depth", "explore")
            },
            "Validation, from iteration 0": ", ".join(f"{score:.2f}" for score in trial["validation_scores"]),
        }


def live_and_replay() -> Rows:
    for name, title in {"scoreflow": "Replayed", "live": "Live"}.items():
        run = recorded_runs(name)[0]
        yield {
            "Run": title,
            "The template": run.summary["start_score"],
            "ScoreFlow": with_interval(*score_of([run])),
            **costs([run], run.results),
        }


def headline_figure() -> Figure:
    """For each task set: the template, AFlow, the best fixed workflow, ScoreFlow and the ceiling."""
    shown = {"cot": "The template", "aflow": "AFlow", "fixed": "Best fixed workflow", "scoreflow": "ScoreFlow"}
    titles = {"starter": "Our starter set, built for teaching", "combined": "GSM8K + MBPP + DROP"}
    fig, axes = figure(9.5, 2.9, ncols=2, sharex=True, sharey=True)
    for ax, (study, title) in zip(axes, titles.items(), strict=True):
        for place, name in enumerate(shown):
            score, (low, high) = score_of(recorded_runs(name, study=study))
            ax.barh(place, score, color=BLUE if name == "scoreflow" else GREY, height=0.65)
            ax.hlines(place, low, high, color="black")
            ax.text(0.015, place, f"{score:.2f}", va="center", color="white", weight="bold")
        ax.set(title=title, xlabel="test score, with its 95% interval", xlim=(0, 1))
        ceiling = read_record("room")[study]["by_kind"]["test"]["per_task"]
        ax.axvline(ceiling, color="black", ls=":")
        ax.text(ceiling + 0.015, -0.3, f"Best per\nkind:\n{ceiling:.2f}", va="top")
    axes[0].set_yticks(range(len(shown)), shown.values())
    axes[0].invert_yaxis()
    return fig
