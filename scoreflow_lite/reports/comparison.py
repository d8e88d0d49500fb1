"""Finished runs side by side: test scores, paired differences from the first, and what each cost."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from statistics import fmean
from typing import Any

from ..errors import ScoreFlowError
from ..executors.meter import RECORDED
from ..runs.damage import Row
from ..runs.folder import Run
from ..runs.identity import FREE_SETTINGS
from ..runs.own_code import OWN_FUNCTIONS
from ..runs.upgrade import results_version
from ..settings import Settings
from ..stats import interval, paired_interval, verdict
from .pairing import Graded, graded, grading_differences, shared_tasks
from .tables import Report, dollars, what_cut_means, with_interval

UNLABELLED = (*FREE_SETTINGS, "seed", "base_url", "optimizer_base_url", "split", "score_table")
# A difference in one of these is worth naming between methods too.
CONDITIONS = ("executor", "executor_temperature", "reply_tokens", "operators", "token_price")
OTHER_TASKS = "set of tasks"

Result = Row  # a line of results.jsonl, with its run's seed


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

    @property
    def cut_replies(self) -> int:
        return sum(run.summary["cut_replies"] for run in self.runs)

    def lead(self) -> tuple[float, tuple[float, float]]:
        """Its mean score less the reference's, and the interval of that."""
        own, other = ([pair[side]["score"] for pair in self.pairs] for side in (0, 1))
        groups, seeds = ([result[name] for result, _ in self.pairs] for name in ("group", "seed"))
        return fmean(own) - fmean(other), paired_interval(own, other, groups, seeds)

    def per_task(self, name: str) -> float | None:
        """The calls or tokens that answering one test task took."""
        return mean_if_known([result[name] for result in self.results])

    def optimization(self, name: str) -> float | None:
        return mean_if_known([run.summary["cost"]["optimization"][name] for run in self.runs])


def compare(runs: Sequence[Run], common: bool = False) -> Report:
    """A row a run, and a pooled row for a method with several seeds. The first run's method is the reference.

    Runs are compared on the tasks that they share. `common` vouches for the ids of runs that stored no more than ids.
    """
    found, rows = variants(runs, common), []
    for seeds in found:
        if apart := [entry.runs[0].folder for entry in seeds if OTHER_TASKS in entry.differs]:
            raise ScoreFlowError(
                f"{apart[0]} and the first run of its seed were scored on different tasks, and have none in common. "
                "Give them the same tasks, difficulty and task_seed."
            )
        rows += [describe(entry, str(entry.runs[0].settings.seed)) for entry in seeds]
        if len(seeds) > 1:
            rows.append(describe(pooled(seeds), "pooled"))
    one_seed = len({row["seed"] for row in rows}) == 1
    return Report(rows, notes=notes_on(found), hidden=("tasks", "seed") if one_seed else ("tasks",))


def variants(runs: Sequence[Run], common: bool = False) -> list[list[Entry]]:
    """For each variant, an entry a seed. Runs are paired only within a seed, and only if they were graded alike."""
    if not runs:
        raise ScoreFlowError("There is no run to compare.")
    runs = list({run.folder.resolve(): run for run in runs}.values())
    labelled = list(zip(labels(runs), map(graded, runs), strict=True))
    found: dict[str, list[Entry]] = {label: [] for label, _ in labelled}
    for seed in sorted({run.settings.seed for run in runs}):
        of_seed = {label: each for label, each in labelled if each.run.settings.seed == seed}
        for entry in entries_of_seed(of_seed, labelled[0][0], common):
            found[entry.label].append(entry)
    return list(found.values())


def entries_of_seed(runs: dict[str, Graded], reference: str, common: bool) -> Iterator[Entry]:
    first = runs.get(reference) or next(iter(runs.values()))
    shared = {label: shared_tasks(first, each, common) for label, each in runs.items()}
    tasks = [task for task in first.results if all(task in ids for ids in shared.values() if ids)]
    if not tasks:
        raise ScoreFlowError("No task is common to all of these runs. Compare them two at a time.")
    for label, each in runs.items():
        if not shared[label]:
            yield Entry(label, [each.run], list(each.results.values()), [], [OTHER_TASKS])
            continue
        paired = reference in runs and label != reference
        differs = grading_differences(first, each, tasks) if paired else []
        pairs = [(each.results[task], first.results[task]) for task in tasks] if paired and not differs else []
        yield Entry(label, [each.run], [each.results[task] for task in tasks], pairs, differs)


def notes_on(found: Sequence[Sequence[Entry]]) -> list[str]:
    """What a reader of the table must know: the tasks, why a verdict is missing, and what else differs."""
    entries = [entry for seeds in found for entry in seeds]
    used, scored = [len(entry.results) for entry in entries], [entry.runs[0].summary["n_tasks"] for entry in entries]
    count = f"{min(used):,}" if min(used) == max(used) else f"{min(used):,} to {max(used):,}"
    notes = [f"Each run's score is on {count} tasks."]
    if used != scored:
        notes = [f"Each run's score is on the {count} tasks that the runs share. The largest run has {max(scored):,}."]
    for seeds in found[1:]:
        label = seeds[0].label
        if differs := pooled(seeds).differs:
            notes.append(f"There is no verdict on {label}, since it has another {' and another '.join(differs)}.")
        if alone := [str(entry.runs[0].settings.seed) for entry in seeds if not entry.pairs and not entry.differs]:
            notes.append(f"The first method has no run with seed {', '.join(alone)} to set {label} against.")
    cut = dict.fromkeys(what_cut_means(entry.runs[0]) for entry in entries if entry.runs[0].summary["cut_replies"])
    notes += [f"Some replies were {what}." for what in cut]
    return notes + default_differences({seeds[0].label: seeds[0].runs[0] for seeds in found})


def default_differences(runs: dict[str, Run]) -> list[str]:
    """A label leaves out defaults, but those follow the objective, the profile and the tasks, so they can differ."""
    chosen = {label: (asdict(run.settings), run.settings.defaults()) for label, run in runs.items()}
    notes = []
    for name in (spec.name for spec in fields(Settings) if spec.name not in UNLABELLED):
        if len({own[name] for own, defaults in chosen.values() if own[name] == defaults[name]}) > 1:
            values = ", ".join(f"{own[name]} for {label}" for label, (own, _) in chosen.items())
            notes.append(f"The default {name} differs too: it is {values}.")
    return notes


def labels(runs: Sequence[Run]) -> list[str]:
    """The method, with each setting that tells a run from the others and is not its profile's default."""
    chosen = [asdict(run.settings) for run in runs]
    names = []
    for run, own in zip(runs, chosen, strict=True):
        kin = [other for each, other in zip(runs, chosen) if each.summary["method"] == run.summary["method"]]
        # A budget is often copied from another method's run, so it differs between the seeds of one variant.
        among = {"budget": [other for other in kin if other["seed"] == own["seed"]]} | dict.fromkeys(CONDITIONS, chosen)
        defaults = run.settings.defaults()
        marks = ["replay"] if own["score_table"] or RECORDED in run.summary["notes"] else []
        marks += [
            f"{name}={value}"
            for name, value in own.items()
            if name not in UNLABELLED and value != defaults[name]
            if name in OWN_FUNCTIONS or any(other[name] != value for other in among.get(name, kin))
        ]
        code = run.summary.get("own_code", "")
        if code and any(each.summary.get("own_code", "") != code for each in runs if same_names(each, run)):
            marks.append(f"code {code[:6]}")
        if len({results_version(each.summary) for each in runs}) > 1:  # so that they are never pooled
            marks.append(f"version {results_version(run.summary)}")
        names.append(run.summary["method"] + (f" ({', '.join(marks)})" if marks else ""))
    keys = [(name, own["seed"]) for name, own in zip(names, chosen, strict=True)]
    return [f"{key[0]} in {run.folder.as_posix()}" if keys.count(key) > 1 else key[0] for key, run in zip(keys, runs)]


def same_names(a: Run, b: Run) -> bool:
    """Two runs may name the same function of the user's, and have run different versions of it."""
    names = [[run.summary["method"], *(run.summary["settings"].get(name) for name in OWN_FUNCTIONS)] for run in (a, b)]
    return names[0] == names[1]


def pooled(seeds: Sequence[Entry]) -> Entry:
    """A wording that comes up under several seeds stays one group, so pooling does not count it as fresh evidence."""
    runs, results, pairs, differs = (
        [item for entry in seeds for item in getattr(entry, name)] for name in ("runs", "results", "pairs", "differs")
    )
    return Entry(seeds[0].label, runs, results, [] if differs else pairs, list(dict.fromkeys(differs)))


def describe(entry: Entry, seed: str) -> dict[str, Any]:
    row = {"method": entry.label, "seed": seed, "tasks": len(entry.results)}
    row |= {"test score": with_interval(entry.score, entry.interval), "against the first": ""}
    row["verdict"] = "no verdict" if entry.differs else ""
    if entry.pairs:
        lead, bounds = entry.lead()
        row["against the first"] = with_interval(lead, bounds, signed=True)
        row["verdict"] = verdict(bounds)
    spent = [(run.summary["cost"]["inference"]["dollars"], run) for run in entry.runs]
    price = mean_if_known([paid and 1000 * paid / r.summary["n_tasks"] / r.settings.test_repeats for paid, r in spent])
    return row | {
        "calls to optimize": whole(entry.optimization("calls")),
        "tokens to optimize": whole(entry.optimization("tokens")),
        "dollars to optimize": dollars(entry.optimization("dollars")),
        "calls a task": f"{entry.per_task('calls'):.1f}",
        "tokens a task": whole(entry.per_task("tokens")),
        "dollars per 1,000 tasks": dollars(price),
        "cut replies": entry.cut_replies,
    }


def mean_if_known(values: Sequence[Any]) -> float | None:
    return None if None in values else fmean(values)


def whole(value: float | None) -> int | None:
    return None if value is None else round(value)


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The (cost, score) points that no other matches or beats on both, cheapest first."""
    front: list[tuple[float, float]] = []
    for cost, score in sorted(points, key=lambda point: (point[0], -point[1])):
        if not front or score > front[-1][1]:
            front.append((cost, score))
    return front
