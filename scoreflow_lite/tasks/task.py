"""A task: a problem, and what is needed to grade an answer to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

FAMILIES = ("math", "qa", "code")


@dataclass(frozen=True)
class Task:
    """One problem. A workflow sees `problem` and nothing else."""

    id: str
    family: str  # math, qa or code: decides the operators and the template
    problem: str
    answer: str  # for code, a reference solution
    group: str = ""  # tasks with one wording or passage: never split up, and resampled together; by default the id
    kind: str = ""  # the benchmark, the file, the value in the column that `kind` names, or a starter kind
    metric: str = ""  # how it is graded; by default it follows from the family and the answer
    alternatives: tuple[str, ...] = ()  # other answers that are also right
    split: str = ""  # train, validation or test, where the source fixes it
    entry_point: str = ""  # code: the function to write
    setup: str = ""  # code: runs before a solution
    public_tests: tuple[str, ...] = ()  # code: statements that the `test` operator may run
    hidden_tests: str = ""  # code: runs after a solution, to grade it
    source: str = ""  # the benchmark or file that it came from: combined sources share the splits evenly
    options: tuple[str, ...] = ()  # choice: the options' texts, from A on; label: every label
    benchmark: bool = False  # a benchmark is split as in the paper, and other tasks so that more of them train

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.id)

    def visible(self) -> "Task":
        """The task as an operator gets it: without its answer, its hidden tests or its kind."""
        return replace(self, answer="", alternatives=(), hidden_tests="", kind="", source="")


def with_labels(question: str | Task, labels: Sequence[str]) -> Task:
    """The question as a file with these labels would show it. Without labels, or with its own options, it stays."""
    task = question if isinstance(question, Task) else Task("question", "", question, "")
    if not labels or task.options:
        return task
    return replace(task, problem=f"{task.problem}\nLabels: {', '.join(labels)}", metric="label", options=tuple(labels))


def shared_labels(tasks: Sequence[Task]) -> tuple[str, ...]:
    """The labels of these tasks if they make one classifier, and otherwise none."""
    found = {task.options if task.metric == "label" else () for task in tasks}
    return found.pop() if len(found) == 1 else ()
