"""A model on this machine. It loads at its first call, so a run that is fully cached never imports torch."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..storage import fingerprint
from .calls import Reply, Request


@dataclass(frozen=True)
class LocalBackend:
    model: str
    device: str = "auto"
    dtype: str = "auto"
    quantize: bool = False
    weights: str = ""  # a fingerprint, once the model's folder has changed since the cache first met it
    concurrency: int = 256  # the most rows of a batch: while fewer calls wait, workflows go on at once

    @property
    def identity(self) -> dict[str, Any]:
        # Devices and kinds of float change only the rounding, so a cache can move between machines. Few bits do more.
        identity = {"model": self.model}
        if self.quantize or self.dtype == "int8":
            identity["dtype"] = "nf4" if self.quantize else "int8"
        return identity | ({"weights": self.weights} if self.weights else {})

    def complete(self, requests: Sequence[Request], seeds: Sequence[int]) -> Iterator[tuple[int, Reply]]:
        """Requests that join `requests` meanwhile take the rows that come free."""
        from ..models.decoding import Job, decode
        from ..models.resident import frozen_model

        model = frozen_model(self.model, self.device, self.dtype, self.quantize)
        jobs: list[Job] = []
        places: list[int] = []  # of each job's request
        taken = 0

        def take_new() -> Iterator[tuple[int, Reply]]:
            nonlocal taken
            while taken < len(requests):
                place, asked, taken = taken, requests[taken], taken + 1
                prompt = model.encode(asked.messages, asked.prefill)
                if (room := min(asked.max_tokens, model.context - len(prompt))) < 1:
                    error = f"a prompt has {len(prompt)} tokens; the model holds {model.context}"
                    yield place, Reply("", 0, 0, error=error)
                    continue
                places.append(place)
                jobs.append(Job(prompt, room, asked.temperature, seeds[place], grammar=asked.grammar, stop=asked.stop))

        yield from take_new()
        for row in decode(model, jobs):
            place = places[row.index]
            text = requests[place].prefill + model.text(row.ids)
            yield place, Reply(text, len(row.job.prompt), len(row.ids), row.cut)
            yield from take_new()


def contents_of(folder: Path) -> str:
    """A fingerprint of a model's weights, configuration and tokenizer."""
    files = sorted(path for path in folder.iterdir() if path.suffix in (".safetensors", ".bin", ".json", ".jinja"))
    return fingerprint([digest(path.resolve(), path.stat().st_mtime_ns) for path in files])


@cache
def digest(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
