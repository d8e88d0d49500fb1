"""A row of a task file, and the usual names of its columns."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import ScoreFlowError

MOST_TASKS = 200_000
MOST_CHARACTERS = 100_000
# A name in the first group wins over one in the second. Two names from one group are ambiguous.
QUESTION = (
    ("question", "questions", "question_text", "problem", "problems"),
    ("prompt", "input", "inputs", "query", "task", "instruction", "q"),
)
ANSWER = (
    ("answer", "answers", "answer_text", "final_answer", "correct_answer", "expected_answer", "gold_answer"),
    (
        "target", "label", "output", "expected", "expected_output", "solution", "response", "completion",
        "reference", "gold", "ground_truth", "result", "a",
    ),
)  # fmt: skip
WANTED_COLUMNS = (
    "Name one column 'question' (or problem, prompt, input) and one 'answer' (or target, solution, output)."
)
INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\0\u200b\ufeff")


@dataclass(frozen=True)
class Row:
    where: str  # the file and the line, for messages
    fields: dict[str, Any]  # by `column_name`
    separator: str = ""  # of a text table; it hints at the decimal mark

    @classmethod
    def of(cls, where: str, pairs: Iterable[tuple[str, Any]], separator: str = "") -> "Row":
        row = cls(where, {}, separator)
        for key, value in pairs:
            name = column_name(key)
            if row.fields.setdefault(name, value) != value and any(name in names for names in QUESTION + ANSWER):
                raise row.error(f"two columns are named '{name}', and they differ. Rename one.")
        return row

    def has(self, *names: str) -> bool:
        return all(name in self.fields for name in names)

    def text(self, *names: str) -> str:
        """The first of these fields that holds anything."""
        return next((text for name in names if (text := self.as_text(name, self.fields.get(name)))), "")

    def texts(self, name: str) -> list[str]:
        """A field that may hold one text or a list of them."""
        value = self.fields.get(name)
        return [self.as_text(name, item) for item in (value if isinstance(value, list) else [value])]

    def as_text(self, name: str, value: Any) -> str:
        if isinstance(value, list | dict):
            raise self.error(f"'{name}' must be text or a number, not a list or an object.")
        return "" if value is None else str(value).replace("\r\n", "\n").translate(INVISIBLE).strip()

    def error(self, cause: str) -> ScoreFlowError:
        return ScoreFlowError(f"{self.where}: {cause}")


@functools.lru_cache(maxsize=256)
def column_name(cell: str) -> str:
    """One name for 'Correct Answer:', 'correctAnswer' and 'correct_answer'."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})", "_", cell).lower()).strip("_")


def is_header(cells: list[str]) -> bool:
    names = set(map(column_name, cells))
    return all(names.intersection(first + second) for first, second in (QUESTION, ANSWER))
