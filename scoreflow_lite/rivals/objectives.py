"""What the loop can learn by in place of Score-DPO: plain DPO, SFT, PPO, GRPO, or a group loss of your own."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ..generator import Generator
from ..loss import PairLoss, dpo, implicit_reward
from ..models.passes import last_state
from ..pairs import TIE, Group, Sample, Weigh, make_groups, merge
from ..settings import Settings
from ..tasks import Task
from ..train import Inputs, Term, fixed_logp, pair_terms
from ..warm_start import imitation_terms

PPO_CLIP = 0.2


@dataclass(frozen=True)
class GroupBatch:
    """One task's distinct workflows, freshly sampled. Every field but beta has the shape (workflows,)."""

    logp: Tensor  # log pi(workflow | task) now, with its gradient
    old_logp: Tensor  # the same when it was sampled
    ref_logp: Tensor  # the same under the reference
    scores: Tensor  # from 0 to 1
    lengths: Tensor  # in tokens, forced ones included
    copies: Tensor  # how often each was sampled
    beta: float

    @property
    def shares(self) -> Tensor:
        """`shares @ x` is the mean of x over the samples."""
        return self.copies / self.copies.sum()


GroupLoss = Callable[[GroupBatch], Tensor]


def ppo_loss(logp: Tensor, old_logp: Tensor, advantage: Tensor) -> Tensor:
    """The clipped surrogate, with a whole workflow as one action."""
    ratio = (logp - old_logp).clamp(max=20).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - PPO_CLIP, 1 + PPO_CLIP) * advantage)


def grpo(g: GroupBatch) -> Tensor:
    """GRPO (Shao et al., 2024): PPO's surrogate, with the group's own mean and spread in the place of a critic."""
    centred = g.scores - g.shares @ g.scores
    advantage = centred / ((g.shares @ centred**2).sqrt() + 1e-4)
    log_ratio = (g.ref_logp - g.logp).clamp(max=20)
    kl = log_ratio.exp() - log_ratio - 1
    return g.shares @ (ppo_loss(g.logp, g.old_logp, advantage) + g.beta * kl)


def make_terms(
    generator: Generator,
    samples: Sequence[Sample],
    tasks: Mapping[str, Task],
    settings: Settings,
    loss: PairLoss | None = None,
    d: Weigh | None = None,
    group_loss: GroupLoss = grpo,
) -> Sequence[Term]:
    """The terms of `settings.objective`. There are none when the scores prefer nothing."""
    if settings.objective == "score_dpo":
        return pair_terms(generator, samples, tasks, settings, loss, d)
    if settings.objective == "dpo":
        return pair_terms(generator, samples, tasks, replace(settings, alpha=0), loss or dpo, d)
    if settings.objective == "sft":
        return imitation_terms(generator, best_only(samples), tasks)
    if not make_groups(samples):
        return []
    groups = merge(samples)
    inputs = [Inputs.of(generator, group, tasks) for group in groups]
    batches = as_sampled(generator, groups, inputs, settings.beta)
    losses = ppo_losses(generator, inputs, batches) if settings.objective == "ppo" else [group_loss] * len(groups)
    return [
        Term(each, partial(share_of_loss, its_loss, batch, len(groups)))
        for each, its_loss, batch in zip(inputs, losses, batches)
    ]


def as_sampled(
    generator: Generator, groups: Sequence[Group], inputs: Sequence[Inputs], beta: float
) -> list[GroupBatch]:
    olds = fixed_logp(generator, inputs)
    with generator.using(generator.reference):
        references = fixed_logp(generator, inputs)
    batches = []
    for group, each, old, reference in zip(groups, inputs, olds, references):
        scores, copies = old.new_tensor([sample.score for sample in group.samples]), old.new_tensor(group.copies)
        batches.append(GroupBatch(old, old, reference, scores, each.lengths, copies, beta))
    return batches


def share_of_loss(group_loss: GroupLoss, sampled: GroupBatch, tasks: int, logp: Tensor) -> Tensor:
    """One task's term, at these log-probabilities."""
    return group_loss(replace(sampled, logp=logp)) / tasks


def best_only(samples: Sequence[Sample]) -> list[Group]:
    """What SFT imitates: each task's top-scoring workflows, unless they scored 0."""
    top: dict[str, float] = defaultdict(float)
    for sample in samples:
        top[sample.task_id] = max(top[sample.task_id], sample.score)
    return merge([sample for sample in samples if sample.score > max(0, top[sample.task_id] - TIE)])


def ppo_return(score: Tensor, old_logp: Tensor, reference_logp: Tensor, beta: float) -> Tensor:
    """The score less the KL penalty."""
    return score - implicit_reward(old_logp, reference_logp, beta)


def value_baseline(features: Tensor, returns: Tensor, ridge: float = 0.1) -> Tensor:
    """PPO's critic: a linear head on each prompt's features (tasks, width), fitted to the mean returns (tasks,)."""
    x = torch.nn.functional.normalize(features - features.mean(0), dim=1)
    kernel, mean = x @ x.T, returns.mean()
    values: Tensor = mean + kernel @ torch.linalg.solve(kernel + ridge * torch.eye(len(x)), returns - mean)
    return values


def ppo_losses(generator: Generator, inputs: Sequence[Inputs], batches: Sequence[GroupBatch]) -> list[GroupLoss]:
    """Each task's loss, with the value that the critic gives its prompt."""
    with generator.using(generator.reference):
        features = torch.stack([last_state(generator.model, each.prompt) for each in inputs])
    returns = torch.stack([g.shares @ ppo_return(g.scores, g.old_logp, g.ref_logp, g.beta) for g in batches])
    return [partial(ppo, value) for value in value_baseline(features, returns).tolist()]


def ppo(value: float, g: GroupBatch) -> Tensor:
    advantage = ppo_return(g.scores, g.old_logp, g.ref_logp, g.beta) - value
    return g.shares @ ppo_loss(g.logp, g.old_logp, advantage)
