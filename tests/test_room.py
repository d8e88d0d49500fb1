"""`room`: its measures, its verdict in simulated worlds, and the command."""

from collections import Counter

import numpy as np
import pytest
from scripted import plant_table
from scripted_server import Response, ScriptedServer
from sklearn.linear_model import Ridge

from scoreflow_lite import Task, optimize, room
from scoreflow_lite.cli import main
from scoreflow_lite.rivals.room import room_by_reading, room_by_trying, verdict
from scoreflow_lite.rivals.router import features_of
from scoreflow_lite.workflows import prompts

DRAWS = 40
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def simulate(world, tasks, seed):
    """Three workflows, three kinds of task and three repeats. A text has 12 words, of which 3 belong to its kind."""
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(LETTERS, 6)) for _ in range(330)]
    kinds = rng.integers(3, size=tasks)
    texts = [" ".join([*rng.choice(words[10 * k : 10 * k + 10], 3), *rng.choice(words[30:], 9)]) for k in kinds]
    suited = {"by kind": kinds, "hidden": rng.integers(3, size=tasks)}
    if world in suited:
        chances = np.where(np.arange(3)[:, None] == suited[world], 0.9, 0.4)
    else:
        chances = np.array({"all level": [0.6, 0.6, 0.6], "one best": [0.8, 0.5, 0.5]}[world])[:, None]
    chances = chances + rng.uniform(-0.1, 0.1, size=tasks)  # some tasks are harder for every workflow
    grades = (rng.random((3, tasks, 3)) < chances[..., None]).astype(float)
    features, groups = features_of([Task("", "qa", text, "") for text in texts]), list(map(str, range(tasks)))
    return verdict(room_by_trying(grades, groups), room_by_reading(grades, groups, (features @ features.T).toarray()))


@pytest.mark.parametrize("tasks", [24, 48, 96])
@pytest.mark.parametrize("world", ["by kind", "hidden", "all level", "one best"])
def test_the_verdict_in_simulated_worlds(world, tasks, monkeypatch):
    """With -s, it prints the counts that docs/using.md gives."""
    monkeypatch.setattr("scoreflow_lite.stats.RESAMPLES", 1000)
    said = Counter(simulate(world, tasks, seed) for seed in range(DRAWS))
    print(f"\n{world}, {tasks} tasks: {said['train']} train, {said['fixed']} fixed, {said['more tasks']} more tasks")
    assert said["fixed" if world == "by kind" else "train"] <= 0.05 * DRAWS
    if tasks == 96 and world in ("by kind", "one best"):
        assert said["train" if world == "by kind" else "fixed"] >= 0.8 * DRAWS


def test_a_task_is_chosen_for_by_a_model_that_never_saw_its_group():
    rng = np.random.default_rng(0)
    grades, features, groups = rng.random((4, 30, 2)), rng.random((30, 8)), rng.choice(LETTERS[:7], 30)
    scores, expected = grades.mean(2).T, np.zeros(30)
    for own in (groups == group for group in set(groups)):
        model = Ridge().fit(features[~own], scores[~own])
        expected[own] = scores[own, model.predict(features[own]).argmax(1)]
    assert room_by_reading(grades, list(groups), features @ features.T).chosen == pytest.approx(expected)


SUMS = [Task(f"s{n}", "math", f"What is twice {n}?", "7", kind="sums") for n in range(12)]
WORDS = [Task(f"w{word}", "math", f"Spell out the word {word}.", "7", kind="words") for word in LETTERS[:12]]
TASKS = [Task(**vars(t) | {"split": "train"}) for t in SUMS + WORDS] + [
    Task(split, "math", f"What is held out for {split}?", "7", split=split) for split in ("validation", "test")
]


def by_kind(messages):
    text = messages[-1]["content"]
    return f"Answer: {7 if ('twice' in text) == text.endswith(prompts.STEPS) else 0}"


def test_it_finds_planted_room_on_training_tasks_and_optimize_reuses_its_calls():
    with ScriptedServer(by_kind) as server:
        options = dict(tasks=TASKS, base_url=server.url, operators="custom", n_train=24)
        found = room(budget=1, **options)
        assert len(server.requests) == 2 * 24 * 2 and "held out" not in str(server.requests)
        server.requests.clear()
        run = optimize("router", budget=2 * 24 * 2 + 2, **options)  # enough for the first answers alone
    assert len(run.rows("history")) >= 2 and all("held out" in str(body) for body in server.requests)
    assert (found.verdict, found.by_trying.mean, found.by_reading.mean) == ("train", 0.5, 0.5)
    cells = [line.replace(" ", "").split("|")[1:5] for line in repr(found).splitlines()]
    for row in (["sums", "12", "1.00", "0.00"], ["words", "12", "0.00", "1.00"], ["all", "24", "0.50", "0.50"]):
        assert row in cells
    assert repr(found).splitlines()[-1].startswith("Train a generator")


def test_a_few_tasks_and_one_repeat_ask_for_more():
    with ScriptedServer(by_kind) as server:
        found = room(tasks=TASKS, base_url=server.url, operators="custom", n_train=1, repeats=1)
    assert found.by_trying is None and repr(found).splitlines()[-1].startswith("Bring more tasks")


def cut(messages):
    return Response(200, {"choices": [{"message": {"content": "Let me see"}, "finish_reason": "length"}]})


def only_reasoning_is_cut(messages):
    return cut(messages) if messages[-1]["content"].endswith(prompts.STEPS) else "Answer: 7"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (cut, "cut at reply_tokens"),
        (only_reasoning_is_cut, "cut at reply_tokens"),
        (lambda _: "Answer: 0", "hardly any"),
    ],
)
def test_scores_that_say_nothing_of_the_workflows_give_no_advice(reply, cause):
    with ScriptedServer(reply) as server:
        found = room(tasks=TASKS, base_url=server.url, operators="custom", n_train=24)
    assert found.verdict == "not measured" and cause in repr(found) and "Use the fixed" not in repr(found)


def test_it_names_the_kind_that_every_workflow_fails_and_an_instruction_mends_it():
    def reply(messages):
        text = messages[-1]["content"]
        return f"Answer: {7 if 'twice' in text or 'in minutes' in text else 420}"

    with ScriptedServer(reply) as server:
        options = dict(tasks=TASKS, base_url=server.url, operators="custom", n_train=24, price_in=10, price_out=10)
        without, told = room(**options), room(instruction="Answer in minutes.", token_price=0.1, **options)
    assert "Every workflow fails on words" in repr(without) and "gave '420', not '7'" in repr(without)
    assert "fails on sums" not in repr(without) and "fails" not in repr(told) and "in minutes" in told.best
    line = next(line for line in repr(told).splitlines() if line.startswith("| #3"))
    score, priced, tokens, paid = (float(cell.strip(" $")) for cell in line.split("|")[2:6])
    assert (score, priced, paid) == pytest.approx((1, 1 - 0.1 * tokens / 1000, tokens / 100), abs=0.006)


def test_on_the_score_table_the_rival_is_the_best_of_the_whole_menu(monkeypatch, capsys):
    plant_table(monkeypatch, lambda workflow, repeat: float("agree" in workflow))
    found = room(score_table=True, n_train=24)
    assert "agree" in found.best and len(found.workflows) == 4 and found.by_reading.mean == 0
    assert main(["room", "--score-table", "--n-train", "24"]) == 0
    assert capsys.readouterr().out.endswith(f"{found!r}\n")


def test_on_the_starter_table_where_training_wins_it_says_to_train():
    assert room(profile="cpu", score_table=True).verdict == "train"
