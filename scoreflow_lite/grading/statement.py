"""What a reply was read to say, and the wording that takes an answer back: a second guess, or a denial."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """With neither an answer nor a refusal, the reply states nothing, and an extractor may look at it."""

    answer: str | None = None
    refusal: str = ""  # why it earns nothing, whatever the right answer is
    unit: str = ""
    unsure: bool = False  # an earlier claim may be the answer instead, so in a run the extractor decides

    def __bool__(self) -> bool:
        return bool(self.answer or self.refusal)


NOTHING = Reading()
SEVERAL = Reading(refusal="it gives several answers")
DENIED = Reading(refusal="it says what the answer is not")
UNKNOWN = Reading(refusal="it says that the answer is not known")
MAYBE = r"or|maybe|perhaps|possibly|alternatively|either|(?:could|might|may) (?:also )?be"
NOT = r"not|never|cannot|neither|nor|non|anything but|other than|except|rather than|instead of"
SECOND_GUESS = re.compile(rf"(?i)\W{{0,8}}(?:(?:but |though )?it )?(?:{MAYBE})\b")
GIVES_UP = re.compile(
    r"(?i)\D{0,200}\b(?:no idea|(?:not enough|insufficient) (?:inf|data)|(?:can(?:not|['’]t)|do(?:n['’]t| not)"
    r"|unable to|(?:im|not )possible to) (?:be )?(?:know|determine|tell|say|answer|calculate|compute|solve))"
)


def sentences(text: str) -> list[str]:
    """Those at the end of a long text. "St. Louis" is not cut."""
    return re.split(r"\n+|(?<=[a-z\d][.!?])(?<![A-Z][a-z]\.) +(?=[A-Z])", text.strip()[-2000:])


def offers_another(text: str) -> bool:
    """A later sentence offers another answer only if it opens so. Any other "or" there belongs to a remark."""
    first, *later = sentences(text)
    return bool(re.search(rf"(?i)\b(?:{MAYBE})\b", first)) or any(map(SECOND_GUESS.match, later))


def denies(before: str, after: str = "") -> bool:
    """Whether the words around an answer deny it, as in "it is not 7" and "7 is wrong"."""
    clause = re.split(r"(?i)[.,;:!]|\b(?:but|so|because)\b", before[-60:])[-1]
    denied_before = re.search(rf"(?i)(?:\b(?:{NOT})\b|n['’]t\b|≠|!=|\\neq?\b)(?:\W+\w+){{0,3}}\W*$", clause)
    denied_after = re.match(r"(?i)\W{0,3}(?:is|would be) ?(?:wrong|incorrect|n['’]t|not)\b", after)
    return bool(denied_before or denied_after)


def without_markup(text: str) -> str:
    """Without Markdown's emphasis, and the LaTeX that only sets a font or a space."""
    for _ in range(2):
        text = re.sub(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm|it)|mbox|boxed)\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[()\[\]]|(?<!\d)\*\*|\*\*(?!\d)|`", "", text)
    return re.sub(r" +", " ", re.sub(r"\\[ ;]|~(?=[a-z\\])|\\,(?!\d)", " ", text)).strip()
