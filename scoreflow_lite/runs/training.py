"""A run of ScoreFlow in its folder: each iteration is described and saved, and the best one is chosen."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import storage
from ..executors.meter import BudgetSpent
from ..progress import say
from ..scoreflow import Objective, best_iteration, iterate
from ..scoring import Scorer
from ..scoring.validation import Outcome, always, validate
from ..tasks import Task
from ..train import pair_terms
from .checkpoints import policy, resume, save
from .diagnostics import describe, measures_of, no_pairs, one_line


def search(
    scorer: Scorer, tasks: Sequence[Task], validation: Sequence[Task], folder: Path, objective: Objective = pair_terms
) -> Outcome:
    """The gain is counted from the template, and a generator that validates below the template gives way to it."""
    settings = scorer.settings
    generator, state = resume(scorer, tasks, validation, folder)
    template = always(generator.template)

    def finish(row: dict[str, Any]) -> None:
        state.history.append({"step": len(state.history), **row})
        save(state, generator, scorer, folder)
        say(one_line(state.history[-1]))

    template_score = state.history[0].get("template_score") if state.history else None  # a resumed run has it
    stopped = "the budget was spent"
    with suppress(BudgetSpent):
        if template_score is None:
            template_score = validate(scorer, template, validation)["validation_score"]
        say(f"the template: validation {template_score:.3f}" + (" (replay)" if settings.score_table else ""))
        if not state.history:
            untrained = validate(scorer, generator.write, validation)
            finish({"train_score": None, "template_score": template_score} | untrained)
        tied = ""
        for done in iterate(generator, scorer, tasks, validation, state.scores, state.samples, objective):
            if not done.updates:
                tied = no_pairs(done.new, done.number)
                break
            measures = measures_of(done.updates)
            state.samples += done.new
            state.training += [{"iteration": done.number, **row} for row in measures]
            finish(describe(done, measures, len(tasks)) | done.validation)
        ran_all = len(state.history) > settings.iterations
        stopped = tied or ("all iterations were run" if ran_all else "the validation score stopped rising")

    storage.write(folder / "train_tasks.jsonl", ({"task_id": task.id, "problem": task.problem} for task in tasks))
    best = best_iteration(state.scores) if state.history else 0
    details: dict[str, Any] = {
        "best_iteration": best,
        "stopped": stopped,
        "updates": sum(row.get("updates", 0) for row in state.history),
        "template_validation_score": template_score,
        "prompt": {"system": generator.system, "grammar": generator.grammar.lark() if settings.grammar else None},
    }
    if not state.history or state.scores[best] < (template_score or 0):
        say("No iteration validated as well as the template, so the template is the result.")
        return Outcome(template, template, state.history, details | {"workflow": generator.template})
    return Outcome(template, policy(generator, folder, best), state.history, details)
