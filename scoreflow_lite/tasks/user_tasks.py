"""A user's own questions and answers."""

import re
from collections import Counter
from dataclasses import replace

from ..grading.options import YES_NO
from ..grading.phrases import is_prose
from ..grading.quantities import as_quantity
from ..task import Task
from .benchmarks import digest
from .decimals import tidied, uses_decimal_comma, with_point
from .multiple_choice import LISTS, Options, letters_of, options_of, place_of
from .rows import ANSWER, PLACEHOLDER, QUESTION, WANTED_COLUMNS, Layout, Row, column_name

SPLITS = {"": "", "train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
SHEET_ERROR = re.compile(r"#(?:N/A|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|ERROR)!|NAME\?)")
STORIES = ("body", "story", "scenario", "background")  # these open the question
PASSAGES = ("context", "passage", "paragraph", "article", "text")  # questions on one of these stay in one split
LABEL_COLUMNS = ("label", "class", "category", "sentiment", "intent")
FEW_LABELS, MOST_LABELS = 10, 100
FORMULA = re.compile(r"\\(?:[dt]?frac|sqrt|pi)(?![a-z])|[\w)]\^[\w{(]|[√π]|^-?\d*[a-z] ?[-+] ?\d+[a-z]?$|^-?\d+[xyz]$")
NOT_QUITE_A_NUMBER = re.compile(r"(?i)\([$€£]?[\d.,]+\)|[\d.,]+-|nan|-?inf|n/?a|null|-")


def own_tasks(rows: list[Row], names: list[str], layout: Layout) -> list[Task]:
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
        first, *others = (with_point(text, comma) for text in texts)
        task = Task(f"{name}/{row.text('id') or seen[name]}", "qa", problem, first, digest(passage) if passage else "")
        tasks.append(replace(task, kind=name, alternatives=tuple(others), split=split_of(row)))
    tasks = with_metrics(rows, tasks, options, layout)
    refuse_spreadsheet_habits(rows, tasks)
    computed = sum(task.metric in ("number", "math") for task in tasks)
    family = "math" if 2 * computed > len(tasks) and all(task.group == task.id for task in tasks) else "qa"
    return [replace(task, family=family) for task in tasks]


def problem_of(row: Row, layout: Layout) -> tuple[str, str]:
    """The whole text of the task, and its passage if it has one."""
    if layout.question:
        if missing := [name for name in layout.question_columns if not row.has(name)]:
            raise row.error(f"there is no '{missing[0]}' among the fields {', '.join(list(row.fields)[:12])}.")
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


def answers_of(row: Row, layout: Layout) -> list[str]:
    """A JSON list holds several answers, of which any is right."""
    column = answer_column(row, layout)
    value = row.fields[column]
    listed = value["text"] if isinstance(value, dict) and isinstance(value.get("text"), list) else None  # as in SQuAD
    texts = [row.as_text(column, text) for text in listed] if listed is not None else row.texts(column)
    return [tidied(re.sub(r"(?s)^.*####\s*(?=\S)", "", filled(row, column, text))) for text in texts or [""]]


def answer_column(row: Row, layout: Layout) -> str:
    if not layout.answer:
        return find_column(row, ANSWER, "answer")
    if not row.has(layout.answer_column):
        raise row.error(f"there is no '{layout.answer_column}' among the fields {', '.join(list(row.fields)[:12])}.")
    return layout.answer_column


def find_column(row: Row, groups: tuple[tuple[str, ...], ...], role: str) -> str:
    for names in groups:
        found = [name for name in names if row.has(name)]
        if differing := [name for name in found if row.fields[name] != row.fields[found[0]]]:
            raise row.error(f"the {role} could be '{found[0]}' or '{differing[0]}'. Say which, with `{role}`.")
        if found:
            return found[0]
    raise row.error(f"there is no {role} among the fields {', '.join(list(row.fields)[:12])}. {WANTED_COLUMNS}")


def split_of(row: Row) -> str:
    if (split := SPLITS.get(row.text("split").lower())) is None:
        raise row.error(f"the split is '{row.text('split')}'. Use train, validation or test, or leave it empty.")
    return split


def with_metrics(rows: list[Row], tasks: list[Task], options: list[Options], layout: Layout) -> list[Task]:
    """A row with options is a choice. Of the others, a few answers that recur are labels."""
    tasks = list(tasks)
    chosen = [place for place, its in enumerate(options) if is_choice(tasks[place], its, layout)]
    if chosen:
        its_rows, its_options = [rows[place] for place in chosen], [options[place] for place in chosen]
        letters = letters_of(its_rows, [tasks[place].answer for place in chosen], its_options, layout.answer_style)
        for place, letter in zip(chosen, letters):
            tasks[place] = replace(tasks[place], answer=letter, metric="choice", options=options[place].texts)
    others = [place for place, task in enumerate(tasks) if not task.metric]
    if others and layout.metric in ("choice", "code"):
        raise rows[others[0]].error(f"the metric {layout.metric} needs options or tests, and this row has none.")
    labels = labels_in([tasks[place] for place in others], rows[0], layout) if others else ()
    for place in others:
        task = tasks[place]
        if labels or (task.answer.lower() in YES_NO and not layout.metric):
            its = labels or next(pair for pair in (("yes", "no"), ("true", "false")) if task.answer.lower() in pair)
            listed = f"\nLabels: {', '.join(its)}" if labels else ""
            tasks[place] = replace(task, problem=task.problem + listed, metric="label", options=its)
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


def labels_in(tasks: list[Task], row: Row, layout: Layout) -> tuple[str, ...]:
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
    if not 2 <= len(labels) <= MOST_LABELS or any(len(label.split()) > 4 for label in labels):
        return ()
    recurring = 2 * len(labels) <= len(tasks)
    of_texts = not any(map(row.has, QUESTION[0] + QUESTION[1]))
    numeric = 2 * sum(metric_for(task) in ("number", "math") for task in tasks) > len(tasks)
    if answer_column(row, layout) in LABEL_COLUMNS:
        is_label = (recurring or of_texts) and (not numeric or (len(labels) <= 10 and all(map(str.isdigit, labels))))
    else:
        is_label = recurring and len(labels) <= FEW_LABELS and not numeric
    return labels if is_label else ()


def metric_for(task: Task) -> str:
    if all(map(as_quantity, (task.answer, *task.alternatives))):
        return "number"
    if is_prose(task.answer, task.problem):
        return "f1"
    return "math" if FORMULA.search(task.answer) else "exact"


def refuse_spreadsheet_habits(rows: list[Row], tasks: list[Task]) -> None:
    """In a column of numbers, (7) or n/a would be graded as words, and a total would become a task."""
    odd = [(row, task) for row, task in zip(rows, tasks, strict=True) if NOT_QUITE_A_NUMBER.fullmatch(task.answer)]
    if odd and 2 * sum(task.metric == "number" for task in tasks) > len(tasks) - len(odd):
        row, task = odd[0]
        raise row.error(f"the answer {task.answer} stands among numbers. Write it like 7 or -7, or remove the row.")
    if tasks and re.fullmatch(r"(?i)(?:(?:grand )?totals?|sum):?", tasks[-1].problem):
        raise rows[-1].error(f"'{tasks[-1].problem}' looks like a summary row, not a question. Remove it.")


def filled(row: Row, column: str, text: str) -> str:
    if not text:
        hint = " A merged cell, or a formula that was never calculated, reads as empty." if "sheet" in row.where else ""
        raise row.error(f"'{column}' is empty. Fill it in, or remove the row.{hint}")
    if SHEET_ERROR.fullmatch(text):
        raise row.error(f"'{column}' holds the spreadsheet error {text}.")
    return text


def questions_in(rows: list[Row], layout: Layout) -> list[Task]:
    """Tasks without answers or a family, for `solve`."""
    tasks = []
    for number, row in enumerate(rows, start=1):
        problem = problem_of(row, layout)[0]
        options = options_of(row, problem)
        task = Task(row.text("id") or str(number), "", problem + options.listed(), "")
        tasks.append(replace(task, metric="choice", options=options.texts) if options.listed() else task)
    return tasks
