"""A user's own questions and answers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ..grading.metrics import metric_of
from ..grading.numbers import as_number
from ..grading.options import YES_NO
from .answers import answers_of, filled, uses_decimal_comma, with_point
from .benchmarks import digest
from .doubts import TOPICS, is_about_a_text, refuse_unclear_answers, refuse_unclear_columns
from .multiple_choice import LISTS, Options, as_choice, options_of, place_of, read_target_scores, style_of
from .rows import ANSWER_STYLES, PLACEHOLDER, QUESTION, Layout, SourceRow, column_name
from .task import Task, with_labels

STORIES = ("body", "story", "scenario", "background")  # these open the question
PASSAGES = ("context", "passage", "paragraph", "article", "text")  # questions on one of these stay in one split
MOST_LABELS = 100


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
    refuse_unclear_answers(rows, tasks, layout)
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
