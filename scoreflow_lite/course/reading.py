"""The real generator, as the student's own functions meet it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..generator import Generator
from ..models.adapters import as_generator
from ..models.loading import ChatModel, never_repacked
from ..models.masks import Menu, choices
from ..models.passes import logits_before
from ..models.resident import release_models
from ..tasks import Task


class LogProbInputs(NamedTuple):
    """The arguments of `workflow_log_prob`, for the prompt's last token and then a workflow."""

    logits: Tensor  # (tokens, vocabulary); row t predicts token t + 1
    ids: Tensor  # (tokens,)
    counted: Tensor  # (tokens,) False on the prompt's token
    allowed: Tensor  # (tokens, vocabulary); row t is what the grammar permitted as token t


def read(generator: Generator, task: Task, workflows: Sequence[str]) -> list[LogProbInputs]:
    """The inputs for each workflow, from the one packed pass that `Generator.log_pi` would make.

    Two shortcuts change no log-probability. A row of logits before a forced token is not computed, and is 0. Under a
    menu, the vocabulary is cut down to the menu's tokens, and `ids` are places in that short list.
    """
    prompt, replies = generator.prompt(task), list(map(generator.ids_of, workflows))
    # As in training, a workflow that lies outside the grammar has the whole task read without it.
    mask = generator.mask if generator.settings.grammar and all(map(generator.can_draw, replies)) else ""
    options = [choices(generator.model, mask, ids) if mask else dict.fromkeys(range(len(ids))) for ids in replies]
    logits, rows = logits_before(generator.model, [prompt] * len(replies), replies, options)

    vocabulary = torch.tensor(sorted({prompt[-1], *mask.tokens}) if isinstance(mask, Menu) else range(logits.shape[1]))
    logits = logits[:, vocabulary].cpu()  # so that no answer to an exercise has to mind the device
    readings = []
    for workflow, its_options, its_rows in zip(replies, options, rows):
        ids = torch.searchsorted(vocabulary, torch.tensor([prompt[-1], *workflow]))
        its_logits = logits.new_zeros(len(ids), len(vocabulary))
        its_logits[list(its_options)] = logits[its_rows]
        allowed = torch.ones(its_logits.shape, dtype=torch.bool)
        if mask:
            allowed[1:] = vocabulary == torch.tensor(workflow)[:, None]  # where there is no choice, the forced token
            for place, tokens in its_options.items():
                allowed[1 + place] = torch.isin(vocabulary, torch.tensor(tokens))
        readings.append(LogProbInputs(its_logits, ids, torch.arange(len(ids)) > 0, allowed))
    return readings


def unload(generator: Generator) -> None:
    """Free the generator's network, so that a small GPU has room for the student's. `run_on` must follow."""
    generator.network, generator.model = None, ChatModel(None, generator.model.tokenizer)
    release_models()


def run_on(generator: Generator, network: Any, shortcuts: bool = False) -> None:
    """Have the generator use this adapted network, with the reference's adapter on it. See `as_generator`."""
    model = (as_generator if shortcuts else ChatModel)(never_repacked(network).eval(), generator.model.tokenizer)
    generator.network, generator.model = network, model
    generator.set_weights(generator.reference)
    generator.reference = generator.weights()  # the new network may have adapters where the old one had none
