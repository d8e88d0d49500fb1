"""The one-operator workflow that each family starts from, and how operators are described to a model."""

from collections.abc import Mapping

from .checks import CHECKS
from .grammar import Grammar, assemble, grammar_for
from .operators import Operator, parameters


def template_for(operators: Mapping[str, Operator]) -> str:
    """One call of the first operator that can solve a task: `custom`, or `code_generate` for code."""
    return assemble([f"    answer = {grammar_for(operators).expand('<solve>')[0]}\n"])


def describe(operators: Mapping[str, Operator]) -> str:
    return "\n".join(
        f"{name}({', '.join(parameters(operator) or ())}): {(operator.__doc__ or '').strip().splitlines()[0]}"
        for name, operator in operators.items()
    )


def on_offer(operators: Mapping[str, Operator], grammar: Grammar) -> Mapping[str, Operator]:
    """What a model that writes this grammar's workflows is told about."""
    return {**operators, **CHECKS} if grammar.has_checks else operators
