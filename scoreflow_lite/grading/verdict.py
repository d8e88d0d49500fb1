"""Grading a reply by rule. No model is ever asked."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..errors import ScoreFlowError
from ..sandbox import run_program
from ..settings import METRICS
from ..tasks import Task
from .answers import last_sentence, metric_of, read_answer, read_statement
from .code import is_body, runnable
from .numbers import NUMBER, numbers_in
from .overlap import drop_f1, hotpotqa_f1
from .phrases import same_answer, same_prose
from .quantities import in_asked_scale, in_digits, is_formula, known_unit, same_quantity, unit_after
from .statement import NOTHING, Reading
from .symbolic import same_math
from .thinking import without_thinking

OVERLAPS: dict[str, Callable[[str, str], float]] = {"f1": same_prose, "drop": drop_f1, "hotpotqa": hotpotqa_f1}
LEAD_IN = re.compile(r"^(?:The|Its) (?:[a-z]+ )+?(?:is|are) (?!not )")  # as in "The line is y = 2x + 1"
TEST_SECONDS = 15.0  # the slowest reference solution of MBPP takes about 4
# The solution runs as an imported module would, so a demonstration under `if __name__ == "__main__"` is skipped.
AS_MODULE = "__name__ = 'solution'; __import__('sys').modules[__name__] = __import__('__main__')"


@dataclass(frozen=True)
class Verdict:
    score: float
    found: str | None  # the answer as it was read
    reason: str


def grade(task: Task, output: str) -> float:
    """Find the final answer in `output`, and score it from 0 to 1 by the task's metric."""
    return judge(task, output).score


def judge(task: Task, output: str) -> Verdict:
    """The grade, with what was read and why it earns that."""
    metric = metric_of(task)
    if metric not in METRICS:
        raise ScoreFlowError(f"Task {task.id} has the metric '{metric}'. Use {', '.join(METRICS)}.")
    if metric in ("choice", "label") and not task.options:
        raise ScoreFlowError(f"Task {task.id} has the metric {metric}, but no `options` to choose from.")
    task = replace(task, metric=metric)
    reading = graded_answer(task, output)
    if reading.answer is None:
        return Verdict(0.0, None, f"No credit: {reading.refusal or 'it states no answer'}.")
    if metric == "code":
        if not task.hidden_tests.strip():
            raise ScoreFlowError(f"Task {task.id} asks for code, but has no tests to grade it by.")
        failure = run_tests(task, reading.answer, task.hidden_tests)
        return Verdict(
            float(not failure), reading.answer, f"A test failed: {failure}" if failure else "The tests pass."
        )
    score = max(float(compare(task, reading, reference)) for reference in (task.answer, *task.alternatives))
    outcome = {0.0: "differs from", 1.0: "matches"}.get(score, "shares some words with")
    found = f"{reading.answer} {reading.unit}".strip()
    return Verdict(score, found, f"By the metric {metric}, it {outcome} the expected answer.")


def final_answer(task: Task, output: str) -> Reading:
    """The answer to hand to a user, with its unit, or else the reason why there is none. Nothing is guessed."""
    text = without_thinking(output).strip()
    if not task.metric and task.family != "code":  # "There are 408 pens" is a number, and "x + 1" is not
        task = replace(task, metric="number" if task.family == "math" and is_wordy(text) else "f1")
    reading = read_answer(task, text)
    if not reading and (task.metric == "f1" or (task.metric != "code" and last_sentence(text) == text)):
        reading = read_statement(text, task, task.metric)
    if reading.answer is None:
        wanted = "none of the options" if task.options else "no answer"
        return Reading(refusal=reading.refusal or f"it states {wanted}")
    is_counted = reading.unit in task.problem and not known_unit(reading.unit)  # as in "408 pens"
    return Reading(
        f"{reading.answer} {reading.unit}".replace(" %", "%") if reading.unit and not is_counted else reading.answer
    )


def is_wordy(text: str) -> bool:
    return len(re.findall(r"(?<!\S)[a-zA-Z]{2,}\b", last_sentence(text).rpartition(":")[2])) > 1


def graded_answer(task: Task, output: str) -> Reading:
    return read_answer(task, output) or last_resort(without_thinking(output), task.metric, task.problem)


def compare(task: Task, found: Reading, reference: str) -> float:
    answer = found.answer or ""
    if task.metric == "number":
        return same_quantity(found, reference)
    if task.metric == "math":
        return same_math(LEAD_IN.sub("", answer), reference)
    if task.metric == "exact":
        return same_answer(answer, reference, task.problem)
    if task.metric in ("choice", "label"):
        return answer == read_statement(reference, task, task.metric).answer
    return OVERLAPS[task.metric](answer, reference)


def last_resort(text: str, metric: str, problem: str) -> Reading:
    """What is graded when a reply states no answer: its concluding number, its last sentence, or all of it."""
    prose = sum(word.isalpha() and len(word) > 1 for word in text.split()) > 1
    if metric == "number" or (metric == "math" and prose):
        return concluding_number(text, problem)
    if metric in ("choice", "label"):
        return NOTHING
    return Reading((last_sentence(text) if metric == "exact" else text.strip()) or None)


def concluding_number(text: str, problem: str) -> Reading:
    """The last number, but in "so she earns 120 in 2 weeks" not a 2 that only repeats the problem."""
    given = set(numbers_in(problem))
    for clause in reversed(re.split(r"\n|[.!?] |=", text[-5000:])):
        if re.search(r"\d", clause):
            clause = in_digits(in_asked_scale(clause, problem)).replace("^2", "²").replace("^3", "³")
            numbers = list(NUMBER.finditer(clause))
            if last := ([number for number in numbers if number[0] not in given] or numbers)[-1:]:
                if is_formula(clause, last[0]):
                    return Reading(refusal="it ends on a formula, not a number")
                return Reading(last[0][0], unit=unit_after(clause[last[0].end() :])[0])
    return NOTHING


def run_tests(task: Task, code: str, tests: str) -> str | None:
    """Run the task's setup, `code` and `tests` in the sandbox. Return why they failed, or None."""
    parts = [f"{task.setup.rstrip()}\n{code}"] if is_body(code, task) else [runnable(task.setup), code]
    # Compiled apart, so that an unfinished solution cannot swallow the tests and its line numbers are its own.
    lines = [AS_MODULE, *(f"exec({part!r})" for part in parts), tests]
    return run_program("\n".join(lines), TEST_SECONDS).error
