"""The checkers of lessons 09 and 10."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from random import Random

from ...rivals import aflow, judgeflow
from ...rivals.blocks import blocks_of, without
from ...rivals.search import TOP, Node, selection_probabilities
from .expecting import Answer, comparer

library_selection_probabilities = selection_probabilities
library_has_converged = aflow.has_converged


def check_selection_probabilities(answer: Answer) -> None:
    case = comparer(answer, selection_probabilities)
    case([0.5, 0.5], 0.4, 0.2, "Equal scores have equal chances, and the chances sum to 1.")
    case([0.8, 0.75], 0.4, 0.0, "This is the softmax alone. Multiply each score by 100 as well as by the sharpness.")
    case([0.9, 0.1, 0.5], 0.4, 1.0, "With mix = 1 the scores do not count: each of n candidates gets 1 / n.")
    case([0.8, 0.75, 0.7, 0.6], 0.4, 0.2, "The uniform part has the weight mix, and the softmax 1 - mix.")
    case([0.25, 0.3, 0.0], 0.2, 0.3, "Use the two constants that are given, and keep the candidates' order.")
    case([0.0], 0.4, 0.2, "A lone candidate is certain.")


def check_has_converged(answer: Answer) -> None:
    case = comparer(answer, aflow.has_converged)
    case([0.5, 0.4, 0.3, 0.1, 0.2, 0.1, 0.0, 0.2], "None of the last five entered the top three.")
    case([0.5, 0.4, 0.3, 0.1, 0.2, 0.35, 0.0, 0.2], "The best did not rise, but the mean of the top three did.")
    case([0.5, 0.4, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3], "A tie is not a rise.")
    case([0.1, 0.1, 0.1, 0.9, 0.0, 0.0, 0.0, 0.0], "The fifth score from the end is still recent.")
    case([0.1, 0.1, 0.1, 0.9, 0.0, 0.0, 0.0, 0.0, 0.0], "The sixth score from the end is no longer recent.")
    case([0.5, 0.5, 0.5, 0.1, 0.2, 0.3, 0.4, 0.3, 0.2], "Three workflows with one score are still three.")
    case([0.5, 0.4, 0.3, 0.1], "There must be three scores before the last five.")
    case([0.0] * 7, "With fewer than eight scores, go on.")
    rng = Random(0)  # sixteenths add up exactly, so no right answer fails by rounding
    for _ in range(60):
        scores = [rng.randrange(17) / 16 for _ in range(rng.randrange(6, 20))]
        case(scores, "Compare the top three of all scores with those of all but the last five.")


def library_aflow_loop(root: Node, rounds: Iterable, choose: Answer, expand: Answer, should_stop: Answer) -> list[Node]:
    """`aflow.explore` with its steps as arguments. A test holds that the two grow the same tree."""
    nodes = [root]
    for _ in rounds:
        best = sorted(nodes, key=lambda node: -node.score)[:TOP]
        candidates = best if root in best else [*best, root]
        if child := expand(candidates[choose([node.score for node in candidates])]):
            nodes.append(child)
        if should_stop([node.score for node in nodes]):
            break
    return nodes


def check_aflow_loop(answer: Answer) -> None:
    key = "Below are the scores of the root and of each child, `choose`'s answers, and the size at which to stop."
    case = comparer(partial(recorded_search, answer), partial(recorded_search, library_aflow_loop), key)
    case([0.25], [], None, "With no rounds, the tree is the root alone.")
    case([0.25, 0.5, 0.125], [0, 0], None, "The candidates come best first, and the root is among them only once.")
    case([0.25, 0.5, 0.125, 0.75], [0, 1, 2], None, "`choose` gives a place among the candidates, not in the tree.")
    case([0.125, 0.5, 0.75, 0.25, 0.625, 0.0, 1.0], [0, 0, 0, 3, 2, 3], None, "Offer the best three, then the root.")
    case([0.5, 0.5, 0.5, 0.5, 0.0], [0, 1, 1, 2], None, "Of equal scores, the earlier node comes first.")
    case([0.25, None, 0.5], [0, 0], None, "A round without a child adds no node, and the search goes on.")
    case([0.5, 0.25, 0.75, 1.0], [0, 0, 0], 3, "Give `should_stop` all scores so far, oldest first, and obey it.")


def recorded_search(loop: Answer, scores: list[float | None], choices: list[int], stop_at: int | None) -> dict:
    """What a loop does with steps that only follow a script. It is told to stop once it has `stop_at` nodes."""
    nodes = [None if score is None else Node(step, "", score, None, "", ()) for step, score in enumerate(scores)]
    offered: list[list[float]] = []
    parents: list[int] = []

    def choose(candidates: Sequence[float]) -> int:
        assert len(offered) < len(choices), "Call `choose` once for each item of `rounds`."
        assert not any(isinstance(each, Node) for each in candidates), "Give `choose` the scores, not the nodes."
        offered.append([float(each) for each in candidates])
        return min(choices[len(offered) - 1], len(offered[-1]) - 1)

    def expand(parent: Node) -> Node | None:
        assert len(parents) < len(choices), "Call `expand` once for each item of `rounds`: each call costs budget."
        assert isinstance(parent, Node), f"Give `expand` the parent's node, not {parent!r}."
        parents.append(parent.step)
        return nodes[len(parents)]

    def should_stop(so_far: Sequence[float]) -> bool:
        return stop_at is not None and list(so_far) == list(scores[:stop_at])

    tree = loop(nodes[0], iter(range(len(choices))), choose, expand, should_stop)
    assert isinstance(tree, list | tuple), f"Return the list of all nodes, not {tree!r}."
    returned = [getattr(node, "step", node) for node in tree]
    return {"scores given to `choose`": offered, "parents": parents, "nodes returned": returned}


def library_target_block(rankings: Sequence[list[int]]) -> int:
    """The lesson numbers blocks from 1, and the search from 0."""
    sums = judgeflow.rank_sums([[number - 1 for number in ranking] for ranking in rankings], len(rankings[0]))
    return sums.index(min(sums)) + 1


def check_target_block(answer: Answer) -> None:
    case = comparer(answer, library_target_block)
    case([[2, 1], [2, 1], [1, 2]], "A ranking starts with the block most to blame. Blocks count from 1.")
    case([[3, 1, 2]], "A ranking lists blocks; it does not list each block's rank.")
    case([[1, 2, 3], [1, 2, 3], [3, 2, 1], [3, 2, 1], [2, 3, 1]], "Sum the ranks; do not count first places.")
    case([[3, 1, 2], [3, 2, 1], [1, 2, 3], [3, 1, 2]], "Sum the ranks; do not count last places.")
    case([[1, 2], [2, 1]], "On a tie, take the lower number.")
    case([[3, 2, 1], [2, 3, 1]], "On a tie, take the lower number.")
    case([[1]], "A lone block is the target.")


def library_skip_gains(blocks: Sequence[str], score: Callable[[list[str]], float]) -> list[float]:
    whole = score(list(blocks))
    return [score(blocks_of(without(blocks, place))) - whole for place in range(len(blocks))]


def check_skip_gains(answer: Answer) -> None:
    empty, first, second, third = (f"    answer = {call}\n" for call in ('""', "a()", "b(answer)", "c(answer)"))
    worth = {empty: 0.0, first: 0.5, second: -0.25, third: 0.125}

    def score(blocks: Sequence[str]) -> float:
        assert all(block in worth for block in blocks), f"`score` takes a list of blocks, and got {blocks!r}."
        assert blocks and blocks[0] in (empty, first), f"In the first block's place, put {empty!r}."
        assert empty not in blocks[1:], "Just leave a later block out, so that the answer before it is handed on."
        assert list(blocks) == sorted(blocks, key=list(worth).index), "Keep the blocks in their order."
        return sum(worth[block] for block in blocks) + 0.25

    case = comparer(lambda blocks: answer(blocks, score), lambda blocks: library_skip_gains(blocks, score))
    case([first, second, third], "A gain is the score without that one block, less the score with all of them.")
    case([first, third, third], "Skip by place, since two blocks may have the same text.")
    case([first], "A lone block can be skipped too.")


def library_culprit(gains: Sequence[float]) -> int | None:
    place = judgeflow.culprit(gains)
    return None if place is None else place + 1


def check_culprit(answer: Answer) -> None:
    case = comparer(answer, library_culprit)
    case([0.0, 1.0], "Skipping block 2 helps most.")
    case([0.6, -0.3, 0.3], "Blocks count from 1.")
    case([0.25, 0.25, 0.5], "Only a tie for the largest gain leaves no culprit.")
    case([-1.0, 0.25], "A block whose absence hurts was useful, so the sign counts.")
    case([0.0, -0.5], "No skip helps, so there is no culprit.")
    case([-0.25, -0.5], "No skip helps, so there is no culprit.")
    case([0.5, 0.0, 0.5], "Two skips help equally, so no single block is the culprit.")
