"""Attention on a CPU, without the keys that the mask would hide.

torch's kernel computes every pair and masks them afterwards. But a node of a prefix tree sees only its ancestors, and
a row of a batch is often far shorter than the longest. The result is the same, up to rounding.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "sdpa_in_blocks"
BLOCK = 96
KEYS_A_CALL = 100  # one more call of the kernel costs one thread about as much as this many keys


def in_blocks(module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> Any:
    """query, key and value have the shape (rows, heads, tokens, size), and the mask (rows, 1, queries, keys)."""
    is_masked = attention_mask is not None and attention_mask.dtype == torch.bool
    if is_masked and len(query) > 1 and query.shape[2] == 1 and (widths := ragged_widths(attention_mask)):
        return row_by_row(query, key, value, widths, options.get("scaling")), None
    if not is_masked or len(query) > 1 or query.shape[2] < 2 * BLOCK:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    outputs = []
    for queries, mask in zip(query.split(BLOCK, dim=2), attention_mask.split(BLOCK, dim=2), strict=True):
        seen = mask[0, 0].any(0).nonzero()[:, 0]
        keys, values = key.index_select(2, seen), value.index_select(2, seen)
        outputs.append(sdpa_attention_forward(module, queries, keys, values, mask.index_select(3, seen), **options)[0])
    return torch.cat(outputs, dim=1), None


def ragged_widths(mask: Tensor) -> list[int]:
    """How many of the first keys each row sees, if it sees no others, and a call for each row is worth its cost."""
    seen = mask.flatten(1)
    widths = seen.sum(1)
    is_worth_it = seen.shape[1] - widths.float().mean() > KEYS_A_CALL * torch.get_num_threads()
    return widths.tolist() if is_worth_it and torch.equal(seen, torch.arange(seen.shape[1]) < widths[:, None]) else []


def row_by_row(query: Tensor, key: Tensor, value: Tensor, widths: list[int], scale: float | None) -> Tensor:
    """One new token a row. The heads that share their keys go together, so that each key is fetched once."""
    rows, heads, _, size = query.shape
    grouped = query.reshape(rows, key.shape[1], -1, size)
    outputs = [
        scaled_dot_product_attention(q, k.narrow(2, 0, width), v.narrow(2, 0, width), scale=scale)
        for q, k, v, width in zip(grouped.split(1), key.split(1), value.split(1), widths, strict=True)
    ]
    return torch.cat(outputs).reshape(rows, 1, heads, -1)


AttentionInterface.register(NAME, in_blocks)
AttentionMaskInterface.register(NAME, sdpa_mask)
