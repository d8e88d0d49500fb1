"""What a task's own answer says about how it is graded."""

import re

from ..tasks import Task
from .numbers import as_quantity
from .phrases import SMALL_WORDS

SHORT = 4  # an answer of at most this many words is a short one
PUBLISHED = ("drop", "hotpotqa")  # these metrics have their own rules for lists and guesses
DIGIT_CODE = re.compile(r"0\d+")  # no one writes a number so, and in a code the zeros count
FORMULA = re.compile(r"\\(?:[dt]?frac|sqrt|pi)(?![a-z])|[\w)]\^[\w{(]|[√π]|^-?\d*[a-z] ?[-+] ?\d+[a-z]?$|^-?\d+[xyz]$")
# Algebra has no word of two letters. It holds a relation, a spaced sum or a sum in brackets, which "A+" does not.
ALGEBRA = re.compile(r"(?=.*[a-z])(?:[a-z](?![a-z])|[-+*/=<>≤≥()., \d])+")
OPERATION = re.compile(r"[\w)] ?[=<>≤≥]=? ?-?[\w(]|[\w)] [-+] [\w(]|\(\w+[-+]\w+\)")


def metric_of(task: Task) -> str:
    """The task's metric, or else the one that suits its answer."""
    if task.metric or task.family == "code":
        return task.metric or "code"
    if DIGIT_CODE.fullmatch(task.answer):
        return "exact"
    if all(map(as_quantity, (task.answer, *task.alternatives))):
        return "number"
    if task.family == "math" or (ALGEBRA.fullmatch(task.answer) and OPERATION.search(task.answer)):
        return "math"
    if is_prose(task.answer, task.problem):
        return "f1"
    return "math" if FORMULA.search(task.answer) else "exact"


def is_prose(answer: str, problem: str) -> bool:
    """Whether an answer is a sentence that could be worded otherwise. The question's own words, reordered, are not."""
    words = re.findall(r"[^\W\d_]+", answer.lower())
    reordered = set(words) <= set(re.findall(r"[^\W\d_]+", problem.lower().rpartition("\nquestion: ")[2]))
    sentence = len(words) > SHORT and (SMALL_WORDS & set(words) or answer.endswith((".", "!")))
    return bool(sentence) and not reordered and not re.search(r"[=<>{}\[\]]", answer)


def wants_long_answer(task: Task) -> bool:
    """If so, a reason or a second sentence is part of the answer, and nothing is trimmed from it."""
    return task.metric in ("f1", "exact") and len(task.answer.split()) > SHORT
