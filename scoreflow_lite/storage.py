"""Files that are whole or absent, whenever the process dies, and names for their contents."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import RunStopped, ScoreFlowError


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def encode(value: dict[str, Any] | Iterable[dict[str, Any]]) -> bytes:
    """A dict as JSON, or rows as JSON Lines."""
    lines = [json.dumps(value, indent=1)] if isinstance(value, dict) else map(json.dumps, value)
    return "".join(f"{line}\n" for line in lines).encode()


def write(path: Path, value: dict[str, Any] | Iterable[dict[str, Any]]) -> None:
    write_bytes(path, encode(value))


def write_bytes(path: Path, data: bytes) -> None:
    """The file is whole or absent, whenever the process dies."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise RunStopped(f"Cannot write {path}: {error.strerror}. Fix that and run the same command.") from error


def read(path: Path) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return [json.loads(line) for line in text.splitlines() if line] if path.suffix == ".jsonl" else json.loads(text)
    except (OSError, ValueError) as error:
        raise ScoreFlowError(f"Cannot read {path}: {error}") from error
