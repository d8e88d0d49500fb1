"""`load` and `solve`: a finished run or an export, put to work on new questions."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

from .errors import ScoreFlowError
from .executors.executor import Executor, open_executor
from .grading import find_answer
from .grading.verdict import graded_answer
from .progress import say
from .rivals.user_workflow import read_workflow
from .runs.exporting import ADAPTER, held_by, open_result
from .runs.folder import Run
from .runs.questions import Form, as_task, check_family, stored_form
from .runs.upgrade.exports import check_executor_is_known, load_earlier_adapter
from .scoring import Grader, Scorer, open_scorer
from .scoring.validation import Policy, always
from .settings import Settings
from .storage import fingerprint
from .tasks import Task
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
    """Call it with a question, or with a list of them. Its models stay loaded."""

    scorer: Scorer
    executor: Executor
    policy: Policy
    form: Form
    family: str

    @overload
    def __call__(self, asked: str | Task) -> Solution: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, asked: Iterable[str | Task]) -> list[Solution]: ...
    def __call__(self, asked: Any) -> Solution | list[Solution]:
        """One question that fails raises its error. In a list it has an `error`, and the others are answered."""
        if isinstance(asked, Iterable) and not isinstance(asked, str):
            return self.solve_all(list(asked))
        [solution] = self.solve_all([asked])
        if solution.error:
            raise ScoreFlowError(f"{solution.error}\n{solution.workflow}".strip())
        return solution

    def solve_all(self, questions: list[str | Task]) -> list[Solution]:
        tasks: dict[int, Task] = {}
        solutions: dict[int, Solution] = {}
        for place, question in enumerate(questions):
            try:
                tasks[place] = as_task(question, self.form, self.family)
            except ScoreFlowError as error:
                solutions[place] = refused(Task("", "", str(question), ""), error)
        jobs = {}
        for (place, task), written in zip(tasks.items(), self.write(with_distinct_ids(list(tasks.values())))):
            if isinstance(written, ScoreFlowError):
                solutions[place] = refused(task, written)
            else:
                jobs[place] = (written, task, 0)
        with self.scorer.meter.counting("inference"):
            traces = run_workflows(list(jobs.values()), self.executor, self.scorer.operators, self.scorer.settings)
        solutions.update(zip(jobs, map(solution_of, traces)))
        return [solutions[place] for place in range(len(questions))]

    def write(self, tasks: list[Task]) -> list[str | ScoreFlowError]:
        """A question that is too long for the generator stops its batch, which is then halved until it stands alone."""
        try:
            return list(self.policy(tasks)) if tasks else []
        except ScoreFlowError as error:
            half = len(tasks) // 2
            return self.write(tasks[:half]) + self.write(tasks[half:]) if half else [error]


def with_distinct_ids(tasks: list[Task]) -> list[Task]:
    """The id seeds the generator. Named after its text, a question gets the same draw alone and in a list."""
    counts = Counter(task.id for task in tasks)
    return [task if task.id and counts[task.id] == 1 else replace(task, id=fingerprint(task.problem)) for task in tasks]


def refused(task: Task, error: ScoreFlowError) -> Solution:
    return Solution("", "", Trace("", task, error=str(error)), str(error))


def solution_of(trace: Trace) -> Solution:
    if trace.error:
        return Solution(trace.workflow, "", trace, f"The workflow failed: {trace.error}")
    if trace.output.startswith("Error: "):  # an operator gave up, and the workflow returned that
        return Solution(trace.workflow, "", trace, f"The workflow failed: {trace.output.removeprefix('Error: ')}")
    return Solution(trace.workflow, bare_answer(trace.task, trace.output), trace)


def bare_answer(task: Task, output: str) -> str:
    """As the grader reads it. Where the metric is unknown, the answer of "There are 408 pens" is still 408."""
    answer = find_answer(task, output) or find_answer(replace(task, metric="exact"), output) or output
    is_sentence = len(re.findall(r"(?<!\S)[a-zA-Z]{2,}\b", answer)) > 1
    if task.metric == "number" or (task.family == "math" and not task.metric and is_sentence):
        return graded_answer(replace(task, metric="number"), output).answer or answer
    return answer


def load(
    run: Run | str | os.PathLike[str],
    *,
    family: str | None = None,
    extra_operators: Sequence[Operator] = (),
    **options: Any,
) -> Solver:
    """A finished run or an export, ready for questions. `options` are settings, and can name another executor."""
    run = open_result(run)
    family = check_family(family or run.summary["family"])
    settings = settings_to_reuse(run, options)
    scorer, policy = reopen(run, settings, extra_operators)
    if not (settings.base_url or settings.recorded):
        announce("executor", settings.executor)
        from .models.resident import frozen_model

        frozen_model(settings.executor, settings.device, settings.dtype, settings.quantize_executor)
    return Solver(scorer, open_executor(settings, scorer.meter), policy, stored_form(run), family)


def solve(run: Run | str | os.PathLike[str], question: Any, **options: Any) -> Any:
    """`load`, for one call."""
    return load(run, **options)(question)


def settings_to_reuse(run: Run, options: dict[str, Any]) -> Settings:
    """The run's settings with `options`, as far as they can hold on this machine."""
    check_executor_is_known(run, options)
    settings = run.settings_for(**options)
    if settings.dtype == "int8" and "dtype" in settings.stored:
        from .models import hardware

        if hardware.detect(settings.device).device != "cpu" or not hardware.has_int8():
            return settings.changed(dtype="auto")
    return settings


def reopen(
    run: Run, settings: Settings, extra: Sequence[Operator], grader: Grader | None = None
) -> tuple[Scorer, Policy]:
    """A scorer with the run's operators, and what gives each task its workflow."""
    holds = held_by(run)
    if missing := set(run.summary["operators"]) - set(OPERATORS) - {operator.__name__ for operator in extra}:
        raise ScoreFlowError(
            f"This run used your own operator {', '.join(sorted(missing))}. Pass it in extra_operators."
        )
    scorer = open_scorer(replace(settings, operators=",".join(run.summary["operators"])), "mixed", grader, extra)
    if holds == "workflow":
        return scorer, always(run.summary.get("workflow") or read_workflow(run.folder / "workflow.py", "mixed")[1])
    if holds == "router":
        from .rivals.router import read_router

        return scorer, read_router(run.folder)
    return scorer, trained_generator(run, settings, scorer.operators)


def trained_generator(run: Run, settings: Settings, operators: Mapping[str, Operator]) -> Policy:
    announce("generator", settings.generator)
    from .generator import Generator
    from .runs.checkpoints import adapter_path

    generator = Generator(settings, operators)
    if held_by(run) == "earlier adapter":
        load_earlier_adapter(generator, run.folder)
    elif "best_iteration" in run.summary:
        generator.load(adapter_path(run.folder, run.summary["best_iteration"]))
    else:
        generator.load(run.folder / ADAPTER)
    return generator.write


def announce(role: str, model: str) -> None:
    """Before torch is imported, since that alone takes seconds."""
    say(f"Loading the {role}, {model}." + ("" if os.path.isdir(model) else " The first time, it is downloaded."))
