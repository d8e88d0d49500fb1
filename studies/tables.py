"""Rebuilds the measured tables and the figures of the README and docs/ from outputs/reference/.

python studies/tables.py

A table stands in a page between `<!-- table: NAME -->` and `<!-- end -->`, and the function NAME makes its rows.
"""

import re
from pathlib import Path

import result_tables
import speed_tables
from speed_tables import Rows

from scoreflow_lite.profiles import PROFILES
from scoreflow_lite.reports.tables import Table
from scoreflow_lite.settings import SPECS

ROOT = Path(__file__).parents[1]
MAIN_SETTINGS = "profile tasks seed out executor base_url score_table objective loss k iterations budget".split()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def as_code(value: object) -> str:
    text = str(value).lower() if value is None or isinstance(value, bool) else str(value)
    return f"`{text.removeprefix('HuggingFaceTB/')}`"


def settings_rows(names: list[str]) -> Rows:
    for name in names:
        text, choices = SPECS[name].metadata["help"], ", ".join(SPECS[name].metadata["choices"])
        others = [f"{profile} {as_code(values[name])}" for profile, values in PROFILES.items() if name in values]
        yield {
            "Name": f"`{name}`",
            "Meaning": text[0].upper() + text[1:] + (f": {choices}" if choices else ""),
            "Default": as_code(SPECS[name].default),
            "Profiles that change it": "; ".join(others),
        }


def main_settings() -> Rows:
    return settings_rows([name for name in SPECS if name in MAIN_SETTINGS])


def other_settings() -> Rows:
    return settings_rows([name for name in SPECS if name not in MAIN_SETTINGS])


def rebuilt(text: str) -> str:
    makers = vars(speed_tables) | vars(result_tables) | globals()

    def table(found: re.Match[str]) -> str:
        return f"{found[1]}\n\n{Table(list(makers[found[2]]()), markdown=True)}\n\n<!-- end -->"

    return re.sub(r"(<!-- table: (\w+) -->).*?<!-- end -->", table, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rebuilt(page.read_text(encoding="utf-8")), encoding="utf-8")
    result_tables.headline_figure().savefig(ROOT / "docs" / "results.png")
    result_tables.priced_figure().savefig(ROOT / "docs" / "priced.png")
