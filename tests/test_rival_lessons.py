"""Lessons 09 and 10: their fallbacks do what the searches do, and their figures and readings are true."""

import pytest
from test_searches import DIRECT, RETRY, REVIEW, STEPS, TRAIN, VALIDATION, scorer_for, world

from scoreflow_lite import ScoreFlowError, compare
from scoreflow_lite.course import read_record, recorded_runs
from scoreflow_lite.course.checkers.rivals import library_aflow_loop, library_skip_gains
from scoreflow_lite.course.plots.searches import plot_published_searches, plot_ranks, plot_skips, plot_tree
from scoreflow_lite.course.plots.traces import plot_blocks
from scoreflow_lite.rivals import Optimizer, Search, aflow, judgeflow, selection_probabilities
from scoreflow_lite.workflows import assemble

pytestmark = pytest.mark.filterwarnings("error")
PROGRAM = "    answer = programmer()\n"
LOOP = "    for _ in range(2):\n        answer = review(answer)\n"


def history_of(*nodes):
    return [
        dict(step=step, parent=parent, workflow=workflow, train_score=step / 20, validation_score=None)
        for step, (parent, workflow) in enumerate(nodes)
    ]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_lessons_loop_grows_the_same_tree_as_aflow(seed):
    ours, tree = (Search(scorer_for(world(), rounds=12, seed=seed), TRAIN, VALIDATION) for _ in range(2))
    aflow.explore(ours)
    optimizer = Optimizer(tree)

    def choose(scores):
        return tree.rng.choices(range(len(scores)), selection_probabilities(scores))[0]

    def expand(parent):
        optimizer.edit(parent, parent.failures)
        return tree.nodes[-1]

    nodes = library_aflow_loop(tree.add(tree.template), range(12), choose, expand, aflow.has_converged)
    assert len(nodes) >= 8
    assert [(node.parent, node.workflow) for node in nodes] == [(node.parent, node.workflow) for node in ours.nodes]


def test_the_lessons_gains_are_the_true_blame():
    scorer, blocks = scorer_for(world()), [DIRECT, RETRY, REVIEW]
    failures = scorer.score([(assemble(blocks), TRAIN[0])])
    gains = library_skip_gains(blocks, lambda some: scorer.score([(assemble(some), TRAIN[0])])[0].score)
    assert [gains] == judgeflow.true_blame(scorer, failures) == [[0, 0, 1]]


def test_the_tree_hangs_children_under_their_parent_and_marks_what_is_new():
    grown = [(None, [STEPS]), (0, [STEPS, REVIEW]), (0, [PROGRAM]), (1, [STEPS, REVIEW, REVIEW])]
    history = history_of(*((parent, assemble(blocks)) for parent, blocks in grown))
    history[2]["author"] = "random"
    shown = repr(plot_tree(history, 3))
    assert [line for line in shown.splitlines() if line.startswith("Workflow")] == [
        "Workflow 0, the root: train 0.00",
        "Workflow 1, from 0: train 0.05",
        "Workflow 3, from 1: train 0.15. Chosen",
        "Workflow 2, from 0 by a random edit: train 0.10",
    ]
    new = [part.partition("\n")[0] for part in shown.split("\nnew\n")[1:]]
    assert new == [block.strip() for block in (REVIEW, REVIEW, PROGRAM)]
    assert "return custom()" in repr(plot_tree(history_of((None, "def workflow():\n    return custom()")), 0))


def test_each_block_shows_its_kind_and_what_it_gave():
    workflow = assemble([DIRECT, RETRY, LOOP])
    [scored] = scorer_for(world()).score([(workflow, TRAIN[0])])
    shown = repr(plot_blocks(workflow, scored)).splitlines()
    assert [line[9:] for line in shown if line.startswith("block")] == ["a sequence", "a conditional", "a loop"]
    gave = [line[6:] for line in shown if line.startswith("Gave")]
    assert gave == ["Answer: 22", "(kept the answer as it was)", "Answer: 0"]
    with pytest.raises(ScoreFlowError, match="no blocks"):
        plot_blocks("def workflow():\n    return custom()")


def test_a_block_that_only_checks_gives_no_draft():
    workflow = assemble([DIRECT, "    if not passes(answer):\n        answer = programmer()\n"])
    [scored] = scorer_for(world()).score([(workflow, TRAIN[0])])
    assert repr(plot_blocks(workflow, scored)).endswith("(kept the answer as it was)")


def test_the_ranks_stand_by_block_above_their_sums():
    shown = repr(plot_ranks({"a": [3, 1, 2], "b": [3, 2, 1]}, 3, target=3))
    assert shown.endswith("a | 2 | 3 | 1\nb | 3 | 2 | 1\nsum of ranks | 5 | 5 | [2]")
    assert "block 3" in repr(plot_ranks({}, 3, 1))


def test_the_culprit_is_marked():
    shown = repr(plot_skips({"a": [0, 1], "b": [0.5, 0.5]}, {"a": 2, "b": None}))
    assert shown.endswith("a | 0 | [+1]\nb | +0.5 | +0.5") and "No task failed" in repr(plot_skips({}, {}))


def test_a_published_search_has_a_dot_for_each_scored_workflow_and_a_line_to_each_scored_parent():
    gsm8k = plot_published_searches(read_record("aflow_runs")["benchmarks"]).axes[0]
    dots = gsm8k.collections[0].get_offsets()
    assert len(dots) == 24 and len(gsm8k.lines) == 23  # the root has no scores
    assert dots[:2].ravel().tolist() == pytest.approx([2, 0.826, 3, 0.872])
    assert gsm8k.lines[0].get_xydata().tolist() == dots[:2].tolist()


def verdicts_against_scoreflow(*names, study):
    rows = compare(recorded_runs("scoreflow", *names, study=study)).rows
    return list({row["method"]: row["verdict"] for row in rows}.values())[1:]


def test_the_records_say_what_lesson_09_reads_in_them():
    assert verdicts_against_scoreflow("aflow", "fixed", "cot", study="combined") == ["inconclusive"] + ["worse"] * 2
