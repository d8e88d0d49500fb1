"""Which tokens a grammar allows next. Sampling and `Generator.log_pi` both ask here, so they cannot disagree."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from llguidance import LLMatcher

from ..errors import ScoreFlowError
from .loading import ChatModel


class Menu:
    """A finite grammar, as the token sequences of its texts. So each text has one spelling."""

    def __init__(self, sequences: Iterable[Sequence[int]]) -> None:
        self.sequences = sorted(set(map(tuple, sequences)))
        self.tokens = sorted(set().union(*self.sequences))
        self.longest = max(map(len, self.sequences))

    def after(self, written: tuple[int, ...]) -> list[int]:
        """The tokens that can follow. In sorted order, the sequences that go on with one token stand together."""
        tokens, place = [], bisect_left(self.sequences, (*written, 0))
        while place < len(self.sequences) and self.sequences[place][: len(written)] == written:
            tokens.append(self.sequences[place][len(written)])
            place = bisect_left(self.sequences, (*written, tokens[-1] + 1), place)
        return tokens


@dataclass
class MenuMatcher:
    """A place in a menu, as llguidance's matcher is a place in a Lark grammar."""

    menu: Menu
    written: tuple[int, ...] = ()

    def consume_token(self, token: int) -> None:
        self.written += (token,)


Mask = Menu | str  # a string is a grammar in Lark's notation, and the empty one allows everything


def matcher_for(model: ChatModel, mask: Mask) -> Any:
    if isinstance(mask, Menu):
        return MenuMatcher(mask)
    return compile_grammar(model.grammar_tokenizer, mask).deep_copy() if mask else None


@lru_cache(maxsize=16)
def compile_grammar(tokenizer: Any, grammar: str) -> LLMatcher:
    matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_lark(grammar), log_level=0)
    if matcher.is_error():
        raise ScoreFlowError(f"The grammar is invalid: {matcher.get_error()}")
    return matcher


def allowed_tokens(matcher: Any) -> np.ndarray:
    if isinstance(matcher, MenuMatcher):
        return np.array(matcher.menu.after(matcher.written), dtype=np.int64)
    return np.frombuffer(matcher.compute_logit_bias(), dtype=np.uint8).nonzero()[0]


def choices(model: ChatModel, mask: Mask, ids: Sequence[int]) -> dict[int, np.ndarray]:
    """The allowed tokens at each place where `ids` was not forced. It ends at a token that is not allowed."""
    matcher = matcher_for(model, mask)
    found: dict[int, np.ndarray] = {}
    for place, token in enumerate(ids):
        allowed = allowed_tokens(matcher)
        if token not in allowed:
            return found | {place: allowed}
        if len(allowed) > 1:
            found[place] = allowed
        matcher.consume_token(token)
    return found


@lru_cache(maxsize=4)
def menu_of(tokenizer: Any, end_of_turn: int, texts: tuple[str, ...]) -> Menu:
    """Each text as the tokenizer spells it, and then the end of the turn."""
    spelt = tokenizer.backend_tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
    return Menu((*each.ids, end_of_turn) for each in spelt)
