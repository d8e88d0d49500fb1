"""Grade every reference answer and every recorded model output in ../shared/data, and print the agreement.

python studies/graders.py [references] [labels] [--show]

The counts go to outputs/reference/graders.json.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scoreflow_lite.grading import find_answer, grade, run_tests
from scoreflow_lite.grading.answers import last_boxed
from scoreflow_lite.tasks import Task
from scoreflow_lite.tasks.loading import load_tasks

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RECORD = Path(__file__).resolve().parents[1] / "outputs" / "reference" / "graders.json"
BENCHMARKS = ("gsm8k", "math", "mbpp", "humaneval", "drop", "hotpotqa")
Counts = dict[str, int]
Case = tuple[Task, str, float]  # a task, a model's output, and the score that it was given


def records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def problem_files() -> list[Path]:
    paths = sorted(DATA.glob("*/*.jsonl"))
    return [path for path in paths if path.parent.name in BENCHMARKS and "public" not in path.name]


def references(path: Path, step: int = 1) -> Iterator[tuple[Task, str]]:
    """Each task with each text that must score 1: its answers, and its worked solution where the file has one."""
    tasks, rows = load_tasks(path), records(path)
    for index in range(0, len(tasks), step):
        task = tasks[index]
        texts = [task.answer, *task.alternatives]
        if task.kind in ("gsm8k", "math"):
            texts.append(rows[index].get("solution") or rows[index]["answer"])
        yield from ((task, text) for text in texts)


def labelled(name: str) -> Iterator[Case]:
    rows = records(DATA / "graded" / f"{name}.jsonl")
    if name in ("mbpp", "humaneval"):
        files = [path for path in problem_files() if path.parent.name == name and "aflow" in path.name]
        pairs = [pair for path in files for pair in zip(records(path), load_tasks(path), strict=True)]
        tasks = {row["prompt"].strip(): task for row, task in pairs}
        yield from ((tasks[row["question"].strip()], row["prediction"], row["score"]) for row in rows)
        return
    for number, row in enumerate(rows, 1):
        if name == "gsm8k":
            task = Task(f"line {number}", "math", "", row["ground_truth"].rpartition("A: ")[2], metric="number")
            outputs = [value for value in row.values() if isinstance(value, dict)]
            yield from ((task, output["solution"], float(output["is_correct"])) for output in outputs)
        else:
            expected = str(row["expected_output"])
            first, *others = [last_boxed(expected) or ""] if name == "math" else expected.replace("; ", " ").split("|")
            task = Task(f"line {number}", "qa", "", first, metric=name, alternatives=tuple(others))
            yield task, str(row["prediction"]), row["score"]


def check_references() -> Counts:
    counts = {"files": len(problem_files()), "texts": 0, "right": 0}
    for path in problem_files():
        cases = list(references(path))
        wrong = [(task, text) for task, text in cases if grade(task, text) != 1]
        counts["texts"] += len(cases)
        counts["right"] += len(cases) - len(wrong)
        tasks = list(dict.fromkeys(task for task, _ in cases))
        public = [task for task in tasks if task.public_tests]
        failed = [task.id for task in public if run_tests(task, task.answer, "\n".join(task.public_tests))]
        print(f"{path.relative_to(DATA)}: {len(tasks)} tasks; {len(cases) - len(wrong)} of {len(cases)} texts score 1")
        if public:
            print(f"  {len(public)} have public tests; the reference fails them in {failed or 'none'}")
        for task, text in wrong if "--show" in sys.argv else []:
            print(f"  {task.id}: wanted {task.answer[-60:]!r} in {text[-100:]!r}")
    return counts


def check_reasoning() -> Counts:
    """AFlow's `cot` is GSM8K's solution without the line that states the answer, so only the fallback can read it."""
    paths = sorted(DATA.glob("gsm8k/aflow_*"))
    cases = [(task, row["cot"]) for path in paths for task, row in zip(load_tasks(path), records(path), strict=True)]
    wrong = [(task, text) for task, text in cases if grade(task, text) != 1]
    print(f"gsm8k reasoning without its final line: {len(cases) - len(wrong)} of {len(cases)} score 1")
    for task, text in wrong if "--show" in sys.argv else []:
        print(f"  {task.id}: wanted {task.answer} in {text[-100:]!r}")
    return {"texts": len(cases), "right": len(cases) - len(wrong)}


def check_labels() -> dict[str, Counts]:
    counts = {}
    for name in BENCHMARKS:
        cases = [(task, output, label, grade(task, output)) for task, output, label in labelled(name)]
        differ = [case for case in cases if abs(case[2] - case[3]) > 0.011]  # DROP's metric rounds to two places
        right = [score for *_, label, score in cases if label == 1]
        counts[name] = dict(outputs=len(cases), same=len(cases) - len(differ), right=len(right), kept=right.count(1))
        print(name + ": agrees on {same} of {outputs}; accepts {kept} of {right} marked right".format(**counts[name]))
        for task, output, label, score in differ if "--show" in sys.argv else []:
            found = find_answer(task, output) or output
            detail = (
                run_tests(task, found, task.hidden_tests)
                if task.family == "code"
                else (task.answer, *task.alternatives)
            )
            print(f"  {task.id}: label {label:.2f}, ours {score:.2f}: {found[-70:]!r} against {detail}")
    return counts


if __name__ == "__main__":
    if not DATA.is_dir():
        sys.exit(f"The benchmark files are not in {DATA}.")
    record = json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else {"format": 1}
    if "references" in sys.argv or "labels" not in sys.argv:
        record |= {"references": check_references(), "reasoning": check_reasoning()}
    if "labels" in sys.argv or "references" not in sys.argv:
        record["labels"] = check_labels()
    RECORD.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
