"""What earlier releases stored, in today's terms. No other module knows how their files differ.

Results version 1 is the release at commit 1f1ec2b, version 2 the one at 12ca2e3, and version 3 the one at 48f31ab.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from .. import storage
from ..errors import ScoreFlowError
from ..settings import SPECS, outputs_folder, without_secrets
from ..tasks import Task
from ..tasks.loading import STARTERS, tasks_of
from ..workflows.checks import CHECKS
from ..workflows.grammar import FREE_TEXT, MENUS
from ..workflows.operators import OPERATORS
from .folder import Row, Run, Summary, what_it_holds
from .questions import LABELS_LINE, keys_of, problem_key, tested_among

# What a release did before it had these settings. For any other that it lacked, it did what today's default does.
BEFORE_THEY_EXISTED = {"blocks": "plain", "prompts": "examples"}
ADDED_SINCE: Row = dict(
    results_version=1, given=[], model_folders={}, own_code="", by_source={}, empty_replies=0, failed_programs=0
)
EXPORTED = {"workflow.py": "workflow", "router.json": "router", "prompt.json": "adapter"}


class OlderRun(Run):
    def rows(self, name: str) -> list[Row]:
        unknown = dict.fromkeys(("metric", "problem_hash", "key_hash") if name.endswith("results") else ())
        return [unknown | row for row in super().rows(name)]

    def seen(self, tasks: Sequence[Task]) -> set[str]:
        """Before version 3, all of a run's tasks that it did not test on count as seen."""
        if "seen" in self.summary or self.summary["kind"] != "optimize":
            return super().seen(tasks)
        if set(self.settings.tasks.lower().split(",")) <= set(STARTERS):  # no wording has moved into the test split
            return keys_of([task for task in tasks if task.source.lower() in STARTERS and task.split != "test"])
        own = self.own_tasks(tasks)
        trained = set(map(problem_key, super().problems().values()))
        return (keys_of([task for task in own if task.split != "test"]) | trained) - keys_of(tested_among(self, own))

    def problems(self) -> dict[str, str]:
        return super().problems() or {task.id: task.problem for task in self.own_tasks([])}

    def own_tasks(self, given: Sequence[Task]) -> Sequence[Task]:
        """Loaded again, or else `given`, if they are still those that the run had."""
        candidates, size = [given], self.summary["n_tasks"] + self.summary["n_train"] + self.summary["n_validation"]
        with suppress(ScoreFlowError):
            candidates.insert(0, tasks_of(self.settings))
        for tasks in candidates:
            if len(tasks) >= size and tested_among(self, tasks):
                return tasks
        raise ScoreFlowError(
            f"An earlier release made {self.folder}, and did not store which tasks it learned from. Its tasks "
            f"({self.settings.tasks}) are gone or have changed. Restore them, or optimize again. `solve` still works."
        )


def converted(stored: Row, folder: Path) -> Row:
    """A summary.json or an export.json."""
    settings = BEFORE_THEY_EXISTED | {name: x for name, x in stored.get("settings", {}).items() if name in SPECS}
    for name in ("extra_body", "optimizer_extra_body"):  # versions 1 and 2 stored any secret that these held
        if settings.get(name) and (clean := without_secrets(body := json.loads(settings[name]))) != body:
            settings[name] = json.dumps(clean)
    kind = "optimize" if "start_score" in stored else "transfer" if "optimized_for" in stored else "evaluate"
    holds = {"adapter": "adapter_model.safetensors"} if "holds" in stored else what_it_holds(stored)
    found = ADDED_SINCE | holds | {"kind": kind, "grader": ""} | stored | {"settings": settings}
    if "form" not in found:
        found["form"] = {"metric": settings.get("metric") or ""} | labels_in(folder)
        with suppress(ScoreFlowError, KeyError):  # one hash stood for a user's grader and operators together
            own = storage.read_versioned(folder / "run.json")["inputs"]["grader or operators"]
            found["grader"] = "" if own == storage.fingerprint([]) else own
    return found


def labels_in(folder: Path) -> Row:
    """Version 2's traces show a classifier's labels."""
    with suppress(ScoreFlowError, KeyError, TypeError, ValueError):  # no traces, no text, no labels, or several sets
        [listed] = {cast(Any, LABELS_LINE.search(row["problem"]))[1] for row in storage.read(folder / "traces.jsonl")}
        return {"metric": "label", "labels": listed.split(", ")}
    return {}


def export_in(folder: Path) -> Run | None:
    """An export of version 2, which has no export.json and does not name its executor."""
    holds = next((kind for name, kind in EXPORTED.items() if (folder / name).is_file()), None)
    if holds is None:
        return None
    found = {"holds": holds, "method": "export", "family": "mixed", "operators": list(OPERATORS)}
    return Run(folder, cast(Summary, converted(found | (generator_in(folder) if holds == "adapter" else {}), folder)))


def generator_in(folder: Path) -> Row:
    """Its adapter holds the weights alone. A copy under outputs/ gets the prompt and the grammar of prompt.json."""
    import safetensors.torch

    from ..models.adapter_file import Language
    from ..models.adapters import save_adapter

    prompt, config = storage.read_versioned(folder / "prompt.json"), storage.read(folder / "adapter_config.json")
    path, lark, layers = folder / "adapter_model.safetensors", prompt["lark_grammar"] or "", config["target_modules"]
    copy = (
        outputs_folder().resolve() / "adapters" / f"{storage.fingerprint([storage.digest(path), prompt])}.safetensors"
    )
    try:
        weights = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise ScoreFlowError(f"Cannot read the adapter {path}: {error}") from error
    save_adapter(copy, weights, prompt["base_model"], Language(prompt["system"], rules_in(lark)))
    blocks = {int(re.findall(r"\.(\d+)\.", layer)[0]) for layer in layers}
    settings = {
        "generator": prompt["base_model"],
        "quantize": prompt["trained_on_nf4_weights"],
        "test_temperature": prompt["temperature"],
        "workflow_tokens": prompt["max_new_tokens"],
        "grammar": bool(lark),
        "free_text": FREE_TEXT in lark,
        "lora_rank": config["r"],
        "lora_alpha": config["lora_alpha"],
        "lora_targets": ",".join(sorted({layer.rpartition(".")[2] for layer in layers})),
        "lora_depth": len(blocks) / (max(blocks) + 1),
    }
    operators = [name for name in re.findall(r"(?m)^(\w+)\(", prompt["system"]) if name not in CHECKS]
    return {"adapter": str(copy), "settings": settings, "operators": operators}


def rules_in(lark: str) -> dict[str, list[str]]:
    """The reverse of `Grammar.lark`, whose first two lines only point to the rule `workflow`."""
    rules = {}
    for line in lark.splitlines()[2:]:
        name, _, body = line.partition(": ")
        alternatives = [""]
        for word in re.findall(r'"(?:\\.|[^"\\])*"|\w+|\|', body):
            if word == "|":
                alternatives.append("")
            else:
                alternatives[-1] += json.loads(word) if word.startswith('"') else f"<{word.lower()}>"
        rules[name.lower()] = list(MENUS[name.lower()]) if body == FREE_TEXT else alternatives
    return rules
