"""What a larger generator writes when left alone, as the paper's is: no grammar, no warm start, and no training.

python studies/free_writing.py      writes outputs/reference/free_writing.json, which lesson 03 shows
"""

from scoreflow_lite import Settings, Task, storage
from scoreflow_lite.course import followed_task, splits_of
from scoreflow_lite.generator import Generator
from scoreflow_lite.profiles import SMOLLM3
from scoreflow_lite.settings import reference_folder
from scoreflow_lite.workflows import OPERATORS

KINDS, SAMPLES = ("arithmetic", "functions", "puzzles"), 2
# The library's prompt is terse, since a grammar and a warm start usually say the rest. Given a bare task after it, this
# model solves the task. So here a request follows the task, and one worked example shows the form of a reply.
REQUEST = """Do not solve this task. Write one function, workflow(), in which the operators solve it.
Choose the two to four operators that suit this kind of task. Each sees the task by itself, and returns text.
An instruction is a general piece of advice in your own words, with no word or number of the task."""
EXAMPLE_TASK = "Which is older, the Eiffel Tower or Tower Bridge?"
EXAMPLE = """def workflow():
    first = custom("Recall the facts about each thing, and then compare them.")
    second = answer_generate()
    return sc_ensemble([first, second])"""


class FreeWriter(Generator):
    def messages(self, task: Task) -> list[tuple[str, str]]:
        shown, asked = (f"Task: {problem}\n\n{REQUEST}" for problem in (EXAMPLE_TASK, task.problem))
        return [("system", self.system), ("user", shown), ("assistant", EXAMPLE), ("user", asked)]


if __name__ == "__main__":
    settings = Settings.create(
        profile="cpu",
        generator=SMOLLM3,
        quantize=False,
        dtype="bfloat16",
        grammar=False,
        top_p=0.95,
        workflow_tokens=256,
        redraws=0,
    )
    train = splits_of(settings).train
    tasks = [followed_task(settings), *(next(task for task in train if task.kind == kind) for kind in KINDS)]
    generator = FreeWriter(settings, OPERATORS)
    drafts = [
        {"task_id": draft.task.id, "problem": draft.task.problem, "workflow": draft.workflow, "fault": draft.fault}
        for draft in generator.sample(tasks, SAMPLES)
    ]
    shown = settings.values(("generator", "dtype", "temperature", "top_p", "workflow_tokens", "seed"))
    record = {"format": 2, "settings": shown, "system": generator.system, "request": REQUEST, "drafts": drafts}
    storage.write(reference_folder() / "free_writing.json", record)
    print(f"{sum(not draft['fault'] for draft in drafts)} of {len(drafts)} workflows are valid.")
