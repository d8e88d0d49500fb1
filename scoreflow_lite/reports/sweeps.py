"""The tables and files of a sweep's result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import storage
from ..runs.folder import Run
from ..settings import outputs_folder
from .comparison import Entry, describe, mean_if_known, notes_on, pooled, price_of, variants
from .tables import Report, Table, dollars, shown


def summary_table(runs: Sequence[Run]) -> Report:
    """A row for each variant, over its seeds. Choose by the validation score: the test score is only to report."""
    found = variants(runs)
    prices, price = {run.settings.token_price for run in runs}, price_of(found)
    rows = [
        {"method": entry.label} | validation_of(entry, prices) | describe(entry, "", price)
        for entry in map(pooled, found)
    ]
    seeds = sorted({run.settings.seed for run in runs})
    over = f"pools the seeds {', '.join(map(str, seeds))}" if len(seeds) > 1 else f"is one run of seed {seeds[0]}"
    notes = [f"A row {over}.", *notes_on(found)]
    if len(prices) > 1:
        notes.append("The rows were optimized for different prices, so weigh their validation scores against tokens.")
    elif price:
        notes.append("Choose by the priced validation score, which is what the runs optimized.")
    if len({(run.settings.objective, run.settings.loss) for run in runs}) > 1:
        notes.append("Each of our objectives has its own default learning_rate and beta. Yours inherit them, untuned.")
    spent: list[Any] = [[run.summary[name] for run in runs] for name in ("executor_calls", "tokens", "dollars")]
    calls, tokens, paid = (None if None in values else sum(values) for values in spent)
    notes.append(f"All its runs together sent {calls:,} calls; tokens {shown(tokens)}; cost {dollars(paid)}.")
    return Report(rows, notes=notes)


def numbers_table(runs: Sequence[Run]) -> Table:
    """For a spreadsheet: a row for each run, and for each variant over its seeds, with one number a cell."""
    found, rows = variants(runs), []
    prices, price = {run.settings.token_price for run in runs}, price_of(found)
    for entry in (entry for seeds in found for entry in ([*seeds, pooled(seeds)] if len(seeds) > 1 else seeds)):
        single = len(entry.runs) == 1
        row: dict[str, Any] = {"method": entry.label, "seed": entry.runs[0].settings.seed if single else "pooled"}
        row |= {name.replace(" ", "_"): value for name, value in validation_of(entry, prices).items()} | entry.numbers()
        if price:
            row |= {f"priced_{name}": value for name, value in entry.at_price(price).numbers().items()}
        row |= {"calls_to_optimize": entry.optimization("calls"), "dollars_to_optimize": entry.optimization("dollars")}
        row |= {"tokens_a_task": entry.per_task("tokens"), "dollars_per_1000_tasks": entry.dollars_per_1000()}
        row["cut_replies"] = sum(run.summary["cut_replies"] for run in entry.runs)
        rows.append(row | {"folder": entry.runs[0].folder.as_posix() if single else ""})
    return Table(rows)


def validation_of(entry: Entry, prices: set[float]) -> dict[str, float | None]:
    """The scores of what each run chose. A priced one can be set only beside others at the same price."""
    names = {"validation": "validation_plain_score" if entry.runs[0].settings.token_price else "validation_score"}
    names |= {"priced validation": "validation_score"} if len(prices) == 1 and any(prices) else {}
    return {name: mean_if_known([chosen_step(run).get(key) for run in entry.runs]) for name, key in names.items()}


def chosen_step(run: Run) -> dict[str, Any]:
    if "best_iteration" in run.summary and "workflow" in run.summary:  # the template did better than the generator
        return {"validation_score": run.summary.get("template_validation_score")}
    step = run.summary.get("best_iteration", run.summary.get("best_step"))
    return next((row for row in run.history if row.get("step") == step), {})


def save(runs: Sequence[Run], figures: dict[str, bytes], out: str | None) -> str:
    """Write sweep.csv and the figures, and say where. A file that someone has edited stays."""
    default = outputs_folder() / "sweeps" / storage.fingerprint([run.folder.name for run in runs])[:8]
    folder, lines = Path(out).expanduser() if out else default, []
    for name, data in ({"sweep.csv": numbers_table(runs).csv().encode("utf-8-sig")} | figures).items():
        with storage.unedited(folder / name) as path:
            storage.write_bytes(path, data)
        lines.append(f"Wrote {path.as_posix()}" + (f", since you edited {name}." if path.name != name else "."))
    return "\n".join(lines)
