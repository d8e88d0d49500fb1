"""The tables and files of a sweep's result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import storage
from ..profiles import OBJECTIVES
from ..runs.folder import Run
from ..settings import outputs_folder
from ..stats import verdict
from .comparison import Entry, describe, mean_if_known, notes_on, pooled, variants
from .tables import Report, Table, dollars, shown

SHOWN = ("test score", "against the first", "verdict", "calls to optimize", "tokens a task", "cut replies")


def summary_table(runs: Sequence[Run]) -> Report:
    """A row for each variant, over its seeds. Choose by the validation score: the test score is only to report."""
    found, rows = variants(runs), []
    for entry in map(pooled, found):
        row = {"method": entry.label, "validation": validation_score(entry)}
        rows.append(row | {name: value for name, value in describe(entry, "").items() if name in SHOWN})
    seeds = sorted({run.settings.seed for run in runs})
    over = f"pools the seeds {', '.join(map(str, seeds))}" if len(seeds) > 1 else f"is one run of seed {seeds[0]}"
    notes = [f"A row {over}.", *notes_on(found)]
    if {run.settings.objective for run in runs} - {"score_dpo", "dpo", "sft"}:
        notes.append("PPO, GRPO and your own objectives train on fresh samples, without keep_history and explore.")
    if any(run.settings.loss or run.settings.objective not in OBJECTIVES for run in runs):
        notes.append("Unless you set them, your function inherits beta, learning_rate and alpha, untuned for it.")
    spent: list[Any] = [[run.summary[name] for run in runs] for name in ("executor_calls", "tokens", "dollars")]
    calls, tokens, paid = (None if None in values else sum(values) for values in spent)
    notes.append(f"All its runs together sent {calls:,} calls; tokens {shown(tokens)}; cost {dollars(paid)}.")
    return Report(rows, notes=notes)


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
            row["cut_replies"] = sum(run.summary["cut_replies"] for run in entry.runs)
            rows.append(row | {"folder": entry.runs[0].folder.as_posix() if single else ""})
    return Table(rows)


def validation_score(entry: Entry) -> float | None:
    """Of what each run chose."""
    return mean_if_known([max((row["validation_score"] for row in run.history), default=None) for run in entry.runs])


def save(runs: Sequence[Run], figures: dict[str, bytes], out: str | None) -> str:
    """Write sweep.csv and the figures, and say where. A file that someone has edited stays."""
    default = outputs_folder() / "sweeps" / storage.fingerprint([run.folder.name for run in runs])[:8]
    folder, lines = Path(out).expanduser() if out else default, []
    for name, data in ({"sweep.csv": numbers_table(runs).csv().encode("utf-8-sig")} | figures).items():
        with storage.unedited(folder / name) as path:
            storage.write_bytes(path, data)
        lines.append(f"Wrote {path.as_posix()}" + (f", since you edited {name}." if path.name != name else "."))
    return "\n".join(lines)
