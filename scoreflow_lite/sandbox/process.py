"""Starting and watching a guarded child, by means that Linux, macOS and Windows all have."""

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
import sysconfig
import time
import zoneinfo
from collections.abc import Callable
from pathlib import Path
from typing import IO

import psutil

MEGABYTE = 2**20
MEMORY_LIMIT = 512 * MEGABYTE
# The time limit counts processor time, so that a busy machine does not fail a correct program. A program that
# waits instead of computing gets this many times as long by the clock.
PATIENCE = 3
TOO_LONG = "TimeoutError: the program ran for too long"
TOO_LARGE = "MemoryError: the program used too much memory"
# These open files through Python alone, so the child's audit hook sees it.
CHECKED_PACKAGES = ("numpy", "sympy", "mpmath", "tzdata")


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
