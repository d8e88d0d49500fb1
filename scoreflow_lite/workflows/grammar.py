"""The workflows that a small model may write: a first answer, then up to two blocks that improve it.

A *plain* block revises the answer, or replaces it on a fixed condition. A *check* tests the answer or compares it with
another draft, and draws again only if there is doubt. The setting `blocks` says which are on offer.

One table of rules gives both the constraint for decoding and the random workflows of the warm start. Listing an
alternative twice makes it twice as likely in a random workflow, and changes nothing else.
"""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from .. import storage
from ..errors import ScoreFlowError
from ..score_tables import table_menu
from ..settings import Settings, reference_folder
from . import prompts
from .checks import CHECKS
from .operators import Operator, parameters

HEAD, TAIL = "def workflow():\n", "    return answer"
FREE_TEXT = "/[A-Z][A-Za-z ,.]{5,90}/"
MENUS = {"advice": [prompts.STEPS, prompts.DIRECT], "code_advice": [prompts.PLAIN_CODE, prompts.CAREFUL_CODE]}
CONDITIONS = ['"Error" in answer', "len(answer) > 200", '"assert" in problem', "any(c.isdigit() for c in problem)"]
RETRY = """\
    for _ in range(2):
        if not passes(answer):
            answer = {solve}
"""
COMPARE = """\
    other = {solve}
    if not agree(answer, other):
        answer = best([answer, other, {solve}])
"""
MOST_BLOCKS = 3  # with the first answer


@dataclass(frozen=True)
class Grammar:
    """In an alternative, <name> stands for the rule of that name."""

    rules: Mapping[str, Sequence[str]]
    free_text: bool = False
    most_blocks: int = MOST_BLOCKS
    given: tuple[str, ...] = ()  # whole workflows among the alternatives of <workflow>, which need not have blocks
    instructions: tuple[str, ...] = ()  # the user's own, which are the rule <own>

    @property
    def is_menu(self) -> bool:
        """Whether the workflows are few enough to try them all, as long as their instructions are the menu's."""
        return set(self.rules.get("block", ())) <= {"<check>"}

    @property
    def template(self) -> str:
        """One call of the first operator that can solve a task, or the first workflow of a list."""
        return assemble(self.expand("<first>")[:1]) if "first" in self.rules else self.given[0]

    @property
    def ideas(self) -> list[str]:
        """The user's own: each instruction as a workflow of one line, and the workflows that were given whole."""
        own = [f'"{text}"' for text in self.expand("<own>")] if self.instructions else []
        return [assemble([line]) for text in own for line in self.expand("<first>") if text in line] + [*self.given]

    def samples(self, rng: Random, k: int) -> list[str]:
        """k random workflows, up to half of them the user's. A bare list is used up before any of it comes twice."""
        if "first" in self.rules:
            ideas = rng.sample(self.ideas, min(len(self.ideas), k // 2))
            return ideas + [self.sample(rng) for _ in range(k - len(ideas))]
        return list(itertools.islice(itertools.cycle(rng.sample(self.given, len(self.given))), k))

    def sample(self, rng: Random, text: str = "<workflow>") -> str:
        """Fill in each rule at random."""
        return re.sub(r"<(\w+)>", lambda name: self.sample(rng, rng.choice(self.rules[name[1]])), text)

    def expand(self, text: str) -> list[str]:
        """Every way to fill in the rules, with instructions from the menu."""
        options = [
            [done for choice in dict.fromkeys(self.rules[part]) for done in self.expand(choice)] if i % 2 else [part]
            for i, part in enumerate(re.split(r"<(\w+)>", text))
        ]
        return list(dict.fromkeys(map("".join, itertools.product(*options))))

    def size(self, text: str = "<workflow>") -> int:
        """The most that `expand` can give, without making them."""
        rules = re.findall(r"<(\w+)>", text)
        return math.prod(sum(map(self.size, set(self.rules[name]))) for name in rules)

    def with_varied_instructions(self) -> "Grammar":
        """With those that a 3B model wrote. Shown only the menu's four, a generator would write no other."""
        rules = dict(self.rules)
        for name, texts in storage.read_versioned(reference_folder() / "instructions.json", 1)["rules"].items():
            joined = f"<short_{name}> <short_{name}>"  # two ideas in one, so that exploring goes beyond the list
            rules[name] = texts + [joined, *["<own>"] * 2 * bool(self.instructions)] * (len(texts) // 4)
            rules[f"short_{name}"] = [text for text in texts if len(text) <= 40]
        return replace(self, rules=rules)

    def lark(self, text: str = "<workflow>") -> str:
        """The same language for llguidance. It has no recursion, so every rule can be a terminal, which is fastest."""

        def sequence(alternative: str) -> str:
            parts = enumerate(re.split(r"<(\w+)>", alternative))
            return " ".join(part.upper() if i % 2 else json.dumps(part) for i, part in parts if part)

        lines = ["start: TEXT", f"TEXT: {sequence(text)}"]
        for name, alternatives in self.rules.items():
            choices = [sequence(alternative) for alternative in dict.fromkeys(alternatives)]
            if self.free_text and name in MENUS:
                choices = [FREE_TEXT, "OWN"] if self.instructions else [FREE_TEXT]
            lines.append(f"{name.upper()}: {' | '.join(choices)}")
        return "\n".join(lines)


def grammar_of(settings: Settings, operators: Mapping[str, Operator]) -> Grammar:
    """The grammar that every method of a run gets."""
    ideas = settings.instruction, settings.workflows
    if settings.score_table and not any(ideas) and (menu := table_menu(settings.tasks)):
        return only(menu)
    return grammar_for(operators, settings.free_text, settings.blocks, *ideas)


def only(workflows: Sequence[str]) -> Grammar:
    """The grammar that is just this list."""
    return Grammar({"workflow": [literal(source) for source in workflows], "lt": ["<"]}, given=tuple(workflows))


def literal(text: str) -> str:
    """An alternative in which nothing is taken for a rule's name."""
    return text.replace("<", "<lt>")


def quoted(instruction: str) -> str:
    """As it stands between a workflow's quotes. A tag is escaped, or it might be read as a model's control token."""
    escaped = json.dumps(instruction, ensure_ascii=False)[1:-1]
    return literal(re.sub(r"<(?=[^\s\d=])|`(?=``)|~(?=~~)", lambda mark: f"\\x{ord(mark[0]):x}", escaped))


def grammar_for(
    operators: Mapping[str, Operator],
    free_text: bool = False,
    blocks: str = "plain",
    instructions: Sequence[str] = (),
    workflows: Sequence[str] = (),
) -> Grammar:
    """The workflows over these operators. The user's `instructions` join each menu, and their `workflows` the rest."""
    grammar = plain_grammar(operators, free_text)
    if instructions:
        if not any(parameters(operator) == ["instruction"] for operator in operators.values()):
            raise ScoreFlowError(f"None of the operators {', '.join(operators)} takes an instruction. Add custom.")
        menus = {name: [*menu, "<own>"] for name, menu in MENUS.items()}
        rules = {**grammar.rules, **menus, "own": [quoted(text) for text in instructions], "lt": ["<"]}
        grammar = replace(grammar, rules=rules, instructions=tuple(instructions))
    grammar = with_checks(grammar, operators, blocks)
    if workflows:
        whole = [*grammar.rules["workflow"], *map(literal, workflows)]
        grammar = replace(grammar, rules={**grammar.rules, "workflow": whole, "lt": ["<"]}, given=tuple(workflows))
    return grammar


def with_checks(plain: Grammar, operators: Mapping[str, Operator], blocks: str) -> Grammar:
    """With the blocks that the setting `blocks` offers."""
    taken = sorted(CHECKS.keys() & operators.keys())
    if taken and blocks == "checks":
        raise ScoreFlowError(f"Your operator {taken[0]} has the name of a check. Rename it, or set blocks to plain.")
    if taken or blocks == "plain":
        return plain
    checks = [form.format(solve=literal(solve)) for form in (RETRY, COMPARE) for solve in plain.expand("<solve>")]
    if blocks == "all":
        either = [*plain.rules["block"], *["<check>"] * 3]
        return replace(plain, rules={**plain.rules, "block": either, "check": checks})
    rules = {
        "workflow": [f"{HEAD}<first>{'<block>' * n}{TAIL}" for n in (0, 1, 1)],
        "block": ["<check>"],
        "check": checks,
        **{name: plain.rules[name] for name in ("first", "solve", *MENUS, "own", "lt") if name in plain.rules},
    }
    return replace(plain, rules=rules, most_blocks=2)


def plain_grammar(operators: Mapping[str, Operator], free_text: bool) -> Grammar:
    """An operator's parameter says where it fits, so a user's own operator needs no rule of its own."""
    solve, refine, combine = [], [], []
    for name, operator in operators.items():
        match parameters(operator):
            case []:
                solve.append(f"{name}()")
            case ["instruction"]:
                solve += [f'{name}("<code_advice>")'] if name == "code_generate" else [f'{name}("<advice>")'] * 2
            case ["analysis"]:
                solve.append(f"{name}()")
                refine.append(f"{name}(answer)")
            case ["solutions"]:
                combine.append(f"{name}([answer] + [<solve> for _ in range(2)])")
            case [_]:
                refine.append(f"{name}(answer)")
            case _:
                raise ScoreFlowError(f"The operator {name} has several parameters after `task`; it may have one.")
    if not solve:
        raise ScoreFlowError(f"None of the operators {', '.join(operators)} can give a first answer. Add custom.")
    loop = f"    for _ in range(2):\n        answer = {'<refine>' if refine else '<solve>'}\n"
    second_tries = ["<solve>", "<refine>"] if refine else ["<solve>"]
    rules = {
        "workflow": [f"{HEAD}<first>{'<block>' * n}{TAIL}" for n in (0, 0, 0, 1, 1, 2)],
        "first": ["    answer = <solve>\n"],
        "block": ["<sequence>", "<sequence>", "<conditional>", "<conditional>", "<loop>"],
        "sequence": [f"    answer = {call}\n" for call in refine + combine or ["<solve>"]],
        "loop": [loop, f'{loop}        if "Error" not in answer:\n            break\n'],
        "conditional": [f"    if <condition>:\n        answer = {call}\n" for call in second_tries],
        "condition": CONDITIONS,
        "solve": solve,
        "refine": refine,
        **MENUS,
    }
    return Grammar({name: alternatives for name, alternatives in rules.items() if alternatives}, free_text)


def assemble(blocks: Sequence[str]) -> str:
    """A workflow from indented blocks, each ending in a newline."""
    return HEAD + "".join(blocks) + TAIL


def on_offer(operators: Mapping[str, Operator], grammar: Grammar) -> Mapping[str, Operator]:
    """What a model that writes this grammar's workflows is told about."""
    return {**operators, **CHECKS} if "check" in grammar.rules else operators
