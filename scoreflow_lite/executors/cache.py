"""Stored replies: every finished call, in a SQLite file that processes and threads share, and those that we ship."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from pydantic import TypeAdapter

from ..errors import RunStopped, ScoreFlowError
from ..storage import check_format, read_versioned
from .calls import Reply

FORMAT, RECORDED_FORMAT = 1, 1
RECORDED_FILE = "recorded_calls.json.gz"  # our starter study's replies, which are used only on request
STORED_REPLY = TypeAdapter(Reply)


class CallCache:
    """Maps the hash of a call to its reply. Prompts are not stored."""

    def __init__(self, folder: str | Path) -> None:
        self.path, self.lock = Path(folder) / "calls.sqlite", threading.Lock()
        with self.in_use():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.db = sqlite3.connect(self.path, timeout=120, isolation_level=None, check_same_thread=False)
            check_format(self.path, version := self.db.execute("PRAGMA user_version").fetchone()[0], FORMAT)
            with suppress(sqlite3.OperationalError):  # another process may be switching it on at this moment
                self.db.execute("PRAGMA journal_mode = WAL")
            self.db.text_factory = bytes  # a damaged row need not be UTF-8
            self.db.execute("PRAGMA synchronous = NORMAL")
            if version == 0:
                self.db.execute("CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, reply TEXT) WITHOUT ROWID")
                self.db.execute(f"PRAGMA user_version = {FORMAT}")

    def get(self, key: str) -> Reply | None:
        with self.in_use():
            row = self.db.execute("SELECT reply FROM calls WHERE key = ?", (key,)).fetchone()
            if not row:
                return None
            with suppress(ValueError, TypeError):
                reply = STORED_REPLY.validate_json(row[0])
                if reply.text or reply.cut:
                    return reply
            # A damaged row, or one that holds no reply at all, is asked for again.
            self.db.execute("DELETE FROM calls WHERE key = ?", (key,))
        return None

    def put(self, key: str, reply: Reply) -> Reply:
        """Store a reply and return the stored one: if another process was first, both go on with that."""
        with self.in_use():
            self.db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", (key, json.dumps(asdict(reply))))
        return self.get(key) or reply

    def first_contents(self, model: str, contents: str) -> str:
        """The fingerprint that this model's folder had when the cache first met it."""
        with self.in_use():
            self.db.execute("CREATE TABLE IF NOT EXISTS folders (model TEXT PRIMARY KEY, contents TEXT)")
            self.db.execute("INSERT OR IGNORE INTO folders VALUES (?, ?)", (model, contents))
            return str(self.db.execute("SELECT contents FROM folders WHERE model = ?", (model,)).fetchone()[0], "ascii")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with self.lock:
                yield
        except (OSError, sqlite3.OperationalError) as error:
            raise RunStopped(f"Cannot use the cache {self.path}: {error}. Fix that and run the same command.") from None
        except sqlite3.DatabaseError as error:
            raise ScoreFlowError(f"The cache {self.path} is damaged ({error}). Name another cache folder.") from error


@lru_cache(maxsize=1)
def read_recorded(path: Path) -> Mapping[str, Reply]:
    """Replies by the call cache's keys, so another model, prompt or seed finds nothing here."""
    return {key: Reply(**reply) for key, reply in read_versioned(path, RECORDED_FORMAT)["replies"].items()}
