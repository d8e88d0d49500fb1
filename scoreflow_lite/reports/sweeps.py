"""A sweep: a run for every combination of some settings, and the tables and files of its result."""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .. import storage
from ..errors import ScoreFlowError
from ..runs.damage import history_of
from ..runs.folder import FORMAT, Run, read_versioned
from ..runs.own_code import name_of
from ..stats import verdict
from .comparison import UNLABELLED, Entry, describe, mean_if_known, notes_on, pooled, variants
from .tables import Report, Table

MOST_RUNS = 1000
# A comma belongs to the value of these, so they are never swept.
WHOLE = (
    "tasks test_tasks question answer operators extra_operators lora_targets extra_body optimizer_extra_body out cache"
).split()
SHOWN = ("test score", "against the first", "verdict", "calls to optimize", "tokens a task", "cut replies")
TITLES = {"score_dpo": "Score-DPO", "dpo": "DPO", "sft": "SFT", "ppo": "PPO", "grpo": "GRPO"}
WRITTEN = ".written.json"  # a hash of each file as the sweep wrote it


def values_of(given: Any) -> list[Any]:
    if isinstance(given, str):
        return list(dict.fromkeys(value.strip() for value in given.split(",") if value.strip())) or [given]
    return list(given) if isinstance(given, list | tuple | range) else [given]


def grid(method: Any, options: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Each run's method and options. Seeds change slowest, so that a sweep cut short has whole seeds."""
    choices = {name: [value] if name in WHOLE else values_of(value) for name, value in options.items()}
    choices = {"seed": [None], "method": values_of(method)} | choices
    if empty := [name for name, values in choices.items() if not values]:
        raise ScoreFlowError(f"The sweep has no value for {empty[0]}.")
    if (size := math.prod(map(len, choices.values()))) > MOST_RUNS:
        raise ScoreFlowError(f"This sweep has {size:,} runs, over the limit of {MOST_RUNS:,}.")
    runs = []
    for values in itertools.product(*choices.values()):
        chosen = dict(zip(choices, values))
        if options.get("out"):
            swept = [f"{name}-{label(chosen[name])}" for name in choices if name == "method" or len(choices[name]) > 1]
            chosen["out"] = os.path.join(options["out"], "_".join(swept))
        runs.append((chosen.pop("method"), chosen))
    return runs


def label(value: Any) -> str:
    return re.sub(r"[^\w.]+", "-", name_of(value) if callable(value) else str(value))


def named_variants(runs: Sequence[Run]) -> list[list[Entry]]:
    """The variants under plain names, which hold only what was swept: "Score-DPO", or "DPO, beta=0.1"."""
    found = variants(runs)
    firsts = [seeds[0].runs[0] for seeds in found]
    chosen = [asdict(run.settings) for run in firsts]
    swept = [
        name
        for name in chosen[0]
        if name not in UNLABELLED and len({own[name] for own in chosen}) > 1
        if any(own[name] != run.settings.defaults()[name] for own, run in zip(chosen, firsts))
    ]
    names = []
    for run, own in zip(firsts, chosen):
        words = [run.summary["method"]] if len({each.summary["method"] for each in firsts}) > 1 else []
        if "objective" in swept or ("loss" in swept and not own["loss"]):
            words.append(TITLES.get(own["objective"], own["objective"]))
        if "loss" in swept and own["loss"]:
            words.append(own["loss"])
        words += [f"{name}={own[name]}" for name in swept if name not in ("objective", "loss")]
        names.append(", ".join(words))
    if "" in names or len(set(names)) < len(names):  # one variant, or two functions of one name
        return found
    return [[replace(entry, label=name) for entry in seeds] for name, seeds in zip(names, found)]


def summary_table(runs: Sequence[Run]) -> Report:
    """A row for each variant, over its seeds. Choose by the validation score: the test score is only to report."""
    found, rows = named_variants(runs), []
    for entry in map(pooled, found):
        row = {"method": entry.label, "validation": validation_score(entry)}
        rows.append(row | {name: value for name, value in describe(entry, "").items() if name in SHOWN})
    seeds = sorted({run.settings.seed for run in runs})
    over = f"pools the seeds {', '.join(map(str, seeds))}" if len(seeds) > 1 else f"is one run of seed {seeds[0]}"
    replayed = ", replayed from the score table" if all(run.settings.score_table for run in runs) else ""
    inherited = [note for each in found if (note := what_is_inherited(each[0]))]
    return Report(rows, notes=[f"A row {over}{replayed}.", *notes_on(found), *on_sampling(found), *inherited])


def on_sampling(found: Sequence[Sequence[Entry]]) -> list[str]:
    """Objectives differ in what they are shown, too."""
    trained = {each[0].label: each[0].runs[0].settings for each in found if "updates" in each[0].runs[0].summary}
    if len({settings.objective for settings in trained.values()}) < 2:
        return []
    from ..scoreflow import on_policy

    fresh = [name for name, settings in trained.items() if on_policy(settings)]
    if not 0 < len(fresh) < len(trained):
        return []
    return [f"Only fresh samples train {', '.join(fresh)}, so keep_history and explore apply to the other rows alone."]


def what_is_inherited(entry: Entry) -> str | None:
    """A user's loss or objective trains with settings that were chosen for one of ours."""
    settings = entry.runs[0].settings
    if not settings.loss and settings.objective in TITLES:
        return None
    defaults = settings.defaults()
    kept = [
        f"{name}={defaults[name]}" for name in ("beta", "learning_rate") if getattr(settings, name) == defaults[name]
    ]
    if settings.objective == "score_dpo" and settings.alpha and not settings.d:
        kept.append(f"the pair weight d with alpha={settings.alpha:g} (alpha=0 weights all pairs alike)")
    source = f" from {TITLES[settings.objective]}" if settings.objective in TITLES else ""
    return f"{entry.label} inherits these{source}, untuned for it: {'; '.join(kept)}." if kept else None


def numbers_table(runs: Sequence[Run]) -> Table:
    """For a spreadsheet: a row for each run, and for each variant over its seeds, with one number a cell."""
    rows = []
    for seeds in variants(runs):
        for entry in [*seeds, pooled(seeds)] if len(seeds) > 1 else seeds:
            single = len(entry.runs) == 1
            row: dict[str, Any] = {"method": entry.label, "seed": entry.runs[0].settings.seed if single else "pooled"}
            row |= {"validation": validation_score(entry), "score": entry.score}
            row |= dict(zip(("low", "high"), entry.interval))
            row |= {"calls_to_optimize": entry.optimization("calls"), "tokens_a_task": entry.per_task("tokens")}
            if entry.pairs:
                lead, bounds = entry.lead()
                row |= {"lead": lead, "lead_low": bounds[0], "lead_high": bounds[1], "verdict": verdict(bounds)}
            elif entry.differs:
                row["verdict"] = f"no verdict: another {' and another '.join(entry.differs)}"
            rows.append(
                row | {"cut_replies": entry.cut_replies, "folder": entry.runs[0].folder.as_posix() if single else ""}
            )
    return Table(rows)


def validation_score(entry: Entry) -> float | None:
    """Of what each run chose."""
    best = [max((row["validation_score"] for row in history_of(run)), default=None) for run in entry.runs]
    return mean_if_known(best)


def save(folder: Path, files: dict[str, bytes]) -> list[str]:
    """Write the files, and return their names. One that someone has edited stays, and the new one gets a number."""
    written: dict[str, Any] = {}
    with suppress(ScoreFlowError):  # without the hashes, every file that differs counts as edited
        written = read_versioned(folder / WRITTEN)
    names = []
    for name, data in files.items():
        path, numbers, digest = folder / name, itertools.count(2), hashlib.sha256(data).hexdigest()
        while os.path.lexists(path) and digest_of(path) not in (digest, written.get(path.name)):
            path = (folder / name).with_stem(f"{Path(name).stem}-{next(numbers)}")
        storage.write_bytes(path, data)
        written[path.name] = digest
        names.append(path.name)
    storage.write(folder / WRITTEN, written | {"format": FORMAT})
    return names


def digest_of(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:  # Windows locks a sheet that is open
        return "unreadable"
