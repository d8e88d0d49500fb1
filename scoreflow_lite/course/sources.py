"""A function of a notebook as Python source of its own, with the imports, constants and helpers that it uses."""

import ast
import inspect
import re
import symtable
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import ScoreFlowError
from ..workflows.operators import OPERATORS
from ..workflows.runner import BUILT_IN

INSTALLED = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]), "<frozen")


def is_own(value: Any) -> bool:
    """Whether it is a function that the student wrote, and so one that nobody else can import."""
    return inspect.isfunction(value) and not value.__code__.co_filename.startswith(INSTALLED)


def source_of(value: Any, name: str, known: set[str] | None = None) -> str:
    """Source that defines `value` under `name`. The names in `known` exist already where it runs."""
    if is_own(value):
        return definition(value, name, set() if known is None else known)
    if inspect.ismodule(value):
        return f"import {name}\n" if name == value.__name__ else f"import {value.__name__} as {name}\n"
    with suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return f"{name} = {value!r}\n"
    if isinstance(value, float):  # inf and nan have no literal
        return f"{name} = float('{value}')\n"
    # A function that is written in C may name another module, or itself by another name, than the one it came from.
    for home in ("torch.nn.functional", "torch", "numpy", "random", getattr(value, "__module__", None) or ""):
        for known_as in (name, getattr(value, "__name__", "")):
            if home != "__main__" and getattr(sys.modules.get(home), known_as, None) is value:
                return f"from {home} import {known_as}" + f" as {name}" * (name != known_as) + "\n"
    raise ScoreFlowError(f"it uses {name}, which is no argument, import, function or plain constant.")


def definition(function: Any, name: str, known: set[str]) -> str:
    if function.__name__ == "<lambda>" or function.__closure__:
        raise ScoreFlowError(f"{name} must be written with `def`, outside any other function.")
    source = textwrap.dedent(inspect.getsource(function)).rstrip() + "\n"
    known |= {name, function.__name__}
    parts = []
    for needed in outside_names(symtable.symtable(source, name, "exec")):
        if needed in function.__globals__ and needed not in known:
            known.add(needed)
            parts.append(source_of(function.__globals__[needed], needed, known))
    return "\n".join([*parts, source]) + f"\n{name} = {function.__name__}\n" * (name != function.__name__)


def outside_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced())
    for inner in table.get_children():
        yield from outside_names(inner)


def as_workflow(function: Callable[..., str]) -> str:
    """The function as the sandbox runs it: under the name `workflow`, after what it uses."""
    name = function.__name__
    source = definition(function, name, {"problem", *OPERATORS, *BUILT_IN})
    if name != "workflow" and len(re.findall(rf"\b{name}\b", source)) > 1:
        return f"{source}\nworkflow = {name}"  # it may call itself, so it has to keep its name
    return source.replace(f"def {name}(", "def workflow(").rstrip()
