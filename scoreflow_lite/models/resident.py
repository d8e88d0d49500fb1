"""The frozen models that stay loaded between calls: the executor, a search's optimizer, and a generator's base."""

import copy
from collections.abc import Collection
from typing import Any, Literal

import torch

from .hardware import IN_USE, Hardware, detect, explaining_memory, is_out_of_memory, make_room
from .linear import prepack
from .loading import ChatModel, load_model

MOST_MODELS = 2
LOADED: dict[tuple[str, Hardware, str], ChatModel] = {}  # the one that was used last comes last


def frozen_model(name: str, device: str, dtype: str, quantize: bool = False) -> ChatModel:
    """An executor or an optimizer. One in 4 bits stays as it was loaded, so that a generator can share it."""
    return resident(name, detect(device, dtype), "nf4" if quantize else "int8" if dtype == "int8" else "prepacked")


def resident(name: str, hardware: Hardware, layout: Literal["plain", "nf4", "prepacked", "int8"]) -> ChatModel:
    """Those who ask for the same share one set of weights."""
    key = name, hardware, layout
    with IN_USE, explaining_memory(hardware.device, "choose a smaller model"):
        while key not in LOADED:
            if len(LOADED) >= MOST_MODELS:
                del LOADED[next(iter(LOADED))]
            try:
                model = load_model(name, hardware, layout == "nf4")
                if layout in ("prepacked", "int8"):
                    prepack(model.network, int8=layout == "int8")
                LOADED[key] = model
            except (RuntimeError, MemoryError) as error:
                if not (is_out_of_memory(error) and LOADED):
                    raise
                LOADED.clear()  # it may fit alone
        LOADED[key] = LOADED.pop(key)
        return LOADED[key]


def release_models(but: Collection[str] = ()) -> None:
    """Give the loaded models' memory back. They load again when needed; a living `Generator` keeps its weights."""
    with IN_USE:
        for key in [key for key in LOADED if key[0] not in but]:
            del LOADED[key]
        make_room("cuda" if torch.cuda.is_initialized() else "cpu")


def twin(model: ChatModel, dtype: torch.dtype) -> Any:
    """Another network on the very same weights. An adapter that is put on it leaves the first as it was.

    If it computes in another `dtype`, it has its own copy of the few weights that are not in 4 bits.
    """
    network = model.network
    scales = [module.quant_state for module in network.modules() if hasattr(module, "quant_state")]
    shared = {id(each): each for each in (*network.parameters(), *network.buffers(), *scales)}
    for weight in network.parameters():
        if weight.dtype == network.dtype:
            shared[id(weight)] = torch.nn.Parameter(weight.to(dtype), requires_grad=False)
    other = copy.deepcopy(network, shared)
    for module in other.modules():
        if hasattr(module, "compute_dtype"):
            module.compute_dtype = dtype
    return other
