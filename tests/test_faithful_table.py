"""The score tables of GPT-4 and GPT-3.5: they bring their own menu and defaults, and ship no text."""

import json
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from random import Random

import faithful_cot
import pytest
from graders import DATA

from scoreflow_lite import ScoreFlowError, Settings, evaluate, load_tasks, optimize, storage
from scoreflow_lite.score_tables import FAITHFUL_FILES, read_table
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.scoring.validation import always, validate
from scoreflow_lite.tasks import listed
from scoreflow_lite.tasks.benchmarks import digest
from scoreflow_lite.tasks.splits import split_tasks
from scoreflow_lite.workflows.quality import faults

FOLDER = DATA / "faithful_cot"
needs_data = pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared/data/faithful_cot is absent")


def replay(**options):
    return Settings.create(**{"profile": "cpu", "score_table": True, "tasks": "faithful-cot"} | options)


@pytest.fixture
def made_up(monkeypatch, tmp_path):
    """The first 30 tasks of each split with made-up words, in a file. Their grades are the table's."""
    splits = split_tasks(listed.without_text(), replay(n_train=30, n_validation=30, n_test=30))
    tasks = splits.train + splits.validation + splits.test
    rows = [{"id": task.id, "question": f"What of {task.id}?", "answer": 1} for task in tasks]
    real = listed.listing(listed.FAITHFUL_FILE)
    entries = {row["id"]: real[row["id"]] | {"problem": digest(row["question"])} for row in rows}
    monkeypatch.setattr(listed, "listing", lambda _: entries)
    storage.write(tmp_path / "tasks.jsonl", reversed(rows))
    return tmp_path / "tasks.jsonl"


def test_any_prefix_of_a_split_has_the_kinds_natural_shares():
    tasks = listed.without_text()
    splits = split_tasks(tasks, replay(n_train=1000, n_validation=1000, n_test=5478))
    assert sorted(task.id for task in splits.train + splits.validation + splits.test) == sorted(t.id for t in tasks)
    for part in (splits.train[:24], splits.train[:400], splits.validation[:300], splits.test[:4000]):
        found = Counter(task.kind for task in part)
        for kind, count in Counter(task.kind for task in tasks).items():
            assert found[kind] == pytest.approx(len(part) * count / len(tasks), abs=2)


def test_the_table_brings_its_defaults_and_scores_each_strategy_once():
    settings = replay()
    assert (settings.executor, settings.n_train, settings.token_price, settings.repeats) == ("gpt-4", 400, 0.02, 1)
    assert (replay(profile="smoke").n_train, replay(token_price=0).token_price) == (3, 0)
    grammar = open_scorer(settings).grammar
    assert sorted(grammar.samples(Random(0), round(settings.k * settings.explore))) == sorted(faithful_cot.MENU)
    assert grammar.template == faithful_cot.MENU[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"executor": "gpt-5"}, "executor = gpt-4"), ({"repeats": 3}, "repeats = 1"), ({"n_train": 1001}, "most 1000")],
)
def test_what_the_table_lacks_is_refused(options, message):
    with pytest.raises(ScoreFlowError, match=message):
        open_scorer(replay(**options))


def test_a_validation_row_tells_the_priced_score_from_the_plain_one():
    tasks, policy = listed.without_text()[:50], always(faithful_cot.MENU[4])
    priced, plain = (validate(open_scorer(replay(token_price=price)), policy, tasks) for price in (0.02, 0))
    assert priced["validation_plain_score"] == plain["validation_score"] > priced["validation_score"]
    assert priced["validation_tokens"] > 1000 and "validation_plain_score" not in plain


def test_a_local_copy_serves_but_not_a_part_of_it(made_up):
    run = evaluate("cot", profile="cpu", score_table=True, tasks=made_up, split="test")
    runs = read_table(FAITHFUL_FILES["gpt-4"])["runs"]
    assert len(run.results) == 30 and all(row["score"] == runs[row["task_id"]][1][0][0] for row in run.results)
    assert load_tasks(made_up)[0].answer == "1"  # without the table it is an ordinary file
    storage.write(made_up, storage.read(made_up)[1:])
    with pytest.raises(ScoreFlowError, match="lacks 1 of the 90 tasks"):
        load_tasks(made_up, score_table=True)


def test_searches_without_an_optimizer_run_and_the_others_say_why_not(made_up):
    for method in ("fixed", "router"):
        run = optimize(method, profile="cpu", score_table=True, tasks=made_up)
        assert {row["workflow"] for row in run.results} <= set(faithful_cot.MENU)
    with pytest.raises(ScoreFlowError, match="no replies for an optimizer"):
        optimize("aflow", profile="cpu", score_table=True, tasks=made_up)
    with pytest.raises(ScoreFlowError, match="only be replayed"):
        load_tasks("faithful-cot")


def test_the_authors_files_are_downloaded_once(made_up, tmp_path, monkeypatch):
    for row in storage.read(made_up):
        kind, number = row["id"].split("-")
        (tmp_path / "data" / kind).mkdir(parents=True, exist_ok=True)
        with (tmp_path / "data" / kind / "test.jsonl").open("a") as file:
            print(json.dumps(row | {"id": int(number), "answer": [1, 2]}), file=file)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SCOREFLOW_OUTPUTS", str(tmp_path / "outputs"))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(listed, "AUTHORS", f"http://127.0.0.1:{server.server_port}/moved")
        with pytest.raises(ScoreFlowError, match="(?s)Could not get .*404.*save it as"):
            load_tasks("faithful-cot", score_table=True)
        monkeypatch.setattr(listed, "AUTHORS", f"http://127.0.0.1:{server.server_port}")
        tasks = load_tasks("faithful-cot", score_table=True)
        server.shutdown()
    assert tasks == load_tasks("faithful-cot", score_table=True) == load_tasks(made_up, score_table=True)


@needs_data
def test_the_shipped_files_are_what_the_study_builds():
    for file, content in faithful_cot.contents(FOLDER).items():
        assert read_table(file) == content


@needs_data
@pytest.mark.parametrize("executor", FAITHFUL_FILES)
def test_a_replay_gives_the_published_runs(executor):
    rows = {row["id"]: row[executor] for row in storage.read(FOLDER / "runs.jsonl")}
    scorer = open_scorer(replay(tasks=FOLDER / "tasks.jsonl", executor=executor))
    tasks = load_tasks(FOLDER / "tasks.jsonl", score_table=True)[::300]
    for task in tasks:
        row, scored = rows[task.id], scorer.score([(workflow, task) for workflow in faithful_cot.MENU])
        assert [each.score for each in scored] == row["grades"]
        assert [each.tokens for each in scored] == list(map(sum, zip(row["prompt_tokens"], row["reply_tokens"])))
    assert not any(faults([(workflow, tasks[0].problem) for workflow in faithful_cot.MENU], scorer.operators))
