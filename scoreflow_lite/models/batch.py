"""Reading sequences that grow: the model is given only the tokens that it has not seen yet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from .attention import TreePass
from .hardware import IN_USE, free_bytes
from .loading import ChatModel
from .packing import Branch, Pack, Tree

PASS_TOKENS = 512
MEMORY_SHARE = 0.6  # of what is free; the rest is for a pass, its logits, and the stores' slack
CPU_CACHE_BYTES = 1e9


class Batch:
    """A prefix tree with its keys and values. It holds about `room` nodes, and forgets old ones to stay so."""

    def __init__(self, model: ChatModel, room: int) -> None:
        self.network, self.room = model.network, room
        self.tree = Tree()
        self.stores: dict[int, torch.Tensor] = {}

    def read(self, sequences: Sequence[tuple[int, ...]]) -> torch.Tensor:
        """(sequences, vocabulary) the logits of each one's next token."""
        if len(self.tree.nodes) + sum(map(len, sequences)) > self.room:
            self.tree.keep_only(sequences)
        # Sorted, neighbours share the most. A last node that the tree holds already is read again, for its logits.
        added = map(self.tree.add, sorted(set(sequences)))
        branches = {each.tokens: replace(each, start=min(each.start, len(each.path) - 1)) for each in added}
        ends = {branch.path[-1]: place for place, branch in enumerate(branches.values())}
        logits = torch.cat([self.forward(pack, ends) for pack in passes(list(branches.values()))])
        return logits[[ends[branches[sequence].path[-1]] for sequence in sequences]]

    def forward(self, pack: Pack, ends: dict[int, int]) -> torch.Tensor:
        device = self.network.device
        wanted = [place for place, node in enumerate(pack.nodes) if node in ends]
        with IN_USE:
            logits: torch.Tensor = self.network(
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
    parts, tokens = [], 0
    for branch in branches:
        for start in range(branch.start, len(branch.path), PASS_TOKENS):
            stop = min(start + PASS_TOKENS, len(branch.path))
            if tokens + stop - start > PASS_TOKENS:
                yield Pack(parts)
                parts, tokens = [], 0
            parts.append(Branch(branch.tokens[:stop], branch.path[:stop], start))
            tokens += stop - start
    yield Pack(parts)


def room_for_tokens(model: ChatModel) -> int:
    """How many tokens' keys and values a batch may hold."""
    if not model.attends_on_trees:
        return 0
    config, device, itemsize = model.config, model.network.device, model.network.dtype.itemsize
    memory = MEMORY_SHARE * free_bytes(device)
    if device.type == "cpu":  # a step reads the weights once, so more rows gain little once their cache outweighs them
        memory = min(memory, max(CPU_CACHE_BYTES, model.block_weights * itemsize))
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(memory // (2 * config.num_hidden_layers * heads * size * itemsize))


class SingleRow:
    """`Batch` for one sequence at a time, in an architecture that needs its own kind of cache."""

    def __init__(self, model: ChatModel) -> None:
        self.network = model.network
        self.cache: Any = None
        self.held: tuple[int, ...] = ()

    def read(self, sequences: Sequence[tuple[int, ...]]) -> torch.Tensor:
        [sequence], held = sequences, len(self.held)
        if 0 < held < len(sequence) and sequence[:held] == self.held:
            steps = [(token,) for token in sequence[held:]]  # a recurrent layer goes on only one token at a time
        else:
            steps, self.cache = [sequence], None
        for tokens in steps:
            ids = torch.tensor([tokens], device=self.network.device)
            with IN_USE:
                output = self.network(input_ids=ids, cache=self.cache, use_cache=True, logits_to_keep=1)
            self.cache = output.cache
        self.held = sequence
        logits: torch.Tensor = output.logits[:, -1]
        return logits
