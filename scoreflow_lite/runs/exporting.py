"""A finished run's result, in a folder that `load` reads, and whose adapter and pairs need nothing of this library."""

import os
from pathlib import Path

from .. import storage
from ..errors import ScoreFlowError
from ..models.adapter_file import PROMPT_DATE, peft_config, read_header
from ..pairs import Sample, make_groups
from ..score_tables import FAITHFUL_FILES
from ..workflows.grammar import Grammar, grammar_of
from ..workflows.operators import operators_for
from .folder import FORMAT, RESULTS_VERSION, Row, Run, open_run

FILE, ADAPTER = "export.json", "adapter_model.safetensors"
# An export keeps only the settings that answering a question needs.
KEPT = """seed task_seed dtype question instruction workflows blocks executor base_url quantize_executor prompts
    executor_temperature reply_tokens extra_body concurrency price_in price_out generator quantize grammar free_text
    test_temperature top_p workflow_tokens redraws reject_template lora_rank lora_alpha lora_depth
    lora_targets""".split()


def export(run: Run | str | os.PathLike[str], folder: str | os.PathLike[str]) -> list[Path]:
    """Write ScoreFlow's adapter, prompt and pairs, or a search's workflow, into a new or empty folder."""
    run = usable(run if isinstance(run, Run) else open_run(run))
    target, summary = Path(os.path.expanduser(folder)), dict(run.summary)
    if summary["holds"] == "workflow":
        files = {"workflow.py": f"{summary['workflow']}\n".encode()}
    elif summary["holds"] == "router":
        files = {f"workflow_{place}.py": f"{source}\n".encode() for place, source in enumerate(run.summary["pool"])}
        files["router.json"] = (run.folder / "router.json").read_bytes()
    else:
        files = generator_files(run)
    described = {name: summary[name] for name in ("method", "holds", "family", "operators", "form", "model_folders")}
    described |= {"settings": run.settings.values(KEPT), "given": sorted(run.settings.given & set(KEPT))}
    described |= {"adapter": ADAPTER} if ADAPTER in files else {}
    files = {FILE: storage.encode({"format": FORMAT, "results_version": RESULTS_VERSION} | described)} | files
    found = [path for path in target.glob("*") if not path.match(".*.partial")]  # an interrupted export may go on
    if target.is_file() or not all(path.is_file() and path.read_bytes() == files.get(path.name) for path in found):
        raise ScoreFlowError(f"{target} is not empty. Name a new folder.")
    for name, data in files.items():
        storage.write_bytes(target / name, data)
    return [target / name for name in files]


def usable(run: Run) -> Run:
    """The run, if it has something that gives a new task its workflow."""
    if run.settings.score_table and run.settings.executor in FAITHFUL_FILES:
        raise ScoreFlowError(f"{run.folder} chooses among strategies that only a score table has. It cannot run live.")
    needed = {"router": "router.json", "adapter": run.summary.get("adapter", "")}.get(run.summary["holds"], "")
    if run.summary["holds"] == "scores" or not (run.folder / needed).exists():
        raise ScoreFlowError(f"{run.folder} holds scores only. Name the folder of the run that was optimized.")
    return run


def generator_files(run: Run) -> dict[str, bytes]:
    """The prompt and the grammar are those that a generator takes on with this adapter."""
    settings, path = run.settings, run.folder / run.summary["adapter"]
    if language := read_header(path)[1]:
        system = language.system
        grammar = Grammar(language.rules, settings.free_text, instructions=settings.instruction)
    else:
        from ..generator import system_prompt

        operators = operators_for("mixed", ",".join(run.summary["operators"]))
        system, grammar = system_prompt(operators, grammar_of(settings, operators)), grammar_of(settings, operators)
    own_bytes = len("".join(settings.instruction + settings.workflows).encode())
    how = {
        "format": FORMAT,
        "base_model": settings.generator,
        "trained_on_nf4_weights": settings.quantize,
        "system": system,
        "user": "the task's text",
        "chat_template": {
            "arguments": {"add_generation_prompt": True, "enable_thinking": False},
            "date": PROMPT_DATE.date().isoformat(),
            "without_a_system_turn": "the user's turn opens with the system text and an empty line",
        },
        "temperature": settings.test_temperature,
        # With room for the user's own texts: a workflow can hold one three times, and a token is at least a byte.
        "max_new_tokens": settings.workflow_tokens + 3 * own_bytes,
        "lark_grammar": grammar.lark() if settings.grammar else None,
    }
    files = {"adapter_config.json": storage.encode(peft_config(path, settings)), ADAPTER: path.read_bytes()}
    pairs = {"pairs.jsonl": storage.encode(pair_rows(run, system))} if run.file("samples").exists() else {}
    return files | {"prompt.json": storage.encode(how)} | pairs


def pair_rows(run: Run, system: str) -> list[Row]:
    """Every pair of a task's distinct workflows, in TRL's conversational layout."""
    problems, rows = run.problems(), []
    for group in make_groups([Sample(**row) for row in run.rows("samples")], alpha=0):
        if group.task_id not in problems:
            raise ScoreFlowError(f"The task {group.task_id} is no longer in {run.settings.tasks}.")
        prompt = [{"role": "system", "content": system}, {"role": "user", "content": problems[group.task_id]}]
        for pair in group.pairs:
            sides = {"chosen": group.samples[pair.winner], "rejected": group.samples[pair.loser]}
            turns = {side: [{"role": "assistant", "content": each.workflow}] for side, each in sides.items()}
            rows.append({"prompt": prompt} | turns | {f"score_{side}": each.score for side, each in sides.items()})
    return rows
