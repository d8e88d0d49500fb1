"""How studies/claims.py turns records into the verdicts that lesson 11 shows."""

from statistics import fmean

import pytest
from claims import Lead, claims, lead_over, weakest
from study import STUDIES

from scoreflow_lite.course import read_record, recorded_runs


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


@pytest.mark.parametrize("study", STUDIES)
def test_every_run_of_the_study_has_a_record_for_each_of_its_seeds(study):
    recorded = {name: [run.settings.seed for run in recorded_runs(name, study=study)] for name in STUDIES[study]}
    assert recorded == {name: list(range(seeds)) for name, (_, seeds) in STUDIES[study].items()}


def test_the_published_claims_are_what_the_records_give():
    assert read_record("claims")["claims"] == claims()


@pytest.mark.parametrize("rival", ["aflow", "cot"])
def test_a_lead_is_scoreflows_score_less_the_rivals_and_a_lone_run_meets_every_seed(rival):
    ours, theirs = (
        fmean(run.summary["score"] for run in recorded_runs(name, study="combined")) for name in ("scoreflow", rival)
    )
    lead = lead_over(rival, study="combined")
    assert (lead.mean, lead.seeds) == (pytest.approx(ours - theirs), 5)
