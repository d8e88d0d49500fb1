"""Right and wrong answers to the exercises on workflows, operators and sampling."""
# ruff: noqa: F821  (the sandbox gives a workflow its operators)

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate

import numpy as np
import torch

from scoreflow_lite.workflows.prompts import Ask

ADVICE = "Reason it out."


def failed(text):
    return re.match("Error", text) is not None


def with_a_helper_and_a_constant():
    return custom(ADVICE) if failed(text := programmer()) else text


def with_a_default_argument(advice=ADVICE):
    text = programmer(analysis="")
    if text[:5] != "Error":
        return text
    return custom(instruction=advice)


def error_anywhere():
    text = programmer()
    return custom(ADVICE) if "Error" in text else text


def starts_with_answer():
    text = programmer()
    return text if text.startswith("Answer") else custom(ADVICE)


def answer_anywhere():
    text = programmer()
    return text if "Answer" in text else custom(ADVICE)


def programs_twice():
    return custom(ADVICE) if failed(programmer()) else programmer()


def drops_the_fallback():
    text = programmer()
    if failed(text):
        custom(ADVICE)
    return text


def gives_no_text():
    text = programmer()
    return custom(None) if failed(text) else text


def returns_early():
    drafts = [programmer(), custom(ADVICE)]
    if agree(drafts[1], drafts[0]):
        return drafts[1]
    return best([*drafts, custom(ADVICE)])


def in_one_expression():
    first, second = programmer(), custom(instruction=ADVICE)
    return first if agree(first=first, second=second) else best((first, second, custom(ADVICE)))


def always_draws_three():
    return best([programmer(), custom(ADVICE), custom(ADVICE)])


def compares_the_texts():
    first, second = programmer(), custom(ADVICE)
    return first if first == second else best([first, second, custom(ADVICE)])


def trusts_the_third():
    first, second = programmer(), custom(ADVICE)
    return first if agree(first, second) else custom(ADVICE)


def forgets_a_draft():
    first, second = programmer(), custom(ADVICE)
    return first if agree(first, second) else best([first, custom(ADVICE)])


def agrees_with_itself():
    first, second = programmer(), custom(ADVICE)
    return first if agree(first, first) else best([first, second, custom(ADVICE)])


def stated(answers):
    return [answer for answer in answers if answer is not None]


def first_to_reach_the_top(answers):
    votes = stated(answers)
    return votes[max(range(len(votes)), key=lambda i: votes[: i + 1].count(votes[i]))] if votes else None


def planner(first, second, returned=lambda plan, reply: reply, request="Make a plan.", docstring="plans"):
    def plan_then_solve(task):
        plan = yield first(f"{task.problem} {request}")
        return returned(plan, (yield second(task.problem, plan)))

    plan_then_solve.__doc__ = docstring
    return plan_then_solve


def nucleus_by(keeps, rescale=True):
    """`keeps` gets the running totals before and after a token, and top_p."""

    def nucleus(probabilities, top_p):
        p = np.array(probabilities)
        order = np.argsort(-p)
        totals = p[order].cumsum()
        p[order[~keeps(totals - p[order], totals, top_p)]] = 0
        return (p / (p.sum() or 1) if rescale else p).tolist()

    return nucleus


def nucleus_by_threshold(probabilities, top_p):
    least = max(p for p in probabilities if sum(q for q in probabilities if q >= p) >= top_p)
    kept = [p * (p >= least) for p in probabilities]
    return [p / sum(kept) for p in kept]


def by_weights(logits, allowed, temperature, stable=True):
    weights = ((logits - logits[allowed].max() * stable) / temperature).exp().where(allowed, 0)
    return weights / weights.sum()


def in_place(logits, allowed, temperature):
    logits[~allowed] = -math.inf
    return (logits / temperature).softmax(-1)


ANSWERS = {
    "best_fixed_score": {
        "right": [lambda s: np.mean(s, 0).max(), lambda s: max(map(sum, zip(*s))) / len(s)],
        "wrong": [
            lambda s: np.mean(s, 0)[1],
            lambda s: np.mean(s, 0)[-1],
            lambda s: np.mean(s, 1).max(),
            lambda s: np.max(s, 1).mean(),
            lambda s: np.mean(s, 0)[np.max(s, 0).argmax()],
        ],
    },
    "best_per_task_score": {
        "right": [lambda s: np.max(s, 1).mean(), lambda s: sum(sorted(row)[-1] for row in s) / len(s)],
        "wrong": [lambda s: np.max(s, 0).mean(), lambda s: np.mean(s, 0).max(), lambda s: np.sum(s, 1).mean()],
    },
    "program_or_reason": {
        "right": [with_a_helper_and_a_constant, with_a_default_argument],
        "wrong": [
            error_anywhere,
            starts_with_answer,
            answer_anywhere,
            programs_twice,
            drops_the_fallback,
            gives_no_text,
        ],
    },
    "second_opinion": {
        "right": [returns_early, in_one_expression],
        "wrong": [always_draws_three, compares_the_texts, trusts_the_third, forgets_a_draft, agrees_with_itself],
    },
    "majority_vote": {
        "right": [
            lambda a: Counter(stated(a)).most_common(1)[0][0] if stated(a) else None,
            lambda a: min(set(stated(a)), key=lambda x: (-a.count(x), a.index(x)), default=None),
        ],
        "wrong": [
            lambda a: max(a, key=a.count, default=None),
            lambda a: max(stated(a), default=None),
            lambda a: max(stated(a), key=lambda x: (a.count(x), x), default=None),
            lambda a: max(sorted(stated(a)), key=a.count, default=None),
            lambda a: max(reversed(stated(a)), key=a.count, default=None),
            lambda a: next((x for x in stated(a) if 2 * a.count(x) > len(stated(a))), next(iter(stated(a)), None)),
            lambda a: max(stated(a), key=a.count),
            first_to_reach_the_top,
        ],
    },
    "plan_then_solve": {
        "right": [planner(str, "{}\n{}".format), planner(Ask, lambda problem, plan: Ask(problem, system=plan))],
        "wrong": [
            planner(str, "{}\n{}".format, request=""),
            planner(str, "{}\n{}".format, request="Solve it. Think step by step."),
            planner(str, "{}\n{}".format, docstring=None),
            planner(str, lambda problem, plan: plan),
            planner(str, lambda problem, plan: problem),
            planner(str, "{}\n{}".format, returned=lambda plan, reply: plan + reply),
        ],
    },
    "draw_token": {
        "right": [lambda p, u: bisect_left(list(accumulate(p)), u), lambda p, u: (np.cumsum(p) < u).sum()],
        "wrong": [
            lambda p, u: bisect_right(list(accumulate(p)), u),
            lambda p, u: int(np.argmax(p)),
            lambda p, u: int(np.argmax(np.array(p) >= u)),
            lambda p, u: bisect_left(list(accumulate(filter(None, p))), u),
        ],
    },
    "nucleus": {
        "right": [nucleus_by(lambda before, after, top_p: before < top_p), nucleus_by_threshold],
        "wrong": [
            nucleus_by(lambda before, after, top_p: before <= top_p),
            nucleus_by(lambda before, after, top_p: after <= top_p),
            nucleus_by(lambda before, after, top_p: before < top_p, rescale=False),
            lambda p, top_p: nucleus_by_threshold(sorted(p, reverse=True), top_p),
        ],
    },
    "masked_softmax": {
        "right": [by_weights, lambda z, m, t: torch.softmax(z / t + m.float().log(), 0)],
        "wrong": [
            lambda z, m, t: (z * m / t).softmax(-1),
            lambda z, m, t: (z / t).softmax(-1) * m,
            lambda z, m, t: (z.masked_fill(~m, -math.inf) * t).softmax(-1),
            lambda z, m, t: by_weights(z, m, t, stable=False),
            lambda z, m, t: (w := ((z - z[m].max()) / t).exp() * m) / w.sum(),  # inf × 0
            lambda z, m, t: (w := (z / t).softmax(-1) * m) / w.sum(),  # 0 / 0
            in_place,
        ],
    },
}
