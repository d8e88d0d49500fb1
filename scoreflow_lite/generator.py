"""The generator: a 4-bit chat model with a LoRA adapter, which writes a workflow for a task, token by token.

Departure: a small model samples under a grammar, which masks the tokens that would break the workflow's form.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import torch

from .models import adapters, passes
from .models.adapter_file import Language
from .models.adapters import Weights
from .models.decoding import Job, decode
from .models.masks import Mask, Menu, choices, menu_of
from .pairs import canonical
from .progress import progress
from .settings import Settings
from .tasks import Task
from .workflows.grammar import Grammar, grammar_of, on_offer
from .workflows.operators import Operator, describe
from .workflows.quality import faults, workflow_in

LONGEST_MENU = 200_000  # past this, listing the grammar's workflows takes too long
INSTRUCTION = """Operators:
{operators}
Template:
{template}
Change the template to suit the task's difficulty. Put nothing from the task in it. Reply with code only."""


def system_prompt(operators: Mapping[str, Operator], grammar: Grammar) -> str:
    return INSTRUCTION.format(operators=describe(on_offer(operators, grammar)), template=grammar.template)


@dataclass(frozen=True)
class Draft:
    """A workflow as it was sampled."""

    task: Task
    workflow: str
    ids: tuple[int, ...]
    fault: str | None  # why it misses the quality condition
    redraws: int = 0
    at_random: bool = False  # drawn from the grammar by `explore`, and not written by the generator


class Generator:
    def __init__(self, settings: Settings, operators: Mapping[str, Operator]) -> None:
        self.settings, self.operators = settings, operators
        self.grammar = grammar_of(settings, operators)
        self.template = self.grammar.template
        self.masks: dict[str, Mask] = {}
        self.system = system_prompt(operators, self.grammar)
        self.model = adapters.adapted_model(settings)
        self.network = self.model.network
        self.reference = self.weights()  # pi_ref; the warm start replaces it

    def messages(self, task: Task) -> list[tuple[str, str]]:
        return [("system", self.system), ("user", task.problem)]

    def prompt(self, task: Task) -> list[int]:
        return self.model.encode(self.messages(task))

    def ids_of(self, workflow: str) -> tuple[int, ...]:
        """A written workflow as the model would sample it, with one end-of-turn token."""
        return (*self.model.tokenize(workflow), self.model.end_of_turn)

    @property
    def mask(self) -> Mask:
        """The grammar, in tokens. With instructions from the menu, each workflow has one spelling: `ids_of`."""
        key = repr(self.grammar)
        if key not in self.masks:
            if self.grammar.free_text or self.grammar.size() > LONGEST_MENU:
                self.masks[key] = self.grammar.lark()
            else:
                workflows = tuple(self.grammar.expand("<workflow>"))
                self.masks[key] = menu_of(self.model.tokenizer, self.model.end_of_turn, workflows)
        return self.masks[key]

    @property
    def random_grammar(self) -> Grammar:
        """Where random workflows come from. A generator that writes its own instructions is shown many."""
        writes_freely = self.settings.free_text or not self.settings.grammar
        return self.grammar.with_varied_instructions() if writes_freely else self.grammar

    def sample(
        self, tasks: Sequence[Task], k: int = 1, temperature: float | None = None, label: str = "", **changes: Any
    ) -> list[Draft]:
        """k drafts a task, task by task. Another `label` gives other draws; `changes` override settings."""
        settings = replace(self.settings, **changes)
        temperature = settings.temperature if temperature is None else temperature
        mask = self.mask if settings.grammar else ""
        limit = mask.longest if isinstance(mask, Menu) else settings.workflow_tokens  # a listed workflow is never cut
        prompts = {task.id: self.prompt(task) for task in tasks}
        slots = [(task, copy) for task in tasks for copy in range(k)]
        drafts: dict[int, Draft] = {}
        for redraws in range(settings.redraws + 1):
            todo = [place for place in range(len(slots)) if place not in drafts or drafts[place].fault]
            jobs = []
            for task, copy in (slots[place] for place in todo):
                seed = zlib.crc32(repr((settings.seed, label, task.id, copy, redraws)).encode())
                jobs.append(Job(prompts[task.id], limit, temperature, seed, settings.top_p, mask))
            if jobs:
                drafts.update(zip(todo, self.draw([slots[place][0] for place in todo], jobs, settings, redraws)))
        return list(drafts.values())

    def explore(self, tasks: Sequence[Task], k: int, label: str = "") -> list[Draft]:
        """k drafts a task, drawn at random from the grammar, whatever the model favours."""
        grammar, rng = self.random_grammar, Random(f"{self.settings.seed} {label}")
        drawn = [(task, workflow) for task in tasks for workflow in grammar.samples(rng, k)]
        return [Draft(task, workflow, self.ids_of(workflow), fault=None, at_random=True) for task, workflow in drawn]

    def draw(self, tasks: Sequence[Task], jobs: Sequence[Job], settings: Settings, redraws: int) -> list[Draft]:
        """Decode, and apply the quality condition: a draft must be whole, and run without an error."""
        rows = []
        with progress("sampling workflows", len(jobs)) as step:
            for row in decode(self.model, jobs):
                rows.append(row)
                step()
        rows.sort(key=lambda row: row.index)
        sources = [workflow_in(self.model.text(row.ids)) for row in rows]
        found = faults([(source, task.problem) for source, task in zip(sources, tasks)], self.operators, self.grammar)
        drafts = []
        for task, row, source, fault in zip(tasks, rows, sources, found):
            if row.cut:
                fault = f"the workflow is longer than workflow_tokens = {settings.workflow_tokens}"
            elif settings.reject_template and canonical(source) == canonical(self.template):
                fault = "the workflow copies the template"
            drafts.append(Draft(task, source, tuple(row.ids), fault, redraws))
        return drafts

    def write(self, tasks: Sequence[Task]) -> list[str]:
        """One workflow a task, as at test time. Where every draw is invalid, it is the template."""
        drafts = self.sample(tasks, 1, self.settings.test_temperature, "test")
        return [self.template if draft.fault else draft.workflow for draft in drafts]

    def log_pi(self, prompt: Sequence[int], workflows: Sequence[Sequence[int]]) -> torch.Tensor:
        """(workflows,) log pi(workflow | prompt): the chance that the sampler draws it, at temperature 1."""
        return passes.log_probs(self.model, prompt, workflows, self.mask if self.settings.grammar else "")

    def log_probs(self, prompt: Sequence[int], workflows: Sequence[Sequence[int]]) -> torch.Tensor:
        """(workflows,) the model's own log-probability of each, without the grammar, summed over its tokens."""
        return passes.log_probs(self.model, prompt, workflows, mask="")

    def can_draw(self, ids: Sequence[int]) -> bool:
        """Whether the sampler can write these tokens."""
        allowed = choices(self.model, self.mask, ids) if self.settings.grammar else {}
        return all(ids[place] in tokens for place, tokens in allowed.items())

    def weights(self) -> Weights:
        """A copy of the adapter."""
        return adapters.get_weights(self.network)

    def set_weights(self, weights: Weights) -> None:
        adapters.set_weights(self.network, weights)

    @contextmanager
    def using(self, weights: Weights) -> Iterator[None]:
        """Act as another adapter for a while: `with generator.using(generator.reference)`."""
        current = self.weights()
        self.set_weights(weights)
        try:
            yield
        finally:
            self.set_weights(current)

    def save(self, path: Path) -> None:
        """The adapter with its prompt and grammar. Merging it into 4-bit weights would round it away."""
        adapters.save_adapter(path, self.weights(), self.settings.generator, Language(self.system, self.grammar.rules))

    def load(self, path: Path) -> None:
        """Take on an adapter, and the prompt and grammar that it was trained on."""
        weights, language = adapters.open_adapter(path, like=self.reference)
        self.set_weights(weights)
        if language:
            self.system, self.grammar = language.system, replace(self.grammar, rules=language.rules)
