"""The seven operators, and the answer extractor that follows every workflow.

An operator is a generator function. It gets the visible task and the workflow's arguments, yields a prompt to receive
the executor's reply, and returns text. One that calls no model may be a plain function. Its docstring is what the
generator model reads about it.
"""

import builtins
import inspect
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from string import ascii_uppercase
from typing import Any

from ..errors import ScoreFlowError
from ..grading.answers import read_answer
from ..grading.code import find_code, split_at_fences
from ..grading.metrics import PUBLISHED, wants_long_answer
from ..grading.numbers import as_number
from ..grading.options import stated_choice
from ..grading.phrases import SMALL_WORDS, takes_back, tokens
from ..settings import suggest
from ..tasks import Task
from . import prompts
from .prompts import Ask, fenced

ATTEMPTS = 3
PROGRAM_FAILED = "a program failed"
END_OF_CODE = ("\n```",)
JOINING_WORDS = {"and", "of", "the"}  # these also stand inside a name or a list


@dataclass(frozen=True)
class Program:
    """Yield this to run code in the sandbox. The `ProgramResult` comes back."""

    code: str


@dataclass(frozen=True)
class Tests:
    """Yield this to test a solution in the sandbox. The reason for a failure comes back, or None."""

    task: Task
    code: str
    tests: str


@dataclass(frozen=True)
class Note:
    """Yield this to put a remark in the trace. The run's summary counts each remark."""

    text: str


Steps = Generator[Ask | str | Program | Tests | Note, Any, str]
Operator = Callable[..., Steps | str | None]


def custom(task: Task, instruction: str = "") -> Steps:
    """solves the problem as instructed"""
    if task.family == "code":
        return (yield from code_generate(task, instruction))
    reply: str = yield Ask(f"{task.problem}\n{instruction}", prompts.SOLVE, prompts.SOLVE_EXAMPLES[task.family])
    return reply


def answer_generate(task: Task) -> Steps:
    """finds the relevant fact, then answers"""
    reply: str = yield Ask(task.problem, prompts.EVIDENCE, prompts.EVIDENCE_EXAMPLES)
    return reply


def programmer(task: Task, analysis: str = "") -> Steps:
    """writes and runs a program to get the answer"""
    text = f"{task.problem}\nNotes: {analysis}" if analysis else task.problem
    ask = first = Ask(text, prompts.PROGRAM, prompts.PROGRAM_EXAMPLES[task.family], "```python", END_OF_CODE)
    for _ in range(ATTEMPTS):
        code = code_in((yield ask))
        result = yield Program(code)
        failure = None if result.exited_normally else result.error
        if not failure and result.output.strip():
            return f"{fenced(code)}\nAnswer: {result.output.strip().splitlines()[-1][:500]}"
        error = failure or "it printed nothing"
        yield Note(PROGRAM_FAILED)
        retry = f"{text}\nThe last program failed ({error}). Write another."
        ask = replace(first, text=retry)
    return f"Error: {error}"


def review(task: Task, pre_solution: str) -> Steps:
    """checks and corrects a solution"""
    if task.family == "code":
        return (yield from code_generate(task, f"Correct this if it is wrong:\n{pre_solution}"))
    reply: str = yield Ask(
        f"{task.problem}\nProposed: {pre_solution}", prompts.REVIEW, prompts.REVIEW_EXAMPLES[task.family]
    )
    return reply


def sc_ensemble(task: Task, solutions: list[str]) -> Steps:
    """picks the most consistent solution"""
    leader, votes = commonest(task, solutions)
    if 2 * votes > len(solutions) or len(set(solutions)) == 1:
        return leader
    # A small model picks by position, so no position may belong to the same draft every time.
    shuffled = Random(repr((task.problem, solutions))).sample(solutions, len(solutions))
    letters = ascii_uppercase[: len(solutions)]
    listed = "\n".join(f"{letter}: {solution}" for letter, solution in zip(letters, shuffled, strict=True))
    text, grammar = f"{task.problem}\n{listed}\nWhich letter?", f"start: /[{letters}]/"
    reply = yield Ask(text, prompts.CHOOSE, prompts.CHOOSE_EXAMPLES, grammar=grammar)
    if not (letter := stated_choice(reply, [""] * len(letters)).answer):
        yield Note("sc_ensemble fell back to a vote")
    return shuffled[letters.index(letter)] if letter else leader


def commonest(task: Task, solutions: list[str]) -> tuple[str, int]:
    """The first solution with the commonest answer, and how many share it. 12 and $12.00 are one answer."""
    ballots: dict[object, list[str]] = {}
    for solution in solutions:
        if (answer := read_answer(task, solution).answer) is not None:
            number = as_number(answer)
            spelling = answer if task.family == "code" else tuple(tokens(answer))
            ballots.setdefault(spelling if number is None else number, []).append(solution)
    agreeing = max(ballots.values(), key=len, default=[])
    return (agreeing or solutions)[0], len(agreeing)


def code_generate(task: Task, instruction: str = "") -> Steps:
    """writes a Python function as instructed"""
    reply = yield Ask(f"{task.problem}\n{instruction}", prompts.WRITE, prompts.WRITE_EXAMPLES, "```python", END_OF_CODE)
    if reply.startswith("```") and len(split_at_fences(reply)) <= 3:  # one block, as asked
        return fenced(code_in(reply))
    return fenced(find_code(reply, task) or code_in(reply))


def test(task: Task, solution: str) -> Steps:
    """runs the public tests and repairs the code"""
    if not task.public_tests:
        yield Note("nothing was tested")
        return f"# Nothing was tested: this task has no public tests.\n{solution}"
    for attempt in range(1, ATTEMPTS + 1):
        code = code_in(solution)
        failure = yield Tests(task, code, "\n".join(task.public_tests))
        if failure is None:
            return solution
        if attempt < ATTEMPTS:
            solution = yield from code_generate(task, f"This failed ({failure}):\n{fenced(code)}\nWrite a correct one.")
    return f"# Error: {failure.splitlines()[0]}\n{solution}"


def code_in(text: str) -> str:
    """The first fenced block, closed or not, or else the whole text."""
    parts = split_at_fences(text)
    return parts[min(1, len(parts) - 1)].strip("\n").rstrip()


OPERATORS: dict[str, Operator] = {
    op.__name__: op for op in (custom, answer_generate, programmer, code_generate, review, test, sc_ensemble)
}
BY_FAMILY = {
    "math": ("custom", "programmer", "review", "sc_ensemble"),
    "qa": ("custom", "answer_generate", "review", "sc_ensemble"),
    "code": ("code_generate", "test", "sc_ensemble"),
}


def operators_for(family: str, names: str | None = None, extra: Sequence[Operator] = ()) -> dict[str, Operator]:
    """The named operators, or else the family's (all seven for a mixed set), and the user's own."""
    for operator in extra:
        name = getattr(operator, "__name__", repr(operator))
        described = name.isidentifier() and (operator.__doc__ or "").strip()
        if not described or parameters(operator) is None or inspect.iscoroutinefunction(operator):
            raise ScoreFlowError(f"The operator {name} must be a function of (task, ...), with a docstring.")
        if name in ("workflow", "problem", "answer") or hasattr(builtins, name):
            raise ScoreFlowError(f"'{name}' already means something in a workflow. Give the operator another name.")
    own = {operator.__name__: operator for operator in extra}
    known = OPERATORS | own
    wanted = [name.strip() for name in names.split(",")] if names else BY_FAMILY.get(family, OPERATORS)
    for name in wanted:
        if name not in known:
            raise ScoreFlowError(f"There is no operator named '{name}'.{suggest(name, list(known))}")
    return {name: known[name] for name in wanted} | own


def parameters(operator: Operator) -> list[str] | None:
    """The names that a workflow passes, which follow `task`; None if there is not even that."""
    names = list(inspect.signature(operator).parameters)
    return names[1:] if names else None


def describe(operators: Mapping[str, Operator]) -> str:
    return "\n".join(
        f"{name}({', '.join(parameters(operator) or ())}): {(operator.__doc__ or '').strip().splitlines()[0]}"
        for name, operator in operators.items()
    )


def extract(task: Task, output: str) -> Steps:
    """Text whose answer the grader can find: the output itself, or where the rules are unsure, the executor's reading.

    Several guesses or a program's error stay as they are, so that the executor cannot pick a right answer from them.
    The task's own answer only tells how long an answer is wanted, and reaches no prompt.
    """
    reading = read_answer(task, output)
    if task.family == "code" or not output.strip() or reading.refusal:
        return output
    if reading.answer and not reading.unsure and not says_more(reading.answer, task):
        return output
    source = output if reading.unsure else reading.answer or output
    text = f"{task.problem}\nSolution: {source}"
    if wants_long_answer(task):
        reply: str = yield Ask(text, prompts.EXTRACT_WHOLE, prefill="Answer:")
    else:
        reply = yield Ask(text, prompts.EXTRACT, prompts.EXTRACT_EXAMPLES[task.family], "Answer:", ("\n",))
    picked = read_answer(task, reply).answer
    is_copied = picked and set(tokens(picked)) <= set(tokens(source))  # or else it has answered by itself
    return reply if is_copied or not reading else output


def says_more(answer: str, task: Task) -> bool:
    """Whether words around a stated answer would lose it marks: a sentence, or after a long answer more paragraphs."""
    words = re.findall(r"\w+", answer.lower())
    if task.metric not in ("f1", "exact", *PUBLISHED) or len(answer.split()) <= len(task.answer.split()):
        return False
    if wants_long_answer(task) or len(words) < 3 or takes_back(answer, ""):
        return "\n\n" in answer
    # "Ivan works in Boston" and "Ivan likes blue" are sentences. "Bank of America" and "plum, pear, fig" are not.
    asked = set(re.findall(r"\w+", re.split(r"[.\n]\s*(?=\S)", task.problem.lower())[-1]))
    repeats_the_question = words[0] in asked - SMALL_WORDS and not set(words) <= asked
    return repeats_the_question or bool(set(words[1:]) & (SMALL_WORDS - JOINING_WORDS))
