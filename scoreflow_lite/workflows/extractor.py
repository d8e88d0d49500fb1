"""The answer extractor, which follows every workflow of every method."""

import re

from ..grading.answers import SHORT, metric_of, read_answer
from ..grading.phrases import SMALL_WORDS, takes_back, tokens
from ..tasks import Task
from . import prompts
from .operators import Steps
from .prompts import Ask

JOINING_WORDS = {"and", "of", "the"}  # these also stand inside a name or a list


def extract(task: Task, output: str, short: bool = False) -> Steps:
    """Text whose answer the grader can find: the output itself, or else the executor's reading of it.

    Several guesses or a program's error stay as they are, so that the executor cannot pick a right answer from them.
    Where a `short` answer is wanted and a sentence was stated, the executor picks the answer out of that sentence.
    """
    if task.family == "code" or not output.strip():
        return output
    reading = read_answer(task, output)
    if not reading:
        return (yield from copied_from(task, output))
    if short and reading.answer and is_sentence(reading.answer, task.problem):
        reply = yield from copied_from(task, reading.answer)
        picked = read_answer(task, reply).answer
        if picked and set(tokens(picked)) <= set(tokens(reading.answer)):  # or else it has answered by itself
            return reply
    return output


def copied_from(task: Task, solution: str) -> Steps:
    text = f"{task.problem}\nSolution: {solution}"
    reply: str = yield Ask(text, prompts.EXTRACT, prompts.EXTRACT_EXAMPLES[task.family], "Answer:", ("\n",))
    return reply


def wants_short_answer(task: Task) -> bool:
    """Whether the task is graded on a few words, so that a sentence around them would lose marks."""
    metric = metric_of(task)
    return metric in ("drop", "hotpotqa") or (metric in ("f1", "exact") and len(task.answer.split()) <= SHORT)


def is_sentence(answer: str, problem: str) -> bool:
    """ "Ivan works in Boston" and "Ivan likes blue" are sentences. "Bank of America" and "plum, pear, fig" are not."""
    words = re.findall(r"\w+", answer.lower())
    if len(words) < 3 or takes_back(answer, ""):
        return False
    asked = set(re.findall(r"\w+", re.split(r"[.\n]\s*(?=\S)", problem.lower())[-1]))
    repeats_the_question = words[0] in asked - SMALL_WORDS and not set(words) <= asked
    return repeats_the_question or bool(set(words[1:]) & (SMALL_WORDS - JOINING_WORDS))
