"""A guarded child that stays alive, for a function whose imports are too slow to repeat on every call."""

import atexit
import json
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..errors import RunStopped
from .process import PATIENCE, report_of, send, start, stop, watch

START_SECONDS = 60.0
LOOP = """
import faulthandler, json, sys
def reply(value):
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps(value), file=sys.__stdout__, flush=True)
sys.stdout = sys.stderr
reply(True)
for line in sys.stdin.buffer:
    faulthandler.dump_traceback_later({lifetime}, exit=True)
    reply(answer(*json.loads(line)))
"""


class Worker:
    """Calls the function `answer` that `source` defines, on JSON values, one call at a time.

    It may import `packages`, beyond those that any program may.
    """

    def __init__(self, source: str, timeout: float = 10.0, packages: tuple[str, ...] = ()) -> None:
        self.source = source + LOOP.format(lifetime=PATIENCE * timeout + 5)
        self.timeout, self.packages = timeout, packages
        self.lock = threading.Lock()
        self.child: subprocess.Popen[bytes] | None = None
        self.folder = ""
        atexit.register(self.close)

    def call(self, *arguments: Any) -> Any:
        """The function's result, or None if it failed or passed a limit; the next call then gets a new child."""
        with self.lock:
            line = b""
            try:
                child = self.child if self.child and self.child.poll() is None else self.open()
                send(child, json.dumps(arguments).encode() + b"\n")
                line = read_line(child, self.timeout)
            finally:
                if not line:  # also after Ctrl-C, or the next call would get this one's reply
                    self.close()
            return json.loads(line) if line else None

    def open(self) -> subprocess.Popen[bytes]:
        self.close()
        try:
            self.folder = tempfile.mkdtemp(prefix="scoreflow-")
            self.child = child = start(self.source, self.folder, subprocess.PIPE, START_SECONDS, self.packages)
            if not read_line(child, START_SECONDS):
                raise OSError(report_of(child).removeprefix("!"))
        except OSError as problem:
            raise RunStopped(f"A worker process did not start: {problem}") from None
        return child

    def close(self) -> None:
        if self.child:
            stop(self.child)
            shutil.rmtree(self.folder, ignore_errors=True)
        self.child = None


def read_line(child: subprocess.Popen[bytes], timeout: float) -> bytes:
    """The child's next line, or nothing if it ended or had to be killed."""
    assert child.stdout
    with ThreadPoolExecutor(1) as reader:
        line = reader.submit(child.stdout.readline)
        try:
            watch(child.pid, line.done, timeout)
        finally:
            if not line.done():
                child.kill()
        return line.result()
