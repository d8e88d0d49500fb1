"""A run of ScoreFlow in its folder: each iteration is described and saved, and the best one is chosen."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from .. import storage
from ..executors.meter import BudgetSpent
from ..generator import Generator
from ..pairs import Sample
from ..progress import say
from ..scoreflow import Objective, best_iteration, iterate
from ..scoring import Scorer
from ..scoring.validation import Outcome, always, validate
from ..tasks import Task
from ..train import pair_terms
from ..warm_start import warm_started
from .diagnostics import describe, measures_of, no_pairs, one_line
from .folder import FORMAT, Row, adapter_path


def search(
    scorer: Scorer, tasks: Sequence[Task], validation: Sequence[Task], folder: Path, objective: Objective = pair_terms
) -> Outcome:
    """The gain is counted from the template, which is the result unless a trained generator validates as well."""
    generator, history, samples, training = resume(scorer, tasks, folder)
    settings, template = scorer.settings, always(generator.template)

    def finish(row: Row) -> None:
        """The checkpoint goes last, so it never names a missing adapter."""
        generator.save(adapter_path(folder, len(history)))
        history.append({"step": len(history), **row})
        storage.write(folder / "samples.jsonl", map(asdict, samples))
        storage.write(folder / "training.jsonl", training)
        storage.write(folder / "checkpoint.json", {"format": FORMAT, "history": history, "meter": scorer.meter.state()})
        say(one_line(history[-1]))

    def scores() -> list[float]:
        return [row["validation_score"] for row in history]

    stopped = "the budget was spent"
    with suppress(BudgetSpent):
        if not history:
            to_beat = validate(scorer, template, validation)["validation_score"]
            say(f"the template: validation {to_beat:.3f}" + (" (replay)" if settings.score_table else ""))
            finish({"train_score": None, "template_score": to_beat} | validate(scorer, generator.write, validation))
        tied = ""
        for done in iterate(generator, scorer, tasks, validation, scores(), samples, objective):
            if not done.updates:
                tied = no_pairs(done.new, done.number)
                break
            samples += done.new
            training += [{"iteration": done.number, **row} for row in measures_of(done.updates)]
            finish(describe(done, len(tasks)) | done.validation)
        ran_all = len(history) > settings.iterations
        stopped = tied or ("all iterations were run" if ran_all else "the validation score stopped rising")

    storage.write(folder / "train_tasks.jsonl", ({"task_id": task.id, "problem": task.problem} for task in tasks))
    best = 1 + best_iteration(scores()[1:]) if history[1:] else 0  # an untrained generator can only be lucky
    details = {"best_iteration": best, "stopped": stopped, "updates": sum(row.get("updates", 0) for row in history)}
    if not best or scores()[best] < history[0]["template_score"]:
        say("No trained generator validated as well as the template, so the template is the result.")
        return Outcome(template, template, history, details | {"workflow": generator.template})
    generator.load(adapter_path(folder, best))
    return Outcome(template, generator.write, history, details)


def resume(scorer: Scorer, tasks: Sequence[Task], folder: Path) -> tuple[Generator, list[Row], list[Sample], list[Row]]:
    """The generator, the history, the samples and the updates after the last finished iteration."""
    if not (folder / "checkpoint.json").exists():
        return warm_started(scorer, tasks), [], [], []
    saved = storage.read_versioned(folder / "checkpoint.json", FORMAT)
    done = len(saved["history"]) - 1
    say(f"Resuming after iteration {done}.")
    scorer.meter.restore(saved["meter"])
    generator = Generator(scorer.settings, scorer.operators)
    generator.load(adapter_path(folder, 0))
    generator.reference = generator.weights()
    generator.load(adapter_path(folder, done))
    samples, training = (
        [row for row in storage.read(folder / name) if row["iteration"] <= done]
        for name in ("samples.jsonl", "training.jsonl")
    )
    return generator, saved["history"], [Sample(**row | {"ids": tuple(row["ids"])}) for row in samples], training
