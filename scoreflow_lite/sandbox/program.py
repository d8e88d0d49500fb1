"""Running one program to its end, or to a limit."""

import contextlib
import os
import re
import shutil
import tempfile
import threading
from dataclasses import dataclass, field
from typing import IO

from ..errors import RunStopped
from .process import MEGABYTE, close, report_of, start, stop, watch

OUTPUT_KEPT = 10_000
OUTPUT_LIMIT = MEGABYTE
DISK_LIMIT = 64 * MEGABYTE
EXITED = "SystemExit: the program exited before its end"
# More children than cores would only starve each other, and multiply the memory limit.
SLOTS = threading.BoundedSemaphore(min(os.cpu_count() or 2, 8))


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
