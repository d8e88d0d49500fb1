"""What the operators say to the executor.

The smallest models copy a worked example better than they follow a rule. A better one copies the examples' brevity too,
and on real problems does better without them: that is the setting `prompts`.
"""

from dataclasses import dataclass, replace

STEPS, DIRECT = "Think step by step.", "Give only the answer."
PLAIN_CODE, CAREFUL_CODE = "Keep it short.", "Mind the edge cases."
ANSWER_FORMS = {
    "choice": "\nThe answer is the letter of one option.",
    "label": "\nWhich one of these labels is right: {labels}?",
}


@dataclass(frozen=True)
class Ask:
    """A prompt, as an operator yields it. The last three fields only guide a local model."""

    text: str
    system: str = ""
    examples: tuple[tuple[str, str], ...] = ()  # earlier (prompt, reply) turns
    prefill: str = ""
    stop: tuple[str, ...] = ()
    grammar: str = ""

    def messages(self) -> tuple[tuple[str, str], ...]:
        turns = [("system", self.system)] if self.system else []
        for prompt, reply in self.examples:
            turns += [("user", prompt), ("assistant", reply)]
        return (*turns, ("user", self.text))


def fenced(code: str) -> str:
    return f"```python\n{code}\n```"


SUM = "Ida fills 4 crates with 12 jars each and has 5 spare jars. How many jars does she have?"
STATED = "The mill has 7 doors and the barn has 2. How many doors has the mill?"
STORY = "The mill is run by Ida. The forge is run by Abel. Who runs the forge?"
FUNCTION = "Write a function `halves(values)` that returns half of each number.\nassert halves([2, 8]) == [1, 4]"
FUNCTION_CODE = "def halves(values):\n    return [v / 2 for v in values]"

SOLVE = "Solve the problem. End with a line 'Answer: ...' that holds only the answer."
SOLVE_EXAMPLES = {
    "math": (
        (f"How many eggs are in 3 dozen?\n{STEPS}", "One dozen is 12 eggs. 3 * 12 = 36.\nAnswer: 36"),
        (f"{STATED}\n{DIRECT}", "Answer: 7"),
    ),
    "qa": (
        (f"What is frozen water called?\n{STEPS}", "When water freezes, it turns into ice.\nAnswer: ice"),
        (f"{STORY}\n{DIRECT}", "Answer: Abel"),
    ),
}

EVIDENCE = (
    "State the fact that answers the question. End with a line 'Answer: ...' that holds as few words as possible."
)
EVIDENCE_EXAMPLES = (
    (STORY, "The forge is run by Abel.\nAnswer: Abel"),
    ("What is frozen water called?", "Frozen water is called ice.\nAnswer: ice"),
)

PROGRAM = "Write a Python program that prints the answer and nothing else."
PROGRAM_EXAMPLES = {
    "math": (
        (STATED, fenced("mill_doors = 7\nprint(mill_doors)")),
        (SUM, fenced("crates = 4\njars_per_crate = 12\nspare = 5\nprint(crates * jars_per_crate + spare)")),
    ),
    "qa": (
        ('What is the third letter of "mill"?', fenced('text = "mill"\nanswer = text[2]\nprint(answer)')),
        (STORY, fenced('print("Abel")')),
    ),
    "code": ((FUNCTION, fenced(f"{FUNCTION_CODE}\nprint(halves([2, 8]))")),),
}

WRITE = "Write the Python function. Reply with its code only."
WRITE_EXAMPLES = ((f"{FUNCTION}\n{PLAIN_CODE}", fenced(FUNCTION_CODE)),)

REVIEW = "Check the proposed solution. Keep it if it is right, and correct it if not. End with a line 'Answer: ...'."
REVIEW_EXAMPLES = {
    "math": ((f"{SUM}\nProposed: Answer: 53", "4 * 12 + 5 = 53, so it is right.\nAnswer: 53"),),
    "qa": (
        (f"{STORY}\nProposed: Answer: Ida", "Wrong: the forge is run by Abel.\nAnswer: Abel"),
        ("What is frozen water called?\nProposed: Answer: ice", "Right: frozen water is ice.\nAnswer: ice"),
    ),
}

CHOOSE = "Choose the solution whose answer most of the solutions share. Reply with its letter only."
CHOOSE_EXAMPLES = (("What is 6 + 7?\nA: Answer: 12\nB: Answer: 13\nC: Answer: 13\nWhich letter?", "B"),)

EXTRACT = "Copy the final answer out of the solution, in as few words as possible. Do not solve the problem yourself."
EXTRACT_WHOLE = "Copy the whole answer to the problem out of the solution, word for word, and nothing else."
EXTRACT_EXAMPLES = {
    "math": ((f"{SUM}\nSolution: She has 53 jars, 48 of them in crates.", "Answer: 53"),),
    "qa": (("Who runs the forge?\nSolution: It says that Abel is the one who runs it.", "Answer: Abel"),),
}

# With prompts = "rules", each of these system prompts gives way to a rule without examples.
RULES = {
    SOLVE: "Solve the problem. Write out each step of your reasoning. Then end with a line 'Answer: ...' that holds "
    "only the answer.",
    PROGRAM: "Write a Python program that computes the answer step by step. Its last line must be print(answer), "
    "where answer is only the final value.",
    WRITE: WRITE,
}
AS_INSTRUCTED = "Solve the problem as instructed. End with a line 'Answer: ...' that holds only the answer."


def in_style(ask: Ask, style: str) -> Ask:
    """The rule for solving demands reasoning, so it gives way to any instruction that does not ask for that."""
    if style != "rules" or ask.system not in RULES or ask.text.endswith(DIRECT):
        return ask
    is_instructed = ask.system == SOLVE and not ask.text.endswith((STEPS, "\n"))
    return replace(ask, system=AS_INSTRUCTED if is_instructed else RULES[ask.system], examples=())
