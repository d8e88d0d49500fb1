"""Figures draw what they were given, keep text as text, and keep it inside its box."""

import pytest
from scripted import scripted_scorer

from scoreflow_lite import ScoreFlowError, Settings, Task
from scoreflow_lite.course.plots.scores import plot_ranking_noise, plot_score_matrix
from scoreflow_lite.course.plots.style import OPERATOR_COLOURS, figure, plain
from scoreflow_lite.course.plots.workflows import (
    MOST_NODES,
    graph_of,
    lanes_of,
    plot_trace,
    plot_workflow,
)
from scoreflow_lite.rivals.baselines import BASELINES, baseline
from scoreflow_lite.workflows.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("error")
AWKWARD = "$x^$ \\$ $$ <script>\x00\x1b\t中😀"


def workflow(*lines):
    return "def workflow():\n" + "\n".join(f"    {line}" for line in lines)


def edges(*lines):
    graph = graph_of(workflow(*lines))
    return {(graph.nodes[start][0], graph.nodes[end][0], label) for start, end, label in graph.edges}


def texts(fig):
    return [text.get_text() for text in fig.axes[0].texts if text.get_text()]


def assert_legible(fig):
    """No two texts overlap, none leaves the figure, and none crosses the edge of a box."""
    fig.canvas.draw()
    ax = fig.axes[0]
    extents = [text.get_window_extent() for text in ax.texts if text.get_text()]
    boxes = [patch.get_window_extent() for patch in ax.patches]
    for place, extent in enumerate(extents):
        assert not extent.count_overlaps(extents[place + 1 :])
        for frame in [fig.bbox, *(box for box in boxes if box.overlaps(extent))]:
            assert frame.contains(*extent.min) and frame.contains(*extent.max)


def test_a_figure_is_a_png_and_pyplot_does_not_hold_it():
    fig, ax = figure(2, 1)
    ax.set_title(plain(AWKWARD + "\ud800"), size=4)
    assert fig._repr_png_().startswith(b"\x89PNG")
    assert fig.canvas.manager is None
    assert plain("$5 <b>\x00") == "\\$5 <b>?"


def test_each_operator_has_a_colour_of_its_own():
    assert len({OPERATOR_COLOURS[name] for name in OPERATORS}) == len(OPERATORS)


def test_both_branches_of_a_condition_meet_again():
    assert edges("if a:", "    x = custom()", "else:", "    x = programmer()", "return x") == {
        ("workflow()", "a ?", ""),
        ("a ?", "x = custom()", "yes"),
        ("a ?", "x = programmer()", "no"),
        ("x = custom()", "return x", ""),
        ("x = programmer()", "return x", ""),
    }


def test_a_loop_goes_back_and_a_break_skips_its_else():
    body = ["    if b:", "        continue", "    if c:", "        break", "    x = review(x)"]
    assert edges("while a:", *body, "else:", "    x = 0", "return x") == {
        ("workflow()", "while a", ""),
        ("while a", "b ?", ""),
        ("b ?", "while a", "yes"),
        ("b ?", "c ?", "no"),
        ("c ?", "return x", "yes"),
        ("c ?", "x = review(x)", "no"),
        ("x = review(x)", "while a", "again"),
        ("while a", "x = 0", "done"),
        ("x = 0", "return x", ""),
    }


def test_inner_calls_come_first_and_a_comprehension_repeats():
    graph = graph_of(workflow("return sc_ensemble([review(programmer())] + [custom() for _ in range(2)])"))
    assert graph.nodes[1:] == [
        ("#1 = programmer()", "programmer"),
        ("#2 = review(#1)", "review"),
        ("#3 = [custom() for _ in range(2)]", "custom"),
        ("return sc_ensemble([#2] + #3)", "sc_ensemble"),
    ]
    assert (3, 3, "each") in graph.edges


def test_a_call_that_may_not_run_is_not_drawn_as_a_step():
    assert len(graph_of(workflow("return review(custom() if a else programmer())")).nodes) == 2


def test_a_handler_and_a_missing_return_are_shown():
    found = edges("try:", "    return custom()", "except Exception:", "    x = 1")
    assert {("try", "x = 1", "error"), ("x = 1", "return None", "")} < found


def test_overlapping_jumps_get_their_own_lanes():
    assert lanes_of([(0, 9, ""), (1, 3, ""), (2, 5, ""), (6, 8, "")]) == {
        (1, 3, ""): 0, (6, 8, ""): 0, (2, 5, ""): 1, (0, 9, ""): 2,
    }  # fmt: skip


@pytest.mark.parametrize("name", BASELINES)
def test_every_baseline_is_legible(name):
    assert_legible(plot_workflow(baseline(name, "math")))


def test_a_long_workflow_is_cut_and_says_so():
    fig = plot_workflow(workflow(f"x = custom({AWKWARD + 'W' * 400!r})", *["x = x"] * MOST_NODES, "return x"))
    assert texts(fig)[-1] == "and 3 more steps"
    assert_legible(fig)


@pytest.mark.parametrize("source", ["", "x = 1", "def workflow(:"])
def test_what_is_no_workflow_is_refused(source):
    with pytest.raises(ScoreFlowError, match="def workflow"):
        plot_workflow(source)


def test_a_trace_keeps_the_last_line_of_a_long_reply_and_shows_the_error():
    scorer = scripted_scorer(lambda request: f"{AWKWARD}\n" * 40 + "Answer: 7", Settings())
    [scored] = scorer.score([(workflow("custom()", "return 1 / 0"), Task("t", "math", AWKWARD * 30, "7"))], 1)
    fig = plot_trace(scored.traces[0])
    assert texts(fig)[2] == "custom, line 2\n1 executor call"
    assert texts(fig)[3].endswith("…\nAnswer: 7")
    assert texts(fig)[-1].startswith("ZeroDivisionError")
    assert_legible(fig)


def test_the_matrix_puts_each_score_in_its_cell():
    def reply(request):
        return f"Answer: {1 if 'one' in request.messages[-1][1] and request.draw[1] else 2}"

    workflows = {AWKWARD: workflow("return custom('one')"), "two": workflow("return custom('two')")}
    tasks = [Task(AWKWARD * 5, "math", "First?", "1"), Task("b", "math", "Second?", "2")]
    scored = scripted_scorer(reply, Settings()).score([(w, task) for w in workflows.values() for task in tasks], 3)
    fig = plot_score_matrix(scored, workflows)
    assert texts(fig) == ["0.67\n○●●", "0.00\n○○○", "0.33\n●○○", "1.00\n●●●", "0.50", "0.50"]
    assert_legible(fig)
    with pytest.raises(ScoreFlowError, match="every workflow on every task"):
        plot_score_matrix(scored[1:], workflows)


def test_the_chances_of_a_ranking_are_stacked():
    bars = plot_ranking_noise({1: (0.5, 0.375, 0.125)}).axes[0].patches
    assert [(bar.get_y(), bar.get_height()) for bar in bars] == [(0, 0.5), (0.5, 0.375), (0.875, 0.125)]
