"""Short answers that are right or wrong as a whole: a name, a list, a date. Order, signs and symbols all count."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime

from .numbers import as_number, plain
from .statement import NOT, offers_another, sentences, without_markup

TOKEN = re.compile(r"(?<![\w)])-?\d+(?:[.:/]\d+)*(?!\w)|[\w\u0300-\u036f]+|[^\w\s,'\"‘’“”«»]")
CLOCK = re.compile(r"(?i)(?:at )?(\d\d?)(?::(\d\d)(?::00)?)? ?(?:([ap])\.?m\.?|o'clock)?\.?")
DATES = ("%Y-%m-%d", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y")
ASKS_FOR_A_FORM = re.compile(r"(?i)\b(?:format|yyyy|yy|iso)\b")
COPULA = re.compile(r"(?i)(?:\b(?:is|are|was|were|be)|\bit['’]s)\b:? ")
EXPLANATION = re.compile(
    r" \(.*\)\W*$|(?:;| [-–—]|,) (?:which|since|as|it|the|an?|that|where|because|not) .*|[.!] [A-Z][\w']* \w.*"
)
SMALL_WORDS = set("a an and are as at be by for from has have in is it of on or that the they to was were with".split())


def tokens(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", plain(without_markup(text))).casefold().strip()
    text = re.sub(r"(?<=[^\W\d])(?:[-_]|\.(?= |$))", " ", text)
    if re.search(r"\w", text):
        text = re.sub(r"^\[([^\[\]]*)\]$|^\*(.*)\*$", r"\1\2", text.rstrip(".!。 "))
    words = [str(as_number(word)) if re.fullmatch(r"-?\d+\.\d+", word) else word for word in TOKEN.findall(text)]
    return words[1:] if len(words) > 1 and words[0] == "the" else words


def same_phrase(found: str, reference: str) -> bool:
    dates = dates_meant(reference)
    same_date = len(dates) == 1 and dates_meant(found) == dates
    return same_date or same_words(found, reference) or same_time(found, reference)


def same_words(found: str, reference: str) -> bool:
    a, b = tokens(found), tokens(reference)
    if len(a) > 2 and a[-2] == "and" and "and" not in b:  # the last item of a list
        del a[-2]
    if len(a) == len(b) + 1 and a[0] in ("a", "an") and b and len(b[0]) > 1:
        del a[0]
    if len(b) == 2 and b[0] in ("a", "an") and len(b[1]) > 1 and len(a) == 1:
        del b[0]
    return bool(a) and a == b


def same_time(found: str, reference: str) -> bool:
    """9:30 is 9:30 AM and 9:30 PM alike, but these two differ."""
    a, b = CLOCK.fullmatch(found.strip()), CLOCK.fullmatch(reference.strip())
    if not (a and b and (b[2] or b[3])) or (a[2] or "00") != (b[2] or "00"):
        return False
    return bool(hours(a) & hours(b)) if a[3] or b[3] else int(a[1]) == int(b[1])


def hours(clock: re.Match[str]) -> set[int]:
    hour = int(clock[1])
    if clock[3]:
        return {hour % 12 + (12 if clock[3].lower() == "p" else 0)}
    return {hour} if hour > 12 or clock[1].startswith("0") else {hour % 12, hour % 12 + 12}


def dates_meant(text: str) -> set[datetime]:
    """The dates that a text may stand for. 01/02/2024 has two, and 1.2.2024 has its day first."""
    dotted = re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})\.?", text.strip())
    text = "-".join(reversed(dotted.groups())) if dotted else text
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|[,.]| of\b", "", text).strip()
    dates = set()
    for form in DATES if re.search(r"\d{4}", text) else ():
        with suppress(ValueError):
            dates.add(datetime.strptime(text, form))
    return dates


def same_answer(found: str, reference: str, problem: str = "") -> bool:
    """Also where the answer stands in a sentence: "It is Lima", "Lima (the capital)", "Lima is the capital"."""
    same = same_words if ASKS_FOR_A_FORM.search(problem) else same_phrase  # then a date's form is what is asked
    if same(found, reference):
        return True
    if takes_back(found, reference):
        return False
    core = EXPLANATION.sub("", found)
    parts = COPULA.split(core)
    candidates = [core, parts[-1], re.sub(r"(?i)^(?:in|on|at|by|called) ", "", parts[-1])]
    if len(parts) == 2 and set(tokens(parts[1])) <= set(tokens(problem)) | SMALL_WORDS:  # it only repeats the question
        candidates.append(parts[0])
    return any(same(candidate, reference) for candidate in candidates)


def takes_back(found: str, reference: str) -> bool:
    """Whether the reply offers a second guess, or denies, where the reference does not. A remark denies nothing."""
    denial = re.compile(rf"(?i)\b(?:{NOT})\b|n['’]t\b")
    denied = denial.search(re.split(r"(?:, | \()not ", sentences(found)[0])[0]) and not denial.search(reference)
    return bool(denied) or (offers_another(found) and not offers_another(reference))
