"""A user's own questions and answers."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from ..grading.options import YES_NO
from ..grading.phrases import ASKS_FOR_A_FORM, dates_meant, is_prose
from ..grading.quantities import as_quantity
from . import columns
from .answer_lists import as_one_answer, refuse_unclear_list, with_all_options
from .benchmarks import digest
from .columns import answer_column, find_column, named_column
from .decimals import tidied, uses_decimal_comma, with_point
from .labels import with_labels
from .multiple_choice import LISTS, Options, letters_of, options_of, place_of
from .rows import PLACEHOLDER, QUESTION, Layout, SourceRow, column_name, is_chat
from .task import Task

SPLITS = {"": "", "train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
SHEET_ERROR = re.compile(r"#(?:N/A|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|ERROR)!|NAME\?)")
STORIES = ("body", "story", "scenario", "background")  # these open the question
PASSAGES = ("context", "passage", "paragraph", "article", "text")  # questions on one of these stay in one split
LABEL_COLUMNS = ("label", *columns.TOPICS)
FEW_LABELS, MOST_LABELS = 10, 100
FORMULA = re.compile(r"\\(?:[dt]?frac|sqrt|pi)(?![a-z])|[\w)]\^[\w{(]|[√π]|^-?\d*[a-z] ?[-+] ?\d+[a-z]?$|^-?\d+[xyz]$")
# Algebra has no word of two letters. It holds a relation, a spaced sum or a sum in brackets, which "A+" does not.
ALGEBRA = re.compile(r"(?:[a-z](?![a-z])|[-+*/=<>≤≥()., \d])+")
OPERATION = re.compile(r"[\w)] ?[=<>≤≥]=? ?-?[\w(]|[\w)] [-+] [\w(]|\(\w+[-+]\w+\)")
DIGIT_CODE = re.compile(r"0\d+")  # no one writes a number so, and in a code the zeros count
NOT_QUITE_A_NUMBER = re.compile(r"(?i)\([$€£]?[\d.,]+\)|[\d.,]+-|nan|-?inf|n/?a|null|-")


def own_tasks(rows: list[SourceRow], names: list[str], layout: Layout) -> list[Task]:
    """One task a row. `names` holds each row's file. Whole columns decide how the answers are read and graded."""
    answers = [answers_of(row, layout) for row in rows]
    comma = uses_decimal_comma([(row, text) for row, texts in zip(rows, answers) for text in texts])
    tasks, options = [], []
    seen: Counter[str] = Counter()
    for row, name, texts in zip(rows, names, answers):
        seen[name] += 1
        problem, passage = problem_of(row, layout)
        options.append(options_of(row, problem))
        if not set(layout.question_columns) & set(LISTS):
            problem += options[-1].listed()
        first, *others = dict.fromkeys(with_point(text, comma) for text in texts)
        task = Task(f"{name}/{row.text('id') or seen[name]}", "qa", problem, first, digest(passage) if passage else "")
        tasks.append(replace(task, kind=name, alternatives=tuple(others), split=split_of(row)))
        columns.refuse_rival_answers(row, task, options[-1], layout)
        columns.refuse_remark_as_question(row, layout)
    tasks = with_metrics(rows, tasks, options, layout)
    refuse_spreadsheet_habits(rows, tasks)
    if not layout.metric:
        refuse_unclear_dates(rows, tasks)
    columns.refuse_hidden_options(rows, tasks, layout)
    if layout.list_meaning == "all":
        tasks = [with_all_options(task) if task.metric == "choice" else task for task in tasks]
    elif not layout.list_meaning:
        for row, task in zip(rows, tasks):
            refuse_unclear_list(row, answer_column(row, layout), task)
    columns.refuse_contradictions(rows, tasks, layout)
    return [replace(task, family=family_for(task)) for task in tasks]


def family_for(task: Task) -> str:
    """Math offers `programmer`, which helps where the answer is computed and not read from a passage."""
    computed = task.metric in ("number", "math") or (task.metric == "exact" and DIGIT_CODE.fullmatch(task.answer))
    return "math" if computed and task.group == task.id else "qa"


def problem_of(row: SourceRow, layout: Layout) -> tuple[str, str]:
    """The whole text of the task, and its passage if it has one."""
    if layout.question:
        for name in layout.question_columns:
            named_column(row, name)
        filled(row, layout.question_columns[0], "".join(text for n in layout.question_columns for text in row.texts(n)))
        return PLACEHOLDER.sub(lambda name: "\n".join(row.texts(column_name(name[1]))), layout.template).strip(), ""
    beside = [name for name in ("instruction", "input") if row.has(name) and name != layout.answer_column]
    column = (
        "instruction"
        if len(beside) == 2 and not any(map(row.has, QUESTION[0]))
        else find_column(row, QUESTION, "question")
    )
    nested = row.fields[column]
    question = row.as_text(column, nested["stem"] if isinstance(nested, dict) and "stem" in nested else nested)
    parts = [row.text("instruction"), row.text(*STORIES), filled(row, column, question), row.text("input")]
    problem = "\n".join(dict.fromkeys(filter(None, parts)))
    passages = [text for name in PASSAGES if name not in (column, layout.answer_column) for text in row.texts(name)]
    passage = "\n".join(text for text in dict.fromkeys(passages) if text and text != question)
    return (f"Passage: {passage}\nQuestion: {problem}" if passage else problem), passage


def answers_of(row: SourceRow, layout: Layout) -> list[str]:
    """The answer, or each item of a list. A list of which all is needed becomes one text, unless it names options."""
    column = answer_column(row, layout)
    value = row.fields[column]
    if isinstance(value, list) and not is_chat(value) and layout.list_meaning == "all":
        if not options_of(row, problem_of(row, layout)[0]).texts:
            return [as_one_answer(row, column, value)]
    elif isinstance(value, list) and any(isinstance(item, list) for item in value):
        raise row.error(f"'{column}' is a list of lists. If it is one answer, set `answer` to {column}:all.")
    listed = value["text"] if isinstance(value, dict) and isinstance(value.get("text"), list) else None  # as in SQuAD
    texts = [row.as_text(column, text) for text in listed] if listed is not None else row.texts(column)
    return [tidied(re.sub(r"(?s)^.*####\s*(?=\S)", "", filled(row, column, text))) for text in texts or [""]]


def split_of(row: SourceRow) -> str:
    if (split := SPLITS.get(row.text("split").lower())) is None:
        raise row.error(f"the split is '{row.text('split')}'. Use train, validation or test, or leave it empty.")
    return split


def with_metrics(rows: list[SourceRow], tasks: list[Task], options: list[Options], layout: Layout) -> list[Task]:
    """A row with options is a choice. Of the others, a few answers that recur are labels."""
    tasks = list(tasks)
    chosen = [place for place, its in enumerate(options) if is_choice(tasks[place], its, layout)]
    named = [(place, answer) for place in chosen for answer in (tasks[place].answer, *tasks[place].alternatives)]
    if named:
        its_rows, its_options = [rows[place] for place, _ in named], [options[place] for place, _ in named]
        letters = iter(letters_of(its_rows, [answer for _, answer in named], its_options, layout.answer_style))
        for place in chosen:
            first, *more = dict.fromkeys(islice(letters, 1 + len(tasks[place].alternatives)))
            task = replace(tasks[place], answer=first, alternatives=tuple(more))
            tasks[place] = replace(task, metric="choice", options=options[place].texts)
    others = [place for place, task in enumerate(tasks) if not task.metric]
    if others and layout.metric in ("choice", "code"):
        raise rows[others[0]].error(f"the metric {layout.metric} needs options or tests, and this row has none.")
    labels = labels_in([tasks[place] for place in others], rows[0], layout) if others else ()
    for place in others:
        task = tasks[place]
        if labels:
            tasks[place] = with_labels(task, labels)
        elif task.answer.lower() in YES_NO and not layout.metric:
            pair = ("yes", "no") if task.answer.lower() in ("yes", "no") else ("true", "false")
            tasks[place] = replace(task, metric="label", options=pair)
        else:
            tasks[place] = replace(task, metric=layout.metric or metric_for(task))
    return tasks


def is_choice(task: Task, options: Options, layout: Layout) -> bool:
    if layout.metric not in (None, "choice") or len(options.texts) < 2:
        return False
    # Lettered lines in a question may be its steps or its facts.
    return not options.in_question or any(
        place_of(task.answer, options, style) is not None for style in ("letter", "text")
    )


def labels_in(tasks: list[Task], row: SourceRow, layout: Layout) -> tuple[str, ...]:
    """The labels, if these answers are labels. The first spelling of each stands for the others."""
    spellings: dict[str, str] = {}
    for task in tasks:
        spellings.setdefault(task.answer.casefold(), task.answer)
    labels = tuple(sorted(spellings.values(), key=str.casefold))
    if layout.metric:
        if layout.metric == "label" and len(labels) > MOST_LABELS:
            raise row.error(f"there are {len(labels):,} labels, over the limit of {MOST_LABELS}. Use the metric exact.")
        return labels if layout.metric == "label" else ()
    for pair in (("yes", "no"), ("true", "false")):
        if set(spellings) <= set(pair):
            return pair
    if layout.list_meaning == "all":
        return ()
    if not 2 <= len(labels) <= MOST_LABELS or any(len(label.split()) > 4 for label in labels):
        return ()
    recurring = 2 * len(labels) <= len(tasks)
    of_texts = columns.is_about_a_text(row)
    numeric = 2 * sum(metric_for(task) in ("number", "math") for task in tasks) > len(tasks)
    if answer_column(row, layout) in LABEL_COLUMNS:
        is_label = (recurring or of_texts) and (not numeric or (len(labels) <= 10 and all(map(str.isdigit, labels))))
    else:
        is_label = recurring and len(labels) <= FEW_LABELS and not numeric
    return labels if is_label else ()


def metric_for(task: Task) -> str:
    if DIGIT_CODE.fullmatch(task.answer):
        return "exact"
    if all(map(as_quantity, (task.answer, *task.alternatives))):
        return "number"
    if is_algebra(task.answer):
        return "math"
    if is_prose(task.answer, task.problem):
        return "f1"
    return "math" if FORMULA.search(task.answer) else "exact"


def is_algebra(answer: str) -> bool:
    return bool(ALGEBRA.fullmatch(answer) and OPERATION.search(answer)) and any(map(str.isalpha, answer))


def refuse_spreadsheet_habits(rows: list[SourceRow], tasks: list[Task]) -> None:
    """In a column of numbers, (7) or n/a would be graded as words, and a total would become a task."""
    odd = [(row, task) for row, task in zip(rows, tasks, strict=True) if NOT_QUITE_A_NUMBER.fullmatch(task.answer)]
    if odd and 2 * sum(task.metric == "number" for task in tasks) > len(tasks) - len(odd):
        row, task = odd[0]
        raise row.error(f"the answer {task.answer} stands among numbers. Write it like 7 or -7, or remove the row.")
    if tasks and re.fullmatch(r"(?i)(?:(?:grand )?totals?|sum):?", tasks[-1].problem):
        raise rows[-1].error(f"'{tasks[-1].problem}' looks like a summary row, not a question. Remove it.")


def refuse_unclear_dates(rows: list[SourceRow], tasks: list[Task]) -> None:
    """A reply that spells out its month could not be compared with 01/02/2024."""
    for row, task in zip(rows, tasks, strict=True):
        if task.metric == "exact" and len(dates_meant(task.answer)) > 1 and not ASKS_FOR_A_FORM.search(task.problem):
            raise row.error(
                f"the date {task.answer} can be read in two ways. Write it like 2024-12-31, "
                "or set `metric` to exact if a reply must write it just so."
            )


def filled(row: SourceRow, column: str, text: str) -> str:
    if not text:
        hint = " A merged cell, or a formula that was never calculated, reads as empty." if "sheet" in row.where else ""
        raise row.error(f"'{column}' is empty. Fill it in, or remove the row.{hint}")
    if SHEET_ERROR.fullmatch(text):
        raise row.error(f"'{column}' holds the spreadsheet error {text}.")
    return text


def questions_in(rows: list[SourceRow], layout: Layout) -> list[Task]:
    """Tasks without answers or a family, for `solve`."""
    tasks = []
    for number, row in enumerate(rows, start=1):
        problem = problem_of(row, layout)[0]
        options = options_of(row, problem)
        task = Task(row.text("id") or str(number), "", problem + options.listed(), "")
        tasks.append(replace(task, metric="choice", options=options.texts) if options.listed() else task)
    return tasks
