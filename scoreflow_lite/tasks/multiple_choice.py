"""The options of a multiple-choice row, and which of them its answer names."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, permutations, takewhile
from string import ascii_uppercase
from typing import Any

from ..grading.numbers import as_number
from .rows import ANSWER_STYLES, SourceRow
from .task import Task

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


def read_target_scores(row: SourceRow) -> None:
    """BIG-bench scores each option, and its `target` only explains. It often lists the right one first, so we sort."""
    if isinstance(scores := row.fields.get("target_scores"), dict) and scores:
        options, best = sorted(scores), max(as_number(str(score)) or 0 for score in scores.values())
        right = [letter for letter, text in zip(ascii_uppercase, options) if as_number(str(scores[text])) == best]
        row.fields.update(choices=options, target_scores={"text": right})
        row.fields.pop("target", None)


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
        names, texts = (value.get("label", []), value["text"]) if "text" in value else ([*value], [*value.values()])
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
    """The option that an answer names in this style, if any. "mixed" is by letter, or else by text."""
    marked = re.fullmatch(r"(?i)(?:option[ _]?)?\(?([a-z]|\d\d?)(?:[.)]\s*.*)?", answer)
    letter = marked[1].upper() if marked else ""
    by_letter = dict(zip(options.names if letter in options.names else ascii_uppercase, count())).get(letter)
    by_text = next((place for place, text in enumerate(options.texts) if text.casefold() == answer.casefold()), None)
    number = int(answer.removesuffix(".0")) if re.fullmatch(r"\d\d?(?:\.0)?", answer) else -1
    by_style = {"letter": by_letter, "text": by_text, "from0": number, "from1": number - 1}
    places = [by_letter, by_text] if style == "mixed" else [by_style[style]]
    offered = [place for place, text in enumerate(options.texts) if text]
    return next((place for place in places if place in offered), None)


def style_of(answers: Sequence[tuple[SourceRow, str, Options]]) -> str:
    """How a file's answers name their options. The whole column decides."""
    styles = (*ANSWER_STYLES, "mixed")
    places = {style: [place_of(answer, its, style) for _, answer, its in answers] for style in styles}
    fitting = [style for style in ANSWER_STYLES if None not in places[style]]
    if "from0" in fitting and len(answers) == 1:  # one row cannot show how a file counts
        fitting = [style for style in fitting if style != "from1"]
    if "letter" not in fitting and (fitting == ["from1"] or any(places[s] != places[fitting[0]] for s in fitting)):
        raise answers[0][0].error(
            f"the answer {answers[0][1]} may be an option's text, or its place counted from 0 or from 1. "
            "Say which, with `answer`: COLUMN:text, COLUMN:from0 or COLUMN:from1."
        )
    return min(places, key=lambda style: places[style].count(None))


def as_choice(row: SourceRow, task: Task, options: Options, style: str, needs_all: bool) -> Task:
    """Its answers become letters. Where every right option must be named, it is graded as a phrase, such as "A, C"."""
    places = {answer: place_of(answer, options, style) for answer in (task.answer, *task.alternatives)}
    if unknown := [answer for answer, place in places.items() if place is None]:
        raise row.error(f"the answer '{unknown[0]}' is none of the options.")
    right = {ascii_uppercase[place]: options.texts[place] for place in places.values() if place is not None}
    if not needs_all:
        return replace(task, answer=[*right][0], alternatives=(*right,)[1:], metric="choice", options=options.texts)
    letters = sorted(right)
    orders = permutations(letters) if len(letters) <= 4 else [tuple(letters)]
    answer, *others = dict.fromkeys([*map(", ".join, orders), "".join(letters), ", ".join(right[x] for x in letters)])
    problem = f"{task.problem}\nThe answer is the letters of all the right options, in order, with commas between."
    return replace(task, problem=problem, answer=answer, alternatives=tuple(others), metric="exact")
