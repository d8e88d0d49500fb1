"""The attention state of a batch whose rows join and leave while it decodes."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicLayer

from .loading import ChatModel
from .packing import Pack, pack, shared_length

PREFILL_CHUNK = 512
GROWTH = 32  # positions that a full store gains at once


class Layer(DynamicLayer):
    """One layer's keys and values, (rows, heads, positions, size). `plan` says which part a pass uses."""

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__()
        self.plan = plan
        self.store: list[torch.Tensor] = []
        self.tree: list[torch.Tensor] = []  # the keys and values of the prompts being read, (1, heads, nodes, size)

    def update(self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        plan, new = self.plan, (keys, values)
        self.store = self.store or [x.new_zeros(0, x.shape[1], 0, x.shape[3]) for x in new]
        if "nodes" in plan:
            self.tree = self.tree or [self.start_tree(kept) for kept in self.store]
            for kept, x in zip(self.tree, new, strict=True):
                kept[:, :, plan["chunk"]] = x
            return tuple(kept.index_select(2, plan["seen"]) for kept in self.tree)
        self.grow(len(keys), plan["width"])
        for kept, x in zip(self.store, new, strict=True):
            kept[plan["rows"], :, plan["positions"]] = x[:, :, 0]
        return tuple(kept[: len(x), :, : plan["width"]] for kept in self.store)

    def start_tree(self, kept: torch.Tensor) -> torch.Tensor:
        tree = kept.new_empty(1, kept.shape[1], self.plan["nodes"], kept.shape[3])
        nodes, rows, positions = self.plan["known"]
        if len(nodes):
            tree[0, :, nodes] = kept[rows, :, positions].transpose(0, 1)
        return tree

    def grow(self, rows: int, width: int) -> None:
        """Memory is taken as rows join and grow, and not for a limit that few replies reach."""
        held_rows, _, held_width, _ = self.store[0].shape
        more_rows = max(0, rows - held_rows)
        more_width = width - held_width + GROWTH if width > held_width else 0
        if more_rows or more_width:
            self.store = [
                torch.nn.functional.pad(kept, (0, 0, 0, more_width, 0, 0, 0, more_rows)) for kept in self.store
            ]


class Batch:
    """Rows 0..n-1 are live. `add` and `step` return each one's prediction of its next token."""

    def __init__(self, model: ChatModel) -> None:
        self.network, self.device = model.network, model.network.device
        self.plan: dict[str, Any] = {}
        self.layers = [Layer(self.plan) for _ in range(model.config.num_hidden_layers)]
        self.cache = Cache(layers=list(self.layers))
        self.prompts: list[Sequence[int]] = []
        self.lengths: list[int] = []

    def add(self, prompts: Sequence[Sequence[int]]) -> torch.Tensor:
        """Read the prompts as one prefix tree, give each a row, and return their logits."""
        tree = pack(prompts)
        ends = sorted({path[-1] for path in tree.paths})
        known = {node: place for node, place in self.already_read(prompts, tree).items() if node not in ends}
        copies = torch.tensor([[node, *place] for node, place in known.items()], dtype=torch.long).view(-1, 3)
        unread = torch.tensor([node for node in range(len(tree.tokens)) if node not in known])
        logits = []
        for chunk in unread.split(PREFILL_CHUNK):
            mask = tree.mask(int(chunk[0]), int(chunk[-1]) + 1)[chunk - chunk[0]]
            seen = mask.any(0).nonzero()[:, 0]
            keep = torch.isin(chunk, torch.tensor(ends)).nonzero()[:, 0]
            places = {"chunk": chunk, "seen": seen, "known": copies.T}
            plan = {"nodes": len(tree.tokens)} | {name: x.to(self.device) for name, x in places.items()}
            inputs = tree.tokens[None, chunk], tree.positions[None, chunk], mask[None, None, :, seen]
            logits.append(self.forward(plan, *inputs, keep.to(self.device))[0])
        width = max(map(len, prompts))
        paths = torch.tensor([path + [0] * (width - len(path)) for path in tree.paths], device=self.device)
        rows = slice(len(self.lengths), len(self.lengths) + len(prompts))
        for layer in self.layers:
            layer.grow(rows.stop, width)
            for kept, read in zip(layer.store, layer.tree, strict=True):
                kept[rows, :, :width] = read[0, :, paths].transpose(0, 1)
            layer.tree = []
        self.prompts += prompts
        self.lengths += map(len, prompts)
        return torch.cat(logits)[[ends.index(path[-1]) for path in tree.paths]]

    def already_read(self, prompts: Sequence[Sequence[int]], tree: Pack) -> dict[int, tuple[int, int]]:
        """For each node with which a live row's prompt begins too: that row, and the position in it."""
        known: dict[int, tuple[int, int]] = {}
        for prompt, path in zip(prompts, tree.paths):
            shared = [shared_length(prompt, other) for other in self.prompts]
            if shared:
                row = shared.index(max(shared))
                known |= {node: (row, position) for position, node in enumerate(path[: shared[row]])}
        return known

    def step(self, tokens: Sequence[int]) -> torch.Tensor:
        """Append one token to every row, and return the logits."""
        positions, width = torch.tensor(self.lengths), max(self.lengths) + 1
        mask = torch.arange(width)[None, :] <= positions[:, None]
        rows = torch.arange(len(tokens), device=self.device)
        plan = {"rows": rows, "positions": positions.to(self.device), "width": width}
        self.lengths = [length + 1 for length in self.lengths]
        return self.forward(plan, torch.tensor(tokens)[:, None], positions[:, None], mask[:, None, None], 1)[:, 0]

    def drop(self, row: int) -> None:
        """Free a row by moving the last one into it."""
        length, last = self.lengths.pop(), len(self.lengths)
        prompt = self.prompts.pop()
        if row != last:
            self.lengths[row], self.prompts[row] = length, prompt
            for layer in self.layers:
                for kept in layer.store:
                    kept[row, :, :length] = kept[last, :, :length]

    def forward(
        self, plan: dict[str, Any], ids: torch.Tensor, positions: torch.Tensor, mask: torch.Tensor, keep: Any
    ) -> torch.Tensor:
        self.plan.clear()
        self.plan.update(plan)
        logits: torch.Tensor = self.network(
            input_ids=ids.to(self.device),
            position_ids=positions.to(self.device),
            attention_mask=mask.to(self.device),
            cache=self.cache,
            use_cache=True,
            logits_to_keep=keep,
        ).logits
        return logits


class SingleRow:
    """The same three steps for architectures that need their own kind of cache."""

    def __init__(self, model: ChatModel) -> None:
        self.network = model.network
        self.cache = None

    def add(self, prompts: Sequence[Sequence[int]]) -> torch.Tensor:
        return self.step(prompts[0])

    def step(self, tokens: Sequence[int]) -> torch.Tensor:
        ids = torch.tensor([tokens], device=self.network.device)
        output = self.network(input_ids=ids, cache=self.cache, use_cache=True, logits_to_keep=1)
        self.cache = output.cache
        logits: torch.Tensor = output.logits[:, -1]
        return logits

    def drop(self, row: int) -> None:
        self.cache = None
