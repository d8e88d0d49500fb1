"""The frame of an exercise. A right answer is used and kept; without an answer, the library's version stands in."""

import os
import runpy
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..ideas import load_function
from ..settings import outputs_folder
from . import checkers
from .sources import source_of

OWN_CHECKERS = Path("checkers.py")  # an instructor's, beside the notebooks
HEADER = "# Your answer, as later lessons use it (format 1). Checking the exercise again rewrites this file.\n\n"


class WrongAnswer(AssertionError):
    """IPython shows its message alone, since a traceback through the checker would only hide the hint."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def check(name: str, answer: Any) -> Any:
    """Try a student's answer to the exercise `name`, and return the function that the lesson goes on with."""
    if not is_right(name, answer):
        print(f"Exercise '{name}' is not answered yet. The lesson goes on with the library's version.")
        return library_version(name)
    print(f"Exercise '{name}' is right.")
    try:
        storage.write_bytes(answer_path(name), (HEADER + source_of(answer, name)).encode())
    except (ScoreFlowError, OSError) as error:  # OSError: its source is gone
        print(f"Later lessons cannot use it, though: {error}")
    return answer


def is_right(name: str, answer: Any) -> bool:
    """False for an exercise that is not answered. A wrong answer raises a WrongAnswer that says why."""
    checker = find("check", name)
    try:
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
        return Path(named).expanduser()
    if os.environ.get("SCOREFLOW_OUTPUTS"):
        return outputs_folder() / "answers"
    project = Path(__file__).resolve().parents[2]
    is_checkout = (project / "pyproject.toml").is_file()
    return (project / "outputs" if is_checkout else Path.home() / ".scoreflow-lite") / "answers"


def answer_path(name: str) -> Path:
    return answers_folder() / f"{name}.py"


def yours(name: str) -> Any:
    """The student's right answer from an earlier lesson, or else the library's version. It says which."""
    path = answer_path(name) if answer_path(name).exists() else outputs_folder() / "answers" / f"{name}.py"
    cause = "you have not answered that exercise"
    try:
        if path.exists() and is_right(name, answer := load_function(f"{path}:{name}")):
            print(f"{name}: yours")
            return answer
    except (ScoreFlowError, AssertionError) as error:
        cause = f"your saved answer fails. Run its cell again. {error}"
    print(f"{name}: the library's, since {cause}")
    return library_version(name)


def checker_files(name: str, own: Path) -> list[Path]:
    """Searches the source, so that one lesson's exercise does not import another's torch."""
    files = [own, *(file for folder in checkers.__path__ for file in Path(folder).glob("*.py"))]
    found = [file for file in files if file.is_file() and f"def check_{name}(".encode() in file.read_bytes()]
    if not found:
        raise ScoreFlowError(f"The exercise '{name}' needs a function check_{name}(answer) in {own}.")
    return found


def find(role: str, name: str) -> Any:
    """An exercise's `check_NAME` or `library_NAME`. The instructor's comes before ours."""
    names: dict[str, Any] = {}
    for file in reversed(checker_files(name, OWN_CHECKERS)):
        module = f"{checkers.__name__}.{file.stem}"
        names |= runpy.run_path(str(file)) if file == OWN_CHECKERS else vars(import_module(module))
    return names.get(f"{role}_{name}")


def library_version(name: str) -> Any:
    return find("library", name)
