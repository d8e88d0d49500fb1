"""The workflow that a user gives to `evaluate`: a baseline's name, a file, or its source."""

import ast
import os
import re
from pathlib import Path

from ..errors import ScoreFlowError
from ..settings import suggest
from ..tasks.files import decode
from .baselines import BASELINES, baseline


def read_workflow(workflow: str | os.PathLike[str], family: str) -> tuple[str, str]:
    """The name of the run, and the workflow's source."""
    given = os.fspath(workflow)
    if given.lower() in BASELINES:
        return given.lower(), baseline(given.lower(), family)
    source, where = given, "The workflow"
    if not (isinstance(workflow, str) and re.search(r"\bdef \w+ *\(|\n", given)):
        try:
            source, where = decode(Path(given), Path(os.path.expanduser(given)).read_bytes()), given
        except OSError as error:
            hint = suggest(given, list(BASELINES)) or f" The baselines are {', '.join(BASELINES)}."
            raise ScoreFlowError(f"'{given}' is neither a baseline nor a file ({error.strerror}).{hint}") from None
    try:
        functions = {node.name: node.args for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ScoreFlowError(f"{where} is not valid Python: {error}") from None
    if "workflow" not in functions or len(functions["workflow"].args) > len(functions["workflow"].defaults):
        raise ScoreFlowError(f"{where} must define `def workflow():`, without parameters; it can read `problem`.")
    return "workflow", re.sub(r"\r\n?", "\n", source).strip()
