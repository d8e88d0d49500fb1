"""Workflow code runs in Monty, an interpreter without files, environment or network.

A workflow pauses at each operator call. Its state is then saved as bytes, so one worker process serves any number of
workflows, and their calls can be answered together.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pydantic_monty as monty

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


@dataclass(frozen=True)
class Finished:
    output: Any


@dataclass(frozen=True)
class Interpreter:
    pool: monty.Monty
    operators: Collection[str]

    def start(self, source: str, problem: str, seed: str) -> Paused | Finished:
        code, inputs = source + "\n\nworkflow()", {"problem": problem}
        return self.advance(lambda session, out: session.feed_start(code, inputs=inputs, print_callback=out), seed)

    def resume(self, paused: Paused, result: str) -> Paused | Finished:
        def go_on(session: Any, out: Any) -> Any:
            return session.load_snapshot(paused.state, print_callback=out).resume({"return_value": result})

        return self.advance(go_on, "")

    def advance(self, begin: Callable[[Any, Any], Any], seed: str) -> Paused | Finished:
        policy: monty.OSPolicy = {"sleep": "call_host", "random_start": {"seed": seed}}
        try:
            with self.pool.checkout(limits=LIMITS, os_policy=policy) as session:
                return self.classify(begin(session, monty.CollectString(MOST_PRINTED)))
        except monty.MontyCrashedError:
            raise WorkflowError("the workflow passed its limit on time or memory") from None
        except (monty.MontyError, UnicodeError) as error:
            raise WorkflowError(reason(error)) from None

    def classify(self, event: Any) -> Paused | Finished:
        if isinstance(event, monty.MontyComplete):
            return Finished(event.output)
        if isinstance(event, monty.NameLookupSnapshot):
            if event.variable_name in self.operators:
                raise WorkflowError(f"the operator {event.variable_name} can only be called")
            raise WorkflowError(f"NameError: name '{event.variable_name}' is not defined")
        if not isinstance(event, monty.FunctionSnapshot):
            raise WorkflowError("a workflow cannot wait for futures")
        if event.is_os_function:
            raise WorkflowError(f"a workflow cannot use {event.function_name}")
        if event.function_name not in self.operators:
            raise WorkflowError(f"NameError: '{event.function_name}' is not one of {', '.join(self.operators)}")
        return Paused(event.function_name, event.args, event.kwargs, event.position.start, event.dump())


def reason(error: Exception) -> str:
    inner = error.exception() if isinstance(error, monty.MontyError) else error
    if isinstance(inner, TimeoutError):  # its own message holds a measured time, which differs between runs
        return "TimeoutError: the workflow computed for too long"
    return f"{type(inner).__name__}: {inner}"[:300]


def open_pool() -> monty.Monty:
    return monty.Monty(max_processes=1, request_timeout=30, execution_clock="cpu")
