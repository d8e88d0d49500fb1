"""Measures the room, in our score tables and in AFlow's published searches, and writes outputs/reference/room.json.

    python studies/room.py [--data FOLDER] [--real-tasks FILES]

FOLDER holds AFlow's files, as BENCHMARK/aflow_validate.jsonl. Choosing by reading needs their text, which we do not
ship, so without it AFlow's rows stay as they were recorded. FILES are as for study.py.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from study import REAL_TASKS

from scoreflow_lite import Task, storage
from scoreflow_lite.course import read_record, table_scores
from scoreflow_lite.rivals.room import Gain, room_by_reading, room_by_trying
from scoreflow_lite.rivals.router import features_of
from scoreflow_lite.settings import reference_folder


def grades_in(split: str, source: str) -> tuple[list[Task], np.ndarray]:
    """The tasks, and their grades in the shape (workflows, tasks, repeats)."""
    rows = table_scores(split, source)
    return [row[0].task for row in rows], np.array([[each.grades for each in row] for row in rows]).swapaxes(0, 1)


def both_rooms(tasks: list[Task], grades: np.ndarray) -> dict[str, Any]:
    groups, words = [task.group for task in tasks], features_of(tasks)
    by_trying = room_by_trying(grades, groups)
    assert by_trying
    by_reading = room_by_reading(grades, groups, (words @ words.T).toarray())
    sizes = {"workflows": len(grades), "tasks": len(tasks)}
    return sizes | {"by_trying": by_trying.record(), "by_reading": by_reading.record()}


def by_kind(split: str, source: str) -> dict[str, Any]:
    """One workflow for all, against one for each kind of task. Both are chosen on the training tasks."""
    train, seen = grades_in("train", source)
    tasks, grades = grades_in(split, source)
    kinds = np.array([task.kind for task in train])
    overall = seen.mean((1, 2))
    best = {kind: (seen[:, kinds == kind].mean((1, 2)) + 1e-6 * overall).argmax() for kind in set(kinds)}
    chosen = np.array([grades[best[task.kind], place].mean() for place, task in enumerate(tasks)])
    return Gain(grades[overall.argmax()].mean(1), chosen, np.array([task.group for task in tasks])).record()


def in_table(source: str) -> dict[str, Any]:
    kinds = {split: by_kind(split, source) for split in ("validation", "test")}
    return both_rooms(*grades_in("train", source)) | {"by_kind": kinds}


def in_aflows_search(benchmark: str, search: dict[str, Any], data: Path) -> dict[str, Any]:
    rows = storage.read(data / benchmark / "aflow_validate.jsonl")
    field = {"math": "problem", "drop": "context", "mbpp": "prompt", "humaneval": "prompt"}.get(benchmark, "question")
    tasks = [Task(str(place), "", rows[place][field], "", group=str(place)) for place in search["rows"]]
    return both_rooms(tasks, np.array([each["scores"] for each in search["workflows"] if each["scores"]], dtype=float))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--real-tasks", default=REAL_TASKS, metavar="FILES")
    args = parser.parse_args()
    ours = {"starter": in_table("starter"), "combined": in_table(args.real_tasks)}
    if data := args.data:
        searches = read_record("aflow_runs")["benchmarks"]
        aflow = {name: in_aflows_search(name, search, data) for name, search in searches.items()}
    else:
        aflow = read_record("room")["aflow"]
    storage.write(reference_folder() / "room.json", {"format": 1, **ours, "aflow": aflow})


if __name__ == "__main__":
    main()
