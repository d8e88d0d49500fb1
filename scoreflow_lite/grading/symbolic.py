"""Whether two MATH answers are equal, by math-verify.

It runs in a worker that can be killed, since a reply such as 9^{9^{9^9}} never finishes. Its own timeouts are off:
they need signals, which neither threads nor Windows have.
"""

import re

from ..sandbox import Worker
from .numbers import SUPERSCRIPTS, plain

WORKER = Worker(
    """
from math_verify import LatexExtractionConfig, parse, verify
from sympy import Expr, Float, UnevaluatedExpr

def read(latex):
    return parse("$\\\\boxed{" + latex + "}$", [LatexExtractionConfig()], parsing_timeout=None)

def exact_value(parsed):
    value = parsed[0] if parsed else None
    if getattr(value, "is_Equality", False):
        value = value.rhs
    is_exact = isinstance(value, Expr) and value.is_number and value.is_finite and not value.has(Float)
    return value if is_exact and not value.has(UnevaluatedExpr) else None

def is_rearranged(a, b):  # of one unknown, "2x = 6" is a step on the way to "x = 3", and not that answer
    both = all(getattr(each, "is_Equality", False) and len(each.free_symbols) > 1 for each in (a, b))
    ratio = ((a.lhs - a.rhs) / (b.lhs - b.rhs)).doit().cancel() if both else None
    return bool(ratio and ratio.is_number and ratio.is_finite)

def answer(found, reference):
    a, b = read(reference), read(found)
    if a and b and is_rearranged(a[0], b[0]):
        return True
    if not verify(a, b, timeout_seconds=None):
        return False
    # math-verify compares to a fixed number of decimals, by which all tiny values are equal.
    x, y = exact_value(a), exact_value(b)
    return x is None or y is None or bool(abs(x.evalf(30) - y.evalf(30)) <= abs(x.evalf(30)) / 10**6 + 1e-100)
""",
    timeout=5.0,
    packages=("math_verify", "latex2sympy2_extended", "antlr4"),
)
BASE = re.compile(r"([0-9A-F.]+)\}?_\{?(?:\\text\{)?(\d+)\}*")
LONGEST = 1000
SYMBOLS = str.maketrans({"π": "\\pi ", "∞": "\\infty ", "×": "*", "·": "*", "÷": "/", "−": "-", "–": "-"})


def same_math(found: str, reference: str) -> bool:
    a, b = (re.sub(r"\s|\\[!,]|\\left|\\right", "", text) for text in (found, reference))
    if not a or max(len(found), len(reference)) > LONGEST:
        return False
    if a == b:
        return True
    # math-verify drops a base, so that 52_8 would equal 52_9. Leaving out the base that was asked for is fine.
    if len({match[2] for text in (a, b) if (match := BASE.search(text))}) > 1:
        return False
    if re.fullmatch(r"-?\d+ -?\d+", f"{found} {reference}"):  # spares most runs the worker's slow start
        return int(found) == int(reference)
    return bool(WORKER.call(as_latex(found), as_latex(reference)))


def as_latex(text: str) -> str:
    """Programs print sympy's notation, such as 2*sqrt(3)*pi**2, and models write 2√3π²."""
    text = re.sub(r"^(-?[\d.]+)[eE]\+?(-?)0*(\d+)$", r"\1 \\times 10^{\2\3}", text)  # 6.2e26 holds no Euler's e
    text = re.sub(r"√ ?(?:\(([^()]*)\)|\{([^{}]*)\}|(\d+(?:\.\d+)?|\w))", r"\\sqrt{\1\2\3}", text)
    text = re.sub(r"[⁻⁰¹²³⁴-⁹]+", lambda power: f"^{{{power[0].translate(SUPERSCRIPTS)}}}", text)
    text = re.sub(r"[¼-¾⅐-⅞]", lambda part: f"({plain(part[0]).strip()})", text).translate(SYMBOLS)
    text = re.sub(r"\*\*(?:\(([^()]*)\)|(\w+))", r"^{\1\2}", text)
    # math-verify takes the i of "2i" and the i of "2 i" for different symbols.
    text = re.sub(r"(?<=\d)[ *]+[iI]\b|\bI\b", "i", text)
    for _ in range(text.count("sqrt(")):  # from the innermost outwards
        text = re.sub(r"(?<!\\)sqrt\(([^()]*)\)", r"\\sqrt{\1}", text)
    return re.sub(r"(?<![\\a-zA-Z])oo\b", r"\\infty", re.sub(r"(?<![\\a-zA-Z])pi\b", r"\\pi", text))
