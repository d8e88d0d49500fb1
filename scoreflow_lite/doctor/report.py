"""What this machine has, whether a run fits on it, and how fast the profile's own models really run here."""

import platform
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from .. import storage
from ..course.parameters import course_settings
from ..errors import ScoreFlowError
from ..models.hardware import Hardware, detect, for_training, free_bytes, has_cuda, has_int8, is_out_of_memory
from ..models.loading import nf4_problem
from ..models.memory import estimate, rows_at_once
from ..progress import say
from ..reports import costs
from ..reports.tables import Table
from ..sandbox import run_program
from ..settings import Settings, outputs_folder
from ..tasks.loading import splits_of
from .trial import Trial

PACKAGES = ("scoreflow-lite", "torch", "transformers", "peft", "bitsandbytes")
RUNS_IN_THE_COURSE = 1.5  # lesson 08 is one whole run, and the other lessons together train about half as much
STARTING_SECONDS = 200  # of the lessons' kernels and models


def doctor(settings: Settings, full: bool = False) -> bool:
    """Print the report, and with `full` save it too. False if something needs fixing before a run."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        report, closing, healthy = examine(settings, full, Path(scratch))
    lines = [f"{name + ':':<14}{value}" for name, value in report.items()]
    say("\n".join(["Paste this into a bug report:", "```", *lines, *(closing or ["Nothing to fix."]), "```"]))
    if full:
        path = outputs_folder() / "doctor.json"
        storage.write(path, {"format": 1, "report": report, "remarks": closing})
        say(f"The report is also in {path}.")
    return healthy


def examine(settings: Settings, full: bool, scratch: Path) -> tuple[dict[str, str], list[str], bool]:
    """The lines of the report, the notes and fixes that close it, and whether nothing needs fixing."""
    hardware = for_training(settings.device, settings.dtype)
    on_cuda, free = hardware.device == "cuda", free_bytes(torch.device(hardware.device))
    trial = Trial(scratch, on_cuda)
    report, fixes, notes = describe_machine(settings, free), [], advice(hardware)
    try:
        memory = estimate(settings)
        say(f"{Table(memory)}\n")
        report["estimate"] = f"at least {memory[-1]['GB']:.1f} GB"
        if memory[-1]["GB"] * 1e9 > free:
            raise ScoreFlowError("That is more than is free. Choose smaller models, or an executor on a server.")
        if on_cuda and not settings.base_url:
            report["estimate"] += f"; room for {rows_at_once(settings, free)} replies at once"
        say("Trying the profile's models. The first time downloads them.\n")
        trial.run(settings)
        trial.lines |= expected_times(trial.seconds, settings)
        if full:
            trial.run_the_rest(settings)
    except ScoreFlowError as error:
        fixes.append(str(error))
    except (RuntimeError, MemoryError) as error:  # what a driver or a kernel raises belongs in the report
        remedy = "Choose smaller models." if is_out_of_memory(error) else "Try --dtype float32."
        fixes.append(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]} {remedy}")
    report |= trial.lines
    if problem := nf4_problem(hardware):
        notes.append(f"4-bit weights do not work here ({problem}), so training uses plain LoRA.")
    report["4-bit NF4"] = "fails" if problem else "works"
    result = run_program("print(6 * 7)")
    report["sandbox"] = "works" if result.output.strip() == "42" else "fails"
    if report["sandbox"] == "fails":
        fixes.append(f"The sandbox cannot run a program: {result.error}")
    return report, [f"Note: {note}" for note in notes] + [f"Fix: {fix}" for fix in fixes], not fixes


def describe_machine(settings: Settings, free: int) -> dict[str, str]:
    frozen = detect(settings.device, settings.dtype)
    trained = for_training(settings.device, settings.dtype)
    device = frozen.device
    if device == "cuda":
        capability = ".".join(map(str, torch.cuda.get_device_capability()))
        device = f"{torch.cuda.get_device_name()}, capability {capability}, CUDA {torch.version.cuda}"
    cores = psutil.cpu_count(logical=False)
    executor = "on a server" if settings.base_url else f"in {frozen.dtype}" + ", NF4" * settings.quantize_executor
    return {
        "system": f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {cores} cores",
        "packages": ", ".join(f"{name} {version(name)}" for name in PACKAGES),
        "device": f"{device}, {free / 1e9:.1f} GB free",
        "profile": settings.profile,
        "generator": f"{settings.generator}, in {trained.dtype}" + ", NF4" * settings.quantize,
        "executor": f"{settings.executor}, {executor}",
    }


def expected_times(seconds: dict[str, float], settings: Settings) -> dict[str, str]:
    """The work that these settings ask for, at the speeds just measured."""
    splits = splits_of(settings)
    train, iterations = len(splits.train), settings.iterations
    counts = {
        "sampling": iterations * train + (iterations + 1) * len(splits.validation) + len(splits.test),
        "reference": iterations * train,
        "update": settings.warm_start_steps + iterations * settings.epochs * train,
    }
    training = sum(count * seconds[step] for step, count in counts.items())
    least, most = (training + case.calls * seconds["call"] for case in costs.estimate(settings))
    replays = course_settings(settings.values(("profile", *settings.given))).recorded
    course = STARTING_SECONDS + RUNS_IN_THE_COURSE * (training if replays else least)
    return {"the course": f"roughly {duration(course)}", "a run": f"{duration(least)} to {duration(most)}"}


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{max(1, round(seconds / 60))} minutes"


def advice(hardware: Hardware) -> list[str]:
    if hardware.device != "cuda" and shutil.which("nvidia-smi") and not has_cuda():
        cause = "it or its driver is too old for this torch" if torch.version.cuda else "this torch has no CUDA"
        return [f"An NVIDIA GPU sits idle: {cause}. Delete .venv, and `python run.py doctor` chooses torch anew."]
    if hardware == Hardware("cpu", torch.float32):
        note = (
            "float32 on a CPU is slow. The lessons take the executor's replies from our records where they can, and "
            "you still train for real. Other commands do that with --recorded or --score-table."
        )
        return [f"{note} With --dtype int8, the executor is faster and rounds more." if has_int8() else note]
    return []
