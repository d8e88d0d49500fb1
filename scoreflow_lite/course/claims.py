"""The paper's claims beside our measurements. Every figure of ours is computed from outputs/reference/."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from .. import storage
from ..runs import Run, with_interval
from ..runs.comparison import Entry, Result, pooled, variants
from ..runs.identity import RESULTS_VERSION
from ..settings import reference_folder
from ..stats import margin_over_seeds, paired_interval, verdict
from ..tasks.loading import splits_of
from .records import recorded_runs

HAND_WRITTEN = {"chain of thought": "cot", "self-consistency": "self_consistency"}
OBJECTIVES = {"DPO": "dpo", "SFT": "sft", "PPO": "ppo"}
OTHER_ALPHAS = (0, 100)


@dataclass(frozen=True)
class Lead:
    """ScoreFlow's score less a rival's, with its paired 95% interval over tasks and seeds."""

    mean: float
    bounds: tuple[float, float]
    seeds: int

    def __str__(self) -> str:
        return with_interval(self.mean, self.bounds, signed=True)


def claims() -> list[dict[str, str]]:
    """A row a claim. The paper's scores are out of 100, and ours out of 1."""
    replay = f"Replay of the score table, {{}} split{age(recorded_runs('scoreflow', study='objectives'))}"
    real = f"GSM8K + MBPP + DROP, test split{age(recorded_runs('scoreflow', study='combined'))}"
    return [
        measured(
            "ScoreFlow beats hand-written workflows",
            "85.3 against 77.3 for the best",
            {title: lead_over(name, "combined") for title, name in HAND_WRITTEN.items()},
            real,
        ),
        measured("It beats AFlow", "85.3 against 80.6", {"AFlow": lead_over("aflow", "combined")}, real),
        measured(
            "It leads by more on mixed tasks",
            "88.1 on GSM8K + MBPP + DROP, its widest lead over AFlow",
            {"its lead when each benchmark is optimized alone": wider_lead_on_the_mix()},
            real,
        ),
        measured(
            "Score-DPO beats DPO, SFT and PPO",
            "85.3 against 83.2, 81.1 and 81.3 (these three second-hand)",
            {title: lead_over(name, "objectives") for title, name in OBJECTIVES.items()},
            replay.format("test"),
        ),
        middle_alpha(replay.format("validation")),
        measured(
            "Optimizing costs less than with AFlow",
            "2.26 against 4.61 dollars on HumanEval (second-hand)",
            {"AFlow with no budget, as the share of its tokens saved": tokens_saved("aflow_until_converged")},
            "GSM8K + MBPP + DROP, without the generator's own work",
        ),
        measured(
            "A small executor with a workflow beats a larger one without",
            "Claimed; we quote no figure",
            {"chain of thought on a 1.7B model": lead_over("larger_executor", "combined", of="scoreflow_again")},
            real.replace("test split", "half of the test split"),
        ),
        measured(
            "It works with another generator",
            "Its Table 3; we quote no figure",
            {
                "the 360M generator before training": gain_of("larger_generator"),
                "chain of thought": lead_over("cot_third", "combined", of="larger_generator"),
            },
            real,
        ),
        measured(
            "JudgeFlow's judge beats random blame",
            "83.8 against 80.6 without the judge, on MBPP (JudgeFlow's paper)",
            {"random blame": lead_over("random_blame", "combined", of="judgeflow")},
            real,
        ),
    ]


def measured(claim: str, paper: str, leads: Mapping[str, Lead], where: str) -> dict[str, str]:
    """A claim with several rivals holds if it holds against each, and fails if it fails against one."""
    found = {verdict(lead.bounds) for lead in leads.values()}
    seeds = min(lead.seeds for lead in leads.values())
    return {
        "Claim": claim,
        "The paper": paper,
        "Ours": "; ".join(f"{lead} over {rival}" for rival, lead in leads.items()),
        "Measured on": f"{where}, {seeds} seed{'s' * (seeds > 1)}",
        "Verdict": "not held" if "worse" in found else "held" if found == {"better"} else "could not tell",
    }


def middle_alpha(where: str) -> dict[str, str]:
    """The claim has two sides, so it gets no verdict from the trials of one."""
    claim, paper = "A middle α is best", "Raising α helps, and α = 100 hurts"
    leads = {f"α = {alpha}": found for alpha in OTHER_ALPHAS if (found := lead_over_alpha(alpha))}
    if len(leads) == len(OTHER_ALPHAS):
        return measured(claim, paper, leads, where)
    ours = "not measured: the trials of α are not recorded"
    return {"Claim": claim, "The paper": paper, "Ours": ours, "Measured on": "", "Verdict": "could not tell"}


def age(runs: list[Run]) -> str:
    older = any(run.summary.get("results_version", 1) < RESULTS_VERSION for run in runs)
    return ", an older version of the code" if older else ""


def lead_over(rival: str, study: str = "starter", of: str = "scoreflow") -> Lead:
    """On the test tasks and the seeds that both have."""
    ours = paired(of, rival, study)
    return Lead(*ours.lead(), seeds=len({result["seed"] for result, _ in ours.pairs}))


def paired(name: str, rival: str, study: str) -> Entry:
    return pooled(variants(recorded_runs(rival, name, study=study), common=True)[-1])


def lead_in(ours: Sequence[float], theirs: Sequence[float], results: Sequence[Result]) -> Lead:
    """From two figures for each result, which names its seed and its group of tasks."""
    groups, seeds = ([result[name] for result in results] for name in ("group", "seed"))
    return Lead(fmean(ours) - fmean(theirs), paired_interval(ours, theirs, groups, seeds), len(set(seeds)))


def gain_of(name: str) -> Lead:
    """Of a generator in the combined study, over itself before training."""
    runs = recorded_runs(name, study="combined")
    after = [row | {"seed": run.settings.seed} for run in runs for row in run.results]
    before = [row["score"] for run in runs for row in run.rows("start_results")]
    return lead_in([row["score"] for row in after], before, after)


def wider_lead_on_the_mix() -> Lead:
    """ScoreFlow's lead over AFlow on the mix, less its lead when both see one benchmark at a time."""
    alone = paired("scoreflow_alone", "aflow_alone", "combined")
    mixed = paired("scoreflow_third", "aflow_third", "combined")  # on the same draw of replies as the runs alone
    on_mix = {(ours["seed"], ours["task_id"]): ours["score"] - theirs["score"] for ours, theirs in mixed.pairs}
    on_one = [ours["score"] - theirs["score"] for ours, theirs in alone.pairs]
    results = [ours for ours, _ in alone.pairs]
    return lead_in([on_mix[row["seed"], row["task_id"]] for row in results], on_one, results)


def tokens_saved(rival: str) -> Lead:
    """The share of a rival's tokens for optimizing that ScoreFlow does without. Its interval is over seeds alone."""
    ours, theirs = (
        {
            run.settings.seed: run.summary["cost"]["optimization"]["tokens"]
            for run in recorded_runs(name, study="combined")
        }
        for name in ("scoreflow", rival)
    )
    saved = [1 - ours[seed] / tokens for seed, tokens in theirs.items()]
    margin = margin_over_seeds(saved, list(theirs))
    return Lead(fmean(saved), (fmean(saved) - margin, min(1.0, fmean(saved) + margin)), len(saved))


def lead_over_alpha(alpha: float) -> Lead | None:
    """Of the default α, on validation tasks after one iteration. None where that α has no recorded trial."""
    runs = {run.settings.seed: run for run in recorded_runs("scoreflow", study="objectives")}
    trials = [
        trial
        for trial in storage.read(reference_folder() / "objectives" / "validation.jsonl")
        if trial["step"] == "differ" and trial["options"] == {"objective": "score_dpo", "alpha": alpha}
    ]
    if not trials:
        return None
    ours = [score for trial in trials for score in runs[trial["seed"]].rows("history")[1]["validation_scores"]]
    theirs = [score for trial in trials for score in trial["validation_scores"]]
    groups = [task.group for task in splits_of(runs[trials[0]["seed"]].settings).validation]
    bounds = paired_interval(ours, theirs, groups * len(trials), [trial["seed"] for trial in trials for _ in groups])
    return Lead(fmean(ours) - fmean(theirs), bounds, len(trials))
