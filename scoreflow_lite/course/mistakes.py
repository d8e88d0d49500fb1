"""What went wrong in a run, in a sentence. Rules read it from the trace, so it holds for any seed and executor."""

import re

from ..grading import find_answer, run_tests
from ..scoring import Scored

NUMBER = r"\d+(?:,\d{3})*"
# A clause that multiplies two whole numbers, with nothing but their units in between.
PRODUCT = re.compile(
    rf"(?:^|[:.] )[A-Za-z ]*({NUMBER})[A-Za-z ]*[*×] *({NUMBER})[A-Za-z ]*= *({NUMBER})(?![\d,]*\.?\d)(?! *[-+*/×])",
    re.MULTILINE,
)


def what_went_wrong(run: Scored) -> str:
    """About the first repeat of a run."""
    task, trace = run.task, run.traces[0]
    if run.grades[0] == 1:
        return "Nothing: the answer is right."
    if trace.error:
        return f"The workflow failed: {trace.error}."
    found = find_answer(task, trace.output)
    last = next((step for step in reversed(trace.steps) if step.line), trace.steps[-1])
    if last.operator == "programmer" and last.result.startswith("Error"):
        return "None of its programs ran and printed something."
    if found is None:
        return "The reply states no single answer."
    if task.family == "code":
        if run_tests(task, found, "\n".join(task.public_tests)):
            return "The function fails even the example in the problem."
        return "The function passes the example in the problem, but fails on other inputs."
    if last.operator == "programmer":
        return f"The program ran and printed {found!r}, but it does not compute what was asked."
    if slip := false_product(last.result):
        return slip
    if any(reply.cut for _, reply in last.calls):
        return "The reply reached its limit on length before it stated an answer."
    if re.search(rf"\b{re.escape(found)}\b", task.problem, re.IGNORECASE):
        return f"It copied {found!r} from the problem, which is not the part that was asked for."
    return f"It arrived at {found!r}, and nothing checked its reasoning."


def false_product(text: str) -> str | None:
    for match in PRODUCT.finditer(text):
        a, b, claimed = (int(number.replace(",", "")) for number in match.groups())
        if a * b != claimed:
            return f"It slipped in the arithmetic: {a} × {b} is {a * b}, and it wrote {claimed}."
    return None
