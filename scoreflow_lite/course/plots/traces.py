"""Workflows, their short names, and what they did on a task."""

import ast
import re
import textwrap
from collections.abc import Mapping

from ...errors import ScoreFlowError
from ...rivals.blocks import blocks_of, steps_by_block
from ...rivals.search import worst_run
from ...scoring import Scored
from ...workflows.checks import CHECKS, QUESTIONS
from ...workflows.prompts import DIRECT, STEPS
from ...workflows.runner import Step, Trace
from .style import GREEN, GREY, OPERATOR_COLOURS, RED
from .views import View, card, fold, pre, side_by_side, tag, tint

CALL = re.compile(rf"\b({'|'.join(OPERATOR_COLOURS)})(?=\()")
FIRST_ANSWERS = {f'custom("{STEPS}")': "steps", f'custom("{DIRECT}")': "direct", "programmer()": "program"}
KINDS = {ast.If: "conditional", ast.For: "loop", ast.While: "loop"}


def workflow_name(workflow: str) -> str:
    """Such as "program" or "steps, retry with direct". One that is not on the menu is named by its calls."""
    calls = re.findall(r"(?:=|return) (\w+\(.*\))", workflow)
    names = [FIRST_ANSWERS.get(call, call.partition("(")[0]) for call in calls]
    for check, verb in (("passes(", "retry"), ("agree(", "compare")):
        if check in workflow and len(names) > 1:
            return f"{names[0]}, {verb} with {names[1]}"
    return ", then ".join(names) or "another workflow"


def plot_workflow(source: str) -> View:
    """The source, with each call of an operator in that operator's colour."""
    parts = CALL.split(textwrap.dedent(source).strip())  # every second part is an operator's name
    return pre(*(tag("b", part, style=tint(OPERATOR_COLOURS[part])) if i % 2 else part for i, part in enumerate(parts)))


def plot_trace(trace: Trace) -> View:
    """The task, then each step with what it returned. The workflow and the executor's prompts unfold."""
    task = card("task", GREY, pre(trace.task.problem), fold("the workflow", plot_workflow(trace.workflow)))
    return tag("div", task, steps_of(trace))


def steps_of(trace: Trace) -> View:
    return tag("div", *map(step_card, trace.steps), card("failed", RED, pre(trace.error)) if trace.error else "")


def step_card(step: Step) -> View:
    name = f"{step.operator}, line {step.line}" if step.line else "answer extractor"
    result = step.result if step.line or step.calls else "(passed on unchanged)"
    calls = [
        fold(f"prompt and reply {number}", *(card(role, GREY, pre(text)) for role, text in turns))
        for number, turns in enumerate(([*ask.messages, ("reply", reply.text)] for ask, reply in step.calls), start=1)
    ]
    title = f"{name}: {len(calls)} executor call{'s' * (len(calls) != 1)}"
    return card(title, OPERATOR_COLOURS.get(step.operator, GREY), pre(result), *calls)


def plot_runs(runs: Mapping[str, Scored]) -> View:
    """Under each title, the first repeat: the task, what was returned, and the grade. Its trace unfolds."""
    return side_by_side(*(outcome(title, scored) for title, scored in runs.items()))


def outcome(title: str, scored: Scored) -> View:
    trace, grade = scored.traces[0], scored.grades[0]
    word = "right" if grade == 1 else "partly right" if grade else "wrong"
    path = " → ".join(step.operator for step in trace.steps if step.line)
    returned = next((step.arguments["output"] for step in trace.steps if not step.line), trace.error or trace.output)
    facts = {"Task": trace.task.problem, "Operators": path, "Returned": returned, "Known answer": scored.task.answer}
    lines = [pre(tag("b", f"{name}: "), text) for name, text in facts.items()]
    inside = fold("the trace", plot_workflow(trace.workflow), steps_of(trace))
    return card(f"{title}: {word}, grade {grade:.2g}", GREEN if grade == 1 else RED, *lines, inside)


def plot_blocks(workflow: str, scored: Scored | None = None) -> View:
    """The blocks in their order. With `scored`, also its task and what each block gave in its worst repeat."""
    if not (blocks := blocks_of(workflow)):
        raise ScoreFlowError("This workflow has no blocks: each must set `answer`, and the last line return it.")
    cards = []
    for place, block in enumerate(blocks):
        kind = KINDS.get(type(ast.parse(textwrap.dedent(block)).body[-1]), "sequence")
        steps = steps_by_block(worst_run(scored))[place] if scored else []
        answers = [step.result for step in steps if CHECKS.get(step.operator) not in QUESTIONS]
        gave = pre(tag("b", "Gave: "), answers[-1] if answers else "(kept the answer as it was)") if scored else ""
        cards.append(card(f"block {place + 1}: a {kind}", GREY, plot_workflow(block), gave))
    task = pre(f"{scored.task.problem}\nKnown answer: {scored.task.answer}") if scored else ""
    return tag("div", task, side_by_side(*cards))
