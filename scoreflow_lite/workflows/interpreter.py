"""Workflow code runs in Monty, an interpreter without files, environment or network.

A workflow pauses at each operator call. Its state is then saved as bytes, so one worker process serves any number of
workflows, and their calls can be answered together.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pydantic_monty as monty

from ..grading.code import statements

LIMITS: monty.ResourceLimits = {"max_turn_duration_secs": 1.0, "max_memory": 64 * 2**20, "max_recursion_depth": 100}
MOST_PRINTED = 10_000


class WorkflowError(Exception):
    """The workflow itself went wrong. It scores 0, and the run goes on."""


@dataclass(frozen=True)
class Paused:
    """A workflow that waits for an operator."""

    operator: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    offset: int  # of the call in the source, in bytes
    state: bytes
    seed: str  # `random` takes it at its first use, which may come after this pause


@dataclass(frozen=True)
class Interpreter:
    pool: monty.Monty
    operators: Mapping[str, Any]

    def start(self, source: str, problem: str, seed: str) -> Paused | monty.MontyComplete:
        code, inputs = definitions(source) + "\n\nworkflow()", {"problem": problem}
        return self.advance(lambda session, out: session.feed_start(code, inputs=inputs, print_callback=out), seed)

    def resume(self, paused: Paused, result: str | bool) -> Paused | monty.MontyComplete:
        def go_on(session: Any, out: Any) -> Any:
            return session.load_snapshot(paused.state, print_callback=out).resume({"return_value": result})

        return self.advance(go_on, paused.seed)

    def advance(self, begin: Callable[[Any, Any], Any], seed: str) -> Paused | monty.MontyComplete:
        policy: monty.OSPolicy = {"sleep": "call_host", "datetime": "call_host", "random_start": {"seed": seed}}
        try:
            with self.pool.checkout(limits=LIMITS, os_policy=policy) as session:
                return self.classify(begin(session, monty.CollectString(MOST_PRINTED)), seed)
        except monty.MontyCrashedError:
            raise WorkflowError("the workflow passed its limit on time or memory") from None
        except (monty.MontyError, UnicodeError) as error:
            raise WorkflowError(reason(error)) from None

    def classify(self, event: Any, seed: str) -> Paused | monty.MontyComplete:
        while isinstance(event, monty.NameLookupSnapshot):
            if event.variable_name not in self.operators:
                raise WorkflowError(f"NameError: name '{event.variable_name}' is not defined")
            event = event.resume(value=handle(event.variable_name))
        if isinstance(event, monty.MontyComplete):
            return event
        if not isinstance(event, monty.FunctionSnapshot):
            raise WorkflowError("a workflow cannot wait for futures")
        if event.is_os_function:
            raise WorkflowError(f"a workflow cannot use {event.function_name}")
        if event.function_name not in self.operators:
            raise WorkflowError(f"NameError: '{event.function_name}' is not one of {', '.join(self.operators)}")
        return Paused(event.function_name, event.args, event.kwargs, event.position.start, event.dump(), seed)


def handle(operator: str) -> Callable[[], None]:
    """An operator as a value, as in `for solve in (custom, programmer)`. Monty keeps only the function's name."""

    def function() -> None: ...

    function.__name__ = operator
    return function


@lru_cache(maxsize=1024)
def definitions(source: str) -> str:
    """The source up to its own call of `workflow()`, which people and models add and which would run it twice."""
    for statement in statements(source):
        calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
        if not isinstance(statement, ast.FunctionDef) and any(getattr(f, "id", "") == "workflow" for f in calls):
            return "\n".join(source.split("\n")[: statement.lineno - 1])
    return source


def reason(error: Exception) -> str:
    """Monty's messages about its limits hold measurements, which differ between runs."""
    inner = error.exception() if isinstance(error, monty.MontyError) else error
    if isinstance(inner, TimeoutError):
        return "TimeoutError: the workflow computed for too long"
    if isinstance(inner, MemoryError):
        printing = str(inner).endswith(f"> {MOST_PRINTED} bytes")
        return "the workflow printed too much" if printing else "MemoryError: the workflow used too much memory"
    return f"{type(inner).__name__}: {inner}"[:300]


def open_pool() -> monty.Monty:
    return monty.Monty(max_processes=1, request_timeout=30, execution_clock="cpu")
