"""A model behind the call cache and the meter. Several threads may use it at once."""

import json
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..progress import progress
from ..settings import Settings, outputs_folder, reference_folder
from .cache import RECORDED_FILE, CallCache, read_recorded
from .calls import Backend, Reply, Request, key_of
from .keys import key_for
from .local import LocalBackend, contents_of
from .meter import Meter, Prices

GoOn = Callable[[dict[Request, Reply]], Sequence[Request]]
FEW_PROMPTS = 8  # if this many are paid for and none gives an answer, the run stops; one task has fewer


@dataclass(frozen=True)
class Executor:
    backend: Backend
    cache: CallCache
    meter: Meter
    prices: Prices = None
    recorded: Mapping[str, Reply] = field(default_factory=dict, repr=False)  # never copied into the cache

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """A reply to each request. Only those that are distinct and not yet cached reach the model."""
        replies: dict[Request, Reply] = {}

        def keep(finished: dict[Request, Reply]) -> list[Request]:
            replies.update(finished)
            return []

        self.converse(requests, keep)
        return [replies[request] for request in requests]

    def converse(self, requests: Sequence[Request], go_on: GoOn) -> None:
        """Hand the replies to `go_on`, and send the requests that it returns, until none is left."""
        Exchange(self, go_on).run(requests)


class Exchange:
    """A workflow goes on as soon as its own call returns. Each thread has an exchange of its own.

    Under a budget all go on together, round by round, so that where a search ends does not depend on timing.
    """

    def __init__(self, executor: Executor, go_on: GoOn) -> None:
        self.executor, self.meter, self.go_on = executor, executor.meter, go_on
        self.concurrency = getattr(executor.backend, "concurrency", 0)
        self.window = 0 if self.meter.has_budget() else 2 * self.concurrency
        self.is_served = hasattr(executor.backend, "meter")  # a server meters its own requests
        self.unanswered: dict[Request, str] = {}  # with each one's key
        self.unsent: deque[Request] = deque()
        self.in_flight: set[Request] = set()
        self.finished: dict[Request, Reply] = {}
        self.paid_prompts: set[object] = set()

    def run(self, requests: Sequence[Request]) -> None:
        self.take(requests)
        try:
            while self.finished or self.unsent:
                self.send() if self.unsent else self.hand_back()
        finally:
            for request in () if self.is_served else self.in_flight:
                self.meter.settle(request, None, self.executor.prices)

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
        backend, prices = self.executor.backend, self.executor.prices

        def admit() -> None:
            if len(self.paid_prompts) >= FEW_PROMPTS and not self.meter.any_usable:
                if self.is_served and self.in_flight:  # they are billed, so they end first
                    return
                self.meter.check_any_usable()
            while self.unsent and self.has_room(self.unsent[0], wait=not sent):
                sent.append(request := self.unsent.popleft())
                seeds.append(int(self.unanswered[request][:8], 16) // 2)
                self.in_flight.add(request)

        admit()
        with progress("model calls", len(self.unanswered)) as step:
            for place, reply in backend.complete(sent, seeds):
                self.in_flight.remove(request := sent[place])
                if not self.is_served:
                    self.meter.settle(request, reply, prices)
                if self.is_served or not reply.error:  # a local model refuses a long prompt at once, and for free
                    self.paid_prompts.add(request.messages)
                key, waiting = self.unanswered.pop(request), len(self.unanswered)
                self.finished[request] = reply if reply.error else self.executor.cache.put(key, reply)
                self.meter.note_needed(key, self.finished[request], prices)
                # While the model has work enough, replies gather, so that their programs can run side by side.
                while self.finished and len(self.unanswered) < self.window:
                    self.hand_back()
                step(len(self.unanswered) - waiting)
                admit()

    def has_room(self, request: Request, wait: bool) -> bool:
        if self.is_served:
            return len(self.in_flight) < self.concurrency
        return self.meter.reserve(request, self.executor.prices, wait)


def open_executor(settings: Settings, meter: Meter | None = None, role: str = "") -> Executor:
    """With the role "optimizer_", the model that the settings of that prefix describe."""
    names = ("base_url", "extra_body", "price_in", "price_out")
    base_url, extra_body, price_in, price_out = (getattr(settings, role + name) for name in names)
    model = (settings.optimizer if role else None) or settings.executor
    prices = None if None in (price_in, price_out) else (price_in, price_out)
    cache = CallCache(settings.cache or outputs_folder() / "cache")
    meter = meter or Meter(settings)
    backend: Backend
    if base_url:
        from .connection import Connection
        from .server import ServerBackend

        connection = Connection(model, base_url, json.loads(extra_body or "{}"), key_for(settings, role))
        backend = ServerBackend(connection, settings.concurrency, meter, prices)
    else:
        contents = contents_of(Path(model)) if Path(model).is_dir() else ""
        weights = contents if contents and contents != cache.first_contents(model, contents) else ""
        backend = LocalBackend(model, settings.device, settings.dtype, settings.quantize_executor, weights)
        prices = prices or (0.0, 0.0)
    recorded = read_recorded(reference_folder() / RECORDED_FILE) if settings.recorded else {}
    return Executor(backend, cache, meter, prices, recorded)
