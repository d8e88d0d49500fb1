"""The score tables that we ship: real grades and token counts of a menu of workflows, recorded once.

| Key of a table | Holds |
| `runs[task][workflow][repeat]` | a grade, and the run's places in `calls`, which holds token counts |
| `conditions` | the settings that it was recorded with, which a replay cannot change |
| `sizes` | the most that a replay may ask for |
| `defaults`, `menu` | if it has its own: a replay's other settings, and the only workflows that a method may write |
"""

import gzip
import json
import zlib
from collections.abc import Mapping
from functools import cache
from typing import Any

from .errors import ScoreFlowError

FORMAT = 1
FILE, REAL_FILE = "score_table.json.gz", "real_score_table.json.gz"
Table = dict[str, Any]


@cache
def read_table(file: str = FILE) -> Table:
    from .settings import reference_folder  # settings, in turn, asks this module for defaults

    path = reference_folder() / file
    try:
        data = path.read_bytes()
        table: Table = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise ScoreFlowError(f"Cannot read {path}: {error}") from error
    if table["format"] > FORMAT:
        raise ScoreFlowError(f"{path} has format {table['format']}, from a newer scoreflow-lite. Upgrade to use it.")
    return table


def file_for(tasks: str, executor: str = "") -> str:
    return FILE if tasks == "starter" else REAL_FILE


def table_defaults(tasks: str, profile: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults of a replay. A profile may set what the table only suggests."""
    table = read_table(file_for(tasks))
    suggested = table["sizes"] | table.get("defaults", {})
    return {name: profile.get(name) or value for name, value in suggested.items()} | table["conditions"]


def table_menu(tasks: str) -> list[str]:
    """The table's own workflows, or none if it was recorded with the default grammar."""
    return list(read_table(file_for(tasks)).get("menu", ()))
