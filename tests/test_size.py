"""The library stays small enough to read."""

from pathlib import Path

import scoreflow_lite

BUDGET = 16_000


def test_the_package_is_within_its_budget_of_lines():
    files = Path(scoreflow_lite.__file__).parent.rglob("*.py")
    assert sum(len(file.read_text("utf-8").splitlines()) for file in files) <= BUDGET
