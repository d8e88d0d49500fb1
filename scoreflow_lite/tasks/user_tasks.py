"""A user's own questions and answers. Where a file can be read in two ways, loading stops and asks."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_uppercase

from ..grading.metrics import metric_of
from ..grading.numbers import as_number
from ..grading.options import YES_NO
from ..grading.phrases import ASKS_FOR_A_FORM, dates_meant, same_phrase
from .answers import answers_of, filled, uses_decimal_comma, with_point
from .benchmarks import digest
from .multiple_choice import LISTS, Options, as_choice, options_of, place_of, read_target_scores, style_of
from .rows import ANSWER, ANSWER_STYLES, PLACEHOLDER, QUESTION, TRUTH, Layout, SourceRow, column_name
from .task import Task, with_labels

STORIES = ("body", "story", "scenario", "background")  # these open the question
PASSAGES = ("context", "passage", "paragraph", "article", "text")  # questions on one of these stay in one split
MOST_LABELS = 100
TOPICS = ("class", "category", "sentiment", "intent")  # the answer to a text, but often only the topic of a question
BOOKKEEPING = re.compile(r"|id|.*_id|index|idx|no|nr|number|split|unnamed_\d+")
NOT_QUITE_A_NUMBER = re.compile(r"(?i)\([$€£]?[\d.,]+\)|[\d.,]+-|nan|-?inf|n/?a|null|-")
ASKS_FOR_SEVERAL = re.compile(r"(?i)\b(?:list|all|both|each|every|sort|order|pair|two|three|are|were)\b")


def own_tasks(rows: list[SourceRow], names: list[str], layout: Layout) -> list[Task]:
    """One task a row. `names` holds each row's file. Whole columns decide how the answers are read and graded."""
    problems, groups, options = zip(*(question_of(row, layout) for row in rows))
    answers = [answers_of(row, layout, bool(its.texts)) for row, its in zip(rows, options)]
    comma = uses_decimal_comma([(row, text) for row, texts in zip(rows, answers) for text in texts])
    tasks = []
    seen: Counter[str] = Counter()
    for row, name, problem, group, its, texts in zip(rows, names, problems, groups, options, answers):
        seen[name] += 1
        first, *others = dict.fromkeys(with_point(text, comma) for text in texts)
        task_id = f"{name}/{row.text('id') or seen[name]}"
        tasks.append(Task(task_id, "qa", problem, first, group, kind=name, alternatives=tuple(others)))
        refuse_unclear_columns(row, first, its, layout)
    tasks = list(with_metrics(rows, tasks, list(options), layout))
    for refuse in (refuse_spreadsheet_habits, refuse_hidden_options, refuse_unclear_lists, refuse_contradictions):
        refuse(rows, tasks, layout)
    return [finished(task, row.fields[layout.answer_in(row)]) for row, task in zip(rows, tasks)]


def finished(task: Task, cell: object) -> Task:
    """Math offers `programmer`, which helps where the answer is computed and not read from a passage."""
    computed = task.metric in ("number", "math") or (task.metric == "exact" and task.answer.isdigit())  # 007
    shown = [text for text in getattr(cell, "shown", ()) if text != task.answer and not task.options]
    family = "math" if computed and task.group == task.id else "qa"
    return replace(task, family=family, alternatives=(*task.alternatives, *shown))


def question_of(row: SourceRow, layout: Layout) -> tuple[str, str, Options]:
    """The whole text of the task, a name for its passage if it has one, and its options."""
    if layout.answer_column in ("", "target_scores"):
        read_target_scores(row)
    problem, passage = problem_of(row, layout)
    options = options_of(row, problem)
    listed = "" if set(layout.question_columns) & set(LISTS) else options.listed()
    return problem + listed, digest(passage) if passage else "", options


def problem_of(row: SourceRow, layout: Layout) -> tuple[str, str]:
    """The whole text of the task, and its passage if it has one."""
    if layout.question:
        for name in layout.question_columns:
            row.column([[name]])
        filled(row, layout.question_columns[0], "".join(text for n in layout.question_columns for text in row.texts(n)))
        return PLACEHOLDER.sub(lambda name: "\n".join(row.texts(column_name(name[1]))), layout.template).strip(), ""
    beside = [name for name in ("instruction", "input") if row.has(name) and name != layout.answer_column]
    is_instruction = len(beside) == 2 and not any(map(row.has, QUESTION[0]))
    column = "instruction" if is_instruction else row.column(QUESTION, "question")
    nested = row.fields[column]
    question = row.as_text(column, nested["stem"] if isinstance(nested, dict) and "stem" in nested else nested)
    parts = [row.text("instruction"), row.text(*STORIES), filled(row, column, question), row.text("input")]
    problem = "\n".join(dict.fromkeys(filter(None, parts)))
    passages = [text for name in PASSAGES if name not in (column, layout.answer_column) for text in row.texts(name)]
    passage = "\n".join(text for text in dict.fromkeys(passages) if text and text != question)
    return (f"Passage: {passage}\nQuestion: {problem}" if passage else problem), passage


def with_metrics(rows: list[SourceRow], tasks: list[Task], options: list[Options], layout: Layout) -> Iterator[Task]:
    choices = [each for each in zip(rows, tasks, options) if is_choice(*each[1:], layout)]
    picks = [(row, answer, its) for row, task, its in choices for answer in (task.answer, *task.alternatives)]
    style = layout.says(*ANSWER_STYLES) or style_of(picks)
    others = [task.answer for task, its in zip(tasks, options) if not is_choice(task, its, layout)]
    labels = labels_in(others, rows[0], layout)
    for row, task, its in zip(rows, tasks, options):
        if is_choice(task, its, layout):
            yield as_choice(row, task, its, style, bool(layout.says("all")))
        elif layout.metric in ("choice", "code"):
            raise row.error(f"the metric {layout.metric} needs options or tests, and this row has none.")
        elif labels:
            yield with_labels(task, labels)
        elif task.answer.lower() in YES_NO and not layout.metric:
            pair = ("yes", "no") if task.answer.lower() in ("yes", "no") else ("true", "false")
            yield replace(task, metric="label", options=pair)
        else:
            yield replace(task, metric=layout.metric or metric_of(task))


def is_choice(task: Task, options: Options, layout: Layout) -> bool:
    # Lettered lines in a question may be its steps or its facts.
    is_named = not options.in_question or place_of(task.answer, options, "mixed") is not None
    return layout.metric in (None, "choice") and len(options.texts) > 1 and is_named


def labels_in(answers: list[str], row: SourceRow, layout: Layout) -> list[str]:
    """A classifier's labels, which every prompt will list. So `metric` or the header must say that it is one."""
    labels = sorted({answer.casefold(): answer for answer in reversed(answers)}.values(), key=str.casefold)
    if layout.metric == "label" and len(labels) > MOST_LABELS:
        raise row.error(f"there are {len(labels):,} labels, over the limit of {MOST_LABELS}. Use the metric exact.")
    is_named = layout.answer_in(row) in TOPICS or (layout.answer_in(row) == "label" and is_about_a_text(row))
    is_measure = any(as_number(label) is not None and len(label) > 2 for label in labels)  # such as 3.5 stars
    are_few = 2 <= len(labels) <= MOST_LABELS and all(len(label.split()) <= 4 for label in labels)
    is_classifier = is_named and are_few and not is_measure and not layout.says("all")
    return labels if layout.metric == "label" or (is_classifier and not layout.metric) else []


def questions_in(rows: list[SourceRow], layout: Layout) -> Iterator[Task]:
    """Tasks without answers or a family, for `solve`."""
    for number, row in enumerate(rows, start=1):
        problem, _, options = question_of(row, layout)
        task = Task(row.text("id") or str(number), "", problem, "")
        yield replace(task, metric="choice", options=options.texts) if options.listed() else task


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


def refuse_spreadsheet_habits(rows: list[SourceRow], tasks: list[Task], layout: Layout) -> None:
    """Among numbers, (7) or n/a would be graded as words. 01/02/2024 is two dates, and a total is no task."""
    others = [task for task in tasks if not NOT_QUITE_A_NUMBER.fullmatch(task.answer)]
    of_numbers = 2 * sum(task.metric == "number" for task in tasks) > len(others)
    for row, task in zip(rows, tasks):
        if of_numbers and NOT_QUITE_A_NUMBER.fullmatch(task.answer):
            raise row.error(f"the answer {task.answer} stands among numbers. Write it like 7 or -7, or remove the row.")
        is_free = task.metric == "exact" and not layout.metric and not ASKS_FOR_A_FORM.search(task.problem)
        if is_free and len(dates_meant(task.answer)) > 1:
            advice = "Write it like 2024-12-31, or set `metric` to exact if a reply must write it just so."
            raise row.error(f"the date {task.answer} can be read in two ways. {advice}")
    if re.fullmatch(r"(?i)(?:(?:grand )?totals?|sum):?", tasks[-1].problem):
        raise rows[-1].error(f"'{tasks[-1].problem}' looks like a summary row, not a question. Remove it.")


def refuse_hidden_options(rows: list[SourceRow], tasks: list[Task], layout: Layout) -> None:
    """If every answer could point into unused columns such as pick1 and pick2, the model would never see them."""
    unused = [] if layout.question or any(task.metric == "choice" for task in tasks) else unused_columns(rows[0])
    stems = [re.sub(r"\d+$|_[a-z]$", "", name) for name in unused]
    for name, stem in zip(unused, stems):
        size = len(value) if isinstance(value := rows[0].fields.peek(name), list) else stems.count(stem)
        places = {*map(str, range(size + 1)), *ascii_uppercase[:size]}
        if size > 1 and all(task.answer.upper() in places for task in tasks):
            advice = "Rename them to 'options' (a list) or option_1, option_2 and so on, or set `question`."
            raise rows[0].error(f"the answers may point to unused options in '{name}' and the like. {advice}")


def refuse_unclear_lists(rows: list[SourceRow], tasks: list[Task], layout: Layout) -> None:
    """A list holds alternatives, unless something in the row says that it may be one answer."""
    for row, task in zip(rows, tasks):
        if task.alternatives and not layout.says("any", "all"):
            column, items = layout.answer_in(row), [task.answer, *task.alternatives]
            numbers, question = set(map(as_number, items)), task.problem.rpartition("\nQuestion: ")[2].casefold()
            different_things = task.metric in ("choice", "label") or (None not in numbers and len(numbers) > 1)
            several = ASKS_FOR_SEVERAL.search(question) or all(item.casefold() in question for item in items)
            if isinstance(row.fields[column], list) and (different_things or (several and column != "answers")):
                advice = f"Say which, with `answer`: {column}:any or {column}:all."
                raise row.error(f"'{column}' is a list. Is any one item right, or are all of them the answer? {advice}")


def refuse_contradictions(rows: list[SourceRow], tasks: list[Task], layout: Layout) -> None:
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
            raise row.error(f'{cause} The rows differ in {", ".join(differing)}. Set `question`, as in "{example}".')
        if task.metric != "label":
            raise row.error(f"{cause} Remove one of the rows, or add what tells them apart to the question.")
