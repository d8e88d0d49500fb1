"""How low the loss can go for a policy that sees only a part of each task."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from ..loss import score_dpo_loss


def loss_floor(dataset: Sequence[Mapping[str, Any]], sees: Callable[[str], Hashable] = lambda _: None) -> list[float]:
    """The Score-DPO loss on a pair data set, step by step, as it descends to the floor of such a policy.

    `sees(task_id)` is all that the policy knows of a task, and by default it is nothing. So a workflow has one reward
    for all tasks that look alike. These rewards are free numbers, and no real policy that sees as little does better.
    """
    places: dict[Hashable, int] = {}
    rows = []
    for entry in dataset:
        own = [places.setdefault((sees(entry["task_id"]), workflow), len(places)) for workflow in entry["workflows"]]
        for (w, lo), weight in zip(entry["pairs"], entry["weights"], strict=True):
            rows.append((own[w], own[lo], entry["scores"][w], entry["scores"][lo], weight))
    winners, losers, s_w, s_l, weights = torch.tensor(rows).reshape(-1, 5).T
    rewards = torch.zeros(len(places), requires_grad=True)
    optimizer, losses = torch.optim.Adam([rewards], lr=0.2, betas=(0.9, 0.9)), []
    for _ in range(300):
        loss = weights @ score_dpo_loss(rewards[winners.long()], rewards[losers.long()], s_w, s_l)
        losses.append(loss.item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return losses
