"""A damaged file of a run gives no traceback, and the same command mends it."""

import json

import pytest
from scripted import right_on_some
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, Task, evaluate, optimize
from scoreflow_lite.cli import main

TASKS = [Task(f"t{n}", "math", f"What is {n} + {n}?", str(2 * n)) for n in range(12)]
DAMAGE = {
    "cut short": lambda data: data[: len(data) // 2 + 1],
    "empty": lambda data: b"",
    "not text": lambda data: b"\xff\x00" * 300,
    "another shape": lambda data: b"[1]\n",
    "another type": lambda data: data.replace(b'"task_id": ', b'"task_id": [], "x": ').replace(b'"calls"', b'"x"'),
}


@pytest.fixture
def server():
    with ScriptedServer(right_on_some(TASKS)) as running:
        yield running


@pytest.mark.parametrize("name", ["results", "traces", "start_results", "start_traces"])
def test_the_same_command_rebuilds_a_damaged_file_for_nothing(name, server, capsys):
    options = dict(tasks=TASKS, base_url=server.url, operators="custom")
    run = optimize("fixed", **options)
    path, sent = run.folder / f"{name}.jsonl", len(server.requests)
    whole = path.read_bytes()
    for damage in DAMAGE.values():
        path.write_bytes(damage(whole))
        assert main(["inspect", str(run.folder), run.results[0]["task_id"] if "traces" in name else "t"]) == (
            "results" in name
        )
        shown = "".join(capsys.readouterr())
        assert f"{name}.jsonl is damaged" in shown and "Repeat the run's command" in shown
        assert optimize("fixed", **options).summary["score"] == run.summary["score"]
        assert (path.read_bytes(), len(server.requests)) == (whole, sent)


def test_the_same_command_rebuilds_a_damaged_summary(server, capsys):
    run = evaluate("io", tasks=TASKS, base_url=server.url)
    (run.folder / "summary.json").write_text("{")
    assert evaluate("io", tasks=TASKS, base_url=server.url).summary["score"] == run.summary["score"]
    assert "is damaged. The run resumes" in capsys.readouterr().out and len(server.requests) == len(TASKS)


def test_an_older_run_is_not_graded_again_unless_asked(server, tmp_path):
    options = dict(tasks=TASKS, base_url=server.url, out=tmp_path / "run")
    run = evaluate("io", **options)
    (run.folder / "summary.json").write_text(json.dumps(run.summary | {"results_version": 1}))
    (run.folder / "results.jsonl").write_text("{")
    (run.folder / "run.json").write_text(json.dumps({"format": 1, "results_version": 1}))
    with pytest.raises(ScoreFlowError, match="Start again with `again`"):
        evaluate("io", **options)


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_run_resumes_past_a_damaged_count_of_its_spending(damage, server, tmp_path, capsys):
    options = dict(tasks=TASKS, base_url=server.url, out=tmp_path / "run")
    with pytest.raises(ScoreFlowError, match="max_calls"):
        evaluate("io", max_calls=5, **options)
    path = tmp_path / "run" / "spent.json"
    path.write_bytes(damage(path.read_bytes().rstrip()))
    run = evaluate("io", **options)
    assert "spent.json is damaged" in capsys.readouterr().out
    assert (len(server.requests), run.summary["tokens"]) == (12, None)
    assert json.loads(path.read_text())["sent"]["calls"] == 7
