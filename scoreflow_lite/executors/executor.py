"""A model behind the call cache and the meter. Several threads may use it at once."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..settings import Settings, outputs_folder, reference_folder
from .cache import CallCache
from .calls import Backend, Reply, Request
from .exchange import Exchange, GoOn
from .keys import key_for
from .local import LocalBackend, contents_of
from .meter import Meter, Prices
from .recorded import FILE, read_recorded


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


def open_executor(settings: Settings, meter: Meter | None = None, role: str = "") -> Executor:
    """With the role "optimizer_", the model that the settings of that prefix describe."""
    names = ("base_url", "extra_body", "price_in", "price_out")
    base_url, extra_body, price_in, price_out = (getattr(settings, role + name) for name in names)
    model = (settings.optimizer if role else None) or settings.executor
    prices = None if None in (price_in, price_out) else (price_in, price_out)
    cache = CallCache(settings.cache or outputs_folder() / "cache")
    backend: Backend
    if base_url:
        from .server import ServerBackend

        fields = json.loads(extra_body or "{}")
        backend = ServerBackend(model, base_url, settings.concurrency, fields, key_for(settings, role))
    else:
        contents = contents_of(Path(model)) if Path(model).is_dir() else ""
        weights = contents if contents and contents != cache.first_contents(model, contents) else ""
        backend = LocalBackend(model, settings.device, settings.dtype, settings.quantize_executor, weights)
        prices = prices or (0.0, 0.0)
    recorded = read_recorded(reference_folder() / FILE) if settings.recorded else {}
    return Executor(backend, cache, meter or Meter(settings), prices, recorded)
