"""Right and wrong answers to the exercises on the loop."""

from functools import cache, partial

import numpy as np


def remembering(key):
    def answer(jobs, score_of):
        known = {}
        for job in jobs:
            if key(job) not in known:
                known[key(job)] = score_of(*job)
        return [known[key(job)] for job in jobs]

    return answer


def cached(jobs, score_of):
    once = cache(score_of)
    return [once(*job) for job in jobs]


def loop(sample, score, make_dataset, train, validate, iterations, stop, flaw=""):
    samples, history = [], [] if flaw == "no start" else [validate()]
    for iteration in range(iterations) if flaw == "from 0" else range(1, iterations + 1):
        if flaw == "forgets once" and iteration == 2:
            samples.clear()
        samples.extend(score(sample(iteration)))
        dataset = make_dataset(samples)
        if not dataset:
            break
        if flaw != "never trains":
            train(dataset)
        history.append(validate())
        if flaw != "never stops" and stop(history[:-1] if flaw == "stops late" else history):
            break
    return history[-1] if flaw == "last score" else history


def while_loop(sample, score, make_dataset, train, validate, iterations, stop):
    samples, history = (), (validate(),)
    while len(history) <= iterations and not stop(history):
        samples += tuple(score(sample(len(history))))
        if not (dataset := make_dataset(samples)):
            return history
        train(dataset)
        history += (validate(),)
    return history


def algorithm_1(sample, score, make_dataset, train, validate, iterations, stop):
    history = [validate()]
    while len(history) <= iterations and not stop(history):
        preferences = make_dataset(score(sample(len(history))))
        train(preferences)
        history.append(validate())
    return history


FLAWS = "no start,from 0,forgets once,never trains,never stops,stops late,last score".split(",")
ANSWERS = {
    "should_stop": {
        "right": [
            lambda scores, patience: len(scores) - 1 - np.argmax(scores) >= patience,
            lambda scores, patience: len(scores) > patience and max(scores[-patience:]) <= max(scores[:-patience]),
        ],
        "wrong": [
            lambda scores, patience: len(scores) - 1 - np.argmax(scores) > patience,
            lambda scores, patience: len(scores) - 1 - np.argmax(scores) == patience,
            lambda scores, patience: np.argmax(scores[::-1]) >= patience,
            lambda scores, patience: len(scores) > patience and scores[-1] <= scores[-1 - patience],
        ],
    },
    "scoreflow_loop": {"right": [loop, while_loop, algorithm_1], "wrong": [partial(loop, flaw=flaw) for flaw in FLAWS]},
    "score_once": {
        "right": [remembering(tuple), cached, remembering(lambda job: (job[0], job[1].id))],
        "wrong": [
            remembering(lambda job: job[0]),
            remembering(lambda job: job[1]),
            lambda jobs, score_of: [score_of(*job) for job in jobs],
            lambda jobs, score_of: [score_of(*job) for job in dict.fromkeys(jobs)],
        ],
    },
}
