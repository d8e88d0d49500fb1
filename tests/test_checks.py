"""Workflows that test and compare their drafts, the grammar that offers this, and adapters that keep their grammar."""

from collections import Counter
from dataclasses import replace

import pytest
from scripted import scripted_scorer

from scoreflow_lite import ScoreFlowError, Settings, Task
from scoreflow_lite.generator import Generator
from scoreflow_lite.rivals import aflow, fixed, judgeflow, router
from scoreflow_lite.rivals.blocks import blocks_of
from scoreflow_lite.rivals.optimizer import ROLE
from scoreflow_lite.workflows.grammar import COMPARE, RETRY, assemble, grammar_for
from scoreflow_lite.workflows.operators import OPERATORS, operators_for
from scoreflow_lite.workflows.quality import faults

CHAIN = 'custom("Think step by step.")'
RETRYING, COMPARING = (assemble([f"    answer = {CHAIN}\n", form.format(solve=CHAIN)]) for form in (RETRY, COMPARE))
SUM = Task("sum", "math", "What is 5 + 7?", "12", metric="number")
DOUBLE = Task(
    "double",
    "code",
    "Write f.",
    "",
    entry_point="f",
    public_tests=("assert f(2) == 4",),
    hidden_tests="assert f(3) == 6",
)
RIGHT, WRONG, OVERFIT = (f"```python\ndef f(x):\n    return {body}\n```" for body in ("2 * x", "x", "x * x"))
TWO = operators_for("mixed", "custom,programmer")


def run(workflow, task, drafts):
    """The executor's nth draft is drafts[n]."""
    [scored] = scripted_scorer(lambda request: drafts[request.draw[2]], Settings(repeats=1)).score([(workflow, task)])
    assert scored.error is None
    return scored.score, scored.calls


@pytest.mark.parametrize(
    ("task", "drafts", "score"),
    [
        (SUM, ["Answer: 12", "So it is.\nAnswer: $12.00"], 1),
        (SUM, ["Answer: 11", "Answer: 11"], 0),
        (SUM, ["Answer: 11", "Answer: 12", "Answer: 12"], 1),
        (SUM, ["Answer: 12", "Answer: 11", "Answer: 13"], 1),
        (SUM, ["Error: no", "Error: no", "Answer: 12"], 1),
        (DOUBLE, [WRONG, RIGHT, WRONG], 1),
    ],
    ids=["agree", "agree wrongly", "outvoted", "all differ", "errors do not agree", "tests outrank votes"],
)
def test_comparing_draws_a_third_draft_only_if_two_disagree(task, drafts, score):
    assert run(COMPARING, task, drafts) == (score, len(drafts))


@pytest.mark.parametrize(
    ("task", "drafts", "score"),
    [
        (DOUBLE, [RIGHT], 1),
        (DOUBLE, [WRONG, "```python\nno code\n```", RIGHT], 1),
        (DOUBLE, [WRONG, WRONG, WRONG], 0),
        (DOUBLE, [OVERFIT], 0),
        (replace(DOUBLE, public_tests=()), [WRONG], 0),
        (SUM, ["Answer: 11"], 0),
        (SUM, ["Answer: 11 or 12", "Answer: 12"], 1),
    ],
    ids=["passes", "third try", "gives up", "hidden tests stay hidden", "no tests", "answer stays hidden", "guesses"],
)
def test_retrying_draws_again_only_after_a_failure_that_it_can_see(task, drafts, score):
    assert run(RETRYING, task, drafts) == (score, len(drafts))


def test_the_best_of_nothing_fails_the_workflow_alone():
    scorer = scripted_scorer(lambda request: "", Settings(repeats=1))
    assert "best takes 1 to 26" in scorer.score([("def workflow():\n    return best([])", SUM)])[0].error


def test_the_checks_are_a_short_menu_of_valid_workflows():
    menu = grammar_for(TWO, blocks="checks").expand("<workflow>")
    assert Counter(len(blocks_of(workflow)) for workflow in menu) == {1: 3, 2: 18} and {RETRYING, COMPARING} < {*menu}
    assert set(faults([(workflow, SUM.problem) for workflow in menu], TWO)) == {None}


def test_all_blocks_are_the_plain_ones_and_the_checks():
    plain, checks, both = ({*grammar_for(OPERATORS, blocks=b).expand("<block>")} for b in ("plain", "checks", "all"))
    assert both == plain | checks and not plain & checks


def test_an_own_operator_keeps_the_name_of_a_check():
    def best(task):
        """says True"""
        return (yield "Say True.")

    operators = operators_for("math", extra=[best])
    assert grammar_for(operators, blocks="all") == grammar_for(operators)
    with pytest.raises(ScoreFlowError, match="best has the name of a check"):
        grammar_for(operators, blocks="checks")
    scorer = scripted_scorer(lambda request: "True", Settings(repeats=1), extra_operators=[best])
    assert scorer.score([("def workflow():\n    return best()", SUM)])[0].traces[0].steps[0].result == "True"


@pytest.mark.parametrize("method", [aflow, judgeflow, fixed, router], ids=lambda module: module.__name__.split(".")[-1])
def test_every_search_keeps_to_the_menu_and_finds_that_comparing_pays(method, tmp_path):
    def script(request):
        if request.messages[0][1].startswith((ROLE, judgeflow.JUDGE)):
            return "I have no idea."
        return "Answer: 12" if request.draw[2] and "step" in request.messages[-1][1] else "Answer: 11"

    tasks = [replace(SUM, id=str(n), group=str(n), problem=f"{SUM.problem} ({n})") for n in range(4)]
    scorer = scripted_scorer(script, Settings(profile="cpu", operators="custom", repeats=1, rounds="none", budget=500))
    outcome = method.search(scorer, tasks[:2], tasks[2:], tmp_path)
    menu = grammar_for(scorer.operators, blocks="checks").expand("<workflow>")
    assert all(row["workflow"] in menu for row in outcome.history) and outcome.best(tasks[:1]) == [COMPARING]


def generator_with(model, blocks):
    return Generator(Settings(generator=model, quantize=False, blocks=blocks), TWO)


def test_an_adapter_brings_its_grammar_and_prompt(tiny_llama, tmp_path):
    trained, other = generator_with(tiny_llama, "checks"), generator_with(tiny_llama, "plain")
    trained.system += " An earlier release said this."
    wanted = trained.sample([SUM], 8)
    trained.save(path := tmp_path / "adapter.safetensors")
    assert other.sample([SUM], 8) != wanted
    other.load(path)
    assert other.sample([SUM], 8) == wanted and other.prompt(SUM) == trained.prompt(SUM)
