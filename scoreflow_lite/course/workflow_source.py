"""A workflow that was written as a function in a notebook, as the source text that the sandbox runs."""

import ast
import inspect
import textwrap
from collections.abc import Callable

from ..runs.fingerprints import is_own
from ..workflows.operators import OPERATORS
from ..workflows.runner import BUILT_IN
from .sources import source_of

SUPPLIED = ("problem", *OPERATORS, *BUILT_IN)


def as_workflow(function: Callable[..., str]) -> str:
    """The function under the name `workflow`, after the helpers, constants and imports that it uses."""
    name = function.__name__
    # `source_of` would import a function of the installed library, and the sandbox cannot.
    source = source_of(function, given=SUPPLIED) if is_own(function) else textwrap.dedent(inspect.getsource(function))
    if name != "workflow" and any(getattr(node, "id", None) == name for node in ast.walk(ast.parse(source))):
        return f"{source}\nworkflow = {name}"  # it calls itself, so it has to keep its name
    return source.replace(f"def {name}(", "def workflow(").rstrip()
