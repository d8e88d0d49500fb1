"""What earlier releases stored, in today's terms. No other module knows how their files differ.

Results version 1 is the release at commit 1f1ec2b, and version 2 the one at 12ca2e3.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..errors import ScoreFlowError
from ..settings import SPECS, without_secrets

if TYPE_CHECKING:
    from ..generator import Generator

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


def comparable_inputs(stored: Mapping[str, Any]) -> dict[str, str]:
    """The fingerprints that must hold for a run to resume. Corrected grading is no reason to refuse an old one."""
    inputs = dict(stored["inputs"])
    if is_older(stored):
        inputs.pop("grading of the tasks", None)
    return inputs


def sampled_ids(row: Mapping[str, Any], generator: "Generator") -> tuple[int, ...]:
    """Version 1 could spell a workflow in several ways. Such a sample takes the spelling that is drawn now."""
    return tuple(row["ids"]) if generator.can_draw(row["ids"]) else generator.ids_of(row["workflow"])
