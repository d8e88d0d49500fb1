"""Seeded properties of the grammar: its random workflows are valid, and llguidance accepts that language alone."""

import ast
import re
from random import Random

import llguidance
import pytest

from scoreflow_lite import ScoreFlowError
from scoreflow_lite.workflows.grammar import grammar_for, only
from scoreflow_lite.workflows.operators import describe, operators_for
from scoreflow_lite.workflows.quality import faults, workflow_in

PROBLEMS = ["Who runs the forge?", "What is 6 + 7?", "Write f.\nassert f(1) == 2"]
END = 256


def translate(task, draft):
    """puts a draft into French"""
    return (yield f"In French: {draft}")


OFFERS = {family: operators_for(family) for family in ("math", "qa", "code", "mixed")}
OFFERS |= {"custom alone": operators_for("math", "custom"), "own": operators_for("qa", extra=[translate])}
EVERY_OFFER = pytest.mark.parametrize("operators", OFFERS.values(), ids=OFFERS)


class Bytes:
    """A tokenizer with a token for each byte."""

    eos_token_id, bos_token_id, special_token_ids = END, None, [END]
    tokens = [bytes([value]) for value in range(256)] + [b"<end>"]

    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


def matcher_for(grammar):
    matcher = llguidance.LLMatcher(
        llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes())), grammar.lark(), log_level=0
    )
    assert not matcher.is_error(), matcher.get_error()
    return matcher


def accepts(matcher, text):
    fresh = matcher.deep_copy()
    return fresh.consume_tokens(list(text.encode())) and fresh.is_accepting()


def draw(grammar, count):
    rng = Random(0)
    return [grammar.sample(rng) for _ in range(count)]


@EVERY_OFFER
def test_random_workflows_are_valid_varied_and_accepted(operators):
    grammar = grammar_for(operators)
    workflows, matcher = draw(grammar, 120), matcher_for(grammar)
    assert set(faults([(w, PROBLEMS[i % 3]) for i, w in enumerate(workflows)], operators)) == {None}
    assert all(accepts(matcher, workflow) for workflow in workflows)
    assert len(set(workflows)) >= 20
    for part in ("    for _ in", "    if ", "break", *(f"{name}(" for name in operators)):
        assert any(part in workflow for workflow in workflows), part


@EVERY_OFFER
def test_a_changed_workflow_is_accepted_only_if_the_rules_can_write_it(operators):
    grammar, rng = grammar_for(operators), Random(1)

    def pattern(text):
        parts = enumerate(re.split(r"<(\w+)>", text))
        return "".join(f"(?:{'|'.join(map(pattern, grammar.rules[p]))})" if i % 2 else re.escape(p) for i, p in parts)

    language, matcher, rejected = re.compile(pattern("<workflow>")), matcher_for(grammar), 0
    for workflow in draw(grammar, 40):
        place, lines = rng.randrange(len(workflow)), workflow.splitlines(keepends=True)
        line = rng.randrange(len(lines))
        for text in (
            workflow[:place],
            workflow[:place] + workflow[place + 1 :],
            workflow[:place] + rng.choice('x (")\n') + workflow[place:],
            "".join(lines[: line + 1] + lines[line:]),
            "".join(lines[:line] + lines[line + 1 :]),
        ):
            assert accepts(matcher, text) == bool(language.fullmatch(text)), text
            rejected += not language.fullmatch(text)
    assert rejected > 150


@pytest.mark.parametrize("free_text", [False, True])
def test_whatever_the_mask_allows_is_a_valid_workflow(free_text):
    operators, rng, written = OFFERS["mixed"], Random(2), []
    start = matcher_for(grammar_for(operators, free_text))
    for _ in range(25):
        matcher, text = start.deep_copy(), bytearray()
        while not matcher.is_accepting():
            text.append(rng.choice([token for token, bias in enumerate(matcher.compute_logit_bias()[:END]) if bias]))
            assert matcher.consume_token(text[-1])
        written.append((text.decode(), PROBLEMS[1]))
    assert set(faults(written, operators)) == {None}


def test_free_text_opens_the_instruction_and_nothing_else():
    menu, free = (matcher_for(grammar_for(OFFERS["math"], free_text)) for free_text in (False, True))
    workflow = 'def workflow():\n    answer = custom("Draw a diagram first.")\n    return answer'
    assert accepts(free, workflow) and not accepts(menu, workflow)
    assert not accepts(free, workflow.replace("first.", 'first" + problem + "'))
    assert not accepts(free, workflow.replace("custom", "code_generate"))  # not on offer for math


def test_the_template_is_a_workflow_of_the_grammar():
    for operators in OFFERS.values():
        assert accepts(matcher_for(grammar_for(operators)), grammar_for(operators).template)


def test_an_own_operator_is_described_by_its_docstring():
    assert describe(OFFERS["own"]).endswith("\ntranslate(draft): puts a draft into French")


def test_operators_that_fit_no_rule_are_explained():
    def blend(task, first, second):
        """blends two drafts"""
        return (yield first + second)

    with pytest.raises(ScoreFlowError, match="blend has several parameters"):
        grammar_for(operators_for("qa", extra=[blend]))
    with pytest.raises(ScoreFlowError, match="first answer"):
        grammar_for(operators_for("qa", "review"))


TEXTS = ["Use minutes.", 'Say "so".\nThen \\ stop', "x < 5, <solve> <1> {solve}", "é 😀\t```", "<|im_end|></think>"]
GIVEN = ['def workflow():\n    return custom("<advice>") if 1 <2> 0 else ""']


@pytest.mark.parametrize("free_text", [False, True])
@pytest.mark.parametrize("blocks", ["plain", "checks", "all"])
def test_the_users_ideas_join_the_grammar_and_stay_text(blocks, free_text):
    operators = operators_for("mixed", "custom,code_generate")
    grammar = grammar_for(operators, free_text, blocks, TEXTS, GIVEN)
    workflows, matcher = draw(grammar, 200), matcher_for(grammar)
    assert GIVEN[0] in workflows and all(accepts(matcher, each) and workflow_in(each) == each for each in workflows)
    assert set(faults([(each, PROBLEMS[0]) for each in set(workflows[:30])], operators, grammar)) == {None}
    for variant in (grammar, grammar.with_varied_instructions()):
        nodes = [node for each in draw(variant, 300) for node in ast.walk(ast.parse(each))]
        assert set(TEXTS) <= {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert grammar.template == grammar_for(operators).template


def test_the_menu_only_gains_by_the_users_ideas():
    operators = operators_for("math", "custom,programmer")
    menu = grammar_for(operators, blocks="checks").expand("<workflow>")
    grammar = grammar_for(operators, False, "checks", TEXTS[:1], GIVEN)
    wider = grammar.expand("<workflow>")
    assert grammar.is_menu and set(menu) < set(wider) and (len(menu), len(wider)) == (21, 36 + 1)
    with pytest.raises(ScoreFlowError, match="takes an instruction"):
        grammar_for(operators_for("math", "programmer"), instructions=TEXTS)


def test_a_grammar_may_be_just_a_list():
    listed = [*GIVEN, "def workflow():\n    return programmer()"]
    grammar = only(listed)
    assert grammar.is_menu and (grammar.expand("<workflow>"), grammar.template) == (listed, listed[0])
    assert sorted(grammar.samples(Random(0), 4)) == sorted(listed * 2)
    assert all(accepts(matcher_for(grammar), each) for each in listed)


@pytest.mark.parametrize("varied", [False, True])
def test_the_users_ideas_are_tried_on_every_task(varied):
    given = "def workflow():\n    return programmer()"
    grammar = grammar_for(OFFERS["math"], varied, "all", ["Use <minutes>."], [given])
    grammar, rng = grammar.with_varied_instructions() if varied else grammar, Random(0)
    wanted = {'def workflow():\n    answer = custom("Use \\x3cminutes>.")\n    return answer', given}
    assert all(set(grammar.samples(rng, 4)[:2]) == wanted for _ in range(5))
