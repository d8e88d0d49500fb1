"""One call to a model: what is asked, what comes back, and what can answer."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..grading.thinking import without_thinking


@dataclass(frozen=True)
class Request:
    """Everything that decides a reply, apart from the model. Equal requests share one reply."""

    messages: tuple[tuple[str, str], ...]  # (role, text)
    max_tokens: int
    temperature: float
    draw: tuple[int, ...] = ()  # the seed, the repeat, and how often this prompt has come up in this execution
    prefill: str = ""  # how a local model's reply starts; a server ignores it
    stop: tuple[str, ...] = ()  # a local model stops once it has written one of these; a server ignores them
    grammar: str = ""  # Lark text that a local model must follow; a server ignores it


@dataclass(frozen=True)
class Reply:
    """A model's whole reply, with any prefill and any thinking. Token counts are None where a server gives none."""

    text: str
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    cut: bool = False  # it ended at the length limit
    error: str = ""  # why this call fails while others do not, such as its length; only its own workflow fails

    @property
    def said(self) -> str:
        """The text without any thinking, which is what a workflow gets."""
        return without_thinking(self.text)


class Backend(Protocol):
    """A local model or a server."""

    @property
    def identity(self) -> dict[str, Any]:
        """What, beside the request, decides a reply. It is part of the cache key, and holds no secret."""

    def complete(self, requests: Sequence[Request], seeds: Sequence[int]) -> Iterator[tuple[int, Reply]]:
        """Yield (index, reply) as each call finishes. Raise `ScoreFlowError` when the rest cannot be answered."""


def key_of(backend: Backend, request: Request) -> str:
    """Part of the cache's format: changing what goes in here would orphan every stored call."""
    r = request
    call = [backend.identity, r.messages, r.max_tokens, float(r.temperature), r.draw, r.prefill, r.stop, r.grammar]
    return hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()[:32]
