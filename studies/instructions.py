"""Has SmolLM3-3B write general instructions. It sees no answer and no score, and no task, which it would only solve.

python studies/instructions.py      writes outputs/reference/instructions.json, which a writer's warm start imitates
"""

import re

from scoreflow_lite import storage
from scoreflow_lite.models.decoding import Job, decode
from scoreflow_lite.models.resident import frozen_model
from scoreflow_lite.profiles import SMOLLM3
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.workflows.grammar import FREE_TEXT

LISTS, REPLY_TOKENS, TEMPERATURE, TOP_P = 4, 72, 0.9, 0.95
SYSTEM = """You write short instructions, which will be added after a problem in a language model's prompt.
Each is one general command of four to nine words, such as: Think step by step.
Give twelve that differ in their idea, one on each line."""
REQUESTS = {
    "advice": [
        "Instructions that name a method for any maths word problem.",
        "Instructions for any question about a short text.",
        "Instructions that make the model reason and check its work.",
        "Instructions that make the model give the bare answer, as briefly as it can.",
    ],
    "code_advice": ["Instructions for writing any small Python function correctly."],
}
LINES = r"start: /([A-Z][a-z ,]+\.\n){30}/"  # more than fit, so that it does not stop early


def usable(lines: list[str]) -> list[str]:
    """Each line once, without those in which the model talks about its list."""
    fitting = [line for line in lines if re.fullmatch(FREE_TEXT.strip("/"), line)]
    return list(dict.fromkeys(line for line in fitting if not re.search("twelve|  ", line)))


if __name__ == "__main__":
    model = frozen_model(SMOLLM3, "auto", "auto")
    asked = [(rule, request) for rule, requests in REQUESTS.items() for request in requests for _ in range(LISTS)]
    prompts = [model.encode([("system", SYSTEM), ("user", request)]) for _, request in asked]
    jobs = [Job(prompt, REPLY_TOKENS, TEMPERATURE, seed, TOP_P, LINES) for seed, prompt in enumerate(prompts)]
    rules: dict[str, list[str]] = {rule: [] for rule in REQUESTS}
    for row in sorted(decode(model, jobs), key=lambda row: row.index):
        rules[asked[row.index][0]] += model.text(row.ids).split("\n")[:-1]  # the last line is cut off
    rules = {rule: usable(lines) for rule, lines in rules.items()}
    record = {"format": 1, "model": SMOLLM3, "system": SYSTEM, "requests": REQUESTS, "rules": rules}
    storage.write(reference_folder() / "instructions.json", record)
    print({rule: len(lines) for rule, lines in rules.items()})
