"""How a checker compares an answer's result with the right one."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

Answer = Callable[..., Any]


def expect(answer: Answer, arguments: Sequence[Any], wanted: Any, hint: str) -> None:
    """The answer must give `wanted`, in a form that the lesson can go on with, and leave its arguments as they were."""
    given, shown = copy.deepcopy(arguments), ", ".join(map(repr, arguments))
    case = f"{hint}\nFor ({shown}) it should give {wanted!r}"
    got = call(answer, given, f"{case}.")
    assert same(got, wanted), f"{case}, and gave {got!r}."
    expect_form(got, wanted)
    assert same(given, arguments), "It changed an argument, which the lesson needs again. Work on a copy."


def comparer(answer: Answer, library: Answer, key: str = "") -> Callable[..., None]:
    """Gives `case(*arguments, hint)`, which expects what the library's version returns. `key` ends each hint."""
    return lambda *case: expect(answer, case[:-1], library(*case[:-1]), f"{case[-1]} {key}".strip())


def call(answer: Answer, arguments: Sequence[Any], hint: str) -> Any:
    """An answer that raises gets the hint too."""
    try:
        return answer(*arguments)
    except Exception as error:
        error.add_note(hint)
        raise


def same(got: Any, wanted: Any) -> bool:
    """Whether the values are equal but for rounding, be they in a list, a tuple, an array or a tensor."""
    got, wanted = (value.tolist() if hasattr(value, "tolist") else value for value in (got, wanted))
    if isinstance(wanted, list | tuple):
        return isinstance(got, list | tuple) and len(got) == len(wanted) and all(map(same, got, wanted))
    if isinstance(wanted, Mapping):
        return isinstance(got, Mapping) and got.keys() == wanted.keys() and all(same(got[k], wanted[k]) for k in got)
    if isinstance(wanted, int | float):
        return isinstance(got, Real) and math.isclose(got, wanted, rel_tol=1e-5, abs_tol=1e-5)
    return bool(got == wanted)


def expect_form(got: Any, wanted: Any) -> None:
    """Equal values are not enough: a tensor cannot be formatted like a float, and 2.0 is no place in a list."""
    need = f"The value is right, but in place of the {type(got).__name__} {got!r} the next cells need"
    if isinstance(wanted, list | tuple):
        assert isinstance(got, list | tuple), f"{need} a list or a tuple. `.tolist()` makes one."
        for part, wanted_part in zip(got, wanted):
            expect_form(part, wanted_part)
    elif isinstance(wanted, Mapping):
        for key in wanted:
            expect_form(got[key], wanted[key])
    elif type(wanted) is int:
        assert isinstance(got, Integral), f"{need} a whole number. `int()` makes one."
    elif isinstance(wanted, float):
        assert isinstance(got, float | int), f"{need} a plain number. `float()` makes one."
    elif hasattr(wanted, "requires_grad"):  # a tensor, known without importing torch
        assert getattr(got, "dtype", None) == wanted.dtype, f"{need} a tensor of {wanted.dtype}."
