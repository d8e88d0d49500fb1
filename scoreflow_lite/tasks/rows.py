"""A row of a task file, and which of its columns hold the question and the answer."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import ScoreFlowError

MOST_TASKS = 200_000
MOST_CHARACTERS = 100_000
# A name in the first group wins over one in the second. Two names from one group are ambiguous.
QUESTION = (
    ("question", "questions", "question_text", "problem", "problems"),
    ("prompt", "input", "inputs", "query", "task", "instruction", "q"),
    ("text", "sentence", "review", "message", "comment", "tweet"),
    ("messages",),
)
ANSWER = (
    ("answer", "answers", "answer_text", "final_answer", "correct_answer", "expected_answer", "gold_answer"),
    ("answer_key", "correct_option", "correct_choice", "answer_index", "answer_idx", "cop", "target_scores"),
    tuple("target label output expected expected_output solution response completion".split())
    + ("reference", "gold", "ground_truth", "result"),
    ("correct", "class", "category", "sentiment", "intent"),
    ("ideal",),
    ("a",),
)
WANTED_COLUMNS = (
    "Name one column 'question' (or problem, prompt, input) and one 'answer' (or target, label, output), "
    "or say which they are with `question` and `answer`."
)
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
TRUTH = re.compile(
    r"(?:ground_?truth|truth|gt|gold|golden|expected|reference|target|label|correct|true|right|ideal|actual)"
    r"(?:_(?:answers?|response|output|result|value|label|solution))?"
)
ANSWER_STYLES = ("letter", "text", "from0", "from1")
LIST_MEANINGS = ("any", "all")
INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\0\u200b\ufeff")


class Fields(dict[str, Any]):
    """A row's cells. It notes which were read, so that the others can be named."""

    def __init__(self) -> None:
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def peek(self, name: str) -> Any:
        """A cell, without counting it as used."""
        return super().get(name)


@dataclass(frozen=True)
class SourceRow:
    """One row of a file or of a data set on the hub, before it becomes a task."""

    where: str  # the file and the line, for messages
    fields: Fields  # by `column_name`
    separator: str = ""  # of a text table; it hints at the decimal mark

    @classmethod
    def of(cls, where: str, pairs: Iterable[tuple[str, Any]], separator: str = "") -> "SourceRow":
        row = cls(where, Fields(), separator)
        for key, value in pairs:
            name = column_name(key)
            if row.fields.setdefault(name, value) != value and any(name in names for names in QUESTION + ANSWER):
                raise row.error(f"two columns are named '{name}', and they differ. Rename one.")
        return row

    def holds(self, name: str) -> bool:
        return str(self.fields.peek(name)).strip() not in ("", "[]", "{}") and self.fields.peek(name) is not None

    def has(self, *names: str) -> bool:
        return all(name in self.fields for name in names)

    def text(self, *names: str) -> str:
        """The first of these fields that holds anything."""
        return next((text for name in names if (text := self.as_text(name, self.fields.get(name)))), "")

    def texts(self, name: str) -> list[str]:
        """A field that may hold one text or a list of them."""
        value = self.fields.get(name)
        items = value if isinstance(value, list) and not is_chat(value) else [value]
        return [self.as_text(name, item) for item in items]

    def as_text(self, name: str, value: Any) -> str:
        if is_chat(value):
            return self.chat_text(name, value)
        if isinstance(value, list | dict):
            raise self.error(f"'{name}' must be text or a number, not a list or an object.")
        return "" if value is None else str(value).replace("\r\n", "\n").translate(INVISIBLE).strip()

    def chat_text(self, name: str, messages: list[dict[str, Any]]) -> str:
        """The messages one after another. They name their speakers only where the assistant has spoken too."""
        roles = [str(message["role"]).lower() for message in messages]
        if len(messages) > 1 and roles[-1] == "assistant":
            raise self.error(f"'{name}' ends with the assistant's reply. Move that to a field named 'answer'.")
        lines = []
        for role, message in zip(roles, messages):
            parts = message["content"] if isinstance(message["content"], list) else [message["content"]]
            texts = [part.get("text", part) if isinstance(part, dict) else part for part in parts]
            speaker = f"{role.title()}: " if "assistant" in roles[:-1] else ""
            lines.append(speaker + "\n".join(self.as_text(name, text) for text in texts))
        return "\n".join(lines).strip()

    def column(self, groups: Sequence[Sequence[str]], role: str = "") -> str:
        """The column that has one of these names. `role` says what it is for, unless the user named it."""
        for names in groups:
            found = [name for name in names if self.has(name)]
            if differing := [name for name in found if self.fields[name] != self.fields[found[0]]]:
                raise self.unclear(role, found[0], *differing)
            if found:
                return found[0]
        wanted, advice = (role, f" {WANTED_COLUMNS}") if role else (f"'{groups[0][0]}'", "")
        raise self.error(f"there is no {wanted} among the fields {', '.join(list(self.fields)[:12])}.{advice}")

    def unclear(self, role: str, *columns: str) -> ScoreFlowError:
        return self.error(f"the {role} could be {' or '.join(map(repr, columns[:6]))}. Say which, with `{role}`.")

    def error(self, cause: str) -> ScoreFlowError:
        return ScoreFlowError(f"{self.where}: {cause}")


def is_chat(value: Any) -> bool:
    items = value if isinstance(value, list) else []
    return bool(items) and all(isinstance(item, dict) and {"role", "content"} <= item.keys() for item in items)


@functools.lru_cache(maxsize=256)
def column_name(cell: str) -> str:
    """One name for 'Correct Answer:', 'correctAnswer' and 'correct_answer'."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})", "_", cell).lower()).strip("_")


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file: the settings `question`, `answer`, `metric` and `kind`."""

    question: str | None = None
    answer: str | None = None
    metric: str | None = None
    kind: str | None = None
    has_answers: bool = True

    @property
    def template(self) -> str:
        """A bare name is one column, and a typed \\n is a new line."""
        text = (self.question or "").replace("\\n", "\n")
        return text if not text or PLACEHOLDER.search(text) else f"{{{text}}}"

    @property
    def question_columns(self) -> list[str]:
        return list(map(column_name, PLACEHOLDER.findall(self.template)))

    @property
    def answer_column(self) -> str:
        return column_name(re.sub(rf"(?::(?:{'|'.join(ANSWER_STYLES + LIST_MEANINGS)}))+$", "", self.answer or ""))

    def says(self, *words: str) -> str:
        """Which of these words `answer` has after a colon, if any."""
        return next((word for word in (self.answer or "").split(":")[1:] if word in words), "")

    def answer_in(self, row: SourceRow) -> str:
        return row.column([[self.answer_column]]) if self.answer else row.column(ANSWER, "answer")

    def is_header(self, cells: Iterable[str]) -> bool:
        names = set(map(column_name, cells))
        question = names >= set(self.question_columns) if self.question else not names.isdisjoint(sum(QUESTION, ()))
        answer = self.answer_column in names if self.answer else not names.isdisjoint(sum(ANSWER, ()))
        return question and (answer or not self.has_answers)

    @property
    def wanted(self) -> str:
        named = ", ".join(filter(None, [*self.question_columns, self.answer_column]))
        return f"It needs the columns {named}, and a question and an answer." if named else WANTED_COLUMNS
