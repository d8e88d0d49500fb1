"""Which of a task's options, or of its labels, a statement picks."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from .phrases import same_phrase
from .statement import DENIED, GIVES_UP, MAYBE, NOTHING, SEVERAL, UNKNOWN, Reading, denies, without_markup

YES_NO = {"yes": "true", "no": "false", "true": "yes", "false": "no"}
# What follows an answer and only explains it.
EXPLANATION = re.compile(r"(?i)[.!] | [-–—] |,? (?:because|since|as|which|while|whereas)\b")
# "A" and "I" are also words. Before another word they count as letters only if it is one of these.
AFTER_A_LETTER = r"(?! (?!or\b|and\b|is\b|because\b|since\b|seems\b|as\b)[a-z'’])(?!['’])"

Mention = tuple[int, int, str]  # where it starts and ends, and the letter or label that it stands for


def stated_choice(statement: str, options: Sequence[str]) -> Reading:
    """The letter that is picked, by name or by its option's text."""
    text = without_markup(statement).replace("$", "").strip()
    by_letter = dict(zip(ascii_uppercase, (without_markup(option).replace("$", "") for option in options)))
    text = re.sub(r"(?i)^([(\[]?[a-z](?:[.)\]:]|$)|(?:option|choice) [a-z]\b)", lambda start: start[0].upper(), text)
    opening = re.fullmatch(r"[(\[]?([A-Z])(?:[.)\]:]*|[.):]+ (.+))", text)
    if opening and opening[1] in by_letter and (not opening[2] or same_phrase(opening[2], by_letter[opening[1]])):
        return Reading(opening[1])
    whole = [letter for letter, option in by_letter.items() if option and same_phrase(text, option)]
    if len(whole) == 1:
        return Reading(whole[0])
    names = {option: letter for letter, option in by_letter.items() if len(option) > 1 or option.isdigit()}
    found = mentions(text, names)
    for match in re.finditer(rf"(?<![\w'’.-])(?:[AI]{AFTER_A_LETTER}|[B-HJ-Z])(?![\w-])", text):
        if match[0] in by_letter and not any(start <= match.start() < end for start, end, _ in found):
            found.append((*match.span(), match[0]))
    return picked(text, sorted(found), {})


def stated_label(statement: str, labels: Sequence[str]) -> Reading:
    text = without_markup(statement)
    whole = [label for label in labels if same_phrase(text, label)]
    if len(whole) == 1:
        return Reading(whole[0])
    names = {label: label for label in labels}
    if all(label.lower() in YES_NO for label in labels):
        names = {YES_NO[label.lower()]: label for label in labels} | names
    # In "no doubt", the word is not an answer.
    found = [m for m in mentions(text, names) if not re.match(r"(?i)no (?!or\b|and\b|because\b|it\b)\w", text[m[0] :])]
    opposites = {label: other for label in labels for other in labels if same_phrase(f"not {label}", other)}
    return picked(text, found, opposites)


def mentions(text: str, names: dict[str, str]) -> list[Mention]:
    """The longest name goes first, so that "very negative" is no mention of "negative"."""
    found: list[Mention] = []
    for name in sorted(names, key=len, reverse=True):
        words = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_]+", name.strip().removesuffix("."))))
        for match in re.finditer(rf"(?i)(?<!\w)(?<!\d[.,/])(?!(?<=-)\d){words}(?!\w|[.,/]\d)", text) if words else ():
            if not any(start < match.end() and match.start() < end for start, end, _ in found):
                found.append((*match.span(), names[name]))
    return sorted(found)


def picked(text: str, found: Sequence[Mention], opposites: dict[str, str]) -> Reading:
    """The one thing that the text names and does not deny. Others may come up in its explanation."""
    affirmed = []
    for start, end, name in found:
        if not denies(text[:start], text[end:]):
            affirmed.append((start, end, name))
        elif name in opposites:
            affirmed.append((start, end, opposites[name]))
    if not affirmed:
        return DENIED if found else UNKNOWN if GIVES_UP.match(text) else NOTHING
    _, end, first = affirmed[0]
    other = next((start for start, _, name in affirmed if name != first), None)
    if other is None:
        return Reading(first)
    between = text[end:other]
    explained = EXPLANATION.search(between) and re.search(r"[a-zA-Z]{2}", between)
    doubted = re.search(rf"(?i)\b(?:{MAYBE}|actually|wait|answer|so|therefore)\b", between)
    return Reading(first) if explained and not doubted else SEVERAL
