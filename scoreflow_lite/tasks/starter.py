"""The starter set: synthetic tasks with computed answers.

Its eight kinds were chosen, on training wordings, so that different workflows win on them with the cpu executor. It
shows whether a generator can learn to choose per task, not how much that is worth on real data.
"""

import itertools
from collections.abc import Callable
from random import Random
from typing import Any

from . import wordings
from .task import Task

TASKS_PER_WORDING = 8
NAMES = "Mara Theo Lena Omar Ravi Nina Hugo Zoe Kenji Sofia Ivan Amy".split()
WORDS = "garden window planet silver basket candle monkey pencil rocket bridge forest marble letter pepper".split()
FIELDS = {
    "name": NAMES,
    "city": "Lisbon Oslo Cairo Lima Perth Tokyo Dublin Boston".split(),
    "job": "baker nurse pilot tailor farmer lawyer teacher dentist".split(),
    "pet": "cat dog parrot rabbit turtle hamster pony goat".split(),
    "colour": "red blue green yellow black white purple brown".split(),
}
THINGS = {
    "fruit": "apple pear plum mango cherry".split(),
    "tool": "hammer saw drill wrench chisel".split(),
    "bird": "sparrow eagle owl pigeon swan".split(),
    "musical instrument": "violin flute piano trumpet harp".split(),
    "vehicle": "truck bus tram van taxi".split(),
    "flower": "rose tulip daisy lily orchid".split(),
    "metal": "iron copper zinc gold tin".split(),
    "sport": "tennis hockey rugby golf judo".split(),
}
# A function is a reduction of a selection: (its words, its code).
SELECTIONS = (
    ("greater than {k}", "v > {k}"),
    ("less than {k}", "v < {k}"),
    ("divisible by {k}", "v % {k} == 0"),
    ("not divisible by {k}", "v % {k} != 0"),
    ("not equal to {k}", "v != {k}"),
)
REDUCTIONS = (
    ("the list of the numbers that are {}", "{}"),
    ("the count of the numbers that are {}", "len({})"),
    ("the sum of the numbers that are {}", "sum({})"),
    ("the sum of the squares of the numbers that are {}", "sum(x * x for x in {})"),
    ("the numbers that are {}, sorted from largest to smallest", "sorted({}, reverse=True)"),
    ("the count of the distinct numbers that are {}", "len(set({}))"),
    ("the last two of the numbers that are {}, each doubled", "[2 * x for x in {}[-2:]]"),
)

Fields = dict[str, Any]


def arithmetic(rng: Random, wording: str, difficulty: int) -> Fields:
    a, b = rng.randint(10**difficulty + 11, 10 ** (difficulty + 1) - 1), rng.randint(13, 98)
    return {"problem": wording.format(a=a, b=b, name=rng.choice(NAMES)), "answer": str(a * b)}


def records(rng: Random, wording: tuple[str, str], difficulty: int) -> Fields:
    people = {1: 2, 2: 3, 3: 9}[difficulty]
    rows = list(zip(rng.sample(NAMES, people), rng.sample(range(11, 99), people), strict=True))
    name, answer = rng.choice(rows)
    text = " ".join(wording[0].format(name=who, a=number) for who, number in rows)
    return {"problem": f"{text} {wording[1].format(name=name)}", "answer": str(answer)}


def shares(rng: Random, wording: str, difficulty: int) -> Fields:
    smaller, n = rng.randint(3, {1: 8, 2: 15, 3: 199}[difficulty]), rng.randint(2, 5)
    total = smaller + (smaller * n if "times" in wording else smaller + n)
    return {"problem": wording.format(total=total, n=n, name=rng.choice(NAMES)), "answer": str(smaller)}


def letters(rng: Random, wording: tuple[str, str], difficulty: int) -> Fields:
    word = "".join(rng.sample(WORDS, difficulty))
    letter = rng.choice(word)
    answer = {"reverse": word[::-1], "length": len(word), "count": word.count(letter)}[wording[0]]
    return {"problem": wording[1].format(word=word, letter=letter, name=rng.choice(NAMES)), "answer": str(answer)}


def reading(rng: Random, wording: tuple[str, str, str], difficulty: int) -> Fields:
    people = {1: 2, 2: 3, 3: 7}[difficulty]
    columns = [rng.sample(values, people) for values in FIELDS.values()]
    rows = [dict(zip(FIELDS, row, strict=True)) for row in zip(*columns, strict=True)]
    asked = rng.choice(rows)
    text = " ".join(wording[0].format(**row) for row in rows)
    return {"problem": f"{text} {wording[1].format(**asked)}", "answer": asked[wording[2]]}


def functions(rng: Random, wording: str, difficulty: int) -> Fields:
    k, name = rng.randint(3, 7), rng.choice(["solve", "compute", "process", "pick"])
    which, condition = (part.format(k=k) for part in rng.choice(SELECTIONS))
    goal, reduction = rng.choice({1: REDUCTIONS[:3], 2: REDUCTIONS[:6], 3: REDUCTIONS[3:]}[difficulty])
    solution = f"def {name}(values):\n    return " + reduction.format(f"[v for v in values if {condition}]")
    scope: dict[str, Any] = {}
    exec(solution, scope)  # our own template, not a model's text
    inputs = [rng.sample(range(1, 13), 3) + [k], *(rng.choices(range(1, 15), k=n) + [k, 2 * k, 1] for n in (3, 6, 12))]
    tests = [f"assert {name}({values}) == {scope[name](values)}" for values in inputs]
    request = wording.format(call=f"{name}(values)", goal=goal.format(which), name=rng.choice(NAMES))
    return {
        "problem": f"{request}\n{tests[0]}",
        "answer": solution,
        "entry_point": name,
        "public_tests": (tests[0],),
        "hidden_tests": "\n".join(tests[1:]),
    }


def puzzles(rng: Random, wording: str, difficulty: int) -> Fields:
    x, a, b = rng.randint(3, {1: 6, 2: 12, 3: 99}[difficulty]), rng.randint(3, 9), rng.randint(2, 9)
    return {"problem": wording.format(a=a, b=b, c=a * x + b, name=rng.choice(NAMES)), "answer": str(x)}


def categories(rng: Random, wording: str, difficulty: int) -> Fields:
    offered = {kind: rng.choice(THINGS[kind]) for kind in rng.sample(list(THINGS), 2 * difficulty)}
    kind, words = rng.choice(list(offered)), ", ".join(offered.values())
    return {"problem": wording.format(kind=kind, words=words, name=rng.choice(NAMES)), "answer": offered[kind]}


KINDS: dict[str, tuple[str, Callable[[Random, Any, int], Fields], tuple[Any, ...]]] = {
    "arithmetic": ("math", arithmetic, wordings.ARITHMETIC),
    "reading": ("qa", reading, wordings.READING),
    "functions": ("code", functions, wordings.FUNCTIONS),
    "records": ("math", records, wordings.RECORDS),
    "letters": ("qa", letters, wordings.LETTERS),
    "shares": ("math", shares, wordings.SHARES),
    "puzzles": ("math", puzzles, wordings.PUZZLES),
    "categories": ("qa", categories, wordings.CATEGORIES),
}


def starter_tasks(seed: int = 0, difficulty: int = 2, family: str | None = None) -> list[Task]:
    """Ordered so that the first n tasks of a split cover its kinds, and then its wordings, evenly."""
    tasks, seen = [], set()
    for number, (place, split), kind in itertools.product(
        range(TASKS_PER_WORDING), enumerate(wordings.SPLIT_OF_PLACE), KINDS
    ):
        its_family, make, texts = KINDS[kind]
        rng = Random(f"starter {seed} {kind} {place} {number}")
        while (made := make(rng, texts[place], difficulty))["problem"] in seen:
            pass
        seen.add(made["problem"])
        if family in (None, its_family):
            group, metric = f"{kind}-{place}", "f1" if made["answer"].isalpha() else ""
            fields: dict[str, Any] = dict(made, group=group, kind=kind, metric=metric, split=split)
            tasks.append(Task(f"{group}-{number}", its_family, **fields))
    return tasks
