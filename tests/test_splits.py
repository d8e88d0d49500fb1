"""Three splits that share no problem and no group."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoreflow_lite.errors import ScoreFlowError
from scoreflow_lite.settings import Settings
from scoreflow_lite.tasks import Task, split_tasks

ALL = Settings(n_train=None, n_validation=None, n_test=None)


def make(count, source="a", **fields):
    return [Task(f"{source}/{n}", "math", f"{source} {n}?", "1", source=source, **fields) for n in range(count)]


def parts(splits):
    return splits.train, splits.validation, splits.test


@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 1, 1]), (10, [1, 1, 8]), (300, [40, 20, 240])])
def test_one_to_four(count, sizes):
    assert list(map(len, parts(split_tasks(make(count), ALL)))) == sizes


def test_the_seed_decides_and_caps_take_a_prefix():
    tasks = make(300)
    full = split_tasks(tasks, ALL)
    assert full == split_tasks(tasks, ALL) != split_tasks(tasks, replace(ALL, seed=1))
    capped = split_tasks(tasks, Settings(n_train=5, n_validation=4, n_test=3))
    assert parts(capped) == (full.train[:5], full.validation[:4], full.test[:3])


def test_fixed_splits_keep_their_order():
    fixed = tuple(make(4, name, split=name) for name in ("train", "validation", "test"))
    tasks = [replace(task, source="") for part in fixed for task in part]
    assert parts(split_tasks(tasks, replace(ALL, seed=5))) == (tasks[:4], tasks[4:8], tasks[8:])


def test_duplicates_are_dropped_and_counted():
    tasks = make(20)
    copies = [replace(task, id=f"b/{n}", source="b", problem=f" {task.problem}\n") for n, task in enumerate(tasks[:5])]
    assert split_tasks(tasks + copies, ALL) == replace(split_tasks(tasks, ALL), dropped=5)


def test_combined_sources_are_even_under_the_caps_and_split_as_they_do_alone():
    splits = split_tasks(make(1000) + make(100, "b"), Settings(n_train=10, n_validation=6, n_test=40))
    assert [set(Counter(task.source for task in part).values()) for part in parts(splits)] == [{5}, {3}, {20}]
    assert [task for task in splits.test if task.source == "b"] == split_tasks(make(100, "b"), ALL).test[:20]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([], "at least 3"),
        (make(2), "at least 3"),
        (make(9, group="one passage"), "these tasks have 1"),
        (make(9, split="test"), "left for train or validation"),
        (make(9, split="dev"), "the split 'dev'"),
    ],
)
def test_what_cannot_be_split_says_why(tasks, message):
    with pytest.raises(ScoreFlowError, match=message):
        split_tasks(tasks, ALL)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc")), max_size=40), st.integers(0, 99))
def test_every_task_lands_once_and_no_group_straddles(extra, seed):
    rows = [(0, "a"), (1, "b"), (2, "c"), *extra]
    tasks = [Task(str(n), "qa", f"{n}?", "x", f"g{group}", source=source) for n, (group, source) in enumerate(rows)]
    splits = parts(split_tasks(tasks, replace(ALL, seed=seed)))
    assert all(splits) and Counter(task for part in splits for task in part) == Counter(tasks)
    assert sum(len({task.group for task in part}) for part in splits) == len({task.group for task in tasks})
