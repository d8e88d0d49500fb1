"""Finding, by rule, the final answer that a reply states.

A reply makes claims: "Answer: x", a box, a tag. The last one that says anything counts. If that one offers several
answers or denies one, the reply is refused, and no earlier claim, extractor or fallback can win it credit.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from ..tasks import Task
from .code import find_code
from .metrics import PUBLISHED, SHORT, metric_of, wants_long_answer
from .numbers import stated_number
from .options import stated_choice, stated_label
from .statement import DENIED, NOTHING, SECOND_GUESS, SEVERAL, UNKNOWN, Reading, denies, offers_another, sentences
from .symbolic import same_math
from .thinking import without_thinking

LAST_CLAIMS = 5  # of each form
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
QUESTION = re.compile(r"(?im)\?|^\W*(?:q|question|problem)\b")
FAILED_PROGRAM = re.compile(r"Error: |Traceback \(most recent|\w+(?:Error|Exception): ")
PROGRAM_ERROR = Reading(refusal="it is a program's error")


@dataclass(frozen=True)
class Claim:
    start: int
    end: int
    statement: str
    form: str = "line"  # or box, or sentence, as in "so the answer is 5", or remark


def find_answer(task: Task, output: str) -> str | None:
    """The final answer that `output` states, or None. The task's own answer only tells what kind is wanted."""
    return read_answer(task, output).answer


def read_answer(task: Task, output: str) -> Reading:
    text, task = without_thinking(output), replace(task, metric=metric_of(task))
    if task.metric == "code":
        return Reading(find_code(text, task))
    text = text.strip()
    if FAILED_PROGRAM.match(text):
        return PROGRAM_ERROR
    found = claims(text, task)
    if boxes_disagree(text, found, task.metric):
        return SEVERAL
    if read := [(claim, reading) for claim in found if (reading := read_claim(claim, text, task))]:
        (last, reading), *others = read
        rivals = [claim for claim, its in others if its.answer not in (None, reading.answer)]
        return replace(reading, unsure=any(may_stand(claim, last, text) for claim in rivals))
    if is_short(text) or (wants_long_answer(task) and "\n" not in text):
        return read_statement(text, task)
    return read_ends(text, task) if task.metric in ("number", "choice", "label") else NOTHING


def may_stand(earlier: Claim, last: Claim, text: str) -> bool:
    """Whether the last claim may be no correction of this one, but a remark on it or the answer to a new question."""
    in_passing = (earlier.form, last.form) == ("line", "sentence") and earlier.end <= last.start
    return in_passing or bool(QUESTION.search(text[earlier.end : last.start]))


def read_claim(claim: Claim, text: str, task: Task) -> Reading:
    is_box = claim.form == "box"
    if is_box and not claim.statement:
        return Reading(refusal="its last answer is cut off")
    reading = PROGRAM_ERROR if FAILED_PROGRAM.match(claim.statement) else read_statement(claim.statement, task)
    if reading.answer and task.metric not in PUBLISHED:
        if SECOND_GUESS.match(text, claim.end) and not (is_box and task.metric == "math"):
            return SEVERAL
        if is_box and denies(text[: claim.start][-12:]):
            return DENIED
    return reading


def read_statement(statement: str, task: Task) -> Reading:
    if task.metric == "number":
        return stated_number(statement, task.problem)
    if task.metric in ("choice", "label"):
        return (stated_choice if task.metric == "choice" else stated_label)(statement, task.options)
    return Reading(tidy(statement, task.metric) or None)


def read_ends(text: str, task: Task) -> Reading:
    """A reply that claims nothing may open or end on an option, or end on "12 or 17" or on "it is not 7"."""
    first_words, last = re.split(r"[,.:;!\n]", text)[0], sentences(text)[-1]
    opening = read_statement(first_words, task) if is_short(first_words) else NOTHING
    closing = read_statement(last, task)
    if closing == SEVERAL and offers_another(last) and "=" not in last:
        return SEVERAL
    if task.metric == "number":  # which of its numbers is the answer is for the extractor to say
        return closing if closing in (DENIED, UNKNOWN) else NOTHING
    answers = {opening.answer, closing.answer} - {None}
    if len(answers) == 1:
        return Reading(answers.pop())
    return closing if closing.refusal and not answers else NOTHING


def is_short(text: str) -> bool:
    words = re.sub(r"\\[a-zA-Z]+|\{[^{}]*\}|[-+*/^=&]", "", text).split()
    return "\n" not in text and len(words) <= SHORT and len(text) <= 2000 and not text.endswith(":")


def claims(text: str, task: Task) -> list[Claim]:
    """The passages that claim to be the answer: the last first, and remarks after all the others."""
    found = boxes(text)
    for match in (match for marker in MARKERS for match in list(marker.finditer(text))[-LAST_CLAIMS:]):
        statement, in_prose = AFTERTHOUGHT.split(match[1])[0], re.search(r" is\b| would be", match[0])
        # Small models often write "Answer:" and only then start to work the problem out.
        reasons = (len(statement.split()) > 2 * SHORT or REASONING.search(statement)) and match.end(1) < len(text)
        sentence = sentences(text[: match.end()] + "x")[-1] + re.split(r"[.!?] ", statement)[0]
        is_remark = (in_prose and REMARK.search(sentence)) or CHECKING.search(sentence)
        if wants_long_answer(task):
            statement, reasons = text[match.start(1) :].partition("</")[0] if task.metric == "f1" else match[1], False
        if (in_prose or not reasons) and not BOX.search(match[1]):
            form = "remark" if is_remark else "sentence" if in_prose else "line"
            found.append(Claim(match.start(), match.start(1) + len(statement), statement, form))
    for match in list(JSON_ANSWER.finditer(text))[-LAST_CLAIMS:]:
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder().raw_decode(text, match.end())
            found.append(Claim(match.start(), end, value if isinstance(value, str) else text[match.end() : end]))
    return sorted(found, key=lambda claim: (claim.form == "remark", -claim.start))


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
            found.append(Claim(match.start(), end, statement, "box"))
    return found


def boxes_disagree(text: str, found: list[Claim], metric: str) -> bool:
    """Whether the reply ends on two boxes side by side. Several solutions of an equation may be boxed one by one."""
    if [claim.form for claim in found[:2]] != ["box", "box"] or found[0].statement == found[1].statement:
        return False
    between = text[found[1].end : found[0].start]
    joined = offers_another(between) or (metric != "math" and re.fullmatch(r"\W*(?:and)?\W*", between))
    side_by_side = bool(joined) and len(between) < 40 and metric not in PUBLISHED
    return side_by_side and not (metric in ("number", "math") and same_math(found[0].statement, found[1].statement))


def last_boxed(text: str) -> str | None:
    """What the last complete \\boxed{...} holds."""
    return next((box.statement for box in reversed(boxes(text)) if box.statement), None)


def tidy(statement: str, metric: str) -> str:
    text = statement.strip().strip("*` ").removesuffix(".").strip("*` ")
    if metric != "math":
        return re.sub(r"^\\text(?:bf)?\{(.*)\}$", r"\1", text)
    formula = re.search(r"(?<!\\)\$+(.+?)(?<!\\)\$|\\\((.+?)\\\)", text[:2000])
    if formula and not re.match(r"\$?,? ?(?:and |or )?(?:\$.|\\\()", text[formula.end() :]):  # not one of a list
        return (formula[1] or formula[2]).strip()
    return "" if text in ("\\[", "$$") else text
