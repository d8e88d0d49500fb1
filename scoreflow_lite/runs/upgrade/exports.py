"""Exports as version 2 wrote them, without an export.json; and what exporting a run of version 1 needs."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import storage
from ...errors import ScoreFlowError
from ...tasks.loading import prepare
from ...workflows.checks import CHECKS
from ...workflows.grammar import FREE_TEXT, MENUS, Grammar, grammar_for
from ...workflows.operators import OPERATORS
from ..folder import Run, read_versioned
from ..seen import tested_among

if TYPE_CHECKING:
    from ...generator import Generator

FILES = {"workflow.py": "workflow", "router.json": "router", "prompt.json": "adapter"}


def earlier_description(folder: Path) -> dict[str, Any] | None:
    """What its export.json would say, as far as the other files tell. None if the folder is no such export."""
    holds = next((kind for name, kind in FILES.items() if (folder / name).is_file()), None)
    if holds is None:
        return None
    found = {"holds": holds, "family": "mixed", "operators": list(OPERATORS), "settings": {}}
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


def check_executor_is_known(run: Run, options: dict[str, Any]) -> None:
    if "executor" not in run.summary["settings"] and options.get("executor") is None:
        raise ScoreFlowError(f"{run.folder} does not hold the run's executor. Give it as `executor` (--executor).")


def load_earlier_adapter(generator: "Generator", folder: Path) -> None:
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


def earlier_prompt(run: Run) -> dict[str, Any]:
    """The summary's `prompt`. In version 1 the prompt and the grammar followed from the operators."""
    from ...generator import system_prompt

    if own := set(run.summary["operators"]) - set(OPERATORS):
        raise ScoreFlowError(f"{run.folder} did not store its prompt, which describes your operator {min(own)}.")
    operators = {name: OPERATORS[name] for name in run.summary["operators"]}
    grammar = grammar_for(operators, run.settings.free_text).lark() if run.settings.grammar else None
    return {"system": system_prompt(operators), "grammar": grammar}


def earlier_problems(run: Run) -> dict[str, str]:
    """What train_tasks.jsonl holds. Version 1 did not write it, so the tasks are loaded again."""
    tasks = prepare(run.settings, {})[1]
    if not tested_among(run, tasks):
        raise ScoreFlowError(
            f"{run.folder} did not store its training tasks, and {run.settings.tasks} has changed since, so its pairs "
            "cannot be exported. `load` and `solve` still use the run itself."
        )
    return {task.id: task.problem for task in tasks}
