"""The executor's replies in our starter study, for a machine too slow to make them. They are used only on request."""

import gzip
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from ..errors import ScoreFlowError
from .calls import Reply

FORMAT = 1
FILE = "recorded_calls.json.gz"


@lru_cache(maxsize=1)
def read_recorded(path: Path) -> Mapping[str, Reply]:
    """Replies by the call cache's keys, so another model, prompt or seed finds nothing here."""
    try:
        stored = json.loads(gzip.decompress(path.read_bytes()))
        if stored["format"] > FORMAT:
            raise ScoreFlowError(
                f"{path} has format {stored['format']}, from a newer scoreflow-lite. Upgrade to use it."
            )
        return {key: Reply(**reply) for key, reply in stored["replies"].items()}
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError) as error:
        raise ScoreFlowError(f"Cannot read the recorded replies in {path}: {error}. Leave out `recorded`.") from error


def encode_recorded(replies: Mapping[str, Reply]) -> bytes:
    stored = {"format": FORMAT, "replies": {key: asdict(reply) for key, reply in sorted(replies.items())}}
    return gzip.compress(json.dumps(stored).encode(), mtime=0)
