"""A finished run's result, in files that need nothing of this library."""

import os
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..pairs import Sample, make_groups
from ..tasks.loading import prepare
from ..workflows.grammar import grammar_for
from ..workflows.operators import OPERATORS
from .folder import Run, open_run


def export(run: Run | str | os.PathLike[str], folder: str | os.PathLike[str]) -> list[Path]:
    """Write ScoreFlow's adapter, prompt and pairs, or a search's workflow, into a new or empty folder."""
    run = run if isinstance(run, Run) else open_run(run)
    target = Path(os.path.expanduser(folder))
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise ScoreFlowError(f"{target} is not empty. Name a new folder.")
    if "workflow" in run.summary:
        files = {"workflow.py": f"{run.summary['workflow']}\n".encode()}
    elif "pool" in run.summary and (run.folder / "router.json").exists():
        files = {f"workflow_{place}.py": f"{source}\n".encode() for place, source in enumerate(run.summary["pool"])}
        files["router.json"] = (run.folder / "router.json").read_bytes()
    elif "best_iteration" in run.summary and (run.folder / "adapters").is_dir():
        files = generator_files(run)
    else:
        raise ScoreFlowError(f"{run.folder} holds scores only. Name the folder of the run that was optimized.")
    for name, data in files.items():
        storage.write_bytes(target / name, data)
    return [target / name for name in files]


def generator_files(run: Run) -> dict[str, bytes]:
    from ..models.adapters import peft_files
    from .checkpoints import adapter_path

    settings, prompt = run.settings, prompt_of(run)
    how = {
        "format": 1,
        "base_model": settings.generator,
        "trained_on_nf4_weights": settings.quantize,
        "system": prompt["system"],
        "user": "the task's text",
        "temperature": settings.test_temperature,
        "max_new_tokens": settings.workflow_tokens,
        "lark_grammar": prompt["grammar"],
    }
    files = peft_files(adapter_path(run.folder, run.summary["best_iteration"]), settings)
    return files | {"prompt.json": storage.encode(how), "pairs.jsonl": storage.encode(pair_rows(run, prompt["system"]))}


def prompt_of(run: Run) -> dict[str, Any]:
    """A run of results version 1 did not store its prompt and grammar, which then follow from its operators."""
    if "prompt" in run.summary:
        return dict(run.summary["prompt"])
    from ..generator import system_prompt

    if own := set(run.summary["operators"]) - set(OPERATORS):
        raise ScoreFlowError(f"{run.folder} did not store its prompt, which describes your operator {min(own)}.")
    operators = {name: OPERATORS[name] for name in run.summary["operators"]}
    grammar = grammar_for(operators, run.settings.free_text).lark() if run.settings.grammar else None
    return {"system": system_prompt(operators), "grammar": grammar}


def pair_rows(run: Run, system: str) -> list[dict[str, Any]]:
    """Every pair of a task's distinct workflows, in TRL's conversational layout."""
    problems = {row["task_id"]: row["problem"] for row in run.rows("train_tasks")}
    if not problems:
        problems = {task.id: task.problem for task in prepare(run.settings, {})[1]}
    rows = []
    for group in make_groups([Sample(**row) for row in run.rows("samples")], alpha=0):
        if group.task_id not in problems:
            raise ScoreFlowError(f"The task {group.task_id} is no longer in {run.settings.tasks}.")
        prompt = [{"role": "system", "content": system}, {"role": "user", "content": problems[group.task_id]}]
        for pair in group.pairs:
            winner, loser = group.samples[pair.winner], group.samples[pair.loser]
            rows.append(
                {
                    "prompt": prompt,
                    "chosen": [{"role": "assistant", "content": winner.workflow}],
                    "rejected": [{"role": "assistant", "content": loser.workflow}],
                    "score_chosen": winner.score,
                    "score_rejected": loser.score,
                }
            )
    return rows
