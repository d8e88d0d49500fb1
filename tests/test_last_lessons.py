"""What lessons 11 and 12 stand on: the stand-in, the table of claims, and their figures."""

import shutil
import subprocess
import sys
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import torch

from scoreflow_lite import Settings, storage
from scoreflow_lite.course import claims, open_scorer, plots, recorded_runs, records, table_scores
from scoreflow_lite.course.checkers.experiments import library_ipo_loss
from scoreflow_lite.course.claims import Lead, measured
from scoreflow_lite.course.plots.experiments import first_pushes
from scoreflow_lite.course.stand_in import RATES, Condition, StandIn, fill_table
from scoreflow_lite.loss import dpo, score_dpo
from scoreflow_lite.rivals.objectives import ppo_loss
from scoreflow_lite.settings import reference_folder

TABLE = Settings.create(profile="cpu", score_table=True)


@pytest.fixture(scope="module")
def stand_in():
    return StandIn.of(TABLE)


def test_the_stand_ins_priced_scores_are_the_scorers(stand_in):
    value = open_scorer(replace(TABLE, token_price=0.5)).value
    wanted = [[value(cell) for cell in row] for row in table_scores()]
    assert np.allclose(stand_in.train.scores(Condition(token_price=0.5)), wanted)


def test_a_table_filled_by_a_scorer_has_a_row_a_task_and_a_column_a_workflow():
    train, validation = fill_table(replace(TABLE, n_train=3, n_validation=2))
    assert train == table_scores()[:3] and validation == table_scores("validation")[:2]


def test_d_and_f_change_nothing_on_one_pass_or_fail_grade_and_something_on_three(stand_in):
    def logits(condition):
        return [stand_in.pairs(condition, a, range(3)).trained(loss, 300) for a, loss in ((3, score_dpo), (0, dpo))]

    assert torch.equal(*logits(Condition(repeats=1, pass_fail=True)))
    assert not torch.allclose(*logits(Condition(repeats=3)), atol=0.1)


def test_a_seed_trains_the_same_alone_and_beside_others(stand_in):
    alone, beside = (stand_in.pairs(Condition(), 3, seeds).trained(score_dpo, 300) for seeds in ([7], [5, 6, 7]))
    assert torch.allclose(alone[0], beside[2], atol=1e-4)


def test_a_trial_takes_its_best_step_size_and_beats_the_untrained_policy(stand_in):
    trial = stand_in.trial(Condition(), 3, score_dpo, range(4), range(10, 12))
    assert trial.tuning[trial.rate] == max(trial.tuning.values())
    assert trial.grade == pytest.approx(fmean(trial.scores)) and trial.grade > stand_in.validation.grades.mean() + 0.1
    curve, ring = plots.plot_step_sizes({"Score-DPO": trial}).axes[0].lines
    assert tuple(curve.get_xdata()) == RATES and ring.get_xdata() == [trial.rate]


def test_where_all_workflows_tie_the_stand_in_stays_untrained(stand_in):
    tied = replace(stand_in, train=replace(stand_in.train, grades=np.ones_like(stand_in.train.grades)))
    trial = tied.trial(Condition(), 3, score_dpo, range(2), range(2, 4))
    assert trial.scores == pytest.approx([stand_in.validation.grades.mean()] * 2)


def test_the_stand_ins_figure_shows_a_distribution_for_each_kind(stand_in):
    logits = stand_in.pairs(Condition(), 3, [0]).trained(score_dpo, 300)
    grades, chances = (ax.images[0].get_array() for ax in plots.plot_stand_in(stand_in, logits).axes[:2])
    assert chances.shape == (6, 32) and np.allclose(chances.sum(1), 1)
    assert ((grades * chances).sum(1) > grades.mean(1)).all()


def test_sft_lowers_nothing_and_score_dpo_pushes_the_middle_less_than_dpo():
    scores = [1, 2 / 3, 1 / 3, 0]
    pushes = {name: push / push[0] for name, push in first_pushes(scores).items()}
    assert pushes["SFT"].tolist() == [1, 0, 0, 0]
    assert pushes["PPO"].tolist() == pytest.approx([1, 1 / 3, -1 / 3, -1])
    assert 0 < pushes["Score-DPO"][1] < pushes["DPO"][1]
    assert [bar.get_height() for bar in plots.plot_pushes(scores).axes[0].patches] == [1, 0, 0, 0]


def test_the_losses_are_drawn_with_their_floors():
    good, bad = (ax.lines[0].get_ydata() for ax in plots.plot_clip(ppo_loss).axes)
    assert (min(good), min(bad)) == pytest.approx((-1.2, 0.8))
    h, loss = plots.plot_pair_losses({"IPO": library_ipo_loss}, beta=0.1).axes[0].lines[0].get_data()
    assert h[np.argmin(loss)] == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(
    ("bounds", "wanted"),
    [
        ([(0.1, 0.3), (0.01, 0.2)], "held"),
        ([(0.1, 0.3), (0.0, 0.2)], "could not tell"),
        ([(0.1, 0.3), (-0.2, -0.1)], "not held"),
    ],
)
def test_a_claim_holds_only_if_it_holds_against_each_rival(bounds, wanted):
    leads = {str(each): Lead(fmean(each), each, 3) for each in bounds}
    assert measured("", "", leads, "")["Verdict"] == wanted


def test_a_lead_is_scoreflows_score_less_the_rivals_on_the_seeds_that_both_have():
    for rival in ("aflow", "cot"):
        theirs = recorded_runs(rival)
        wanted = fmean(a.summary["score"] - b.summary["score"] for a, b in zip(recorded_runs("scoreflow"), theirs))
        lead = claims.lead_over(rival)
        assert (lead.mean, lead.seeds) == (pytest.approx(wanted), len(theirs))


def test_the_row_of_alpha_follows_its_recorded_trials(tmp_path, monkeypatch):
    copy = shutil.copytree(
        reference_folder() / "objectives" / "scoreflow-seed0", tmp_path / "objectives/scoreflow-seed0"
    )
    ours = recorded_runs("scoreflow", study="objectives")[0].rows("history")[1]["validation_score"]
    trial = dict(step="differ", seed=0, options=dict(objective="score_dpo", alpha=100), validation_scores=[0.0] * 36)
    storage.write(copy.with_name("validation.jsonl"), [trial])
    for module in (claims, records):
        monkeypatch.setattr(module, "reference_folder", lambda: tmp_path)
    assert claims.lead_over_alpha(100).mean == pytest.approx(ours)
    assert claims.lead_over_alpha(0) is None


def test_one_side_of_alpha_gives_no_verdict(monkeypatch):
    ahead = claims.Lead(0.2, (0.1, 0.3), seeds=3)
    monkeypatch.setattr(claims, "lead_over_alpha", {0: ahead}.get)
    row = claims.middle_alpha("a replay")
    assert row["Ours"].startswith("not measured: ") and row["Verdict"] == "could not tell"


def mean_score(name, n_tasks=300):
    return fmean(row["score"] for run in recorded_runs(name, study="combined") for row in run.results[:n_tasks])


def test_the_larger_executor_is_compared_on_the_tasks_that_it_ran():
    lead = claims.lead_over("larger_executor", "combined", of="scoreflow_again")
    assert lead.mean == pytest.approx(mean_score("scoreflow_again", 150) - mean_score("larger_executor"))


def test_the_claim_on_mixed_tasks_is_a_difference_of_two_leads_on_one_seed():
    def lead(where):
        ours, theirs = (recorded_runs(name + where, study="combined")[0] for name in ("scoreflow", "aflow"))
        return ours.summary["score"] - theirs.summary["score"]

    wider = claims.wider_lead_on_the_mix()
    assert (wider.mean, wider.seeds) == (pytest.approx(lead("_third") - lead("_alone")), 1)


def test_a_generators_gain_is_its_lead_over_its_untrained_record():
    gain, lead = claims.gain_of("scoreflow"), claims.lead_over("untrained", "combined")
    assert (gain.mean, *gain.bounds) == pytest.approx((lead.mean, *lead.bounds))


def test_the_tokens_saved_are_a_share_of_the_rivals():
    ours, theirs = (
        [run.summary["cost"]["optimization"]["tokens"] for run in recorded_runs(name, study="combined")]
        for name in ("scoreflow", "fixed")
    )
    saved = claims.tokens_saved("fixed")
    assert saved.mean == pytest.approx(fmean((b - a) / b for a, b in zip(ours, theirs, strict=True)))
    assert saved.bounds[0] < saved.mean < saved.bounds[1] <= 1


def test_every_claim_has_a_measurement():
    rows = claims.claims()
    assert len(rows) == 9
    for row in rows:
        assert list(row) == ["Claim", "The paper", "Ours", "Measured on", "Verdict"]
        assert row["Measured on"] and "[" in row["Ours"]


def test_the_claims_need_no_torch():
    code = "import sys; from scoreflow_lite.course.claims import claims; claims(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
