"""A reply's grade, and the answer that a solver hands on."""

import re
from dataclasses import dataclass, replace

from ..errors import ScoreFlowError
from ..settings import METRICS
from ..tasks import Task
from .answers import PROGRAM_ERROR, read_answer, read_statement
from .code import run_tests
from .metrics import metric_of
from .numbers import concluding_number, numbers_in, same_quantity, with_unit
from .overlap import drop_f1, f1, hotpotqa_f1
from .phrases import same_answer, takes_back
from .statement import GIVES_UP, NOTHING, Reading, sentences
from .symbolic import same_math
from .thinking import without_thinking

LEAD_IN = re.compile(r"^(?:The|Its) (?:[a-z]+ )+?(?:is|are) (?!not )")  # as in "The line is y = 2x + 1"
STATED = re.compile(r"(?im)(?:\A|^[#* ]{0,8}(?:the )?(?:final )?answer\**(?::| is:?))[\s*]{0,20}\Z")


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
    task, text = replace(task, metric=metric_of(task)), without_thinking(output)
    if task.metric not in METRICS:
        raise ScoreFlowError(f"Task {task.id} has the metric '{task.metric}'. Use {', '.join(METRICS)}.")
    if task.metric in ("choice", "label") and not task.options:
        raise ScoreFlowError(f"Task {task.id} has the metric {task.metric}, but no `options` to choose from.")
    references = (task.answer, *task.alternatives)
    if task.metric in ("f1", "exact") and (said := [each for each in references if is_stated(each, text)]):
        return Verdict(1.0, said[0], "It is the expected answer, word for word.")
    reading = read_answer(task, output) or last_resort(text, task)
    if reading.answer is None:
        return Verdict(0.0, None, f"No credit: {reading.refusal or 'it states no answer'}.")
    if task.metric == "code":
        if not task.hidden_tests.strip():
            raise ScoreFlowError(f"Task {task.id} asks for code, but has no tests to grade it by.")
        failure = run_tests(task, reading.answer, task.hidden_tests)
        reason = f"A test failed: {failure}" if failure else "The tests pass."
        return Verdict(float(not failure), reading.answer, reason)
    score = max(float(compare(task, reading, reference)) for reference in references)
    outcome = {0.0: "differs from", 1.0: "matches"}.get(score, "shares some words with")
    found = f"{reading.answer} {reading.unit}".strip()
    return Verdict(score, found, f"By the metric {task.metric}, it {outcome} the expected answer.")


def is_stated(reference: str, text: str) -> bool:
    """A user's answer can be any text, even one that reads as an error or as a second claim."""
    before, found, after = text.rpartition(without_thinking(reference).strip() or "\0")
    return bool(found and not after.strip("*. ") and STATED.search(before))


def compare(task: Task, found: Reading, reference: str) -> float:
    answer = found.answer or ""
    if task.metric == "number":
        return same_quantity(found, reference)
    if task.metric == "math":
        return same_math(LEAD_IN.sub("", answer), reference)
    if task.metric == "exact":
        return same_answer(answer, reference, task.problem)
    if task.metric in ("choice", "label"):
        return answer == read_statement(reference, task).answer
    if task.metric == "f1":
        return 0.0 if takes_back(answer, reference) else f1(answer, reference)
    return (drop_f1 if task.metric == "drop" else hotpotqa_f1)(answer, reference)


def last_resort(text: str, task: Task) -> Reading:
    """What is graded when a reply states no answer: its concluding number, its last sentence, or all of it."""
    if task.metric == "number" or (task.metric == "math" and is_wordy(text)):
        return concluding_number(text, task.problem)
    if task.metric in ("choice", "label"):
        return NOTHING
    return Reading((sentences(text)[-1] if task.metric == "exact" else text.strip()) or None)


def is_wordy(text: str) -> bool:
    return sum(word.isalpha() and len(word) > 1 for word in text.split()) > 1


def final_answer(task: Task, output: str) -> Reading:
    """The answer to hand to a user, with its unit, or else the reason why there is none. Nothing is guessed."""
    text = without_thinking(output).strip()
    if re.search(r"(?m)\A# Error: |^Traceback \(most recent", text):  # the first is how `test` gives up
        return PROGRAM_ERROR
    given = numbers_in(task.problem)
    if not task.metric and task.family != "code":  # "There are 408 pens" gives a number; "Brazil won in 1994" does not
        stated = read_answer(replace(task, metric="f1"), text).answer or text
        counts = task.family == "math" and (set(numbers_in(stated)) - set(given) or GIVES_UP.match(stated))
        task = replace(task, metric="f1" if not counts else "number" if is_wordy(stated) else "math")
    reading = read_answer(task, text)
    if not reading and (task.metric == "f1" or (task.metric and task.metric != "code" and sentences(text) == [text])):
        reading = read_statement(text, task)
    if reading.answer in given and re.search(rf"\A[^\d]* the {reading.answer} \D*\Z", text):  # "the 2 pens" is a given
        reading = NOTHING
    if reading.answer is None:
        return Reading(refusal=reading.refusal or f"it states {'none of the options' if task.options else 'no answer'}")
    return Reading(with_unit(reading, text, task.problem) if task.metric == "number" else reading.answer)
