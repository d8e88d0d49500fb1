"""Telling one version of a user's function from another, so that changed code or data never gets an old run."""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

from ..errors import ScoreFlowError
from ..storage import fingerprint

INSTALLED = tuple(
    {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")} | {str(Path(__file__).parents[1])}
)
LARGE_TENSOR = 100_000  # numbers; as a list, a model's weights would not fit in memory


def fingerprints(functions: Sequence[Any]) -> tuple[str, str]:
    """One of the functions' source and the plain values that they read, and one of all else that they reach."""
    walk = Walk()
    try:
        return fingerprint(walk.outline(list(functions))), fingerprint(walk.details)
    except RecursionError:
        raise ScoreFlowError("A value that your function reads is nested too deeply to tell if it changed.") from None


def definition(function: Any) -> list[Any]:
    """A user's function as its source and the plain values that it reads, such as a tolerance."""
    if isinstance(function, functools.partial):
        return [definition(function.func), plain(dict(enumerate(function.args)) | function.keywords)]
    if inspect.ismethod(function) or not inspect.isroutine(function):
        owner = getattr(function, "__self__", function)
        method = function.__func__ if inspect.ismethod(function) else type(function).__call__
        return [definition(method), plain(getattr(owner, "__dict__", {}))]
    if not inspect.isfunction(function):
        return [function.__qualname__]
    code, seen = function.__code__, inspect.getclosurevars(function)
    try:
        source = inspect.getsource(function)
    except OSError:  # typed at a prompt
        source = repr((code.co_code, code.co_names, plain(dict(enumerate(code.co_consts)))))
    return [source, plain(dict(enumerate(function.__defaults__ or ())) | dict(seen.nonlocals) | dict(seen.globals))]


def plain(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(name): value for name, value in values.items() if isinstance(value, int | float | str)}


class Walk:
    """Visits all that a function reaches: helpers, classes, modules, objects, tables of values and named files."""

    def __init__(self) -> None:
        self.details: list[Any] = []  # what an outline leaves out: compiled code, objects' state and files' contents
        self.detailed: dict[int, tuple[int, Any]] = {}  # holding each object keeps its id from being used again

    def outline(self, value: Any, seen: tuple[int, ...] = ()) -> Any:
        if isinstance(value, str | os.PathLike) and os.path.isfile(path := os.path.expanduser(value)):
            with suppress(OSError), open(path, "rb") as file:  # what cannot be read here is no input there either
                self.details.append(hashlib.file_digest(file, "sha256").hexdigest())
        if value is None or isinstance(value, int | float | str):
            return value
        if id(value) in seen:
            return None
        inner = functools.partial(self.outline, seen=(*seen, id(value)))
        if isinstance(value, bytes | bytearray):
            self.details.append(hashlib.sha256(value).hexdigest())
        elif type(value) not in (dict, list, tuple, set, frozenset):
            if id(value) in self.detailed:
                self.details.append(self.detailed[id(value)][0])
            else:
                self.detailed[id(value)] = len(self.detailed), value
                self.details.append(inner(details_of(value)))
        if isinstance(value, dict):
            return [[inner(key), inner(item)] for key, item in value.items()]
        if isinstance(value, list | tuple):
            return list(map(inner, value))
        if isinstance(value, set | frozenset):
            return sorted(repr(inner(item)) for item in sorted(value, key=repr))
        if isinstance(value, functools.partial):
            return inner([value.func, value.args, value.keywords])
        if inspect.ismethod(value):
            return inner([value.__func__, value.__self__])
        if inspect.isfunction(value) and is_own(value):
            return [definition(value), inner(reached_by(value))]
        if (inspect.isclass(value) or inspect.ismodule(value)) and is_own(value):
            return inner({n: x for n, x in vars(value).items() if not n.startswith("__") or inspect.isfunction(x)})
        if inspect.isclass(value) or inspect.ismodule(value) or inspect.isroutine(value):
            return [getattr(value, "__name__", None), inner(getattr(value, "__wrapped__", None))]
        if hasattr(value, "numel") and value.numel() > LARGE_TENSOR:
            return inner(value.detach().cpu().double().numpy().tobytes())
        if hasattr(value, "tolist"):  # an array or a tensor
            return inner(value.tolist())
        return inner([type(value), getattr(value, "__dict__", None) if is_own(type(value)) else None])


def details_of(value: Any) -> Any:
    if isinstance(value, CodeType):  # source text can be stale, and two lambdas on one line share theirs
        return [value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, constants_of(value)]
    if inspect.isfunction(value):
        if is_own(value):
            return [value.__code__, vars(value), named_in(value)]
        return [value.__module__, inspect.getclosurevars(value).nonlocals]
    if inspect.isclass(value):
        return value.__bases__ if is_own(value) else value.__module__
    if isinstance(value, property | functools.cached_property):
        return value.fget if isinstance(value, property) else value.func
    if inspect.ismodule(value) or inspect.isroutine(value):
        return getattr(value, "__self__", None)  # as in TABLE.get
    if hasattr(value, "tolist"):
        return getattr(value, "index", None)  # the labels of a pandas Series
    return state_of(value)


def state_of(value: Any) -> Any:
    """What pickle would store of an object. A library's own single objects, such as `random`'s, are not the user's."""
    home = sys.modules.get(type(value).__module__)
    if home and not is_own(home) and any(value is each for each in vars(home).values()):
        return None
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # a lock, a connection or a view; an object may refuse to be pickled with any error
        if isinstance(value, Collection):
            return list(value.items() if isinstance(value, Mapping) else value)
        return getattr(value, "__dict__", None)
    return parts if isinstance(parts, str) else [*parts[:3], *(list(items or ()) for items in parts[3:5])]


def is_own(thing: Any) -> bool:
    module = thing if inspect.ismodule(thing) else sys.modules.get(thing.__module__)
    file = thing.__code__.co_filename if inspect.isfunction(thing) else getattr(module, "__file__", None)
    if file is None:  # built in, or else defined in a notebook or in a file that was only run
        return module is None or module.__name__ == "__main__"
    return not file.startswith((*INSTALLED, "<frozen"))


def reached_by(function: Any) -> dict[str, Any]:
    """A function's defaults, and the outside values that it names, but for its logs."""
    names = {name for code in codes_in(function.__code__) for name in code.co_names}
    values = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    values |= inspect.getclosurevars(function).nonlocals
    logs = only_written(function.__code__)
    inputs = {name: x for name, x in values.items() if not (name in logs and isinstance(x, list | set | str | Path))}
    return inputs | {"defaults": [function.__defaults__, function.__kwdefaults__]}


def named_in(function: Any) -> list[Any]:
    """What a function's body names: files beside it, environment variables, and the user's modules that it imports."""
    codes = list(codes_in(function.__code__))
    texts = [text for code in codes for text in constants_of(code) if isinstance(text, str)]
    names = [name for code in codes for name in code.co_names]
    beside = [os.path.join(os.path.dirname(function.__code__.co_filename), text) for text in texts]
    found: list[Any] = [path for path in beside if os.path.isfile(path)]
    if {"environ", "getenv"} & set(names):
        found += [os.environ.get(text) for text in texts if text.isidentifier()]
    for step in (step for code in codes for step in dis.get_instructions(code)):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(step.argval.partition(".")[0])
                if spec and spec.has_location and not str(spec.origin).startswith(INSTALLED):
                    found.append(__import__(step.argval, fromlist=names))
    return found


def constants_of(code: CodeType) -> list[Any]:
    """A log file's name is wrapped, so that it is not taken for a file to read."""
    logs = only_written(code)
    return [repr(each) if isinstance(each, str) and each in logs else each for each in code.co_consts]


def only_written(code: CodeType) -> set[str]:
    """The names and texts whose every use is `x.append`, `x.extend`, `x.add`, `open(x, "a")` or `open(x, "w")`."""
    written: set[str] = set()
    read: set[str] = set()
    for each in codes_in(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "PUSH_NULL"]
        for before, step, after in zip(steps, steps[1:], steps[2:]):
            if step.opname.startswith("LOAD_") and step.opname != "LOAD_CLOSURE" and isinstance(step.argval, str):
                adds = after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in ("append", "extend", "add")
                opens = before.argval == "open" and after.opname == "LOAD_CONST" and after.argval in ("a", "w")
                (written if adds or opens else read).add(step.argval)
    return written - read


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)
