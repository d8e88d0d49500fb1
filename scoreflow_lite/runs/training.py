"""A run of ScoreFlow: each iteration is validated, described and saved, and the best one is chosen."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from .. import storage
from ..executors.meter import BudgetSpent
from ..generator import Generator
from ..models.processes import from_first_process
from ..pairs import Sample, make_groups, merge, share_like_dpo
from ..progress import say
from ..rivals.objectives import make_terms
from ..rivals.outcome import Outcome, validate
from ..scoreflow import Iteration, Objective, iterate
from ..scoring import Scorer
from ..settings import Settings
from ..tasks import Task
from ..train import PairTerm
from .checkpoints import State, policy, resume, save

UNAIDED_SAMPLES = 24
AVERAGED = ("loss", "margin", "reward_winner", "reward_within_1", "theorem_holds")


def search(
    scorer: Scorer, tasks: Sequence[Task], validation: Sequence[Task], folder: Path, objective: Objective = make_terms
) -> Outcome:
    settings = scorer.settings
    generator, state = resume(scorer, tasks, folder)

    def finish(row: dict[str, Any]) -> None:
        validated = from_first_process(validate, scorer, generator.write, validation)
        state.history.append({"step": len(state.history), **row, **validated})
        save(state, generator, scorer, folder)
        say(one_line(state.history[-1], settings))

    stopped = "the budget was spent"
    with suppress(BudgetSpent):
        if not state.history:
            finish({"train_score": None})
        iterations = iterate(generator, scorer, tasks, objective, state.samples)
        while not (reason := reason_to_stop(state, settings)):
            done = next(iterations)
            if not done.terms:
                reason = no_pairs(done.new, done.number)
                break
            state.samples += done.new
            state.training += [{"iteration": done.number, **row} for row in done.measures]
            finish(describe(done, len(tasks)))
        stopped = reason
    updates = sum(row.get("updates", 0) for row in state.history)
    details: dict[str, Any] = {"best_iteration": state.best, "stopped": stopped, "updates": updates}
    grammar = generator.grammar.lark() if settings.grammar else None
    details["prompt"] = {"system": generator.system, "grammar": grammar}
    storage.write(folder / "train_tasks.jsonl", ({"task_id": task.id, "problem": task.problem} for task in tasks))
    if not settings.score_table:  # the table has no score for what is written freely
        details["valid_unaided"] = unaided_validity(generator, validation)
    return Outcome(policy(generator, folder, 0), policy(generator, folder, state.best), state.history, details)


def reason_to_stop(state: State, settings: Settings) -> str | None:
    done = len(state.history) - 1
    scores = [row["validation_score"] for row in state.history]
    if done >= settings.iterations:
        return "all iterations were run"
    return "the validation score stopped rising" if done - scores.index(max(scores)) >= settings.patience else None


def unaided_validity(generator: Generator, tasks: Sequence[Task]) -> float:
    """How often the last iteration's generator writes a valid workflow without the grammar, on the first try."""
    drafts = generator.sample(tasks[:UNAIDED_SAMPLES], label="unaided", grammar=False, redraws=0, reject_template=False)
    return fmean(not draft.fault for draft in drafts)


def no_pairs(samples: Sequence[Sample], iteration: int) -> str:
    mean = fmean(sample.score for sample in samples)
    advice = "Try easier tasks or a stronger executor" if mean < 0.5 else "Try harder tasks"
    reason = f"no task gave a pair: its workflows all tied (mean score {mean:.2f})"
    say(f"Warning: nothing to learn from in iteration {iteration}, as {reason}. {advice}, or raise k or temperature.")
    return reason


def describe(done: Iteration, tasks: int) -> dict[str, Any]:
    """An iteration's line of history.jsonl."""
    groups = make_groups(done.trained_on)
    if 0 < len(groups) < tasks / 5:
        say(f"Warning: only {len(groups)} of {tasks} tasks give a pair. Raise k, temperature or repeats.")
    weighted = [term.group for term in done.terms if isinstance(term, PairTerm)]
    row = {
        "train_score": fmean(sample.score for sample in done.new),
        "sampled": len(done.drafts),
        "valid_first_try": fmean(not draft.fault and not draft.redraws for draft in done.drafts),
        "distinct_workflows": len({sample.workflow for sample in done.new}),
        "distinct_per_task": fmean(len(group.samples) for group in merge(done.new)),
        "tasks_with_new_pairs": len(make_groups(done.new)),
        "tasks_with_pairs": len(groups),
        "pairs": sum(len(group.pairs) for group in groups),
        "weight_on_1_0": share_like_dpo(weighted or groups),
        "updates": int(done.measures[-1]["step"]) + 1,
        "gradient_over_1": fmean(each["gradient_norm"] > 1 for each in done.measures),
    }
    return row | {name: fmean(each[name] for each in done.measures) for name in AVERAGED if name in done.measures[0]}


def one_line(row: dict[str, Any], settings: Settings) -> str:
    replayed = " (replay)" if settings.score_table else ""
    line = f"iteration {row['step']}{replayed}: validation {row['validation_score']:.3f}"
    if row["step"]:
        line += f"; {row['distinct_workflows']} distinct workflows"
        line += f", {row['pairs']} pairs on {row['tasks_with_pairs']} tasks"
        line += f"; {row['weight_on_1_0']:.0%} of their weight on scores (1, 0), where Score-DPO is DPO"
    return line
