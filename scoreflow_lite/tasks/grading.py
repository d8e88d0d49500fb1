"""Grading a reply by rule. No model is ever asked."""

import re
from collections.abc import Callable
from dataclasses import replace

from ..errors import ScoreFlowError
from ..sandbox import run_program
from .answers import find_answer, is_body, metric_of, without_thoughts
from .numbers import numbers_in, same_number
from .overlap import drop_f1, f1, hotpotqa_f1
from .symbolic import same_math
from .task import Task

COMPARISONS: dict[str, Callable[[str, str], float]] = {
    "number": same_number,
    "math": same_math,
    "f1": f1,
    "drop": drop_f1,
    "hotpotqa": hotpotqa_f1,
}
TEST_SECONDS = 15.0  # the slowest reference solution of MBPP takes about 4
# The solution runs as an imported module would, so a demonstration under `if __name__ == "__main__"` is skipped.
AS_MODULE = "__name__ = 'solution'; __import__('sys').modules[__name__] = __import__('__main__')"


def grade(task: Task, output: str) -> float:
    """Find the final answer in `output`, and score it from 0 to 1 by the task's metric."""
    metric = metric_of(task)
    if metric != "code" and metric not in COMPARISONS:
        raise ScoreFlowError(f"Task {task.id} has the metric '{metric}'. Use {', '.join(COMPARISONS)} or code.")
    answer = find_answer(replace(task, metric=metric), output) or last_resort(
        without_thoughts(output), metric, task.problem
    )
    if not answer.strip():
        return 0.0
    if metric == "code":
        if not task.hidden_tests.strip():
            raise ScoreFlowError(f"Task {task.id} asks for code, but has no tests to grade it by.")
        return float(run_tests(task, answer, task.hidden_tests) is None)
    return max(float(COMPARISONS[metric](answer, reference)) for reference in (task.answer, *task.alternatives))


def last_resort(text: str, metric: str, problem: str) -> str:
    """What is graded when a reply states no answer: its concluding number, or all of it."""
    prose = sum(word.isalpha() and len(word) > 1 for word in text.split()) > 1
    if metric == "number" or (metric == "math" and prose):
        return concluding_number(text, problem)
    return text.strip()


def concluding_number(text: str, problem: str) -> str:
    """The last number, but in "so she earns 120 in 2 weeks" not a 2 that only repeats the problem."""
    given = set(numbers_in(problem))
    for clause in reversed(re.split(r"\n|[.!?] |=", text)):
        if numbers := numbers_in(clause):
            return ([number for number in numbers if number not in given] or numbers)[-1]
    return ""


def run_tests(task: Task, code: str, tests: str) -> str | None:
    """Run the task's setup, `code` and `tests` in the sandbox. Return why they failed, or None."""
    parts = [f"{task.setup.rstrip()}\n{code}"] if is_body(code, task) else [task.setup, code]
    # Compiled apart, so that an unfinished solution cannot swallow the tests and its line numbers are its own.
    lines = [AS_MODULE, *(f"exec({part!r})" for part in parts), tests]
    return run_program("\n".join(lines), TEST_SECONDS).error
