"""The QLoRA update.

The loss is a sum of terms, one a task, and each term is one pass through the model. Departure: `winner_likelihood`.
Gradients are not clipped, since that would give a light task the same pull as a heavy one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

import torch
from torch import Tensor

from .errors import ScoreFlowError
from .generator import Generator
from .loss import PairBatch, PairLoss, dpo, score_dpo, sft_loss
from .models.checkpointing import training_mode
from .models.packing import pack
from .pairs import Group, Sample, Weigh, draw_pairs, make_groups
from .processes import call_helpers, pool, share_of
from .progress import progress
from .settings import Settings
from .tasks import Task

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    """What one pass reads: a task's prompt and its distinct workflows."""

    prompt: list[int]
    workflows: list[tuple[int, ...]]
    masked: bool  # whether their probabilities are the sampler's, or those without the grammar

    @staticmethod
    def of(generator: Generator, group: Group, tasks: Mapping[str, Task]) -> "Inputs":
        workflows = [sample.ids for sample in group.samples]
        # A workflow written by hand may lie outside the grammar, where the sampler's probability is 0.
        return Inputs(generator.prompt(tasks[group.task_id]), workflows, all(map(generator.can_draw, workflows)))

    @property
    def lengths(self) -> Tensor:
        return torch.tensor([float(len(ids)) for ids in self.workflows])

    @property
    def tokens(self) -> int:
        """Of the prompt and of the workflows, whose shared beginnings are read once."""
        return len(self.prompt) + len(pack(self.workflows).tokens)

    def logp(self, generator: Generator) -> Tensor:
        """(workflows,) on the CPU, where the few numbers of a loss are worked out."""
        log_prob = generator.log_pi if self.masked else generator.log_probs
        return log_prob(self.prompt, self.workflows).cpu()


@dataclass(frozen=True)
class Term:
    """One task's share of the loss, as a function of its workflows' log-probabilities. The terms add up."""

    inputs: Inputs
    loss: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class WeightedPairs:
    """The loss of a task's pairs, each with its share of the weight of all pairs."""

    group: Group
    reference_logp: Tensor
    lengths: Tensor
    pair_loss: PairLoss
    settings: Settings

    def __call__(self, logp: Tensor) -> Tensor:
        p = self.pairs(logp)
        weights = torch.tensor([pair.weight for pair in self.group.pairs])
        return weights @ (self.pair_loss(p) + self.settings.winner_likelihood * sft_loss(p.logp_w, p.len_w))

    def pairs(self, logp: Tensor) -> PairBatch:
        scores = torch.tensor([float(sample.score) for sample in self.group.samples])
        won = [pair.winner for pair in self.group.pairs]
        lost = [pair.loser for pair in self.group.pairs]
        return PairBatch(
            logp_w=logp[won],
            logp_l=logp[lost],
            ref_logp_w=self.reference_logp[won],
            ref_logp_l=self.reference_logp[lost],
            len_w=self.lengths[won],
            len_l=self.lengths[lost],
            s_w=scores[won],
            s_l=scores[lost],
            beta=self.settings.beta,
        )


def pair_terms(
    generator: Generator,
    samples: Sequence[Sample],
    tasks: Mapping[str, Task],
    settings: Settings,
    loss: PairLoss | None = None,
    d: Weigh | None = None,
) -> list[Term]:
    """A term for each task that gives a pair. By default the loss and d are Score-DPO's."""
    groups = make_groups(samples, settings.alpha, d)
    if settings.sampled_pairs:
        groups = draw_pairs(groups, settings.sampled_pairs, Random(f"{settings.seed} {len(samples)}"))
    if loss is None:
        loss = score_dpo if settings.use_f else dpo
    inputs = [Inputs.of(generator, group, tasks) for group in groups]
    with generator.using(generator.reference):
        references = fixed_logp(generator, inputs)
    return [
        Term(each, WeightedPairs(group, reference, each.lengths, loss, settings))
        for each, group, reference in zip(inputs, groups, references)
    ]


@torch.no_grad()
def fixed_logp(generator: Generator, inputs: Sequence[Inputs]) -> list[Tensor]:
    """Rounding depends on which workflows share a pass, so these go through the very same passes as training."""
    found = []
    with progress("reference log-probabilities", len(inputs)) as step:
        for each in inputs:
            found.append(each.logp(generator))
            step()
    return found


@dataclass(frozen=True)
class Update:
    """One term at one step of the optimizer, with its log-probabilities just before."""

    step: int
    term: Term
    logp: Tensor
    gradient_norm: float


def train(generator: Generator, terms: Sequence[Term], settings: Settings) -> list[Update]:
    """Update the adapter, in `epochs` passes over the terms."""
    call_helpers(train, generator, terms, settings)
    with training_mode(generator.model, tokens=max((term.inputs.tokens for term in terms), default=0)):
        return descend(generator.network, shuffled(terms, settings), lambda inputs: inputs.logp(generator), settings)


def shuffled(items: Sequence[T], settings: Settings) -> list[T]:
    """Each item once in every epoch."""
    rng = Random(settings.seed)
    return [item for _ in range(settings.epochs) for item in rng.sample(items, len(items))]


def descend(
    network: torch.nn.Module, order: Sequence[Term], log_probs: Callable[[Inputs], Tensor], settings: Settings
) -> list[Update]:
    """Gradient descent on the terms, in this order."""
    batches = [order[start : start + settings.batch_size] for start in range(0, len(order), settings.batch_size)]
    scale = len(order) / settings.epochs / settings.batch_size  # so that a batch's loss estimates the sum of all terms

    adapter = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(adapter, lr=settings.learning_rate, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=1, end_factor=0, total_iters=len(batches))

    updates = []
    with progress("training", len(batches)) as done:
        for step, batch in enumerate(batches):
            logps = []
            for term in share_of(batch):  # all of them, unless several GPUs share the work
                logp = log_probs(term.inputs)
                (scale * term.loss(logp)).backward()
                logps.append(logp.detach())
            logps = pool(adapter, logps)
            norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in adapter])
            if not norm.isfinite():
                raise ScoreFlowError("The loss is not finite. Lower learning_rate, or set dtype to float32.")
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            updates += [Update(step, term, logp, norm.item()) for term, logp in zip(batch, logps)]
            done()
    return updates
