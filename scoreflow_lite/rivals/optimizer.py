"""The model that proposes workflows in a search, and what it is told.

A local model answers under a grammar that leaves out what has been tried. A model on a server writes freely.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..executors.calls import Request
from ..executors.local import LocalBackend
from ..pairs import canonical
from ..profiles import SERVER_REPLY_TOKENS
from ..scoring import Scored
from ..workflows.grammar import Grammar, on_offer
from ..workflows.operators import describe
from ..workflows.prompts import Ask, fenced
from ..workflows.quality import workflow_in
from .blocks import apply_edit, blocks_of, edit_forms, is_edit_at
from .search import RANDOM_TRIES, Node, Search, worst_run

ATTEMPTS = 4
FAILURES_SHOWN = 3
TEMPERATURE = 1.0
Reader = Callable[[str], str | None]  # from a reply to its workflow

ROLE = (
    "You improve a workflow: Python code that solves any task like those shown by calling operators. Each operator "
    "sees the task and returns text; the code can read the task in `problem`. Quote no task. The operators:\n"
)
WHOLE = "Reply with one sentence on your idea, then the whole `def workflow():` in a code block."
CODE = "Reply with its code only."
ONE_EDIT = (
    "Reply with one edit: 'Remove block N.', or else 'Replace block N:', 'Add before block N:' or 'Add after block N:' "
    "followed by the new block. A block is a sequence, a loop or a conditional that ends by setting `answer`."
)
# Every search shows its optimizer this case. Its operators are made up, so it teaches the form and favours no real one.
EXAMPLE_CASE = (
    "An example from elsewhere, where the operators are sketch() and polish(draft).\n"
    "This workflow scores 0.20:\nBlock 1:\n    answer = sketch()\n"
    "Task: Name a fruit.\nExpected: plum\nGot: Answer: plmu\nImprove it."
)
EXAMPLE_CODE = "def workflow():\n    answer = sketch()\n    answer = polish(answer)\n    return answer"
EXAMPLE_REPLIES = {
    WHOLE: f"A second step can catch a slip.\n{fenced(EXAMPLE_CODE)}",
    ONE_EDIT: "Add after block 1:\n    answer = polish(answer)\n",
    CODE: EXAMPLE_CODE,
}


class Optimizer:
    def __init__(self, search: Search) -> None:
        self.search, self.operators, self.grammar = search, search.scorer.operators, search.grammar
        self.model = search.scorer.open_optimizer()
        self.local = isinstance(self.model.backend, LocalBackend)
        self.proposals = 0
        # The checks are a closed menu, so that all methods share their calls.
        self.keeps_to_menu = self.local and self.grammar.is_menu and not search.settings.free_text

    def edit(self, parent: Node, failures: Sequence[Scored], target: int | None = None, **more: object) -> None:
        """Add a child that makes one change to `parent`: anywhere, or at the block `target`."""
        blocks = blocks_of(parent.workflow)
        places = range(len(blocks)) if target is None else [target]
        forms = edit_forms(blocks, places, self.grammar.most_blocks) or ["<workflow>"]

        def read(reply: str) -> str | None:
            workflow = workflow_in(reply) if "def workflow" in reply else apply_edit(blocks, reply)
            if not workflow or target is None:
                return workflow
            workflow = workflow if blocks_of(workflow) else canonical(workflow)  # without blank lines and comments
            return workflow if is_edit_at(blocks, target, workflow) else None

        edits = [reply for form in forms if blocks for reply in self.grammar.expand(form)]
        known = [reply for reply in edits if (workflow := read(reply)) and not self.search.is_new(workflow)]
        if self.keeps_to_menu and blocks and known == edits:
            return
        shown = self.search.rng.sample(list(failures), min(FAILURES_SHOWN, len(failures)))
        ask = self.prompt(parent, self.search.scorer.with_text(shown), target)
        self.propose(ask, forms, known, read, parent=parent, **more)

    def prompt(self, parent: Node, failures: Sequence[Scored], target: int | None = None) -> Ask:
        """The parent, the changes already tried on it with their scores, and some of its failures."""
        blocks, tried = blocks_of(parent.workflow), [node for node in self.search.nodes if node.parent == parent.step]
        whole = target is None and not (self.local and blocks)
        where = "to an operator, an instruction or the control flow" if target is None else f"at block {target + 1}"
        numbered = "".join(f"Block {number}:\n{block}" for number, block in enumerate(blocks, start=1)).rstrip()
        lines = [f"This workflow scores {parent.score:.2f}:", fenced(parent.workflow) if whole else numbered]
        lines += [f"Tried already, and scored {node.score:.2f}: {node.change}" for node in tried]
        text = "\n".join([*lines, *map(self.failure, failures), f"Make one change {where}."])
        return self.ask(text, WHOLE if whole else ONE_EDIT)

    def invent(self) -> None:
        """Add a workflow written after seeing every earlier one with its score."""
        archive = sorted(self.search.nodes, key=lambda node: node.score)
        lines = [f"This workflow scores {node.score:.2f}:\n{fenced(node.workflow)}" for node in archive]
        lines += [f"A task: {self.clip(task.problem)}" for task in self.search.train[:FAILURES_SHOWN]]
        text = "\n".join([*lines, "Write a new workflow, unlike these, that will score higher."])
        ask = self.ask(text, CODE if self.local else WHOLE)
        self.propose(ask, ["<workflow>"], [node.workflow for node in archive], workflow_in)

    def propose(self, ask: Ask, forms: list[str], known: list[str], read: Reader, **more: Any) -> None:
        """Add the first new and valid proposal. After `ATTEMPTS` failures, a random one keeps the search moving."""
        self.proposals += 1
        grammar = replace(self.grammar, rules={**self.grammar.rules, "reply": forms})
        for attempt, reply in enumerate(self.replies(ask, grammar, known)):
            if (workflow := read(reply)) and self.search.admits(workflow):
                if attempt >= ATTEMPTS:
                    self.model.meter.counts["a random proposal stood in for the optimizer's"] += 1
                self.search.add(workflow, author="optimizer" if attempt < ATTEMPTS else "random", **more)
                return

    def replies(self, ask: Ask, grammar: Grammar, known: list[str]) -> Iterator[str]:
        def request(attempt: int) -> Request:
            # The menu's instructions suit the operators' worked examples, so a small model tries those first.
            free = self.search.settings.free_text or len(self.operators) == 1 or attempt >= ATTEMPTS // 2
            lark = replace(grammar, free_text=free and not self.keeps_to_menu).lark("<reply>")
            if known:
                lark = lark.replace("start: TEXT", f"start: NEW\nNEW: TEXT & ~({' | '.join(map(json.dumps, known))})")
            return self.request(replace(ask, grammar=lark), TEMPERATURE, self.proposals, attempt)

        # A local batch takes hardly longer than one call; a server charges for each, so its retries wait.
        for attempts in [range(ATTEMPTS)] if self.local else [range(1), range(1, ATTEMPTS)]:
            yield from ("" if reply.cut else reply.said for reply in self.model.ask(list(map(request, attempts))))
        yield from (grammar.sample(self.search.rng, "<reply>") for _ in range(RANDOM_TRIES))

    def request(self, ask: Ask, temperature: float, *draw: int) -> Request:
        settings = self.search.settings
        tokens, grammar = (settings.workflow_tokens, ask.grammar) if self.local else (SERVER_REPLY_TOKENS, "")
        return Request(ask.messages(), tokens, temperature, (settings.seed, *draw), grammar=grammar)

    def ask(self, text: str, reply_with: str) -> Ask:
        system = f"{ROLE}{describe(on_offer(self.operators, self.grammar))}\n{reply_with}"
        return Ask(text, system, ((EXAMPLE_CASE, EXAMPLE_REPLIES[reply_with]),))

    def failure(self, scored: Scored, got: str = "") -> str:
        """A failed task as a model sees it. `got` replaces the output of its worst run."""
        trace = worst_run(scored)
        got = got or f"Got: {self.clip(trace.error or trace.output)}"
        return f"Task: {self.clip(scored.task.problem)}\nExpected: {self.clip(scored.task.answer)}\n{got}"

    def clip(self, text: str) -> str:
        """Keep both ends: a question or an answer usually comes last."""
        half = 160 if self.local else 1500
        return text if len(text) <= 2 * half else f"{text[:half]} ... {text[-half:]}"
