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


def returns_fixed_text(source: str) -> bool:
    """Whether all that the workflow can return is written in it, so that no reply counts."""
    returns = [node for node in ast.walk(parse(source) or ast.parse("")) if isinstance(node, ast.Return)]
    return all(isinstance(node.value, ast.Constant) for node in returns)


def gives_away(source: str, problem: str) -> str | None:
    """How the generator has put its own solving into a workflow, or None."""
    if quotes_task(source, problem):
        return "the workflow quotes the task"
    return "the workflow returns an answer of its own" if returns_fixed_text(source) else None


def faults(jobs: Sequence[tuple[str, str]], operators: Mapping[str, Operator]) -> list[str | None]:
    """Why each (workflow, problem) misses the quality condition, or None."""
    return [fault or gives_away(*job) for job, fault in zip(jobs, dry_run(jobs, operators), strict=True)]
