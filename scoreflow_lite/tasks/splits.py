"""Train, validation and test.

The paper gives a fifth of the tasks to optimization and the rest to testing. A third of that fifth is held out here
for validation, so that no choice is made on test tasks.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from ..errors import ScoreFlowError
from ..settings import Settings
from ..task import Task

SHARES = {"train": 2 / 15, "validation": 1 / 15, "test": 4 / 5}
SHARES_WITHOUT_TEST = {"train": 2 / 3, "validation": 1 / 3}


@dataclass(frozen=True)
class Splits:
    train: list[Task]
    validation: list[Task]
    test: list[Task]
    dropped: int = 0  # tasks that repeated an earlier task's problem


def split_tasks(tasks: Sequence[Task], settings: Settings) -> Splits:
    """Split by `Task.split` where it is set, and otherwise by the seed, keeping each group together."""
    published = bool(settings.test_tasks)
    if published:  # a published test split stays whole, and gains no task
        tasks = sorted(tasks, key=lambda task: task.split != "test")
    unique = [copies[0] for copies in gather(tasks, lambda task: " ".join(task.problem.split()))]
    places = fixed_places([task for task in unique if not (published and task.split == "test")])
    shares: dict[str, list[list[Task]]] = {name: [] for name in SHARES}
    for source in gather(unique, lambda task: task.source):
        groups = gather([task for task in source if not task.split], lambda task: task.group)
        random.Random(settings.shared_seed).shuffle(groups)
        place_groups(groups, places, SHARES_WITHOUT_TEST if published else SHARES)
        for name in SHARES:
            drawn = interleave(group for group in groups if places[group[0].group] == name)
            shares[name].append([task for task in source if task.split == name] + drawn)
    train, validation, test = (interleave(shares[name])[: getattr(settings, f"n_{name}")] for name in SHARES)
    if empty := [name for name in SHARES if not any(shares[name])]:
        cause = (
            "Give every split some tasks, or leave the split unset."
            if any(task.split for task in unique)
            else f"Splitting needs at least 3 different problems or passages, and these tasks have {len(places)}."
        )
        raise ScoreFlowError(f"No task is left for {' or '.join(empty)}. {cause}")
    return Splits(train, validation, test, len(tasks) - len(unique))


def fixed_places(tasks: list[Task]) -> dict[str, str]:
    for task in tasks:
        if task.split and task.split not in SHARES:
            raise ScoreFlowError(f"Task {task.id} has the split '{task.split}'. Use train, validation or test.")
    return {task.group: task.split for task in tasks if task.split}


def place_groups(groups: list[list[Task]], places: dict[str, str], shares: dict[str, float]) -> None:
    """Give each new group of one source to a split that has none yet, or else to the one furthest below its share."""
    sizes = dict.fromkeys(shares, 0)
    total = sum(map(len, groups))
    unused = set(shares) - set(places.values())
    for group in groups:
        neediest = min(
            shares, key=lambda name: (name not in unused, sizes[name] > 0, sizes[name] - shares[name] * total)
        )
        name = places.setdefault(group[0].group, neediest)
        sizes[name] += len(group)
        unused.discard(name)


def gather(tasks: Iterable[Task], key: Callable[[Task], str]) -> list[list[Task]]:
    found: dict[str, list[Task]] = {}
    for task in tasks:
        found.setdefault(key(task), []).append(task)
    return list(found.values())


def interleave(lists: Iterable[list[Task]]) -> list[Task]:
    """One from each list in turn, so that any prefix covers the lists evenly."""
    return [task for task in chain.from_iterable(zip_longest(*lists)) if task is not None]
