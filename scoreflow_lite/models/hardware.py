"""Which device and arithmetic to use, and how much memory is free."""

import gc
import platform
from dataclasses import dataclass
from functools import cache

import psutil
import torch

from ..errors import ScoreFlowError

WINDOWS_RESERVE = 0.05  # the share of a card that is left to the desktop, beyond what it uses already


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: torch.dtype


def detect(device: str = "auto", dtype: str = "auto") -> Hardware:
    present = {"cuda": has_cuda(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(name for name, found in present.items() if found)
    if not present[device]:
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
    return usable_bytes() - int(torch.cuda.memory_allocated())


def usable_bytes() -> int:
    """What this process holds of the card, and what it may still take."""
    free, total = torch.cuda.mem_get_info()
    reserve = WINDOWS_RESERVE * total if platform.system() == "Windows" else 0
    return int(torch.cuda.memory_reserved() + free - reserve)


def make_room(device: str) -> None:
    """Before a model is loaded, free those that are no longer used. A network holds cycles, so that takes `gc`."""
    gc.collect()
    if device == "cuda":
        torch.cuda.empty_cache()
        if platform.system() == "Windows":  # a full card there spills into system memory and crawls; capped, it raises
            torch.cuda.set_per_process_memory_fraction(max(0.0, usable_bytes() / torch.cuda.mem_get_info()[1]))


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an exception for it; the CPU and Apple's GPU only have a message."""
    text = str(error).lower()
    return (
        isinstance(error, torch.OutOfMemoryError | MemoryError) or "out of memory" in text or "can't allocate" in text
    )
