"""Attention over a prefix tree, on a CPU.

A node sees only its ancestors, but torch's kernel computes every pair and masks most of them afterwards. Taken a few
nodes at a time, most keys can be left out. The result is the same, up to rounding.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "sdpa_in_blocks"
BLOCK = 96


def in_blocks(module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> Any:
    """query, key and value have the shape (rows, heads, tokens, size), and the mask (rows, 1, queries, keys)."""
    is_tree = attention_mask is not None and attention_mask.dtype == torch.bool and len(query) == 1
    if not is_tree or query.shape[2] < 2 * BLOCK:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    outputs = []
    for queries, mask in zip(query.split(BLOCK, dim=2), attention_mask.split(BLOCK, dim=2), strict=True):
        seen = mask[0, 0].any(0).nonzero()[:, 0]
        keys, values = key.index_select(2, seen), value.index_select(2, seen)
        outputs.append(sdpa_attention_forward(module, queries, keys, values, mask.index_select(3, seen), **options)[0])
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(NAME, in_blocks)
AttentionMaskInterface.register(NAME, sdpa_mask)
