"""A program that misbehaves fails alone, with a reason."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from scoreflow_lite.errors import RunStopped
from scoreflow_lite.sandbox import ProgramResult, Worker, run_program


def test_output_and_error():
    assert run_program("print('π')") == ProgramResult("π\n", None)
    assert run_program("print(1)\nx") == ProgramResult("1\n", "NameError: name 'x' is not defined")
    assert run_program("x = 1\nassert x == 2").error == "AssertionError: assert x == 2"
    assert run_program("\ndef f(:").error.endswith("(line 2)")
    assert run_program("input()").error.startswith("EOFError")
    assert run_program("def f(): f()\nf()").error.startswith("RecursionError")


def test_an_ordinary_program_has_what_it_needs():
    source = """
from __future__ import annotations
import dataclasses, decimal, os, shutil, sqlite3, statistics, sympy, tempfile
@dataclasses.dataclass
class Point:
    x: int
os.mkdir("notes"); open("notes/a", "w").write("kept"); print(open("notes/a").read()); shutil.rmtree("notes")
tempfile.TemporaryFile().close(); sqlite3.connect(":memory:")
if __name__ == "__main__":
    print(sympy.sqrt(8))
"""
    assert run_program(source) == ProgramResult("kept\n2*sqrt(2)\n", None)


@pytest.mark.parametrize(
    "source",
    ["exit()", "raise SystemExit(0)", "import sys; sys.exit(3)", "import os; print('ok', flush=True); os._exit(0)"],
)
def test_exiting_early_is_an_error(source):
    assert "exited before its end" in run_program(source).error


@pytest.mark.parametrize(
    ("source", "timeout", "reason"),
    [
        ("while True: pass", 0.3, "TimeoutError"),
        ("import time; time.sleep(60)", 0.2, "TimeoutError"),
        ("x = 9**9**9", 0.3, "TimeoutError"),
        ("x = []\nfor _ in range(200): x.append(b'x' * 10**7)\nwhile True: pass", 10, "MemoryError"),
        ("while True: print('x' * 100)", 10, "OutputError"),
        ("f = open('big', 'wb')\nfor _ in range(200): f.write(b'x' * 10**6)", 10, "DiskError"),
    ],
)
def test_limits(source, timeout, reason):
    result = run_program(source, timeout)
    assert result.error.startswith(reason)
    assert len(result.output) <= 10_000
    assert run_program("print(2)").output == "2\n"


def test_a_long_output_keeps_its_end():
    result = run_program("for i in range(20000): print(i)")
    assert result.error is None and result.output.startswith("0\n") and result.output.endswith("19999\n")


def test_a_thread_does_not_hold_up_the_end():
    assert run_program("import threading, time; threading.Thread(target=time.sleep, args=[60]).start()").error is None


def test_the_environment_is_not_passed_on(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    result = run_program("import os; print(os.environ); os.environ['OPENAI_API_KEY']")
    assert result.error == "KeyError: 'OPENAI_API_KEY'" and "made-up-key" not in result.output


@pytest.mark.parametrize(
    "action",
    [
        "print(open(path).read())",
        "open(path, 'w')",
        "open(os.path.relpath(path), 'a')",
        "os.open(path, os.O_RDWR)",
        "os.remove(path)",
        "os.rename(path, 'mine')",
        "os.truncate(path, 0)",
        "os.symlink(path, 'link')",
        "os.listdir(os.path.dirname(path))",
        "os.chdir(os.path.dirname(path))",
        "import shutil; shutil.rmtree(os.path.dirname(path))",
        "import pathlib; pathlib.Path(path).write_text('')",
        "import sqlite3; sqlite3.connect(path)",
    ],
)
def test_files_outside_are_refused(action, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("private")
    result = run_program(f"import os; path = {str(path)!r}\n{action}")
    assert result.error.startswith("PermissionError") and result.output == ""
    assert path.read_text() == "private"


@pytest.mark.parametrize(
    "source",
    [
        "import os; os.system('echo')",
        "import subprocess, sys; subprocess.run([sys.executable, '-V'])",
        "import multiprocessing; multiprocessing.get_context('spawn').Process(target=print).start()",
        "import os; os.kill(os.getpid(), 9)",
    ],
)
def test_processes_are_refused(source):
    assert run_program(source).error.startswith("PermissionError")


@pytest.mark.parametrize("package", ["pandas", "pyarrow.parquet", "torch", "safetensors", "math_verify", "readline"])
def test_a_package_that_we_have_not_checked_cannot_be_imported(package):
    for source in (f"import {package}", f"import importlib; importlib.import_module({package!r})"):
        assert run_program(source).error == f"ModuleNotFoundError: No module named '{package.partition('.')[0]}'"


def test_the_checked_packages_work_and_neither_they_nor_sqlite_write_outside(tmp_path):
    path = tmp_path / "notes.npy"
    path.write_text("private")
    source = f"""
import mpmath, numpy, sqlite3
path, values = {str(path)!r}, numpy.arange(4)
for write in (
    lambda: numpy.save(path, values),
    lambda: numpy.savetxt(path, values),
    lambda: values.tofile(path),
    lambda: numpy.memmap(path, mode="w+", shape=4),
    lambda: sqlite3.connect("file:" + path, uri=True),
    lambda: sqlite3.connect(":memory:").execute("VACUUM INTO ?", [path + ".db"]),
):
    try:
        write()
    except (PermissionError, sqlite3.OperationalError):
        print("refused")
print(values.sum(), mpmath.sqrt(4))
"""
    assert run_program(source) == ProgramResult("refused\n" * 6 + "6 2.0\n", None)
    assert path.read_text() == "private" and list(tmp_path.iterdir()) == [path]


def test_the_network_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = run_program(f"import socket; socket.socket().connect({server.getsockname()})")
    assert result.error == "PermissionError: a program may not use the network"


def test_results_are_the_same_every_time_and_from_any_thread():
    source = "import os, random; print({'a', 'b', 'c'}, random.random(), object()); open(os.path.abspath('none'))"
    with ThreadPoolExecutor(6) as pool:
        (result,) = set(pool.map(run_program, [source] * 12))
    assert result.error.startswith("FileNotFoundError") and "scoreflow-" not in result.error


def test_a_failure_of_the_machine_is_not_the_programs(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(RunStopped, match="Could not run a program"):
        run_program("print(1)")


def test_a_program_ends_even_if_its_parent_is_killed(tmp_path):
    script = (
        'from scoreflow_lite.sandbox import run_program as r; r(\'import time; open("up", "w"); time.sleep(60)\', 0.5)'
    )
    parent = subprocess.Popen([sys.executable, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)})
    while not list(tmp_path.glob("*/up")):
        assert parent.poll() is None
        time.sleep(0.01)
    child = psutil.Process(parent.pid).children(recursive=True)[-1]
    parent.kill()
    parent.wait()
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_a_worker_recovers_from_a_hang_and_from_an_error():
    worker = Worker("def answer(n):\n    print('noise')\n    while n < 0: pass\n    return 6 // n\n", timeout=0.3)
    assert [worker.call(n) for n in (2, -1, 3, 0, 6)] == [3, None, 2, None, 1]
    worker.close()


def test_a_worker_that_cannot_start_stops_the_run():
    with pytest.raises(RunStopped, match="No module named 'not_installed'"):
        Worker("import not_installed").call()


def test_time_zones_are_known():
    source = "import datetime, zoneinfo; print(datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo('Asia/Tokyo')))"
    assert run_program(source) == ProgramResult("2024-07-01 00:00:00+09:00\n", None)
