"""The frame of an exercise. A right answer is used and kept; without an answer, the library's version stands in."""

import dis
import importlib
import os
import traceback
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..runs.own_code import load_function
from ..settings import outputs_folder
from . import checkers
from .sources import source_of

Function = Callable[..., Any]
HEADER = "# Your answer, as later lessons use it (format 1). Checking the exercise again rewrites this file.\n\n"


class WrongAnswer(AssertionError):
    """IPython shows its message alone, since a traceback through the checker would only hide the hint."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def check(name: str, answer: Any) -> Any:
    """Try a student's answer to the exercise `name`, and return the function that the lesson goes on with."""
    ours = library_version(name)
    if not is_right(name, answer):
        without = "with the library's version" if ours else "without it"
        print(f"Exercise '{name}' is not answered yet. The lesson goes on {without}.")
        return ours
    print(f"Exercise '{name}' is right.")
    if not ours:
        return None
    keep(name, answer)
    return answer


def is_right(name: str, answer: Any) -> bool:
    """False for an exercise that is not answered. A wrong answer raises a WrongAnswer that says why."""
    checker = find_checker(name)
    try:
        if is_stub(answer):
            return False
        checker(answer)
    except NotImplementedError:
        return False
    except Exception as error:  # an answer can raise anything
        raise WrongAnswer(f"Exercise '{name}' is not right yet. {explained(error, answer)}") from None
    return True


def explained(error: Exception, answer: Any) -> str:
    """A checker's message; or else its hint, the error, and the line of the answer that raised it."""
    if isinstance(error, AssertionError | ScoreFlowError) and str(error):
        return str(error)
    file = getattr(getattr(answer, "__code__", None), "co_filename", None)
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    where = f"Line {own[-1].lineno}, `{own[-1].line}`," if own else "Trying it"
    return "\n".join([*getattr(error, "__notes__", []), f"{where} raised {type(error).__name__}: {error}"])


def answers_folder() -> Path:
    """One folder wherever a lesson runs, so that a later week's handout finds the answers of an earlier one."""
    if named := os.environ.get("SCOREFLOW_ANSWERS"):
        return Path(named)
    if os.environ.get("SCOREFLOW_OUTPUTS"):
        return outputs_folder() / "answers"
    project = Path(__file__).resolve().parents[2]
    is_checkout = (project / "pyproject.toml").is_file()
    return (project / "outputs" if is_checkout else Path.home() / ".scoreflow-lite") / "answers"


def answer_path(name: str) -> Path:
    return answers_folder() / f"{name}.py"


def keep(name: str, answer: Function) -> None:
    """Write a right answer to a Python file, from which later lessons take it."""
    try:
        source = source_of(answer, name)
    except ScoreFlowError as error:
        print(f"Later lessons cannot use it, though: {error}")
    else:
        storage.write_bytes(answer_path(name), (HEADER + source).encode())


def yours(name: str) -> Function:
    """The student's right answer from an earlier lesson, or else the library's version. It says which."""
    ours = library_version(name)
    if not ours:
        raise ScoreFlowError(f"No later lesson uses the exercise '{name}'.")
    beside_the_lesson = outputs_folder() / "answers" / f"{name}.py"
    path = answer_path(name) if answer_path(name).exists() else beside_the_lesson
    if not path.exists():
        print(f"{name}: the library's, since you have not answered that exercise")
        return ours
    try:
        answer = load_function(f"{path}:{name}")
        if not is_right(name, answer):
            raise AssertionError("It is empty.")
    except (ScoreFlowError, AssertionError) as error:
        print(f"{name}: the library's, since your saved answer fails. Run its cell again. {error}")
        return ours
    print(f"{name}: yours")
    return answer


def checker_module(name: str) -> Any:
    """Searches the source, so that one lesson's exercise does not import another's torch."""
    files = [file for folder in checkers.__path__ for file in Path(folder).glob("*.py")]
    found = [file.stem for file in files if f"def check_{name}(" in file.read_text(encoding="utf-8")]
    if len(found) != 1:
        raise ScoreFlowError(f"The exercise '{name}' needs one checker named check_{name}, and has {len(found)}.")
    return importlib.import_module(f"{checkers.__name__}.{found[0]}")


def find_checker(name: str) -> Callable[[Any], None]:
    return getattr(checker_module(name), f"check_{name}")


def library_version(name: str) -> Function | None:
    return getattr(checker_module(name), f"library_{name}", None)


def is_stub(answer: Any) -> bool:
    """Whether the body is only `...` or a NotImplementedError. Bytecode tells even where the source is gone."""
    code = getattr(answer, "__code__", answer)
    if not isinstance(code, CodeType):
        return answer is ...
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("RESUME", "NOP", "RETURN_VALUE")]
    does_nothing = all(step.opname.endswith("_CONST") and step.argval in (None, ...) for step in steps)
    return does_nothing or steps[0].argval == "NotImplementedError"
