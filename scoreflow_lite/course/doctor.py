"""What this machine has, whether a run fits on it, and how fast the profile's own models really run here."""

import platform
import shutil
from importlib.metadata import version

import psutil
import torch

from ..errors import ScoreFlowError
from ..models.hardware import Hardware, detect, for_training, free_bytes, has_cuda, has_int8, is_out_of_memory
from ..models.loading import nf4_problem
from ..models.memory import estimate, rows_at_once
from ..progress import say
from ..runs.report import Table
from ..sandbox import run_program
from ..settings import Settings
from .trial import Trial, peak_memory

PACKAGES = ("scoreflow-lite", "torch", "transformers", "peft", "bitsandbytes")
# About what the thirteen lessons ask for on the cpu profile, and what starting their kernels and models takes.
COURSE = {"samples": 1000, "updates": 150, "calls": 400}
STARTING_SECONDS = 200
CALLS_A_RUN = 0.65  # distinct calls for each run of a sampled workflow, in our starter study
REPLY_SHARE = 0.4  # of reply_tokens, in a typical reply


def doctor(settings: Settings) -> bool:
    """Print the report. False if something needs fixing before a run."""
    hardware, trial = for_training(settings.device, settings.dtype), Trial()
    on_cuda, free = hardware.device == "cuda", free_bytes(torch.device(hardware.device))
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
        with peak_memory(on_cuda) as readings:
            trial.run(settings, on_cuda)
        trial.lines |= {"peak memory": f"{max(readings) / 1e9:.1f} GB"} | expected_times(trial, settings)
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
    lines = [f"{name + ':':<13}{value}" for name, value in report.items()]
    closing = [f"Note: {note}" for note in notes] + [f"Fix: {fix}" for fix in fixes] or ["Nothing to fix."]
    say("\n".join(["Paste this into a bug report:", "```", *lines, *closing, "```"]))
    return not fixes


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


def expected_times(trial: Trial, s: Settings) -> dict[str, str]:
    """The work that there is, at the speeds just measured. It can be off by a factor of two."""

    def seconds(samples: float, updates: float, calls: float) -> float:
        replying = calls * REPLY_SHARE * s.reply_tokens * trial.seconds_a_token
        return samples * trial.seconds_a_sample + updates * trial.seconds_an_update + replying

    train, validation, test = (n or 200 for n in (s.n_train, s.n_validation, s.n_test))
    drawn, written = s.iterations * train * s.k, (s.iterations + 1) * validation + 2 * test
    updates = s.warm_start_steps + s.iterations * s.epochs * train
    run = seconds(drawn + written, updates, CALLS_A_RUN * (drawn * s.repeats + written))
    course = STARTING_SECONDS + seconds(**COURSE)
    if s.profile in ("gpu", "paper"):  # there, lesson 08 is a full run
        course += run
    return {"the course": f"roughly {duration(course)}", "a full run": f"roughly {duration(run)}"}


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{max(1, round(seconds / 60))} minutes"


def advice(hardware: Hardware) -> list[str]:
    if hardware.device != "cuda" and shutil.which("nvidia-smi") and not has_cuda():
        cause = "it or its driver is too old for this torch" if torch.version.cuda else "this torch has no CUDA"
        return [f"An NVIDIA GPU sits idle: {cause}. Delete .venv, and `python run.py doctor` chooses torch anew."]
    if hardware == Hardware("cpu", torch.float32):
        note = (
            "float32 on a CPU is slow. So the lessons take the executor's replies from our records where they can, "
            "and you still train for real. Other commands do that with --recorded."
        )
        return [f"{note} With --dtype int8, the executor is faster and rounds more." if has_int8() else note]
    return []
