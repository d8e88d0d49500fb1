"""A workflow as a list of blocks, each of which sets `answer`, and the edits that change one block."""

import ast
import re
import textwrap
from collections.abc import Iterable, Sequence

from ..grading.code import parse
from ..pairs import canonical
from ..workflows.grammar import HEAD, MOST_BLOCKS, TAIL, assemble
from ..workflows.operators import code_in
from ..workflows.runner import Step, Trace

EDIT = re.compile(r"(replace|modify|remove|add before|add after)\W+(?:block\W*)?(\d{1,2})\b[^\n]*", re.IGNORECASE)


def blocks_of(workflow: str) -> list[str]:
    """A block ends with each statement that assigns `answer`. Empty if the workflow has another form."""
    tree, lines = parse(workflow), workflow.splitlines(keepends=True)
    if not (tree and workflow.startswith(HEAD) and workflow.endswith(TAIL)):
        return []
    ends = [1] + [node.end_lineno for node in getattr(tree.body[0], "body", []) if sets_answer(node)]
    blocks = ["".join(lines[start:end]) for start, end in zip(ends, ends[1:])]
    return blocks if assemble(blocks) == workflow else []


def sets_answer(statement: ast.stmt) -> bool:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return any(name.id == "answer" and isinstance(name.ctx, ast.Store) for name in names)


def steps_by_block(trace: Trace) -> list[list[Step]]:
    """The operator calls that each block made in one execution."""
    steps, line = [], 2
    for block in blocks_of(trace.workflow):
        end = line + block.count("\n")
        steps.append([step for step in trace.steps if line <= step.line < end])
        line = end
    return steps


def without(blocks: Sequence[str], place: int) -> str:
    """The workflow with one block skipped. Skipping the first hands an empty answer to the second."""
    return assemble([*(blocks[:place] or ['    answer = ""\n']), *blocks[place + 1 :]])


def edit_forms(blocks: Sequence[str], places: Iterable[int], most: int = MOST_BLOCKS) -> list[str]:
    """The edits that can be made at these places, as alternatives of a rule of the grammar."""
    forms = []
    for place in places:
        name, has_room = f"block {place + 1}", len(blocks) < most
        forms.append(f"Replace {name}:\n{'<block>' if place else '<first>'}")
        if has_room:
            forms.append(f"Add after {name}:\n<block>")
        if place:
            forms.append(f"Remove {name}.")
        if place and has_room:
            forms.append(f"Add before {name}:\n<block>")
    return forms


def apply_edit(blocks: Sequence[str], reply: str) -> str | None:
    """The workflow after the edit that a reply names, or None if it names none."""
    # An edit that opens a line outranks one that is only mentioned in a sentence.
    edits = sorted(EDIT.finditer(reply), key=lambda edit: not reply[: edit.start()].rpartition("\n")[2].strip("*#>- "))
    if not edits or not 0 <= (place := int(edits[-1][2]) - 1) < len(blocks):
        return None
    action, code = edits[-1][1].lower(), textwrap.dedent(code_in(reply[edits[-1].end() :]))
    new = [] if action == "remove" else [textwrap.indent(code, "    ") + "\n"]
    start, end = {"add before": (place, place), "add after": (place + 1, place + 1)}.get(action, (place, place + 1))
    return assemble([*blocks[:start], *new, *blocks[end:]])


def is_edit_at(blocks: Sequence[str], place: int, workflow: str) -> bool:
    """Whether the workflow differs only by changing or removing this block, or by adding one beside it."""
    old, new = ([canonical(textwrap.dedent(block)) for block in each] for each in (blocks, blocks_of(workflow)))
    middle = new[place : len(new) - len(old[place + 1 :])]
    one_edit = len(middle) < 2 or (len(middle) == 2 and old[place] in middle)
    return 0 < len(new) <= MOST_BLOCKS and new == old[:place] + middle + old[place + 1 :] and one_edit
