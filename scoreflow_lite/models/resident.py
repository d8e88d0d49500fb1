"""The frozen models that stay loaded between calls: the executor, a search's optimizer, and a generator's base."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import torch

from .hardware import Hardware, detect, free_bytes, make_room
from .loading import ChatModel, load_model, prepack
from .memory import RUNTIME_BYTES, read_config, weight_bytes

MOST_MODELS = 2
Layout = Literal["as loaded", "unpacked", "prepacked", "int8"]


@dataclass(frozen=True)
class Recipe:
    """How a model is loaded. Those who ask for the same recipe share one set of weights."""

    name: str
    hardware: Hardware
    quantize: bool
    layout: Layout = "as loaded"


LOADED: dict[Recipe, ChatModel] = {}  # the one that was used last comes last


def frozen_model(name: str, device: str, dtype: str, quantize: bool = False) -> ChatModel:
    """An executor or an optimizer. One in 4 bits stays as it was loaded, so that a generator can share it."""
    hardware = detect(device, dtype)
    if quantize:
        return resident(Recipe(name, hardware, quantize))
    return resident(Recipe(name, hardware, quantize, "int8" if dtype == "int8" else "prepacked"))


def resident(recipe: Recipe) -> ChatModel:
    if recipe not in LOADED:
        while len(LOADED) >= MOST_MODELS or (LOADED and not has_room(recipe)):
            del LOADED[next(iter(LOADED))]
        LOADED[recipe] = load(recipe)
    LOADED[recipe] = LOADED.pop(recipe)
    return LOADED[recipe]


def load(recipe: Recipe) -> ChatModel:
    model = load_model(recipe.name, recipe.hardware, recipe.quantize)
    if recipe.layout in ("prepacked", "int8"):
        return prepack(model, int8=recipe.layout == "int8")
    network = model.network
    if recipe.layout == "unpacked" and hasattr(network, "hf_quantizer"):
        network.dequantize()  # the same rounded weights, unpacked once and not in each of many small passes
        network.requires_grad_(False)
    return model


def has_room(recipe: Recipe) -> bool:
    make_room(recipe.hardware.device)
    needed = weight_bytes(read_config(recipe.name), recipe.hardware.dtype.itemsize, recipe.quantize) + RUNTIME_BYTES
    return needed < free_bytes(torch.device(recipe.hardware.device))


def release_models(but: Collection[str] = ()) -> None:
    """Give the loaded models' memory back. They load again when needed; a living `Generator` keeps its weights."""
    keep_only(*but)
    make_room("cuda" if torch.cuda.is_initialized() else "cpu")


def keep_only(*names: str) -> None:
    """Let go of the others, so that training has the room. A twin keeps its weights for as long as it lives."""
    for recipe in [recipe for recipe in LOADED if recipe.name not in names]:
        del LOADED[recipe]


def twin(model: ChatModel, dtype: torch.dtype) -> Any:
    """Another network on the very same weights. An adapter that is put on it leaves the first as it was.

    If it computes in another `dtype`, it has its own copy of the few weights that are not in 4 bits.
    """
    network = model.network
    make_room(network.device.type)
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
