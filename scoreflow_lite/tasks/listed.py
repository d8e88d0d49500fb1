"""The real tasks of the score tables. We ship their ids and splits, and the text is downloaded or in your files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from .. import storage
from ..errors import ScoreFlowError
from ..score_tables import FAITHFUL, read_table
from ..settings import outputs_folder
from .benchmarks import digest
from .files import read_rows
from .rows import Layout
from .task import Task

FORMAT = 1
FILE, FAITHFUL_FILE = "real_tasks.json", "faithful_cot/tasks.json.gz"
AUTHORS = "https://raw.githubusercontent.com/veronica320/Faithful-COT/301784317c99cf348cfad92a1b3e8810900e095b"
NO_ANSWER = "(the score table holds the grades)"


def listing(file: str = FILE) -> dict[str, dict[str, str]]:
    """By its id, each task's benchmark or kind, its split and a digest of its problem."""
    return read_table(file)["tasks"]


def listed_among(tasks: Sequence[Task]) -> list[Task]:
    """The table's tasks, in its order and splits. A benchmark may be left out, but not a part of one."""
    listed = listing()
    found = {task.id: task for task in tasks if listed.get(task.id, {}).get("problem") == digest(task.problem)}
    wanted = Counter(entry["benchmark"] for entry in listed.values())
    counts, sources = Counter(listed[name]["benchmark"] for name in found), {task.source for task in found.values()}
    lacks = [f"no such task of {task.source or 'these'}" for task in tasks if task.source not in sources]
    lacks += [f"{wanted[name]} tasks of {name}, and only {n} here" for name, n in counts.items() if n < wanted[name]]
    if lacks:
        raise ScoreFlowError(
            f"The score table has {lacks[0]}. It holds starter, or faithful-cot, or tasks of gsm8k, mbpp and drop in "
            "their publishers' wording. Give their names or their whole files, or leave out score_table."
        )
    # The benchmark is the source, so that neither a file's name nor the files' order changes the run.
    return [
        replace(found[name], split=entry["split"], source=entry["benchmark"])
        for name, entry in listed.items()
        if name in found
    ]


def without_text() -> list[Task]:
    """The tasks of faithful-cot, each with its id for its problem. That is enough to replay their scores."""
    return [
        Task(name, entry["family"], name, NO_ANSWER, kind=entry["kind"], split=entry["split"], source=FAITHFUL)
        for name, entry in listing(FAITHFUL_FILE).items()
    ]


def faithful_tasks(copy: Path | None) -> list[Task]:
    """With their text: from one file of them all, or else from the authors' file of each kind."""
    tasks, listed = without_text(), listing(FAITHFUL_FILE)
    files = {"": copy} if copy else {f"{kind}-": downloaded(kind) for kind in sorted({task.kind for task in tasks})}
    texts = {pre + row.text("id"): row.text("question") for pre in files for row in read_rows(files[pre], Layout())}
    if odd := [task for task in tasks if digest(texts.get(task.id, "")) != listed[task.id]["problem"]]:
        raise ScoreFlowError(
            f"{copy or files[f'{odd[0].kind}-']} lacks {len(odd):,} of the {len(tasks):,} tasks of {FAITHFUL}, such as "
            f"{odd[0].id}, or words them differently. Replace it, or remove it if it was downloaded."
        )
    return [replace(task, problem=texts[task.id]) for task in tasks]


def downloaded(kind: str) -> Path:
    path, url = outputs_folder() / "cache" / FAITHFUL / f"{kind}.jsonl", f"{AUTHORS}/data/{kind}/test.jsonl"
    if not path.exists():
        try:
            with urlopen(url, timeout=20) as response:
                storage.write_bytes(path, response.read())
        except (OSError, HTTPException) as error:
            raise ScoreFlowError(f"Could not get {url}: {error}\nCheck the connection, or save it as {path}.") from None
    return path
