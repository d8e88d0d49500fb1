"""`log_pi` is the probability of what the sampler draws, and every way of sampling draws the same."""

import re
from collections import Counter
from random import Random

import pytest
import torch
from scripted import build_tiny_model
from test_models import plain_reply

from scoreflow_lite import Settings, load_tasks
from scoreflow_lite.generator import Generator
from scoreflow_lite.models.decoding import Job, decode
from scoreflow_lite.pairs import Sample
from scoreflow_lite.rivals.objectives import make_terms
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.warm_start import warm_started
from scoreflow_lite.workflows.grammar import HEAD, TAIL, Grammar
from scoreflow_lite.workflows.operators import OPERATORS, operators_for

TASKS = load_tasks("starter")[:3]


def make_generator(model, small=False, **options):
    options = {"blocks": "plain"} | options
    generator = Generator(Settings(generator=model, device="cpu", dtype="float32", **options), OPERATORS)
    if small:
        second = "    answer = review(answer)\n"
        forms = [f"{HEAD}<first>{TAIL}", f"{HEAD}<first>{second}{TAIL}"]
        generator.grammar = Grammar({**generator.grammar.rules, "workflow": forms})
    return generator


@pytest.mark.parametrize("window", [None, 32], ids=["packed", "row by row"])
@torch.no_grad()
def test_the_probabilities_sum_to_1_and_match_the_frequencies_of_samples(window, tmp_path):
    generator = make_generator(build_tiny_model("mistral", tmp_path, sliding_window=window), small=True)
    workflows, prompt = generator.grammar.expand("<workflow>"), generator.prompt(TASKS[0])
    spellings = list(map(generator.ids_of, workflows))
    chances = generator.log_pi(prompt, spellings).exp()
    assert len(workflows) == 12 and chances.sum().item() == pytest.approx(1, abs=1e-5)
    assert generator.log_probs(prompt, spellings).exp().sum() < 1e-9
    n = 20 if window else 2000
    drawn = Counter(draft.ids for draft in generator.sample(TASKS[:1], n, temperature=1.0, redraws=0))
    assert set(drawn) <= set(spellings), "a workflow was spelt in another way"
    for ids, chance in zip(spellings, chances.tolist()):
        assert abs(drawn[ids] / n - chance) < 4 * (chance * (1 - chance) / n) ** 0.5 + 1 / n


@pytest.mark.parametrize("options", [{"small": True}, {}, {"free_text": True}], ids=["short", "menu", "free text"])
def test_skipping_forced_tokens_changes_no_draw(tiny_llama, options):
    generator = make_generator(tiny_llama, **options)
    heat = 0.0 if "free_text" in options else 1.0  # among thousands of equally likely tokens, rounding moves a draw
    jobs = [Job(generator.prompt(task), 60, heat, seed, 1.0, generator.mask) for task in TASKS[:2] for seed in range(2)]
    quick = {row.index: row.ids for row in decode(generator.model, jobs)}
    assert quick == {index: plain_reply(generator.model, job) for index, job in enumerate(jobs)}
    assert all(map(generator.can_draw, quick.values()))


@torch.no_grad()
def test_free_text_is_renormalized_too_and_what_cannot_be_drawn_has_no_chance(tiny_llama):
    generator = make_generator(tiny_llama, free_text=True, workflow_tokens=300)
    prompt, drawn = generator.prompt(TASKS[0]), [draft.ids for draft in generator.sample(TASKS[:1], 3)]
    assert (generator.log_pi(prompt, drawn) > generator.log_probs(prompt, drawn) + 10).all()
    assert generator.log_pi(prompt, [generator.ids_of("def other(): pass")]) == -torch.inf


@pytest.mark.parametrize("objective", ["score_dpo", "dpo", "sft", "ppo"])
@torch.no_grad()
def test_every_objective_trains_the_samplers_probabilities(tiny_llama, objective):
    generator = make_generator(tiny_llama, small=True, objective=objective)
    workflows = generator.grammar.expand("<workflow>")[:2]
    samples = [Sample(TASKS[0].id, w, score, generator.ids_of(w)) for w, score in zip(workflows, (1, 0))]
    [term] = make_terms(generator, samples, {TASKS[0].id: TASKS[0]}, generator.settings)
    expected = generator.log_pi(term.inputs.prompt, term.inputs.workflows)
    assert torch.equal(term.inputs.logp(generator), expected)
    if objective.endswith("dpo"):
        torch.testing.assert_close(term.loss.reference_logp, expected)


@torch.no_grad()
def test_remembering_the_frozen_blocks_changes_no_probability(tiny_llama):
    settings = Settings.create(generator=tiny_llama, dtype="float32")
    generator = Generator(settings, operators_for("mixed", settings.operators))
    prompt, workflows = generator.prompt(TASKS[0]), list(generator.mask.sequences)
    first, passes = generator.log_pi(prompt, workflows), []
    generator.network.get_decoder().layers[0].mlp.register_forward_hook(lambda *_: passes.append(1))
    assert torch.equal(generator.log_pi(prompt, workflows), first) and not passes
    torch.testing.assert_close(generator.log_pi(prompt, workflows[5:9]), first[5:9])
    assert passes and first.exp().sum().item() == pytest.approx(1, abs=1e-5)


def test_a_free_writer_gets_a_warm_start_of_its_own_with_varied_instructions(tiny_llama, tmp_path):
    counts = []
    for grammar in (True, False):
        settings = Settings(generator=tiny_llama, grammar=grammar, warm_start_steps=1, cache=tmp_path / "cache")
        shown, rng = warm_started(open_scorer(settings), TASKS).random_grammar, Random(0)
        counts.append(len({text for _ in range(100) for text in re.findall(r'\("(.+?)"\)', shown.sample(rng))}))
    assert counts[0] == 2 and counts[1] > 50 and len(list(tmp_path.glob("cache/warm-starts/*"))) == 2


def test_a_draft_says_whether_it_was_drawn_at_random(tiny_llama):
    generator = make_generator(tiny_llama, small=True)
    drafts = generator.sample(TASKS[:1], 1) + generator.sample(TASKS, 0) + generator.explore(TASKS[:1], 1)
    assert [draft.at_random for draft in drafts] == [False, True]


def test_a_listed_workflow_is_not_cut_at_workflow_tokens(tiny_llama):
    generator = make_generator(tiny_llama, small=True, workflow_tokens=16)
    drafts = generator.sample(TASKS[:1], 6, redraws=0)
    assert max(len(draft.ids) for draft in drafts) > 16 and not any(draft.fault for draft in drafts)
