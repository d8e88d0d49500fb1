"""Numbers as people and models write them: $1,200.50, -3, 3/4, 1e6, 2.5 kg, 1.5 million, forty-two."""

import re
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any
from unicodedata import normalize

from text_to_num import alpha2digit

from .statement import DENIED, GIVES_UP, NOTHING, SEVERAL, UNKNOWN, Reading, denies, offers_another, without_markup

# The bounds on length keep a runaway reply from becoming a huge computation.
DECIMAL = r"(?:(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,200})(?:\.\d{1,200})?|(?<![\w.])\.\d{1,200})"
NUMBER = re.compile(rf"(?:(?<![\w)])-)?(?:\d{{1,9}} (?=\d+/\d))?{DECIMAL}(?:[eE][-+]?\d{{1,3}}\b|/{DECIMAL})?")
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALED = re.compile(
    rf"({NUMBER.pattern})(?:\s*((?i:{'|'.join(SCALES)}))\b|(k)\b| ?[x×*·] ?10 ?\^ ?[{{(]?(-?\d\d?)[}})]?)"
)
PARTS = {"half": 2, "halves": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
WORD = r"(?:°?[^\W\d_]+(?:²|³|\^ ?\{?-?\d\}?)?|°)"
UNIT = re.compile(rf" ?(%|(?:square |sq\.? |cubic |degrees? )?{WORD}(?:(?: ?/ ?| per ){WORD})?)")
EXPONENT = re.compile(r"(?<=[a-zA-Z])\^ ?\{?-?\d\}?")
NO_UNITS = set(
    "a an and are as at because but by each for from i if in is it left not of on or per since so than that".split()
)
NO_UNITS |= set("the then to total was were when which with".split())
# What makes a number part of a formula, or a bound, when it stands just before or just after it.
BEFORE = re.compile(r"(?:[√<≤≥±+*/^×÷]|(?<!>)>|\w ?-|\\[a-z]+|\b(?:sqrt|log|ln|sin|cos|tan|exp|root of))[ ({]*$")
AFTER = re.compile(r" ?(?:[π√^²³]|\\(?:pi|sqrt)|(?:pi|squared|cubed)\b|[-+*/×÷] ?(?:[\d\\(π√]|(?:[a-z]|pi|sqrt)\b))")
VARIABLE = re.compile(r"[abd-fijnq-ru-z]\b|[a-z](?=[-+*])| [xyz]\b(?![-'])|:\d|\+(?!\S)")
BOUND = re.compile(r"(?i)\b(?:(?:more|less|fewer|greater) than|at (?:least|most)|up to|between|over|under) $")
LISTED = re.compile(r"(?:,|;| and| to| ?[–-])? ?-?\d")
EXPLANATION = re.compile(r"\.? \(|[.!] [A-Z]|[;:,] [a-zA-Z]| [-–—] [a-zA-Z]|—[a-zA-Z]| (?!x )[a-zA-Z]")
# "±12" is two answers, while "12 ± 1" is one answer with its margin.
PLUS_OR_MINUS = re.compile(r"^[^\d±]*(?:±|∓|\\pm|\\mp|\+/-|(?i:plus or minus))[\s\\$]*[\d.]")
# A statement that first repeats the sum, as in "412 times 37 is 15,244", answers with what follows.
TERM = r"\$?-?\d[\d,./]{0,30}"
REPEATED_SUM = re.compile(
    rf"(?i)^[ *]*(?:the (?:product|sum|difference|quotient) (?:of|between) {TERM} and {TERM}"
    rf"|{TERM}(?:(?: (?:times|multiplied by|divided by|plus|minus|[-+*/x×÷]) |(?:%| percent) of ){TERM}){{1,9}})"
    r" (?:equals|is equal to|is|gives|makes) (?=.*\d)"
)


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


def in_digits(text: str, problem: str = "") -> str:
    """The text with its numbers in one notation. In "how many dozen", that word is the unit and multiplies nothing."""
    for scale in re.findall(rf"(?i)\b(?:how many|number of|in) ({'|'.join(SCALES)})", problem):
        text = re.sub(rf"(?i) {scale}s?\b", "", text)
    text = plain(without_markup(text)).replace("\\times", "×").replace("\\cdot", "×")
    text = re.sub(r"\^ ?\{?\\circ\}?", "°", text).replace("\\%", "%")
    text = re.sub(r"(?<=10)[⁻⁰¹²³⁴-⁹]+", lambda power: "^" + power[0].translate(SUPERSCRIPTS), text)
    if not re.search(r"\d", text) and len(text.split()) <= 8:  # beside a figure or in prose, "one" is seldom an answer
        text = re.sub(r"(?i)\ban? (?=dozen|hundred|thousand|million|billion|half|third|quarter)", "one ", text)
        text = re.sub(
            rf"(?i)(\w)[ -]({'|'.join(PARTS)})s?\b", lambda part: f"{part[1]} ⁄{PARTS[part[2].lower()]}", text
        )
        text = alpha2digit(text.encode(errors="replace").decode(), "en", 0).replace(" ⁄", "/").replace(" and 1/", " 1/")
    text = re.sub(r"(?i)\b(?:minus|negative) (?=\d)", "-", text)
    return SCALED.sub(multiplied_out, text)


def multiplied_out(match: re.Match[str]) -> str:
    factor = Fraction(10) ** int(match[4]) if match[4] else SCALES[(match[2] or "thousand").lower()]
    value = (as_number(match[1]) or Fraction(0)) * factor
    return f"{Decimal(value.numerator) / value.denominator:f}"


def unit_after(text: str) -> tuple[str, str]:
    """The unit with which a text starts, and what follows it."""
    match = UNIT.match(text)
    if not match or match[1].lower() in NO_UNITS:
        return "", text
    return match[1], text[match.end() :]


def as_quantity(text: str) -> Reading:
    """A reference answer that is one number and at most a unit. '10 Downing Street' and '5x' are not."""
    if as_number(text) is not None:
        return Reading(text, unit="%" if "%" in text else "")
    if not re.match(r"\W{0,3}\d", plain(text).strip()) or len(text) > 100:
        return NOTHING
    text = re.sub(r" \(([a-z ]+)\)$", r" \1", in_digits(text).strip().removesuffix("."))
    if not (number := NUMBER.match(text)) or is_formula(text, number):
        return NOTHING
    unit, rest = unit_after(text[number.end() :])
    named = unit.lower() not in ("am", "pm", "bc", "ad") and (unit.islower() or not unit or known_unit(unit))
    return Reading(number[0], unit=unit) if named and not rest else NOTHING


def is_formula(text: str, number: re.Match[str]) -> bool:
    before, after = text[: number.start()], text[number.end() :]
    return bool(BEFORE.search(before[-20:]) or AFTER.match(after) or VARIABLE.match(after))


def stated_number(statement: str, problem: str) -> Reading:
    """The number in "18 eggs in 2 days", "she has $18" or "9 * 2 = 18"."""
    if PLUS_OR_MINUS.search(statement):
        return SEVERAL
    if GIVES_UP.match(statement) and not re.search(r"(?i)=|\b(?:but|so)\b", statement):
        return UNKNOWN
    text = in_digits(REPEATED_SUM.sub("", statement), problem).strip(" *`\\([")
    if not leads(text):
        text = re.split(r"[=≈]", text)[-1].strip(" *`\\([")
    numbers = numbers_in(EXPONENT.sub("", text))
    if not (number := NUMBER.search(text)):
        return NOTHING
    unit, rest = unit_after(text[number.end() :])
    if LISTED.match(rest) and not is_formula(text, number):
        return SEVERAL
    if len(set(map(as_number, numbers))) > 1:
        if offers_another(text):
            return SEVERAL
        if not leads(text):
            only_numbers = not re.search("[a-zA-Z]{3}", re.sub(r"\\[a-z]+", "", text))
            return Reading(refusal="it gives a formula, not a number") if only_numbers else NOTHING
    if denies(text[: number.start()], rest):
        return DENIED
    if is_formula(text, number) or BOUND.search(text[: number.start()]) or re.match(r" or (more|less|fewer)", rest):
        return Reading(refusal="its number is part of a formula or a bound")
    return Reading(number[0], unit=unit)


def leads(text: str) -> bool:
    """Whether the text opens with a number, and goes on only to explain it."""
    number = NUMBER.match(text)
    if not number or is_formula(text, number):
        return False
    rest = unit_after(text[number.end() :])[1].lstrip("*")
    if "=" in rest:  # "6 rows of 7 = 42" ends on its answer, and "42 (6 * 7 = 42)" opens with it
        return bool(re.match(r"\.? \([^()]*=|[.;] [a-zA-Z]| [-–—] [a-zA-Z]|,? (?:since|as|because) ", rest))
    return not rest or bool(EXPLANATION.match(rest))


def concluding_number(text: str, problem: str) -> Reading:
    """The last number, but in "so she earns 120 in 2 weeks" not a 2 that only repeats the problem."""
    given = set(numbers_in(problem))
    for clause in reversed(re.split(r"\n|[.!?] |=", text[-5000:])):
        clause = in_digits(clause, problem).replace("^2", "²").replace("^3", "³") if re.search(r"\d", clause) else ""
        if numbers := list(NUMBER.finditer(clause)):
            last = ([number for number in numbers if number[0] not in given] or numbers)[-1]
            if is_formula(clause, last):
                return Reading(refusal="it ends on a formula, not a number")
            return Reading(last[0], unit=unit_after(clause[last.end() :])[0])
    return NOTHING


def with_unit(found: Reading, text: str, problem: str) -> str:
    """As it was written: $5, 25% or 2500 g. The things that the problem counts, as in "408 pens", are no unit."""
    money = re.search(rf"[$€£¥](?={re.escape(found.answer or '')}(?![.,]?\d|\$))[^\n]*\Z", text)
    is_counted = found.unit in problem and not (re.match("$|dollar|euro|cent", found.unit) or known_unit(found.unit))
    return f"{money[0][0] if money else ''}{found.answer} {'' if is_counted else found.unit}".replace(" %", "%").strip()


def same_quantity(found: Reading, reference: str) -> bool:
    """A unit may be left out. Where both sides give one, they are converted: 2500 g is 2.5 kg, and 2.5 g is not."""
    wanted = as_quantity(reference)
    a, b = as_number(found.answer or ""), as_number(wanted.answer or "")
    if a is None or b is None:
        return False
    units = ["%" if unit.lower() in ("percent", "per cent") else unit for unit in (found.unit, wanted.unit)]
    if units == ["", "%"] and 0 < abs(a) < 1:
        return close(a, b) or close(100 * a, b)
    if units == ["%", ""] and b.denominator > 1:
        return close(a, b) or close(a / 100, b)
    if all(units) and units[0].lower() != units[1].lower() and all(map(known_unit, units)):
        given, asked = map(known_unit, units)
        if not given.is_compatible_with(asked) or max(abs(a), abs(b)) > 10**100:
            return False
        a = Fraction(unit_registry().Quantity(float(a), given).to(asked).magnitude)
    return close(a, b)


def known_unit(name: str) -> Any:
    """pint's unit of that name, or None for a word such as 'apples'."""
    name = re.sub(r"(?i)^(?:degrees? |°)?([CF])(?:elsius|ahrenheit)?$", lambda m: f"deg{m[1].upper()}", name)
    name = re.sub(r"[{}]", "", name).replace("sq. ", "square ")
    registry = unit_registry()
    for spelling in (name, name.lower()):
        with suppress(Exception):  # pint's parser raises many kinds of error on a word that is no unit
            return registry.Unit(spelling)
    return None


@cache
def unit_registry() -> Any:
    import pint

    return pint.UnitRegistry()
