"""Where a user's file can be read in two ways, loading stops and asks. A guess would be a wrong score."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from ..grading.numbers import as_number
from ..grading.phrases import ASKS_FOR_A_FORM, dates_meant, same_phrase
from .multiple_choice import Options, place_of
from .rows import ANSWER, ANSWER_STYLES, QUESTION, TRUTH, Layout, SourceRow
from .task import Task

TOPICS = ("class", "category", "sentiment", "intent")  # the answer to a text, but often only the topic of a question
BOOKKEEPING = re.compile(r"|id|.*_id|index|idx|no|nr|number|split|unnamed_\d+")
NOT_QUITE_A_NUMBER = re.compile(r"(?i)\([$€£]?[\d.,]+\)|[\d.,]+-|nan|-?inf|n/?a|null|-")
ASKS_FOR_SEVERAL = re.compile(r"(?i)\b(?:list|all|both|each|every|sort|order|pair|two|three|are|were)\b")
Doubts = Iterator[tuple[SourceRow, str]]  # a row, and what is unclear in it


def unused_columns(row: SourceRow) -> list[str]:
    """What the row holds that has found no place in its task."""
    unread = [name for name in row.fields if name not in row.fields.read]
    return [name for name in unread if row.holds(name) and not BOOKKEEPING.fullmatch(name)]


def is_about_a_text(row: SourceRow) -> bool:
    return not any(map(row.has, QUESTION[0] + QUESTION[1]))


def refuse_unclear_columns(row: SourceRow, answer: str, options: Options, layout: Layout) -> None:
    """In a log, `answer` is what a model said. In a quiz, `category` is a topic, `comment` a remark, `A` an option."""
    column, unused = layout.answer_in(row), unused_columns(row)
    if not layout.answer:
        if column == "a" and row.has("b"):
            raise row.error("the column 'a' looks like an option. Name the column of the answer, with `answer`.")
        weak = column == "a" or (column in TOPICS and not is_about_a_text(row))
        claimed = [name for name in unused if TRUTH.fullmatch(name) and not agrees(row, name, answer, options)]
        if rivals := claimed or (unused if weak else []):
            raise row.unclear("answer", column, *rivals)
    may_be_a_remark = unused and not layout.question and any(map(row.has, ANSWER[0]))
    if may_be_a_remark and (question := row.column(QUESTION, "question")) in ("comment", "review"):
        raise row.unclear("question", question, *unused)


def agrees(row: SourceRow, column: str, answer: str, options: Options) -> bool:
    """Whether another column only repeats the answer, perhaps as an option's letter or place."""
    value = row.fields.peek(column)
    texts = [answer, *map(str, value if isinstance(value, list) else [value])]
    places = [{place_of(text, options, style) for style in ANSWER_STYLES} - {None} for text in texts]
    return any(same_phrase(text, answer) or its & places[0] for text, its in zip(texts[1:], places[1:]))


def refuse_unclear_answers(rows: Sequence[SourceRow], tasks: Sequence[Task], layout: Layout) -> None:
    for find in (spreadsheet_habits, hidden_options, unclear_lists, contradictions):
        for row, cause in find(rows, tasks, layout):
            raise row.error(cause)


def spreadsheet_habits(rows: Sequence[SourceRow], tasks: Sequence[Task], layout: Layout) -> Doubts:
    """Among numbers, (7) or n/a would be graded as words. 01/02/2024 is two dates, and a total is no task."""
    others = [task for task in tasks if not NOT_QUITE_A_NUMBER.fullmatch(task.answer)]
    of_numbers = 2 * sum(task.metric == "number" for task in tasks) > len(others)
    for row, task in zip(rows, tasks):
        if of_numbers and NOT_QUITE_A_NUMBER.fullmatch(task.answer):
            yield row, f"the answer {task.answer} stands among numbers. Write it like 7 or -7, or remove the row."
        is_free = task.metric == "exact" and not layout.metric and not ASKS_FOR_A_FORM.search(task.problem)
        if is_free and len(dates_meant(task.answer)) > 1:
            advice = "Write it like 2024-12-31, or set `metric` to exact if a reply must write it just so."
            yield row, f"the date {task.answer} can be read in two ways. {advice}"
    if re.fullmatch(r"(?i)(?:(?:grand )?totals?|sum):?", tasks[-1].problem):
        yield rows[-1], f"'{tasks[-1].problem}' looks like a summary row, not a question. Remove it."


def hidden_options(rows: Sequence[SourceRow], tasks: Sequence[Task], layout: Layout) -> Doubts:
    """If every answer could point into unused columns such as pick1 and pick2, the model would never see them."""
    unused = [] if layout.question or any(task.metric == "choice" for task in tasks) else unused_columns(rows[0])
    stems = [re.sub(r"\d+$|_[a-z]$", "", name) for name in unused]
    for name, stem in zip(unused, stems):
        size = len(value) if isinstance(value := rows[0].fields.peek(name), list) else stems.count(stem)
        places = {*map(str, range(size + 1)), *ascii_uppercase[:size]}
        if size > 1 and all(task.answer.upper() in places for task in tasks):
            advice = "Rename them to 'options' (a list) or option_1, option_2 and so on, or set `question`."
            yield rows[0], f"the answers may point to options in '{name}' and the like, which are not used. {advice}"


def unclear_lists(rows: Sequence[SourceRow], tasks: Sequence[Task], layout: Layout) -> Doubts:
    """A list holds alternatives, unless something in the row says that it may be one answer."""
    for row, task in zip(rows, tasks):
        if task.alternatives and not layout.says("any", "all"):
            column, items = layout.answer_in(row), [task.answer, *task.alternatives]
            numbers, question = set(map(as_number, items)), task.problem.rpartition("\nQuestion: ")[2].casefold()
            different_things = task.metric in ("choice", "label") or (None not in numbers and len(numbers) > 1)
            several = ASKS_FOR_SEVERAL.search(question) or all(item.casefold() in question for item in items)
            if isinstance(row.fields[column], list) and (different_things or (several and column != "answers")):
                advice = f"Say which, with `answer`: {column}:any or {column}:all."
                yield row, f"'{column}' is a list. Is any one item right, or are all of them the answer? {advice}"


def contradictions(rows: Sequence[SourceRow], tasks: Sequence[Task], layout: Layout) -> Doubts:
    """One problem with two answers usually lacks a column. Only labels may simply disagree, as people do."""
    first: dict[str, tuple[SourceRow, Task]] = {}
    for row, task in zip(rows, tasks):
        earlier_row, earlier = first.setdefault(" ".join(task.problem.split()), (row, task))
        if task.answer == earlier.answer or same_phrase(task.answer, earlier.answer):
            continue
        cause = f"the same question has another answer at {earlier_row.where}."
        differing = [name for name in unused_columns(row) if row.fields.peek(name) != earlier_row.fields.peek(name)]
        if differing and not layout.question:
            example = "\\n".join(f"{{{name}}}" for name in [*differing, row.column(QUESTION, "question")])
            yield row, f'{cause} The rows differ in {", ".join(differing)}. Set `question`, as in "{example}".'
        if task.metric != "label":
            yield row, f"{cause} Remove one of the rows, or add what tells them apart to the question."
