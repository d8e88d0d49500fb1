"""Files that are whole or absent, whenever the process dies, and names for their contents."""

import gzip
import hashlib
import itertools
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import RunStopped, ScoreFlowError


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def encode(value: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> bytes:
    """A dict as JSON, or rows as JSON Lines."""
    lines = [json.dumps(value, indent=1)] if isinstance(value, Mapping) else map(json.dumps, value)
    return "".join(f"{line}\n" for line in lines).encode()


def write(path: Path, value: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> None:
    write_bytes(path, gzip.compress(encode(value), mtime=0) if path.suffix == ".gz" else encode(value))


def write_bytes(path: Path, data: bytes) -> None:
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
    """JSON or JSON Lines, compressed if the name ends in .gz."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return list(map(json.loads, filter(None, data.splitlines()))) if ".jsonl" in path.suffixes else json.loads(data)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise ScoreFlowError(f"Cannot read {path}: {error}") from error


def read_versioned(path: Path, newest: int = 1) -> dict[str, Any]:
    value = read(path)
    check_format(path, value.get("format") if isinstance(value, dict) else None, newest)
    return dict(value)


def check_format(where: object, found: object, newest: int) -> None:
    if not isinstance(found, int):
        raise ScoreFlowError(f"{where} was not written by scoreflow-lite: it has no format number.")
    if found > newest:
        raise ScoreFlowError(f"{where} has format {found}, from a newer scoreflow-lite. Upgrade to open it.")


@contextmanager
def unedited(path: Path) -> Iterator[Path]:
    """Where to write a file that people may edit: `path`, or NAME-2 and so on if it is not as we last left it."""
    record, written = path.with_name(".written.json"), {}
    with suppress(ScoreFlowError):  # without the hashes, every file counts as edited
        written = read_versioned(record)
    names = itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))
    free = next(each for each in names if not os.path.lexists(each) or (digest(each) or "") == written.get(each.name))
    try:
        yield free
    finally:
        write(record, written | {free.name: digest(free), "format": 1})


def digest(path: Path) -> str | None:
    with suppress(OSError):  # Windows locks a sheet that is open
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return None
