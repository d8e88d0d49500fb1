"""The paper's six baselines and its authors' fixed ensembles, and whatever else `evaluate` is given."""

import ast
import os
import re
from pathlib import Path

from ..errors import ScoreFlowError
from ..settings import suggest
from ..tasks.files import decode
from ..workflows import prompts

# SOLVE is the family's plain operator; DIRECT and STEPS are the instructions that every method has.
BASELINES = {
    "io": """def workflow():
    return SOLVE(DIRECT)""",
    "cot": """def workflow():
    return SOLVE(STEPS)""",
    "self_consistency": """def workflow():
    return vote([SOLVE(STEPS) for _ in range(5)])""",
    "medprompt": """def workflow():
    import random

    chains = [SOLVE(STEPS) for _ in range(3)]
    votes = []
    for _ in range(5):
        random.shuffle(chains)
        votes.append(sc_ensemble(chains))
    return max(votes, key=lambda vote: votes.count(vote))""",
    "multipersona": """def workflow():
    roles = ["a teacher", "a careful checker", "an expert in this field"]
    views = [SOLVE(f"You are {role}. " + STEPS) for role in roles]
    debate = "Others said:\\n" + "\\n".join(views)
    views = [SOLVE(f"{debate}\\nYou are {role}. Weigh their reasons. " + STEPS) for role in roles]
    return sc_ensemble(views)""",
    "self_refine": """def workflow():
    answer = SOLVE(STEPS)
    for _ in range(3):
        revised = review(answer)
        if revised.split("Answer:")[-1] == answer.split("Answer:")[-1]:
            break
        answer = revised
    return answer""",
    "ensemble": """def workflow():
    drafts = [SOLVE(STEPS) for _ in range(2)]
    return review(sc_ensemble(drafts + [programmer("\\n".join(drafts))]))""",
}
# The ensemble above is the one for math.
ENSEMBLES = {
    "code": """def workflow():
    return test(sc_ensemble([SOLVE(STEPS) for _ in range(3)]))""",
    "qa": """def workflow():
    return sc_ensemble([review(answer_generate())] + [SOLVE(STEPS) for _ in range(3)])""",
}


def baseline(name: str, family: str) -> str:
    code = family == "code"
    source = ENSEMBLES.get(family, BASELINES[name]) if name == "ensemble" else BASELINES[name]
    source = source.replace("SOLVE", "code_generate" if code else "custom")
    source = source.replace("DIRECT", f'"{prompts.PLAIN_CODE if code else prompts.DIRECT}"')
    return source.replace('" + STEPS', prompts.STEPS + '"').replace("STEPS", f'"{prompts.STEPS}"')


def read_workflow(workflow: str | os.PathLike[str], family: str) -> tuple[str, str]:
    """The name of the run, and the workflow's source."""
    given = os.fspath(workflow)
    if given.lower() in BASELINES:
        return given.lower(), baseline(given.lower(), family)
    source, where = given, "The workflow"
    if not (isinstance(workflow, str) and re.search(r"\bdef \w+ *\(|\n", given)):
        try:
            source, where = decode(Path(given), Path(os.path.expanduser(given)).read_bytes()), given
        except OSError as error:
            hint = suggest(given, list(BASELINES)) or f" The baselines are {', '.join(BASELINES)}."
            raise ScoreFlowError(f"'{given}' is neither a baseline nor a file ({error.strerror}).{hint}") from None
    try:
        functions = {node.name: node.args for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ScoreFlowError(f"{where} is not valid Python: {error}") from None
    if "workflow" not in functions or len(functions["workflow"].args) > len(functions["workflow"].defaults):
        raise ScoreFlowError(f"{where} must define `def workflow():`, without parameters; it can read `problem`.")
    return "workflow", re.sub(r"\r\n?", "\n", source).strip()
