"""The figures of learning draw the numbers that they are given, and survive a run that had no pairs."""

import numpy as np
import pytest
import torch

from scoreflow_lite import score_dpo_loss
from scoreflow_lite.course.exercises import library_version
from scoreflow_lite.course.floor import loss_floor
from scoreflow_lite.course.plots import comparisons, learning
from scoreflow_lite.course.plots.diagrams import plot_own_loop
from scoreflow_lite.pairs import Sample, make_groups

pytestmark = pytest.mark.filterwarnings("error")
PROGRAM = "def workflow():\n    return programmer()"
REVIEWED = "def workflow():\n    answer = programmer()\n    return review(answer)"


def drawn(fig):
    assert fig._repr_png_().startswith(b"\x89PNG")
    return fig.axes


def test_the_arrow_on_the_loss_surface_points_downhill():
    dpo, good_loser, _ = drawn(learning.loss_surface(score_dpo_loss, [(1.0, 0.0), (1.0, 0.75)]))
    assert dpo.texts[0].xy == pytest.approx([2, -2])
    assert good_loser.texts[0].xy == pytest.approx([2, -0.5])


@pytest.mark.parametrize(("reward", "covered"), [(0.0, (0, 1)), (4.0, (0, 0.25)), (-4.0, (0.75, 1))])
def test_influence_marks_the_theorems_range_and_the_fall(reward, covered):
    scores = torch.linspace(0, 1, 10)
    (ax,) = drawn(learning.influence(scores, {reward: scores * (1 - scores)}))
    box = ax.patches[0].get_bbox()
    assert (box.x0, box.x1) == pytest.approx(covered)
    assert np.isfinite(ax.lines[-1].get_ydata()).tolist() == [False] * 5 + [True] * 5


@pytest.mark.parametrize("steps", [1, 2])
def test_an_iterations_samples_are_credited_to_the_adapter_that_drew_them(steps):
    history = [
        {"step": 0, "train_score": None, "validation_score": 0.3, "validation_interval": [0.2, 0.5]},
        {"step": 1, "train_score": 0.25, "validation_score": 0.6, "validation_interval": [0.4, 0.7]},
    ][:steps]
    (ax,) = drawn(comparisons.score_by_iteration(history, chosen=steps - 1))
    assert [bar[:, 1].tolist() for bar in ax.collections[0].get_segments()] == [[0.2, 0.5], [0.4, 0.7]][:steps]
    assert [line.get_xydata().tolist() for line in ax.lines[1:]] == {1: [[[0, 0.3]]], 2: [[[0, 0.25]], [[1, 0.6]]]}[
        steps
    ]


def test_each_kind_is_split_among_its_workflows_and_text_stays_text():
    before = [{"kind": r"$\bad$", "workflow": f"return own_{n}()"} for n in range(10)]
    after = [{"kind": r"$\bad$", "workflow": workflow} for workflow in (PROGRAM, PROGRAM, PROGRAM, REVIEWED)]
    fig = comparisons.workflows_by_kind(before, after)
    left, right = drawn(fig)
    assert sum(bar.get_width() for bar in left.patches) == pytest.approx(1)
    assert [(bar.get_width(), bool(bar.get_hatch())) for bar in right.patches] == [(0.75, False), (0.25, True)]
    assert "program" in [text.get_text() for text in fig.legends[0].texts]


def test_a_gain_is_labelled_by_its_interval_not_by_its_mean():
    gains = {"a": (0.2, (0.1, 0.3)), "b": (0.2, (-0.1, 0.5)), "c": (-0.2, (-0.3, -0.1))}
    (ax,) = drawn(comparisons.paired_gains(gains, "gain"))
    assert [text.get_text() for text in ax.texts] == ["better", "inconclusive", "worse"]


def test_the_loss_curve_adds_up_each_tasks_latest_term_and_goes_on_through_the_iterations():
    dataset = [{"weights": [0.5, 0.25]}, {"weights": [0.25]}]
    (ax,) = drawn(learning.plot_loss([(dataset, [(1, 0.125), (0, 0.5), (1, 0.0)]), (dataset, [(0, 0.375)])]))
    assert [line.get_xydata().tolist() for line in ax.lines[:2]] == [[[1, 0.5], [2, 0.625], [3, 0.5]], [[4, 0.5]]]
    assert len(drawn(learning.plot_loss([]))[0].lines) == 1


def test_the_validation_axis_fits_the_scores():
    rows = [
        {"step": n, "train_score": None, "validation_score": s, "validation_interval": [s - 0.05, s + 0.05]}
        for n, s in enumerate((0.6, 0.7))
    ]
    low, high = drawn(comparisons.score_by_iteration(rows))[0].get_ylim()
    assert 0.5 < low < 0.55 and 0.75 < high < 0.8


def test_a_block_is_scaled_by_its_largest_magnitude_and_rounded():
    (ax,) = drawn(learning.plot_nf4_block(torch.tensor([-4.0, 1.0, 3.0]), torch.tensor([-1.0, 0, 1])))
    assert [line.get_ydata().tolist() for line in ax.lines] == [[-1, 0.25, 0.75], [-1, 0, 1]]


def test_the_loop_credits_only_the_pieces_that_it_is_given():
    shown = repr(plot_own_loop({"make_pairs": sorted, "pair_dataset": library_version("pair_dataset")}))
    assert "score. make_dataset, make_pairs (yours), pair_dataset (the library's). train. validate." in shown
    assert "sample, nucleus (yours)." in repr(plot_own_loop({"nucleus": sorted}, {"sample": ["nucleus"]}))


def test_tasks_that_disagree_leave_a_floor_that_only_reading_them_gets_under():
    dataset = [
        {"task_id": "x", "workflows": ["A", "B"], "scores": [1.0, 0.0], "pairs": [(0, 1)], "weights": [0.75]},
        {"task_id": "y", "workflows": ["B", "A"], "scores": [1.0, 0.0], "pairs": [(0, 1)], "weights": [0.25]},
    ]
    blind, entropy = loss_floor(dataset), -0.75 * np.log(0.75) - 0.25 * np.log(0.25)
    assert (blind[0], blind[-1]) == pytest.approx((np.log(2), entropy), abs=0.003)
    assert loss_floor(dataset, sees=str)[-1] < 0.003 and loss_floor([])[-1] == 0
    (ax,) = drawn(learning.plot_loss([(dataset, [(0, 0.5)])], floors=[0.25]))
    assert ax.collections[0].get_segments()[0][:, 1].tolist() == [0.25, 0.25]


@pytest.mark.parametrize(("name", "alpha"), [("DPO", 0), ("Score-DPO", 3)])
def test_the_first_pushes_are_the_gradients_of_the_librarys_loss(name, alpha):
    scores, rewards = [1, 0.9, 0.9, 0.3, 0], torch.zeros(5, requires_grad=True)
    [group] = make_groups([Sample("", str(place), score) for place, score in enumerate(scores)], alpha)
    for pair in group.pairs:
        counted = (scores[pair.winner], scores[pair.loser]) if alpha else (1, 0)
        (pair.weight * score_dpo_loss(rewards[pair.winner], rewards[pair.loser], *counted)).backward()
    pushes = learning.first_pushes(scores)[name]
    assert (pushes / pushes[0]).tolist() == pytest.approx((rewards.grad / rewards.grad[0]).tolist(), abs=1e-5)
