"""What each earlier release stored keeps working. It wrote the files itself, by released.py."""

import shutil
from pathlib import Path

import pytest
from released import OPTIONS, SEED_OF_THE_UNFINISHED, complete

from scoreflow_lite import (
    ScoreFlowError,
    Settings,
    compare,
    evaluate,
    export,
    inspect,
    load,
    open_run,
    optimize,
    score_tables,
)
from scoreflow_lite.executors.cache import read_recorded
from scoreflow_lite.executors.local import LocalBackend
from scoreflow_lite.models.adapters import open_adapter
from scoreflow_lite.reports.inspection import describe_run
from scoreflow_lite.scoring import open_scorer, replay
from scoreflow_lite.storage import read
from scoreflow_lite.tasks.loading import load_tasks

DATA = Path(__file__).parent / "data" / "released"
VERSIONS = {"1f1ec2b": 1, "12ca2e3": 2, "48f31ab": 3}
TODAY = OPTIONS | {"blocks": "plain"}
QUESTIONS = [f"What is twice {n}?" for n in range(50, 58)]
since_12ca2e3 = pytest.mark.parametrize("release", ["12ca2e3", "48f31ab"], indirect=True)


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


def test_runs_of_one_release_compare_and_a_new_one_gets_no_verdict_against_them(release):
    old = [open_run(name) for name in ("io", "scoreflow", "fixed", "own-grader")]
    table = compare([*old, evaluate("io", **TODAY | {"n_test": None, "split": "all"})], common=release != "48f31ab")
    assert [row["verdict"] for row in table.rows] == ["", "inconclusive", "inconclusive", "no verdict", "no verdict"]
    assert "another grader" in table.notes[-2] and f"version (4, not {VERSIONS[release]})" in table.notes[-1]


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
    for name in ("task_id", "workflow") if release != "1f1ec2b" else ("task_id",):
        assert [row[name] for row in again.results] == [row[name] for row in run.results]


def test_the_cache_still_answers(release):
    run = open_run("io")
    again = evaluate(run, reply_tokens=run.settings.reply_tokens, max_calls=0)
    assert [row["tokens"] for row in again.results] == [row["tokens"] for row in run.results]


def test_an_unfinished_run_says_to_start_again_and_loses_nothing(release):
    [folder] = Path("outputs", "runs").iterdir()
    options, before = TODAY | {"seed": SEED_OF_THE_UNFINISHED}, (folder / "samples.jsonl").read_bytes()
    for attempt in (open_run, load, lambda out: optimize("scoreflow", out=out, **options)):
        with pytest.raises(ScoreFlowError, match="Start again with `again`.*still cached"):
            attempt(folder)
    assert optimize("scoreflow", out=folder, again=True, **options).summary["results_version"] == 4
    assert (folder / ".earlier" / "1" / "samples.jsonl").read_bytes() == before


@since_12ca2e3
@pytest.mark.parametrize("method", ["scoreflow", "router", "fixed"])
def test_an_export_answers_as_its_run_does(method, release):
    options = {}
    if release == "12ca2e3":
        with pytest.raises(ScoreFlowError, match="does not hold the run's executor"):
            load(f"{method}-export")
        options = dict(executor="tiny", dtype="float32")
    of_run, exported = load(method), load(f"{method}-export", **options)
    assert [each.workflow for each in exported(QUESTIONS)] == [each.workflow for each in of_run(QUESTIONS)]
    assert_it_solves(exported)
    if method == "scoreflow":
        trained, opened = (solver.policy.__self__.weights() for solver in (of_run, exported))
        assert all(weight.any() and weight.equal(opened[name]) for name, weight in trained.items())


@since_12ca2e3
def test_a_classifier_shows_its_labels_to_a_new_question(release):
    solution = load("labels")("The film was long.")
    assert solution.answer == "good" and "Labels: bad, good" in solution.trace.task.problem


@since_12ca2e3
def test_a_replay_is_tested_on_todays_starter_set(release):
    again = evaluate("replay", executor="tiny", n_test=24)
    unseen = {task.id for task in load_tasks("starter") if task.split == "test"}
    assert len(again.results) == 24 and {row["task_id"] for row in again.results} <= unseen


@since_12ca2e3
def test_the_score_table_and_the_recorded_replies_read(release, monkeypatch):
    run, tasks = open_run("replay"), {task.id: task for task in load_tasks("starter")}
    settings = Settings(score_table=True)
    monkeypatch.setattr(replay, "read_table", lambda file: score_tables.read_table(Path("reference", file).resolve()))
    scorer = open_scorer(settings)
    scored = scorer.score([(row["workflow"], tasks[row["task_id"]]) for row in run.results], repeats=1)
    assert [(each.score, each.tokens) for each in scored] == [(row["score"], row["tokens"]) for row in run.results]
    replies = read_recorded(Path("reference", "recorded_calls.json.gz").resolve())
    assert len(replies) == 2 and all(reply.text and reply.reply_tokens for reply in replies.values())
