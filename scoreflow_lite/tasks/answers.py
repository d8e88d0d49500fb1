"""Finding, by rule, the final answer that a reply states."""

import keyword
import re
import textwrap

from .numbers import NUMBER, WORDS, as_number, numbers_in, plain
from .task import Task

SHORT = 4  # a reply of at most this many words is its own answer
# From the most explicit to the least. Of several matches of one marker, the last counts.
MARKERS = (
    re.compile(r"####[ \t]*(?=(-?\$?[\d.,/]+[ \t]*$|.+\Z))", re.M),
    re.compile(
        r"(?:\banswer\**[ \t]?(?::|=)|\banswer(?: to [^.\n]{1,40}?)? is\b:?|^[#* ]{0,8}(?:final )?answer\**$)"
        r"[\s*]{0,20}(?=(.{1,1000}))",
        re.I | re.M,
    ),
    re.compile(r"^A:[ \t]*(?=(.+)\Z)", re.M),
)
AFTERTHOUGHT = re.compile(r"\. +(?:This|That|It|He|She|They|We|I|Because|Explanation)\b(?!\.)|,? because ")
REASONING = re.compile(r"^(?:\d{1,2}[.)] |step \d|first,|let'?s? )|\d ?[-+*/x×] ?\$?[\d.,]{1,20} ?=|:\s*$", re.I)
FENCE = re.compile(r"(?:```|~~~)[`~]*(?:[\w+]*[ \t]*$|python3? )?", re.M)
CODE_START = re.compile(r"^(?:(?:async )?def \w+ *\(|class \w+[:(]|import \w|from [\w.]+ import |@\w|\w+ = )", re.M)
PROSE = re.compile(rf"^(?!(?:{'|'.join(keyword.kwlist)})\b)(?:[A-Za-z']+,? [A-Za-z`]|[A-Z]\w*[:.!]$|\*\*)", re.M)


def metric_of(task: Task) -> str:
    if task.metric or task.family == "code":
        return task.metric or "code"
    if as_number(task.answer) is not None:
        return "number"
    return "math" if task.family == "math" else "f1"


def find_answer(task: Task, output: str) -> str | None:
    """The final answer that `output` states, or None if it states none. The task's own answer is never read."""
    text, metric = without_thoughts(output), metric_of(task.visible())
    if metric == "code":
        return find_code(text, task)
    for statement in statements(text.strip()):
        answer = stated_number(statement) if metric == "number" else tidy(statement, metric)
        if answer:
            return answer
    return None


def without_thoughts(text: str) -> str:
    """A chat template may have opened the <think> block already, and the length limit may leave it open."""
    text = re.sub(r"(?is)<think>.*?(?:</think>|\Z)", "", text.replace("\r\n", "\n"))
    return re.split(r"(?i)</think>", text)[-1]


def statements(text: str) -> list[str]:
    """The passages that claim to be the answer, best first."""
    found = [box] if (box := last_boxed(text)) else []
    for marker in MARKERS:
        matches = list(marker.finditer(text))[:-6:-1]
        found += [AFTERTHOUGHT.split(match[1])[0] for match in matches if not opens_reasoning(match, text)]
    words = re.sub(r"\\[a-zA-Z]+|\{[^{}]*\}|[-+*/^=&]", "", text).split()
    if "\n" not in text and len(words) <= SHORT and not text.endswith(":"):
        found.append(text)
    return found


def opens_reasoning(match: re.Match[str], text: str) -> bool:
    """Small models often write "Answer:" and only then start to work the problem out."""
    if match.end(1) == len(text) or " is" in match[0]:
        return False
    statement = AFTERTHOUGHT.split(match[1])[0]
    return len(statement.split()) > 2 * SHORT or bool(REASONING.search(statement))


def last_boxed(text: str) -> str | None:
    """What the last complete \\boxed{...} holds."""
    for match in list(re.finditer(r"\\(?:boxed|fbox)(?: ?\{| ([^\s$]+))", text))[:-6:-1]:
        if match[1]:
            return match[1]
        depth = 1
        for brace in re.finditer(r"\\.|[{}]", text[match.end() :]):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                return text[match.end() :][: brace.start()].strip()
    return None


def stated_number(statement: str) -> str | None:
    """The number in "18 eggs in 2 days", "she has $18" or "9 * 2 = 18"; None where several are equally likely."""
    text = plain(statement).rpartition("=")[2].strip(" *`\\([")
    numbers = numbers_in(text)
    if not numbers:
        word = text.lower().rstrip(".*")
        return str(WORDS.index(word)) if word in WORDS else None
    first = NUMBER.match(text)
    leads = first and re.match(r"%?\**(?:\.? \(|\. [A-Z]|,? (?!or |and |to |x )[a-zA-Z])", text[first.end() :])
    return numbers[0] if len(numbers) == 1 or leads else None


def tidy(statement: str, metric: str) -> str:
    text = statement.strip().strip("*` ").removesuffix(".").strip("*` ")
    if metric != "math":
        return re.sub(r"^\\text(?:bf)?\{(.*)\}$", r"\1", text)
    formula = re.search(r"(?<!\\)\$+(.+?)(?<!\\)\$|\\\((.+?)\\\)", text[:2000])
    if formula and not re.match(r"\$?,? ?(?:and |or )?(?:\$.|\\\()", text[formula.end() :]):  # not one of a list
        return (formula[1] or formula[2]).strip()
    return "" if text in ("\\[", "$$") else text


def find_code(text: str, task: Task) -> str | None:
    """The last block that defines the wanted function; failing that any function, or a function's body."""
    blocks = [block.strip("\n").rstrip() for block in FENCE.split(text)]
    for name in (re.escape(task.entry_point) or r"\w+", r"\w+"):
        defines = re.compile(rf"^ *(?:(?:async )?def {name} *\(|class {name}[:(]|{name} = lambda\b)", re.M)
        for index in reversed(range(len(blocks))):
            if defines.search(blocks[index]):
                if is_body(blocks[index], task):
                    return blocks[index]
                code = textwrap.dedent(blocks[index])
                return code if index % 2 else without_prose(code)
    return next((block for block in blocks if is_body(block, task)), None)


def is_body(code: str, task: Task) -> bool:
    """HumanEval's own protocol continues the prompt, so a reply may be just the indented body of its function."""
    continues = f"def {task.entry_point}(" in task.setup and f"def {task.entry_point}(" not in code
    return continues and code.startswith((" ", "\t")) and "return" in code


def without_prose(text: str) -> str:
    start = CODE_START.search(text)
    code = text[start.start() :] if start else text
    for line in PROSE.finditer(code):
        before = code[: line.start()]
        if "def " in before and before.count('"""') % 2 == 0 and before.count("'''") % 2 == 0:
            return before.rstrip()
    return code
