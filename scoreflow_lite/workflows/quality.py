"""The quality condition: what a workflow must pass before any call is spent on it."""

import ast
import re
from collections.abc import Mapping, Sequence

from ..errors import ScoreFlowError
from ..grading.code import parse, split_at_fences, with_helpers
from ..grading.thinking import without_thinking
from .grammar import Grammar
from .operators import OPERATORS, Operator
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


def gives_away(source: str, problem: str, own: Sequence[str]) -> str | None:
    """How the generator has put its own solving into a workflow, or None."""
    nodes = list(ast.walk(parse(source) or ast.parse("")))
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    if phrases(problem) & {phrase for string in strings if string not in own for phrase in phrases(string)}:
        return "the workflow quotes the task"
    is_fixed = all(isinstance(node.value, ast.Constant) for node in nodes if isinstance(node, ast.Return))
    return "the workflow returns an answer of its own" if is_fixed else None


def faults(
    jobs: Sequence[tuple[str, str]], operators: Mapping[str, Operator], grammar: Grammar | None = None
) -> list[str | None]:
    """Why each (workflow, problem) misses the quality condition, or None. What the user wrote quotes no task."""
    given, own = (grammar.given, grammar.instructions) if grammar else ((), ())
    found = zip(jobs, dry_run(jobs, operators), strict=True)
    return [None if job[0] in given else fault or gives_away(*job, own) for job, fault in found]


def workflows_in(text: str, operators: Mapping[str, Operator]) -> tuple[str, ...]:
    """Each public function of a file that has no parameter, as a workflow, after the file's names that it uses."""
    try:
        functions = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError) as error:
        raise ScoreFlowError(f"The file of workflows is not valid Python: {error}") from None
    sources = {
        node.name: with_helpers("def workflow(" + str(ast.get_source_segment(text, node)).partition("(")[2], [text])
        for node in functions
        if not node.args.args and not node.name.startswith("_")
    }
    if not sources:
        raise ScoreFlowError("The file holds no workflow. A workflow is a function without parameters.")
    jobs = [(source, "A problem.") for source in sources.values()]
    for name, fault in zip(sources, faults(jobs, {**OPERATORS, **operators})):
        if fault:
            raise ScoreFlowError(f"The workflow {name}() cannot be used: {fault}. A helper's name starts with _.")
    return tuple(dict.fromkeys(sources.values()))
