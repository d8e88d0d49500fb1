"""What the blocks below the adapter gave for each prefix. They never train, so it need be computed only once.

This pays on the score table and with `blocks="checks"`, where a few dozen workflows come up again and again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from .packing import Pack

MOST_PREFIXES, MOST_MENUS = 100_000, 1000


class FrozenBlocks:
    def __init__(self, blocks: Sequence[Any]) -> None:
        self.blocks = list(blocks)
        self.names: dict[tuple[int, int], int] = {}  # (the name of a prefix, the next token) -> the longer one's name
        self.states: dict[int, torch.Tensor] = {}
        self.menus: dict[Any, Any] = {}  # what `WholeMenu` has read, by adapter

    @contextmanager
    def recalling(self, tree: Pack) -> Iterator[None]:
        """During a pass over `tree`, skip the blocks if all its prefixes are known, and otherwise remember them."""
        if len(self.menus) > MOST_MENUS:
            self.menus.clear()
        if len(self.names) > MOST_PREFIXES:
            self.names, self.states = {}, {}
        names = self.names_in(tree)
        if all(name in self.states for name in names):
            known = torch.stack([self.states[name] for name in names])[None]
            for block in self.blocks:
                block.forward = lambda *args, **kwargs: known
            try:
                yield
            finally:
                for block in self.blocks:
                    del block.forward
        else:

            def remember(block: Any, inputs: Any, output: torch.Tensor) -> None:
                for name, state in zip(names, output[0].detach()):
                    if name not in self.states:
                        self.states[name] = state.clone()

            with self.blocks[-1].register_forward_hook(remember):
                yield

    def names_in(self, tree: Pack) -> list[int]:
        tokens = tree.tokens.tolist()
        names = [0] * len(tokens)
        for path in tree.paths:
            name = -1
            for node in path:
                name = names[node] = self.names.setdefault((name, tokens[node]), len(self.names))
        return names
