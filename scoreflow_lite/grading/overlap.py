"""Word-overlap scores, each as its benchmark defines it: SQuAD's F1, HotpotQA's F1 and DROP's F1."""

import re
import string
from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

PUNCTUATION = str.maketrans("", "", string.punctuation)
ARTICLES = re.compile(r"\b(?:a|an|the)\b")
is_float = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e\+?\d+)?").fullmatch
SPAN_SEPARATOR = "; "  # between the spans of one DROP answer


def words(text: str) -> list[str]:
    return ARTICLES.sub(" ", text.lower().translate(PUNCTUATION)).split()


def overlap(found: Iterable[str], reference: Iterable[str]) -> float:
    a, b = Counter(found), Counter(reference)
    return 2 * (a & b).total() / (a.total() + b.total()) if a and b else 0.0


def f1(found: str, reference: str) -> float:
    """SQuAD's F1, made safe for anyone's file: Unicode is normalized, and "A" or "+" can be an answer."""
    found, reference = (re.sub("[‘’“”«»„。]", "", normalize("NFKC", text).casefold()) for text in (found, reference))
    if not words(reference):
        return float(found.strip(" .()") == reference.strip(" .()") and bool(found.strip()))
    return overlap(words(found), words(reference))


def hotpotqa_f1(found: str, reference: str) -> float:
    """F1, with no partial credit where either side is yes or no."""
    a, b = words(found), words(reference)
    if a != b and any(side in (["yes"], ["no"], ["noanswer"]) for side in (a, b)):
        return 0.0
    return overlap(a, b)


def drop_f1(found: str, reference: str) -> float:
    """DROP's F1 over the best one-to-one pairing of spans. Listing extra guesses lowers it."""
    references = reference.split(SPAN_SEPARATOR)
    # DROP's numbers have no sign of a unit, and its metric would read "4.4%" as 44.
    readings = [[found], [re.sub(r"(?<=\d)%|\$(?=\d)", "", found)]]
    # DROP takes a list of spans, but a reply is text: where a list is wanted, it is also read as one.
    if len(references) > 1:
        readings += [re.split(pattern, found) for pattern in (r"[;|\n]", r"[;|\n]|,? and |, ")]
    return max(paired_f1([span for span in spans if span.strip()] or [""], references) for spans in readings)


def paired_f1(found: list[str], references: list[str]) -> float:
    scores = [[span_f1(drop_bag(span), drop_bag(reference)) for span in found] for reference in references]
    if len(references) == 1:
        return round(max(scores[0]) / len(found), 2)
    from scipy.optimize import linear_sum_assignment

    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return round(sum(scores[row][column] for row, column in pairs) / max(len(found), len(references)), 2)


def span_f1(found: set[str], reference: set[str]) -> float:
    """A span that misses every number of the reference scores nothing."""
    numbers = set(filter(is_float, reference))
    if numbers and not numbers & found:
        return 0.0
    return overlap(found, reference) if found or reference else 1.0


def drop_bag(span: str) -> set[str]:
    bag: set[str] = set()
    for token in re.split(r"[ -]", span.lower()):
        token = token if is_float(token) else token.translate(PUNCTUATION)
        bag.update([str(float(token))] if is_float(token) else ARTICLES.sub(" ", token).split())
    return bag
