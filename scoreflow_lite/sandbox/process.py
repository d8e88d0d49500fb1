"""Running a program in a guarded child to its end or to a limit, alike on Linux, macOS and Windows."""

import atexit
import contextlib
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import zoneinfo
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil

from ..errors import RunStopped

MEGABYTE = 2**20
MEMORY_LIMIT = 512 * MEGABYTE
# The time limit counts processor time, so that a busy machine does not fail a correct program. A program that
# waits instead of computing gets this many times as long by the clock.
PATIENCE = 3
TOO_LONG = "TimeoutError: the program ran for too long"
TOO_LARGE = "MemoryError: the program used too much memory"
# These open files through Python alone, so the child's audit hook sees it.
CHECKED_PACKAGES = ("numpy", "sympy", "mpmath", "tzdata")
OUTPUT_KEPT = 10_000
OUTPUT_LIMIT = MEGABYTE
DISK_LIMIT = 64 * MEGABYTE
EXITED = "SystemExit: the program exited before its end"
# More children than cores would only starve each other, and multiply the memory limit.
SLOTS = threading.BoundedSemaphore(min(os.cpu_count() or 2, 8))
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


@functools.cache
def package_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    specs = [importlib.util.find_spec(name) for name in (*CHECKED_PACKAGES, "math_verify")]
    folders += [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
    return tuple(dict.fromkeys(folders))


def environment(folder: str) -> dict[str, str]:
    needed = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
    needed["PYTHONTZPATH"] = os.pathsep.join(zoneinfo.TZPATH)
    folders = dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), folder)
    return {**needed, **folders, "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def start(
    source: str, folder: str, stdout: int | IO[bytes], timeout: float, packages: tuple[str, ...] = ()
) -> subprocess.Popen[bytes]:
    """Start `source` in a guarded child. Its standard input stays open; its standard error carries the report."""
    # A Windows virtual environment's python.exe only launches the real one, which would escape being watched.
    python = getattr(sys, "_base_executable", sys.executable)
    script, lifetime = Path(__file__).with_name("child.py"), PATIENCE * timeout + 5
    allowed = ",".join(CHECKED_PACKAGES + packages)
    child = subprocess.Popen(
        [python, "-S", "-P", "-B", "-X", "utf8", str(script), str(lifetime), allowed, *package_folders()],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.PIPE,
        cwd=folder,
        env=environment(folder),
        # Ctrl-C must not reach the child, where it would pass for the program's own failure.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    data = source.replace("\r\n", "\n").encode("utf-8", "replace")
    send(child, b"%d\n%s" % (len(data), data))
    return child


def send(child: subprocess.Popen[bytes], data: bytes) -> None:
    assert child.stdin
    with contextlib.suppress(OSError):  # a dead child shows in its report
        child.stdin.write(data)
        child.stdin.flush()


def report_of(child: subprocess.Popen[bytes]) -> str:
    """How a child's program ended, as `child.run` puts it."""
    assert child.stderr
    text = child.stderr.read().decode("utf-8", "replace")
    if text not in ("ok", "exit", "") and not text.startswith("!"):
        raise OSError(f"Python did not start: {text[-300:]}")
    return text


def stop(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()
    close(child.stdin, child.stdout, child.stderr)


def close(*pipes: IO[bytes] | None) -> None:
    for pipe in filter(None, pipes):
        with contextlib.suppress(OSError):
            pipe.close()


def watch(pid: int, done: Callable[[], object], seconds: float, memory: int = MEMORY_LIMIT) -> str | None:
    """Wait until `done()` holds or the process is gone. If it passes a limit first, say which; the caller ends it."""
    started = time.monotonic()
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        spent = sum(process.cpu_times()[:2])
        while not done():
            waited = time.monotonic() - started
            if process.memory_info().rss > memory:
                return TOO_LARGE
            if sum(process.cpu_times()[:2]) - spent > seconds or waited > PATIENCE * seconds:
                return TOO_LONG
            time.sleep(0.002 if waited < 0.05 else 0.01)
    return None


@dataclass(frozen=True)
class ProgramResult:
    """Neither field holds a timing, an address or a temporary path, because both go into cached prompts."""

    output: str  # what it printed; of a long output, the start and the end
    error: str | None  # None only if it ran to its end
    exited_normally: bool = field(default=False, repr=False, compare=False)  # by exit(0), which passes no test


def run_program(source: str, timeout: float = 10.0) -> ProgramResult:
    """Run Python source in a fresh, guarded process, for at most `timeout` seconds of processor time."""
    try:
        with (
            SLOTS,
            tempfile.TemporaryDirectory(prefix="scoreflow-", ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as stdout,
        ):
            child = start(source, folder, stdout, timeout)
            try:
                close(child.stdin)
                broken = watch(child.pid, lambda: child.poll() is not None or overflow(folder, stdout), timeout)
                ending = f"!{limit}" if (limit := broken or overflow(folder, stdout)) else report_of(child)
            finally:
                stop(child)
            if shutil.disk_usage(folder).free < OUTPUT_LIMIT:
                raise OSError("the disk that holds temporary files is full")
            error = None if ending == "ok" else steady(ending[1:], folder) if ending.startswith("!") else EXITED
            return ProgramResult(steady(kept_output(stdout), folder), error, exited_normally=ending == "exit")
    except OSError as problem:  # the machine's failure must never become the program's score
        raise RunStopped(f"Could not run a program: {problem}") from None


def overflow(folder: str, stdout: IO[bytes]) -> str | None:
    if os.fstat(stdout.fileno()).st_size > OUTPUT_LIMIT:
        return "OutputError: the program printed too much"
    size = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with contextlib.suppress(OSError):  # the program may have just removed it
                size += max(os.path.getsize(os.path.join(parent, name)), 16_384)  # so that empty files count too
    return "DiskError: the program wrote too much to disk" if size > DISK_LIMIT else None


def kept_output(stdout: IO[bytes]) -> str:
    stdout.seek(0)
    text = stdout.read(OUTPUT_LIMIT).decode("utf-8", "replace").replace("\r\n", "\n")
    half = OUTPUT_KEPT // 2
    return text if len(text) <= OUTPUT_KEPT else text[: half - 5] + "\n...\n" + text[-half:]


def steady(text: str, folder: str) -> str:
    """Remove what differs between two runs, or two machines."""
    for path in (os.path.realpath(folder), folder):
        text = text.replace(repr(path)[1:-1], ".").replace(path, ".")
    text = re.sub(r"(cannot import name '\w+' from '[\w.]+') \(.*\)", r"\1", text)
    return re.sub(r" at 0x[0-9a-fA-F]{6,}", "", text)


class Worker:
    """A guarded child that stays alive, for a function whose imports are too slow to repeat on every call.

    It calls the function `answer` that `source` defines, on JSON values, and may also import `packages`.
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
