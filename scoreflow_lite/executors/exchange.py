"""Requests on their way: through the cache, past the caps, to the model, and back to whoever waits for them."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..progress import progress
from .calls import Attempt, Reply, Request, key_of
from .meter import Usage, usage_of

if TYPE_CHECKING:
    from .executor import Executor

GoOn = Callable[[dict[Request, Reply]], Sequence[Request]]
FEW_PROMPTS = 8  # if this many are paid for and none gives an answer, the run stops; one task has fewer


class Exchange:
    """A workflow goes on as soon as its own call returns. Each thread has an exchange of its own.

    Under a budget all go on together, round by round, so that where a search ends does not depend on timing.
    """

    def __init__(self, executor: "Executor", go_on: GoOn) -> None:
        self.executor, self.meter, self.go_on = executor, executor.meter, go_on
        self.window = 0 if self.meter.has_budget() else 2 * getattr(executor.backend, "concurrency", 0)
        self.unanswered: dict[Request, str] = {}  # with each one's key
        self.unsent: deque[Request] = deque()
        self.in_flight: dict[Request, Usage] = {}  # with the most that each can cost
        self.finished: dict[Request, Reply] = {}
        self.paid_prompts: set[object] = set()

    def run(self, requests: Sequence[Request]) -> None:
        self.take(requests)
        try:
            while self.finished or self.unsent:
                self.send() if self.unsent else self.hand_back()
        finally:
            for most in self.in_flight.values():
                self.meter.settle(most, Usage())

    def take(self, requests: Sequence[Request]) -> None:
        keys = {each: key_of(self.executor.backend, each) for each in requests if each not in self.unanswered}
        self.meter.check_budget(set(keys.values()))
        for request, key in keys.items():
            if reply := (cached := self.executor.cache.get(key)) or self.executor.recorded.get(key):
                self.meter.note_needed(key, reply, self.executor.prices, recorded=not cached)
                self.finished[request] = reply
            else:
                self.unanswered[request] = key
                self.unsent.append(request)

    def hand_back(self) -> None:
        finished, self.finished = self.finished, {}
        self.take(self.go_on(finished))

    def send(self) -> None:
        """The backend also takes the requests that join `sent` while it works."""
        sent: list[Request] = []
        seeds: list[int] = []
        room = getattr(self.executor.backend, "most_in_flight", math.inf)

        def admit() -> None:
            if len(self.paid_prompts) >= FEW_PROMPTS and not self.meter.any_usable:
                if room == math.inf or not self.in_flight:  # a server bills its calls in flight, so those end first
                    self.meter.check_any_usable()
                return
            while self.unsent and len(self.in_flight) < room:
                most = usage_of(self.unsent[0].longest_reply(), self.executor.prices or (0, 0))
                if not self.meter.reserve(most, wait=not sent):
                    break
                sent.append(request := self.unsent.popleft())
                seeds.append(int(self.unanswered[request][:8], 16) // 2)
                self.in_flight[request] = most

        admit()
        with progress("model calls", len(self.unanswered)) as step:
            for place, outcome in self.executor.backend.complete(sent, seeds):
                if self.receive(sent[place], outcome if isinstance(outcome, Attempt) else Attempt(outcome, outcome)):
                    waiting = len(self.unanswered)
                    # While the model has work enough, replies gather, so that their programs can run side by side.
                    while self.window and self.finished and len(self.unanswered) < self.window:
                        self.hand_back()
                    step(len(self.unanswered) - waiting)
                admit()

    def receive(self, request: Request, attempt: Attempt) -> bool:
        """Count what was billed, and keep the reply. False if the call has none yet."""
        billed, reply, prices = attempt.billed, attempt.reply, self.executor.prices
        self.meter.settle(self.in_flight.pop(request), usage_of(billed, prices) if billed else Usage())
        if reply is None:
            self.unsent.appendleft(request)
            return False
        if billed and billed.prompt_tokens != 0:  # a local model refuses a long prompt at once, and for free
            self.paid_prompts.add(request.messages)
        key = self.unanswered.pop(request)
        self.finished[request] = reply if reply.error else self.executor.cache.put(key, reply)
        self.meter.note_needed(key, self.finished[request], prices)
        return True
