"""HumanEval's public tests: the examples that each problem's own docstring shows."""

import ast
import re

# In these problems an example contradicts the graded tests, so it would steer a repair towards a wrong solution.
WRONG_EXAMPLES = {"HumanEval/47", "HumanEval/116", "HumanEval/130", "HumanEval/148"}
GIVES = r"\s*(?:# *)?(?:=+>|-+>|➞|==?|should return|returns?:?|\n)\s*"


def docstring_tests(task_id: str, prompt: str, name: str) -> tuple[str, ...]:
    """An assertion for each example such as `f(2) => 4` or a doctest, where both sides are plain values."""
    if task_id in WRONG_EXAMPLES:
        return ()
    examples = re.findall(rf"(?<!def )\b{re.escape(name)} ?\((.*?)\){GIVES}(.+)", prompt)
    tests = []
    for arguments, result in examples:
        result = re.sub(r"\b(true|false)\b", lambda word: word[0].title(), result.strip().removesuffix("."))
        try:
            ast.literal_eval(f"[{arguments}]")
            tests.append(f"assert {name}({arguments}) == {ast.literal_eval(result)!r}")
        except (ValueError, SyntaxError, TypeError):
            continue
    return tuple(dict.fromkeys(tests))
