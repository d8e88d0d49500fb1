"""Whether two MATH answers are equal, by math-verify.

It runs in a worker that can be killed, since a reply such as 9^{9^{9^9}} never finishes. Its own timeouts are off:
they need signals, which neither threads nor Windows have.
"""

import re

from ..sandbox import Worker
from .numbers import as_number, same_number

WORKER = Worker(
    """
from math_verify import LatexExtractionConfig, parse, verify

def read(latex):
    return parse("$\\\\boxed{" + latex + "}$", [LatexExtractionConfig()], parsing_timeout=None)

def answer(found, reference):
    return bool(verify(read(reference), read(found), timeout_seconds=None))
""",
    timeout=5.0,
)
BASE = re.compile(r"([0-9A-F.]+)\}?_\{?(?:\\text\{)?(\d+)\}*")
LONGEST = 1000


def same_math(found: str, reference: str) -> bool:
    a, b = (re.sub(r"\s|\\[!,]|\\left|\\right", "", text) for text in (found, reference))
    if not a or len(a) > LONGEST:
        return False
    if a == b:
        return True
    # math-verify drops a base, so that 52_8 would equal 52_9. Leaving out the base that was asked for is fine.
    if len({match[2] for text in (a, b) if (match := BASE.search(text))}) > 1:
        return False
    if re.fullmatch(r"-?\d+ -?\d+", f"{a} {b}") and as_number(found) is not None:
        return same_number(found, reference)
    return bool(WORKER.call(found, reference))
