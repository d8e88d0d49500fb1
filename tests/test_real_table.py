"""The score table of real tasks: it ships no text, and finds its tasks in the hub's splits or in local files."""

import json
import shutil
from collections import Counter

import pytest
from graders import DATA
from score_table import entry_for

from scoreflow_lite import ScoreFlowError, Settings, evaluate, load_tasks, room, storage
from scoreflow_lite.course import recorded_runs
from scoreflow_lite.score_tables import REAL_FILE, read_table
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.tasks import benchmarks, listed
from scoreflow_lite.tasks.loading import splits_of

FILES = [DATA / "gsm8k/test.jsonl", DATA / "mbpp/sanitized_subset.jsonl", DATA / "drop/dev_subset_2.jsonl"]
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the benchmark files in ../shared/data are absent")


def ids_in(tasks, **options):
    splits = splits_of(Settings.create(**{"profile": "cpu", "score_table": True, "tasks": tasks} | options))
    return [[task.id for task in part] for part in (splits.train, splits.validation, splits.test)]


def test_every_listed_task_has_all_its_runs():
    table, tasks = read_table(REAL_FILE), listed.listing()
    sizes = Counter((entry["benchmark"], entry["split"]) for entry in tasks.values())
    wanted = {"train": 40, "validation": 20, "test": 120}
    assert sizes == {(name, split): n for name in ("gsm8k", "mbpp", "drop") for split, n in wanted.items()}
    assert table["runs"].keys() == tasks.keys()
    for name, entry in tasks.items():
        repeats = 3 if entry["split"] == "train" else 1
        assert list(map(len, table["runs"][name])) == [repeats] * len(table["workflows"])


def test_a_hub_split_is_searched_whole_and_other_spaces_do_not_matter(monkeypatch):
    answer = {"number": "2", "date": {}, "spans": []}
    rows = [{"passage": f"Ann scored {n}.", "question": "How many?", "answer": answer} for n in range(1500)]
    monkeypatch.setattr(benchmarks, "download", lambda *_: rows)
    sampled = {task.id for task in load_tasks("drop")}
    monkeypatch.setattr(benchmarks, "download", lambda *_: [row for row in rows if "14" in row["passage"]])
    ours = [task for task in load_tasks("drop") if task.id not in sampled][:3]
    entries = {task.id: entry_for(task, split) for task, split in zip(ours, ("train", "validation", "test"))}
    monkeypatch.setattr(listed, "listing", lambda: entries)
    spaced = [row | {"passage": row["passage"].replace(" ", "  ")} for row in rows]
    monkeypatch.setattr(benchmarks, "download", lambda *_: spaced)
    assert ids_in("drop") == [[task.id] for task in ours]


@pytest.mark.parametrize("tasks", ["mine.csv", "starter:math"])
def test_other_tasks_are_refused(tasks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("question,answer\nWhat is 1 + 1?,2\n")
    with pytest.raises(ScoreFlowError, match=f"no such task of {tasks}"):
        evaluate("cot", score_table=True, tasks=tasks)


@needs_data
def test_neither_the_files_names_nor_their_order_changes_the_tasks(tmp_path):
    renamed = [shutil.copy(file, tmp_path / f"{number}.jsonl") for number, file in enumerate(reversed(FILES))]
    assert ids_in(renamed) == ids_in(FILES) and list(map(len, ids_in(FILES))) == [120, 60, 360]
    assert [name.split("/")[0] for name in ids_in(renamed, profile="smoke")[0]] == ["gsm8k", "mbpp", "drop"]
    assert list(map(len, ids_in(FILES[1]))) == [40, 20, 120]


@needs_data
def test_a_part_of_a_benchmark_or_another_wording_is_refused(tmp_path):
    (tmp_path / "half.jsonl").write_text("\n".join(FILES[0].read_text("utf-8").split("\n")[:600]), "utf-8")
    with pytest.raises(ScoreFlowError, match=r"180 tasks of gsm8k, and only \d+"):
        ids_in(tmp_path / "half.jsonl")
    with pytest.raises(ScoreFlowError, match="publishers' wording"):
        ids_in(DATA / "mbpp/aflow_validate.jsonl")  # the same ids, but each prompt ends with the signature


@needs_data
def test_aflows_records_hold_the_scores_of_todays_table():
    for record in recorded_runs("aflow", study="combined"):
        run = evaluate(record.summary["workflow"], profile="cpu", score_table=True, tasks=FILES, split="test")
        assert run.results == record.results


@needs_data
def test_the_records_hold_no_text_of_a_task():
    files = [reference_folder() / listed.FILE, *(reference_folder() / "combined").glob("*/*.json*")]
    text = json.dumps([*map(storage.read, files), read_table(REAL_FILE)])
    tasks = load_tasks(FILES, score_table=True)
    assert not [task.id for task in tasks[::9] if json.dumps(task.problem[10:50])[1:-1] in text]


@needs_data
def test_room_advises_a_fixed_workflow_on_the_real_table():
    assert room(profile="cpu", score_table=True, tasks=FILES).verdict == "fixed"
