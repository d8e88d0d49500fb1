"""An answer that is a list. Either any of its items is right, or all of them together are the answer."""

import re
from dataclasses import replace
from itertools import permutations
from string import ascii_uppercase
from typing import Any

from ..grading.numbers import as_number
from .rows import SourceRow
from .task import Task

ASKS_FOR_SEVERAL = re.compile(r"(?i)\b(?:list|all|both|each|every|sort|order|pair|two|three|are|were)\b")


def as_one_answer(row: SourceRow, column: str, value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(as_one_answer(row, column, item) for item in value)}]"
    return row.as_text(column, value)


def refuse_unclear_list(row: SourceRow, column: str, task: Task) -> None:
    """A list holds alternatives, unless something in the row says that it may be one answer."""
    if not task.alternatives or isinstance(row.fields[column], dict):  # SQuAD's form always holds alternatives
        return
    items = [task.answer, *task.alternatives]
    numbers = set(map(as_number, items))
    different_things = task.metric in ("choice", "label") or (None not in numbers and len(numbers) > 1)
    question = task.problem.rpartition("\nQuestion: ")[2]
    several = ASKS_FOR_SEVERAL.search(question) or all(item.casefold() in question.casefold() for item in items)
    if different_things or (several and column != "answers"):
        raise row.error(
            f"'{column}' is a list. Is any one item right, or are all of them the answer? "
            f"Say which, with `answer`: {column}:any or {column}:all."
        )


def with_all_options(task: Task) -> Task:
    """A choice in which every right option must be named. It is graded as a phrase, such as "A, C"."""
    letters = sorted([task.answer, *task.alternatives])
    texts = [task.options[ascii_uppercase.index(letter)] for letter in letters]
    orders = permutations(letters) if len(letters) <= 4 else [tuple(letters)]
    answer, *others = dict.fromkeys([*map(", ".join, orders), "".join(letters), ", ".join(texts)])
    problem = f"{task.problem}\nThe answer is the letters of all the right options, in order, with commas between."
    return replace(task, problem=problem, answer=answer, alternatives=tuple(others), metric="exact", options=())
