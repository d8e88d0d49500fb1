"""JudgeFlow (arXiv 2601.07477): a judge finds the block most to blame for the failures, and a model edits that block.

The paper leaves three things open. Here the softmax over parents has the temperature 0.05, equal rank sums are split
at random, and a reply that names no block is dropped. Ours too: the judge sees a sample of the failures, with the
blocks in shuffled order, and the true blame is measured.
"""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from ..scoring import Scored, Scorer
from ..scoring.validation import Outcome
from ..stats import interval
from ..tasks import Task
from ..workflows.checks import CHECKS, QUESTIONS
from ..workflows.grammar import assemble
from ..workflows.prompts import Ask
from .blocks import blocks_of, steps_by_block, without
from .optimizer import Optimizer
from .search import TOP, Node, Search, rounds, selection_probabilities, worst_run

JUDGE = (
    "A workflow's blocks ran one after another and got a task wrong. They are listed in no particular order. "
    "Rank all the blocks, the one most to blame first. "
    "End with a line 'Ranking: ...' that holds only their numbers."
)
EXAMPLE = "Block 1, which ran first:\n    answer = custom()\nBlock 2, which ran second:\n    answer = review(answer)\n"
JUDGE_EXAMPLES = (
    (f"{EXAMPLE}Task: 6 * 7?\nExpected: 42\nBlock 1 gave: Answer: 42\nBlock 2 gave: Answer: 48", "Ranking: 2, 1"),
    (f"{EXAMPLE}Task: 9 + 8?\nExpected: 17\nBlock 1 gave: Answer: 15\nBlock 2 gave: Answer: 15", "Ranking: 1, 2"),
)
MOST_JUDGED = 24  # of one workflow's failures. Each costs a call with a long prompt
ORDINALS = {0: "first", 1: "second", 2: "third"}

Ranking = list[int]  # the places of the blocks, from 0, the one most to blame first


def search(scorer: Scorer, train: Sequence[Task], validation: Sequence[Task], folder: Path) -> Outcome:
    verdicts: dict[int, list[tuple[Scored, Ranking]]] = {}
    outcome = Search(scorer, train, validation).run(lambda pool: explore(pool, verdicts))
    cases = [case for step, judged in verdicts.items() for case in audit(scorer, judged, step)]
    blame = {"cases": cases, **agreement(cases), "calls": scorer.meter.needed["diagnosis"].calls}
    return replace(outcome, details=outcome.details | {"blame": blame})


def explore(pool: Search, verdicts: dict[int, list[tuple[Scored, Ranking]]]) -> None:
    pool.begin(first_workflow(pool))
    optimizer = Optimizer(pool)
    for _ in rounds(pool.scorer):
        parent = select(pool)
        if parent.step not in verdicts:
            sample = pool.rng.sample(parent.failures, min(MOST_JUDGED, len(parent.failures)))
            verdicts[parent.step] = judge(optimizer, sample)
        sums = rank_sums([ranking for _, ranking in verdicts[parent.step]], len(blocks_of(parent.workflow)))
        target = pool.rng.choice([place for place, total in enumerate(sums) if total == min(sums)])
        log = [failure for failure, ranking in verdicts[parent.step] if ranking[0] == target]
        optimizer.edit(parent, log or parent.failures, target, rank_sums=sums, block=target + 1)


def first_workflow(pool: Search) -> str:
    """With one block there is nothing to judge, so the template gets a second: one that checks its answer."""
    blocks = blocks_of(pool.template)
    offered = pool.grammar.expand("<check>" if pool.grammar.is_menu else "<sequence>")
    checking = [block for name in ("review", "test") for block in offered if f" {name}(" in block]
    return pool.template if len(blocks) > 1 else assemble([*blocks, (checking or offered)[0]])


def select(pool: Search) -> Node:
    """A parent among the best that have blocks to judge; a workflow of the user's may have none."""
    best = sorted((node for node in pool.nodes if blocks_of(node.workflow)), key=lambda node: -node.score)[:TOP]
    return pool.rng.choices(best, selection_probabilities([node.score for node in best], alpha=0.2, mix=0))[0]


def judge(optimizer: Optimizer, failures: Sequence[Scored]) -> list[tuple[Scored, Ranking]]:
    """A ranking for each failure of one workflow. With one block, or with random blame, no model is asked."""
    n = len(blocks_of(failures[0].workflow)) if failures else 0
    if n < 2 or optimizer.search.settings.blame == "random":
        return [(failure, optimizer.search.rng.sample(range(n), n)) for failure in failures]
    replies = optimizer.model.ask([optimizer.request(question(optimizer, failure), 0.0) for failure in failures])
    rankings = [
        [shown_order(optimizer, failure)[shown] for shown in read_ranking("" if reply.cut else reply.said, n)]
        for failure, reply in zip(failures, replies, strict=True)
    ]
    optimizer.model.meter.counts["the judge's ranking was unreadable"] += rankings.count([])
    return [(failure, ranking) for failure, ranking in zip(failures, rankings, strict=True) if ranking]


def shown_order(optimizer: Optimizer, failure: Scored) -> list[int]:
    """The places of the blocks, as the judge sees them. A judge that goes by position then blames at random."""
    n = len(blocks_of(failure.workflow))
    return Random(f"{optimizer.search.settings.seed} {failure.task.id} {failure.workflow}").sample(range(n), n)


def question(optimizer: Optimizer, failure: Scored) -> Ask:
    blocks, trace = blocks_of(failure.workflow), worst_run(failure)
    steps, listed, gave = steps_by_block(trace), "", []
    for number, place in enumerate(shown_order(optimizer, failure), start=1):
        listed += f"Block {number}, which ran {ORDINALS.get(place, f'as step {place + 1}')}:\n{blocks[place]}"
        drafts = [step.result for step in steps[place] if CHECKS.get(step.operator) not in QUESTIONS]
        idle = "checked the answer, and kept it." if steps[place] else "called no operator."
        gave.append(f"Block {number} gave: {optimizer.clip(drafts[-1])}" if drafts else f"Block {number} {idle}")
    if trace.error:
        gave.append(f"Error: {trace.error}")
    orders = itertools.permutations(map(str, range(1, len(blocks) + 1)))
    grammar = "start: " + " | ".join(json.dumps(f"Ranking: {', '.join(order)}") for order in orders)
    return Ask(listed + optimizer.failure(failure, "\n".join(gave)), JUDGE, JUDGE_EXAMPLES, grammar=grammar)


def read_ranking(reply: str, n: int) -> Ranking:
    """Blocks that the reply leaves out come last, in their own order. Empty if it names none."""
    text = re.sub(r"(?m)^\W*\d[.)] +(?=\W*block)", "", reply.lower().rpartition("ranking")[2])  # a numbered list
    named = [int(number) - 1 for number in re.findall(r"\b\d\b", text) if 1 <= int(number) <= n]
    return list(dict.fromkeys([*named, *range(n)])) if named else []


def rank_sums(rankings: Sequence[Ranking], n: int) -> list[int]:
    """Each block's sum of ranks. Rank 1 is the most to blame, so the smallest sum is the target."""
    return [sum(ranking.index(place) + 1 for ranking in rankings) for place in range(n)]


def true_blame(scorer: Scorer, failures: Sequence[Scored]) -> list[list[float]]:
    """For each failure and block, how far the score rises when the block is skipped. No budget pays for this."""
    jobs = [[(without(b, i), f.task) for i in range(len(b))] for f in failures for b in [blocks_of(f.workflow)]]
    with scorer.meter.counting("diagnosis"):
        reruns = iter(scorer.score(list(itertools.chain(*jobs)), len(failures[0].grades)) if failures else [])
    return [[next(reruns).score - failure.score for _ in row] for failure, row in zip(failures, jobs, strict=True)]


def audit(scorer: Scorer, judged: Sequence[tuple[Scored, Ranking]], step: int) -> list[dict[str, Any]]:
    judged = [(failure, ranking) for failure, ranking in judged if len(ranking) > 1]
    gains = true_blame(scorer, [failure for failure, _ in judged])
    return [
        {"step": step, "task_id": failure.task.id, "group": failure.task.group, "ranking": ranking, "gains": gain}
        for (failure, ranking), gain in zip(judged, gains, strict=True)
    ]


def culprit(gains: Sequence[float]) -> int | None:
    """The one block whose absence helps most, if there is one."""
    return gains.index(max(gains)) if max(gains) > 0 and gains.count(max(gains)) == 1 else None


def agreement(cases: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """How often the block ranked first is the culprit, over the n failures that have one."""
    clear = [case for case in cases if culprit(case["gains"]) is not None]
    if not clear:
        return {"n": 0, "agreement": None, "interval": None, "chance": None}
    hits = [float(case["ranking"][0] == culprit(case["gains"])) for case in clear]
    bounds = interval(hits, [case["group"] for case in clear])
    chance = fmean(1 / len(case["ranking"]) for case in clear)
    return {"n": len(clear), "agreement": fmean(hits), "interval": bounds, "chance": chance}
