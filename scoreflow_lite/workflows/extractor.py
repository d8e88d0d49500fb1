"""The answer extractor, which follows every workflow of every method."""

import re

from ..grading.answers import read_answer
from ..grading.metrics import PUBLISHED, wants_long_answer
from ..grading.phrases import SMALL_WORDS, takes_back, tokens
from ..tasks import Task
from . import prompts
from .operators import Steps
from .prompts import Ask

JOINING_WORDS = {"and", "of", "the"}  # these also stand inside a name or a list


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
