"""Lessons 09 and 10: their fallbacks do what the searches do, and their figures and readings are true."""

import pytest
from matplotlib.colors import to_rgba
from test_searches import DIRECT, RETRY, REVIEW, STEPS, TRAIN, VALIDATION, scorer_for, world

from scoreflow_lite import ScoreFlowError, compare
from scoreflow_lite.course import read_record, recorded_runs
from scoreflow_lite.course.checkers.rivals import library_aflow_loop, library_skip_gains
from scoreflow_lite.course.plots.blocks import plot_blocks, plot_ranks, plot_skips
from scoreflow_lite.course.plots.rivals import plot_published_searches, plot_two_ways
from scoreflow_lite.course.plots.searches import descend, plot_tree
from scoreflow_lite.course.plots.style import operator_colour
from scoreflow_lite.rivals import Optimizer, Search, aflow, judgeflow, selection_probabilities
from scoreflow_lite.workflows import assemble

pytestmark = pytest.mark.filterwarnings("error")
PROGRAM = "    answer = programmer()\n"
LOOP = "    for _ in range(2):\n        answer = review(answer)\n"
AWKWARD = "$x^$ \\$ <b>\x00\t中"


def texts(ax):
    return [text.get_text() for text in ax.texts if text.get_text()]


def assert_legible(fig, ax):
    """No two texts overlap, none leaves the figure, and none crosses the edge of a box."""
    fig.canvas.draw()
    extents = [text.get_window_extent() for text in ax.texts if text.get_text()]
    boxes = [patch.get_window_extent() for patch in ax.patches]
    for place, extent in enumerate(extents):
        assert not extent.count_overlaps(extents[place + 1 :])
        for frame in [fig.bbox, *(box for box in boxes if box.overlaps(extent))]:
            assert frame.contains(*extent.min) and frame.contains(*extent.max)


def history_of(*nodes):
    return [
        dict(step=step, parent=parent, workflow=workflow, train_score=step / 20, validation_score=None)
        for step, (parent, workflow) in enumerate(nodes)
    ]


def framed(ax):
    return [place for place, patch in enumerate(ax.patches) if patch.get_linewidth() == 2]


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


def test_the_tree_hangs_children_under_their_parent_and_frames_what_is_new():
    grown = [(None, [STEPS]), (0, [STEPS, REVIEW]), (0, [PROGRAM]), (1, [STEPS, REVIEW, REVIEW])]
    history = history_of(*((parent, assemble(blocks)) for parent, blocks in grown))
    history[2]["author"] = "random"
    assert list(descend(history)) == [(0, 0), (1, 1), (3, 2), (2, 1)]
    fig = plot_tree(history, 3)
    scores, ax = fig.axes
    assert framed(ax) == [2, 5, 6]
    assert ax.patches[6].get_facecolor() == to_rgba(operator_colour("programmer"), 0.3)
    assert [text.get_text() for text in ax.texts if text.get_color() == "white"] == ["3"]
    assert texts(ax)[-1].endswith("in: 2.")
    assert_legible(fig, ax)
    dots = scores.transData.transform(scores.collections[0].get_offsets())
    numbers = {text.get_text(): ax.transData.transform(text.get_position())[1] for text in ax.texts}
    assert list(dots[:, 1]) == pytest.approx([numbers[str(step)] for step in range(4)])


def test_a_deep_tree_and_a_workflow_without_blocks_stay_legible():
    free = f"def workflow():\n    return custom({AWKWARD * 30!r})"
    chain = [(step, assemble([STEPS, RETRY, LOOP])) for step in range(11)]
    fig = plot_tree(history_of((None, free), *chain), 0)
    assert_legible(fig, fig.axes[1])


def test_each_block_shows_its_kind_and_what_it_gave():
    workflow = assemble([DIRECT, RETRY, LOOP])
    [scored] = scorer_for(world()).score([(workflow, TRAIN[0])])
    fig = plot_blocks(workflow, scored)
    shown = texts(fig.axes[0])
    assert [text[9:] for text in shown if text.startswith("block")] == ["a sequence", "a conditional", "a loop"]
    gave = [after for text, after in zip(shown, shown[1:]) if text == "gave"]
    assert gave == ["Answer: 22", "(called no operator)", "Answer: 0"]
    assert_legible(fig, fig.axes[0])
    with pytest.raises(ScoreFlowError, match="no blocks"):
        plot_blocks("def workflow():\n    return custom()")


def test_a_block_that_only_checks_gives_no_draft():
    workflow = assemble([DIRECT, "    if not passes(answer):\n        answer = programmer()\n"])
    [scored] = scorer_for(world()).score([(workflow, TRAIN[0])])
    assert texts(plot_blocks(workflow, scored).axes[0])[-1] == "(checked the answer, and kept it)"


def test_the_ranks_are_drawn_by_block_above_their_sums():
    fig = plot_ranks({AWKWARD: [3, 1, 2], "b": [3, 2, 1]}, 3, target=3)
    assert texts(fig.axes[0]) == ["2", "3", "1", "3", "2", "1", "5", "5", "2: the target"]
    assert_legible(fig, fig.axes[0])
    assert plot_ranks({}, 3, 1)._repr_png_()


def test_the_culprit_is_shaded():
    ax = plot_skips({"a": [0, 1], "b": [0.5, 0.5]}, {"a": 2, "b": None}).axes[0]
    assert [place for place, patch in enumerate(ax.patches) if patch.get_facecolor() != to_rgba("white")] == [1]
    assert plot_skips({}, {})._repr_png_()


def test_the_two_ways_are_legible():
    fig = plot_two_ways()
    assert_legible(fig, fig.axes[0])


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
