"""The quality condition: what a workflow must pass before any call is spent on it."""

import ast
import re
from collections.abc import Mapping, Sequence

from ..grading.code import parse
from ..grading.thinking import without_thinking
from .operators import Operator, code_in
from .runner import dry_run

QUOTED_WORDS = 5


def workflow_in(reply: str) -> str:
    """The workflow's source in a model's reply."""
    text = without_thinking(reply)
    blocks = [block for block in text.split("```")[1::2] if "def workflow" in block]
    return code_in(f"```{blocks[-1]}") if blocks else text.strip()


def canonical(source: str) -> str:
    """Equal for workflows that differ only in layout, quotes or comments."""
    tree = parse(source)
    try:
        return ast.unparse(tree) if tree else source
    except RecursionError:
        return source


def quotes_task(source: str, problem: str) -> bool:
    """Whether the workflow repeats five words in a row of the problem, or one of its longer numbers in a string."""

    def phrases(text: str) -> set[tuple[str, ...]]:
        words = re.findall(r"\w+", text.lower())
        runs = {tuple(words[i : i + QUOTED_WORDS]) for i in range(len(words) - QUOTED_WORDS + 1)}
        return runs | {(word,) for word in words if word.isdigit() and len(word) > 2}

    nodes = ast.walk(parse(source) or ast.parse(""))
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    in_problem = phrases(problem)
    return any(phrases(string) & in_problem for string in strings)


def faults(jobs: Sequence[tuple[str, str]], operators: Mapping[str, Operator]) -> list[str | None]:
    """Why each (workflow, problem) misses the quality condition, or None."""
    return [
        fault or ("the workflow quotes the task" if quotes_task(*job) else None)
        for job, fault in zip(jobs, dry_run(jobs, operators), strict=True)
    ]
