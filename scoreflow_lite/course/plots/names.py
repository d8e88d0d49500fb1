"""Short names for workflows, so that a figure or a table can tell them apart."""

import re

from ...workflows.prompts import DIRECT, STEPS

FIRST_ANSWERS = {f'custom("{STEPS}")': "steps", f'custom("{DIRECT}")': "direct", "programmer()": "program"}


def workflow_name(workflow: str) -> str:
    """Such as "program" or "steps, retry with direct". One that is not on the menu is named by its calls."""
    calls = re.findall(r"(?:=|return) (\w+\(.*\))", workflow)
    names = [FIRST_ANSWERS.get(call, call.partition("(")[0]) for call in calls]
    for check, verb in (("passes(", "retry"), ("agree(", "compare")):
        if check in workflow and len(names) > 1:
            return f"{names[0]}, {verb} with {names[1]}"
    return ", then ".join(names) or "another workflow"
