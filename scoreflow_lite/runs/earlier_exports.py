"""Exports without an export.json, as the last release wrote them. They do not name their executor."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import storage
from ..errors import ScoreFlowError
from ..workflows.checks import CHECKS
from ..workflows.grammar import FREE_TEXT, MENUS, Grammar
from ..workflows.operators import OPERATORS
from .folder import read_versioned

if TYPE_CHECKING:
    from ..generator import Generator

FILES = {"workflow.py": "workflow", "router.json": "router", "prompt.json": "adapter"}


def describe(folder: Path) -> dict[str, Any] | None:
    """What its export.json would say, as far as the other files tell. None if the folder is no such export."""
    holds = next((kind for name, kind in FILES.items() if (folder / name).is_file()), None)
    if holds is None:
        return None
    found = {"holds": holds, "family": "mixed", "operators": list(OPERATORS), "settings": {}, "needs": ["executor"]}
    if holds != "adapter":
        return found
    prompt, config = read_versioned(folder / "prompt.json"), storage.read(folder / "adapter_config.json")
    layers = config["target_modules"]
    blocks = {int(re.findall(r"\.(\d+)\.", layer)[0]) for layer in layers}
    settings = {
        "generator": prompt["base_model"],
        "quantize": prompt["trained_on_nf4_weights"],
        "test_temperature": prompt["temperature"],
        "workflow_tokens": prompt["max_new_tokens"],
        "grammar": bool(prompt["lark_grammar"]),
        "lora_rank": config["r"],
        "lora_alpha": config["lora_alpha"],
        "lora_targets": ",".join(sorted({layer.rpartition(".")[2] for layer in layers})),
        "lora_depth": len(blocks) / (max(blocks) + 1),
    }
    operators = [name for name in re.findall(r"(?m)^(\w+)\(", prompt["system"]) if name not in CHECKS]
    return found | {"holds": "earlier adapter", "settings": settings, "operators": operators}


def load_adapter(generator: "Generator", folder: Path) -> None:
    """Its file holds the weights alone. The prompt and the grammar are in prompt.json."""
    import safetensors.torch

    path, prompt = folder / "adapter_model.safetensors", read_versioned(folder / "prompt.json")
    try:
        generator.set_weights(safetensors.torch.load_file(path))
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise ScoreFlowError(f"Cannot read the adapter {path}: {error}") from error
    generator.system = prompt["system"]
    if prompt["lark_grammar"]:
        generator.grammar = grammar_in(prompt["lark_grammar"])


def grammar_in(lark: str) -> Grammar:
    """The reverse of `Grammar.lark`, whose first two lines only point to the rule `workflow`."""
    rules: dict[str, list[str]] = {}
    for line in lark.splitlines()[2:]:
        name, _, body = line.partition(": ")
        alternatives = [""]
        for word in re.findall(r'"(?:\\.|[^"\\])*"|\w+|\|', body):
            if word == "|":
                alternatives.append("")
            else:
                alternatives[-1] += json.loads(word) if word.startswith('"') else f"<{word.lower()}>"
        rules[name.lower()] = MENUS[name.lower()] if body == FREE_TEXT else alternatives
    return Grammar(rules, free_text=FREE_TEXT in lark)
