"""What the blocks below the adapter gave for each prefix. They never train, so it need be computed only once.

This pays with `blocks="checks"`, where a few dozen workflows come up again and again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from .packing import Pack

MOST_PREFIXES = 200_000  # enough for a default run's 480 tasks with their menus, even at 300 tokens a task
MOST_MENUS = 2000


@dataclass
class Memo:
    """What is remembered of one loaded model, for every generator that is built on it."""

    names: dict[tuple[int, int], int] = field(default_factory=dict)  # (a prefix's name, the next token) -> a name
    states: dict[int, torch.Tensor] = field(default_factory=dict)  # by the prefix's name
    menus: dict[Any, Any] = field(default_factory=dict)  # what `WholeMenu` has read, by adapter


@dataclass(frozen=True)
class FrozenBlocks:
    blocks: list[Any]
    memo: Memo

    @contextmanager
    def recalling(self, tree: Pack) -> Iterator[None]:
        """During a pass over `tree`, skip the blocks if all its prefixes are known, and otherwise remember them."""
        memo = self.memo
        if len(memo.menus) > MOST_MENUS:
            memo.menus.clear()
        if len(memo.names) > MOST_PREFIXES:
            memo.names, memo.states = {}, {}
        names = self.names_in(tree)
        if all(name in memo.states for name in names):
            known = torch.stack([memo.states[name] for name in names])[None]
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
                    if name not in memo.states:
                        memo.states[name] = state.clone()

            with self.blocks[-1].register_forward_hook(remember):
                yield

    def names_in(self, tree: Pack) -> list[int]:
        tokens, known = tree.tokens.tolist(), self.memo.names
        names = [0] * len(tokens)
        for path in tree.paths:
            name = -len(self.blocks)  # the empty prefix; generators with other numbers of frozen blocks share nothing
            for node in path:
                name = names[node] = known.setdefault((name, tokens[node]), len(known))
        return names
