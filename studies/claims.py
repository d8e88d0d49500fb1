"""Sets the paper's claims beside the study's records, and writes outputs/reference/claims.json.

python studies/claims.py
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from scoreflow_lite import storage
from scoreflow_lite.course import recorded_runs
from scoreflow_lite.reports.tables import with_interval
from scoreflow_lite.runs import Run
from scoreflow_lite.scoring.scorer import priced
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.stats import interval, margin_over_seeds

LEVEL = 0.05  # the protocol's margin: a lead that surely lies within it is no lead worth having

WRITER_MUST_BEAT = {
    "its untrained self": ("untrained", "writing"),
    "the template": ("cot", "starter"),
    "the authors' ensembles": ("ensemble", "writing"),
    "AFlow with the same freedom": ("aflow", "writing"),
}
WRITERS_RIVALS = WRITER_MUST_BEAT | {
    "AFlow on the menu": ("aflow", "starter"),
    "the menu's generator": ("scoreflow", "starter"),
    "the menu's router": ("router", "starter"),
}

Differences = dict[tuple[int, str, str], float]  # by the seed, the task's group and the task


@dataclass(frozen=True)
class Lead:
    """One method's score less another's, with its paired 95% interval over tasks and seeds."""

    mean: float
    bounds: tuple[float, float]
    seeds: int

    def __str__(self) -> str:
        return with_interval(self.mean, self.bounds, signed=True)

    @property
    def verdict(self) -> str:
        low, high = self.bounds
        if low > 0 or high < 0:
            return "held" if low > 0 else "not held"
        return "level" if low > -LEVEL and high < LEVEL else "could not tell"


def by_seed(name: str, study: str = "starter") -> dict[int, Run]:
    return {run.settings.seed: run for run in recorded_runs(name, study=study)}


def value(run: Run, row: Mapping[str, Any]) -> float:
    """A task's score, less any price of its tokens."""
    return priced(row["score"], row["tokens"], run.settings.token_price)


def differences(
    name: str, rival: str, study: str = "starter", kinds: Sequence[str] = (), rivals_study: str = ""
) -> Differences:
    """On the seeds and the tasks that both have, or those of some kinds. A rival with one run meets every seed."""
    ours, theirs = by_seed(name, study), by_seed(rival, rivals_study or study)
    found = {}
    for seed, run in ours.items():
        if other := theirs[0] if len(theirs) == 1 else theirs.get(seed):
            scores = {row["task_id"]: value(other, row) for row in other.results if not kinds or row["kind"] in kinds}
            for row in run.results:
                if row["task_id"] in scores:
                    found[seed, row["group"], row["task_id"]] = value(run, row) - scores[row["task_id"]]
    return found


def lead_in(found: Differences) -> Lead:
    values, seeds, groups = list(found.values()), [key[0] for key in found], [key[1] for key in found]
    return Lead(fmean(values), interval(values, groups, low=-1.0, seeds=seeds), len(set(seeds)))


def lead_over(rival: str, of: str = "scoreflow", study: str = "starter", kinds: Sequence[str] = ()) -> Lead:
    return lead_in(differences(of, rival, study, kinds))


def writers_lead(title: str) -> Lead:
    rival, study = WRITERS_RIVALS[title]
    return lead_in(differences("scoreflow", rival, "writing", rivals_study=study))


def wider_lead_on_the_mix(alone: str) -> Lead:
    """ScoreFlow's lead over AFlow on all tasks at once, less its lead when both see one family at a time."""
    mixed, apart = differences("scoreflow", "aflow"), differences("scoreflow_alone", alone)
    return lead_in({key: mixed[key] - value for key, value in apart.items()})


def tokens_saved(rival: str) -> Lead:
    """The share of a rival's tokens for optimizing that ScoreFlow does without. Its interval is over seeds alone."""
    ours, theirs = by_seed("scoreflow"), by_seed(rival)
    saved = [1 - tokens_of(ours[seed]) / tokens_of(run) for seed, run in theirs.items()]
    margin = margin_over_seeds(saved, list(theirs))
    return Lead(fmean(saved), (fmean(saved) - margin, fmean(saved) + margin), len(saved))


def tokens_of(run: Run) -> int:
    return int(run.summary["cost"]["optimization"]["tokens"])


def measured(
    claim: str, paper: str, rivals: Mapping[str, str], lead: Callable[[str], Lead] = lead_over
) -> dict[str, str]:
    """`rivals` names each one's records. A claim with several is as weak as its weakest lead."""
    leads = {title: lead(name) for title, name in rivals.items()}
    return {
        "Claim": claim,
        "The paper": paper,
        "Ours": "; ".join(f"{each} over {title}" for title, each in leads.items()),
        "Seeds": str(min(each.seeds for each in leads.values())),
        "Verdict": weakest([each.verdict for each in leads.values()]),
    }


def on_both_tables(claim: str, paper: str, rivals: Mapping[str, str]) -> list[dict[str, str]]:
    """DROP has a row of its own, since our questions were chosen for another study, and not at random."""
    parts = {"GSM8K and MBPP": ["gsm8k", "mbpp"], "chosen questions of DROP": ["drop"]}
    on_real = [
        measured(f"The same, on {title}", "", rivals, partial(lead_over, study="combined", kinds=kinds))
        for title, kinds in parts.items()
    ]
    return [measured(claim, paper, rivals), *on_real]


def weakest(verdicts: Sequence[str]) -> str:
    return min(verdicts, key=["not held", "level", "could not tell", "held"].index)


def claims() -> list[dict[str, str]]:
    """The paper's scores are out of 100, and ours out of 1."""
    return [
        *on_both_tables(
            "ScoreFlow beats hand-written workflows",
            "85.3 against 77.3 for the best",
            {"chain of thought": "cot", "self-consistency": "self_consistency"},
        ),
        measured(
            "The same, on random questions of DROP",
            "",
            {"chain of thought": "cot"},
            partial(lead_over, study="unseen"),
        ),
        *on_both_tables("It beats AFlow", "85.3 against 80.6", {"AFlow": "aflow"}),
        measured(
            "It leads by more on mixed tasks",
            "88.1 on GSM8K + MBPP + DROP, its widest lead over AFlow",
            {"its lead when each family is optimized alone": "aflow_alone"},
            wider_lead_on_the_mix,
        ),
        measured(
            "Score-DPO beats DPO, SFT and PPO",
            "85.3 against 83.2, 81.1 and 81.3 (these three second-hand)",
            {"DPO": "dpo", "SFT": "sft", "PPO": "ppo"},
        ),
        measured(
            "Score-DPO with α = 1 beats DPO on GPT-4's answers, with a price on tokens",
            "The price is our addition",
            {"DPO": "dpo"},
            partial(lead_over, study="priced"),
        ),
        measured(
            "The same, with the paper's α = 3",
            "",
            {"DPO": "dpo"},
            partial(lead_over, of="alpha_3", study="priced"),
        ),
        measured(
            "A generator that writes beats its untrained self, fixed workflows and AFlow",
            "Its generator always writes",
            {title: title for title in WRITER_MUST_BEAT},
            writers_lead,
        ),
        measured(
            "A middle α is best", "Raising α helps, and α = 100 hurts", {"α = 0": "alpha_0", "α = 100": "alpha_100"}
        ),
        measured(
            "Optimizing costs less than with AFlow",
            "2.26 against 4.61 dollars on HumanEval (second-hand)",
            {"AFlow with no budget, as the share of its tokens saved": "aflow_without_budget"},
            tokens_saved,
        ),
        measured(
            "A small executor with a workflow beats a larger one without",
            "Claimed; we quote no figure",
            {"chain of thought on a 1.7B model": "larger_executor"},
        ),
        measured(
            "It works with another generator",
            "Its Table 3; we quote no figure",
            {"its template": "cot"},
            lambda rival: lead_over(rival, of="larger_generator"),
        ),
        measured(
            "JudgeFlow's judge beats random blame",
            "83.8 against 80.6 without the judge, on MBPP (JudgeFlow's paper)",
            {"random blame": "random_blame"},
            lambda rival: lead_over(rival, of="judgeflow"),
        ),
    ]


if __name__ == "__main__":
    storage.write(reference_folder() / "claims.json", {"format": 1, "claims": claims()})
