"""Attention for a tree that grows from pass to pass.

torch's kernel would compare each new node with every node of the tree, and mask nearly all of them. Here a few
neighbouring branches at a time attend to just the nodes on their own paths.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .packing import Branch, Pack

NAME = "sdpa_on_a_tree"


class TreePass:
    """One pass over new nodes. `stores` holds each layer's keys, then its values, as (nodes, heads, size)."""

    def __init__(self, pack: Pack, stores: dict[int, Tensor], device: torch.device) -> None:
        self.stores, self.turns = stores, count()
        self.nodes, self.size = torch.tensor(pack.nodes, device=device), max(pack.nodes) + 1
        self.blocks = [[torch.from_numpy(x).to(device) for x in block] for block in blocks(pack, device.type == "cpu")]

    def stored(self, new: Tensor) -> Tensor:
        """The next store, with the new nodes in it. It takes memory only as the tree grows."""
        turn, new = next(self.turns), new[0].transpose(0, 1)
        store = self.stores.get(turn, new[:0])
        if len(store) < self.size:
            more = new.new_empty(self.size * 5 // 4 - len(store), *new.shape[1:])
            store = self.stores[turn] = torch.cat([store, more])
        return store.index_copy_(0, self.nodes, new)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """Each argument is (1, heads, new nodes, size). Heads that share their keys go in as one longer query."""
        stores, sharing = (self.stored(key), self.stored(value)), query.shape[1] // key.shape[1]
        queries = query[0].transpose(0, 1).unflatten(1, (-1, sharing))
        output = queries.new_empty(*queries.shape[:-1], value.shape[-1])
        for places, seen, mask in self.blocks:
            keys, values = (x.index_select(0, seen.flatten()).unflatten(0, seen.shape).transpose(1, 2) for x in stores)
            asking, visible = queries[places].transpose(1, 2).flatten(2, 3), mask.repeat_interleave(sharing, 1)[:, None]
            found = scaled_dot_product_attention(asking, keys, values, visible, scale=scale)
            output[places] = found.unflatten(2, (-1, sharing)).transpose(1, 2)
        return output.flatten(1, 2)[None]


def neighbours(branches: Sequence[Branch]) -> Iterator[Pack]:
    """Runs of branches that together see at most twice as many nodes as each does alone."""
    run: list[Branch] = []
    seen: set[int] = set()
    for branch in branches:
        seen.update(branch.path)
        if run and len(seen) > 2 * min(len(run[0].path), len(branch.path)):
            yield Pack(run)
            run, seen = [], set(branch.path)
        run.append(branch)
    yield Pack(run)


def blocks(pack: Pack, on_cpu: bool) -> Iterator[list[np.ndarray]]:
    """For each call of the kernel: places in the pack (runs, new), the nodes seen (runs, seen), and their mask.

    A CPU takes one run at a time, which fits its cache. A GPU pays for each call, so runs of like size are padded
    and go together.
    """
    calls: dict[Any, list[tuple[np.ndarray, ...]]] = {}
    start = 0
    for run in neighbours(pack.branches):
        seen, mask = run.attention()
        size = tuple(length.bit_length() // 2 for length in mask.shape)
        calls.setdefault(start if on_cpu else size, []).append((start + np.arange(len(mask)), seen, mask))
        start += len(mask)
    for runs in calls.values():
        new, wide = np.max([mask.shape for _, _, mask in runs], axis=0)
        padded = []
        for places, seen, mask in runs:  # a repeated query gets the same answer again, and a repeated key is masked
            again, columns = np.arange(new) % len(places), np.arange(wide) % len(seen)
            padded.append((places[again], seen[columns], mask[again][:, columns] & (np.arange(wide) < len(seen))))
        yield [np.stack(each) for each in zip(*padded)]


def attention(module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> Any:
    """What transformers calls in each layer. Without a `tree_pass` among the model's arguments, it is the usual one."""
    if "tree_pass" not in options:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    return options["tree_pass"].attend(query, key, value, options.get("scaling")), None


AttentionInterface.register(NAME, attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
