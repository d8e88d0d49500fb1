"""A user's own questions and answers."""

import re
from dataclasses import replace

from .benchmarks import digest
from .numbers import as_number
from .rows import ANSWER, QUESTION, WANTED_COLUMNS, Row
from .task import Task

SPLITS = {"": "", "train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
SHEET_ERROR = re.compile(r"#(?:N/A|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|ERROR)!|NAME\?)")
SIGN, UNIT = r"[-+−]?[$€£¥]? ?-?", r"\s?[%€$£]?"
DECIMAL_COMMA = re.compile(rf"{SIGN}(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d+(?:[eE][-+]?\d+)?)?{UNIT}")
DECIMAL_POINT = re.compile(rf"{SIGN}(?:\d*|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d+(?:[eE][-+]?\d+)?)?{UNIT}")
SPACED = re.compile(rf"{SIGN}\d{{1,3}}(?:[\s'’]\d{{3}})+(?:[.,]\d+)?{UNIT}")
FULL_WIDTH = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
NOT_QUITE_A_NUMBER = re.compile(r"(?i)\([$€£]?[\d.,]+\)|[\d.,]+-|nan|-?inf|n/?a|null|-")


def own_tasks(rows: list[Row], name: str) -> list[Task]:
    """One task a row. The family is math if no row has a passage and every answer is a number or a formula."""
    answers = [answers_of(row) for row in rows]
    comma = uses_decimal_comma([(row, text) for row, texts in zip(rows, answers, strict=True) for text in texts])
    tasks = [
        own_task(row, f"{name}/{row.text('id') or number}", [with_point(text, comma) for text in texts])
        for number, (row, texts) in enumerate(zip(rows, answers, strict=True), 1)
    ]
    refuse_spreadsheet_habits(rows, tasks)
    family = "math" if all(task.metric != "f1" and task.group == task.id for task in tasks) else "qa"
    return [replace(task, family=family, kind=name) for task in tasks]


def own_task(row: Row, task_id: str, answers: list[str]) -> Task:
    column = find_column(row, QUESTION, "question")
    problem = filled(row, column, row.text(column))
    passage = "\n".join(row.texts("context") + row.texts("passage")).strip()
    problem = (f"Passage: {passage}\nQuestion: {problem}" if passage else problem) + choices(row)
    if (split := SPLITS.get(row.text("split").lower())) is None:
        raise row.error(f"the split is '{row.text('split')}'. Use train, validation or test, or leave it empty.")
    metric = "math" if re.search(r"\\(?:[dt]?frac|sqrt|pi)(?![a-z])|\w\^[\w{]", answers[0]) else "f1"
    if all(as_number(answer) is not None for answer in answers):
        metric = "number"
    group = digest(passage) if passage else ""
    return Task(task_id, "qa", problem, answers[0], group, metric=metric, alternatives=(*answers[1:],), split=split)


def refuse_spreadsheet_habits(rows: list[Row], tasks: list[Task]) -> None:
    """In a column of numbers, (7) or n/a would be graded as words, and a total would become a task."""
    odd = [(row, task) for row, task in zip(rows, tasks, strict=True) if NOT_QUITE_A_NUMBER.fullmatch(task.answer)]
    if odd and 2 * sum(task.metric == "number" for task in tasks) > len(tasks) - len(odd):
        row, task = odd[0]
        raise row.error(f"the answer {task.answer} stands among numbers. Write it like 7 or -7, or remove the row.")
    if tasks and re.fullmatch(r"(?i)(?:(?:grand )?totals?|sum):?", tasks[-1].problem):
        raise rows[-1].error(f"'{tasks[-1].problem}' looks like a summary row, not a question. Remove it.")


def find_column(row: Row, groups: tuple[tuple[str, ...], ...], role: str) -> str:
    for names in groups:
        found = [name for name in names if row.has(name)]
        if len(found) > 1:
            raise row.error(f"the {role} could be '{found[0]}' or '{found[1]}'. Keep just one, named '{role}'.")
        if found:
            return found[0]
    raise row.error(f"there is no {role} among the fields {', '.join(list(row.fields)[:12])}. {WANTED_COLUMNS}")


def filled(row: Row, column: str, text: str) -> str:
    if not text:
        hint = " A merged cell, or a formula that was never calculated, reads as empty." if "sheet" in row.where else ""
        raise row.error(f"'{column}' is empty. Fill it in, or remove the row.{hint}")
    if SHEET_ERROR.fullmatch(text):
        raise row.error(f"'{column}' holds the spreadsheet error {text}.")
    return text


def answers_of(row: Row) -> list[str]:
    """A JSON list holds several answers, of which any is right."""
    column = find_column(row, ANSWER, "answer")
    texts = [filled(row, column, text) for text in row.texts(column) or [""]]
    # ="007" is how an export keeps a spreadsheet from reformatting a value.
    texts = [re.sub(r'^="(.+)"$', r"\1", text).translate(FULL_WIDTH) for text in texts]
    return [re.sub(r"[\s'’]", "", text) if SPACED.fullmatch(text) else text for text in texts]


def choices(row: Row) -> str:
    """The options of a multiple-choice question, without which it could not be answered."""
    options = row.texts("choices" if row.has("choices") else "options")
    if row.has("a", "b"):
        options = [row.text(letter) for letter in "abcdefgh"]
    if len(options) == 1 and options[0]:
        return f"\nOptions: {options[0]}"
    return "".join(f"\n{chr(ord('A') + index)}. {text}" for index, text in enumerate(options) if text)


def uses_decimal_comma(answers: list[tuple[Row, str]]) -> bool:
    """1,200 and 1.200 can be read two ways, so the whole column decides, and the separator if the column cannot."""
    marked = [(row, text) for row, text in answers if re.search(r"\d[.,]\d", text)]
    commas = [(row, text) for row, text in marked if DECIMAL_COMMA.fullmatch(text)]
    points = [(row, text) for row, text in marked if DECIMAL_POINT.fullmatch(text)]
    only_comma = [(row, text) for row, text in commas if not DECIMAL_POINT.fullmatch(text) and "," in text]
    only_point = [(row, text) for row, text in points if not DECIMAL_COMMA.fullmatch(text)]
    if only_comma and not only_point and only_comma[0][0].separator in (";", "\t"):
        return True
    unclear = only_comma or [(row, text) for row, text in commas if row.separator == ";" and not only_point]
    if unclear:
        row, text = unclear[0]
        raise row.error(
            f"the answer {text} can be read in two ways. Write numbers with a decimal point and no thousands mark "
            "(1200 or 1.2), and lists with a space after each comma."
        )
    return False


def with_point(text: str, decimal_comma: bool) -> str:
    return text.replace(".", "").replace(",", ".") if decimal_comma and DECIMAL_COMMA.fullmatch(text) else text
