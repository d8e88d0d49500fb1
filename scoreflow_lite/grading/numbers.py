"""Numbers as people and models write them: $1,200.50, -3, 3/4, \\frac{3}{4}, 1e6."""

import re
from fractions import Fraction
from unicodedata import normalize

# The bounds on length keep a runaway reply from becoming a huge computation.
DECIMAL = r"(?:(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,200})(?:\.\d{1,200})?|(?<![\w.])\.\d{1,200})"
NUMBER = re.compile(rf"(?:(?<![\w)])-)?(?:\d{{1,9}} (?=\d+/\d))?{DECIMAL}(?:[eE][-+]?\d{{1,3}}\b|/{DECIMAL})?")
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


def plain(text: str) -> str:
    """Without the currency signs and the LaTeX that may stand inside a number."""
    text = re.sub(r"\\?[$€£¥]|\\!", "", text).replace("−", "-").replace("{,}", ",")
    text = re.sub(r"(?<![\w)] )(?<![\w)])[–—‐‑](?=[\d.])|(?<= )[–‐‑](?=\d)", "-", text)  # a dash for a minus
    text = re.sub(r"(\d?) ?([¼-¾⅐-⅞])", lambda part: f"{part[1]} {normalize('NFKC', part[2])}".replace("⁄", "/"), text)
    text = re.sub(r"(?<=\d)(?:\\,|[\u00a0\u202f\u2009])(?=\d{3}(?!\d))", ",", text)
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text)
    return re.sub(r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}", r"\1/\2", text)


def numbers_in(text: str) -> list[str]:
    return NUMBER.findall(plain(text))


def as_number(text: str) -> Fraction | None:
    """The exact value of a text that is one number, with at most a currency sign, a percent sign or a full stop."""
    text = plain(text).strip().removesuffix(".").rstrip("\\% ").removeprefix("+")
    if not NUMBER.fullmatch(text):
        return None
    whole, _, rest = text.lstrip("-").replace(",", "").rpartition(" ")
    top, _, bottom = rest.partition("/")
    if Fraction(bottom or 1) == 0:
        return None
    value = Fraction(whole or 0) + Fraction(top) / Fraction(bottom or 1)
    return -value if text.startswith("-") else value


def close(a: Fraction, b: Fraction) -> bool:
    """Equal to within 1e-6, which forgives a program's rounding; closer still where the reference b is tiny."""
    return abs(a - b) <= (min(Fraction(1, 10**6), abs(b) / 10**4) if b else Fraction(1, 10**12))
