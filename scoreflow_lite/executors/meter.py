"""What a run spends, and the limits on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..errors import RunStopped, ScoreFlowError
from ..settings import Settings
from .calls import Reply, Request

FEW_REPLIES = 8
Prices = tuple[float, float] | None  # dollars per million prompt and reply tokens; None if unknown
RECORDED = "replies were recorded ones, not made here"


class BudgetSpent(ScoreFlowError):
    """The next calls would pass `Settings.budget`. A method catches this and keeps the best that it has."""


@dataclass
class Usage:
    """A total over calls. Tokens and dollars become None, meaning unknown, once any call's are."""

    calls: int = 0
    tokens: int | None = 0
    dollars: float | None = 0.0
    cut: int = 0
    empty: int = 0

    def add(self, reply: Reply, prices: Prices) -> None:
        self.calls += 1
        self.cut += reply.cut
        if is_empty(reply):
            self.empty += 1
        if reply.prompt_tokens is None or reply.reply_tokens is None:
            self.tokens = self.dollars = None
            return
        if self.tokens is not None:
            self.tokens += reply.prompt_tokens + reply.reply_tokens
        if self.dollars is None or prices is None:
            self.dollars = None
        else:
            self.dollars += (reply.prompt_tokens * prices[0] + reply.reply_tokens * prices[1]) / 1e6


def is_empty(reply: Reply) -> bool:
    return not reply.error and not reply.said.strip()


def most_cost(request: Request, prices: Prices) -> np.ndarray:
    """In calls, tokens and dollars. A token is seldom under two bytes, and a turn has a few of its own."""
    prompt = sum(len(text.encode(errors="replace")) // 2 + 8 for _, text in request.messages)
    price_in, price_out = prices or (0.0, 0.0)
    return np.array([1, prompt + request.max_tokens, (prompt * price_in + request.max_tokens * price_out) / 1e6])


class Meter:
    """Counts what was really sent, and, phase by phase, the distinct calls that were needed, cached or not."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.phase = "optimization"
        self.sent = Usage()
        self.sent_before = Usage()  # by earlier starts of the same run; the caps apply to each start anew
        self.on_sent: Callable[[], object] = lambda: None
        self.needed: dict[str, Usage] = defaultdict(Usage)
        self.keys: dict[str, set[str]] = defaultdict(set)
        self.counts: Counter[str] = Counter()
        self.reserved = np.zeros(3)  # the most calls, tokens and dollars that the requests in flight can cost
        self.unusable = self.all_thought = 0  # replies with nothing in them; of those, the ones that only think
        self.cause = ""

    @contextmanager
    def counting(self, phase: str) -> Iterator[None]:
        """Count the calls of this block under another phase than "optimization". No budget limits them."""
        before, self.phase = self.phase, phase
        try:
            yield
        finally:
            self.phase = before

    def go_on_from(self, earlier: Usage, on_sent: Callable[[], object]) -> None:
        """Add to what earlier starts of the same run have sent, and call `on_sent` after each call."""
        self.sent_before, self.on_sent = earlier, on_sent

    def has_budget(self) -> bool:
        return bool(self.settings.budget) and self.phase == "optimization"

    def check_budget(self, keys: set[str]) -> None:
        budget, spent = self.settings.budget or 0, self.keys[self.phase]
        if self.has_budget() and len(spent) + len(keys - spent) > budget:
            raise BudgetSpent(f"The budget of {budget} calls is spent.")

    def reserve(self, request: Request, prices: Prices) -> bool:
        """Whether a call may be sent: if it and all those in flight cost the most that they can, no cap is passed.

        With none in flight, any room is enough. So a cap on tokens or dollars is passed by one call at most.
        """
        wanted = self.reserved + most_cost(request, prices)
        for cap, spent, needed in zip(self.caps().values(), self.spent(), wanted):
            if cap is not None and (spent is None or spent >= cap or (self.reserved[0] and spent + needed > cap)):
                return False
        self.reserved = wanted
        return True

    def release(self, request: Request, prices: Prices) -> None:
        self.reserved = self.reserved - most_cost(request, prices)

    def release_all(self) -> None:
        self.reserved = np.zeros(3)

    def caps(self) -> dict[str, float | None]:
        return {name: getattr(self.settings, name) for name in ("max_calls", "max_tokens", "max_dollars")}

    def spent(self) -> tuple[float | None, ...]:
        return self.sent.calls, self.sent.tokens, self.sent.dollars

    def check_thinking(self) -> None:
        if self.all_thought >= FEW_REPLIES:
            self.check_any_usable()

    def check_any_usable(self) -> None:
        """A run in which no call gives anything would finish with a score of 0 that says nothing of its workflows."""
        if self.unusable and self.unusable == sum(usage.calls for usage in self.needed.values()):
            raise ScoreFlowError(f"None of the first {self.unusable} calls gave a reply: {self.cause}")

    def note_sent(self, reply: Reply, prices: Prices) -> None:
        self.sent.add(reply, prices)
        self.on_sent()

    def note_recorded(self, key: str) -> None:
        if not any(key in keys for keys in self.keys.values()):
            self.counts[RECORDED] += 1

    def note_needed(self, key: str, reply: Reply, prices: Prices) -> None:
        if key not in self.keys[self.phase]:
            self.keys[self.phase].add(key)
            self.needed[self.phase].add(reply, prices)
            if reply.error:
                self.unusable, self.cause = self.unusable + 1, reply.error
            elif reply.cut and is_empty(reply):
                self.unusable, self.all_thought = self.unusable + 1, self.all_thought + 1
                self.cause = (
                    f"the model spends all {self.settings.reply_tokens} reply_tokens on thinking. Raise reply_tokens."
                )
            elif reply.text.strip() and is_empty(reply):
                self.unusable, self.all_thought = self.unusable + 1, self.all_thought + 1
                self.cause = "they hold only thinking, which is never taken for an answer."

    def check_caps(self) -> None:
        for (name, cap), spent in zip(self.caps().items(), self.spent()):
            if cap is not None and spent is None:
                raise RunStopped(f"{name} cannot be enforced: a model's usage or price is unknown. Use max_calls.")
            if cap is not None and spent is not None and spent >= cap:
                raise RunStopped(f"Stopped at {name} = {cap}. Finished calls are saved; the same command goes on.")

    def all_sent(self) -> Usage:
        pairs = zip(asdict(self.sent).values(), asdict(self.sent_before).values(), strict=True)
        totals: list[Any] = [None if a is None or b is None else a + b for a, b in pairs]
        return Usage(*totals)

    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps, so that a resumed run reports the same costs."""
        return {
            "needed": {phase: asdict(usage) for phase, usage in self.needed.items()},
            "keys": {phase: sorted(keys) for phase, keys in self.keys.items()},
            "counts": dict(self.counts),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.needed = defaultdict(Usage, {phase: Usage(**usage) for phase, usage in state["needed"].items()})
        self.keys = defaultdict(set, {phase: set(keys) for phase, keys in state["keys"].items()})
        self.counts = Counter(state["counts"])
