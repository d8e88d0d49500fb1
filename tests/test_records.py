"""The recorded studies: their replies as an opt-in cache, the script that makes them, and the docs that quote them."""

import ast
import gzip
import json
import re
import shutil

import pytest
import study
import tables
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, compare, evaluate, open_run, solve
from scoreflow_lite.course import recorded_runs
from scoreflow_lite.executors.cache import RECORDED_FILE, CallCache, read_recorded
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.tasks.loading import splits_of

NOTE = "replies were recorded ones, not made here"


def test_recorded_replies_give_the_recorded_result_without_a_call_and_say_so(tmp_path):
    [record, *_] = recorded_runs("aflow")
    options = dict(profile="cpu", split="test", n_test=12, max_calls=0, cache=tmp_path / "cache")
    with pytest.raises(ScoreFlowError, match="max_calls"):
        evaluate(record.summary["workflow"], **options)
    run = evaluate(record.summary["workflow"], recorded=True, **options)
    assert all(old.items() <= new.items() for old, new in zip(record.results[:12], run.results, strict=True))
    assert run.summary["notes"][NOTE] == run.summary["cost"]["inference"]["calls"] >= 12
    assert CallCache(tmp_path / "cache").db.execute("SELECT count(*) FROM calls").fetchone() == (0,)


def test_seeds_on_the_recorded_replies_and_on_the_table_pool_as_one_replayed_method():
    runs = recorded_runs("scoreflow")
    assert {run.settings.score_table for run in runs} == {False, True}
    report = compare(runs)
    assert {row["method"] for row in report.rows} == {"scoreflow"} and "All are replays" in repr(report)


def test_another_executor_gets_no_recorded_reply():
    with ScriptedServer(lambda messages: "Answer: 1") as server:
        run = evaluate("cot", profile="cpu", split="test", n_test=2, recorded=True, base_url=server.url)
    assert run.summary["executor_calls"] == 2 and NOTE not in run.summary["notes"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "Cannot read"), (b"text", "Cannot read"), (gzip.compress(b'{"format": 2}'), "from a newer")],
    ids=["missing", "damaged", "newer"],
)
def test_unreadable_recorded_replies_are_named(data, cause, tmp_path):
    if data:
        (tmp_path / RECORDED_FILE).write_bytes(data)
    with pytest.raises(ScoreFlowError, match=cause):
        read_recorded(tmp_path / RECORDED_FILE)


def test_the_study_records_a_run_without_paths_and_gives_a_search_scoreflows_budget(tmp_path, monkeypatch):
    ours = recorded_runs("scoreflow")[1]
    shutil.copytree(ours.folder, tmp_path / "starter" / ours.folder.name)
    monkeypatch.setattr(study, "reference_folder", lambda: tmp_path)
    monkeypatch.setenv("SCOREFLOW_OUTPUTS", str(tmp_path / "outputs"))
    study.main(["--on", "starter", "--only", "router", "--seeds", "1"])
    made = open_run(tmp_path / "starter" / "router-seed1")
    assert made.settings.budget == ours.summary["cost"]["optimization"]["calls"]
    assert made.results == recorded_runs("router")[1].results
    assert tmp_path.name not in json.dumps(made.summary)


def test_the_shipped_adapter_writes_the_workflows_of_its_record():
    record = recorded_runs("scoreflow")[0]
    tasks = splits_of(record.settings).test[:8]
    with ScriptedServer(lambda messages: "Answer: 1") as server:
        written = [each.workflow for each in solve(record, tasks, base_url=server.url, dtype="float32")]
    first_lines = [workflow.splitlines()[1] for workflow in written]
    recorded_lines = [row["workflow"].splitlines()[1] for row in record.results[:8]]
    assert sum(a == b for a, b in zip(first_lines, recorded_lines)) >= 7  # the record was made in bfloat16
    assert len(set(first_lines)) > 1


def test_a_run_in_int8_solves_on_a_processor_without_it(monkeypatch, tmp_path):
    monkeypatch.setattr("scoreflow_lite.models.hardware.has_int8", lambda: False)
    record = shutil.copytree(recorded_runs("scoreflow", study="combined")[0].folder, tmp_path / "run")
    summary = json.loads((record / "summary.json").read_text("utf-8"))
    summary["settings"]["dtype"] = "int8"
    (record / "summary.json").write_text(json.dumps(summary), "utf-8")
    with ScriptedServer(lambda messages: "```python\nprint(408)\n```\nAnswer: 408") as server:
        assert solve(record, "What is 24 times 17?", base_url=server.url).answer == "408"


def test_each_study_has_records_of_its_own():
    [starter], [combined] = recorded_runs("cot"), recorded_runs("cot", study="combined")
    assert (starter.settings.tasks, combined.settings.tasks) == ("starter", "gsm8k,mbpp,drop")
    with pytest.raises(ScoreFlowError, match="no recorded run of nothing"):
        recorded_runs("nothing")


@pytest.mark.parametrize(
    "page", [p for p in tables.PAGES if "<!-- table" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_tables_in_the_docs_are_those_of_the_records(page):
    text = page.read_text(encoding="utf-8")
    assert tables.rebuilt(text) == text, "run studies/tables.py"


def test_the_records_are_whole_small_and_hold_no_path():
    assert sum(path.stat().st_size for path in reference_folder().rglob("*") if path.is_file()) < 25e6
    for run in (open_run(path.parent) for path in reference_folder().glob("*/*/summary.json")):
        assert run.summary["score"] == pytest.approx(sum(row["score"] for row in run.results) / run.summary["n_tasks"])
        assert run.folder.name.endswith(f"-seed{run.settings.seed}")
        assert not re.search(r'"(/|[A-Z]:\\)', json.dumps(run.summary))


@pytest.mark.parametrize("script", sorted(tables.ROOT.glob("studies/*.py")), ids=lambda path: path.name)
def test_what_a_benchmark_imports_from_the_library_exists(script):
    """The benchmarks are too slow to run here, and many of their imports wait inside functions."""
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("scoreflow_lite"):
            exec(ast.unparse(node), {})
