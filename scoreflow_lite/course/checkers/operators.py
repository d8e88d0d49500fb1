"""The checkers of operators and votes. None of them calls a model."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...tasks import Task
from ...workflows.operators import Steps, operators_for
from ...workflows.prompts import SOLVE, SOLVE_EXAMPLES, Ask
from .expecting import Answer, comparer

TASK = Task("exercise", "math", "What is 6 times 7?", "42")
ASKS_FOR_A_PLAN = re.compile(r"\b(plan|how|outline|strateg|approach|method|steps)", re.IGNORECASE)


def library_majority_vote(answers: Sequence[str | None]) -> str | None:
    votes = Counter(answer for answer in answers if answer is not None)
    return max(votes, key=votes.__getitem__, default=None)


def check_majority_vote(answer: Answer) -> None:
    case = comparer(answer, library_majority_vote)
    case(["7", "9", "9"], "The most frequent answer wins.")
    case(["9", "7", "7"], "The most frequent answer wins.")
    case(["3", "8", "5", "8", "1"], "The winner needs the most votes, and not more than half of them.")
    case(["9", "7", "7", "9"], "On a tie, the one that came first wins.")
    case(["7", "9", "7", "9"], "On a tie, the one that came first wins.")
    case(["5", "8", "2", "6", "3", "9", "1"], "On a tie, the one that came first wins. A set forgets the order.")
    case(["1", "6", "4", "4", "6"], "On a tie, the first of the tied answers wins.")
    case([None, None, "7"], "None means that no answer was found, so it has no vote.")
    case([None], "Without any answer, return None.")
    case([], "Without any answer, return None.")


def drive(operator: Answer, replies: list[str]) -> tuple[list[str], Any]:
    """Give an operator these replies. Returns its prompts without their examples, and what it returned."""
    steps = operator(TASK.visible())
    prompts: list[str] = []
    assert hasattr(steps, "send"), "An operator asks the executor by `reply = yield prompt`. Yours never yields."
    for reply in [None, *replies]:
        try:
            prompt = steps.send(reply)
        except StopIteration as stop:
            assert len(prompts) == len(replies), f"It should ask {len(replies)} times, and asked {len(prompts)}."
            return prompts, stop.value
        prompts.append(f"{prompt.system}\n{prompt.text}" if isinstance(prompt, Ask) else str(prompt))
    raise AssertionError(f"Given the replies {replies}, it should return, but it asked again.")


def plan_then_solve(task: Task) -> Steps:
    """makes a plan, then follows it"""
    rule = "Say in one sentence how to solve the problem. Do not solve it."
    example = ("How many eggs are in 3 dozen?", "Multiply the eggs in one dozen by 3.")
    plan = yield Ask(task.problem, rule, (example,), stop=("\n",))
    text = f"{task.problem}\nPlan: {plan.strip()}\nThink step by step."
    reply: str = yield Ask(text, SOLVE, SOLVE_EXAMPLES.get(task.family, ()))
    return reply


library_plan_then_solve = plan_then_solve  # a workflow calls an operator by the function's own name


def check_plan_then_solve(answer: Answer) -> None:
    prompts, result = drive(answer, ["Multiply the two.", "Six sevens.\nAnswer: 42"])
    assert all(TASK.problem in p for p in prompts), f"The executor has no memory: put the problem in both of {prompts}."
    assert ASKS_FOR_A_PLAN.search(prompts[0]), f"Ask for a 'plan', or 'how', first. {prompts[0]!r} gets an answer."
    assert "Multiply the two." in prompts[1], f"The second prompt should hold the plan. It was {prompts[1]!r}."
    assert result == "Six sevens.\nAnswer: 42", f"It should return the second reply, and returned {result!r}."
    assert answer.__doc__, "Keep the docstring, since it is what the generator reads about the operator."
    assert "plan_then_solve" in operators_for("math", extra=[answer]), "Keep the name, since workflows call it by that."
