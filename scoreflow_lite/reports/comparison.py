"""Finished runs side by side: test scores, paired differences from the first, and what each cost."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from ..errors import ScoreFlowError
from ..executors.meter import RECORDED
from ..ideas import OWN_FUNCTIONS
from ..runs.folder import Run, open_run
from ..runs.identity import FREE_SETTINGS
from ..scoring.scorer import priced
from ..stats import interval, paired_interval, verdict
from ..storage import fingerprint
from .tables import Report, dollars, with_interval

UNLABELLED = {*FREE_SETTINGS, "seed", "base_url", "optimizer_base_url", "split", "score_table"}
# A difference in one of these is worth naming between methods too.
CONDITIONS = {"executor", "executor_temperature", "reply_tokens", "operators", "token_price", *OWN_FUNCTIONS}
CONDITIONS |= {"instruction", "workflows"}

Given = Run | str | os.PathLike[str]
Result = dict[str, Any]  # a line of results.jsonl, with its run's seed


@dataclass(frozen=True)
class Entry:
    """One variant of a method, on one seed or pooled over several."""

    label: str
    runs: Sequence[Run]
    results: Sequence[Result]
    pairs: Sequence[tuple[Result, Result]]  # its result and the reference's, on each task that both ran
    differs: Sequence[str] = ()  # what rules out pairing it with the reference

    @property
    def score(self) -> float:
        return fmean(result["score"] for result in self.results)

    @property
    def interval(self) -> tuple[float, float]:
        scores, groups, seeds = ([result[name] for result in self.results] for name in ("score", "group", "seed"))
        return interval(scores, groups, seeds=seeds)

    def lead(self) -> tuple[float, tuple[float, float]]:
        """Its mean score less the reference's, and the interval of that."""
        own, other = ([pair[side]["score"] for pair in self.pairs] for side in (0, 1))
        groups, seeds = ([result[name] for result, _ in self.pairs] for name in ("group", "seed"))
        return fmean(own) - fmean(other), paired_interval(own, other, groups, seeds)

    def numbers(self) -> dict[str, Any]:
        row = dict(zip(("score", "low", "high"), (self.score, *self.interval)))
        if not self.pairs:
            return row | {"verdict": "no verdict" if self.differs else ""}
        lead, bounds = self.lead()
        return row | {"lead": lead, "lead_low": bounds[0], "lead_high": bounds[1], "verdict": verdict(bounds)}

    def at_price(self, price: float) -> "Entry":
        """The same, with each score less the price of its tokens."""

        def less(result: Result) -> Result:
            return result | {"score": priced(result["score"], result["tokens"], price)}

        return replace(self, results=list(map(less, self.results)), pairs=[(less(a), less(b)) for a, b in self.pairs])

    def dollars_per_1000(self) -> float | None:
        paid = [(run.summary["cost"]["inference"]["dollars"], run) for run in self.runs]
        return mean_if_known([d and 1000 * d / run.summary["n_tasks"] / run.settings.test_repeats for d, run in paid])

    def per_task(self, name: str) -> float | None:
        """The calls or tokens that answering one test task took."""
        return mean_if_known([result[name] for result in self.results])

    def optimization(self, name: str) -> float | None:
        return mean_if_known([run.summary["cost"]["optimization"][name] for run in self.runs])


def price_of(found: Sequence[Sequence[Entry]]) -> float:
    """The token_price at which all rows can be scored: the only one that a run was optimized for, or else 0."""
    entries = [entry for seeds in found for entry in seeds]
    prices = {entry.runs[0].settings.token_price for entry in entries} - {0}
    return prices.pop() if len(prices) == 1 and all(entry.per_task("tokens") is not None for entry in entries) else 0


def mean_if_known(values: Sequence[Any]) -> float | None:
    return None if None in values else fmean(values)


def variants(runs: Sequence[Run], common: bool = False) -> list[list[Entry]]:
    """For each variant, an entry a seed. Runs are paired only within a seed, and only if they were graded alike."""
    if not runs:
        raise ScoreFlowError("There is no run to compare.")
    runs = list({run.folder.resolve(): run for run in runs}.values())
    names = labels(runs)
    found: dict[str, list[Entry]] = {label: [] for label in names}
    for seed in sorted({run.settings.seed for run in runs}):
        of_seed = {label: run for label, run in zip(names, runs) if run.settings.seed == seed}
        for entry in entries_of_seed(of_seed, names[0], common):
            found[entry.label].append(entry)
    return list(found.values())


def pooled(seeds: Sequence[Entry]) -> Entry:
    """A wording that comes up under several seeds stays one group, so pooling does not count it as fresh evidence."""
    runs, results, pairs, differs = (
        [item for entry in seeds for item in getattr(entry, name)] for name in ("runs", "results", "pairs", "differs")
    )
    return Entry(seeds[0].label, runs, results, [] if differs else pairs, list(dict.fromkeys(differs)))


def entries_of_seed(runs: dict[str, Run], reference: str, common: bool) -> Iterator[Entry]:
    rows = {label: {r["task_id"]: r | {"seed": run.settings.seed} for r in run.results} for label, run in runs.items()}
    first = reference if reference in runs else next(iter(runs))
    shared = {label: shared_tasks(runs[first], run, rows[first], rows[label], common) for label, run in runs.items()}
    tasks = [task for task in rows[first] if all(task in ids for ids in shared.values() if ids)]
    if not tasks:
        raise ScoreFlowError("No task is common to all of these runs. Compare them two at a time.")
    for label, run in runs.items():
        if not shared[label]:
            yield Entry(label, [run], list(rows[label].values()), [], ["set of tasks"])
            continue
        pairs = [(rows[label][task], rows[first][task]) for task in tasks] if first == reference != label else []
        differs = grading_differences(run, runs[first], pairs) if pairs else []
        yield Entry(label, [run], [rows[label][task] for task in tasks], [] if differs else pairs, differs)


def shared_tasks(a: Run, b: Run, ours: dict[str, Result], theirs: dict[str, Result], common: bool) -> set[str]:
    """The ids that stand for the same problem in both runs."""
    ids = ours.keys() & theirs.keys()
    if a.summary["test_tasks"] == b.summary["test_tasks"]:
        return ids
    draws = {(run.settings.difficulty, run.settings.shared_seed) for run in (a, b)}
    if "starter" in a.settings.tasks.lower().replace(":", ",").split(",") and len(draws) > 1:
        return set()  # another draw of the starter set, whose few equal tasks are chance
    if all(rows[task].get("problem_hash") for rows in (ours, theirs) for task in ids):
        return {task for task in ids if ours[task]["problem_hash"] == theirs[task]["problem_hash"]}
    if not common:
        raise ScoreFlowError(
            f"{a.folder} and {b.folder} were scored on different tasks, and one has stored only their ids. "
            "If an id stands for the same task in both, add --common (common=True)."
        )
    return ids


def grading_differences(run: Run, first: Run, pairs: Sequence[tuple[Result, Result]]) -> list[str]:
    """What would give the same replies other scores."""

    def changed(name: str) -> list[tuple[str, str]]:
        return [(a[name], b[name]) for a, b in pairs if a.get(name) and b.get(name) and a[name] != b[name]]

    own, other = (each.summary["results_version"] for each in (run, first))
    found = [f"results version ({own}, not {other})"] if own != other else []
    if run.summary["grader"] != first.summary["grader"]:
        found.append("grader")
    if keys := changed("key_hash"):
        found.append(f"answer key (on {len(keys):,} of {len(pairs):,} tasks)")
    # Without each task's own metric, the setting is all there is to go by.
    named = run.settings.metric or "the default", first.settings.metric or "the default"
    metrics = changed("metric") if pairs[0][0].get("metric") and pairs[0][1].get("metric") else [named]
    return found + [f"metric ({a}, not {b})" for a, b in metrics[:1] if a != b]


def labels(runs: Sequence[Run]) -> list[str]:
    """The method, and what tells a run from the others. Runs of one name and of different seeds are pooled."""
    settings = [(run.summary["method"], asdict(run.settings), chosen_in(run)) for run in runs]
    one_method = len({method for method, _, _ in settings}) == 1
    names, in_every_name = [], {name for _, _, chosen in settings for name in chosen if one_method}
    origins = [(f"version {run.summary['results_version']}", f"profile {run.settings.profile}") for run in runs]
    for run, (method, own, chosen), origin in zip(runs, settings, origins):
        named = (in_every_name | chosen) - UNLABELLED
        marks = ["replay"] if is_replay(run) and not all(map(is_replay, runs)) else []
        for name in (name for name in own if name in named and (name in chosen or own[name] not in (None, ()))):
            others = [other for each, other, _ in settings if each == method or name in CONDITIONS]
            # A budget is often copied from another method's run, so it differs between the seeds of one variant.
            if any(other[name] != own[name] for other in others if name != "budget" or other["seed"] == own["seed"]):
                texts = isinstance(own[name], tuple) and f"{len(own[name])} #{fingerprint(own[name])[:4]}"
                marks.append(f"{name}={texts or own[name]}")
        marks += [each for each in origin if any(each not in other for other in origins)]
        names.append(method + (f" ({', '.join(marks)})" if marks else ""))
    codes = [(name, run.summary["own_code"][:6]) for name, run in zip(names, runs)]  # one name, but edited in between
    names = [" code ".join(key) if key[1] and codes.count(key) < names.count(key[0]) else key[0] for key in codes]
    keys = [(name, run.settings.seed) for name, run in zip(names, runs)]
    return [f"{key[0]} in {run.folder.as_posix()}" if keys.count(key) > 1 else key[0] for key, run in zip(keys, runs)]


def chosen_in(run: Run) -> set[str]:
    """The settings that are not at their defaults."""
    return {name for name, value in run.settings.defaults().items() if getattr(run.settings, name) != value}


def is_replay(run: Run) -> bool:
    return run.settings.score_table or RECORDED in run.summary["notes"]


def compare(runs: Given | Iterable[Given], *more: Given | Iterable[Given], common: bool = False) -> Report:
    """A row a run, and a pooled row for a method with several seeds. The first run's method is the reference.

    Runs are compared on the tasks that they share. `common` vouches for the ids of runs that stored no more than ids.
    """
    found, rows = variants(runs_in([runs, *more]), common), []
    price = price_of(found)
    for seeds in found:
        rows += [describe(entry, str(entry.runs[0].settings.seed), price) for entry in seeds]
        if len(seeds) > 1:
            rows.append(describe(pooled(seeds), "pooled", price))
    return Report(rows, notes=notes_on(found))


def runs_in(given: Any) -> list[Run]:
    """A run, its folder, a folder of such folders, or a list of any of these."""
    if isinstance(given, str | os.PathLike):
        inside = sorted(path.parent for path in Path(given).expanduser().glob("[!.]*/summary.json"))
        return [open_run(folder) for folder in inside or [Path(given)]]
    return [given] if isinstance(given, Run) else [run for each in given for run in runs_in(each)]


def notes_on(found: Sequence[Sequence[Entry]]) -> list[str]:
    """What a reader of the table must know: the tasks, and why a verdict is missing."""
    entries = [entry for seeds in found for entry in seeds]
    used, scored = [len(entry.results) for entry in entries], [entry.runs[0].summary["n_tasks"] for entry in entries]
    count = " to ".join(f"{n:,}" for n in sorted({min(used), max(used)}))
    shared = f" that the runs share. The largest run has {max(scored):,}" if used != scored else ""
    notes = [f"Each run's score is on {count} tasks{shared}."]
    if all(is_replay(entry.runs[0]) for entry in entries):
        notes.append("All are replays of scores or replies that we recorded.")
    if price := price_of(found):
        notes.append(f"A priced score is less {price:g} for each 1,000 tokens. The test score is plain.")
    limits = {run.settings.reply_tokens for entry in entries for run in entry.runs if run.summary["cut_replies"]}
    notes += [f"Some replies were cut at reply_tokens = {limit}." for limit in sorted(limits)]
    for seeds in found[1:]:
        label = seeds[0].label
        if differs := pooled(seeds).differs:
            notes.append(f"There is no verdict on {label}, since it has another {' and another '.join(differs)}.")
        if alone := [str(entry.runs[0].settings.seed) for entry in seeds if not entry.pairs and not entry.differs]:
            notes.append(f"The first method has no run with seed {', '.join(alone)} to set {label} against.")
    return notes


def describe(entry: Entry, seed: str, price: float) -> dict[str, Any]:
    row = {"method": entry.label, "seed": seed, "tasks": len(entry.results)}
    row |= dict(zip(("test score", "against the first", "verdict"), score_cells(entry)))
    if price:
        names = "priced score", "priced, against the first", "priced verdict"
        row |= dict(zip(names, score_cells(entry.at_price(price))))
    return row | {
        "calls to optimize": round(entry.optimization("calls") or 0),
        "tokens to optimize": (tokens := entry.optimization("tokens")) and round(tokens),
        "dollars to optimize": dollars(entry.optimization("dollars")),
        "calls a task": f"{entry.per_task('calls'):.1f}",
        "tokens a task": (tokens := entry.per_task("tokens")) and round(tokens),
        "dollars per 1,000 tasks": dollars(entry.dollars_per_1000()),
        "cut replies": sum(run.summary["cut_replies"] for run in entry.runs),
    }


def score_cells(entry: Entry) -> tuple[str, str, str]:
    found = entry.numbers()
    lead = with_interval(found["lead"], (found["lead_low"], found["lead_high"]), signed=True) if entry.pairs else ""
    return with_interval(found["score"], (found["low"], found["high"])), lead, found["verdict"]


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The (cost, score) points that no other matches or beats on both, cheapest first."""
    front: list[tuple[float, float]] = []
    for cost, score in sorted(points, key=lambda point: (point[0], -point[1])):
        if not front or score > front[-1][1]:
            front.append((cost, score))
    return front
