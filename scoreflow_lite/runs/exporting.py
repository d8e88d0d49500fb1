"""A finished run's result, in a folder that `load` reads, and whose adapter and pairs need nothing of this library."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..pairs import Sample, make_groups
from .folder import Run, open_run, read_versioned
from .questions import stored_form
from .upgrade import RESULTS_VERSION
from .upgrade.exports import earlier_description, earlier_problems, earlier_prompt

FORMAT = 1
FILE, ADAPTER = "export.json", "adapter_model.safetensors"
UNFINISHED = ".unfinished.json"  # lists the files of an export for as long as they are being written
# An export keeps only the settings that answering a question needs.
KEPT = """seed task_seed dtype blocks executor base_url quantize_executor executor_temperature prompts reply_tokens
    extra_body concurrency price_in price_out generator quantize grammar free_text test_temperature top_p
    workflow_tokens redraws reject_template lora_rank lora_alpha lora_depth lora_targets""".split()


def export(run: Run | str | os.PathLike[str], folder: str | os.PathLike[str]) -> list[Path]:
    """Write ScoreFlow's adapter, prompt and pairs, or a search's workflow, into a new or empty folder."""
    run = run if isinstance(run, Run) else open_run(run)
    target, holds = Path(os.path.expanduser(folder)), held_by(run)
    if holds == "workflow":
        files = {"workflow.py": f"{run.summary['workflow']}\n".encode()}
    elif holds == "router":
        files = {f"workflow_{place}.py": f"{source}\n".encode() for place, source in enumerate(run.summary["pool"])}
        files["router.json"] = (run.folder / "router.json").read_bytes()
    else:
        files = generator_files(run)
    files[FILE] = storage.encode(describe(run))
    clear(target)
    storage.write(target / UNFINISHED, {"format": FORMAT, "files": list(files)})
    for name, data in files.items():
        storage.write_bytes(target / name, data)
    (target / UNFINISHED).unlink(missing_ok=True)
    return [target / name for name in files]


def held_by(run: Run) -> str:
    """What gives a task its workflow: "workflow", "router" or "adapter"."""
    if "holds" in run.summary:
        return str(run.summary["holds"])
    if "workflow" in run.summary:
        return "workflow"
    if "pool" in run.summary and (run.folder / "router.json").exists():
        return "router"
    if "best_iteration" in run.summary and (run.folder / "adapters").is_dir():
        return "adapter"
    raise ScoreFlowError(f"{run.folder} holds scores only. Name the folder of the run that was optimized.")


def clear(target: Path) -> None:
    """Remove what a killed export left there, and refuse a folder that holds anything else."""
    unfinished = target / UNFINISHED
    ours = [UNFINISHED, *read_versioned(unfinished)["files"]] if unfinished.is_file() else []
    found = list(target.iterdir()) if target.is_dir() else []
    if target.is_file() or not all(path.name in ours or path.match(".*.partial") for path in found):
        raise ScoreFlowError(f"{target} is not empty. Name a new folder.")
    for path in found:
        if path != unfinished:
            path.unlink()


def describe(run: Run) -> dict[str, Any]:
    """export.json, which has the shape of a run's summary."""
    kept = {name: run.summary[name] for name in ("method", "family", "operators")}
    return {
        "format": FORMAT,
        "results_version": RESULTS_VERSION,
        "holds": held_by(run),
        **kept,
        "form": asdict(stored_form(run)),
        "settings": run.settings.values(KEPT),
        "given": [name for name in run.settings.given if name in KEPT],
    }


def open_result(source: Run | str | os.PathLike[str]) -> Run:
    """A finished run, or an export in the shape of one. An export's workflow.py stands for its folder."""
    if isinstance(source, Run):
        return source
    folder = Path(os.path.expanduser(source))
    folder = folder.parent if folder.name == "workflow.py" and folder.is_file() else folder
    if (folder / UNFINISHED).exists():
        raise ScoreFlowError(f"The export to {folder} did not finish. Run it again.")
    if (folder / FILE).is_file():
        return Run(folder, read_versioned(folder / FILE))
    is_run = (folder / "run.json").exists() or (folder / "summary.json").exists()
    earlier = None if is_run else earlier_description(folder)
    return Run(folder, earlier) if earlier else open_run(source)


def generator_files(run: Run) -> dict[str, bytes]:
    from ..models.adapters import peft_files
    from ..models.loading import PROMPT_DATE
    from .checkpoints import adapter_path

    settings, prompt = run.settings, run.summary.get("prompt") or earlier_prompt(run)
    how = {
        "format": FORMAT,
        "base_model": settings.generator,
        "trained_on_nf4_weights": settings.quantize,
        "system": prompt["system"],
        "user": "the task's text",
        "chat_template": {
            "arguments": {"add_generation_prompt": True, "enable_thinking": False},
            "date": PROMPT_DATE.date().isoformat(),
            "without_a_system_turn": "the user's turn opens with the system text and an empty line",
        },
        "temperature": settings.test_temperature,
        "max_new_tokens": settings.workflow_tokens,
        "lark_grammar": prompt["grammar"],
    }
    path = adapter_path(run.folder, run.summary["best_iteration"])
    files = peft_files(path, settings) | {ADAPTER: path.read_bytes()}  # PEFT ignores the prompt and grammar in it
    return files | {"prompt.json": storage.encode(how), "pairs.jsonl": storage.encode(pair_rows(run, prompt["system"]))}


def pair_rows(run: Run, system: str) -> list[dict[str, Any]]:
    """Every pair of a task's distinct workflows, in TRL's conversational layout."""
    problems = {row["task_id"]: row["problem"] for row in run.rows("train_tasks")} or earlier_problems(run)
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
