"""Sequences packed as a prefix tree, so that a shared beginning is computed once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Branch:
    """A sequence and its nodes. A pass reads those from `start` on; the earlier ones are another branch's to read."""

    tokens: Sequence[int]
    path: list[int]
    start: int


class Tree:
    """Gives each node a number. A node is one token after one prefix."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int], int] = {}  # (parent, token) -> node
        self.unused: list[int] = []

    def find(self, sequence: Sequence[int]) -> list[int]:
        """The nodes of as much of the sequence as the tree holds."""
        path = [-1]
        for token in sequence:
            if (node := self.nodes.get((path[-1], token))) is None:
                break
            path.append(node)
        return path[1:]

    def add(self, sequence: Sequence[int]) -> Branch:
        path = self.find(sequence)
        start = len(path)
        for token in sequence[start:]:
            node = self.unused.pop() if self.unused else len(self.nodes)
            self.nodes[path[-1] if path else -1, token] = node
            path.append(node)
        return Branch(sequence, path, start)

    def keep_only(self, sequences: Iterable[Sequence[int]]) -> None:
        """Forget every other node, so that its number can be used again."""
        kept = set().union(*map(self.find, sequences))
        self.unused += set(self.nodes.values()) - kept
        self.nodes = {key: node for key, node in self.nodes.items() if node in kept}


class Pack:
    """The nodes that one pass reads, parents first."""

    def __init__(self, branches: Sequence[Branch]) -> None:
        self.branches = branches
        self.nodes = [node for each in branches for node in each.path[each.start :]]
        self.tokens = [token for each in branches for token in each.tokens[each.start :]]
        self.positions = [position for each in branches for position in range(each.start, len(each.path))]

    def attention(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that any of these sees, and a mask (nodes, seen): a node sees itself and its ancestors."""
        paths = [np.array(each.path) for each in self.branches]
        seen, masks = np.unique(np.concatenate(paths)), []
        for branch, path in zip(self.branches, paths):
            mask = np.zeros((len(path) - branch.start, len(seen)), dtype=bool)
            mask[:, seen.searchsorted(path)] = np.tri(len(mask), len(path), branch.start, dtype=bool)
            masks.append(mask)
        return seen, np.concatenate(masks)


def pack(sequences: Iterable[Sequence[int]]) -> Pack:
    """The whole tree of these sequences. A node's number is its place in the pack."""
    return Pack(list(map(Tree().add, sequences)))
