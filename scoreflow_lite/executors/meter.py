"""What a run spends, and the limits on it."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from operator import ge, gt
from typing import Any

from ..errors import RunStopped, ScoreFlowError
from ..settings import Settings
from .calls import Reply, Request

Prices = tuple[float, float] | None  # dollars per million prompt and reply tokens; None if unknown
CAPS = ("max_calls", "max_tokens", "max_dollars")  # in the order of Usage's fields
RECORDED = "replies were recorded ones, not made here"


class BudgetSpent(ScoreFlowError):
    """The next calls would pass `Settings.budget`. A method catches this and keeps the best that it has."""


@dataclass(frozen=True)
class Usage:
    """A total over calls. Tokens and dollars become None, meaning unknown, once any call's are."""

    calls: int = 0
    tokens: int | None = 0
    dollars: float | None = 0.0
    cut: int = 0
    empty: int = 0

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        totals: list[Any] = [None if a is None or b is None else a + sign * b for a, b in pairs]
        return Usage(*totals)


def usage_of(reply: Reply, prices: Prices) -> Usage:
    tokens = dollars = None
    if reply.prompt_tokens is not None and reply.reply_tokens is not None:
        tokens = reply.prompt_tokens + reply.reply_tokens
        dollars = (reply.prompt_tokens * prices[0] + reply.reply_tokens * prices[1]) / 1e6 if prices else None
    return Usage(1, tokens, dollars, int(reply.cut), int(not reply.error and not reply.said.strip()))


def most_usage(request: Request, prices: Prices) -> Usage:
    """A token is seldom under two bytes, and a turn has a few of its own."""
    prompt = sum(len(text.encode(errors="replace")) // 2 + 8 for _, text in request.messages)
    return usage_of(Reply("", prompt, request.max_tokens), prices or (0, 0))


@dataclass
class Allowance:
    """What the caps are held against: what was spent, and the most that the calls in flight can still cost."""

    spent: Usage = Usage()
    reserved: Usage = Usage()
    lock: threading.Condition = field(default_factory=threading.Condition)


SHARED: ContextVar[Allowance | None] = ContextVar("allowance", default=None)
PHASE = ContextVar("phase", default="optimization")  # each thread has its own


@contextmanager
def holding(variable: ContextVar[Any], value: object) -> Iterator[None]:
    before = variable.set(value)
    try:
        yield
    finally:
        variable.reset(before)


def one_allowance() -> AbstractContextManager[None]:
    """The runs that start in this block count against their caps together."""
    return holding(SHARED, SHARED.get() or Allowance())


class Meter:
    """Counts what was really sent, and, phase by phase, the distinct calls that were needed, cached or not."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.allowance = settings, SHARED.get() or Allowance()
        self.sent = self.sent_before = Usage()  # by this start of the run, and by earlier ones
        self.on_sent: Callable[[], object] = lambda: None
        self.needed: dict[str, Usage] = defaultdict(Usage)
        self.keys: dict[str, set[str]] = defaultdict(set)
        self.counts: Counter[str] = Counter()
        self.any_usable, self.cause = False, ""  # whether any reply held an answer, and why the last one did not

    @property
    def phase(self) -> str:
        return PHASE.get()

    def counting(self, phase: str) -> AbstractContextManager[None]:
        """Count the calls of this block under another phase than "optimization". No budget limits them."""
        return holding(PHASE, phase)

    def has_budget(self) -> bool:
        return bool(self.settings.budget) and self.phase == "optimization"

    def check_budget(self, keys: set[str]) -> None:
        budget, spent = self.settings.budget or 0, self.keys["optimization"]
        if self.has_budget() and len(spent) + len(keys - spent) > budget:
            raise BudgetSpent(f"The budget of {budget} calls is spent.")

    def reserve(self, request: Request, prices: Prices, wait: bool) -> bool:
        """Whether a call may be sent: if it and all those in flight cost the most that they can, no cap is passed.

        With none in flight, any room is enough. So a cap on tokens or dollars is passed by one call at most.
        With `wait`, it waits for the calls of other threads, and raises RunStopped if there is still no room.
        """
        with (allowance := self.allowance).lock:
            while not (stop := self.over_cap(allowance.spent, ge)):
                reserved = allowance.reserved.plus(most_usage(request, prices))
                if reserved.calls == 1 or not self.over_cap(allowance.spent.plus(reserved), gt):
                    allowance.reserved = reserved
                    return True
                if not wait:
                    break
                allowance.lock.wait()
        if wait:
            raise RunStopped(stop)
        return False

    def over_cap(self, usage: Usage, is_over: Callable[[float, float], bool]) -> str:
        for (name, cap), spent in zip(self.settings.values(CAPS).items(), vars(usage).values()):
            if cap is not None and spent is None:
                return f"{name} cannot be enforced: a model's usage or price is unknown. Use max_calls."
            if cap is not None and is_over(spent, cap):
                return f"Stopped at {name} = {cap}. Finished calls are saved; the same command goes on."
        return ""

    def settle(self, request: Request, reply: Reply | None, prices: Prices) -> None:
        """A request that was reserved for is over. Without a reply, it cost nothing."""
        most, billed = most_usage(request, prices), usage_of(reply, prices) if reply else Usage()
        with (allowance := self.allowance).lock:
            allowance.reserved, allowance.spent = allowance.reserved.plus(most, -1), allowance.spent.plus(billed)
            allowance.lock.notify_all()
            self.sent = self.sent.plus(billed)
            self.on_sent()

    def note_needed(self, key: str, reply: Reply, prices: Prices, recorded: bool = False) -> None:
        with self.allowance.lock:
            if recorded and not any(key in keys for keys in self.keys.values()):
                self.counts[RECORDED] += 1
            if key not in self.keys[self.phase]:
                self.keys[self.phase].add(key)
                self.needed[self.phase] = self.needed[self.phase].plus(usage := usage_of(reply, prices))
                if reply.error:
                    self.cause = reply.error
                elif usage.empty and (reply.cut or reply.text.strip()):
                    self.cause = "they hold only thinking." + " Raise reply_tokens." * reply.cut
                else:
                    self.any_usable = True

    def check_any_usable(self) -> None:
        """A run in which no call gives anything would finish with a score of 0 that says nothing of its workflows."""
        if self.cause and not self.any_usable:
            raise ScoreFlowError(f"No call has given a reply: {self.cause}")

    def go_on_from(self, earlier: Usage, on_sent: Callable[[], object]) -> None:
        """Add to what earlier starts of the same run have sent, and call `on_sent` after each call."""
        self.sent_before, self.on_sent = earlier, on_sent

    def all_sent(self) -> Usage:
        return self.sent.plus(self.sent_before)

    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps, so that a resumed run reports the same costs."""
        needed = {phase: asdict(usage) for phase, usage in self.needed.items()}
        keys = {phase: sorted(keys) for phase, keys in self.keys.items()}
        return {"needed": needed, "keys": keys, "counts": dict(self.counts)}

    def restore(self, state: dict[str, Any]) -> None:
        self.needed = defaultdict(Usage, {phase: Usage(**usage) for phase, usage in state["needed"].items()})
        self.keys = defaultdict(set, {phase: set(keys) for phase, keys in state["keys"].items()})
        self.counts, self.any_usable = Counter(state["counts"]), any(self.keys.values())
