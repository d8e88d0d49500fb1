"""The recorded studies: their replies as an opt-in cache, the script that makes them, and the docs that quote them."""

import ast
import gzip
import json
import re

import pytest
import study
import tables
from scripted import right_on_some
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, Settings, evaluate, load_tasks, open_run, solve, storage
from scoreflow_lite.course import recorded_runs
from scoreflow_lite.course.plots.comparisons import plot_beside_records
from scoreflow_lite.executors import recorded
from scoreflow_lite.executors.cache import CallCache
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.tasks import split_tasks
from scoreflow_lite.tasks.starter import KINDS

NOTE = "replies were recorded ones, not made here"
DATA = tables.ROOT.parent / "shared" / "data"


def test_recorded_replies_give_the_recorded_result_without_a_call_and_say_so(tmp_path):
    [record, *_] = recorded_runs("aflow")
    options = dict(profile="cpu", split="test", n_test=12, max_calls=0, cache=tmp_path / "cache")
    with pytest.raises(ScoreFlowError, match="max_calls"):
        evaluate(record.summary["workflow"], **options)
    run = evaluate(record.summary["workflow"], recorded=True, **options)
    assert all(old.items() <= new.items() for old, new in zip(record.results[:12], run.results, strict=True))
    assert run.summary["notes"][NOTE] == run.summary["cost"]["inference"]["calls"] >= 12
    assert CallCache(tmp_path / "cache").db.execute("SELECT count(*) FROM calls").fetchone() == (0,)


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
        (tmp_path / recorded.FILE).write_bytes(data)
    with pytest.raises(ScoreFlowError, match=cause):
        recorded.read_recorded(tmp_path / recorded.FILE)


def test_a_search_for_each_family_shares_the_budget_and_is_tested_on_the_common_tasks():
    with ScriptedServer(right_on_some(load_tasks("starter"))) as server:
        sizes = dict(n_train=6, n_validation=6, n_test=6, repeats=1, rounds=2, budget=60)
        settings = Settings(base_url=server.url, price_in=1, price_out=1, **sizes)
        run, common = study.per_family("random", settings), evaluate("cot", settings, split="test")
    searches, family = run.summary["searches"], {task.id: task.family for task in load_tasks("starter")}
    assert run.summary["test_tasks"] == common.summary["test_tasks"] and set(searches) == {"math", "qa", "code"}
    assert all(row["workflow"] == searches[family[row["task_id"]]]["workflow"] for row in run.results)
    calls = {name: search["cost"]["optimization"]["calls"] for name, search in searches.items()}
    assert calls["code"] <= 10 and 0 < sum(calls.values()) == run.summary["cost"]["optimization"]["calls"] <= 60


def test_the_gsm8k_study_records_its_four_runs_without_task_text_or_paths(tiny_llama, tmp_path, monkeypatch):
    rows = [{"question": f"Twice {n} zebras?", "answer": f"Double the zebras.\n#### {2 * n}"} for n in range(45)]
    (copy := tmp_path / "copy.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options, plan = study.STUDIES["gsm8k"]
    small = dict(generator=tiny_llama, n_train=3, n_validation=3, n_test=4, k=3, iterations=1, warm_start_steps=0)
    monkeypatch.setattr(study, "reference_folder", lambda: tmp_path / "reference")
    with ScriptedServer(lambda messages: f"The zebras.\nAnswer: {len(messages[-1]['content']) % 90}") as server:
        monkeypatch.setitem(study.STUDIES, "gsm8k", (options | small | dict(base_url=server.url), plan))
        study.main(["gsm8k", "--tasks", str(copy)])
    made = {name: open_run(tmp_path / "reference" / "gsm8k" / f"{name}-seed0") for name in plan}
    assert len({run.summary["test_tasks"] for run in made.values()}) == 1
    assert made["aflow"].settings.budget == made["scoreflow"].summary["cost"]["optimization"]["calls"]
    stored = "".join(path.read_text("utf-8") for path in (tmp_path / "reference").glob("*/*/*"))
    assert "zebras" not in stored and "copy.jsonl" not in stored


def test_the_combined_study_records_no_text_and_ships_an_adapter_that_solves(tiny_llama, tmp_path, monkeypatch):
    def rows(split):
        numbers = range(10, 16) if split == "validate" else range(20, 22)
        return {
            "gsm8k": [{"question": f"Twice {n} zebras?", "answer": f"#### {2 * n}"} for n in numbers],
            "mbpp": [
                {"task_id": n, "prompt": f"Count {n} zebras.", "code": "def f(): pass", "test_list": ["assert f()"]}
                for n in numbers
            ],
            "drop": [
                {"context": f"Passage: {n} zebras.\nQuestion: Count.\nAnswer:", "ref_text": str(n)} for n in numbers
            ],
        }

    for split in ("validate", "test"):
        for name, its in rows(split).items():
            storage.write(tmp_path / "data" / name / f"aflow_{split}.jsonl", its)
    options, plan = study.STUDIES["combined"]
    small = dict(generator=tiny_llama, n_train=3, n_validation=3, n_test=3, k=2, repeats=1, warm_start_steps=0)
    monkeypatch.setattr(study, "reference_folder", lambda: tmp_path / "reference")
    small |= dict(price_in=1, price_out=1)
    names = ["scoreflow", "scoreflow_again", "untrained", "fixed_per_family", "scoreflow_alone", "aflow_alone"]
    with ScriptedServer(lambda messages: "The zebras.\nAnswer: 40") as server:
        monkeypatch.setitem(study.STUDIES, "combined", (options | small | dict(base_url=server.url), plan))
        study.main(["combined", "--data", str(tmp_path / "data"), "--seeds", "0", "--only", *names])
        made = [open_run(tmp_path / "reference" / "combined" / f"{name}-seed0") for name in names]
        assert solve(made[0], "Twice 20 horses?").answer == "40"
    assert all([row["kind"] for row in run.results] == ["gsm8k", "mbpp", "drop"] for run in made)
    assert len({run.summary["test_tasks"] for run in made}) == 1
    assert made[1].results == made[0].results and made[1].summary["cost"] == made[0].summary["cost"]
    ours, theirs = (run.summary["searches"] for run in made[-2:])
    for family in ("math", "code", "qa"):
        assert 0 < theirs[family]["cost"]["optimization"]["calls"] <= ours[family]["cost"]["optimization"]["calls"]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "reference").rglob("*.*"))
    for private in ("zebras", "aflow_validate", "aflow_test", tmp_path.name):
        assert private.encode() not in stored
    with pytest.raises(ScoreFlowError, match="needs a file aflow_validate.jsonl"):
        study.aflow_files(tmp_path)


def test_the_shipped_adapter_solves_on_a_processor_without_int8(monkeypatch):
    monkeypatch.setattr("scoreflow_lite.models.hardware.has_int8", lambda: False)
    with ScriptedServer(lambda messages: "```python\nprint(408)\n```\nAnswer: 408") as server:
        solution = solve(reference_folder().joinpath(*study.SHIPPED), "What is 24 times 17?", base_url=server.url)
    assert solution.answer == "408"


@pytest.mark.skipif(not DATA.is_dir(), reason="the benchmarks' rows are not in ../shared/data")
def test_the_shipped_adapter_writes_the_workflows_of_its_record():
    record = open_run(reference_folder().joinpath(*study.SHIPPED))
    tasks = study.splits_of(record.settings.changed(**study.aflow_files(DATA))).test[:6]
    with ScriptedServer(lambda messages: "Answer: 1") as server:
        written = [each.workflow for each in solve(record, tasks, base_url=server.url, dtype="float32")]
    assert written == [row["workflow"] for row in record.results[:6]] and len(set(written)) > 1


def test_the_students_runs_are_drawn_apart_from_the_records():
    records = recorded_runs("scoreflow", "aflow")
    own, ours = plot_beside_records(records[:1], records).axes
    assert (own.get_title("left"), ours.get_title("left")) == ("your run", "our recorded study")
    assert [label.get_text() for label in ours.get_yticklabels()] == ["scoreflow", "aflow"]
    assert list(own.lines[0].get_xdata()) == [records[0].summary["score"]]
    with pytest.raises(ScoreFlowError, match="no recorded run of nothing"):
        recorded_runs("nothing")


def test_each_study_has_records_of_its_own():
    assert [run.settings.tasks for run in recorded_runs("cot") + recorded_runs("cot", study="gsm8k")] == [
        "starter",
        "gsm8k",
    ]


@pytest.mark.parametrize(
    "page", [p for p in tables.PAGES if "<!-- table" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_tables_in_the_docs_are_those_of_the_records(page):
    text = page.read_text(encoding="utf-8")
    assert tables.rebuilt(text) == text, "run studies/tables.py"


def test_validation_takes_the_kinds_in_turn_as_the_table_by_kind_assumes():
    assert [task.kind for task in split_tasks(load_tasks("starter"), Settings()).validation] == list(KINDS) * 12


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
