"""`load` and `solve`: a finished run or an export, put to work on new questions."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, overload

from .errors import ScoreFlowError
from .executors.executor import Executor, open_executor
from .grading import final_answer
from .ideas import operators_in_files
from .progress import say
from .rivals.baselines import read_workflow
from .runs.exporting import usable
from .runs.folder import Run, open_run
from .runs.questions import Form, as_task
from .scoring import Grader, Scorer, open_scorer
from .scoring.validation import Policy, always
from .settings import Settings, reference_folder
from .storage import fingerprint
from .tasks import FAMILIES, Task
from .workflows.operators import OPERATORS, Operator
from .workflows.runner import Trace, run_workflows


@dataclass(frozen=True)
class Solution:
    workflow: str
    answer: str  # empty after an error
    trace: Trace = field(repr=False)
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Solver:
    """Call it with a question, or with a list of them, from any number of threads. Its models stay loaded."""

    scorer: Scorer
    executor: Executor
    policy: Policy
    form: Form
    family: str
    writing: threading.Lock = field(default_factory=threading.Lock)  # the generator serves one thread at a time

    @overload
    def __call__(self, asked: str | Task) -> Solution: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, asked: Iterable[str | Task]) -> list[Solution]: ...
    def __call__(self, asked: Any) -> Solution | list[Solution]:
        """One question that fails raises its error. In a list it has an `error`, and the others are answered."""
        if isinstance(asked, Mapping) or hasattr(asked, "columns"):  # going through it would give the columns' names
            raise ScoreFlowError(f"Pass a list or one column of questions, not a whole {type(asked).__name__}.")
        if isinstance(asked, Iterable) and not isinstance(asked, str | bytes):
            return self.solve_all(list(asked))
        [solution] = self.solve_all([asked])
        if solution.error:
            raise ScoreFlowError(f"{solution.error}\n{solution.workflow}".strip())
        return solution

    def solve_all(self, questions: list[str | Task]) -> list[Solution]:
        tasks, jobs, solutions = {}, {}, {}
        for place, question in enumerate(questions):
            try:
                tasks[place] = as_task(question, self.form, self.family)
            except ScoreFlowError as error:
                solutions[place] = refused(Task("", "", str(question), ""), error)
        # The id seeds the generator. Named after its text, a question gets the same draw alone and in a list.
        workflows = self.write([replace(task, id=fingerprint(task.problem)) for task in tasks.values()])
        for (place, task), written in zip(tasks.items(), workflows, strict=True):
            if isinstance(written, ScoreFlowError):
                solutions[place] = refused(task, written)
            else:
                jobs[place] = (written, task, 0)
        operators, settings = self.scorer.operators, self.scorer.settings
        traces = run_workflows(list(jobs.values()), self.executor, operators, settings, keep_going=True)
        solutions |= {place: solution_of(tasks[place], trace) for place, trace in zip(jobs, traces, strict=True)}
        return [solutions[place] for place in range(len(questions))]

    def write(self, tasks: list[Task]) -> list[str | ScoreFlowError]:
        """A question that is too long for the generator stops its batch, which is then halved until it stands alone."""
        try:
            with self.writing:
                return list(self.policy(tasks)) if tasks else []
        except ScoreFlowError as error:
            half = len(tasks) // 2
            return self.write(tasks[:half]) + self.write(tasks[half:]) if half else [error]


def refused(task: Task, error: ScoreFlowError) -> Solution:
    return Solution("", "", Trace("", task, error=str(error)), str(error))


def solution_of(task: Task, trace: Trace) -> Solution:
    if trace.error or trace.output.startswith("Error: "):  # the second where an operator gave up
        cause = trace.error or trace.output.removeprefix("Error: ")
        return Solution(trace.workflow, "", trace, f"The workflow failed: {cause}")
    read = final_answer(task, trace.output)
    error = f"The workflow's output is no answer, since {read.refusal}." if read.answer is None else None
    return Solution(trace.workflow, read.answer or "", trace, error)


def load(
    run: Run | str | os.PathLike[str],
    *,
    family: str | None = None,
    extra_operators: Sequence[Operator] = (),
    **options: Any,
) -> Solver:
    """A finished run, an export or "starter", ready for questions. `options` are settings, such as an executor."""
    if run == "starter" and not os.path.isdir("starter"):
        say("This is the generator that we ship. It knows only the starter set's kinds of task.")
        run = reference_folder() / "starter" / "scoreflow-seed0"
    if not isinstance(run, Run):  # an export's workflow.py stands for its folder
        run = open_run(Path(run).parent if Path(run).name == "workflow.py" else run, or_export=True)
    if (family := family or run.summary["family"]) not in (*FAMILIES, "mixed"):
        raise ScoreFlowError(f"family must be math, qa or code, not {family!r}.")
    settings = run.settings_for(**options | {"grader": "none"})
    scorer, policy = reopen(run, settings, extra_operators)
    if not (settings.base_url or settings.recorded):
        announce("executor", settings.executor)
        from .models.resident import frozen_model

        frozen_model(settings.executor, settings.device, settings.dtype, settings.quantize_executor)
    return Solver(scorer, open_executor(settings, scorer.meter), policy, Form(**run.summary["form"]), family)


def solve(run: Run | str | os.PathLike[str], question: Any, **options: Any) -> Any:
    """`load`, for one call."""
    return load(run, **options)(question)


def reopen(
    run: Run, settings: Settings, extra: Sequence[Operator], grader: Grader | str | None = None
) -> tuple[Scorer, Policy]:
    """A scorer with the run's operators, and what gives each task its workflow."""
    holds, names = usable(run).summary["holds"], run.summary["operators"]
    extra = [*extra, *(() if "operators" in settings.stored else operators_in_files(settings))]
    if missing := set(names) - set(OPERATORS) - {operator.__name__ for operator in extra}:
        raise ScoreFlowError(
            f"This run used your own operator {min(missing)}. Name it again, with --operators FILE.py:{min(missing)} "
            "or in extra_operators."
        )
    scorer = open_scorer(replace(settings, operators=",".join(names)), "mixed", grader, extra)
    if holds == "workflow":
        return scorer, always(run.summary.get("workflow") or read_workflow(run.folder / "workflow.py", "mixed")[1])
    if holds == "router":
        from .rivals.router import read_router

        return scorer, read_router(run.folder)
    announce("generator", settings.generator)
    from .generator import Generator

    generator = Generator(settings, scorer.operators)
    generator.load(run.folder / run.summary["adapter"])
    return scorer, generator.write


def announce(role: str, model: str) -> None:
    """Before torch is imported, since that alone takes seconds."""
    say(f"Loading the {role}, {model}." + ("" if os.path.isdir(model) else " The first time, it is downloaded."))
