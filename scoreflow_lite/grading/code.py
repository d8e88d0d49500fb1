"""Finding the code in a reply, and running its tests."""

import ast
import re
import textwrap
import threading
import warnings

from ..sandbox import run_program
from ..tasks import Task

MOST_STATEMENTS = 60
TEST_SECONDS = 15.0  # the slowest reference solution of MBPP takes about 4
PARSING = threading.Lock()  # all threads share the warning filters
FENCE = r"(?:```|~~~)[`~]*(?:[\w+]*[ \t]*$|python3? )?"
# A string on one line, or a docstring, which opens after a line's start, a colon, a bracket or an equals sign.
STRING = r"""(?:^|[:=(]|return)[ \t]*[rf]?(\"""|''')(?s:.{0,5000}?)\1|(?<!\w)[rf]?(["'])[^\n]{0,200}?\2"""
STRING_OR_FENCE = re.compile(f"{STRING}|(?P<fence>{FENCE})", re.M)
CODE_START = re.compile(r"^(?:(?:async )?def \w+ *\(|class \w+[:(]|import \w|from [\w.]+ import |@\w|\w+ = )", re.M)
# The solution runs as an imported module would, so a demonstration under `if __name__ == "__main__"` is skipped.
AS_MODULE = "__name__ = 'solution'; __import__('sys').modules[__name__] = __import__('__main__')"


def find_code(text: str, task: Task) -> str | None:
    """The last block that defines the wanted function; failing that any function, or a function's body."""
    blocks = [block.strip("\n").rstrip() for block in split_at_fences(text)]
    for name in (re.escape(task.entry_point) or r"\w+", r"\w+"):
        defines = re.compile(rf"^ *(?:(?:async )?def {name} *\(|class {name}[:(]|{name} = lambda\b)", re.M)
        for index, block in reversed(list(enumerate(blocks))):
            if defines.search(block) and is_body(block, task):
                return block
            if defines.search(block):
                code = textwrap.dedent(block) if index % 2 else without_prose(textwrap.dedent(block))
                others = [textwrap.dedent(other) for other in blocks[1::2] if other != block][:MOST_STATEMENTS]
                code, *others = (without_demonstration(each, task) for each in (code, *others))
                return with_helpers(code, others)
    return next((block for block in blocks if is_body(block, task)), None)


def split_at_fences(text: str) -> list[str]:
    """Prose and fenced blocks in turn. Backticks inside a string of the code are no fence."""
    fences = [match.span() for match in STRING_OR_FENCE.finditer(text) if match["fence"]]
    return [text[start:end] for (_, start), (end, _) in zip([(0, 0), *fences], [*fences, (len(text), 0)])]


def is_body(code: str, task: Task) -> bool:
    """HumanEval's own protocol continues the prompt, so a reply may be just the indented body of its function."""
    continues = f"def {task.entry_point}(" in task.setup and f"def {task.entry_point}(" not in code
    return continues and code.startswith((" ", "\t")) and "return" in code


def parse(source: str) -> ast.Module | None:
    try:
        with PARSING, warnings.catch_warnings(action="ignore"):  # a model's stray backslash is nothing to fix
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def statements(source: str) -> list[ast.stmt]:
    return tree.body if (tree := parse(source)) else []


def without_prose(text: str) -> str:
    """Unfenced code ends with its last statement that does something. `- Fast` and `Time: O(1)` happen to be Python."""
    code = text[start.start() :] if (start := CODE_START.search(text)) else text
    for end in [len(code), *reversed([line.start() for line in re.finditer(r"(?m)^\S", code)][1:MOST_STATEMENTS])]:
        match statements(code[:end]):
            case [] | [*_, ast.AnnAssign(value=None)]:
                continue
            case [*_, last] if not isinstance(last, ast.Expr) or isinstance(last.value, ast.Call):
                return code[:end].rstrip()
    return code


def without_demonstration(code: str, task: Task) -> str:
    """Models often go on to try their function out. If that fails or waits for input, the function is still right."""
    for statement in reversed(statements(code)):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) or task.entry_point in names_bound(statement):
            break
        if is_demonstration(statement, task) and statement.col_offset == 0:
            code = "\n".join(code.split("\n")[: statement.lineno - 1])
    return code.rstrip()


def is_demonstration(statement: ast.stmt, task: Task) -> bool:
    calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    called = {getattr(function, "id", None) or getattr(function, "attr", None) for function in calls}
    return isinstance(statement, ast.Assert) or bool(called & {"input", "print", "main", "exit", task.entry_point})


def with_helpers(code: str, others: list[str]) -> str:
    """The code, after the imports and definitions that it names, from other blocks of code."""
    found = [statement for block in others for statement in statements(block)]
    offered = {name: ast.unparse(statement) for statement in found for name in names_bound(statement)}
    while offered and (tree := parse(code)):
        used = {"*"} | {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        bound = {name for node in ast.walk(tree) for name in names_bound(node)}
        if not (needed := [offered.pop(name) for name in list(offered) if name in used - bound]):
            break
        code = "\n".join([*dict.fromkeys(needed), code])
    return code


def names_bound(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [(alias.asname or alias.name).partition(".")[0] for alias in node.names]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return [name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)]
    return [node.name] if isinstance(node, ast.FunctionDef | ast.ClassDef) else []


def run_tests(task: Task, code: str, tests: str) -> str | None:
    """Run the task's setup, `code` and `tests` in the sandbox. Return why they failed, or None."""
    setup = task.setup.rstrip()
    last = setup.rpartition("\n")[2]
    # A prompt may end on a bare signature, which is no program until it has a body.
    whole = setup if parse(setup) else f"{setup}\n{last[: len(last) - len(last.lstrip())]}    pass\n"
    # Compiled apart, so that an unfinished solution cannot swallow the tests and its line numbers are its own.
    parts = [f"{setup}\n{code}"] if is_body(code, task) else [whole, code]
    return run_program("\n".join([AS_MODULE, *(f"exec({part!r})" for part in parts), tests]), TEST_SECONDS).error
