"""How studies/claims.py turns records into the verdicts that lesson 11 shows."""

from statistics import fmean

import pytest
from claims import Lead, lead_over, measured, weakest

from scoreflow_lite.course import recorded_runs


@pytest.mark.parametrize(
    ("bounds", "wanted"),
    [
        ([(0.1, 0.3), (0.01, 0.2)], "held"),
        ([(0.1, 0.3), (0.0, 0.2)], "could not tell"),
        ([(0.1, 0.3), (-0.02, 0.04)], "level"),
        ([(0.1, 0.3), (-0.2, -0.1)], "not held"),
    ],
)
def test_a_claim_is_as_weak_as_its_weakest_lead(bounds, wanted):
    assert weakest([Lead(fmean(each), each, 3).verdict for each in bounds]) == wanted


def test_a_claim_without_its_record_is_not_measured():
    assert measured("", "", {"a rival": "never_run"})["Verdict"] == "not measured"
    partly = measured("", "", {"the template": "cot", "a rival": "never_run"})
    assert partly["Verdict"] == "held so far; not measured against a rival"


@pytest.mark.parametrize("rival", ["aflow", "cot"])
def test_a_lead_is_scoreflows_score_less_the_rivals_and_a_lone_run_meets_every_seed(rival):
    ours, theirs = (
        fmean(run.summary["score"] for run in recorded_runs(name, study="combined")) for name in ("scoreflow", rival)
    )
    lead = lead_over(rival, study="combined")
    assert (lead.mean, lead.seeds) == (pytest.approx(ours - theirs), 5)
