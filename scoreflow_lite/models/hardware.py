"""Which device and arithmetic to use, and how much memory is free."""

import gc
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import psutil
import torch

from ..errors import ScoreFlowError

WINDOWS_RESERVE = 0.05  # the share of a card that is left to the desktop, beyond what it uses already
# Threads take turns at loading a model and at each pass. One pass uses the whole device, and loading changes
# torch's defaults for a while.
IN_USE = threading.RLock()


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: torch.dtype


def detect(device: str = "auto", dtype: str = "auto") -> Hardware:
    """Apple's GPU is used only when it is named: none has been tried, and it would lose the CPU's shortcuts."""
    if device == "auto":
        device = "cuda" if has_cuda() else "cpu"
    if (device == "cuda" and not has_cuda()) or (device == "mps" and not torch.backends.mps.is_available()):
        raise ScoreFlowError(f"device is '{device}', but torch cannot compute on one. Run `scoreflow-lite doctor`.")
    if dtype == "int8":  # only a frozen model's matrix products are in 8 bits
        if device != "cpu" or not has_int8():
            raise ScoreFlowError("dtype 'int8' needs device 'cpu', on an x86 processor with AVX2. Leave dtype out.")
        return Hardware(device, torch.float32)
    return Hardware(device, best_dtype(device) if dtype == "auto" else getattr(torch, dtype))


def has_cuda() -> bool:
    """torch calls a card available even if this build has no kernels for it, so a real product must work too."""
    return torch.cuda.is_available() and multiplies_on("cuda")


@cache
def multiplies_on(device: str) -> bool:
    try:
        with explaining_memory(device, "use --device cpu"):
            ones = torch.ones(8, 8, device=device)
            return (ones @ ones).sum().item() == 512
    except RuntimeError:
        return False


def for_training(device: str = "auto", dtype: str = "auto") -> Hardware:
    """As `detect`, but float16 is never chosen: gradients overflow or vanish in it. Nothing trains in int8."""
    found = detect(device, dtype)
    if dtype == "int8":
        return detect(device)
    return Hardware(found.device, torch.float32) if found.dtype == torch.float16 and dtype == "auto" else found


def best_dtype(device: str) -> torch.dtype:
    """bfloat16 only where the silicon has it: emulated, it is slower than the alternative."""
    if device == "cuda":
        # torch.cuda.is_bf16_supported() says yes on a T4, by emulation.
        return torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    if device == "cpu" and any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16")):
        return torch.bfloat16
    return torch.float32


def has_int8() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2"))


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    free, total = torch.cuda.mem_get_info()
    usable = min(torch.cuda.memory_reserved() + free, torch.cuda.get_per_process_memory_fraction() * total)
    return int(usable - torch.cuda.memory_allocated())


def make_room(device: str) -> None:
    """Before a model is loaded, free those that are no longer used. A network holds cycles, so that takes `gc`."""
    gc.collect()
    if device == "cuda":
        torch.cuda.empty_cache()
        if platform.system() == "Windows":  # a full card there spills into system memory and crawls; capped, it raises
            free, total = torch.cuda.mem_get_info()
            share = (torch.cuda.memory_reserved() + free) / total - WINDOWS_RESERVE
            torch.cuda.set_per_process_memory_fraction(max(0.0, share))


def is_out_of_memory(error: BaseException) -> bool:
    """torch's CUDA allocator has an exception for it. The driver, cuBLAS, the CPU and Apple's GPU have a message."""
    said = any(words in str(error).lower() for words in ("out of memory", "can't allocate", "alloc_failed"))
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


@contextmanager
def explaining_memory(device: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if device != "cuda":
            raise ScoreFlowError(f"Out of memory: {remedy}.") from error
        raise ScoreFlowError(
            "The GPU's memory is full. If another notebook kernel or program holds it, shut that down "
            f"(nvidia-smi lists them). Otherwise, {remedy}."
        ) from error
