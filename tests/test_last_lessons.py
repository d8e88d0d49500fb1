"""What lesson 11 stands on: the stand-in, and the figures of the objectives."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import torch

from scoreflow_lite import Settings
from scoreflow_lite.course import open_scorer, plots, table_scores
from scoreflow_lite.course.plots.learning import first_pushes
from scoreflow_lite.course.shipped import menu_scores
from scoreflow_lite.course.stand_in import RATES, Condition, StandIn
from scoreflow_lite.loss import dpo, score_dpo
from scoreflow_lite.rivals.objectives import ppo_loss

TABLE = Settings.create(profile="cpu", score_table=True)


@pytest.fixture(scope="module")
def stand_in():
    return StandIn.of(TABLE)


def test_the_stand_ins_priced_scores_are_the_scorers(stand_in):
    value = open_scorer(replace(TABLE, token_price=0.5)).value
    wanted = [[value(cell) for cell in row] for row in table_scores()]
    assert np.allclose(stand_in.train.scores(Condition(token_price=0.5)), wanted)


def test_a_table_filled_by_a_scorer_has_a_row_a_task_and_a_column_a_workflow():
    train, validation = menu_scores(TABLE, "train", 3), menu_scores(TABLE, "validation", 2)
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
    assert fmean(trial.scores) > stand_in.validation.grades.mean() + 0.1
    curve, ring = plots.plot_step_sizes({"Score-DPO": trial}).axes[0].lines
    assert tuple(curve.get_xdata()) == RATES and ring.get_xdata() == [trial.rate]


def test_where_all_workflows_tie_the_stand_in_stays_untrained(stand_in):
    tied = replace(stand_in, train=replace(stand_in.train, grades=np.ones_like(stand_in.train.grades)))
    trial = tied.trial(Condition(), 3, score_dpo, range(2), range(2, 4))
    assert trial.scores == pytest.approx([stand_in.validation.grades.mean()] * 2)


def test_the_stand_ins_figure_shows_a_distribution_for_each_kind(stand_in):
    logits = stand_in.pairs(Condition(), 3, [0]).trained(score_dpo, 300)
    grades, chances = (ax.images[0].get_array() for ax in plots.plot_stand_in(stand_in, logits).axes[:2])
    assert chances.shape == (8, 21) and np.allclose(chances.sum(1), 1)
    assert ((grades * chances).sum(1) > grades.mean(1)).all()


def test_sft_lowers_nothing_and_score_dpo_pushes_the_middle_less_than_dpo():
    scores = [1, 2 / 3, 1 / 3, 0]
    pushes = {name: push / push[0] for name, push in first_pushes(scores).items()}
    assert pushes["SFT"].tolist() == [1, 0, 0, 0]
    assert pushes["PPO"].tolist() == pytest.approx([1, 1 / 3, -1 / 3, -1])
    assert 0 < pushes["Score-DPO"][1] < pushes["DPO"][1]
    assert [bar.get_height() for bar in plots.plot_pushes(scores).axes[0].patches] == [1, 0, 0, 0]


def test_the_clipped_loss_is_drawn_with_its_floors():
    good, bad = (ax.lines[0].get_ydata() for ax in plots.plot_clip(ppo_loss).axes)
    assert (min(good), min(bad)) == pytest.approx((-1.2, 0.8))


def test_under_a_price_score_dpo_beats_dpo_on_gpt_4s_answers_and_without_one_it_is_dpo():
    table = StandIn.of(Settings(profile="cpu", score_table=True, tasks="faithful-cot"))
    assert table.train.grades.shape == (1000, 5, 1)
    priced = Condition(token_price=0.02, n_train=400)
    ours, theirs = (table.trial(priced, *each, range(5), [100]) for each in ((1, score_dpo), (0, dpo)))
    assert table.lead(ours.by_task, theirs.by_task)[1][0] > 0 and ours.tokens > theirs.tokens
    free = Condition(n_train=400)
    assert torch.equal(*(table.pairs(free, a, [0]).trained(loss, 300) for a, loss in ((1, score_dpo), (0, dpo))))


def test_a_lead_that_lies_on_one_wording_is_not_made_sure_by_many_seeds(stand_in):
    on_one = np.array(stand_in.validation.groups) == stand_in.validation.groups[0]
    mean, (low, high) = stand_in.lead(np.tile(on_one, (60, 1)) * 1.0, np.zeros(len(on_one)))
    assert low <= 0 < mean < high
