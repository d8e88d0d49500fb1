"""An edit to a user's function, or to anything that it reads, changes its fingerprint. Nothing else does."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import Task, evaluate
from scoreflow_lite.grading import grade
from scoreflow_lite.runs.fingerprints import fingerprints
from scoreflow_lite.runs.own_code import load_function

# Each defines `f`, and is tried with 1 and with 2 in place of the @.
EDITS = {
    "a list beside append": "A = [@]\ndef f():\n    out = []\n    out.append(A[0])\n    return out",
    "a list that is read and added to": "A = [@]\ndef f():\n    A.append(0)\n    return A[0]",
    "a set beside update": "A = {@}\ndef f():\n    {}.update()\n    return 1 in A",
    "a log that a helper reads": "A = [@]\ndef g():\n    return A[0]\ndef f():\n    A.append(0)\n    return g()",
    "a closure": "def make(a):\n    return lambda: [].append(0) or [x for x in 'a' if a[0]]\nf = make([@])",
    "a pattern": "import re\nA = re.compile('@')\ndef f():\n    return A.match('1')",
    "a bound method": "get = {0: @}.get\ndef f():\n    return get(0)",
    "a decimal": "from decimal import Decimal\nA = Decimal(@)\ndef f():\n    return A",
    "bytes": "A = b'@'\ndef f():\n    return A",
    "a deque": "from collections import deque\nA = deque([@])\ndef f():\n    return A[0]",
    "a range": "A = range(@)\ndef f():\n    return len(A)",
    "a view": "A = {@: 0}.keys()\ndef f():\n    return 1 in A",
    "a namespace": "from types import SimpleNamespace\nA = SimpleNamespace(x=@)\ndef f():\n    return A.x",
    "a data frame": "import pandas\nA = pandas.DataFrame({'x': ['@'], 'y': [0.5]})\ndef f():\n    return A.x[0]",
    "a series' labels": "import pandas\nA = pandas.Series({'@': 0})\ndef f():\n    return A['1']",
    "a seeded stream": "import random\nA = random.Random(@)\ndef f():\n    return A.random()",
    "slots": "class C:\n    __slots__ = ['x']\nA = C()\nA.x = @\ndef f():\n    return A.x",
    "a base class": "class B:\n    x = @\nclass C(B):\n    def __call__(self):\n        return self.x\nf = C()",
    "a property": "class C:\n    @property\n    def x(self):\n        return @\nf = lambda: C().x",
    "an attribute": "def f():\n    return f.x\nf.x = @",
    "lambdas on one line": "f = [None, lambda: 3, lambda: 4][\n@]",
    "a file by name": "open('key', 'w').write('@')\ndef f():\n    return open('key').read()",
    "a file by path": "import pathlib\nA = pathlib.Path('key')\nA.write_text('@')\ndef f():\n    return A.read_text()",
    "the environment": "import os\nos.environ['TOLERANCE'] = '@'\ndef f():\n    return os.environ['TOLERANCE']",
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOLERANCE", "")


def loaded(source):
    Path("mine.py").write_text(source)
    return load_function("mine.py:f")


@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_fingerprint(source):
    sources = [source.replace("@", digit).replace(f"{digit}property", "@property") for digit in "121"]
    first, edited, again = (fingerprints([loaded(each)]) for each in sources)
    assert first == again != edited


def test_a_module_that_the_body_imports_counts(monkeypatch):
    monkeypatch.syspath_prepend(".")
    f, found = loaded("def f():\n    import my_table\n    return my_table.A"), set()
    for text in ("A = 1", "A = 22"):
        Path("my_table.py").write_text(text)
        found.add(fingerprints([f]))
        del sys.modules["my_table"]
    assert len(found) == 2


def test_a_log_is_no_input():
    f = loaded(
        "A, NAME = [], 'b'\ndef f():\n    A.append(1)\n    open('log', 'a').close()\n    open(NAME, 'w').close()"
    )
    before = fingerprints([f])
    f()
    assert fingerprints([f]) == before


def test_another_process_finds_the_same_fingerprint_so_that_a_run_resumes():
    Path("mine.py").write_text(
        "import dataclasses, enum, logging, re, threading\nfrom random import choice\nfrom openai import OpenAI\n"
        "@dataclasses.dataclass\nclass C:\n    x: int = 1\nE = enum.Enum('E', 'a b')\n"
        "A = [C(), E.a, {'x', 'y', 'z'}, re.compile('a'), threading.Lock(), logging.getLogger('a')]\n"
        "A.append(OpenAI(api_key='none', base_url='http://127.0.0.1:1'))\n"
        "def f(x):\n    return choice(A), x in {'p', 'q', 'r'}"
    )
    code = "from scoreflow_lite.runs.fingerprints import fingerprints; import mine; print(fingerprints([mine.f]))"
    shown = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(shown) == 1


def test_a_grader_that_wraps_ours_and_reads_an_edited_list_gets_a_new_run():
    accepted = ["4"]

    @functools.wraps(grade)
    def grader(task, output):
        found = []
        found.append(output.split()[-1] in accepted)
        return found[0]

    with ScriptedServer(lambda messages: "Answer: 4") as server:
        options = dict(tasks=[Task("t", "math", "Twice 2?", "4")], base_url=server.url, grader=grader)
        first = evaluate("io", **options)
        accepted[0] = "5"
        assert (first.summary["score"], evaluate("io", **options).summary["score"]) == (1, 0)
