"""The executor's replies in our starter study, for a machine too slow to make them. They are used only on request."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from .. import storage
from .calls import Reply

FORMAT = 1
FILE = "recorded_calls.json.gz"


@lru_cache(maxsize=1)
def read_recorded(path: Path) -> Mapping[str, Reply]:
    """Replies by the call cache's keys, so another model, prompt or seed finds nothing here."""
    return {key: Reply(**reply) for key, reply in storage.read_versioned(path, FORMAT)["replies"].items()}


def encode_recorded(replies: Mapping[str, Reply]) -> bytes:
    stored = {"format": FORMAT, "replies": {key: asdict(reply) for key, reply in sorted(replies.items())}}
    return gzip.compress(json.dumps(stored).encode(), mtime=0)
