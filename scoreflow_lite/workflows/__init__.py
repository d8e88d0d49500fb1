"""What is written: operators, the grammar, and running a workflow."""

from .grammar import assemble, grammar_for
from .operators import OPERATORS, Program, code_in, describe, operators_for
from .runner import dry_run

__all__ = ["OPERATORS", "Program", "assemble", "code_in", "describe", "dry_run", "grammar_for", "operators_for"]
