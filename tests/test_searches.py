"""AFlow, JudgeFlow, ADAS, random search and the wide search, against executors with planted faults."""

import re
from collections import Counter

import pytest
from scripted import scripted_scorer

from scoreflow_lite import Settings, Task, load_tasks, optimize, sweep
from scoreflow_lite.cli import main
from scoreflow_lite.errors import RunStopped, ScoreFlowError
from scoreflow_lite.rivals import adas, aflow, fixed, judgeflow, random_search, router
from scoreflow_lite.rivals.blocks import apply_edit, blocks_of, is_edit_at, steps_by_block
from scoreflow_lite.rivals.optimizer import ATTEMPTS, ROLE, Optimizer
from scoreflow_lite.rivals.search import Node, Search, selection_probabilities
from scoreflow_lite.tasks.splits import split_tasks
from scoreflow_lite.workflows import prompts
from scoreflow_lite.workflows.grammar import assemble
from scoreflow_lite.workflows.operators import OPERATORS

SEARCHES = {"aflow": aflow, "judgeflow": judgeflow, "adas": adas, "random": random_search, "fixed": fixed}
STEPS, DIRECT = (f'    answer = custom("{text}")\n' for text in (prompts.STEPS, prompts.DIRECT))
REVIEW = "    answer = review(answer)\n"
RETRY = '    if "Error" in answer:\n        answer = custom("Again.")\n'
TASKS = [Task(f"t{n}", "math", f"What is twice {n}?", str(2 * n)) for n in range(11, 23)]
TRAIN, VALIDATION = TASKS[:6], TASKS[6:]


def world(optimizer=lambda text: "I have no idea.", right=prompts.DIRECT):
    """Only the instruction `right` gets the answer. `review` spoils it, and the judge reads the traces correctly."""

    def script(request):
        system, text = request.messages[0][1], request.messages[-1][1]
        if system.startswith(ROLE):
            return optimizer(text)
        if system == judgeflow.JUDGE:
            expected = re.search(r"Expected: (\d+)", text)[1]
            return "Ranking: 2, 1" if f"Block 1 gave: Answer: {expected}" in text else "Ranking: 1, 2"
        if system in (prompts.SOLVE, prompts.RULES[prompts.SOLVE], prompts.AS_INSTRUCTED) and text.endswith(right):
            return f"Answer: {2 * int(re.search(r'[0-9]+', text)[0])}"
        return "A" if system == prompts.CHOOSE else "Answer: 0"

    return script


def scorer_for(script, operators="custom,review", **options):
    options = {"operators": operators, "repeats": 1, "blocks": "plain"} | options
    return scripted_scorer(script, Settings.create(**options), "math")


def optimizer_prompts(scorer):
    return [r.messages[-1][1] for r in scorer.executor.backend.requests if r.messages[0][1].startswith(ROLE)]


def test_selection_gives_the_probabilities_of_the_papers_constants():
    assert selection_probabilities([0.8, 0.75, 0.7, 0.6]) == pytest.approx([0.743, 0.144, 0.063, 0.050], abs=5e-4)


def test_aflow_selects_among_the_best_three_and_the_root():
    tree = Search(scorer_for(world()), TRAIN, VALIDATION)
    tree.nodes = [Node(step, "", score, None, "", []) for step, score in enumerate([0.6, 0.65, 0.7, 0.75, 0.8])]
    drawn = Counter(aflow.select(tree).step for _ in range(5000))
    assert [drawn[step] / 5000 for step in range(5)] == pytest.approx([0.05, 0, 0.063, 0.144, 0.743], abs=0.02)
    assert drawn[1] == 0


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_finds_the_planted_workflow(name, tmp_path):
    planted = assemble([DIRECT])
    scorer = scorer_for(world(lambda text: f"Be brief.\n```python\n{planted}\n```"), rounds=10)
    outcome = SEARCHES[name].search(scorer, TRAIN, VALIDATION, tmp_path)
    assert outcome.history[outcome.details["best_step"]]["validation_score"] == 1
    assert outcome.details["workflow"] == outcome.best(TASKS)[0]
    assert outcome.details["workflow"] == planted or name == "judgeflow"  # it starts two edits away, so may go round
    assert outcome.start(TASKS)[0] == assemble([STEPS])
    workflows = [row["workflow"] for row in outcome.history]
    assert len(set(workflows)) == len(workflows)


@pytest.mark.parametrize("idea", ["instruction", "workflows"])
@pytest.mark.parametrize("blocks", ["checks", "plain"])
@pytest.mark.parametrize("name", [*SEARCHES, "router"])
def test_every_rival_finds_the_users_idea_without_help(name, blocks, idea, tmp_path):
    def script(request):
        asked = re.search(r"(?s)twice (\d+).*Double it, then stop", request.messages[-1][1])
        return f"Answer: {2 * int(asked[1])}" if asked else "Answer: 0"

    ideas = dict(
        instruction="Double it, then stop.", workflows='def workflow():\n    return custom("Double it, then stop.")'
    )
    scorer = scorer_for(script, "custom", blocks=blocks, rounds=2, **{idea: ideas[idea]})
    outcome = SEARCHES.get(name, router).search(scorer, TRAIN[:2], VALIDATION[:2], tmp_path)
    assert "Double it, then stop." in outcome.best(TASKS)[0]


def test_the_wide_search_finds_a_workflow_that_needs_a_condition_on_the_problem(tmp_path):
    words = [Task(f"w{word}", "math", f"What is twice {word}?", "2") for word in "abcdef"]

    def script(request):
        text = request.messages[-1][1]
        if re.search(r"twice \d", text):
            return world()(request)
        return "Answer: 2" if text.endswith(prompts.STEPS) else "Answer: 0"

    outcome = fixed.search(scorer_for(script, rounds=10), TRAIN + words[:3], VALIDATION + words[3:], tmp_path)
    assert "c.isdigit()" in outcome.details["workflow"]
    assert outcome.history[outcome.details["best_step"]]["validation_score"] == 1


def test_aflow_with_custom_alone_improves_the_instruction(tmp_path):
    planted = 'def workflow():\n    return custom("Double it.")'
    scorer = scorer_for(world(lambda text: planted, right="Double it."), "custom", rounds=3)
    outcome = aflow.search(scorer, TRAIN, VALIDATION, tmp_path)
    assert outcome.details["workflow"] == planted and len(outcome.history) == 4


def test_aflows_optimizer_sees_the_parents_experience_and_three_failures(tmp_path):
    scorer = scorer_for(world(lambda text: assemble([STEPS, REVIEW]), right="never"), rounds=5)
    outcome = aflow.search(scorer, TRAIN, VALIDATION, tmp_path)
    asked = optimizer_prompts(scorer)
    assert all(text.count("Expected:") == 3 for text in asked)
    assert any("Tried already, and scored 0.00: + answer = review(answer)" in text for text in asked)
    assert [row["author"] for row in outcome.history[1:]] == ["optimizer"] + ["random"] * 4
    assert len(asked) == 1 + 4 * ATTEMPTS


@pytest.mark.parametrize("reply", ["def workflow(:", 'def workflow():\n    return solve("x")', "Remove block 1.", ""])
@pytest.mark.parametrize("name", ["aflow", "judgeflow", "adas"])
def test_an_invalid_proposal_is_never_scored(name, reply, tmp_path):
    scorer = scorer_for(world(lambda text: reply))
    history = SEARCHES[name].search(scorer, TRAIN, VALIDATION, tmp_path).history
    assert history[1]["author"] == "random" and len(optimizer_prompts(scorer)) == ATTEMPTS


def test_aflow_stops_when_the_top_three_stop_rising(tmp_path):
    outcome = aflow.search(scorer_for(world(right="never"), rounds=20), TRAIN, VALIDATION, tmp_path)
    assert len(outcome.history) == 3 + 5 and "did not rise" in outcome.details["stopped"]
    assert not aflow.has_converged([0.5, 0.1, 0.1, 0.2, 0, 0, 0, 0])


def test_the_variance_filter_keeps_the_tasks_whose_scores_vary():
    def script(request):
        return "Answer: 22" if request.draw[1] == 4 else "Answer: 24" if "12" in request.messages[-1][1] else "0"

    assert aflow.varying_tasks(Search(scorer_for(script), TRAIN, VALIDATION)) == TRAIN[:2]
    assert aflow.varying_tasks(Search(scorer_for(world(), seed=1), TRAIN, VALIDATION)) == TRAIN


def test_the_choice_is_made_on_validation(tmp_path):
    def script(request):
        on_train = any(task.problem in request.messages[-1][1] for task in TRAIN)
        return world(lambda text: assemble([DIRECT]), prompts.DIRECT if on_train else prompts.STEPS)(request)

    outcome = aflow.search(scorer_for(script), TRAIN, VALIDATION, tmp_path)
    assert [row["train_score"] for row in outcome.history] == [0, 1]
    assert outcome.details["workflow"] == assemble([STEPS])


def test_a_token_price_makes_a_search_prefer_the_cheaper_workflow():
    found = Search(scorer_for(world(), token_price=1.0), TRAIN, VALIDATION)
    twice, once = found.add(assemble([STEPS, DIRECT])), found.add(assemble([DIRECT]))
    assert 0 < twice.score < once.score < 1


def remover(**options):
    """A scorer whose optimizer always removes the second block, and the prompts that it gets."""
    asked = []
    scorer = scorer_for(world(lambda text: asked.append(text) or "Remove block 2."), **options)
    return scorer, asked


def test_judgeflow_blames_and_removes_the_planted_block(tmp_path, monkeypatch):
    monkeypatch.setattr("scoreflow_lite.workflows.grammar.Grammar.template", assemble([DIRECT, REVIEW]))
    scorer, asked = remover()
    outcome = judgeflow.search(scorer, TRAIN, VALIDATION, tmp_path)
    assert outcome.history[1]["rank_sums"] == [12, 6] and "at block 2" in asked[0]
    assert outcome.details["workflow"] == assemble([DIRECT])
    blame = outcome.details["blame"]
    assert (blame["n"], blame["agreement"], blame["chance"]) == (6, 1, 0.5)
    assert blame["cases"][0]["gains"] == [0, 1]
    assert blame["calls"] == 12 and scorer.executor.meter.needed["optimization"].calls == 24 + 6 + 1


@pytest.mark.parametrize(("second", "author"), [(RETRY, "optimizer"), (REVIEW + DIRECT + DIRECT, "random")])
def test_a_whole_workflow_is_taken_as_an_edit_only_if_it_keeps_to_the_target(second, author):
    reply = prompts.fenced(assemble([STEPS, second, "\n    # Done.\n"]))
    pool = Search(scorer_for(world(lambda text: reply)), TRAIN, VALIDATION)
    Optimizer(pool).edit(pool.add(assemble([STEPS, REVIEW])), [], target=1)
    assert pool.history[1]["author"] == author


def test_the_judge_sees_only_a_sample_of_the_failures(tmp_path, monkeypatch):
    monkeypatch.setattr("scoreflow_lite.workflows.grammar.Grammar.template", assemble([DIRECT, REVIEW]))
    monkeypatch.setattr(judgeflow, "MOST_JUDGED", 4)
    scorer, _ = remover()
    assert judgeflow.search(scorer, TRAIN, VALIDATION, tmp_path).history[1]["rank_sums"] == [8, 4]
    assert sum(request.messages[0][1] == judgeflow.JUDGE for request in scorer.executor.backend.requests) == 4


def test_random_blame_asks_no_judge():
    scorer, _ = remover(blame="random")
    pool = Search(scorer, TASKS, VALIDATION)
    judged = judgeflow.judge(Optimizer(pool), pool.add(assemble([DIRECT, REVIEW])).failures)
    assert {tuple(ranking) for _, ranking in judged} == {(0, 1), (1, 0)}
    assert all(request.messages[0][1] != judgeflow.JUDGE for request in scorer.executor.backend.requests)


@pytest.mark.parametrize(
    ("reply", "ranking"),
    [
        ("Ranking: 2, 3, 1", [1, 2, 0]),
        ("Block 1 was right.\n**Ranking:** 3 > 1 > 2", [2, 0, 1]),
        ("Ranking:\n1. Block 3\n2. Block 2\n3. Block 1", [2, 1, 0]),
        ("Block 2, surely, and 2 again; not 7.", [1, 0, 2]),
        ("No idea.", []),
    ],
)
def test_a_ranking_is_read_tolerantly(reply, ranking):
    assert judgeflow.read_ranking(reply, 3) == ranking


def test_each_step_of_a_trace_belongs_to_its_block():
    drafts = "    drafts = [custom() for _ in range(2)]\n    answer = drafts[0]\n"
    blocks = [drafts, RETRY, f"    for _ in range(2):\n    {REVIEW}"]
    assert blocks_of(assemble(blocks)) == blocks and blocks_of("def workflow():\n    return custom()") == []
    [scored] = scorer_for(world()).score([(assemble(blocks), TRAIN[0])])
    operators = [[step.operator for step in steps] for steps in steps_by_block(scored.traces[0])]
    assert operators == [["custom", "custom"], [], ["review", "review"]]


@pytest.mark.parametrize(
    ("reply", "blocks", "at_second"),
    [
        ("Remove block 2.", [STEPS], True),
        ("Remove block 2.\nI would not replace block 1.", [STEPS], True),
        (f"Add before block 2:\n{RETRY}", [STEPS, RETRY, REVIEW], True),
        (f"It errs.\n**Add after Block 2:**\n```python\n{DIRECT.strip()}\n```\nDone.", [STEPS, REVIEW, DIRECT], True),
        (f"Replace block 2:\n{RETRY}", [STEPS, RETRY], True),
        (f"Replace block 1:\n{DIRECT}", [DIRECT, REVIEW], False),
        (f"Replace block 2:\n{RETRY}{DIRECT}", [STEPS, RETRY, DIRECT], False),
        (f"Add after block 2:\n{RETRY}{DIRECT}", [STEPS, REVIEW, RETRY, DIRECT], False),
    ],
)
def test_an_edit_changes_the_block_that_it_names(reply, blocks, at_second):
    assert apply_edit([STEPS, REVIEW], reply) == assemble(blocks)
    assert is_edit_at([STEPS, REVIEW], 1, assemble(blocks)) == at_second


def test_a_judge_that_goes_by_position_blames_every_block_alike():
    def script(request):
        return "Ranking: 1, 2, 3" if request.messages[0][1] == judgeflow.JUDGE else "Answer: 0"

    pool = Search(scorer_for(script), TASKS, VALIDATION)
    judged = judgeflow.judge(Optimizer(pool), pool.add(assemble([DIRECT, RETRY, REVIEW])).failures)
    assert {ranking[0] for _, ranking in judged} == {0, 1, 2}


def test_judgeflow_starts_with_something_to_judge(tmp_path):
    scorer = scorer_for(world(), "custom,programmer,review")
    assert judgeflow.search(scorer, TRAIN, VALIDATION, tmp_path).history[0]["workflow"] == assemble([STEPS, REVIEW])
    assert any(request.messages[0][1] == judgeflow.JUDGE for request in scorer.executor.backend.requests)


def test_every_optimizer_gets_the_same_example_and_it_names_no_real_operator(tmp_path):
    examples = []
    for name in ("aflow", "judgeflow", "adas"):
        scorer = scorer_for(world(), "custom,programmer,review")
        SEARCHES[name].search(scorer, TRAIN, VALIDATION, tmp_path)
        asked = [request for request in scorer.executor.backend.requests if request.messages[0][1].startswith(ROLE)]
        examples += [request.messages[1:-1] for request in asked]
    assert len({case for case, _ in examples}) == 1
    assert not [name for name in OPERATORS if f"{name}(" in str(examples)]


@pytest.mark.parametrize("name", [*SEARCHES, "router"])
def test_without_rounds_a_search_spends_its_budget(name, tmp_path):
    method, options = SEARCHES.get(name, router), dict(operators="custom,review,sc_ensemble", rounds="none")
    scorer = scorer_for(world(right="never"), budget=60, **options)
    assert method.search(scorer, TRAIN[:2], VALIDATION[:1], tmp_path).details["stopped"] in (
        "the budget was spent",
        "10 rounds added no call",
    )
    assert 12 <= scorer.executor.meter.needed["optimization"].calls <= 60
    with pytest.raises(ScoreFlowError, match="needs a `budget`"):  # even on a short menu, an optimizer never runs out
        method.search(scorer_for(world(), blocks="checks", **options), TRAIN, VALIDATION, tmp_path)


def test_the_router_sends_each_kind_of_task_to_its_own_workflow(tmp_path):
    words = [Task(f"w{word}", "math", f"Spell out the word {word}.", "2") for word in "abcdefghijkl"]

    def script(request):
        text = request.messages[-1][1]
        return world()(request) if "twice" in text else f"Answer: {2 if text.endswith(prompts.STEPS) else 0}"

    outcome = router.search(scorer_for(script, repeats=2), TRAIN + words[:6], VALIDATION[:3] + words[6:9], tmp_path)
    unseen = [VALIDATION[-1], words[-1]]
    assert outcome.best(unseen) == router.read_router(tmp_path)(unseen) == [assemble([DIRECT]), assemble([STEPS])]
    assert (outcome.details["room"]["fixed"], outcome.details["room"]["per_task"]) == (0.5, 1)


def test_luck_on_one_repeat_is_no_room(tmp_path):
    def script(request):
        lucky = (request.draw[1] == 0) == request.messages[-1][1].endswith(prompts.STEPS)
        return world(right="")(request) if lucky else "Answer: 0"

    room = router.search(scorer_for(script, "custom", repeats=2), TRAIN, VALIDATION, tmp_path).details["room"]
    assert room["per_task"] <= room["fixed"]


@pytest.mark.parametrize("budget", [1, 15, 30, 45])
@pytest.mark.parametrize("name", SEARCHES)
def test_no_search_exceeds_its_budget(name, budget, tmp_path):
    scorer = scorer_for(world(), budget=budget, rounds=20)
    outcome = SEARCHES[name].search(scorer, TRAIN, VALIDATION, tmp_path)
    diagnosis = scorer.executor.meter.keys["diagnosis"] - scorer.executor.meter.keys["optimization"]
    assert len(scorer.executor.backend.requests) - len(diagnosis) <= budget
    assert "budget" in outcome.details["stopped"]
    if budget <= 15:
        assert outcome.details["workflow"] == assemble([STEPS]) and "too small" in outcome.details["stopped"]


@pytest.mark.parametrize("name", SEARCHES)
def test_an_interrupted_search_resumes_to_the_same_result(name, tmp_path):
    def run(**options):
        return SEARCHES[name].search(scorer_for(world(), rounds=3, **options), TRAIN, VALIDATION, tmp_path)

    with pytest.raises(RunStopped):
        run(max_calls=16)
    resumed, fresh = run(), run(cache=str(tmp_path / "empty"))
    assert (resumed.history, resumed.details) == (fresh.history, fresh.details)


@pytest.mark.parametrize("name", SEARCHES)
def test_no_search_sees_a_test_task(name, monkeypatch):
    settings, seen = Settings.create(rounds=3, tasks="starter"), []

    def script(request):
        seen.append((scorer.executor.meter.phase, request.messages[-1][1]))
        return "Answer: 1"

    scorer = scripted_scorer(script, settings)
    monkeypatch.setattr("scoreflow_lite.commands.open_scorer", lambda *_: scorer)
    run = optimize(name, settings)
    test = split_tasks(load_tasks("starter"), settings).test
    phases = {phase for phase, text in seen if any(task.problem in text for task in test)}
    assert "start" in phases and phases <= {"start", "inference"}
    assert {row["workflow"] for row in run.results} == {run.summary["workflow"]}


def test_an_operator_that_no_workflow_could_call_is_refused():
    def double_check(task, solution):
        """solves again"""
        return (yield task.problem)

    for options, name in [({"operators": "custom,review"}, "review"), ({"extra_operators": [double_check]}, "double_")]:
        with pytest.raises(ScoreFlowError, match=f"no workflow calls the operator {name}"):
            optimize("random", max_calls=0, **options)
        with pytest.raises(RunStopped, match="max_calls"):
            optimize("random", max_calls=0, blocks="all", **options)


def test_a_dry_run_and_a_sweep_refuse_such_an_operator_before_any_call(capsys):
    assert main(["optimize", "random", "--operators", "custom,review", "--dry-run"]) != 0
    assert "no workflow calls the operator review" in capsys.readouterr().err
    with pytest.raises(ScoreFlowError, match="no workflow calls the operator review"):
        sweep("random", max_calls=0, operators="custom,review", blocks=["all", "checks"])


@pytest.mark.parametrize("operators", ["custom", "custom,programmer,review,sc_ensemble"])
@pytest.mark.parametrize("name", ["aflow", "judgeflow", "adas"])
def test_under_the_grammar_even_a_random_network_proposes_new_workflows(name, operators, tiny_llama, tmp_path):
    scorer = scorer_for(world(right="never"), operators, optimizer=tiny_llama, rounds=2)
    outcome = SEARCHES[name].search(scorer, TRAIN[:2], VALIDATION[:1], tmp_path)
    assert [row["author"] for row in outcome.history[1:]] == ["optimizer"] * 2


def test_a_local_judge_always_gives_a_whole_ranking(tiny_llama):
    pool = Search(scorer_for(world(), optimizer=tiny_llama), TRAIN[:2], VALIDATION[:1])
    judged = judgeflow.judge(Optimizer(pool), pool.add(assemble([DIRECT, RETRY, REVIEW])).failures)
    assert [sorted(ranking) for _, ranking in judged] == [[0, 1, 2]] * 2
