"""Figures show what they were given, and anyone's text stays text."""

import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from scripted import scripted_scorer

from scoreflow_lite import Settings, Task
from scoreflow_lite.course import plots
from scoreflow_lite.course.plots.style import OPERATOR_COLOURS, figure, plain
from scoreflow_lite.workflows import assemble
from scoreflow_lite.workflows.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("error")
AWKWARD = "$x^$ \\$ $$ </pre><script a='\"'>&lt;\x00\x1b\t中😀"


def workflow(*lines):
    return "def workflow():\n" + "\n".join(f"    {line}" for line in lines)


class Page(HTMLParser):
    """A view's elements and text, as a browser reads them."""

    def __init__(self, view):
        super().__init__()
        self.tags, self.attributes, self.text = [], {}, ""
        self.feed(view._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes[tag] = dict(attributes)

    def handle_data(self, data):
        self.text += data


def svg_of(view):
    return ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]+)', view.html)[1]))


def test_a_figure_is_a_png_and_pyplot_does_not_hold_it():
    fig, ax = figure(2, 1)
    ax.set_title(plain(AWKWARD + "\ud800"), size=4)
    assert fig._repr_png_().startswith(b"\x89PNG")
    assert fig.canvas.manager is None
    assert plain("$5 <b>\x00") == "\\$5 <b>?"


def test_each_operator_has_a_colour_of_its_own():
    assert len({OPERATOR_COLOURS[name] for name in OPERATORS}) == len(OPERATORS)


def test_in_every_view_a_tasks_or_a_models_text_stays_text():
    source = assemble([f"    answer = custom({AWKWARD!r})\n"])
    task = Task(AWKWARD, "math", AWKWARD, AWKWARD)
    [scored] = scripted_scorer(lambda request: AWKWARD, Settings()).score([(source, task)], 1)
    views = [
        plots.plot_workflow(source),
        plots.plot_trace(scored.traces[0]),
        plots.plot_runs({AWKWARD: scored}),
        plots.plot_blocks(source, scored),
        plots.plot_score_matrix([scored], {AWKWARD: source}),
        plots.plot_tree([dict(step=0, parent=None, workflow=source, train_score=1, validation_score=None)], 0),
        plots.plot_ranks({AWKWARD: [1]}, 1, 1),
        plots.plot_skips({AWKWARD: [0]}, {AWKWARD: None}),
        plots.plot_tokens([AWKWARD], {0: [AWKWARD]}),
    ]
    for view in views:
        page = Page(view)
        assert "script" not in page.tags and "</pre><script" in page.text and "&lt;" in page.text
        assert "</pre><script" in repr(view) and not {"\x00", "\x1b"} & set(repr(view) + page.text)


def test_a_workflow_can_be_copied_as_it_was_written():
    source = workflow("if a < b:", "    return review(custom('Go.'))")
    view = plots.plot_workflow(source)
    assert Page(view).text == repr(view) == source and Page(view).tags.count("b") == 2


def test_a_trace_has_the_whole_of_a_long_reply_and_the_error_and_folds_the_prompt():
    reply = "\n".join(f"Line {number}." for number in range(40)) + "\nAnswer: 7"
    scorer = scripted_scorer(lambda request: reply, Settings())
    [scored] = scorer.score([(workflow("custom('Count.')", "return 1 / 0"), Task("t", "math", "How many?", "7"))], 1)
    view = plots.plot_trace(scored.traces[0])
    assert f"How many?\ncustom, line 2: 1 executor call\n{reply}\nfailed\nZeroDivisionError" in repr(view)
    assert scored.traces[0].steps[0].calls[0][0].messages[-1][1] in Page(view).text
    assert "Count." not in repr(view)


def test_the_matrix_puts_each_score_in_its_cell():
    def reply(request):
        return f"Answer: {1 if 'one' in request.messages[-1][1] and request.draw[1] else 2}"

    workflows = {"one": workflow("return custom('one')"), "two": workflow("return custom('two')")}
    tasks = [Task("a", "math", "First?", "1"), Task("b", "math", "Second?", "2")]
    scored = scripted_scorer(reply, Settings()).score([(w, task) for w in workflows.values() for task in tasks], 3)
    assert repr(plots.plot_score_matrix(scored, workflows)).splitlines()[1:] == [
        "task | one | two",
        "a | 0.67 ○●● | 0.00 ○○○",
        "b | 0.33 ●○○ | 1.00 ●●●",
        "mean of all tasks | 0.50 | 0.50",
    ]
    cell = plots.plot_score_matrix(scored, workflows).html.split("<td")[1]
    assert re.findall(r">(0\.\d\d .*?|repeat.*?)<", cell) == [
        "0.67 ○●●", "repeat 1: grade 0", "repeat 2: grade 1", "repeat 3: grade 1",
    ]  # fmt: skip
    assert "First?" in cell and "Answer: 2" in cell


def test_the_map_marks_each_lessons_part():
    marked = [[part[1].text for part in svg_of(plots.plot_map(n)).iterfind("*[@class='here']")] for n in range(14)]
    assert marked[0] == [] and marked[3] == ["Generator"] and len(marked[8]) == 8 and all(marked[1:])


@pytest.mark.parametrize("draw", [plots.plot_operator_call, plots.plot_policy_and_reference, plots.plot_two_ways])
def test_a_diagram_is_an_svg_image_with_a_description(draw):
    assert svg_of(draw()).findall(".//{*}text") and len(repr(draw()).split()) > 20


def test_the_lora_drawing_counts_both_roads_weights():
    texts = " ".join(text.text for text in svg_of(plots.plot_lora(100, 200, 4)).iterfind(".//{*}text"))
    assert "20,000 weights" in texts and "1,200 weights" in texts


def test_the_chances_of_a_ranking_are_stacked():
    bars = plots.plot_ranking_noise({1: (0.5, 0.375, 0.125)}).axes[0].patches
    assert [(bar.get_y(), bar.get_height()) for bar in bars] == [(0, 0.5), (0.5, 0.375), (0.875, 0.125)]


def test_a_slider_holds_every_frame_and_shows_the_still_one_alone():
    view = plots.slider(lambda value: plots.plot_workflow(f"<i>{value}"), "α", [3, 0], start=1)
    page = Page(view)
    handle = page.attributes["input"]
    frames = json.loads(handle["data-frames"])
    assert page.text == "α = 1<i>1" and frames[int(handle["value"])] in view.html
    assert all(f"&lt;i&gt;{value}" in frame for value, frame in zip((0, 1, 3), frames, strict=True))
    charts = plots.slider(lambda value: plots.plot_lines({AWKWARD: [0, value]}, "x", "y"), "β", [1], start=1)
    assert Page(charts).attributes["img"]["src"].startswith("data:image/png;base64,iVBOR")


def test_the_frontier_greys_what_is_not_highlighted_and_leaves_out_what_is_beaten():
    cheap, poor, best, front = plots.plot_frontier({"a": (1, 0.5), "b": (2, 0.4), "c": (3, 0.9)}, ["c"]).axes[0].lines
    assert cheap.get_color() == poor.get_color() != best.get_color()
    assert front.get_xydata()[:-1].tolist() == [[1, 0.5], [3, 0.9]]
