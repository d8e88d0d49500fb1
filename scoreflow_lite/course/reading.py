"""The real generator, read in the form that the student's own functions take."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..generator import Generator
from ..models.masks import Menu, choices
from ..models.passes import logits_before
from ..tasks import Task

Ids = tuple[int, ...]


class LogProbInputs(NamedTuple):
    """The arguments of `workflow_log_prob`, for the prompt's last token and then a workflow."""

    logits: Tensor  # (tokens, vocabulary); row t predicts token t + 1
    ids: Tensor  # (tokens,)
    counted: Tensor  # (tokens,) False on the prompt's token
    allowed: Tensor  # (tokens, vocabulary); row t is what the grammar permitted as token t


def read(generator: Generator, task: Task, workflows: Sequence[Ids]) -> dict[Ids, LogProbInputs]:
    """The inputs for each distinct workflow, from the one packed pass that `Generator.log_pi` would make.

    Two shortcuts change no log-probability. A row of logits before a forced token is not computed, and is 0. Under a
    menu, the vocabulary is cut down to the menu's tokens, and `ids` are places in that short list.
    """
    prompt, distinct = generator.prompt(task), list(dict.fromkeys(workflows))
    # As in training, a workflow that lies outside the grammar has the whole task read without it.
    masked = generator.settings.grammar and all(map(generator.can_draw, distinct))
    mask = generator.mask if masked else ""
    places = [list(choices(generator.model, mask, ids) if masked else range(len(ids))) for ids in distinct]
    logits, rows = logits_before(generator.model, [prompt] * len(distinct), distinct, places, mask=mask)

    vocabulary = torch.tensor(sorted({prompt[-1], *mask.tokens}) if isinstance(mask, Menu) else range(logits.shape[1]))
    logits = logits[:, vocabulary]
    readings = {}
    for workflow, its_places, its_rows in zip(distinct, places, rows):
        ids = torch.searchsorted(vocabulary, torch.tensor([prompt[-1], *workflow]))
        its_logits = logits.new_zeros(len(ids), len(vocabulary))
        its_logits[its_places] = logits[its_rows]
        if masked:
            allowed = allowed_along(generator, workflow)[:, vocabulary]
        else:
            allowed = torch.ones(its_logits.shape, dtype=torch.bool)
        counted = torch.arange(len(ids)) > 0
        readings[workflow] = LogProbInputs(its_logits, *(each.to(logits.device) for each in (ids, counted, allowed)))
    return readings


def allowed_along(generator: Generator, workflow: Ids) -> Tensor:
    """(1 + workflow's tokens, vocabulary): what the grammar permits at each place. Row 0 is the prompt's last token."""
    allowed = torch.ones(1 + len(workflow), generator.model.config.vocab_size, dtype=torch.bool)
    if generator.settings.grammar:
        options = choices(generator.model, generator.mask, workflow)
        allowed[1:] = False
        for place, token in enumerate(workflow):
            allowed[1 + place, options.get(place, token)] = True
    return allowed


def adapter_layers(generator: Generator) -> dict[str, Any]:
    """The linear layers that have an adapter, by name, from the lowest block up."""
    return {name: layer for name, layer in generator.network.named_modules() if hasattr(layer, "lora_A")}


def run_adapter_with(generator: Generator, lora_forward: Callable[..., Tensor]) -> int:
    """Have `lora_forward` compute the adapted layers from now on, and return how many it took over.

    Layers that are packed in 4 bits stay with PEFT: plain torch would keep each one unpacked for the backward pass.
    """

    def forward(layer: Any, x: Tensor) -> Tensor:
        frozen, a, b = layer.base_layer, layer.lora_A["default"].weight, layer.lora_B["default"].weight
        h = lora_forward(x.flatten(0, -2).to(a.dtype), frozen.weight.to(a.dtype), a, b, generator.settings.lora_alpha)
        h = h if frozen.bias is None else h + frozen.bias
        return h.unflatten(0, x.shape[:-1]).to(x.dtype)

    layers = [layer for layer in adapter_layers(generator).values() if type(layer.base_layer) is torch.nn.Linear]
    for layer in layers:
        layer.forward = partial(forward, layer)
    return len(layers)
