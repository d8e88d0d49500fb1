"""Requests on their way: through the cache, past the caps, to the model, and back to whoever waits for them."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

from ..progress import progress
from .cache import CallCache
from .calls import Backend, Reply, Request, key_of
from .meter import Meter, Prices

GoOn = Callable[[dict[Request, Reply]], Sequence[Request]]


class Exchange:
    """A workflow goes on as soon as its own call returns.

    Under a budget all go on together, round by round, so that where a search ends does not depend on timing.
    """

    def __init__(
        self,
        backend: Backend,
        cache: CallCache,
        recorded: Mapping[str, Reply],
        meter: Meter,
        prices: Prices,
        go_on: GoOn,
    ) -> None:
        self.backend, self.cache, self.recorded = backend, cache, recorded
        self.meter, self.prices, self.go_on = meter, prices, go_on
        self.window = 0 if self.meter.has_budget() else 2 * getattr(backend, "concurrency", 0)
        self.unanswered: dict[Request, str] = {}  # with each one's key
        self.unsent: deque[Request] = deque()
        self.finished: dict[Request, Reply] = {}

    def run(self, requests: Sequence[Request]) -> None:
        self.meter.release_all()
        self.take(requests)
        while self.finished or self.unsent:
            if self.unsent:
                self.send()
            else:
                self.hand_back()

    def take(self, requests: Sequence[Request]) -> None:
        keys = {request: key_of(self.backend, request) for request in requests if request not in self.unanswered}
        self.meter.check_budget(set(keys.values()))
        for request, key in keys.items():
            reply = self.cache.get(key)
            if not reply and (reply := self.recorded.get(key)):
                self.meter.note_recorded(key)
            if reply:
                self.finish(request, key, reply)
            else:
                self.unanswered[request] = key
                self.unsent.append(request)

    def finish(self, request: Request, key: str, reply: Reply) -> None:
        self.meter.note_needed(key, reply, self.prices)
        self.finished[request] = reply

    def hand_back(self) -> None:
        finished, self.finished = self.finished, {}
        self.take(self.go_on(finished))

    def send(self) -> None:
        """The backend also takes the requests that join `sent` while it works."""
        sent: list[Request] = []
        seeds: list[int] = []

        def admit() -> int:
            before = len(sent)
            while self.unsent and self.meter.reserve(self.unsent[0], self.prices):
                sent.append(self.unsent.popleft())
                seeds.append(int(self.unanswered[sent[-1]][:8], 16) // 2)
            return len(sent) - before

        self.meter.check_caps()
        with progress("model calls", admit()) as step:
            for place, reply in self.backend.complete(sent, seeds):
                request = sent[place]
                key = self.unanswered.pop(request)
                self.meter.release(request, self.prices)
                stored = reply if reply.error else self.cache.put(key, reply)
                self.meter.note_sent(reply, self.prices)
                self.finish(request, key, stored)
                self.meter.check_thinking()
                # While the model has work enough, replies gather, so that their programs can run side by side.
                while self.window and self.finished and len(self.unanswered) < self.window:
                    self.hand_back()
                step(admit() if self.window else 0)
