"""Which column holds the question, and which the answer. Where a file leaves that in doubt, loading stops and asks."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from ..grading.phrases import same_phrase
from .multiple_choice import Options, places_named
from .rows import ANSWER, QUESTION, WANTED_COLUMNS, Layout, SourceRow
from .task import Task

TOPICS = ("class", "category", "sentiment", "intent")  # the answer to a text, but often only the topic of a question
BOOKKEEPING = re.compile(r"|id|.*_id|index|idx|no|nr|number|split|unnamed_\d+")
TRUTH = re.compile(
    r"(?:ground_?truth|truth|gt|gold|golden|expected|reference|target|label|correct|true|right|ideal|actual)"
    r"(?:_(?:answers?|response|output|result|value|label|solution))?"
)


def find_column(row: SourceRow, groups: tuple[tuple[str, ...], ...], role: str) -> str:
    for names in groups:
        found = [name for name in names if row.has(name)]
        if differing := [name for name in found if row.fields[name] != row.fields[found[0]]]:
            raise row.error(either(role, found[0], differing[:1]))
        if found:
            return found[0]
    raise row.error(f"there is no {role} among the fields {row.names}. {WANTED_COLUMNS}")


def named_column(row: SourceRow, name: str) -> str:
    if not row.has(name):
        raise row.error(f"there is no '{name}' among the fields {row.names}.")
    return name


def answer_column(row: SourceRow, layout: Layout) -> str:
    if layout.answer:
        return named_column(row, layout.answer_column)
    column = find_column(row, ANSWER, "answer")
    if not row.holds(column) and (others := [name for name in sum(ANSWER, ()) if row.holds(name)]):
        raise row.error(f"'{column}' is empty, but '{others[0]}' is not. Fill it in, or name the column with `answer`.")
    return column


def either(role: str, column: str, others: Sequence[str]) -> str:
    names = " or ".join(f"'{name}'" for name in [column, *others[:5]])
    return f"the {role} could be {names}. Say which, with `{role}`."


def unused_columns(row: SourceRow) -> list[str]:
    """What the row holds that has found no place in its task."""
    unread = [name for name in row.fields if name not in row.fields.read]
    return [name for name in unread if row.holds(name) and not BOOKKEEPING.fullmatch(name)]


def is_about_a_text(row: SourceRow) -> bool:
    return not any(map(row.has, QUESTION[0] + QUESTION[1]))


def refuse_rival_answers(row: SourceRow, task: Task, options: Options, layout: Layout) -> None:
    """In a log, `answer` is what a model said. In a quiz, `category` is a topic, and `A` is an option."""
    if layout.answer:
        return
    column, unused = answer_column(row, layout), unused_columns(row)
    if column == "a" and row.has("b"):
        raise row.error("the column 'a' looks like an option. Name the column of the answer, with `answer`.")
    weak = column == "a" or (column in TOPICS and not is_about_a_text(row))
    claimed = [name for name in unused if TRUTH.fullmatch(name) and not agrees(row, name, task.answer, options)]
    if rivals := claimed or (unused if weak else []):
        raise row.error(either("answer", column, rivals))


def agrees(row: SourceRow, column: str, answer: str, options: Options) -> bool:
    """Whether another column only repeats the answer, perhaps as an option's letter or place."""
    value = row.fields.peek(column)
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    places = places_named(answer, options)
    return any(same_phrase(text, answer) or places & places_named(text, options) for text in texts)


def refuse_remark_as_question(row: SourceRow, layout: Layout) -> None:
    """Beside a column named `answer`, a comment is more likely a remark on it than the text to classify."""
    if not layout.question and is_about_a_text(row) and any(map(row.has, ANSWER[0])):
        column = find_column(row, QUESTION, "question")
        if column in ("comment", "review") and (unused := unused_columns(row)):
            raise row.error(either("question", column, unused))


def refuse_hidden_options(rows: list[SourceRow], tasks: list[Task], layout: Layout) -> None:
    """If every answer could point into unused columns such as pick1 and pick2, the model would never see them."""
    if layout.question or any(task.metric == "choice" for task in tasks):
        return
    unused = unused_columns(rows[0])
    families: dict[str, list[str]] = {}
    for name in unused:
        families.setdefault(re.sub(r"\d+$|_[a-z]$", "", name), []).append(name)
    sizes = {names[0]: len(names) for names in families.values()}
    sizes |= {name: len(value) for name in unused if isinstance(value := rows[0].fields.peek(name), list)}
    for name, size in sizes.items():
        places = {*map(str, range(size + 1)), *ascii_uppercase[:size]}
        if size > 1 and all(task.answer.upper() in places for task in tasks):
            raise rows[0].error(
                f"the answers may point to options in '{name}' and the like, which are not used. Rename them to "
                "'options' (a list) or option_1, option_2 and so on, or say what the question is, with `question`."
            )


def refuse_contradictions(rows: list[SourceRow], tasks: list[Task], layout: Layout) -> None:
    """One problem with two answers usually lacks a column. Only labels may simply disagree, as people do."""
    first: dict[str, tuple[SourceRow, Task]] = {}
    for row, task in zip(rows, tasks, strict=True):
        earlier_row, earlier = first.setdefault(" ".join(task.problem.split()), (row, task))
        if task.answer == earlier.answer or same_phrase(task.answer, earlier.answer):
            continue
        cause = f"the same question has another answer at {earlier_row.where}."
        differing = [name for name in unused_columns(row) if row.fields.peek(name) != earlier_row.fields.peek(name)]
        if differing and not layout.question:
            example = "\\n".join(f"{{{name}}}" for name in [*differing, find_column(row, QUESTION, "question")])
            raise row.error(f'{cause} The rows differ in {", ".join(differing)}. Set `question`, as in "{example}".')
        if task.metric != "label":
            raise row.error(f"{cause} Remove one of the rows, or add what tells them apart to the question.")
