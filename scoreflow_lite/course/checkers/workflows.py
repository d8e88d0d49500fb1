"""The checkers of lessons 00 to 02, and 13: workflows and operators. None of them calls a model."""

# A workflow finds its operators defined in the sandbox.
# ruff: noqa: F821
# mypy: disable-error-code="name-defined"
import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ...tasks import Task
from ...tasks.starter import starter_tasks
from ...workflows.interpreter import Interpreter, Paused, WorkflowError, open_pool
from ...workflows.operators import OPERATORS, Steps, operators_for
from ...workflows.prompts import SOLVE, SOLVE_EXAMPLES, Ask
from ...workflows.quality import faults
from ...workflows.runner import BUILT_IN, Step, begin_step
from ..sources import as_workflow
from .expecting import Answer, comparer, expect

PROGRAM = "```python\nprint(6 * 7)\n```\nAnswer: 42"
TASK = Task("exercise", "math", "What is 6 times 7?", "42")
ASKS_FOR_A_PLAN = re.compile(r"\b(plan|how|outline|strateg|approach|method|steps)", re.IGNORECASE)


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
            state = interpreter.start(source, TASK.problem, seed="")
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
    expect_workflow(answer, [PROGRAM, "Answer: 42", True], opening, "Two answers that agree need no third.")
    results, hint = [*drafts[:2], False, drafts[2], "the choice of `best`"], "If they differ, draw a third."
    _, _, compared, _, [offered] = expect_workflow(answer, results, [*opening, "custom", "best"], hint)
    assert set(compared) == set(drafts[:2]), f"`agree` should get the two answers {drafts[:2]}. It got {compared}."
    assert list(offered) == drafts, f"`best` should get all three answers in order, {drafts}. It got {offered}."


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


def drive(steps: Any, replies: list[str]) -> tuple[list[str], Any]:
    """Give a started operator these replies. Returns its prompts without their examples, and what it returned."""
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
    prompts, result = drive(answer(TASK.visible()), ["Multiply the two.", "Six sevens.\nAnswer: 42"])
    assert all(TASK.problem in p for p in prompts), f"The executor has no memory: put the problem in both of {prompts}."
    assert ASKS_FOR_A_PLAN.search(prompts[0]), f"Ask for a 'plan', or 'how', first. {prompts[0]!r} gets an answer."
    assert "Multiply the two." in prompts[1], f"The second prompt should hold the plan. It was {prompts[1]!r}."
    assert result == "Six sevens.\nAnswer: 42", f"It should return the second reply, and returned {result!r}."
    assert answer.__doc__, "Keep the docstring, since it is what the generator reads about the operator."
    assert "plan_then_solve" in operators_for("math", extra=[answer]), "Keep the name, since workflows call it by that."


def library_challenger() -> str:
    if "assert" in problem:
        return test(code_generate("Keep it short."))
    advice = "Think step by step." if re.search(r"\d", problem) else "Give only the answer."
    return programmer() if re.search(r'\d{3}|"', problem) else custom(advice)


def check_challenger(answer: Answer) -> None:
    if "raise NotImplementedError" in (source := as_workflow(answer)):
        raise NotImplementedError
    for fault in faults([(source, task.problem) for task in starter_tasks()[:8]], OPERATORS):
        assert not fault, f"It must meet the quality condition, as the writer's workflows do, but {fault}."


def library_reworded(workflow: str, instruction: str) -> str:
    return re.sub(r'custom\(".*?"\)', lambda _: f'custom("{instruction}")', workflow)


def check_reworded(answer: Answer) -> None:
    case = comparer(answer, library_reworded)
    case('answer = custom("Add up, then check.")', "Be brief.", "Keep the call and its quotes.")
    case('best([custom("Add."), custom("Count.")])', "Be brief.", "Change each call, and nothing between two of them.")
    case('answer = code_generate("Add.")', "Be brief.", "Only `custom` gets the new instruction.")
