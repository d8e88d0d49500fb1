"""The rules of ScoreFlow's loop, with a tiny generator on a made-up score table."""

import sys

import pytest
from scripted import plant_table, programs_win

from scoreflow_lite import Settings, optimize
from scoreflow_lite.generator import Generator
from scoreflow_lite.rivals.objectives import make_terms
from scoreflow_lite.scoreflow import best_iteration, iterate, should_stop
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.tasks.loading import splits_of


@pytest.fixture
def options(tiny_llama, monkeypatch):
    plant_table(monkeypatch, programs_win)
    return dict(score_table=True, generator=tiny_llama, dtype="float32", warm_start_steps=0, k=8, patience=2)


def iterations(options, **changes):
    settings = Settings.create(**options | changes)
    scorer, splits = open_scorer(settings), splits_of(settings)
    generator = Generator(settings, scorer.operators)
    return list(iterate(generator, scorer, splits.train, splits.validation, [0.0], objective=make_terms))


@pytest.mark.parametrize(
    ("scores", "stops"),
    [
        ([0.5], False),
        ([0.5, 0.4], False),
        ([0.5, 0.4, 0.5], True),  # a tie is no rise
        ([0.5, 0.4, 0.6], False),
        ([0.5, 0.7, 0.6, 0.65], True),  # it must rise above the best, not above the last
        ([0.1, 0.2, 0.3, 0.4, 0.5], True),
    ],
)
def test_it_stops_after_its_iterations_or_when_patience_runs_out(scores, stops):
    assert should_stop(scores, Settings(iterations=4, patience=2)) == stops


def test_of_iterations_that_tie_the_later_one_is_chosen():
    assert best_iteration([0.5, 0.7, 0.7, 0.6]) == 2


def test_a_run_whose_validation_score_cannot_rise_stops_early_and_says_why(options):
    run = optimize("scoreflow", **options | dict(iterations=5, patience=1, learning_rate=1e-12))
    assert [row["step"] for row in run.rows("history")] == [0, 1]
    assert run.summary["stopped"] == "the validation score stopped rising"


def test_a_run_in_which_all_workflows_tie_trains_nothing_and_says_why(options, monkeypatch):
    plant_table(monkeypatch, lambda workflow, repeat: 1.0)
    run = optimize("scoreflow", **options)
    assert run.summary["updates"] == 0 and "all tied" in run.summary["stopped"]


def test_random_workflows_give_pairs_from_the_first_iteration_even_if_the_generator_writes_only_copies(options):
    [exploring], [alone] = (iterations(options, temperature=0, explore=share) for share in (0.5, 0))
    assert exploring.updates and not alone.updates
    assert exploring.drafts[:12] == [draft for place, draft in enumerate(alone.drafts) if place % 8 < 4]
    assert len(exploring.drafts) == 24 and len({draft.workflow for draft in exploring.drafts[12:]}) > 4


def test_score_dpo_trains_on_all_that_was_scored(options):
    first, second = iterations(options, iterations=2, keep_history=True)
    assert second.updates and second.trained_on == first.new + second.new


@pytest.mark.parametrize("objective", ["grpo", "ppo", "mine.py:loss"])
def test_an_on_policy_objective_sees_only_what_the_generator_has_just_sampled(options, objective, monkeypatch):
    asked, explore = [], Generator.explore
    monkeypatch.setattr(Generator, "explore", lambda g, tasks, k, label: asked.append(k) or explore(g, tasks, k, label))
    _, second = iterations(options, objective=objective, iterations=2, keep_history=True, explore=0.5)
    assert second.updates and {sample.iteration for sample in second.trained_on} == {2} and asked == [0, 0]


@pytest.mark.parametrize("template_wins", [True, False])
def test_a_generator_that_validates_below_the_template_gives_way_to_it(options, template_wins, monkeypatch):
    scorer = open_scorer(Settings.create(**options))
    template = Generator(scorer.settings, scorer.operators).template
    plant_table(monkeypatch, lambda workflow, repeat: float((workflow == template) == template_wins))
    run = optimize("scoreflow", **options | dict(learning_rate=1e-12, test_temperature=2))
    assert (run.summary.get("workflow") == template) == template_wins
    assert ({row["workflow"] for row in run.results} == {template}) == template_wins
    assert run.summary["start_score"] == template_wins and run.summary["score"] >= run.summary["start_score"]


def test_a_default_run_asks_nothing_of_the_other_objectives(options, monkeypatch):
    """test_cli.py holds that the method's own files import nothing from rivals/."""
    monkeypatch.setitem(sys.modules, "scoreflow_lite.rivals.objectives", None)
    assert optimize("scoreflow", **options).summary["updates"]
    with pytest.raises(ImportError):
        optimize("scoreflow", objective="dpo", **options)
