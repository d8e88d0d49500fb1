"""The frozen models that stay loaded between calls: the executor, a search's optimizer, and a generator's base."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

from .hardware import IN_USE, Hardware, detect, explaining_memory, is_out_of_memory, make_room
from .linear import prepack
from .loading import ChatModel, load_model

MOST_MODELS = 2


@dataclass(frozen=True)
class Recipe:
    """How a model is loaded. Those who ask for the same recipe share one set of weights."""

    name: str
    hardware: Hardware
    quantize: bool
    prepacked: bool = False
    int8: bool = False


LOADED: dict[Recipe, ChatModel] = {}  # the one that was used last comes last


def frozen_model(name: str, device: str, dtype: str, quantize: bool = False) -> ChatModel:
    """An executor or an optimizer. One in 4 bits stays as it was loaded, so that a generator can share it."""
    int8 = dtype == "int8" and not quantize
    return resident(Recipe(name, detect(device, dtype), quantize, prepacked=not quantize, int8=int8))


def resident(recipe: Recipe) -> ChatModel:
    with IN_USE, explaining_memory(recipe.hardware.device, "choose a smaller model"):
        while recipe not in LOADED:
            if len(LOADED) >= MOST_MODELS:
                del LOADED[next(iter(LOADED))]
            try:
                model = load_model(recipe.name, recipe.hardware, recipe.quantize)
                if recipe.prepacked:
                    prepack(model.network, recipe.int8)
                LOADED[recipe] = model
            except (RuntimeError, MemoryError) as error:
                if not (is_out_of_memory(error) and LOADED):
                    raise
                LOADED.clear()  # it may fit alone
        LOADED[recipe] = LOADED.pop(recipe)
        return LOADED[recipe]


def release_models(but: Collection[str] = ()) -> None:
    """Give the loaded models' memory back. They load again when needed; a living `Generator` keeps its weights."""
    with IN_USE:
        for recipe in [recipe for recipe in LOADED if recipe.name not in but]:
            del LOADED[recipe]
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
