"""The starter set: computed answers, and wordings that the splits do not share."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from scoreflow_lite import Settings, grade, load_tasks
from scoreflow_lite.tasks.splits import split_tasks
from scoreflow_lite.tasks.starter import KINDS, THINGS, starter_tasks

DIFFICULTIES = pytest.mark.parametrize("difficulty", [1, 2, 3])


@DIFFICULTIES
def test_the_cpu_splits_are_full_even_and_share_no_wording(difficulty):
    splits = split_tasks(load_tasks("starter", difficulty=difficulty), Settings(profile="cpu"))
    parts = splits.train, splits.validation, splits.test
    groups = [{task.group for task in part} for part in parts]
    assert splits.dropped == 0 and [len(each) for each in groups] == [8 * 8, 8 * 3, 8 * 13]
    assert len(set.union(*groups)) == sum(map(len, groups))
    assert [Counter(task.kind for task in part) for part in parts] == [dict.fromkeys(KINDS, n) for n in (12, 9, 39)]


def test_no_wording_is_listed_twice():
    wordings = [wording for _, _, texts in KINDS.values() for wording in texts]
    assert len(set(wordings)) == len(wordings)


def test_a_seed_changes_the_tasks_but_moves_no_wording():
    first, other = starter_tasks(0), starter_tasks(1)
    assert first == starter_tasks(0)
    assert sum(a.problem == b.problem for a, b in zip(first, other, strict=True)) < len(first) / 20
    assert [(task.group, task.split) for task in first] == [(task.group, task.split) for task in other]


@DIFFICULTIES
def test_references_score_1_and_other_answers_0(difficulty):
    tasks = load_tasks("starter", difficulty=difficulty)
    for task in tasks:
        if task.family != "code":
            assert (grade(task, f"Answer: {task.answer}"), grade(task, "Answer: 987654321")) == (1, 0), task.id
    code = [task for task in tasks if task.family == "code"]
    with ThreadPoolExecutor(2) as threads:
        assert set(threads.map(lambda task: grade(task, task.answer), code[::17])) == {1}
    for task in code:  # the rest without the sandbox, which takes a process each
        tests = "\n".join([*task.public_tests, task.hidden_tests])
        exec(f"{task.answer}\n{tests}", {})
        assert task.public_tests[0] in task.problem and task.public_tests[0] not in task.hidden_tests
        with pytest.raises(AssertionError):
            exec(f"def {task.entry_point}(values): return values\n{task.hidden_tests}", {})


@DIFFICULTIES
def test_answers_follow_from_the_problems_text(difficulty):
    for task in starter_tasks(3, difficulty):
        if task.kind == "arithmetic":
            a, b = map(int, re.findall(r"\d+", task.problem))
            assert int(task.answer) == a * b
        elif task.kind == "records":
            *sentences, question = task.problem.split(". ")
            [said] = [sentence for sentence in sentences if sentence.split()[0] in question]
            assert re.findall(r"\d+", said) == [task.answer]
        elif task.kind == "letters":
            *letter, word = sorted(re.findall(r'"(\w+)"', task.problem), key=len)
            assert task.answer in ([str(word.count(letter[0]))] if letter else [word[::-1], str(len(word))])
        elif task.kind == "puzzles":
            numbers = permutations(map(int, re.findall(r"\d+", task.problem)), 3)
            assert any(a * int(task.answer) + b == c for a, b, c in numbers)
        elif task.kind == "categories":
            words = set(re.findall(r"\w+", task.problem))
            [kind] = [kind for kind, things in THINGS.items() if task.answer in things]
            assert kind in task.problem and words & set(THINGS[kind]) == {task.answer}
        elif task.kind == "reading":
            assert task.problem.count(task.answer) >= 1 and task.answer not in task.problem.split(". ")[-1].split()


def test_difficulty_lengthens_the_problems():
    lengths = [sum(len(task.problem) for task in starter_tasks(0, difficulty)) for difficulty in (1, 2, 3)]
    assert lengths[0] < lengths[1] < lengths[2]


@pytest.mark.parametrize("family", ["math", "qa", "code"])
def test_one_family_is_that_part_of_the_whole_set(family):
    assert starter_tasks(family=family) == [task for task in starter_tasks() if task.family == family] != []
