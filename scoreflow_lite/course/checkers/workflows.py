"""The checkers of lessons 00 and 01. None of them calls a model."""

# A workflow finds its operators defined in the sandbox.
# ruff: noqa: F821
# mypy: disable-error-code="name-defined"
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ...workflows.interpreter import Interpreter, Paused, WorkflowError, open_pool
from ...workflows.operators import OPERATORS
from ...workflows.runner import BUILT_IN, Step, begin_step
from ..sources import as_workflow
from .expecting import Answer, expect

PROGRAM = "```python\nprint(6 * 7)\n```\nAnswer: 42"


def library_best_fixed_score(scores: Sequence[Sequence[float]]) -> float:
    return max(fmean(column) for column in zip(*scores))


def check_best_fixed_score(answer: Answer) -> None:
    expect(answer, [[[1, 0], [0, 1], [0, 1], [0, 1]]], 0.75, "Average each column, then take the largest.")
    expect(answer, [[[0.2, 0.9, 0.4]]], 0.9, "A row is a task, and a column is a workflow.")
    expect(answer, [[[0.5, 1, 0], [0.5, 0, 0], [1, 0, 1]]], 2 / 3, "Any column can be the best, the first too.")
    expect(answer, [[[1, 0, 0.5], [0, 0, 0.75]]], 0.625, "The best column need not hold the best single score.")


def library_best_per_task_score(scores: Sequence[Sequence[float]]) -> float:
    return fmean(max(row) for row in scores)


def check_best_per_task_score(answer: Answer) -> None:
    expect(answer, [[[1, 0], [0, 1], [0, 0], [0, 1]]], 0.75, "Take each row's largest, then average.")
    expect(answer, [[[0.2, 0.9, 0.4]]], 0.9, "A row is a task, and a column is a workflow.")
    expect(answer, [[[1, 1, 0], [0, 0.25, 0.5]]], 0.75, "A task counts once, with its best score.")


def expect_workflow(workflow: Answer, results: list[Any], wanted: list[str], hint: str) -> list[list[Any]]:
    """Run a workflow in the sandbox, on operators that return `results` in turn. Returns each call's arguments.

    It must call the `wanted` operators, and return the last result. If that is `agree`'s True, either draft will do.
    """
    source, operators = as_workflow(workflow), OPERATORS | BUILT_IN
    case = f"{hint}\nWhen the operators return {results}, the workflow should"
    steps: list[Step] = []
    try:
        with open_pool() as pool:
            interpreter = Interpreter(pool, operators)
            state = interpreter.start(source, "What is 6 times 7?", seed="")
            while isinstance(state, Paused):
                steps.append(begin_step(state, source, operators, len(steps)))
                if len(steps) > len(wanted) or steps[-1].operator != wanted[len(steps) - 1]:
                    break
                state = interpreter.resume(state, results[len(steps) - 1])
    except WorkflowError as error:
        if str(error).partition(":")[0] == "NotImplementedError" and "NotImplementedError" in source:
            raise NotImplementedError from None
        raise AssertionError(f"A workflow runs in the sandbox, which has only a part of Python.\n{error}") from None
    called = [step.operator for step in steps]
    assert called == wanted and not isinstance(state, Paused), f"{case} call {wanted}. It called {called}."
    right = results[:-1] if results[-1] is True else results[-1:]
    assert state.output in right, f"{case} return {right[0]!r}. It returned {state.output!r}."
    return [list(step.arguments.values()) for step in steps]


def library_program_or_reason() -> str:
    answer = programmer()
    if answer.startswith("Error"):
        answer = custom("Think step by step.")
    return answer


def check_program_or_reason(answer: Answer) -> None:
    careful = PROGRAM.replace("print(6 * 7)", "try:\n    print(6 * 7)\nexcept ValueError:\n    print('Error: no')")
    expect_workflow(answer, [PROGRAM], ["programmer"], "A program that worked needs no second opinion.")
    expect_workflow(answer, [careful], ["programmer"], "A good program may mention an error: look at the start only.")
    for error in ("Error: it printed nothing", "Error: SyntaxError in the line 'Answer: 42'"):
        expect_workflow(answer, [error, "Answer: 41"], ["programmer", "custom"], "A failure starts with 'Error'.")


def library_second_opinion() -> str:
    answer = programmer()
    other = custom("Think step by step.")
    if not agree(answer, other):
        answer = best([answer, other, custom("Think step by step.")])
    return answer


def check_second_opinion(answer: Answer) -> None:
    drafts, opening = [PROGRAM, "Answer: 41", "Answer: 43"], ["programmer", "custom", "agree"]
    expect_workflow(answer, [PROGRAM, "Answer: 42", True], opening, "Two drafts that agree need no third.")
    results, hint = [*drafts[:2], False, drafts[2], "the choice of `best`"], "If they differ, draw a third."
    _, _, compared, _, [offered] = expect_workflow(answer, results, [*opening, "custom", "best"], hint)
    assert set(compared) == set(drafts[:2]), f"`agree` should get the two drafts {drafts[:2]}. It got {compared}."
    assert list(offered) == drafts, f"`best` should get all three drafts in order, {drafts}. It got {offered}."
