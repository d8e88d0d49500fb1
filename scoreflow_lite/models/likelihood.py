"""The log-probability of replies to one prompt, from a single pass: the model's own, or under a grammar's mask."""

from collections.abc import Sequence

import torch

from .loading import ChatModel
from .masks import Mask, choices
from .passes import logits_before


def plain_log_probs(model: ChatModel, prompt: Sequence[int], replies: Sequence[Sequence[int]]) -> torch.Tensor:
    places = [range(len(ids)) for ids in replies]
    logits, rows = logits_before(model, [prompt] * len(replies), replies, places)
    return summed(logits, rows, replies)


def masked_log_probs(
    model: ChatModel, mask: Mask, prompt: Sequence[int], replies: Sequence[Sequence[int]]
) -> torch.Tensor:
    """At each token, the softmax runs over the allowed tokens alone. A forced token adds log 1 = 0, and is skipped."""
    allowed = [choices(model, mask, ids) for ids in replies]
    logits, rows = logits_before(model, [prompt] * len(replies), replies, allowed, mask=mask)
    forbidden = torch.ones(logits.shape, dtype=torch.bool)
    for its_rows, its_choices in zip(rows, allowed):
        for row, tokens in zip(its_rows, its_choices.values()):
            forbidden[row, tokens] = False
    chosen = [[ids[place] for place in its_choices] for ids, its_choices in zip(replies, allowed)]
    return summed(logits.masked_fill(forbidden.to(logits.device), -torch.inf), rows, chosen)


def summed(logits: torch.Tensor, rows: Sequence[Sequence[int]], tokens: Sequence[Sequence[int]]) -> torch.Tensor:
    """For each reply, the sum of log softmax(logits[row])[token] over its rows and tokens."""
    all_rows = [row for each in rows for row in each]
    all_tokens = [token for each in tokens for token in each]
    picked = logits.log_softmax(-1)[all_rows, all_tokens]
    return torch.stack([part.sum() for part in picked.split([len(each) for each in rows])])
