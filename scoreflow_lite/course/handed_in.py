"""Marking one notebook: its answers are tried in IPython, as its author did, in a process of their own."""

import ast
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from .. import course
from ..errors import ScoreFlowError
from ..progress import say
from ..sandbox.process import watch
from . import exercises
from .exercises import checker_files, is_right, library_version
from .notebooks import CHECKED, code_in, open_notebook, points_in
from .sources import is_own

SECONDS, MEMORY = 60, 4 * 10**9  # processor time for each statement and each answer
IGNORED = (".*", "__MACOSX", "__pycache__", "outputs")  # what tools leave in a student's folder
IMPORTED = "It only imports the library's answer."
COLUMNS = ("notebook", "lesson", "exercise", "points", "status", "reason")
BEST_FIRST = ("right", "wrong", "unanswered", "begun")  # as in Jupyter, a right answer is kept whatever follows
# On Linux, each notebook's process is forked from one that has done the slow imports.
PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
Marks = list[dict[str, Any]]


def preload(blanks: list[Any], own: Path) -> None:
    code = "\n".join(source for blank in blanks for source in code_in(blank))
    modules = re.findall(r"^(?:from|import) ([\w.]+)", code, re.MULTILINE)
    checkers = (f"{__package__}.checkers.{checker_files(name, own)[-1].stem}" for name in CHECKED.findall(code))
    PROCESSES.set_forkserver_preload([__name__, "nbformat", f"{__package__}.plots", *modules, *checkers])


def mark_notebook(name: str, path: Path, lesson: str, blank: Any, worth: dict[str, int], checkers: Path) -> Marks:
    """After a step that hangs or crashes, the notebook runs again without that step."""
    sent, skipped = [(exercise, "unanswered", "") for exercise in worth], set[str]()
    others = (*IGNORED, "*.ipynb*", "*.zip") if "/" in name else ("*[!y]",)  # beside a loose one, only Python files
    while True:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            shutil.copytree(path.parent, folder, True, shutil.ignore_patterns(*others), dirs_exist_ok=True)
            if not (cause := run_process((code_in(open_notebook(path)), blank, checkers, folder, skipped), sent)):
                break
        exercise, _, step = next((each for each in reversed(sent) if each[1] == "begun"), ("", "", ""))
        if not step or step in skipped:
            raise ScoreFlowError(f"The process that marks {name} could not run. {cause}")
        skipped.add(step)
        sent.append((exercise, "wrong", cause))
    sent.sort(key=lambda each: (BEST_FIRST.index(each[1]), each[2] == IMPORTED))
    best = [next(each for each in sent if each[0] == exercise) for exercise in worth]
    rows = [(name, lesson, each, worth[each] * (status == "right"), status, why[:500]) for each, status, why in best]
    say(f"{name}: {sum(row[3] for row in rows)} of {sum(worth.values())} points")
    return [dict(zip(COLUMNS, row)) for row in rows]


def run_process(arguments: tuple[Any, ...], sent: list[tuple[str, str, str]]) -> str | None:
    """Add what one process sends to `sent`. If it does not reach the notebook's end, say why."""
    reader, writer = PROCESSES.Pipe(duplex=False)
    child = PROCESSES.Process(target=try_answers, args=(*arguments, writer))
    child.start()
    writer.close()
    try:
        while not (cause := watch(child.pid, reader.poll, SECONDS, MEMORY)) and (message := reader.recv())[1] != "done":
            sent.append(message)
        return cause
    except EOFError:
        return "It ended the process."
    finally:
        with suppress(psutil.Error):
            for process in psutil.Process(child.pid).children(recursive=True):
                process.kill()
        child.kill()


class Marker(InteractiveShell):
    """Sends (exercise, status, reason) for each attempt, and before each step (exercise, "begun", the step)."""

    # With the config below, this keeps a student's `!pip install` and `%%bash` off the instructor's machine.
    system = getoutput = enable_gui = showtraceback = lambda *_, **__: None

    def __init__(self, skipped: set[str], pipe: Any) -> None:
        super().__init__(".", config=Config(HistoryManager={"enabled": False}, ScriptMagics={"script_magics": []}))
        self.skipped, self.pipe, self.tried, self.lacks_a_name = skipped, pipe, list[Any](), False
        course.check = self.check

    def begin(self, step: str, exercise: str = "") -> bool:
        if step not in self.skipped:
            self.pipe.send((exercise, "begun", step))
        return step not in self.skipped

    def check(self, name: str, answer: Any) -> Any:
        """The lesson's `check`, except that a wrong answer stops nothing, and so costs only its own points."""
        self.tried.append(answer)
        try:
            if self.begin(f"attempt {len(self.tried)}", name) and is_right(name, answer):
                self.pipe.send((name, "right", IMPORTED if only_imports_ours(answer, name) else ""))
                return answer
        except AssertionError as error:
            self.lacks_a_name |= "NameError" in str(error)
            self.pipe.send((name, "wrong", str(error).partition("not right yet. ")[2]))
        return library_version(name)

    def statements_in(self, cell: str) -> Iterator[tuple[str, bool]]:
        """Each statement, and whether it computes. `import a, b` is two, since only the student may have `a`."""
        try:
            nodes = ast.parse(self.transform_cell(cell)).body
        except (SyntaxError, ValueError):
            yield cell, False  # running it gives the error
            return
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
                yield from ((f"{start} {ast.unparse(alias)}", False) for alias in node.names)
            else:
                calls = any(isinstance(inner, ast.Call) for inner in ast.walk(node))
                yield ast.unparse(node), calls and not isinstance(node, ast.FunctionDef | ast.ClassDef)

    def run_cells(self, cells: list[str], names: list[str], left_out: set[str]) -> None:
        for cell in cells:
            self.user_ns["check"] = self.check
            for source, _ in self.statements_in(cell):
                if source not in left_out and self.begin(source) and not (result := self.run_cell(source)).success:
                    error = result.error_before_exec or result.error_in_exec
                    for name in set(names) & set(re.findall(r"""(?:\bdef |\bcheck\(\s*["'])(\w+)""", source)):
                        self.lacks_a_name |= isinstance(error, NameError)
                        self.pipe.send((name, "wrong", f"{type(error).__name__}: {error}"))
            for name in names:  # an answer counts even if its `check` was deleted
                if is_own(answer := self.user_ns.get(name)) and answer not in self.tried:
                    self.check(name, answer)


def try_answers(cells: list[str], lesson: Any, checkers: Path, folder: str, skipped: set[str], pipe: Any) -> None:
    """Skip what the lesson's own cells compute. A missing name may stand further down, or else be one of those."""
    names, ours = list(points_in(lesson)), [cell for cell in code_in(lesson) if not CHECKED.search(cell)]
    exercises.OWN_CHECKERS = checkers  # never the student's copy
    os.chdir(folder)
    sys.path.insert(0, folder)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    marker = Marker.instance(skipped, pipe)
    computed = {source for cell in ours for source, computes in marker.statements_in(cell) if computes}
    for left_out in (computed, computed, set()):
        marker.lacks_a_name = False
        marker.run_cells(cells, names, left_out)
        if not marker.lacks_a_name:
            break
    pipe.send(("", "done", ""))


def only_imports_ours(answer: Any, name: str) -> bool:
    """Whether the answer is the library's function, or names the library's version."""
    if not is_own(answer := getattr(answer, "func", answer)):  # inside a functools.partial
        return str(getattr(answer, "__module__", "")).startswith("scoreflow_lite")
    words, ours = set(answer.__code__.co_names), library_version(name)
    return bool(words & {name, f"library_{name}", "yours"}) or any(answer.__globals__.get(w, 0) is ours for w in words)
