"""What is written: operators, the grammar, and running a workflow."""

from .grammar import assemble, grammar_for
from .operators import OPERATORS, Program, code_in, describe, operators_for
from .runner import dry_run
