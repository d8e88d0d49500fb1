"""The quality condition: what a workflow must pass before any call is spent on it."""

import ast
import re
from collections.abc import Mapping, Sequence

from ..grading.code import parse, split_at_fences
from ..grading.thinking import without_thinking
from .operators import Operator
from .runner import dry_run

QUOTED_WORDS = 5


def workflow_in(reply: str) -> str:
    """The workflow's source in a model's reply."""
    text = without_thinking(reply)
    blocks = [block for block in split_at_fences(text)[1::2] if "def workflow" in block]
    return blocks[-1].strip("\n").rstrip() if blocks else text.strip()


def phrases(text: str) -> set[tuple[str, ...]]:
    """Each five words in a row, and each longer number."""
    words = re.findall(r"\w+", text.lower())
    runs = {tuple(words[i : i + QUOTED_WORDS]) for i in range(len(words) - QUOTED_WORDS + 1)}
    return runs | {(word,) for word in words if word.isdigit() and len(word) > 2}


def gives_away(source: str, problem: str) -> str | None:
    """How the generator has put its own solving into a workflow, or None."""
    nodes = list(ast.walk(parse(source) or ast.parse("")))
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    if phrases(problem) & {phrase for string in strings for phrase in phrases(string)}:
        return "the workflow quotes the task"
    is_fixed = all(isinstance(node.value, ast.Constant) for node in nodes if isinstance(node, ast.Return))
    return "the workflow returns an answer of its own" if is_fixed else None


def faults(jobs: Sequence[tuple[str, str]], operators: Mapping[str, Operator]) -> list[str | None]:
    """Why each (workflow, problem) misses the quality condition, or None."""
    return [fault or gives_away(*job) for job, fault in zip(jobs, dry_run(jobs, operators), strict=True)]
