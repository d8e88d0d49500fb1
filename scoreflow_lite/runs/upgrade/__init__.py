"""What earlier releases stored, in today's terms. No module outside this package knows how their files differ.

Results version 1 is the release at commit 1f1ec2b, and version 2 the one at 12ca2e3. This file has the versions and the
settings, `results` a finished run, `resuming` an unfinished one, and `exports` an export.
"""

import json
from collections.abc import Mapping
from typing import Any

from ...errors import ScoreFlowError
from ...settings import SPECS, without_secrets
from ...tasks.loading import STARTERS

# Raise this whenever the same settings would give another result. A file without it has 1.
RESULTS_VERSION = 3
# What a release did before it had these settings. For any other that it lacked, it did what today's default does.
BEFORE_THEY_EXISTED = {"blocks": "plain", "prompts": "examples"}


def results_version(stored: Mapping[str, Any]) -> int:
    return int(stored.get("results_version", 1))


def is_older(stored: Mapping[str, Any]) -> bool:
    return results_version(stored) < RESULTS_VERSION


def stored_settings(stored: Mapping[str, Any], where: object) -> dict[str, Any]:
    """The settings of a run.json or a summary.json. One that has been dropped since is left out."""
    values = BEFORE_THEY_EXISTED | stored["settings"]
    if (unknown := values.keys() - SPECS.keys()) and not is_older(stored):
        raise ScoreFlowError(f"{where} uses {min(unknown)}, from a newer scoreflow-lite. Upgrade to open it.")
    for name in ("extra_body", "optimizer_extra_body"):  # versions 1 and 2 stored any secret that these held
        if values.get(name) and (clean := without_secrets(body := json.loads(values[name]))) != body:
            values[name] = json.dumps(clean)
    return {name: value for name, value in values.items() if name in SPECS}


def sources_of(stored: Mapping[str, Any]) -> set[str]:
    return {name.strip().lower() for name in stored["settings"]["tasks"].split(",")}


def uses_starter(stored: Mapping[str, Any]) -> bool:
    """Each release so far has changed the starter set."""
    return bool(sources_of(stored) & set(STARTERS))


def fate_of_cut_replies(stored: Mapping[str, Any]) -> str:
    return "earned nothing" if results_version(stored) > 2 else "graded unfinished"
