"""A run of ScoreFlow in its folder: each iteration is described and saved, and the best one is chosen."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import torch

from .. import storage
from ..executors.meter import BudgetSpent
from ..generator import Generator
from ..pairs import Sample, make_groups, share_like_dpo
from ..progress import say
from ..scoreflow import Iteration, Objective, best_iteration, iterate
from ..scoring import Scorer
from ..scoring.validation import Outcome, always, validate
from ..tasks import Task
from ..train import Update, WeightedPairs, pair_terms
from ..warm_start import warm_started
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


def measures_of(updates: Sequence[Update]) -> list[Row]:
    """The lines of training.jsonl. Each loss is scaled to estimate that of all terms."""
    terms, rows = len({id(update.term) for update in updates}), []
    for update in updates:
        loss = update.term.loss
        row = {"step": update.step, "loss": terms * loss(update.logp).item(), "gradient_norm": update.gradient_norm}
        rows.append(row | (pair_measures(loss, update.logp) if isinstance(loss, WeightedPairs) else {}))
    return rows


def pair_measures(loss: WeightedPairs, logp: torch.Tensor) -> Row:
    p, weights = loss.pairs(logp), torch.tensor([pair.weight for pair in loss.group.pairs])
    share = weights / weights.sum().clamp(min=1e-30)
    each = {"pair_loss": loss.pair_loss(p), "reward_winner": p.r_w, "reward_loser": p.r_l, "margin": p.r_w - p.r_l}
    return {name: (share @ values).item() for name, values in each.items()}


def describe(done: Iteration, tasks: int) -> Row:
    """An iteration's line of history.jsonl."""
    groups = make_groups(done.trained_on)
    if 0 < len(groups) < tasks / 5:
        say(f"Warning: only {len(groups)} of {tasks} tasks give a pair. Raise k, temperature or repeats.")
    losses = {id(update.term): update.term.loss for update in done.updates}.values()
    weighted = [loss.group for loss in losses if isinstance(loss, WeightedPairs)]
    return {
        "train_score": fmean(sample.score for sample in done.new),
        "valid_first_try": fmean(not draft.fault and not draft.redraws for draft in done.drafts),
        "distinct_workflows": len({sample.workflow for sample in done.new}),
        "tasks_with_pairs": len(groups),
        "pairs": sum(len(group.pairs) for group in groups),
        "weight_on_1_0": share_like_dpo(weighted or groups),
        "updates": done.updates[-1].step + 1,
    }


def one_line(row: Row) -> str:
    line = f"iteration {row['step']}: validation {row['validation_score']:.3f}"
    if row["step"]:
        line += f"; {row['distinct_workflows']} distinct workflows"
        line += f", {row['pairs']} pairs on {row['tasks_with_pairs']} tasks"
        line += f"; {row['weight_on_1_0']:.0%} of their weight on scores (1, 0), where Score-DPO is DPO"
    return line


def no_pairs(samples: Sequence[Sample], iteration: int) -> str:
    mean = fmean(sample.score for sample in samples)
    advice = "Try easier tasks or a stronger executor" if mean < 0.5 else "Try harder tasks"
    reason = f"no task gave a pair: its workflows all tied (mean score {mean:.2f})"
    say(f"Warning: nothing to learn from in iteration {iteration}, as {reason}. {advice}, or raise k or temperature.")
    return reason
