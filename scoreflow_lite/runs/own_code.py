"""A user's own functions: finding them, checking what they return, and telling one version of them from another."""

import functools
import inspect
import os
import runpy
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, SupportsFloat

from ..errors import ScoreFlowError
from ..profiles import OBJECTIVES
from ..settings import Settings, suggest

OWN_FUNCTIONS = ("loss", "f", "d", "objective")  # settings that can name a function
INSTALLED = tuple(
    {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")} | {str(Path(__file__).parents[1])}
)
MUTATORS = {"append", "extend", "add", "update", "setdefault", "insert"}

Function = Callable[..., Any]


def name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__)).strip("<>")


def load_function(spec: str) -> Function:
    """The function that FILE.py:NAME names. The file is run, as `python FILE.py` would run it, but not as __main__."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ScoreFlowError(f"'{spec}' must look like my_file.py:my_function. In Python, pass the function itself.")
    path = Path(os.path.expanduser(file)).resolve()
    if not path.is_file():
        raise ScoreFlowError(f"There is no file {file}.")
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
    return function


def own_functions(settings: Settings, given: dict[str, Function]) -> dict[str, Function]:
    """Those of `OWN_FUNCTIONS` that the user has replaced. `given` holds the ones that were passed in Python."""
    named = {name: spec for name, spec in settings.values(OWN_FUNCTIONS).items() if spec}
    if settings.objective in OBJECTIVES:
        del named["objective"]
    own = {name: given.get(name) or load_function(spec) for name, spec in named.items()}
    if (for_pairs := own.keys() - {"objective"}) and settings.objective not in ("score_dpo", "dpo"):
        raise ScoreFlowError(
            f"The objective {settings.objective} has no pairs, so it cannot use your {min(for_pairs)}."
        )
    if "f" in own and ("loss" in own or settings.objective == "dpo" or not settings.use_f):
        raise ScoreFlowError("f is a part of Score-DPO's loss, so it has no effect beside loss, dpo or use_f=false.")
    return own


@dataclass(frozen=True)
class Checked:
    """A user's loss, f, d or objective, whose mistakes are named before they can spoil a run."""

    role: str
    function: Function

    def __call__(self, *arguments: Any) -> Any:
        if self.role == "f":  # one score at a time, so that f may use `if` or `math`
            [scores] = arguments
            return scores.new_tensor([self.number(score) for score in scores.cpu()])
        if self.role == "d":
            return self.number(*arguments)
        each, [batch] = self.call(*arguments), arguments
        logp = batch.logp_w if self.role == "loss" else batch.logp
        shape, wanted = (tuple(logp.shape), "one loss a pair") if self.role == "loss" else ((), "the group's one loss")
        if getattr(each, "shape", None) != shape:
            got = f"the shape {tuple(each.shape)}" if hasattr(each, "shape") else type(each).__name__
            raise self.error(f"must return a tensor with {wanted}, of the shape {shape}, not {got}")
        if logp.requires_grad and not each.requires_grad:
            inputs = "logp_w or logp_l" if self.role == "loss" else "logp"
            raise self.error(f"has no gradient: it must depend on {inputs}, without detach() or item()")
        if not each.isfinite().all():
            raise self.error("gave a loss that is not finite")
        return each

    def number(self, *scores: Any) -> float:
        value = self.call(*scores)
        highest = 1 if self.role == "f" else sys.float_info.max
        if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= highest:
            wanted = "from 0 to 1" if self.role == "f" else "of 0 or more"
            raise self.error(
                f"must return a number {wanted}, and gave {value} for {', '.join(f'{s:g}' for s in scores)}"
            )
        return float(value)

    def call(self, *arguments: Any) -> Any:
        try:
            return self.function(*arguments)
        except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError) as error:
            raise self.error(f"raised {type(error).__name__}: {error}") from error

    def error(self, cause: str) -> ScoreFlowError:
        return ScoreFlowError(f"Your {self.role}, {name_of(self.function)}, {cause}.")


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


def whole_definition(value: Any, seen: tuple[int, ...] = ()) -> Any:
    """A function with all of the user's that it reaches: helpers, classes, modules and tables of values."""
    if value is None or isinstance(value, int | float | str):
        return value
    if id(value) in seen:
        return None
    inner = functools.partial(whole_definition, seen=(*seen, id(value)))
    if isinstance(value, dict):
        return [[inner(key), inner(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(item)) for item in value)
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if inspect.isfunction(value) and is_own(value):
        return [definition(value), inner(reached_by(value))]
    if (inspect.isclass(value) or inspect.ismodule(value)) and is_own(value):
        return inner({name: x for name, x in vars(value).items() if not name.startswith("__") or inspect.isfunction(x)})
    if inspect.isclass(value) or inspect.ismodule(value) or inspect.isroutine(value):
        return [value.__name__, inner(getattr(value, "__wrapped__", None))]
    if hasattr(value, "tolist"):  # an array or a tensor
        return inner(value.tolist())
    return inner([type(value), getattr(value, "__dict__", None) if is_own(type(value)) else None])


def is_own(thing: Any) -> bool:
    module = thing if inspect.ismodule(thing) else sys.modules.get(thing.__module__)
    file = thing.__code__.co_filename if inspect.isfunction(thing) else getattr(module, "__file__", None)
    if file is None:  # built in, or else defined in a notebook or in a file that was only run
        return module is None or module.__name__ == "__main__"
    return not file.startswith((*INSTALLED, "<frozen"))


def reached_by(function: Any) -> dict[str, Any]:
    """A function's defaults, and the outside names that it reads. A list that it adds to is a log, not an input."""
    names = names_in(function.__code__)
    values = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    values |= inspect.getclosurevars(function).nonlocals
    if names & MUTATORS:
        values = {name: value for name, value in values.items() if not isinstance(value, list | set)}
    return values | {"defaults": [function.__defaults__, function.__kwdefaults__]}


def names_in(code: CodeType) -> set[str]:
    nested = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*nested)
