"""Right and wrong answers to the exercises of lessons 11 and 12."""

import math
from statistics import fmean, pstdev, stdev

import numpy as np
import torch
from scipy import stats

from scoreflow_lite.course import find_answer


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


def margin_of(p):
    return p.logp_w - p.logp_l - (p.ref_logp_w - p.ref_logp_l)


ANSWERS = {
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
    "tasks_to_tell": {
        "right": [
            lambda d, margin: math.ceil((1.96 * stdev(d) / margin) ** 2),
            lambda d, margin: int(np.ceil(1.96**2 * np.var(d, ddof=1) / margin**2)),
        ],
        "wrong": [
            lambda d, margin: round((1.96 * stdev(d) / margin) ** 2),
            lambda d, margin: math.ceil((1.96 * pstdev(d) / margin) ** 2),
            lambda d, margin: math.ceil(1.96 * stdev(d) / margin),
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
    "ipo_loss": {
        "right": [
            lambda p: (margin_of(p) - 0.5 / p.beta).square(),
            lambda p: ((p.r_w - p.r_l - 0.5) / p.beta) ** 2,
        ],
        "wrong": [
            lambda p: (p.r_w - p.r_l - 0.5 / p.beta) ** 2,
            lambda p: (p.logp_w - p.logp_l - 0.5 / p.beta) ** 2,
            lambda p: (margin_of(p) - 5) ** 2,
            lambda p: ((margin_of(p) - 0.5 / p.beta) ** 2).mean(),
            lambda p: (p.logp_w - p.logp_l.detach() - (p.ref_logp_w - p.ref_logp_l) - 0.5 / p.beta) ** 2,
        ],
    },
}
