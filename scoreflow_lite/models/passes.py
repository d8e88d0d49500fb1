"""One pass of a model over replies that share their beginnings, and their log-probabilities from it."""

from collections.abc import Collection, Sequence
from itertools import chain, count
from typing import Any

import torch

from ..errors import ScoreFlowError
from .hardware import IN_USE
from .loading import ChatModel
from .masks import Mask, choices
from .packing import pack

Sequences = tuple[tuple[int, ...], ...]
MOST_REMEMBERED = 300_000  # tokens; 0.7 GB for the 135M generator in float32


def logits_before(
    model: ChatModel,
    prompts: Sequence[Sequence[int]],
    replies: Sequence[Sequence[int]],
    places: Sequence[Collection[int]],
) -> tuple[torch.Tensor, list[list[int]]]:
    """The logits that predict the token at each of a reply's `places`, and for each reply, its rows of them."""
    longest = max(len(prompt) + len(reply) for prompt, reply in zip(prompts, replies))
    if longest > model.context:
        raise ScoreFlowError(f"A task and its workflow have {longest} tokens; the generator holds {model.context}.")
    packs = model.packs_up_to(longest)
    if len(replies) > 1 and not packs:
        parts = [logits_before(model, [p], [reply], [wanted])[0] for p, reply, wanted in zip(prompts, replies, places)]
        numbers = count()
        return torch.cat(parts), [[next(numbers) for _ in wanted] for wanted in places]

    sequences = tuple((*p, *reply[: max(wanted, default=0)]) for p, reply, wanted in zip(prompts, replies, places))
    tree, device = pack(sequences), model.network.device
    nodes = [[b.path[len(p) - 1 + place] for place in wanted] for p, b, wanted in zip(prompts, tree.branches, places)]
    kept = sorted({node for of_reply in nodes for node in of_reply})
    with IN_USE:
        logits = model.network(
            input_ids=torch.tensor([tree.tokens], device=device),
            position_ids=torch.tensor([tree.positions], device=device),
            attention_mask=torch.from_numpy(tree.attention()[1])[None, None].to(device) if packs else None,
            logits_to_keep=torch.tensor(kept, dtype=torch.long, device=device),
            use_cache=False,
            **({} if model.memo is None else {"remembered": remembered(model.memo, sequences)}),
        ).logits[0]
    row_of = {node: row for row, node in enumerate(kept)}
    return logits.float(), [[row_of[node] for node in of_reply] for of_reply in nodes]


def remembered(memo: dict[Sequences, list[torch.Tensor]], sequences: Sequences) -> list[torch.Tensor]:
    """Where the frozen blocks keep their output for this pass: see `adapters.frozen_block`."""
    if sum(states[0].shape[1] for states in memo.values() if states) > MOST_REMEMBERED:
        memo.clear()
    return memo.setdefault(sequences, [])


def log_probs(model: ChatModel, prompt: Sequence[int], replies: Sequence[Sequence[int]], mask: Mask) -> torch.Tensor:
    """(replies,) for each, the sum of its tokens' log-probabilities.

    Under a mask, each softmax runs over the allowed tokens alone. A forced token adds log 1 = 0, and is skipped.
    """
    allowed = [choices(model, mask, ids) if mask else dict.fromkeys(range(len(ids))) for ids in replies]
    logits, rows = logits_before(model, [prompt] * len(replies), replies, allowed)
    all_rows = list(chain(*rows))
    if mask:
        forbidden = torch.ones(logits.shape, dtype=torch.bool)
        for row, tokens in zip(all_rows, chain(*(each.values() for each in allowed))):
            forbidden[row, tokens] = False
        logits = logits.masked_fill(forbidden.to(logits.device), -torch.inf)
    chosen = [ids[place] for ids, places in zip(replies, allowed) for place in places]
    picked = logits.log_softmax(-1)[all_rows, chosen]
    return torch.stack([part.sum() for part in picked.split([len(each) for each in rows])])


@torch.no_grad()
def last_state(model: ChatModel, prompt: Sequence[int]) -> Any:
    """What the output layer reads after the prompt's last token."""
    with IN_USE:
        output = model.network.get_decoder()(torch.tensor([prompt], device=model.network.device), use_cache=False)
    return output.last_hidden_state[0, -1].float().cpu()
