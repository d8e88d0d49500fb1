"""Three splits that share no problem and no group."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoreflow_lite.errors import ScoreFlowError
from scoreflow_lite.settings import Settings
from scoreflow_lite.tasks import Task
from scoreflow_lite.tasks.loading import load_tasks, tasks_to_evaluate
from scoreflow_lite.tasks.splits import split_tasks

ALL = Settings(profile="cpu", n_train="none", n_validation="none", n_test="none")


def make(count, source="a", **fields):
    return [Task(f"{source}/{n}", "math", f"{source} {n}?", "1", source=source, **fields) for n in range(count)]


def parts(splits):
    return splits.train, splits.validation, splits.test


def sizes_of(splits):
    return [len(part) for part in parts(splits)]


def naming(**options):
    return Settings.create(profile="cpu", **options)


@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 1, 1]), (10, [1, 1, 8]), (300, [40, 20, 240])])
def test_a_benchmark_is_split_one_to_four(count, sizes):
    assert sizes_of(split_tasks(make(count, benchmark=True), ALL)) == sizes


@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 1, 1]), (10, [5, 2, 3]), (60, [30, 12, 18])])
def test_half_of_ones_own_tasks_train(count, sizes):
    assert sizes_of(split_tasks(make(count), naming())) == sizes


@pytest.mark.parametrize(
    ("answer", "rows", "sizes"),
    [("#### 4", 180, [24, 12, 144]), ("4", 180, [90, 36, 54]), ("#### 4", 60, [30, 12, 18])],
)
def test_a_file_is_a_benchmark_if_it_has_the_layout_and_the_size_of_one(tmp_path, answer, rows, sizes):
    (tmp_path / "gsm8k.csv").write_text("question,answer\n" + "".join(f"Q{n}?,{answer}\n" for n in range(rows)))
    assert sizes_of(split_tasks(load_tasks(tmp_path / "gsm8k.csv"), naming())) == sizes


@pytest.mark.parametrize(
    ("benchmark", "named", "sizes"),
    [
        (False, {"n_train": 30}, [30, 12, 18]),
        (False, {"n_train": 50}, [50, 4, 6]),
        (False, {"n_train": 10}, [10, 20, 30]),
        (False, {"n_test": 4}, [40, 16, 4]),
        (False, {"n_train": 5, "n_validation": 5, "n_test": 50}, [5, 5, 50]),
        (False, {"n_test": "none"}, [30, 12, 18]),
        (True, {"n_train": 34}, [34, 2, 24]),
    ],
)
def test_named_sizes_are_exact_and_the_others_share_the_rest(benchmark, named, sizes):
    assert sizes_of(split_tasks(make(60, benchmark=benchmark), naming(**named))) == sizes


def test_sizes_that_cannot_be_had_say_why():
    with pytest.raises(ScoreFlowError, match="n_train = 59: .* share 60 different tasks"):
        split_tasks(make(60), naming(n_train=59))
    on_passages = [replace(task, group=str(n // 20)) for n, task in enumerate(make(60))]
    with pytest.raises(ScoreFlowError, match="n_train = 30: tasks on one passage stay together"):
        split_tasks(on_passages, naming(n_train=30))


def test_sizes_only_cap_a_split_that_the_source_fixes():
    tasks = [task for name in ("train", "validation", "test") for task in make(4, name, split=name)]
    assert sizes_of(split_tasks(tasks, naming(n_train=9, n_test=2))) == [4, 4, 2]
    published = make(30) + make(5, "b", split="test")
    assert sizes_of(split_tasks(published, naming(test_tasks="b", n_train=25, n_test=9))) == [25, 5, 5]


def test_evaluate_scores_all_tasks_unless_a_size_is_named():
    tasks = make(500)
    assert tasks_to_evaluate(tasks, naming()) == tasks_to_evaluate(tasks, naming(n_test=10, split="all")) == tasks
    assert tasks_to_evaluate(tasks, naming(n_test=10)) == split_tasks(tasks, ALL).test[:10]
    assert [task.split for task in tasks_to_evaluate(load_tasks("starter"), naming(n_test=10))] == ["test"] * 10


def test_the_seed_decides_and_small_sizes_take_a_prefix():
    tasks = make(300)
    full = split_tasks(tasks, ALL)
    assert full == split_tasks(tasks, ALL) != split_tasks(tasks, replace(ALL, seed=1))
    capped = split_tasks(tasks, naming(n_train=5, n_validation=4, n_test=3))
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


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(1, 3), min_size=40, max_size=50),
    st.dictionaries(st.sampled_from(["n_train", "n_validation", "n_test"]), st.integers(1, 11)),
    st.booleans(),
)
def test_named_sizes_part_no_group(group_sizes, named, benchmark):
    groups = [str(group) for group, size in enumerate(group_sizes) for _ in range(size)]
    tasks = [replace(task, group=group) for task, group in zip(make(len(groups), benchmark=benchmark), groups)]
    splits = split_tasks(tasks, naming(**named))
    used = [task for part in parts(splits) for task in part]
    assert all(parts(splits)) and len(set(used)) == len(used)
    assert {name: len(getattr(splits, name.removeprefix("n_"))) for name in named} == named
    assert sum(len({task.group for task in part}) for part in parts(splits)) == len({task.group for task in used})
