"""A function of a notebook as a Python file of its own, with the imports, constants and helpers that it uses."""

import ast
import inspect
import symtable
import sys
import textwrap
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from ..errors import ScoreFlowError
from ..runs.fingerprints import is_own


def source_of(function: Any, name: str | None = None, given: Collection[str] = ()) -> str:
    """Source that defines the function under `name`. The names in `given` will exist where it runs."""
    parts: dict[str, str] = dict.fromkeys(given, "")
    add(name or function.__name__, function, parts)
    return "\n\n".join(filter(None, parts.values())) + "\n"


def add(name: str, value: Any, parts: dict[str, str]) -> None:
    """Put the statement that defines `name` into `parts`, after those that it needs."""
    if name in parts:
        return
    if not (inspect.isfunction(value) and is_own(value)):
        parts[name] = statement_for(name, value)
        return
    if value.__name__ == "<lambda>" or value.__closure__:
        raise ScoreFlowError(f"{name} must be written with `def`, outside any other function.")
    try:
        source = textwrap.dedent(inspect.getsource(value)).rstrip()
    except OSError:
        raise ScoreFlowError(f"the source of {name} is gone.") from None
    parts[name] = ""  # so that a function may call itself
    for needed in outside_names(symtable.symtable(source, name, "exec")):
        if needed in value.__globals__ and needed != value.__name__:
            add(needed, value.__globals__[needed], parts)
    del parts[name]
    parts[name] = source if name == value.__name__ else f"{source}\n\n{name} = {value.__name__}"


def outside_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced())
    for inner in table.get_children():
        yield from outside_names(inner)


def statement_for(name: str, value: Any) -> str:
    if inspect.ismodule(value):
        return f"import {name}" if name == value.__name__ else f"import {value.__name__} as {name}"
    with suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return f"{name} = {value!r}"
    if isinstance(value, float):  # inf and nan have no literal
        return f"{name} = float('{value}')"
    # A function that is written in C may name another module, or itself by another name, than the one it came from.
    homes = ["torch.nn.functional", "torch", "numpy", "random", getattr(value, "__module__", None) or ""]
    for home in homes:
        for known_as in (name, getattr(value, "__name__", "")):
            if home != "__main__" and getattr(sys.modules.get(home), known_as, None) is value:
                return f"from {home} import {known_as}" + f" as {name}" * (name != known_as)
    raise ScoreFlowError(f"it uses {name}, which is no argument, import, function or plain constant.")
