"""The helpers and figures of lessons 00 to 04."""

import itertools
import runpy
from pathlib import Path
from random import Random

import pytest
import torch
from matplotlib.colors import to_hex
from scripted import scripted_scorer

from scoreflow_lite import Settings, Task
from scoreflow_lite.course import followed_samples, followed_task, table_scores
from scoreflow_lite.course.checkers.sampling import library_draw_token, library_masked_softmax, library_nucleus
from scoreflow_lite.course.checkers.workflows import library_program_or_reason
from scoreflow_lite.course.plots.sampling import DARK, plot_draw, plot_next_token, plot_tokens
from scoreflow_lite.course.plots.scores import plot_score_table
from scoreflow_lite.course.plots.traces import plot_runs
from scoreflow_lite.course.sources import as_workflow
from scoreflow_lite.models.decoding import Job, Row, choose

SEEDS = itertools.count()
TASK = Task("t", "math", "Ida has 6 crates of 7 jars. How many jars?", "42")


def run(source, reply, task=TASK):
    """The source is a whole workflow, or the one call that it makes."""
    source = source if "def " in source else f"def workflow():\n    return {source}"
    settings = Settings.create(seed=next(SEEDS))  # another seed, so that no earlier reply comes from the cache
    scorer = scripted_scorer(reply if callable(reply) else lambda request: reply, settings)
    return scorer.score([(source, task)], 1)[0]


def texts(figure, colour=None):
    return [each.get_text() for each in figure.axes[0].texts if colour is None or each.get_color() == colour]


def crashes_then_reasons(request):
    return "```python\n1 / 0\n```" if request.prefill else "Answer: 42"


def test_a_workflow_with_helpers_runs_on_the_executor_and_so_does_an_installed_librarys():
    answers = runpy.run_path(Path(__file__).parent / "answers" / "workflows.py")["ANSWERS"]
    sources = [as_workflow(answer) for answer in answers["program_or_reason"]["right"]]
    for source in [*sources, as_workflow(library_program_or_reason)]:
        scored = run(source, crashes_then_reasons)
        assert scored.score == 1 and [step.operator for step in scored.traces[0].steps][:2] == ["programmer", "custom"]


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.3, 1.0), (2.0, 0.7)])
def test_the_exercises_together_are_the_librarys_sampler(temperature, top_p):
    logits = torch.randn(50, generator=torch.Generator().manual_seed(0))
    p = library_nucleus(library_masked_softmax(logits, torch.ones(50, dtype=bool), temperature).tolist(), top_p)
    rows = [Row(0, Job([], 1, temperature, top_p=top_p), Random(seed), None) for seed in range(100)]
    assert [library_draw_token(p, 1 - Random(seed).random()) for seed in range(100)] == choose(
        logits.repeat(100, 1), rows
    )


def test_runs_stand_side_by_side_with_their_paths_and_grades():
    runs = {"A": run("review(custom())", "Answer: 42"), "B": run("custom()", "Answer: 7"), "C": run("1 / 0", "")}
    shown = repr(plot_runs(runs)).splitlines()
    assert shown[:4] == [
        "A: right, grade 1",
        f"Task: {TASK.problem}",
        "Operators: custom → review",
        "Returned: Answer: 42",
    ]
    assert shown[5] == "B: wrong, grade 0" and shown[8:10] == ["Returned: Answer: 7", "Known answer: 42"]
    assert shown[13].startswith("Returned: ZeroDivisionError")


def test_the_score_tables_figure_keeps_each_score_under_its_workflow_and_kind():
    table = table_scores()
    ax = plot_score_table(table).axes[0]
    names, kinds = ([label.get_text() for label in labels] for labels in (ax.get_yticklabels(), ax.get_xticklabels()))
    assert len(set(names)) == len(table[0]) and kinds[0] == "arithmetic"
    wanted = [row[2].score for row in table if row[0].task.kind == "arithmetic"]
    assert table[0][2].workflow.endswith("programmer()\n    return answer")
    assert ax.images[0].get_array()[names.index("program"), : len(wanted)].tolist() == wanted


def test_every_profile_follows_one_training_task_whose_eight_workflows_have_the_tables_scores():
    task = followed_task(Settings.create(profile="smoke"))
    [row] = (row for row in table_scores() if row[0].task == task)
    scores, samples = {cell.workflow: cell.score for cell in row}, followed_samples()
    assert [sample.score for sample in samples] == pytest.approx([scores[sample.workflow] for sample in samples])
    assert len(samples) == 8 and len({sample.score for sample in samples}) >= 3


def test_a_token_with_a_choice_lists_the_options_and_a_long_list_is_cut():
    view = plot_tokens(["def", " a", ""], {1: [" a", *"bcdefghij"]})
    assert repr(view) == "def ·a (of ·a | b | c | d | e | f | 4 more) (end) "


def test_the_bars_of_the_next_token_add_up_and_the_draw_lands_on_its_token():
    ax = plot_next_token({2: "c", 0: "a"}, {"p": [0.2, 0.3, 0.5]}, forbidden=[0]).axes[0]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.5, 0.2, 0.3])
    assert [to_hex(bar.get_facecolor()) == DARK.lower() for bar in ax.patches] == [True, False, False]
    assert texts(plot_draw({"a": 0.5, "b": 0.25, "c": 0.25}, 0.75), "white") == ["b\n0.25"]
