"""What this machine has, how the trial went, and what to fix."""

import platform
import shutil
import tempfile
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

import psutil
import torch

from .. import storage
from ..errors import ScoreFlowError
from ..models.hardware import Hardware, detect, for_training, free_bytes, has_cuda, has_int8, is_out_of_memory
from ..models.loading import nf4_problem
from ..progress import say
from ..settings import Settings, outputs_folder
from .trial import trial

PACKAGES = ("scoreflow-lite", "torch", "transformers", "peft", "bitsandbytes")
NO_ROOM = "Shut down any other notebook kernel or program that holds the memory, or choose smaller models."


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
        note = "float32 on a CPU is slow. Lessons use our recorded replies, as --recorded and --score-table do."
        return [f"{note} With --dtype int8, the executor is faster and rounds more." if has_int8() else note]
    return []
