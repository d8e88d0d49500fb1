"""From the `method` of `optimize` to the search that runs: one of ours, or the user's own."""

import importlib
import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..errors import ScoreFlowError
from ..ideas import Function, load_function
from ..scoring import Scorer
from ..scoring.validation import Outcome, always
from ..settings import Settings
from ..workflows.grammar import grammar_of
from ..workflows.operators import Operator
from .own_code import Checked, name_of, own_functions

# Each module has a `search`. It is imported only when it runs, since ScoreFlow's needs torch.
METHODS = {
    "scoreflow": "runs.training",
    "aflow": "rivals.aflow",
    "judgeflow": "rivals.judgeflow",
    "adas": "rivals.adas",
    "router": "rivals.router",
    "fixed": "rivals.fixed",
    "random": "rivals.random_search",
}
WITH_AN_OPTIMIZER = ("aflow", "judgeflow", "adas")


@dataclass(frozen=True)
class Method:
    name: str
    run: Function  # (scorer, train, validation, folder) -> Outcome
    own: Sequence[Function] = ()  # the user's functions in it


def find_method(method: str | Function, settings: Settings, given: dict[str, Function]) -> Method:
    own = own_functions(settings, given)
    if own and method != "scoreflow":
        raise ScoreFlowError(f"Only scoreflow trains a generator, so this method cannot use your {min(own)}.")
    if not isinstance(method, str) or ".py:" in method:
        function = load_function(method) if isinstance(method, str) else method
        name = re.sub(r"\W", "_", name_of(function))
        return Method(f"own_{name}" if name in METHODS else name, partial(run_own, function), [function])
    if method not in METHODS:
        raise ScoreFlowError(f"There is no method '{method}'. Choose from {', '.join(METHODS)}, or FILE.py:NAME.")
    if settings.score_table and method == "judgeflow":
        raise ScoreFlowError("The judge reads every block's reply, which the score table cannot replay. Use recorded.")
    if method == "scoreflow" and (own or settings.objective != "score_dpo"):
        return Method(method, partial(run_scoreflow_with, own), list(own.values()))
    return Method(method, partial(run_ours, METHODS[method]))


def check_operators_are_used(operators: Mapping[str, Operator], settings: Settings) -> None:
    """The checks call only operators that give a first answer, so a run would silently leave out any other."""
    called = re.findall(r"(\w+)\(", repr(grammar_of(settings, operators).rules))
    if unused := [name for name in operators if name not in called]:
        raise ScoreFlowError(
            f"With blocks = {settings.blocks}, no workflow calls the operator {unused[0]}. "
            "Set blocks to all or plain, or leave the operator out."
        )


def run_ours(module: str, *arguments: Any) -> Any:
    return importlib.import_module(f"scoreflow_lite.{module}").search(*arguments)


def run_scoreflow_with(own: dict[str, Function], scorer: Scorer, train: Any, validation: Any, folder: Any) -> Outcome:
    import torch

    from ..loss import PairBatch, score_dpo
    from ..rivals.objectives import GroupBatch, grpo, make_terms
    from .training import search

    checked: dict[str, Function] = {role: Checked(role, function) for role, function in own.items()}
    loss = partial(score_dpo, f=checked["f"]) if "f" in checked else checked.get("loss")
    # A first try, so that a slip shows before any call is paid for.
    logp, lengths = torch.tensor([-2.0, -3.0], requires_grad=True), torch.tensor([12.0, 20.0])
    fixed, beta = logp.detach(), scorer.settings.beta
    high, low = torch.tensor([1.0, 0.5]), torch.tensor([0.0, 0.25])
    if loss:
        loss(PairBatch(logp, 2 * logp, fixed, 2 * fixed, lengths, lengths, high, low, beta))
    if "d" in checked:
        checked["d"](1.0, 0.0)
    if "objective" in checked:  # also on a group with one workflow, where a score has no spread
        for n in (2, 1):
            checked["objective"](GroupBatch(logp[:n], fixed[:n], fixed[:n], high[:n], lengths[:n], torch.ones(n), beta))
    objective = partial(make_terms, loss=loss, d=checked.get("d"), group_loss=checked.get("objective", grpo))
    return search(scorer, train, validation, folder, objective)


def run_own(search: Function, scorer: Scorer, *others: Any) -> Outcome:
    """A user's search may return an `Outcome`, or simply a workflow, or a function from tasks to their workflows."""
    arguments = (scorer, *others)[: 3 if len(inspect.signature(search).parameters) == 3 else 4]
    found, start = search(*arguments), always(scorer.grammar.template)
    if isinstance(found, Outcome):
        return found
    if isinstance(found, str):
        return Outcome(start, always(found), [], {"workflow": found})
    if callable(found):
        return Outcome(start, found, [])
    raise ScoreFlowError(
        f"Your method {name_of(search)} returned {type(found).__name__}. It must return a workflow's source, "
        "a function from tasks to their workflows, or an Outcome."
    )
