"""From the `method` of `optimize` to the search that runs: ours, ours with the user's loss, or the user's own."""

import importlib
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, SupportsFloat

from ..errors import ScoreFlowError
from ..ideas import OWN_FUNCTIONS, Function, load_function, name_of
from ..profiles import OBJECTIVES
from ..scoring import Scorer
from ..scoring.validation import Outcome, always
from ..settings import Settings
from ..workflows.grammar import grammar_of
from ..workflows.operators import Operator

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
    return Method(method, lambda *given: importlib.import_module(f"scoreflow_lite.{METHODS[method]}").search(*given))


def check_operators_are_used(operators: Mapping[str, Operator], settings: Settings) -> None:
    """The checks call only operators that give a first answer, so a run would silently leave out any other."""
    called = re.findall(r"(\w+)\(", repr(grammar_of(settings, operators).rules))
    if unused := [name for name in operators if name not in called]:
        raise ScoreFlowError(
            f"With blocks = {settings.blocks}, no workflow calls the operator {unused[0]}. "
            "Set blocks to all or plain, or leave the operator out."
        )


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
    if isinstance(found, str):
        return Outcome(start, always(found), [], {"workflow": found})
    if isinstance(found, Outcome) or callable(found):
        return found if isinstance(found, Outcome) else Outcome(start, found, [])
    raise ScoreFlowError(
        f"Your method {name_of(search)} returned {type(found).__name__}. It must return a workflow's source, "
        "a function from tasks to their workflows, or an Outcome."
    )


def own_functions(settings: Settings, given: dict[str, Function]) -> dict[str, Function]:
    """Those of `OWN_FUNCTIONS` that the user has replaced. `given` holds the ones that were passed in Python."""
    named = {name: spec for name, spec in settings.values(OWN_FUNCTIONS).items() if spec}
    if settings.objective in OBJECTIVES:
        del named["objective"]
    own = {name: given.get(name) or load_function(spec) for name, spec in named.items()}
    if (for_pairs := own.keys() - {"objective"}) and settings.objective not in ("score_dpo", "dpo"):
        raise ScoreFlowError(
            f"The objective {settings.objective} has no pairs, so it cannot use your {min(for_pairs)}."
        )
    if "f" in own and ("loss" in own or settings.objective == "dpo" or not settings.use_f):
        raise ScoreFlowError("f is a part of Score-DPO's loss, so it has no effect beside loss, dpo or use_f=false.")
    return own


@dataclass(frozen=True)
class Checked:
    """A user's loss, f, d or objective, whose mistakes are named before they can spoil a run."""

    role: str
    function: Function

    def __call__(self, *arguments: Any) -> Any:
        if self.role == "f":  # one score at a time, so that f may use `if` or `math`
            [scores] = arguments
            return scores.new_tensor([self.number(score) for score in scores.cpu()])
        if self.role == "d":
            return self.number(*arguments)
        each, [batch] = self.call(*arguments), arguments
        logp = batch.logp_w if self.role == "loss" else batch.logp
        shape, wanted = (tuple(logp.shape), "one loss a pair") if self.role == "loss" else ((), "the group's one loss")
        if getattr(each, "shape", None) != shape:
            got = f"the shape {tuple(each.shape)}" if hasattr(each, "shape") else type(each).__name__
            raise self.error(f"must return a tensor with {wanted}, of the shape {shape}, not {got}")
        if logp.requires_grad and not each.requires_grad:
            inputs = "logp_w or logp_l" if self.role == "loss" else "logp"
            raise self.error(f"has no gradient: it must depend on {inputs}, without detach() or item()")
        if not each.isfinite().all():
            raise self.error("gave a loss that is not finite")
        return each

    def number(self, *scores: Any) -> float:
        value = self.call(*scores)
        highest = 1 if self.role == "f" else sys.float_info.max
        if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= highest:
            wanted = "from 0 to 1" if self.role == "f" else "of 0 or more"
            raise self.error(
                f"must return a number {wanted}, and gave {value} for {', '.join(f'{s:g}' for s in scores)}"
            )
        return float(value)

    def call(self, *arguments: Any) -> Any:
        try:
            return self.function(*arguments)
        except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError) as error:
            raise self.error(f"raised {type(error).__name__}: {error}") from error

    def error(self, cause: str) -> ScoreFlowError:
        return ScoreFlowError(f"Your {self.role}, {name_of(self.function)}, {cause}.")
