import math

import pytest
import torch
from torch import tensor

from scoreflow_lite import loss as losses
from scoreflow_lite import score_dpo_loss
from scoreflow_lite.rivals import objectives


def test_score_dpo_by_hand():
    loss = score_dpo_loss(tensor([0.0, 2.0]), tensor([0.0, -1.0]), tensor([0.9, 0.75]), tensor([0.1, 0.5]))
    assert loss.tolist() == pytest.approx([math.log(2), math.log(1 + math.exp(-2))])


def test_score_dpo_stays_finite_at_extreme_rewards():
    assert score_dpo_loss(tensor([-1e4]), tensor([1e4]), 1.0, 0.0).item() == 2e4


def test_sft_by_hand():
    assert losses.sft_loss(tensor([-6.0, -1.0]), tensor([3.0, 4.0])).tolist() == [2.0, 0.25]


def test_ppo_clips_only_the_side_that_would_gain():
    logp = tensor([1.5, 1.5, 0.5, 0.5]).log().requires_grad_()
    loss = objectives.ppo_loss(logp, torch.zeros(4), tensor([1.0, -1.0, 1.0, -1.0]))
    assert loss.tolist() == pytest.approx([-1.2, 1.5, -0.5, 0.8])
    assert torch.autograd.grad(loss.sum(), logp)[0].tolist() == pytest.approx([0, 1.5, -0.5, 0])


def test_ppo_return_pays_for_leaving_the_reference():
    assert objectives.ppo_return(tensor(1.0), tensor(-2.0), tensor(-5.0), 0.1).item() == pytest.approx(0.7)


def group(logp, ref_logp, scores, copies):
    """Each workflow had the probability 0.25 when it was sampled."""
    old, lengths = tensor([0.25, 0.25]).log(), torch.ones(2)
    return objectives.GroupBatch(logp, old, tensor(ref_logp).log(), tensor(scores), lengths, tensor(copies), beta=0.1)


def test_grpo_by_hand():
    """The scores 1, 0, 0, 0, 0 have the mean 0.2 and the spread 0.4, so the advantages are 2 and -0.5."""
    logp = tensor([0.5, 0.25]).log().requires_grad_()
    loss = objectives.grpo(group(logp, ref_logp=[0.25, 0.25], scores=[1.0, 0.0], copies=[1.0, 4.0]))
    kl = 0.5 + math.log(2) - 1  # of the winner; its ratio of 2 is clipped to 1.2
    assert loss.item() == pytest.approx(0.2 * (-1.2 * 2 + 0.1 * kl) + 0.8 * 0.5, abs=1e-4)
    assert torch.autograd.grad(loss, logp)[0].tolist() == pytest.approx([0.2 * 0.1 * 0.5, 0.8 * 0.5], abs=1e-3)


def test_grpo_learns_nothing_from_a_group_that_ties():
    logp = tensor([0.25, 0.25]).log().requires_grad_()
    loss = objectives.grpo(group(logp, ref_logp=[0.25, 0.25], scores=[0.5, 0.5], copies=[1.0, 3.0]))
    assert loss.item() == 0 and torch.autograd.grad(loss, logp)[0].tolist() == [0, 0]


def test_the_value_baseline_learns_from_features():
    values = objectives.value_baseline(tensor([[1.0, 0.0], [-1.0, 0.0]]), tensor([1.0, 0.0]), ridge=2)
    assert values.tolist() == pytest.approx([0.75, 0.25])


def test_the_theorem_uses_the_reciprocal_bound():
    r, s = tensor([0.5, 2.1, -2.1, 50.0, -50.0]), tensor([0.1, 0.5, 0.5, 0.0, 1.0])
    assert losses.theorem_holds(r, s).tolist() == [True, False, False, True, True]
