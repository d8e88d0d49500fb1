"""What the releases at 1f1ec2b and 12ca2e3 stored keeps working. They wrote the files themselves, by released.py."""

import shutil
from pathlib import Path

import pytest
from released import OPTIONS, SEED_OF_THE_UNFINISHED, complete, not_zero

from scoreflow_lite import ScoreFlowError, Settings, compare, evaluate, export, inspect, load, open_run, optimize
from scoreflow_lite.executors.local import LocalBackend
from scoreflow_lite.executors.recorded import read_recorded
from scoreflow_lite.models.adapters import open_adapter
from scoreflow_lite.reports.summary import describe_run
from scoreflow_lite.scoring import open_scorer, replay
from scoreflow_lite.storage import read
from scoreflow_lite.tasks.loading import load_tasks

DATA = Path(__file__).parent / "data" / "released"
VERSIONS = {"1f1ec2b": 1, "12ca2e3": 2}
QUESTIONS = [f"What is twice {n}?" for n in range(50, 58)]
only_12ca2e3 = pytest.mark.parametrize("release", ["12ca2e3"], indirect=True)


@pytest.fixture(params=VERSIONS)
def release(request, tiny_llama, tmp_path, monkeypatch):
    """Works in a copy of one release's files, beside the model that they name."""
    shutil.copytree(DATA / request.param, tmp_path, dirs_exist_ok=True)
    shutil.copytree(tiny_llama, tmp_path / "tiny")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalBackend, "complete", complete)
    return request.param


def assert_it_solves(solver):
    """The script cuts a third of its replies, and gets another third wrong by one."""
    answers = {n: each.answer for n, each in enumerate(solver(QUESTIONS), start=50) if not each.error}
    assert answers and all(int(answer) - 2 * n in (0, 1) for n, answer in answers.items())


def test_a_finished_run_opens_whole(release):
    for folder in (path.parent for path in Path().glob("*/summary.json")):
        run, stored = open_run(folder), read(folder / "summary.json")
        assert run.settings.values(stored["settings"]) == stored["settings"]
        assert f"score {stored['score']:.3f}" in describe_run(run) and len(run.results) == stored["n_tasks"]
        assert run.results[0]["task_id"] in inspect(run).path.read_text(encoding="utf-8")


def test_its_own_command_returns_a_finished_run_as_it_is(release):
    assert optimize("scoreflow", out="scoreflow", **OPTIONS).reused
    assert evaluate("io", out="own-grader", split="test", grader=not_zero, **OPTIONS).reused


def test_runs_of_one_release_compare_and_a_new_one_gets_no_verdict_against_them(release):
    old = [open_run(name) for name in ("io", "scoreflow", "fixed", "own-grader")]
    table = compare([*old, evaluate("io", **OPTIONS | {"n_test": None, "split": "all"})], common=release == "1f1ec2b")
    assert [row["verdict"] for row in table.rows] == ["", "inconclusive", "inconclusive", "no verdict", "no verdict"]
    assert "another grader" in table.notes[1] and f"version (3, not {VERSIONS[release]})" in table.notes[2]


def test_a_run_solves_and_exports_with_its_own_adapter(release):
    run = open_run("scoreflow")
    trained, language = open_adapter(run.folder / "adapters" / f"iteration-{run.summary['best_iteration']}.safetensors")
    assert (language is None) == (release == "1f1ec2b")
    export(run, "away")
    assert read(Path("away", "pairs.jsonl"))
    for solver in map(load, (run, "away")):
        assert all(weight.equal(trained[name]) for name, weight in solver.policy.__self__.weights().items())
        assert_it_solves(solver)
    assert_it_solves(load("fixed"))


def test_a_run_is_tested_again_on_its_own_test_tasks(release):
    run = open_run("scoreflow")
    again = evaluate(run)
    # 1f1ec2b could spell a workflow in several ways, so the same seed drew others.
    for name in ("task_id", "workflow") if release == "12ca2e3" else ("task_id",):
        assert [row[name] for row in again.results] == [row[name] for row in run.results]


def test_the_cache_still_answers(release):
    run = open_run("io")
    again = evaluate(run, reply_tokens=run.settings.reply_tokens, max_calls=0)
    assert [row["tokens"] for row in again.results] == [row["tokens"] for row in run.results]


def test_an_unfinished_run_resumes_on_its_own_split_and_under_one_grading(release, capsys):
    [folder] = Path("outputs", "runs").iterdir()
    before = read(folder / "samples.jsonl")
    with pytest.raises(ScoreFlowError, match="max_calls"):
        optimize("scoreflow", seed=SEED_OF_THE_UNFINISHED, max_calls=0, blocks="plain", **OPTIONS)
    assert f"--out {Path.cwd() / folder}" in capsys.readouterr().out

    run = optimize("scoreflow", out=folder, seed=SEED_OF_THE_UNFINISHED, **OPTIONS)
    assert "Resuming after iteration 1" in capsys.readouterr().out and run.rows("history")[2]["updates"]
    tasks, kept = {task.id: task for task in load_tasks("sums.csv")}, run.rows("samples")[: len(before)]
    assert [row["workflow"] for row in kept] == [row["workflow"] for row in before]
    today = open_scorer(run.settings).score([(row["workflow"], tasks[row["task_id"]]) for row in kept])
    assert [row["score"] for row in kept] == [each.score for each in today] != [row["score"] for row in before]
    assert optimize("scoreflow", out=folder).reused


def test_an_unfinished_run_whose_tasks_have_changed_names_the_cause(release):
    with pytest.raises(ScoreFlowError, match="the starter set is no longer that of the release"):
        optimize("fixed", out="starter")
    [folder] = Path("outputs", "runs").iterdir()
    Path("sums.csv").write_text(Path("sums.csv").read_text().replace("twice", "double"))
    with pytest.raises(ScoreFlowError, match="the tasks changed"):
        optimize("scoreflow", out=folder)


@only_12ca2e3
@pytest.mark.parametrize("method", ["scoreflow", "router", "fixed"])
def test_an_export_answers_as_its_run_does(method, release):
    with pytest.raises(ScoreFlowError, match="does not hold the run's executor"):
        load(f"{method}-export")
    of_run, exported = load(method), load(f"{method}-export", executor="tiny", dtype="float32")
    assert [each.workflow for each in exported(QUESTIONS)] == [each.workflow for each in of_run(QUESTIONS)]
    assert_it_solves(exported)
    if method == "scoreflow":
        trained, opened = (solver.policy.__self__.weights() for solver in (of_run, exported))
        assert all(weight.any() and weight.equal(opened[name]) for name, weight in trained.items())


@only_12ca2e3
def test_a_classifier_shows_its_labels_to_a_new_question(release):
    solution = load("labels")("The film was long.")
    assert solution.answer == "good" and "Labels: bad, good" in solution.trace.task.problem


@only_12ca2e3
def test_a_replay_is_tested_on_todays_starter_set_and_does_not_resume_on_another_table(release):
    again = evaluate("replay", executor="tiny", n_test=24)
    unseen = {task.id for task in load_tasks("starter") if task.split == "test"}
    assert len(again.results) == 24 and {row["task_id"] for row in again.results} <= unseen
    with pytest.raises(ScoreFlowError, match="score table of an earlier release"):
        optimize("fixed", out="replay", score_table=True)


@only_12ca2e3
def test_the_score_table_and_the_recorded_replies_read(release, monkeypatch):
    run, tasks = open_run("replay"), {task.id: task for task in load_tasks("starter")}
    monkeypatch.setattr(replay, "reference_folder", lambda: Path("reference"))
    monkeypatch.setattr(replay, "read_table", replay.read_table.__wrapped__)
    scorer = open_scorer(Settings.create(score_table=True))
    scored = scorer.score([(row["workflow"], tasks[row["task_id"]]) for row in run.results], repeats=1)
    assert [(each.score, each.tokens) for each in scored] == [(row["score"], row["tokens"]) for row in run.results]
    replies = read_recorded(Path("reference", "recorded_calls.json.gz").resolve())
    assert len(replies) == 2 and all(reply.text and reply.reply_tokens for reply in replies.values())
