"""Finding the code in a reply."""

import ast
import keyword
import re
import textwrap
import threading
import warnings

from ..tasks import Task

MOST_STATEMENTS = 60
PARSING = threading.Lock()  # all threads share the warning filters
FENCE = re.compile(r"(?:```|~~~)[`~]*(?:[\w+]*[ \t]*$|python3? )?", re.M)
CODE_START = re.compile(r"^(?:(?:async )?def \w+ *\(|class \w+[:(]|import \w|from [\w.]+ import |@\w|\w+ = )", re.M)
PROSE = re.compile(rf"^(?!(?:{'|'.join(keyword.kwlist)})\b)(?:[A-Za-z']+,? [A-Za-z`]|[A-Z]\w*[:.!]$|\*\*)", re.M)


def find_code(text: str, task: Task) -> str | None:
    """The last block that defines the wanted function; failing that any function, or a function's body."""
    blocks = [block.strip("\n").rstrip() for block in split_at_fences(text)]
    for name in (re.escape(task.entry_point) or r"\w+", r"\w+"):
        defines = re.compile(rf"^ *(?:(?:async )?def {name} *\(|class {name}[:(]|{name} = lambda\b)", re.M)
        for index in reversed(range(len(blocks))):
            if defines.search(blocks[index]):
                if is_body(blocks[index], task):
                    return blocks[index]
                code = textwrap.dedent(blocks[index])
                code = code if index % 2 else without_trailer(without_prose(code))
                code = without_demonstration(code, task)
                return with_helpers(code, [block for block in blocks[1::2] if block != blocks[index]])
    return next((block for block in blocks if is_body(block, task)), None)


def split_at_fences(text: str) -> list[str]:
    """Prose and fenced blocks in turn. Backticks inside a string of the code are no fence."""
    parts: list[str] = []
    start = 0
    for fence in FENCE.finditer(text):
        before = text[max(0, fence.start() - 200) : fence.start()].rpartition("\n")[2]
        after = text[fence.end() : fence.end() + 200].partition("\n")[0]
        in_string = len(parts) % 2 == 1 and any(before.count(quote) % 2 and quote in after for quote in "\"'")
        if not in_string:
            parts.append(text[start : fence.start()])
            start = fence.end()
    return [*parts, text[start:]]


def without_demonstration(code: str, task: Task) -> str:
    """Models often go on to try their function out. If that fails or waits for input, the function is still right."""
    tree = parse(code)
    statements = tree.body if tree else []
    lines = code.split("\n")
    for statement in reversed(statements):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) or task.entry_point in names_bound(statement):
            break
        if is_demonstration(statement, task) and statement.col_offset == 0:
            lines = lines[: statement.lineno - 1]
    return "\n".join(lines).rstrip()


def is_demonstration(statement: ast.stmt, task: Task) -> bool:
    calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    called = {getattr(function, "id", None) or getattr(function, "attr", None) for function in calls}
    return isinstance(statement, ast.Assert) or bool(called & {"input", "print", "main", "exit", task.entry_point})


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


def parse(source: str) -> ast.Module | None:
    try:
        with (
            PARSING,
            warnings.catch_warnings(action="ignore"),
        ):  # a model's stray backslash is nothing for the user to fix
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def without_trailer(code: str) -> str:
    """Unfenced code ends with its last statement that is Python and does something. A list of remarks may follow."""
    starts = [match.start() for match in re.finditer(r"(?m)^\S", code)][1:MOST_STATEMENTS]
    for end in [len(code), *reversed(starts)]:
        tree = parse(code[:end])
        if tree and tree.body and not is_remark(tree.body[-1]):
            return code[:end].rstrip()
    return code


def is_remark(statement: ast.stmt) -> bool:
    """Lines such as `- Fast` and `Time: O(1)` happen to be Python."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    return isinstance(statement, ast.Expr) and not isinstance(statement.value, ast.Call)


def with_helpers(code: str, others: list[str]) -> str:
    """The code, after the imports and definitions that it needs from the reply's other blocks."""
    offered: dict[str, str] = {}
    for tree in filter(None, (parse(textwrap.dedent(block)) for block in others[:MOST_STATEMENTS])):
        for statement in tree.body:
            offered |= dict.fromkeys(names_bound(statement), ast.unparse(statement))
    while offered and (whole := parse(code)):
        bound = {name for statement in whole.body for name in names_bound(statement)}
        bound |= {node.arg for node in ast.walk(whole) if isinstance(node, ast.arg)}
        names = [node for node in ast.walk(whole) if isinstance(node, ast.Name)]
        bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        needed = ({name.id for name in names} | {"*"}) - bound
        if not (found := [offered.pop(name) for name in list(offered) if name in needed]):
            break
        code = "\n".join([*dict.fromkeys(found), code])
    return code


def names_bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [(alias.asname or alias.name).partition(".")[0] for alias in statement.names]
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]


def runnable(setup: str) -> str:
    """A prompt may end on a bare signature, which is no program until it has a body."""
    last = setup.rstrip().rpartition("\n")[2]
    indent = last[: len(last) - len(last.lstrip())]
    return setup if parse(setup) else f"{setup.rstrip()}\n{indent}    pass\n"
