"""Finding, by rule, the final answer that a reply states.

A reply makes claims: "Answer: x", a box, a tag. The last one that says anything counts. If that one offers several
answers or denies one, the reply is refused, and no earlier claim, extractor or fallback can win it credit.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from ..tasks import Task
from .code import find_code
from .numbers import NUMBER, as_number, numbers_in
from .options import stated_choice, stated_label
from .quantities import as_quantity, in_asked_scale, in_digits, stated_number
from .statement import MAYBE, NOTHING, SEVERAL, Reading, denies, offers_another
from .symbolic import same_math
from .thinking import without_thinking

SHORT = 4  # a reply of at most this many words is its own answer
LAST_CLAIMS = 5  # of each form
PUBLISHED = ("drop", "hotpotqa")  # these metrics have their own rules for lists and guesses
MARKERS = (
    re.compile(r"####[ \t]*(?=(-?\$?[\d.,/]+[ \t]*$|.+\Z))", re.M),
    re.compile(
        r"(?:\banswer\**[ \t]?(?::|=)|\banswer(?: to [^.\n]{1,40}?)? (?:is|would be)\b:?"
        r"|^[#* ]{0,8}(?:final )?answer\**$)[\s*]{0,20}(?=(.{1,1000}))",
        re.I | re.M,
    ),
    re.compile(r"^A:[ \t]*(?=(.+)\Z)", re.M),
    re.compile(r"<(?:final_)?answer>\s{0,20}(?=([^\n]{1,1000}?)\s{0,20}(?:</|\Z))", re.I),
)
JSON_ANSWER = re.compile(r'"(?:final[_ ]?)?answer" ?: ?', re.I)
BOX = re.compile(r"\\(?:boxed|fbox)(?: ?\{| ([^\s$]+))")
AFTERTHOUGHT = re.compile(r"\. +(?:This|That|It|He|She|They|We|I|Because|Explanation|Note)\b(?!\.)|,? because ")
REASONING = re.compile(r"^(?:\d{1,2}[.)] |step \d|first,|let'?s? )|\d ?[-+*/x×] ?\$?[\d.,]{1,20} ?=|:\s*$", re.I)
# A sentence that supposes something, or speaks of the answer, does not replace one that states it.
REMARK = re.compile(
    r"(?i)\b(?:if|unless|otherwise|suppose|had|whether|hope|why|(?:this|that|your|my|our) answer|is correct)\b"
)
CHECKING = re.compile(r"(?i)\b(?:check|verify)(?:ing)? \w+ answer")
SECOND_GUESS = re.compile(rf"(?i)\W{{0,8}}(?:(?:but |though )?it )?(?:{MAYBE})\b")
NO_ANSWER = re.compile(r"(?i)(?:I )?(?:do(?:n['’]t| not) know|have no idea)\W*$")
# "±12" is two answers, while "12 ± 1" is one answer with its margin.
PLUS_OR_MINUS = re.compile(r"^[^\d±]*(?:±|∓|\\pm|\\mp|\+/-|(?i:plus or minus))[\s\\$]*[\d.]")
FAILED_PROGRAM = re.compile(r"Error: |Traceback \(most recent|\w+(?:Error|Exception): ")


@dataclass(frozen=True)
class Claim:
    start: int
    end: int
    statement: str
    is_remark: bool = False
    is_box: bool = False


def metric_of(task: Task) -> str:
    if task.metric or task.family == "code":
        return task.metric or "code"
    if as_quantity(task.answer):
        return "number"
    if task.family == "math":
        return "math"
    return "exact" if re.search(r"\d|^\W+$", task.answer) and len(task.answer.split()) <= 2 * SHORT else "f1"


def find_answer(task: Task, output: str) -> str | None:
    """The final answer that `output` states, or None if it states none. The task's own answer is never read."""
    return read_answer(task, output).answer


def read_answer(task: Task, output: str) -> Reading:
    text, metric = without_thinking(output), metric_of(task.visible())
    if metric == "code":
        return Reading(find_code(text, task))
    text = text.strip()
    if FAILED_PROGRAM.match(text):
        return Reading(refusal="it is a program's error")
    found = claims(text)
    if boxes_disagree(text, found, metric):
        return SEVERAL
    for claim in found:
        if reading := read_claim(claim, text, task, metric):
            return reading
    if is_short(text):
        return read_statement(text, task, metric)
    if metric in ("choice", "label"):
        return read_picks(text, task, metric)
    return doubts_in(last_sentence(text)) if metric == "number" else NOTHING


def read_claim(claim: Claim, text: str, task: Task, metric: str) -> Reading:
    if claim.is_box and not claim.statement:
        return Reading(refusal="its last answer is cut off")
    if FAILED_PROGRAM.match(claim.statement):
        return Reading(refusal="it is a program's error")
    reading = read_statement(claim.statement, task, metric)
    if reading.answer and metric not in PUBLISHED:
        if SECOND_GUESS.match(text, claim.end) and not (claim.is_box and metric == "math"):
            return SEVERAL
        if claim.is_box and denies(text[: claim.start][-12:]):
            return Reading(refusal="it says what the answer is not")
    return reading


def read_statement(statement: str, task: Task, metric: str) -> Reading:
    if NO_ANSWER.match(statement) and metric in ("number", "choice"):
        return Reading(refusal="it says that it does not know")
    if metric == "number" and PLUS_OR_MINUS.search(statement):
        return SEVERAL
    if metric == "number":
        return stated_number(in_asked_scale(statement, task.problem))
    if metric == "choice":
        return stated_choice(statement, task.options)
    if metric == "label":
        return stated_label(statement, task.options)
    return Reading(tidy(statement, metric) or None)


def read_picks(text: str, task: Task, metric: str) -> Reading:
    """Without a claim, a reply may weigh all the options. It then needs to open or to end on one."""
    first_words = re.split(r"[,.:;!\n]", text)[0]
    opening = read_statement(first_words, task, metric) if is_short(first_words) else NOTHING
    closing = read_statement(last_sentence(text), task, metric)
    if closing.refusal == SEVERAL.refusal and offers_another(last_sentence(text)):
        return SEVERAL
    answers = {opening.answer, closing.answer} - {None}
    if len(answers) == 1:
        return Reading(answers.pop())
    return closing if closing.refusal and not answers else NOTHING


def doubts_in(conclusion: str) -> Reading:
    """A refusal, if a reply that claims nothing ends on "12 or 17", or on "it is not 7"."""
    text = in_digits(conclusion)
    guesses = re.search(
        rf"({NUMBER.pattern})[^\d=]{{0,20}}\b(?:or|maybe|perhaps)\b[^\d=]{{0,20}}(\d[\d.,/]*)\W*[^\d=]*$", text
    )
    if guesses and "=" not in text and as_number(guesses[1]) != as_number(guesses[2].rstrip(".,")):
        return SEVERAL
    number = NUMBER.search(text)
    if number and len(numbers_in(text)) == 1 and denies(text[: number.start()][-12:], text[number.end() :]):
        return Reading(refusal="it says what the answer is not")
    return NOTHING


def last_sentence(text: str) -> str:
    return re.split(r"\n+|(?<=[a-z\d][.!?]) +(?=[A-Z])", text.strip()[-2000:])[-1]


def is_short(text: str) -> bool:
    words = re.sub(r"\\[a-zA-Z]+|\{[^{}]*\}|[-+*/^=&]", "", text).split()
    return "\n" not in text and len(words) <= SHORT and len(text) <= 2000 and not text.endswith(":")


def claims(text: str) -> list[Claim]:
    """The passages that claim to be the answer: the last first, and remarks after all the others."""
    found = boxes(text)
    for marker in MARKERS:
        for match in list(marker.finditer(text))[-LAST_CLAIMS:]:
            if not opens_reasoning(match, text) and not BOX.search(match[1]):
                statement = AFTERTHOUGHT.split(match[1])[0]
                sentence = last_sentence(text[: match.end()] + "x") + re.split(r"[.!?] ", statement)[0]
                in_prose = re.search(r" is\b| would be", match[0])
                is_remark = bool((in_prose and REMARK.search(sentence)) or CHECKING.search(sentence))
                found.append(Claim(match.start(), match.start(1) + len(statement), statement, is_remark))
    for match in list(JSON_ANSWER.finditer(text))[-LAST_CLAIMS:]:
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder().raw_decode(text, match.end())
            found.append(Claim(match.start(), end, value if isinstance(value, str) else text[match.end() : end]))
    return sorted(found, key=lambda claim: (claim.is_remark, -claim.start))


def boxes(text: str) -> list[Claim]:
    """A box that never closes has an empty statement."""
    found = []
    for match in list(BOX.finditer(text))[-LAST_CLAIMS:]:
        statement, end, depth = match[1] or "", match.end() if match[1] else len(text), 1
        for brace in re.finditer(r"\\.|[{}]", "" if match[1] else text[match.end() :]):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                statement, end = text[match.end() :][: brace.start()].strip(), match.end() + brace.end()
                break
        if statement or depth:
            found.append(Claim(match.start(), end, statement, is_box=True))
    return found


def boxes_disagree(text: str, found: list[Claim], metric: str) -> bool:
    """Whether the reply ends on two boxes side by side. Several solutions of an equation may be boxed one by one."""
    if len(found) < 2 or not (found[0].is_box and found[1].is_box) or found[0].statement == found[1].statement:
        return False
    between = text[found[1].end : found[0].start]
    joined = offers_another(between) or (metric != "math" and re.fullmatch(r"\W*(?:and)?\W*", between))
    side_by_side = bool(joined) and len(between) < 40 and metric not in PUBLISHED
    return side_by_side and not (metric in ("number", "math") and same_math(found[0].statement, found[1].statement))


def last_boxed(text: str) -> str | None:
    """What the last complete \\boxed{...} holds."""
    return next((box.statement for box in reversed(boxes(text)) if box.statement), None)


def opens_reasoning(match: re.Match[str], text: str) -> bool:
    """Small models often write "Answer:" and only then start to work the problem out."""
    if match.end(1) == len(text) or " is" in match[0]:
        return False
    statement = AFTERTHOUGHT.split(match[1])[0]
    return len(statement.split()) > 2 * SHORT or bool(REASONING.search(statement))


def tidy(statement: str, metric: str) -> str:
    text = statement.strip().strip("*` ").removesuffix(".").strip("*` ")
    if metric != "math":
        return re.sub(r"^\\text(?:bf)?\{(.*)\}$", r"\1", text)
    formula = re.search(r"(?<!\\)\$+(.+?)(?<!\\)\$|\\\((.+?)\\\)", text[:2000])
    if formula and not re.match(r"\$?,? ?(?:and |or )?(?:\$.|\\\()", text[formula.end() :]):  # not one of a list
        return (formula[1] or formula[2]).strip()
    return "" if text in ("\\[", "$$") else text
