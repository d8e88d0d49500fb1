"""A user's own functions and workflows: loading them from files, and telling one version from another."""

import inspect
import os
import re
import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .errors import ScoreFlowError
from .settings import Settings, suggest
from .storage import digest, fingerprint
from .tasks.files import decode
from .workflows.operators import Operator, operators_for
from .workflows.quality import workflows_in

OWN_FUNCTIONS = ("loss", "f", "d", "objective")  # settings that can name a function of the training
WITHOUT_SOURCE: dict[int, tuple[str, Any]] = {}  # it keeps each function alive, or the next one could get its id
Function = Callable[..., Any]


def with_ideas(
    settings: Settings, family: str, grader: Function | str | None = None, extra: Sequence[Operator] = ()
) -> tuple[Settings, dict[str, Operator], Function | None]:
    """The settings with the workflows' sources in the place of their file, the operators, and the user's grader."""
    if isinstance(grader, str):
        settings, grader = settings.changed(grader=grader), None
    if settings.grader and not grader:
        [grader] = functions_in(settings, "grader", [settings.grader])
    own = operators_in_files(settings)
    names = [name for name in (settings.operators or "").split(",") if name.strip() and ":" not in name]
    operators = operators_for(family, ",".join(names + [each.__name__ for each in own]), [*extra, *own])
    files = [each for each in settings.workflows if "def workflow(" not in each]
    if files and "workflows" not in settings.stored:
        texts = [re.sub(r"\r\n?", "\n", decode(Path(file), existing(file).read_bytes())) for file in files]
        sources = [source for text in texts for source in workflows_in(text, operators)]
        settings = settings.changed(workflows=[each for each in settings.workflows if each not in files] + sources)
    return settings, operators, grader


def operators_in_files(settings: Settings) -> list[Operator]:
    return functions_in(settings, "operators", [name for name in (settings.operators or "").split(",") if ":" in name])


def functions_in(settings: Settings, name: str, specs: list[str]) -> list[Function]:
    """These run outside the sandbox, and a run folder may be anyone's."""
    if specs and name in settings.stored:
        raise ScoreFlowError(f"The run used {specs[0]}, which a folder may not run. Name it again, in --{name}.")
    return [load_function(spec.strip()) for spec in specs]


def existing(file: str) -> Path:
    path = Path(os.path.expanduser(file)).resolve()
    if not path.is_file():
        raise ScoreFlowError(f"There is no file {file}.")
    return path


def load_function(spec: str) -> Function:
    """The function that FILE.py:NAME names. The file is run, as `python FILE.py` would run it, but not as __main__."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ScoreFlowError(f"'{spec}' must look like my_file.py:my_function. In Python, pass the function itself.")
    path = existing(file)
    sys.path.insert(0, str(path.parent))
    try:
        names = runpy.run_path(str(path), run_name=path.stem)
    except Exception as error:  # the user's file can raise anything
        raise ScoreFlowError(f"{file} could not be run: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
    if not callable(names.get(name)):
        raise ScoreFlowError(f"{file} defines no function '{name}'.{suggest(name, [n for n in names if n[0] != '_'])}")
    function: Function = names[name]
    with suppress(TypeError):  # so that a change to one of its helpers counts too
        vars(function)["file_hash"] = digest(path)
    return function


def name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__)).strip("<>")


def fingerprint_of(functions: Sequence[Any]) -> str:
    return fingerprint(list(map(source_of, functions))) if functions else ""


def source_of(function: Any) -> list[Any]:
    """A function's source text, and the plain values that it was made with, such as a tolerance, but for counters."""
    if isinstance(function, partial):
        return [source_of(function.func), plain(dict(enumerate(function.args)) | function.keywords)]
    owner = function if inspect.isfunction(function) else getattr(function, "__self__", function)
    try:
        source = inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):  # without a source, it is the same only as itself
        return [name_of(function), WITHOUT_SOURCE.setdefault(id(owner), (os.urandom(8).hex(), owner))[0]]
    values = getattr(owner, "__dict__", {})  # for FILE.py:NAME, these hold the whole file
    if inspect.isfunction(function):
        defaults = dict(enumerate(function.__defaults__ or ()))
        values = values | defaults | dict(inspect.getclosurevars(function).nonlocals)
    return [source, plain({name: value for name, value in values.items() if f"{name} +=" not in source})]


def plain(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(name): value for name, value in values.items() if isinstance(value, int | float | str)}
