"""Reading sequences that grow: the model is given only the nodes of their tree that it has not seen yet.

torch's attention would compare each new node with every node of the tree, and mask nearly all of them. Here a few
neighbouring branches at a time attend to just the nodes on their own paths.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .hardware import IN_USE
from .packing import Branch, Pack, Tree

ATTENTION = "sdpa_on_a_tree"
PASS_TOKENS = 512


class Batch:
    """A prefix tree with its keys and values. It holds about `room` nodes, and forgets old ones to stay so."""

    def __init__(self, network: Any, room: int) -> None:
        self.network, self.room = network, room
        self.tree = Tree()
        self.stores: dict[int, Tensor] = {}

    def read(self, sequences: Sequence[tuple[int, ...]]) -> Tensor:
        """(sequences, vocabulary) the logits of each one's next token."""
        if len(self.tree.nodes) + sum(map(len, sequences)) > self.room:
            self.tree.keep_only(sequences)
        # Sorted, neighbours share the most. A last node that the tree holds already is read again, for its logits.
        added = map(self.tree.add, sorted(set(sequences)))
        branches = {each.tokens: replace(each, start=min(each.start, len(each.path) - 1)) for each in added}
        ends = {branch.path[-1]: place for place, branch in enumerate(branches.values())}
        logits = torch.cat([self.forward(pack, ends) for pack in passes(list(branches.values()))])
        return logits[[ends[branches[sequence].path[-1]] for sequence in sequences]]

    def forward(self, pack: Pack, ends: dict[int, int]) -> Tensor:
        device = self.network.device
        wanted = [place for place, node in enumerate(pack.nodes) if node in ends]
        with IN_USE:
            logits: Tensor = self.network(
                input_ids=torch.tensor([pack.tokens], device=device),
                position_ids=torch.tensor([pack.positions], device=device),
                attention_mask=torch.empty(1, 1, 0, 0),  # so that transformers builds none
                tree_pass=TreePass(pack, self.stores, device),
                logits_to_keep=torch.tensor(wanted, dtype=torch.long, device=device),
                use_cache=False,
            ).logits[0]
        return logits


def passes(branches: Sequence[Branch]) -> Iterator[Pack]:
    """The branches' new nodes, at most `PASS_TOKENS` at a time."""
    parts: list[Branch] = []
    tokens = 0
    for branch in branches:
        for start in range(branch.start, len(branch.path), PASS_TOKENS):
            stop = min(start + PASS_TOKENS, len(branch.path))
            if tokens + stop - start > PASS_TOKENS:
                yield Pack(parts)
                parts, tokens = [], 0
            parts.append(Branch(branch.tokens[:stop], branch.path[:stop], start))
            tokens += stop - start
    yield Pack(parts)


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


AttentionInterface.register(ATTENTION, attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


class SingleRow:
    """`Batch` for one sequence at a time, in an architecture that needs its own kind of cache."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.cache: Any = None
        self.held: tuple[int, ...] = ()

    def read(self, sequences: Sequence[tuple[int, ...]]) -> Tensor:
        [sequence], held = sequences, len(self.held)
        if not (0 < held < len(sequence) and sequence[:held] == self.held):
            steps, self.cache = [sequence], None
        else:
            steps = [(token,) for token in sequence[held:]]  # a recurrent layer goes on only one token at a time
        for tokens in steps:
            ids = torch.tensor([tokens], device=self.network.device)
            with IN_USE:
                output = self.network(input_ids=ids, cache=self.cache, use_cache=True, logits_to_keep=1)
            self.cache = output.cache
        self.held = sequence
        logits: Tensor = output.logits[:, -1]
        return logits
