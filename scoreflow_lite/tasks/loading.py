"""From a name or a path to tasks."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import ScoreFlowError
from ..grading.metrics import metric_of
from ..progress import say
from ..score_tables import FAITHFUL, is_faithful
from ..settings import Settings, suggest
from .benchmarks import BENCHMARKS, Reader, hub_rows, recognize
from .files import read_rows
from .listed import faithful_tasks, listed_among
from .rows import MOST_CHARACTERS, Layout, SourceRow, column_name
from .splits import Splits, named_sizes, split_tasks
from .starter import starter_tasks
from .task import FAMILIES, Task
from .user_tasks import own_tasks, questions_in

Source = str | os.PathLike[str]
GIVEN_IN_PYTHON = "given in Python"  # the setting `tasks`, where the tasks came as a list
STARTERS = ["starter", *(f"starter:{family}" for family in FAMILIES)]
SPLITS = {"": "", "train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
SMALLEST_BENCHMARK = 164  # HumanEval's tasks. Fewer in a benchmark's layout are too few for the paper's split


def load_tasks(
    source: Source | Sequence[Source],
    *,
    seed: int = 0,
    difficulty: int = 2,
    test_tasks: Source | Sequence[Source] | None = None,
    question: str | None = None,
    answer: str | None = None,
    metric: str | None = None,
    kind: str | None = None,
    score_table: bool = False,
) -> list[Task]:
    """The tasks of "starter", a benchmark's name or a file; or of several, in a list or joined by commas.

    The other arguments are the settings of the same names. With `score_table`, only the table's tasks are kept.
    """
    names, test_names = source_names(source), source_names(test_tasks) if test_tasks else []
    if score_table and len(names) == 1 and is_faithful(names[0]):
        return faithful_tasks(None if names[0].lower() == FAITHFUL else existing_file(names[0]))
    if FAITHFUL in map(str.lower, names + test_names):
        raise ScoreFlowError(f"{FAITHFUL} can only be replayed, and only by itself. Set score_table.")
    if kind and all(name.lower() in [*STARTERS, *BENCHMARKS] for name in names + test_names):
        raise ScoreFlowError(f"kind names a column of a file, and {', '.join(names)} is no file. Leave it out.")
    layout = Layout(question, answer, metric, kind)
    # A training file and its test file are read together, so that they agree on their labels and their numbers.
    paired = len(names) == len(test_names)
    together = list(map(list, zip(names, test_names))) if paired else [[name] for name in names + test_names]
    tasks: list[Task] = []
    seen: Counter[str] = Counter()
    for task in (task for each in together for task in load_sources(each, seed, difficulty, layout, score_table)):
        seen[task.id] += 1
        if seen[task.id] > 1:
            new_id = f"{task.id}#{seen[task.id]}"
            task = replace(task, id=new_id, group=new_id if task.group == task.id else task.group)
        tasks.append(replace(task, metric=metric_of(task), split="test" if task.source in test_names else task.split))
    return listed_among(tasks) if score_table and names != ["starter"] else tasks


def source_names(source: Source | Sequence[Source]) -> list[str]:
    if isinstance(source, str) and not os.path.exists(os.path.expanduser(source)):  # a file's own name may hold a comma
        source = [part.strip() for part in source.split(",") if part.strip()]
    parts = source if isinstance(source, list | tuple) else [source]
    return list(dict.fromkeys(map(str, parts))) or [""]


def load_sources(names: list[str], seed: int, difficulty: int, layout: Layout, whole: bool) -> list[Task]:
    tasks: list[Task] = []
    own: dict[str, list[SourceRow]] = {}
    for name in names:
        if name.lower() in STARTERS:
            made = starter_tasks(seed, difficulty, name.lower().partition(":")[2] or None)
            tasks += [replace(task, source=name) for task in made]
            continue
        rows = hub_rows(name.lower(), whole) if name.lower() in BENCHMARKS else read_rows(existing_file(name), layout)
        if not rows:
            raise ScoreFlowError(f"{name} holds no tasks.")
        read = None if layout.question or layout.answer else recognize(rows[0])
        rows[0].fields.read.clear()
        if read:
            found = [checked(row, task, name, layout) for row in rows for task in benchmark_tasks(read, row, layout)]
            tasks += described(name, rows, [replace(t, benchmark=len(found) >= SMALLEST_BENCHMARK) for t in found])
        else:
            own[name] = rows
    if own:
        rows, sources = [row for each in own.values() for row in each], [name for name in own for _ in own[name]]
        made = own_tasks(rows, [Path(name).stem for name in sources], layout)
        found = [checked(row, task, name, layout) for row, task, name in zip(rows, made, sources)]
        for name in own:
            tasks += described(name, own[name], [task for task in found if task.source == name])
    return tasks


def described(name: str, rows: list[SourceRow], tasks: list[Task]) -> list[Task]:
    """Say how a source was read, and which of its columns were not."""
    families, metrics = sorted({task.family for task in tasks}), sorted(set(map(metric_of, tasks)))
    read_as = f"family {', '.join(families)}, metric {', '.join(metrics)}"
    say(f"{Path(name).name}: {len(tasks):,} tasks, {read_as}.{columns_left_out(rows)}")
    return tasks


def columns_left_out(rows: list[SourceRow]) -> str:
    used = {column for row in rows for column in row.fields.read}
    unused = [column for column in dict.fromkeys(c for row in rows for c in row.fields) if column not in used]
    return f" Columns not used: {', '.join(column or '(unnamed)' for column in unused)}." if unused else ""


def existing_file(name: str) -> Path:
    path = Path(os.path.expanduser(name))
    if not os.path.isfile(path):
        nearby = [str(path.parent / other) for other in os.listdir(path.parent)] if os.path.isdir(path.parent) else []
        hint = suggest(name, [*STARTERS, *BENCHMARKS, FAITHFUL, *nearby])
        raise ScoreFlowError(f"'{name}' is neither a file nor one of starter, {', '.join(BENCHMARKS)}.{hint}")
    return path


def benchmark_tasks(read: Reader, row: SourceRow, layout: Layout) -> list[Task]:
    try:
        return [replace(task, metric=layout.metric or task.metric) for task in read(row)]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it has no field {error}" if isinstance(error, KeyError) else "a field has the wrong form"
        raise row.error(f"the file starts in {read.__name__}'s layout, but this row breaks it: {cause}.") from None


def checked(row: SourceRow, task: Task, source: str, layout: Layout) -> Task:
    """The task with its source, its split and its kind, if its texts can be used."""
    for part, text in (("problem", task.problem), ("answer", task.answer)):
        if not text:
            raise row.error(f"the {part} is empty.")
        if len(text) > MOST_CHARACTERS:
            raise row.error(f"the {part} has {len(text):,} characters, over the limit of {MOST_CHARACTERS:,}.")
        if re.search("[\ud800-\udfff]", text):
            raise row.error(f"the {part} holds half of a Unicode character (a lone surrogate).")
    if layout.kind and source.lower() not in BENCHMARKS:
        task = replace(task, kind=row.text(row.column([[column_name(layout.kind)]])) or task.kind)
    if (split := SPLITS.get(row.text("split").lower())) is None:
        raise row.error(f"the split is '{row.text('split')}'. Use train, validation or test, or leave it empty.")
    return replace(task, source=source, split=split)


def prepare(settings: Settings | None, options: dict[str, Any]) -> tuple[Settings, list[Task]]:
    """In Python, `tasks` may also be a list of `Task`."""
    given: Any = options.get("tasks")
    make = settings.changed if settings else Settings.create
    if is_task_list(given):
        if len({task.id for task in given}) < len(given):
            raise ScoreFlowError("Two of these tasks have the same id.")
        for task in given:
            if task.family not in FAMILIES or not (isinstance(task.problem, str) and isinstance(task.answer, str)):
                raise ScoreFlowError(f"Task {task.id} needs the family math, qa or code, and its texts as strings.")
        settings = make(**options | {"tasks": GIVEN_IN_PYTHON})
        if settings.test_tasks or settings.question or settings.answer or settings.kind:
            raise ScoreFlowError("test_tasks, question, answer and kind are for files. A Task has `split` and `kind`.")
        tasks = [replace(task, metric=settings.metric or task.metric) for task in given]
        return settings, listed_among(tasks) if settings.score_table else tasks
    settings = make(**options)
    if settings.tasks == GIVEN_IN_PYTHON:
        raise ScoreFlowError("This run's tasks were given in Python. Pass them again, as `tasks`.")
    return settings, tasks_of(settings)


def tasks_of(settings: Settings) -> list[Task]:
    names = ("difficulty", "test_tasks", "question", "answer", "metric", "kind", "score_table")
    how = {name: getattr(settings, name) for name in names}
    return load_tasks(settings.tasks, seed=settings.shared_seed, **how)


def is_task_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(task, Task) for task in value)


def tasks_to_evaluate(tasks: list[Task], settings: Settings) -> list[Task]:
    """The split that the settings name; else the test split, if they name a size; else every task.

    Of the starter set, every task means as many as the settings ask for.
    """
    if settings.split != "all":
        return list(getattr(split_tasks(tasks, settings), settings.split))
    if named_sizes(settings) and "split" not in settings.given:
        return split_tasks(tasks, settings).test
    generated = [task for task in tasks if task.source.lower() in STARTERS]
    if not generated or settings.tasks == GIVEN_IN_PYTHON:
        return tasks
    splits = split_tasks(generated, settings)
    return splits.train + splits.validation + splits.test + [t for t in tasks if t.source.lower() not in STARTERS]


def load_questions(name: str, question: str | None = None) -> list[Task]:
    """The questions of a task file, which needs no answers. A .txt file holds one question a line."""
    path, layout = existing_file(name), Layout(question, has_answers=False)
    if not (rows := read_rows(path, layout)):
        raise ScoreFlowError(f"{name} holds no questions.")
    tasks = list(questions_in(rows, layout))
    say(f"{path.name}: {len(tasks):,} questions.{columns_left_out(rows)}")
    return tasks


def splits_of(settings: Settings) -> Splits:
    """The training, validation and test tasks that a run with these settings gets."""
    return split_tasks(tasks_of(settings), settings)
