"""Builds the score tables of GPT-4 and GPT-3.5 in outputs/reference/, and the list of their tasks. They hold no text.

    python studies/faithful_cot.py [FOLDER]

FOLDER, by default ../shared/data/faithful_cot, holds tasks.jsonl (id, kind, question) and runs.jsonl (by id and
executor, the five strategies' grades, prompt_tokens and reply_tokens).
"""

import argparse
import gzip
import json
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

from scoreflow_lite import score_tables, storage
from scoreflow_lite.rivals import baseline
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.tasks import listed
from scoreflow_lite.tasks.benchmarks import digest
from scoreflow_lite.tasks.files import read_rows
from scoreflow_lite.tasks.rows import Layout
from scoreflow_lite.workflows import assemble, prompts

CREDIT = (
    "From the outputs that Lyu et al. published with Faithful Chain-of-Thought Reasoning (2023, arXiv 2301.13379): "
    "github.com/veronica320/Faithful-COT at 3017843, MIT, (c) 2023 Qing Lyu. The tasks are those of GSM8K, SVAMP, "
    "MultiArith, ASDiv, AQuA, CLUTRR and BIG-bench's dates and sports, each under its own licence. The replies were "
    "graded anew by rule, and the tokens counted with granite's tokenizer."
)
# Names for the authors' five prompts, in the order of runs.jsonl. No executor ever got these words.
STRATEGIES = (prompts.DIRECT, prompts.STEPS, "Go least to most.", "Write a program.", "Write a commented program.")
MENU = [assemble([f'    answer = custom("{strategy}")\n']) for strategy in STRATEGIES]
HELD_OUT = {"train": 1000, "validation": 1000}  # the other tasks are the test split
IN_WORDS = ("date", "sports", "CLUTRR")
CONDITIONS = dict(
    task_seed=0,
    quantize_executor=False,
    base_url=None,
    executor_temperature=0.0,
    operators="custom",
    blocks="checks",
    grammar=True,
    free_text=False,
    repeats=1,
    test_repeats=1,
    **dict.fromkeys(("test_tasks", "question", "answer", "kind", "metric")),
)
# With k = 5 and explore = 1, each strategy is scored once on each training task.
DEFAULTS = dict(
    n_train=400, n_validation=300, n_test=1000, iterations=1, epochs=1, batch_size=4, k=5, explore=1.0, token_price=0.02
)


def mixed(kinds: dict[str, str]) -> list[str]:
    """The ids in a seeded order, in which each kind is spread evenly. So any stretch has the kinds' natural shares."""
    rng = Random(0)
    places: dict[str, float] = {}
    for kind, count in Counter(kinds.values()).items():
        drawn, offset = rng.sample([name for name in kinds if kinds[name] == kind], count), rng.random()
        places |= {name: (number + offset) / count for number, name in enumerate(drawn)}
    return sorted(places, key=places.__getitem__)


def listing(folder: Path) -> dict[str, dict[str, str]]:
    rows = {row.text("id"): row for row in read_rows(folder / "tasks.jsonl", Layout())}
    kinds = {name: row.text("kind") for name, row in rows.items()}
    splits = [split for split, size in HELD_OUT.items() for _ in range(size)] + ["test"] * len(rows)
    return {
        name: {
            "kind": kinds[name],
            "family": "qa" if kinds[name] in IN_WORDS else "math",
            "split": split,
            "problem": digest(rows[name].text("question")),
        }
        for name, split in zip(mixed(kinds), splits)
    }


def table(executor: str, rows: list[dict[str, Any]], sizes: Counter[str]) -> score_tables.Table:
    calls: list[list[int]] = []
    runs: dict[str, list[Any]] = {}
    for row in rows:
        its = row[executor]
        cells = [[[float(grade), [len(calls) + n]]] for n, grade in enumerate(its["grades"])]
        runs[row["id"]] = cells + cells[:2]
        calls += map(list, zip(its["prompt_tokens"], its["reply_tokens"], strict=True))
    return {
        "conditions": CONDITIONS | {"executor": executor},
        "sizes": {f"n_{split}": size for split, size in sizes.items()},
        "defaults": DEFAULTS,
        "menu": MENU,
        "workflows": [*MENU, baseline("io", "mixed"), baseline("cot", "mixed")],  # these are the first two again
        "calls": calls,
        "runs": runs,
    }


def contents(folder: Path) -> dict[str, dict[str, Any]]:
    """What each shipped file holds."""
    tasks, rows = listing(folder), storage.read(folder / "runs.jsonl")
    sizes = Counter(entry["split"] for entry in tasks.values())
    files = {file: table(executor, rows, sizes) for executor, file in score_tables.FAITHFUL_FILES.items()}
    files[listed.FAITHFUL_FILE] = {"tasks": tasks}
    return {file: {"format": score_tables.FORMAT, "credit": CREDIT} | content for file, content in files.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("../shared/data/faithful_cot"))
    for file, content in contents(parser.parse_args().folder).items():
        data = gzip.compress(json.dumps(content, separators=(",", ":")).encode(), mtime=0)
        storage.write_bytes(reference_folder() / file, data)
        print(f"{file}: {len(data):,} bytes")


if __name__ == "__main__":
    main()
