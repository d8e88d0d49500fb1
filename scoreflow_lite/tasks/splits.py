"""Train, validation and test.

The paper gives a fifth of a benchmark to optimization and the rest to testing. A third of that fifth is held out here
for validation, so that no choice is made on test tasks. A user's own tasks are usually too few to learn from in that
way, so half of them train.
"""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from ..errors import ScoreFlowError
from ..settings import Settings
from .task import Task

SHARES = {"train": 2 / 15, "validation": 1 / 15, "test": 4 / 5}
OWN_SHARES = {"train": 1 / 2, "validation": 1 / 5, "test": 3 / 10}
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
    if odd := next((task for task in unique if task.split not in ("", *SHARES)), None):
        raise ScoreFlowError(f"Task {odd.id} has the split '{odd.split}'. Use train, validation or test.")
    places = {task.group: task.split for task in unique if task.split and not (published and task.split == "test")}
    fixed_groups = set(places)
    by_source: dict[str, list[list[Task]]] = {name: [] for name in SHARES}
    for source in gather(unique, lambda task: task.source):
        groups = gather(task for task in source if not task.split)
        random.Random(settings.shared_seed).shuffle(groups)
        usual_shares = SHARES if source[0].benchmark else OWN_SHARES
        place_groups(groups, places, SHARES_WITHOUT_TEST if published else usual_shares)
        for name in SHARES:
            drawn = interleave(group for group in groups if places[group[0].group] == name)
            by_source[name].append([task for task in source if task.split == name] + drawn)
    parts = {name: interleave(by_source[name]) for name in SHARES}
    if empty := [name for name in SHARES if not parts[name]]:
        raise ScoreFlowError(
            f"No task is left for {' or '.join(empty)}. Splitting needs at least 3 different problems or passages, and "
            f"these tasks have {len(places)}. If they name their splits, give every split some."
        )
    if set(places) != fixed_groups:  # where the source fixes every task's split, a size is only a cap
        open_parts = {name: parts[name] for name in (SHARES_WITHOUT_TEST if published else SHARES)}
        parts |= resized(open_parts, fixed_groups, settings)
    train, validation, test = (parts[name][: getattr(settings, f"n_{name}")] for name in SHARES)
    return Splits(train, validation, test, len(tasks) - len(unique))


def named_sizes(settings: Settings) -> dict[str, int]:
    """The sizes that the user asked for. Those that come from a profile are only caps."""
    sizes = {name: getattr(settings, f"n_{name}") for name in SHARES if f"n_{name}" in settings.given}
    return {name: size for name, size in sizes.items() if size is not None}


def resized(parts: dict[str, list[Task]], fixed_groups: set[str], settings: Settings) -> dict[str, list[Task]]:
    """Move whole groups until each named split has its size, and the others have the rest.

    Groups leave from a split's end and join at another's, so that runs of different sizes share most of their tasks.
    """
    named = {name: size for name, size in named_sizes(settings).items() if name in parts}
    unnamed = [name for name in parts if name not in named]
    sizes = {name: len(part) for name, part in parts.items()}
    staying = {name: gather(task for task in parts[name] if task.group not in fixed_groups) for name in parts}
    joining: dict[str, list[list[Task]]] = {name: [] for name in parts}

    def move(giver: str, taker: str) -> None:
        group = staying[giver].pop()
        joining[taker].append(group)
        sizes[giver] -= len(group)
        sizes[taker] += len(group)

    def plenty(name: str) -> tuple[bool, float]:
        """Whether a split has more than it will use, and how it has grown."""
        return sizes[name] > (getattr(settings, f"n_{name}") or math.inf), sizes[name] / len(parts[name])

    def can_give(name: str) -> bool:
        return bool(staying[name]) and sizes[name] - len(staying[name][-1]) >= named.get(name, 1)

    for name, size in named.items():
        while sizes[name] < size:
            givers = [other for other in parts if other != name and can_give(other)]
            if not givers:
                asked = " and ".join(f"n_{name} = {size}" for name, size in named.items())
                raise ScoreFlowError(
                    f"The tasks cannot be split with {asked}: tasks on one passage stay together, a task that names "
                    f"its split keeps it, and the splits share {sum(sizes.values()):,} different tasks. Ask for fewer."
                )
            move(max(givers, key=plenty), name)
    for name, size in named.items():
        in_use = {task.group for task in parts[name][:size]}
        while unnamed and can_give(name) and staying[name][-1][0].group not in in_use:
            move(name, min(unnamed, key=plenty))
    moved = {group[0].group for groups in joining.values() for group in groups}
    return {name: [t for t in parts[name] if t.group not in moved] + interleave(joining[name]) for name in parts}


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


def gather(tasks: Iterable[Task], key: Callable[[Task], str] = lambda task: task.group) -> list[list[Task]]:
    found: dict[str, list[Task]] = {}
    for task in tasks:
        found.setdefault(key(task), []).append(task)
    return list(found.values())


def interleave(lists: Iterable[list[Task]]) -> list[Task]:
    """One from each list in turn, so that any prefix covers the lists evenly."""
    return [task for task in chain.from_iterable(zip_longest(*lists)) if task is not None]
