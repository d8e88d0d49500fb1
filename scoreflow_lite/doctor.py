"""What this machine has, and a real trial of its models. Each step gives a line of the report, or says what to fix."""

import platform
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
import torch

from . import storage
from .commands import optimize
from .errors import ScoreFlowError
from .executors.calls import Request
from .executors.executor import open_executor
from .generator import Generator
from .models.hardware import Hardware, detect, for_training, free_bytes, has_cuda, is_out_of_memory
from .models.loading import nf4_problem
from .pairs import Sample
from .progress import say
from .runs.folder import adapter_path
from .sandbox import run_program
from .scoring import open_scorer
from .settings import Settings, outputs_folder
from .tasks import Task
from .tasks.loading import load_tasks, splits_of
from .train import pair_terms, train
from .workflows.operators import operators_for
from .workflows.runner import run_workflows

PACKAGES = ("scoreflow-lite", "torch", "transformers", "peft", "bitsandbytes")
NO_ROOM = "Shut down any other notebook kernel or program that holds the memory, or choose smaller models."
ROUNDING = 1e-4  # two passes with the same weights can differ by less than this
# Whatever a run trains with, a few steps of plain Score-DPO must lower its loss, by more than bfloat16 rounds.
FEW_STEPS: dict[str, Any] = dict(sampled_pairs=None, epochs=4, batch_size=1, learning_rate=3e-4, beta=0.5, use_f=True)
VALID: dict[str, Any] = dict(grammar=True, free_text=False, reject_template=False, redraws=0)
SHORT_RUN: dict[str, Any] = dict(score_table=True, iterations=1, n_train=16, n_validation=8, n_test=8)


def doctor(settings: Settings, full: bool = False) -> bool:
    """Print the report, and with `full` save it too. False if something needs fixing before a run."""
    say("Trying the profile's models. The first time downloads them.\n")
    report: dict[str, str] = {}
    notes, fixes = [], []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:  # a failure keeps the lines that came before it
            report.update(describe_machine(settings))
            notes = advice(for_training(settings.device, settings.dtype), settings.device)
            report.update(trial(settings, full, Path(scratch)))
        except ScoreFlowError as error:
            fixes = [str(error)]
        except (RuntimeError, MemoryError) as error:  # what a driver or a kernel raises belongs in the report
            remedy = NO_ROOM if is_out_of_memory(error) else "Try --dtype float32."
            fixes = [f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]} {remedy}"]
    remarks = [f"Note: {note}" for note in notes] + [f"Fix: {fix}" for fix in fixes]
    lines = [f"{name + ':':<14}{value}" for name, value in report.items()]
    say("\n".join(["Paste this into a bug report:", "```", *lines, *(remarks or ["Nothing to fix."]), "```"]))
    if full:
        storage.write(path := outputs_folder() / "doctor.json", {"format": 1, "report": report, "remarks": remarks})
        say(f"The report is also in {path}.")
    return not fixes


def describe_machine(settings: Settings) -> Iterator[tuple[str, str]]:
    cores, versions = psutil.cpu_count(logical=False), {each.name: each.version for each in distributions()}
    yield "system", f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {cores} cores"
    yield "packages", ", ".join(f"{name} {versions.get(name, 'not installed')}" for name in PACKAGES)
    yield "profile", settings.profile
    frozen, trained = detect(settings.device, settings.dtype), for_training(settings.device, settings.dtype)
    device = frozen.device
    if device == "cuda":
        device = f"{torch.cuda.get_device_name()}, {torch.cuda.get_device_capability()}, CUDA {torch.version.cuda}"
    yield "device", f"{device}, {free_bytes(torch.device(frozen.device)) / 1e9:.1f} GB free"
    yield "generator", f"{settings.generator}, in {trained.dtype}" + ", NF4" * settings.quantize
    where = "on a server" if settings.base_url else f"in {frozen.dtype}" + ", NF4" * settings.quantize_executor
    yield "executor", f"{settings.executor}, {where}"
    problem = nf4_problem(trained)
    yield "4-bit NF4", f"fails ({problem}), so training uses plain LoRA" if problem else "works"


def advice(hardware: Hardware, device: str = "auto") -> list[str]:
    if device == "auto" and shutil.which("nvidia-smi") and not has_cuda():
        cause = "it or its driver is too old for this torch" if torch.version.cuda else "this torch has no CUDA"
        return [f"An NVIDIA GPU sits idle: {cause}. Delete .venv, and `python run.py doctor` chooses torch anew."]
    if hardware == Hardware("cpu", torch.float32):
        return ["float32 on a CPU is slow. Lessons use our recorded replies, as --recorded and --score-table do."]
    return []


def trial(settings: Settings, full: bool, scratch: Path) -> Iterator[tuple[str, str]]:
    """Starter tasks need no download, and an empty cache makes every call a real one."""
    if (result := run_program("print(6 * 7)")).output.strip() != "42":
        raise ScoreFlowError(f"The sandbox cannot run a program: {result.error}")
    yield "sandbox", "works"
    settings = replace(settings, score_table=False, recorded=False, cache=str(scratch), **FEW_STEPS, **VALID)
    tasks, generator = load_tasks("starter"), Generator(settings, operators_for("mixed", settings.operators))
    on_a_card = next(generator.network.parameters()).is_cuda
    yield "sampling", sample(generator, tasks[:4])
    yield "updates", update(generator, tasks[0])
    # A card shows its speed only with a full batch.
    yield "replies", reply(generator, tasks[: 48 if on_a_card and not settings.base_url else 4])
    if full:
        del generator
        yield "short run", short_run(settings, scratch)
    held = torch.cuda.max_memory_reserved() if on_a_card else psutil.Process().memory_info().rss
    yield "memory", f"{held / 1e9:.1f} GB " + ("of the card at the peak" if on_a_card else "held at the end")


def sample(generator: Generator, tasks: Sequence[Task]) -> str:
    generator.sample(tasks[:1])  # the first call also builds the grammar's mask
    start = perf_counter()
    drafts = generator.sample(tasks[1:], generator.settings.k)
    if not (valid := sum(not draft.fault for draft in drafts)):
        raise ScoreFlowError(f"Sampling gave no valid workflow: {drafts[0].fault}.")
    return f"{valid} of {len(drafts)} workflows valid, {(perf_counter() - start) / len(tasks[1:]):.2f} s per task"


def update(generator: Generator, task: Task) -> str:
    """Prefer one of a few random workflows to the others, and see that it gains on them."""
    drafts = generator.explore([task], 8)
    samples = [Sample(task.id, draft.workflow, float(draft is drafts[0]), draft.ids) for draft in drafts]
    [term] = pair_terms(generator, samples, {task.id: task}, generator.settings)
    before = term.loss(term.inputs.logp(generator)).item()
    train(generator, [term], generator.settings)
    after = term.loss(term.inputs.logp(generator)).item()
    if not after < before - ROUNDING:
        raise ScoreFlowError(f"Training does not work here: the loss is still {after:.3f}. Try --dtype float32.")
    start = perf_counter()  # timed apart, since the first updates also set torch's optimizer up
    train(generator, [term], replace(generator.settings, epochs=1))
    return f"{perf_counter() - start:.2f} s each; the loss fell from {before:.3f} to {after:.3f}"


def reply(generator: Generator, tasks: Sequence[Task]) -> str:
    settings, executor = generator.settings, open_executor(generator.settings)
    if not settings.base_url:  # this loads the model, which is not timed
        executor.ask([Request((("user", "Hello"),), 1, 0)])
    start = perf_counter()
    traces = run_workflows([(generator.template, task, 0) for task in tasks], executor, generator.operators, settings)
    replies = [each for trace in traces for each in trace.replies]
    rate = sum(each.reply_tokens or 0 for each in replies) / (perf_counter() - start)
    if not (finished := sum(bool(each.said.strip()) and not each.cut for each in replies)):
        cause = replies[0].error or "each was empty or cut. Raise reply_tokens, or try --dtype float32."
        raise ScoreFlowError(f"None of the executor's {len(replies)} replies finished: {cause}")
    return f"{finished} of {len(replies)} finished" + (f", {rate:.1f} tokens a second" if rate else "")


def short_run(settings: Settings, scratch: Path) -> str:
    """A whole run on the score table, with this generator and the recipe of the lessons."""
    profile = "gpu" if settings.profile in ("gpu", "paper") else "cpu"
    model = settings.values(("generator", "device", "dtype", "quantize", "cache"))
    run = optimize("scoreflow", profile=profile, out=scratch / "run", **model, **SHORT_RUN)
    scorer, tasks, scores = open_scorer(run.settings), splits_of(run.settings).train, []
    generator = Generator(run.settings, scorer.operators)
    menu = generator.grammar.expand("<workflow>")
    grades = torch.tensor([[each.score for each in scorer.score([(one, task) for one in menu])] for task in tasks])
    for iteration in (0, 1):  # each workflow's score is weighted by its chance, so this holds no luck of the draw
        generator.load(adapter_path(run.folder, iteration))
        with torch.no_grad():
            log_pi = [generator.log_pi(generator.prompt(task), list(map(generator.ids_of, menu))) for task in tasks]
        scores.append((torch.stack(log_pi).exp().cpu() * grades).sum(1).mean().item())
    change = f"the expected score on {len(tasks)} training tasks went from {scores[0]:.3f} to {scores[1]:.3f}"
    if not scores[1] > scores[0] + ROUNDING:
        raise ScoreFlowError(f"The generator does not learn here: {change}. Try --dtype float32.")
    return f"{run.summary['seconds']:.0f} s; {change}"
