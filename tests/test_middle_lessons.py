"""Lessons 04 to 06: their stand-ins for the student's answers, their figures, and what they say of the score table."""

import re
from random import Random
from statistics import fmean

import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgba

from scoreflow_lite import Settings, load_tasks
from scoreflow_lite.course import followed_scores, paired_interval, table_scores
from scoreflow_lite.course.checkers.loss import library_workflow_log_prob
from scoreflow_lite.course.checkers.scores import check_paired_bootstrap, library_make_pairs, library_paired_bootstrap
from scoreflow_lite.course.plots.learning import plot_menu, plot_policies, plot_shift_and_masks
from scoreflow_lite.course.plots.scores import plot_bootstrap, plot_pairs
from scoreflow_lite.course.plots.style import OPERATOR_COLOURS
from scoreflow_lite.course.plots.traces import workflow_name
from scoreflow_lite.generator import Generator
from scoreflow_lite.models.masks import allowed_tokens, matcher_for
from scoreflow_lite.workflows import OPERATORS


@pytest.fixture(scope="module")
def table():
    return table_scores()


@torch.no_grad()
def test_the_exercises_log_probability_is_the_generators(tiny_llama):
    generator = Generator(Settings.create(generator=tiny_llama, score_table=True, dtype="float32"), OPERATORS)
    prompt, workflow = generator.prompt(load_tasks("starter")[0]), generator.mask.sequences[5]
    ids = torch.tensor([*prompt, *workflow])
    logits, counted = generator.network(input_ids=ids[None]).logits[0], torch.arange(len(ids)) >= len(prompt)
    allowed, matcher = ~counted[:, None].expand(logits.shape), matcher_for(generator.model, generator.mask)
    for place, token in enumerate(workflow, start=len(prompt)):
        allowed[place, allowed_tokens(matcher)] = True
        matcher.consume_token(token)
    wanted = generator.log_pi(prompt, [workflow]).item()
    assert wanted < -1 and library_workflow_log_prob(logits, ids, counted, allowed).item() == pytest.approx(
        wanted, 1e-3
    )


@pytest.mark.parametrize(("n", "least", "most"), [(6, 1.15, 1.6), (300, 0.95, 1.05)])
def test_the_librarys_interval_is_the_plain_one_widened_for_few_groups(n, least, most):
    a, b = np.random.default_rng(0).random((2, 2 * n)).tolist()
    groups = [str(place % n) for place in range(2 * n)]
    plain = library_paired_bootstrap(a, b, groups, Random(0), 8000)
    assert least < np.ptp(paired_interval(a, b, groups)) / np.ptp(plain) < most


def test_no_luck_of_the_draw_fails_a_right_bootstrap():
    for skipped in range(1, 30):

        def answer(a, b, groups, rng, resamples=2000, skipped=skipped):
            rng.randbytes(4 * skipped)
            return library_paired_bootstrap(a, b, groups, rng, resamples)

        check_paired_bootstrap(answer)


def test_what_lesson_05_says_of_the_score_table(table):
    held = {False: [], True: []}
    for row in table:
        scores = [fmean(cell.grades[:2]) for cell in row]
        for w, lo in library_make_pairs(scores):
            held[scores[w] - scores[lo] > 0.5].append(row[w].grades[2] > row[lo].grades[2])
    assert fmean(held[False]) < 0.5 < fmean(held[True])


def test_the_followed_tasks_scores_are_its_row_of_the_table(table):
    cells = followed_scores()
    [row] = [row for row in table if row[0].task == cells[0].task]
    assert [(cell.workflow, cell.grades) for cell in cells] == [(cell.workflow, cell.grades) for cell in row]


def test_each_workflow_of_the_menu_has_a_name_of_its_own(table):
    names = [workflow_name(cell.workflow) for cell in table[0]]
    assert len(set(names)) == 21 and {"program", "steps, retry with direct", "direct, compare with program"} < set(
        names
    )
    assert workflow_name("def workflow():\n    a = programmer()\n    a = review(a)") == "program, then review"


def test_the_bootstraps_figure_draws_whole_groups_and_gives_their_means():
    draws, spread = plot_bootstrap([1, 1, 0, 0], [0, 0, 0, 1], ["x", "x", "y", "z"]).axes
    for (x, y, z), label in zip(draws.images[0].get_array(), draws.get_yticklabels(), strict=True):
        assert x + y + z == 3 and label.get_text().endswith(f"{(2 * x - z) / (2 * x + y + z):+.2f}")
    assert sum(bar.get_height() for bar in spread.containers[0]) == 2000


@pytest.mark.parametrize(
    ("weights", "cells"), [([], ["0.50", "1.00", "0.50"]), ([0.8, 0.15, 0.05], ["0.150", "0.800", "0.050"])]
)
def test_a_pairs_cell_lies_in_its_winners_row_and_its_losers_column(weights, cells):
    view = plot_pairs(["x = a()", "x = b()", "x = c()"], [0.0, 1.0, 0.5], [(1, 0), (1, 2), (2, 0)], weights)
    wanted = "A: b, 1.00 | · | {} | {}\nB: c, 0.50 | · | · | {}\nC: a, 0.00 | · | · | ·"
    assert repr(view).endswith(wanted.format(*cells))


def test_the_menus_figure_ranks_by_score_and_marks_what_was_trained_on():
    before, after = torch.tensor([0.75, 0.25]), torch.tensor([0.125, 0.875])
    (ax,) = plot_menu({"x = a()": 0.0, "x = b()": 1.0}, before, after, paired=["x = a()"]).axes
    assert [(label.get_text()[0], label.get_weight()) for label in ax.get_yticklabels()] == [
        ("b", "normal"),
        ("a", "bold"),
    ]
    assert [bar.get_width() for bar in ax.patches] == [0.25, 0.75, 0.875, 0.125]


def test_the_marked_cells_multiply_to_the_workflows_probability():
    logits = torch.arange(12.0).reshape(4, 3).cos()
    ids, counted = torch.tensor([0, 1, 2, 0]), torch.tensor([False, False, True, True])
    allowed = torch.tensor([[1, 1, 1], [1, 1, 1], [0, 1, 1], [1, 0, 1]]).bool()
    shown = repr(plot_shift_and_masks(["a", "b", "c"], logits, ids, counted, allowed)).partition("chance of")[2]
    marked = [float(text) for text in re.findall(r"\[(.*?)\]", shown)]
    chance = library_workflow_log_prob(logits, ids, counted, allowed).exp().item()
    assert np.prod(marked) == pytest.approx(chance, abs=1e-3)
    assert len(marked) == shown.count("×") == 2


def test_a_policys_bar_is_divided_by_probability_in_the_operators_colours():
    (ax,) = plot_policies(["custom", "programmer then review"], {"π": torch.tensor([0.25, 0.75])}).axes
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [(0, 0.25), (0.25, 0.75)]
    assert ax.patches[1].get_facecolor() == to_rgba(OPERATOR_COLOURS["programmer"])
    assert [bool(bar.get_hatch()) for bar in ax.patches] == [False, True]
