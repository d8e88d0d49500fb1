"""Right and wrong answers to the exercises on the loss."""

import math

import torch
from torch.nn.functional import cross_entropy, logsigmoid, softplus


def by_loop(logits, ids, counted, allowed):
    places = [t for t in range(len(ids)) if counted[t]]
    return sum(logits[t - 1, ids[t]] - logits[t - 1][allowed[t]].logsumexp(0) for t in places)


def by_cross_entropy(logits, ids, counted, allowed, forbidden=-1e9):
    each = cross_entropy(torch.where(allowed[1:], logits[:-1], forbidden), ids[1:], reduction="none")
    return -(each * counted[1:]).sum()


def masked_in_place(logits, ids, counted, allowed):
    logits[:-1][~allowed[1:]] = -torch.inf
    return by_loop(logits, ids, counted, allowed)


def log_of_zero(logits, ids, counted, allowed):
    log_probs = logits[:-1].masked_fill(~allowed[1:], -torch.inf).softmax(-1).log()
    return log_probs.gather(1, ids[1:, None])[counted[1:]].sum()


def margin(gaps, alpha, wins=lambda gap: gap > 0, finish=math.log):
    a, b = (sum(abs(gap) ** alpha for gap in gaps if wins(sign * gap)) for sign in (1, -1))
    return finish(a / b)


ANSWERS = {
    "best_margin": {
        "right": [margin, lambda gaps, alpha: -margin([-gap for gap in gaps], alpha)],
        "wrong": [
            lambda gaps, alpha: margin(gaps, alpha, wins=lambda gap: gap >= 0),
            lambda gaps, alpha: margin(gaps, alpha, finish=float),
            lambda gaps, alpha: margin(gaps, 1),
            lambda gaps, alpha: -margin(gaps, alpha),
        ],
    },
    "workflow_log_prob": {
        "right": [by_loop, by_cross_entropy],
        "wrong": [
            lambda logits, *rest: by_loop(logits.roll(-1, 0), *rest),
            lambda logits, ids, counted, allowed: by_loop(logits, ids, counted, allowed | True),
            lambda logits, ids, counted, allowed: by_cross_entropy(logits, ids, counted | True, allowed),
            lambda logits, ids, counted, allowed: by_loop(logits, ids, counted, allowed.roll(1, 0)),
            lambda logits, ids, counted, allowed: by_loop(logits, ids, counted, allowed) / counted.sum(),
            lambda *arguments: by_cross_entropy(*arguments, forbidden=0.0),
            lambda *arguments: -by_loop(*arguments),
            lambda *arguments: by_loop(*arguments).detach(),
            lambda *arguments: by_loop(*arguments).item(),
            masked_in_place,
            log_of_zero,
        ],
    },
    "score_dpo_loss": {
        "right": [
            lambda r_w, r_l, s_w, s_l: softplus((1 - s_l) * r_l - s_w * r_w),
            lambda r_w, r_l, s_w, s_l: -logsigmoid(s_w * r_w + s_l * r_l - r_l),
        ],
        "wrong": [
            lambda r_w, r_l, s_w, s_l: -logsigmoid(r_w - r_l),
            lambda r_w, r_l, s_w, s_l: -logsigmoid(s_w * r_w - s_l * r_l),
            lambda r_w, r_l, s_w, s_l: -logsigmoid(s_w * r_w - (1 - s_l) * r_l).mean(),
            lambda r_w, r_l, s_w, s_l: -logsigmoid(s_w * r_w - (1 - s_l) * r_l).detach(),
            lambda r_w, r_l, s_w, s_l: -logsigmoid(s_w * r_w - (1 - s_l) * r_l.detach()),
            lambda r_w, r_l, s_w, s_l: -logsigmoid(s_w * r_w - (1 - s_l) * r_l) * (s_w - s_l) ** 3,
            lambda r_w, r_l, s_w, s_l: -torch.sigmoid(s_w * r_w - (1 - s_l) * r_l).log(),
        ],
    },
}
