"""The score tables that we ship: real grades and token counts of a menu of workflows, recorded once.

In a table, `runs[task][workflow][repeat]` is a grade and the run's places in `calls`, which holds token counts.
`conditions` are the settings that it was recorded with, and `sizes` the most that a replay may ask for. It may bring
`defaults` for other settings, and a `menu` of the only workflows that a method may write.
"""

import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from . import storage

FORMAT = 1
FILE, REAL_FILE = "score_table.json.gz", "real_score_table.json.gz"
# Lyu et al.'s replies, by executor. Their strategies are prompts of theirs, which cannot run live here.
FAITHFUL = "faithful-cot"
FAITHFUL_FILES = {executor: f"faithful_cot/{executor}.json.gz" for executor in ("gpt-4", "gpt-3.5-turbo")}
FAITHFUL_ID = re.compile(rb'"id": *"(?:GSM8K|SVAMP|MultiArith|ASDiv|AQUA|date|sports|CLUTRR)-\d+"')
Table = dict[str, Any]


@cache
def read_table(file: str = FILE) -> Table:
    from .settings import reference_folder  # settings, in turn, asks this module for defaults

    return storage.read_versioned(reference_folder() / file, FORMAT)


def is_faithful(tasks: str) -> bool:
    """Whether `tasks` names those of Lyu et al., or a file that holds them."""
    if not os.access(path := os.path.expanduser(tasks), os.R_OK) or not os.path.isfile(path):
        return tasks.lower() == FAITHFUL
    with open(path, "rb") as file:
        return bool(FAITHFUL_ID.search(file.read(4096)))


def file_for(tasks: str, executor: str = "") -> str:
    if is_faithful(tasks):
        return FAITHFUL_FILES.get(executor, FAITHFUL_FILES["gpt-4"])
    return FILE if tasks == "starter" else REAL_FILE


def table_defaults(tasks: str, profile: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults of a replay. A profile may set what the table only suggests."""
    table = read_table(file_for(tasks))
    suggested = table.get("sizes", {}) | table.get("defaults", {})
    return {name: profile.get(name) or value for name, value in suggested.items()} | table.get("conditions", {})


def table_menu(tasks: str) -> list[str]:
    """The table's own workflows, or none if it was recorded with the default grammar."""
    return list(read_table(file_for(tasks)).get("menu", ()))
