"""Right and wrong answers to the exercises of checkers/training.py."""

from functools import partial

import torch

from scoreflow_lite import score_dpo_loss


def each_loss(rewards, scores, pairs, pair_loss):
    won, lost = torch.tensor(pairs).T
    return pair_loss(rewards[won], rewards[lost], scores[won], scores[lost])


def pair_by_pair(rewards, scores, pairs, weights, pair_loss):
    total = 0
    for (won, lost), weight in zip(pairs, weights):
        total += weight * pair_loss(rewards[won], rewards[lost], scores[won], scores[lost])
    return total


def step_in_order(order, compute_loss, optimizer, schedule, result=torch.Tensor.item):
    loss = compute_loss()
    actions = {"zero": optimizer.zero_grad, "backward": loss.backward, "step": optimizer.step, "decay": schedule.step}
    for action in order.split():
        actions[action]()
    return result(loss)


def loop(sample, score, make_terms, train, validate, iterations, stop, flaw=""):
    samples, history = [], [] if flaw == "no start" else [validate()]
    for iteration in range(iterations) if flaw == "from 0" else range(1, iterations + 1):
        if flaw == "forgets once" and iteration == 2:
            samples.clear()
        samples.extend(score(sample(iteration)))
        terms = make_terms(samples)
        if not terms:
            break
        if flaw != "never trains":
            train(terms)
        history.append(validate())
        if flaw != "never stops" and stop(history[:-1] if flaw == "stops late" else history):
            break
    return history[-1] if flaw == "last score" else history


def while_loop(sample, score, make_terms, train, validate, iterations, stop):
    samples, history = (), (validate(),)
    while len(history) <= iterations and not stop(history):
        samples += tuple(score(sample(len(history))))
        if not (terms := make_terms(samples)):
            return history
        train(terms)
        history += (validate(),)
    return history


def algorithm_1(sample, score, make_terms, train, validate, iterations, stop):
    history = [validate()]
    while len(history) <= iterations and not stop(history):
        preferences = make_terms(score(sample(len(history))))
        train(preferences)
        history.append(validate())
    return history


FLAWS = "no start,from 0,forgets once,never trains,never stops,stops late,last score".split(",")
ANSWERS = {
    "task_loss": {
        "right": [pair_by_pair, lambda r, s, pairs, w, loss: (torch.tensor(w) * each_loss(r, s, pairs, loss)).sum()],
        "wrong": [
            lambda r, s, pairs, w, loss: each_loss(r, s, pairs, loss).mean(),
            lambda r, s, pairs, w, loss: (torch.tensor(w) * each_loss(r, s, pairs, loss)).mean(),
            lambda r, s, pairs, w, loss: pair_by_pair(r, s, pairs, w, loss) / sum(w),
            lambda r, s, pairs, w, loss: pair_by_pair(r, s, pairs, w, loss).detach(),
            lambda r, s, pairs, w, loss: pair_by_pair(r, s, pairs, w, score_dpo_loss),
            lambda r, s, pairs, w, loss: pair_by_pair(r, s, [pair[::-1] for pair in pairs], w, loss),
        ],
    },
    "train_step": {
        "right": [partial(step_in_order, order) for order in ("zero backward step decay", "backward step zero decay")],
        "wrong": [
            partial(step_in_order, "backward step decay"),
            partial(step_in_order, "backward zero step decay"),
            partial(step_in_order, "zero step decay"),
            partial(step_in_order, "zero backward decay step"),
            partial(step_in_order, "zero backward step"),
            partial(step_in_order, "zero backward step decay", result=torch.clone),
        ],
    },
    "scoreflow_loop": {"right": [loop, while_loop, algorithm_1], "wrong": [partial(loop, flaw=flaw) for flaw in FLAWS]},
}
