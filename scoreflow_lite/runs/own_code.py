"""A user's own functions: finding them, and checking what they return."""

import inspect
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, SupportsFloat

from ..errors import ScoreFlowError
from ..ideas import Function, load_function
from ..profiles import OBJECTIVES
from ..settings import Settings
from ..storage import fingerprint

OWN_FUNCTIONS = ("loss", "f", "d", "objective")  # settings that can name a function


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
        return [os.getpid(), id(owner)]
    values = getattr(owner, "__dict__", {})  # for FILE.py:NAME, these hold the whole file
    if inspect.isfunction(function):
        values = values | dict(enumerate(function.__defaults__ or ())) | inspect.getclosurevars(function).nonlocals
    return [source, plain({name: value for name, value in values.items() if f"{name} +=" not in source})]


def plain(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(name): value for name, value in values.items() if isinstance(value, int | float | str)}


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
