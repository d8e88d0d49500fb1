"""Right and wrong answers to the exercises on pairs."""

from functools import partial
from itertools import combinations, permutations
from statistics import fmean

import numpy as np


def pairs_by_combinations(scores, tie=1e-9):
    unequal = [(i, j) for i, j in combinations(range(len(scores)), 2) if abs(scores[i] - scores[j]) > tie]
    return [(i, j) if scores[i] > scores[j] else (j, i) for i, j in reversed(unequal)]


def pairs_where(wins):
    return lambda scores: [(w, lo) for w, lo in permutations(range(len(scores)), 2) if wins(scores[w], scores[lo])]


def dataset(samples, alpha, make_pairs, flaw="", backwards=False):
    entries = []
    for task_id in sorted({sample.task_id for sample in samples}, reverse=backwards):
        own = [sample for sample in samples if sample.task_id == task_id]
        workflows = sorted({sample.workflow for sample in own}, reverse=backwards)
        drawn = [[sample.score for sample in own if sample.workflow == workflow] for workflow in workflows]
        scores = [each[0] if flaw == "first copy" else fmean(each) for each in drawn]
        copies = [1 if flaw == "no copies" else len(each) for each in drawn]
        pairs, power = make_pairs(scores), 3 if flaw == "always cubed" else alpha
        weights = [copies[w] * copies[lo] * (scores[w] - scores[lo]) ** power for w, lo in pairs]
        if pairs or flaw == "keeps ties":
            entries.append(dict(task_id=task_id, workflows=workflows, scores=scores, pairs=pairs, weights=weights))
    total = sum(sum(entry["weights"]) for entry in entries)
    for entry in entries:
        weights = np.array(entry["weights"]) / (sum(entry["weights"]) if flaw == "total by task" else total)
        entry["weights"] = list(weights) if flaw == "NumPy's floats" else weights.tolist()
    return entries


FLAWS = "first copy,no copies,always cubed,keeps ties,total by task,NumPy's floats".split(",")
ANSWERS = {
    "make_pairs": {
        "right": [pairs_by_combinations, lambda scores: np.argwhere(np.subtract.outer(scores, scores) > 1e-9).tolist()],
        "wrong": [
            pairs_where(lambda s_w, s_l: s_w >= s_l),
            pairs_where(lambda s_w, s_l: s_w > s_l),
            pairs_where(lambda s_w, s_l: s_l > s_w + 1e-9),
            lambda scores: pairs_by_combinations(scores, tie=0.01),
            lambda scores: pairs_by_combinations(sorted(scores, reverse=True)),
            lambda scores: [(w, lo) for w, lo in pairs_by_combinations(scores) if scores[w] == max(scores)],
            lambda scores: [(scores.index(x), scores.index(y)) for x in scores for y in scores if x > y + 1e-9],
        ],
    },
    "pair_dataset": {
        "right": [dataset, partial(dataset, backwards=True)],
        "wrong": [partial(dataset, flaw=flaw) for flaw in FLAWS],
    },
}
