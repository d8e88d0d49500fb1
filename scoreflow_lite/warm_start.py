"""The warm start, which is not in the paper: a small generator first imitates random valid workflows.

That teaches it their form, and spreads its samples over them. It sees no score, and the result is the reference.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from .errors import ScoreFlowError
from .generator import Generator
from .loss import sft_loss
from .models.adapters import in_top_blocks
from .pairs import Group, Sample, merge
from .scoring import Scorer
from .settings import outputs_folder
from .storage import fingerprint
from .tasks import Task
from .train import Inputs, Term, Update, train

VERSION = 2  # raise it when the same settings would give another warm start
WORKFLOWS_A_STEP = 8
RATE = 5e-3
# Its targets ignore the task, so a warm start on every block teaches the model to ignore the task too, and Score-DPO
# then settles on one workflow for all. Below the top blocks, the pretrained model's reading of the task stays intact.
DEPTH = 1 / 6
DECIDED_BY = "generator quantize seed warm_start_steps lora_rank lora_alpha lora_targets lora_depth".split()


def imitation_terms(
    generator: Generator, groups: Sequence[Group], tasks: Mapping[str, Task], masked: bool = True
) -> list[Term]:
    """Cross-entropy on each group's workflows, weighted by their copies."""
    terms = []
    for group in groups:
        inputs = Inputs.of(generator, group, tasks)
        shares = torch.tensor([copies / sum(group.copies) / len(groups) for copies in group.copies])
        terms.append(Term(replace(inputs, masked=masked and inputs.masked), partial(imitation, shares, inputs.lengths)))
    return terms


def imitation(shares: Tensor, lengths: Tensor, logp: Tensor) -> Tensor:
    return shares @ sft_loss(logp, lengths)


def warm_start(generator: Generator, tasks: Sequence[Task]) -> list[Update]:
    settings, updates = generator.settings, []
    grammar, rng = generator.random_grammar, Random(settings.seed)
    by_step = {str(step): tasks[step % len(tasks)] for step in range(settings.warm_start_steps)}
    workflows = [(step, grammar.sample(rng)) for step in by_step for _ in range(WORKFLOWS_A_STEP)]
    groups = merge([Sample(step, source, 0, generator.ids_of(source)) for step, source in workflows])
    terms = imitation_terms(generator, groups, by_step, masked=False)  # the forced tokens are most of the form
    if terms:
        config, adapter = generator.model.config, generator.network.named_parameters()
        held = [p for name, p in adapter if p.requires_grad and not in_top_blocks(name, config, DEPTH)]
        try:
            for parameter in held:
                parameter.requires_grad_(False)
            updates = train(generator, terms, replace(settings, learning_rate=RATE, epochs=1, batch_size=1))
        finally:
            for parameter in held:
                parameter.requires_grad_(True)
    generator.reference = generator.weights()
    return updates


def warm_started(scorer: Scorer, tasks: Sequence[Task]) -> Generator:
    """The generator after its warm start, which is kept beside the call cache for other lessons and runs."""
    settings = scorer.settings
    generator = Generator(settings, scorer.operators)
    recipe = {
        "version": VERSION,
        "settings": [getattr(settings, name) for name in DECIDED_BY],
        "dtype": str(generator.network.dtype),
        "workflows": generator.random_grammar.rules,
        "prompts": [generator.messages(task) for task in tasks[: settings.warm_start_steps]],
    }
    path = Path(settings.cache or outputs_folder() / "cache", "warm-starts", f"{fingerprint(recipe)}.safetensors")
    with suppress(ScoreFlowError):  # it is not there yet, or it is damaged
        generator.load(path)
        generator.reference = generator.weights()
        return generator
    warm_start(generator, tasks)
    generator.save(path)
    return generator
