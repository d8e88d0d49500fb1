"""The loaders and graders on real benchmark rows. studies/graders.py checks every row; these take a sample."""

from itertools import islice

import pytest
from graders import DATA, labelled, problem_files, references

from scoreflow_lite.grading import grade, run_tests
from scoreflow_lite.settings import Settings
from scoreflow_lite.tasks.loading import load_tasks
from scoreflow_lite.tasks.splits import split_tasks

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark files in ../shared/data are absent")


@pytest.mark.parametrize("path", problem_files(), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_file_loads_and_its_references_score_1(path):
    assert {task.kind for task in load_tasks(path)} == {path.parent.name}
    for task, text in references(path, step=20 if path.parent.name in ("mbpp", "humaneval") else 1):
        assert grade(task, text) == 1, task.id
        if task.public_tests:
            assert run_tests(task, text, "\n".join(task.public_tests)) is None, task.id


def test_gsm8k_labels():
    agreed = [grade(task, output) == label for task, output, label in labelled("gsm8k")]
    assert sum(agreed) >= 0.995 * len(agreed)


def test_math_labels():
    accepted = [grade(task, output) for task, output, label in labelled("math") if label == 1]
    assert sum(accepted) >= 0.98 * len(accepted)


def test_code_labels():
    cases = [case for name in ("mbpp", "humaneval") for case in islice(labelled(name), 0, None, 5)]
    assert sum(grade(task, output) == label for task, output, label in cases) >= 0.98 * len(cases)


@pytest.mark.parametrize("name", ["drop", "hotpotqa"])
def test_answers_marked_fully_right_are_accepted(name):
    accepted = [grade(task, output) == 1 for task, output, label in labelled(name) if label == 1]
    assert sum(accepted) >= 0.98 * len(accepted)


def test_aflows_drop_splits_overlap_and_ours_do_not():
    splits = split_tasks(load_tasks(sorted(DATA.glob("drop/aflow_*"))), Settings(n_test=None))
    assert splits.dropped >= 5
    assert not {task.group for task in splits.train + splits.validation} & {task.group for task in splits.test}
