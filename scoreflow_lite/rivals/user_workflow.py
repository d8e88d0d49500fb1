"""The workflow that a user gives to `evaluate`: a baseline's name, a file, or its source."""

import ast
import os
import re
from pathlib import Path

from ..errors import ScoreFlowError
from ..grading.code import parse
from ..settings import suggest
from ..tasks.text import decode
from .baselines import BASELINES, baseline


def read_workflow(workflow: str | os.PathLike[str], family: str) -> tuple[str, str]:
    """The name of the run, and the workflow's source."""
    given = os.fspath(workflow)
    if given.lower() in BASELINES:
        return given.lower(), baseline(given.lower(), family)
    is_source = isinstance(workflow, str) and re.search(r"\bdef \w+ *\(|\n", given)
    source, where = (given, "The workflow") if is_source else (read_text(given), given)
    source = re.sub(r"\r\n?", "\n", source)
    tree = parse(source)
    if tree is None:
        try:
            compile(source, where, "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ScoreFlowError(f"{where} is not valid Python: {error}") from None
    functions = {node.name: node.args for node in (tree.body if tree else ()) if isinstance(node, ast.FunctionDef)}
    if "workflow" not in functions or len(functions["workflow"].args) > len(functions["workflow"].defaults):
        raise ScoreFlowError(f"{where} must define `def workflow():`, without parameters; it can read `problem`.")
    return "workflow", source.strip()


def read_text(path: str) -> str:
    try:
        return decode(Path(path), Path(os.path.expanduser(path)).read_bytes())
    except OSError as error:
        hint = suggest(path, list(BASELINES)) or f" The baselines are {', '.join(BASELINES)}."
        raise ScoreFlowError(f"'{path}' is neither a baseline nor a file ({error.strerror}).{hint}") from None
