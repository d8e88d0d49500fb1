"""Right and wrong answers to the exercises of lessons 08, 11 and 12."""

import math
from functools import partial
from statistics import fmean, pstdev, stdev

import numpy as np
import torch
from scipy import stats
from sklearn.linear_model import Ridge

from scoreflow_lite.course import find_answer
from scoreflow_lite.workflows.operators import custom


def lead(ours, theirs, spread=stdev, t=None):
    leads = [a - b for a, b in zip(ours, theirs)]
    margin = (t or stats.t.ppf(0.975, len(leads) - 1)) * spread(leads) / math.sqrt(len(leads))
    return fmean(leads), fmean(leads) - margin, fmean(leads) + margin


def lead_in_numpy(ours, theirs):
    leads = np.subtract(ours, theirs)
    return tuple(leads.mean() + np.array([0, -1, 1]) * stats.sem(leads) * stats.t(len(leads) - 1).isf(0.025))


def unpaired(ours, theirs):
    return lead(ours, theirs, spread=lambda _: math.hypot(stdev(ours), stdev(theirs)))


def clipped(logp, old_logp, advantage, clip=0.2):
    ratio = torch.exp(logp - old_logp)
    return torch.max(-advantage * ratio, -advantage * torch.clip(ratio, 1 - clip, 1 + clip))


def clipped_by_sign(logp, old_logp, advantage):
    ratio = logp.exp() / old_logp.exp()
    return -advantage * torch.where(advantage > 0, ratio.clamp(max=1.2), ratio.clamp(min=0.8))


def close(task, output, tolerance=0.01):
    try:
        return int(
            math.isclose(float(find_answer(task, output).replace(",", "")), float(task.answer), rel_tol=tolerance)
        )
    except (AttributeError, ValueError):
        return 0


def graded_by(test):
    def grader(task, output):
        try:
            value = float(str(find_answer(task, output)).replace(",", ""))
        except ValueError:
            return False
        return test(value, float(task.answer))

    return grader


def unguarded(task, output):
    return abs(float(find_answer(task, output).replace(",", "")) - float(task.answer)) <= abs(float(task.answer)) / 100


def grpo(g, weighted=True, scaled=True, floor=1e-4, sign=1, clip=0.2):
    shares = g.shares if weighted else torch.ones_like(g.scores) / len(g.scores)
    mean = (shares * g.scores).sum()
    spread = (shares * (g.scores - mean).square()).sum().sqrt()
    advantage = (g.scores - mean) / (spread + floor if scaled else 1)
    u = sign * (g.ref_logp - g.logp)
    return (shares * (clipped(g.logp, g.old_logp, advantage, clip) + g.beta * (torch.expm1(u) - u))).sum()


def grpo_over_every_copy(g):
    copies = g.copies.long()
    logp, old, reference, s = (x.repeat_interleave(copies) for x in (g.logp, g.old_logp, g.ref_logp, g.scores))
    kl = (reference - logp).exp() - (reference - logp) - 1
    return (clipped(logp, old, (s - s.mean()) / (s.std(correction=0) + 1e-4)) + g.beta * kl).mean()


def looking_up(fits=lambda word, problem: word in problem.lower(), last="Give only the answer.", finish=str):
    def operator(task, handbook):
        notes = "".join(f"{entry}\n" for word, entry in handbook.items() if fits(word, task.problem))
        return finish((yield from custom(task, notes + last)))

    return operator


def hands_on_the_generator(task, handbook):
    entries = [handbook[word] for word in handbook if word in task.problem.casefold()]
    return custom(task, "\n".join([*entries, "Give only the answer."]))


def forgets_from(task, handbook):
    return (yield hands_on_the_generator(task, handbook))


def route(x, y, new, ridge=1.0, centre=True, pick=torch.argmax):
    means = y.mean(0) * centre
    weights = torch.linalg.inv(x.T @ x + ridge * torch.eye(x.shape[1])) @ x.T @ (y - means)
    return [int(pick(row)) for row in new @ weights + means]


def route_by_sklearn(x, y, new):
    means = y.mean(0).numpy()
    return (Ridge(fit_intercept=False).fit(x, y.numpy() - means).predict(new) + means).argmax(1).tolist()


ANSWERS = {
    "route": {
        "right": [route, route_by_sklearn],
        "wrong": [partial(route, ridge=1e-4), partial(route, centre=False), partial(route, pick=torch.argmin)],
    },
    "lead_over_seeds": {
        "right": [lead, lead_in_numpy],
        "wrong": [
            unpaired,
            lambda a, b: lead(a, b, t=1.96),
            lambda a, b: lead(a, b, spread=pstdev),
            lambda a, b: lead(b, a),
        ],
    },
    "clipped_loss": {
        "right": [clipped, clipped_by_sign],
        "wrong": [
            lambda logp, old, a: -(logp - old).exp() * a,
            lambda logp, old, a: -(logp - old).exp().clamp(0.8, 1.2) * a,
            lambda logp, old, a: clipped(logp, old, a).detach(),
            lambda logp, old, a: clipped(logp, old, a).mean(),
            lambda logp, old, a: -clipped(logp, old, a),
        ],
    },
    "grpo_loss": {
        "right": [grpo, grpo_over_every_copy],
        "wrong": [
            lambda g: grpo(g, weighted=False),
            lambda g: grpo(g, scaled=False),
            lambda g: grpo(g, floor=0),
            lambda g: grpo(g, sign=-1),
            lambda g: grpo(g, sign=0),
            lambda g: grpo(g, clip=10),
            lambda g: grpo(g).detach(),
        ],
    },
    "close_enough": {
        "right": [close, graded_by(lambda value, right: float(np.isclose(value, right, rtol=0.01)))],
        "wrong": [
            unguarded,
            graded_by(lambda value, right: abs(value - right) <= 0.01),
            graded_by(lambda value, right: value - right <= 0.01 * abs(right)),
            graded_by(lambda value, right: abs(value - right) <= 0.01 * right),
            graded_by(lambda value, right: abs(value / right - 1) <= 0.01),
        ],
    },
    "answer_from": {
        "right": [looking_up(), hands_on_the_generator],
        "wrong": [
            looking_up(fits=lambda word, problem: True),
            looking_up(fits=lambda word, problem: word in problem),
            looking_up(last=""),
            looking_up(finish=lambda reply: None),
            forgets_from,
        ],
    },
}
