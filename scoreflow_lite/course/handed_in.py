"""Reading a notebook that a student handed in, and trying its answers. `marking` runs this in a process of its own.

An answer is run with just the statements that it needs, so no model is loaded, and no other mistake can stop it.
"""

import ast
import inspect
import json
import linecache
import re
import symtable
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from .exercises import is_right, is_stub, library_version
from .notebooks import read_lesson
from .sources import outside_names

CHECKED = re.compile(r"""\bcheck\(\s*["'](\w+)["']\s*,\s*(\w+)""")
MAGIC = re.compile(r"get_ipython\(\)\.run_(?:cell|line)_magic\('(?:time|timeit|capture|prun|debug)',")  # of Python code
PACKAGE = "scoreflow_lite"
IMPORTED = "It only imports the library's answer."
RETURNING = ast.Return | ast.Expr | ast.Import | ast.ImportFrom  # with a docstring, and imports


@dataclass(frozen=True)
class Statement:
    source: str
    binds: frozenset[str]
    needs: frozenset[str]


def code_cells(path: Path) -> list[str]:
    return [cell.source for cell in read_lesson(path).cells if cell.cell_type == "code"]


def statements_in(cell: str) -> list[Statement]:
    """A cell that does not parse is one statement, which raises its error if one of its functions is needed."""
    source = TransformerManager().transform_cell(cell)
    try:
        found = []
        for node in ast.parse(source).body:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and MAGIC.match(ast.unparse(node)):
                found += statements_in(ast.literal_eval(node.value.args[-1]))
            else:
                found.append(statement(ast.unparse(node)))
        return found
    except (SyntaxError, ValueError):
        return [Statement(source, frozenset(re.findall(r"\bdef (\w+)", source)), frozenset())]


def statements_of(cells: list[str]) -> list[Statement]:
    """Without the untouched copies of an exercise's stub, which would hide the answer above them."""
    statements: list[Statement] = []
    for each in (each for cell in cells for each in statements_in(cell)):
        written = (earlier for earlier in statements if not earlier.source.startswith(("import ", "from ")))
        if not (defines_a_stub(each) and any(each.binds & earlier.binds for earlier in written)):
            statements.append(each)
    return statements


def defines_a_stub(statement: Statement) -> bool:
    if statement.source.startswith("def "):
        with suppress(SyntaxError, ValueError):
            *_, code = filter(inspect.iscode, compile(statement.source, "<notebook>", "exec").co_consts)
            return is_stub(code)
    return False


def statement(source: str) -> Statement:
    table = symtable.symtable(source, "<notebook>", "exec")
    binds = {each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()}
    needs = set(outside_names(table))
    if changed := re.match(r"(\w+)(?:\[|\.(?:append|extend|add|update)\(| [-+*/|]= )", source):
        binds, needs = binds | {changed[1]}, needs | {changed[1]}
    return Statement(source, frozenset(binds), frozenset(needs))


def needed(statements: list[Statement], name: str, before: int, found: set[int]) -> None:
    """Add to `found` the place of the last statement that binds `name`, and of all that this needs in turn."""
    place = next((place for place in reversed(range(before)) if name in statements[place].binds), None)
    if place is not None and place not in found:
        found.add(place)
        looks_up_when_called = statements[place].source.startswith(("def ", "class ", "@"))
        for other in statements[place].needs - {"check"}:
            needed(statements, other, len(statements) if looks_up_when_called else place, found)


def attempts(statements: list[Statement], name: str) -> Iterator[tuple[list[Statement], str]]:
    """Each time that the exercise was checked, or answered without a check: the statements so far, and the function."""
    so_far: list[Statement] = []
    unchecked = True
    for each in statements:
        if (found := CHECKED.search(each.source)) and found[1] == name:
            yield list(so_far), found[2]
            unchecked = False
        else:
            so_far.append(each)
        if name in each.binds and each.source.startswith(("def ", "@")):
            unchecked = True
    if unchecked:
        yield so_far, name


def answer_in(statements: list[Statement], function: str) -> Any:
    """The function as it stands after these statements."""
    places = {place for place, each in enumerate(statements) if re.fullmatch(r"from \S+ import \*", each.source)}
    needed(statements, function, len(statements), places)
    namespace: dict[str, Any] = {"__name__": "__main__"}
    for place in sorted(places):
        source = statements[place].source
        file = f"<statement {hash(source)}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        namespace["check"] = go_on
        exec(compile(source, file, "exec"), namespace)
    return namespace.get(function, ...)


def go_on(name: str, answer: Any) -> Any:
    """`check`, for an answer that builds on an earlier one: a mistake there costs only that point."""
    try:
        return answer if is_right(name, answer) else library_version(name)
    except AssertionError:
        return library_version(name)


def only_imports_ours(answer: Any, name: str) -> bool:
    """Whether the answer is a function of the library, calls the library's version, or is one line around a call."""
    answer = getattr(answer, "func", answer)  # inside a functools.partial
    if is_ours(answer) or not inspect.isfunction(answer):
        return is_ours(answer)
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(answer)))))
    used = [answer.__globals__.get(node.id) for node in nodes if isinstance(node, ast.Name)]
    ours = [each.__name__ for each in used if each and is_ours(each)]
    if not ours and not any(word.startswith(PACKAGE) for word in answer.__code__.co_names):
        return False
    returns_at_once = all(isinstance(node, RETURNING) for node in nodes[2:] if isinstance(node, ast.stmt))
    its_names = {name, f"library_{name}", "library_version", "yours"}
    return returns_at_once or bool(its_names & {*ours, *answer.__code__.co_names})


def is_ours(thing: Any) -> bool:
    home = inspect.getmodule(thing) if inspect.ismodule(thing) or inspect.isfunction(thing) else None
    return home is not None and home.__name__.startswith(PACKAGE)


def try_attempt(statements: list[Statement], function: str, name: str) -> tuple[str, str]:
    try:
        answer = answer_in(statements, function)
        if not is_right(name, answer):
            return "unanswered", ""
        return "right", IMPORTED if only_imports_ours(answer, name) else ""
    except AssertionError as error:
        return "wrong", str(error).removeprefix(f"Exercise '{name}' is not right yet. ")
    except BaseException as error:  # the student's code can raise anything, and may call exit()
        return "wrong", f"{type(error).__name__}: {error}"


def verdict(statements: list[Statement], name: str) -> tuple[str, str]:
    """The status and the reason of the best attempt, since in Jupyter too a right answer is kept whatever follows."""
    verdicts = []
    for so_far, function in reversed(list(attempts(statements, name))):
        verdicts.append(try_attempt(so_far, function, name))
        if verdicts[-1] == ("right", ""):
            return verdicts[-1]
    return min(verdicts, key=lambda each: ("right", "wrong", "unanswered").index(each[0]))


if __name__ == "__main__":
    notebook, report, *names = sys.argv[1:]
    handed_in = statements_of(code_cells(Path(notebook)))
    for exercise in names:
        line = json.dumps(verdict(handed_in, exercise))
        with open(report, "a", encoding="utf-8") as lines:
            lines.write(line + "\n")
