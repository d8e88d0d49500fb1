"""The frame of an exercise: an unanswered one lets the lesson go on, and a wrong answer stops it."""

import dis
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import ScoreFlowError
from . import checkers


def check(name: str, answer: Any) -> None:
    """Try a student's answer with the checker of the exercise `name`."""
    checker = find_checker(name)
    try:
        if is_stub(answer):
            raise NotImplementedError
        checker(answer)
    except NotImplementedError:
        print(f"Exercise '{name}' is not answered yet. The lesson goes on without it.")
    except AssertionError as error:
        raise AssertionError(f"Exercise '{name}' is not right yet. {error}") from None
    except Exception as error:
        raise AssertionError(f"Exercise '{name}' is not right yet. Trying it raised {error!r}.") from error
    else:
        print(f"Exercise '{name}' is right.")


def find_checker(name: str) -> Callable[[Any], None]:
    """Searches the source, so that one lesson's exercise does not import another's torch."""
    files = [file for folder in checkers.__path__ for file in Path(folder).glob("*.py")]
    found = [file.stem for file in files if f"def check_{name}(" in file.read_text(encoding="utf-8")]
    if len(found) != 1:
        raise ScoreFlowError(f"The exercise '{name}' needs one checker named check_{name}, and has {len(found)}.")
    return getattr(importlib.import_module(f"{checkers.__name__}.{found[0]}"), f"check_{name}")


def is_stub(answer: Any) -> bool:
    """Whether the body is only `...` or a NotImplementedError. Bytecode tells even where the source is gone."""
    code = getattr(answer, "__code__", None)
    if code is None:
        return answer is ...
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("RESUME", "NOP", "RETURN_VALUE")]
    does_nothing = all(step.opname.endswith("_CONST") and step.argval in (None, ...) for step in steps)
    return does_nothing or steps[0].argval == "NotImplementedError"
