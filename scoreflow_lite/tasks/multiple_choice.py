"""The options of a multiple-choice row, and which of them its answer names."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from .rows import ANSWER_STYLES, SourceRow

LISTS = ("choices", "options", "answer_choices", "answer_options", "endings")
COLUMN = re.compile(r"(|op|opt_?|option_?|choice_?|ans_?|answer_?|ending_?|alternative_?|sol)([a-z]|\d\d?)")
MARK = r"\(?([A-Za-z])(?: ?\)|[.:](?= ))"


@dataclass(frozen=True)
class Options:
    texts: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # what the file calls each, if it says
    in_question: bool = False

    def listed(self) -> str:
        lines = [f"\n{letter}. {text}" for letter, text in zip(ascii_uppercase, self.texts) if text]
        return "" if self.in_question else "".join(lines)


def options_of(row: SourceRow, question: str) -> Options:
    nested = row.fields["question"] if isinstance(row.fields.get("question"), dict) else {}
    value = nested.get("choices") or next((row.fields[name] for name in LISTS if row.has(name)), None)
    if isinstance(value, str):
        value = list_in(value)
    options = named_options(row, value) if value else option_columns(row) or options_in(question)
    if len(options.texts) > len(ascii_uppercase):
        raise row.error(f"there are {len(options.texts)} options, over the limit of {len(ascii_uppercase)}.")
    return options


def list_in(cell: str) -> Any:
    """A list that was saved into one cell: as Python or JSON, lettered, or with a separator."""
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        value = ast.literal_eval(re.sub(r"(?<=['\"])\s+(?=['\"])", ", ", cell.strip()))  # NumPy writes no commas
        if isinstance(value, list | dict):
            return value
    if re.match(MARK, cell.strip()) and len(parts := re.split(rf"[\s,;|]+(?={MARK})", cell.strip())[::2]) > 1:
        return parts
    return cell.split(next((mark for mark in "\n|;" if mark in cell), ",")) if cell.strip() else None


def named_options(row: SourceRow, value: Any) -> Options:
    """A list of texts, {"label": [...], "text": [...]}, [{"label": ..., "text": ...}] or {"A": ...}."""
    if isinstance(value, dict):
        names, texts = (
            (value.get("label", []), value["text"]) if "text" in value else (list(value), list(value.values()))
        )
    elif isinstance(value, list) and all(isinstance(item, dict) and "text" in item for item in value):
        names, texts = [item.get("label", "") for item in value], [item["text"] for item in value]
    else:
        names, texts = [], value
    if not isinstance(texts, list) or not isinstance(names, list):
        raise row.error("the options must be a list of texts.")
    texts = [row.as_text("options", text) for text in texts]
    marks = [re.match(MARK + " *", text) for text in texts]
    if all(mark and mark[1].upper() == letter for mark, letter in zip(marks, ascii_uppercase)):
        texts = [text[mark.end() :] for text, mark in zip(texts, marks) if mark]
    return Options(tuple(texts), tuple(str(name).upper() for name in names))


def option_columns(row: SourceRow) -> Options | None:
    """Columns such as option_a, option_b; A, B; or choice1, choice2."""
    by_prefix: dict[str, dict[str, str]] = {}
    for name in row.fields:
        if match := COLUMN.fullmatch(name):
            by_prefix.setdefault(match[1], {})[match[2]] = name
    for columns in by_prefix.values():
        for run in (ascii_uppercase.lower(), list(map(str, range(27))), list(map(str, range(1, 28)))):
            names = list(takewhile(columns.__contains__, run))
            if len(names) > 1:
                return Options(tuple(row.text(columns[name]) for name in names))
    return None


def options_in(question: str) -> Options:
    """Options that the question lists itself, a line each."""
    found = re.findall(rf"(?m)^{MARK} *(.+)$", question)
    if len(found) > 1 and "".join(letter for letter, _ in found).upper() == ascii_uppercase[: len(found)]:
        return Options(tuple(text.strip() for _, text in found), in_question=True)
    return Options()


def place_of(answer: str, options: Options, style: str) -> int | None:
    """The option that an answer names in this style, if any."""
    names: Sequence[str] = ascii_uppercase
    if style == "text":
        names, answer = [text.casefold() for text in options.texts], answer.casefold()
    elif style == "letter":
        marked = re.fullmatch(r"(?i)(?:option[ _]?)?\(?([a-z]|\d\d?)(?:[.)]\s*(.*))?", answer)
        answer = marked[1].upper() if marked else ""
        names = options.names if answer in options.names else ascii_uppercase
    else:
        names = [str(place + (style == "from1")) for place in range(len(options.texts))]
        answer = answer.removesuffix(".0")
    place = list(names).index(answer) if answer in list(names) else len(options.texts)
    return place if place < len(options.texts) and options.texts[place] else None


def places_named(answer: str, options: Options) -> set[int]:
    """The options that an answer could name, in any style."""
    return {place for style in ANSWER_STYLES if (place := place_of(answer, options, style)) is not None}


def letters_of(rows: Sequence[SourceRow], answers: Sequence[str], options: Sequence[Options], style: str) -> list[str]:
    """Each row's answer as a letter. The whole column decides how it names an option, unless `style` says."""
    styles = [style] if style else list(ANSWER_STYLES)
    places = {each: [place_of(answer, its, each) for answer, its in zip(answers, options)] for each in styles}
    fitting = [each for each in styles if None not in places[each]]
    if "from0" in fitting and len(rows) == 1 and not style:  # one row cannot show how a file counts
        fitting = [each for each in fitting if each != "from1"]
    disagree = any(places[each] != places[fitting[0]] for each in fitting)
    if not style and "letter" not in fitting and (disagree or fitting == ["from1"]):
        raise rows[0].error(
            f"the answer {answers[0]} may be an option's text, or its place counted from 0 or from 1. "
            "Say which, with `answer`: COLUMN:text, COLUMN:from0 or COLUMN:from1."
        )
    if not fitting and not style:  # a file may mix letters and texts
        places["mixed"] = [b if a is None else a for a, b in zip(places["letter"], places["text"])]
        fitting = [max(places, key=lambda each: -places[each].count(None))]
    letters = []
    for row, answer, place in zip(rows, answers, places[fitting[0] if fitting else style]):
        if place is None:
            raise row.error(f"the answer '{answer}' is none of the options.")
        letters.append(ascii_uppercase[place])
    return letters
