"""The checkers of lessons 00 to 04, and 12. None of them calls a model."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from types import FunctionType
from typing import Any

from ...tasks import Task
from ...workflows.operators import OPERATORS
from ...workflows.prompts import Ask

Answer = Callable[..., Any]
TASK = Task("exercise", "math", "What is 6 times 7?", "42")


def expect(answer: Answer, arguments: Sequence[Any], wanted: Any, hint: str) -> None:
    given = ", ".join(map(repr, arguments))
    got = answer(*arguments)
    assert same(got, wanted), f"For ({given}) it should give {wanted!r}, and gave {got!r}. {hint}"


def same(got: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return isinstance(got, list | tuple) and len(got) == len(wanted) and all(map(same, got, wanted))
    if isinstance(wanted, int | float):
        return isinstance(got, Real) and math.isclose(got, wanted, abs_tol=1e-6)
    return bool(got == wanted)


def check_best_fixed_score(answer: Answer) -> None:
    expect(answer, [[[1, 0], [0, 1], [0, 1], [0, 1]]], 0.75, "Average each column, then take the largest.")
    expect(answer, [[[0.2, 0.9, 0.4]]], 0.9, "A row is a task, and a column is a workflow.")


def check_best_per_task_score(answer: Answer) -> None:
    expect(answer, [[[1, 0], [0, 1], [0, 0], [0, 1]]], 0.75, "Take each row's largest, then average.")
    expect(answer, [[[0.2, 0.9, 0.4]]], 0.9, "A row is a task, and a column is a workflow.")


def expect_workflow(workflow: Answer, results: list[str], wanted: list[str], output: str) -> list[list[Any]]:
    """Run a workflow whose operators return `results` in turn. Returns the arguments of each call."""
    called, arguments = [], []
    case = f"When the operators return {results}, the workflow should"

    def operator(name: str) -> Answer:
        def call(*args: Any, **kwargs: Any) -> str:
            called.append(name)
            arguments.append([*args, *kwargs.values()])
            assert len(called) <= len(results), f"{case} stop after {wanted}, but went on to call {name}."
            return results[len(called) - 1]

        return call

    got = FunctionType(workflow.__code__, {"problem": TASK.problem} | {name: operator(name) for name in OPERATORS})()
    assert called == wanted, f"{case} call {wanted}. It called {called}."
    assert got == output, f"{case} return {output!r}. It returned {got!r}."
    return arguments


def check_program_or_reason(answer: Answer) -> None:
    expect_workflow(answer, ["Answer: 42"], ["programmer"], "Answer: 42")
    expect_workflow(answer, ["Error: it printed nothing", "Answer: 41"], ["programmer", "custom"], "Answer: 41")


def check_review_until_stable(answer: Answer) -> None:
    expect_workflow(answer, ["a", "a"], ["custom", "review"], "a")
    expect_workflow(answer, ["a", "b", "b"], ["custom", "review", "review"], "b")
    given = expect_workflow(answer, ["a", "b", "c", "d"], ["custom", "review", "review", "review"], "d")[1:]
    assert given == [["a"], ["b"], ["c"]], f"Each review should get the newest answer: a, b, c. They got {given}."


def check_majority_vote(answer: Answer) -> None:
    expect(answer, [["7", "9", "9"]], "9", "The most frequent answer wins.")
    expect(answer, [["9", "7", "7", "9"]], "9", "On a tie, the one that came first wins.")
    expect(answer, [[None, None, "7"]], "7", "None means that no answer was found, so it has no vote.")
    expect(answer, [[None]], None, "Without any answer, return None.")


def drive(operator: Answer, replies: list[str]) -> tuple[list[str], Any]:
    """Give an operator these replies. Returns its prompts, and what it returned."""
    steps = operator(TASK.visible())
    prompts: list[str] = []
    assert hasattr(steps, "send"), "An operator asks the executor by `reply = yield prompt`. Yours never yields."
    for reply in [None, *replies]:
        try:
            prompt = steps.send(reply)
        except StopIteration as stop:
            assert len(prompts) == len(replies), (
                f"Given {replies}, it should ask {len(replies)} times, not {len(prompts)}."
            )
            return prompts, stop.value
        prompts.append(prompt.text if isinstance(prompt, Ask) else str(prompt))
    raise AssertionError(f"Given the replies {replies}, it should return, but it asked again.")


def check_plan_then_solve(answer: Answer) -> None:
    prompts, result = drive(answer, ["Multiply the two.", "Answer: 42"])
    assert all(TASK.problem in p for p in prompts), f"The executor has no memory: put the problem in both of {prompts}."
    assert "Multiply the two." in prompts[1], f"The second prompt should hold the plan. It was {prompts[1]!r}."
    assert result == "Answer: 42", f"It should return the second reply, and returned {result!r}."


def check_nucleus(answer: Answer) -> None:
    expect(answer, [[0.6, 0.3, 0.1], 0.8], [2 / 3, 1 / 3, 0], "Keep the token that crosses top_p, then rescale.")
    expect(answer, [[0.1, 0.6, 0.3], 0.8], [0, 2 / 3, 1 / 3], "The list is not sorted, and must keep its order.")
    expect(answer, [[0.25, 0.75], 0.1], [0, 1], "The likeliest token always stays.")
    expect(answer, [[0.25, 0.75], 1.0], [0.25, 0.75], "At top_p = 1 nothing changes.")


def check_count_distinct(answer: Answer) -> None:
    one = 'def workflow():\n    return custom("Go.")'
    expect(answer, [[one, one.replace("Go", "Stop"), one]], 2, "Another instruction is another workflow.")
    copies = [one, one.replace('"', "'"), f"{one}  # short", one.replace("    ", "  ")]
    expect(answer, [copies], 1, "Quotes, comments and layout do not count: compare the syntax trees.")
    expect(answer, [[]], 0, "An empty list holds none.")


def check_word_f1(answer: Answer) -> None:
    expect(answer, ["in Lima", "Lima"], 2 / 3, "Precision is 1/2 and recall is 1.")
    expect(answer, ["lima", "Lima"], 1, "Compare in lower case.")
    expect(answer, ["Oslo", "Lima"], 0, "With no shared word, F1 is 0.")
    expect(answer, ["Lima Lima Lima", "Lima"], 0.5, "A word is shared only as often as both texts hold it.")
    expect(answer, ["", "Lima"], 0, "An empty answer scores 0.")


def check_runs_needed(answer: Answer) -> None:
    expect(answer, [0.5, 0.125], 16, "Solve sqrt(p * (1 - p) / n) <= error for n.")
    expect(answer, [0.7, 0.2], 6, "Round up: 5.25 runs means 6.")
    expect(answer, [1.0, 0.1], 1, "Even a sure thing has to run once.")


def check_priced_score(answer: Answer) -> None:
    expect(answer, [1.0, 500, 0.2], 0.9, "The price is per 1,000 tokens.")
    expect(answer, [0.5, 500, 0.0], 0.5, "Free tokens change nothing.")
    expect(answer, [0.1, 2000, 0.2], 0, "Score-DPO needs scores in [0, 1].")


def check_partial_credit(answer: Answer) -> None:
    cases = [
        (200, 200, 1, "An exact answer earns 1."),
        (150, 200, 0.75, "It is a quarter too low."),
        (250, 200, 0.75, "Too high costs as much as too low."),
        (900, 200, 0, "A grade is never negative."),
        (-150, -200, 0.75, "Divide by the size of the right answer, without its sign."),
        (0, 0, 1, "Where the right answer is 0, only 0 earns anything."),
        (3, 0, 0, "Where the right answer is 0, only 0 earns anything."),
    ]
    for value, right, wanted, hint in cases:
        expect(answer, [value, right], wanted, hint)


def check_insist(answer: Answer) -> None:
    for replies in (["Answer: 42"], ["Let me see.", "Answer: 42"], ["Hm.", "Well.", "I give up."]):
        prompts, result = drive(answer, replies)
        assert all(TASK.problem in p for p in prompts), f"Every prompt should hold the problem. They were {prompts}."
        assert result == replies[-1], f"Given {replies}, it should return the last, and returned {result!r}."
