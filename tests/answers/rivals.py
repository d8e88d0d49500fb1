"""Right and wrong answers to the exercises of lessons 09 and 10."""

import heapq
import math
from collections import Counter
from functools import partial
from statistics import mean

import numpy as np

EMPTY = '    answer = ""\n'


def chances(scores, alpha, mix, scale=100):
    weights = [math.exp(alpha * scale * score) for score in scores]
    return [mix / len(scores) + (1 - mix) * weight / sum(weights) for weight in weights]


def chances_with_numpy(scores, alpha=0.4, mix=0.2):
    weights = np.exp(100 * alpha * (np.array(scores) - max(scores)))
    return list(mix / len(scores) + (1 - mix) * weights / weights.sum())


def converged(scores, top=3, patience=5, fewest=8):
    def best(some):
        return sum(heapq.nlargest(top, some))

    return len(scores) >= fewest and best(scores) <= best(scores[:-patience])


def loop(root, rounds, choose, expand, should_stop, top=3, with_root=True, in_tree=False, keep=lambda *_: True):
    nodes = [root]
    for _ in rounds:
        candidates = heapq.nlargest(top, nodes, key=lambda node: node.score)
        candidates += [root] * (with_root == "always" or (with_root and root not in candidates))
        parent = (nodes if in_tree else candidates)[choose(tuple(node.score for node in candidates))]
        child = expand(parent)
        if child is not None and keep(parent, child):
            nodes.append(child)
        if should_stop([node.score for node in nodes]):
            break
    return nodes


def loop_that_asks_first(root, rounds, choose, expand, should_stop):
    nodes, scores = [root], [root.score]
    for _ in rounds:
        if should_stop(scores):
            return nodes
        places = list(dict.fromkeys([*np.argsort(-np.array(scores), kind="stable")[:3], 0]))
        if child := expand(nodes[places[choose(np.array(scores)[places])]]):
            nodes, scores = [*nodes, child], [*scores, child.score]
    return nodes


def sums(rankings):
    return np.argsort(rankings).sum(0)


def gains(blocks, score):
    skipped = [[EMPTY, *blocks[1:]]] + [blocks[:place] + blocks[place + 1 :] for place in range(1, len(blocks))]
    return np.array([score(each) for each in skipped]) - score(blocks)


def gains_by_deleting(blocks, score, by_text=False):
    found = []
    for place, block in enumerate(blocks):
        rest = [each for i, each in enumerate(blocks) if (each != block if by_text else i != place)]
        found.append(score(rest if place else [EMPTY] + rest) - score(blocks))
    return found


def sole_best(gains):
    best = [number for number, gain in enumerate(gains, 1) if gain == max(gains) and gain > 0]
    return best[0] if len(best) == 1 else None


ANSWERS = {
    "selection_probabilities": {
        "right": [chances, chances_with_numpy],
        "wrong": [
            partial(chances, scale=1),
            lambda scores, alpha, mix: chances(scores, alpha, 1 - mix),
            lambda scores, alpha, mix: chances(scores, alpha, 0),
            lambda scores, alpha, mix: chances(scores, 0.4, mix),
            lambda scores, alpha, mix: chances(sorted(scores, reverse=True), alpha, mix),
        ],
    },
    "has_converged": {
        "right": [converged, lambda s: len(s) > 7 and np.max(s[-5:]) <= np.sort(s[:-5])[-3]],
        "wrong": [
            *(partial(converged, top=top) for top in (1, 2, 4)),
            *(partial(converged, patience=patience) for patience in (1, 4, 6)),
            *(partial(converged, fewest=fewest) for fewest in (6, 7, 9)),
            lambda s: len(s) >= 8 and max(s[-5:]) < sorted(s[:-5])[-3],
            lambda s: len(s) >= 8 and max(s[-5:]) <= min(s[:-5]),
            lambda s: len(s) >= 8 and max(s[-5:]) <= min(s[:3]),
            lambda s: len(s) >= 8 and mean(sorted(s[-5:])[-3:]) <= mean(sorted(s[:-5])[-3:]),
            lambda s: converged(s[-8:]),
        ],
    },
    "aflow_loop": {
        "right": [loop, loop_that_asks_first],
        "wrong": [
            partial(loop, top=4),
            partial(loop, with_root=False),
            partial(loop, with_root="always"),
            partial(loop, in_tree=True),
            partial(loop, keep=lambda parent, child: child.score > parent.score),
            lambda root, rounds, choose, expand, stop: loop(root, rounds, lambda scores: 0, expand, stop),
            lambda root, rounds, choose, expand, stop: loop(root, rounds, choose, expand, lambda scores: False),
            lambda root, rounds, choose, expand, stop: loop(root, range(20), choose, expand, stop),
            lambda *steps: sorted(loop(*steps), key=lambda node: -node.score),
        ],
    },
    "target_block": {
        "right": [
            lambda rankings: sums(rankings).argmin() + 1,
            lambda rankings: min(sorted(rankings[0]), key=lambda block: mean(r.index(block) for r in rankings)),
        ],
        "wrong": [
            lambda rankings: Counter(ranking[0] for ranking in rankings).most_common(1)[0][0],
            lambda rankings: sums(rankings).argmin(),
            lambda rankings: sums(rankings).argmax() + 1,
            lambda rankings: np.sum(rankings, axis=0).argmin() + 1,
            lambda rankings: min(rankings[0], key=lambda block: sum(r.index(block) for r in rankings)),
            lambda rankings: min(sorted(rankings[0]), key=lambda block: sum(r[-1] == block for r in rankings)),
        ],
    },
    "skip_gains": {
        "right": [lambda blocks, score: gains(blocks, score).tolist(), gains_by_deleting],
        "wrong": [
            partial(gains_by_deleting, by_text=True),
            lambda blocks, score: -gains(blocks, score),
            lambda blocks, score: gains(blocks, score) + score(blocks),
            lambda blocks, score: [score(blocks[:i] + blocks[i + 1 :]) - score(blocks) for i in range(len(blocks))],
            lambda blocks, score: [score(blocks[:i] or [EMPTY]) - score(blocks) for i in range(len(blocks))],
            lambda b, score: [score([*b[:i], EMPTY, *b[i + 1 :]]) - score(b) for i in range(len(b))],
        ],
    },
    "culprit": {
        "right": [sole_best, lambda g: np.argmax(g) + 1 if max(g) > max(0, sorted(g)[-2]) else None],
        "wrong": [
            lambda g: g.index(max(g)) + 1 if max(g) > 0 else None,
            lambda g: g.index(max(g)) + 1 if max(g) >= 0 and g.count(max(g)) == 1 else None,
            lambda g: g.index(max(g)) + 1 if max(g) != 0 and g.count(max(g)) == 1 else None,
            lambda g: sole_best(g) and sole_best(g) - 1,
            lambda g: sole_best(g) if len(set(g)) == len(g) else None,
            lambda g: sole_best([abs(gain) for gain in g]) if max(g) > 0 else None,
        ],
    },
}
