"""Running many workflows side by side, so that the executor answers their calls in batches."""

import inspect
import os
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ..executors.calls import Reply, Request
from ..executors.executor import Executor
from ..grading import run_tests
from ..grading.metrics import metric_of
from ..sandbox import run_program
from ..settings import Settings
from ..tasks import Task
from .checks import BUILT_IN, QUESTIONS, YES
from .interpreter import Interpreter, Paused, WorkflowError, open_pool
from .operators import OPERATORS, Note, Operator, Program, Steps, Tests, extract
from .prompts import ANSWER_FORMS, Ask, in_style

MOST_OPERATOR_CALLS = 24
MOST_CHARACTERS = 50_000  # in one call's arguments, or in the output
WAVE = 4096  # executions held in memory at once
CUT = "Error: the reply was cut at reply_tokens"  # what an operator returns in place of a reply that never ended
Execution = Generator[Request | Program | Tests | None, Any, None]


@dataclass
class Step:
    """One operator call, and the executor calls inside it."""

    operator: str
    arguments: dict[str, Any]
    line: int  # in the workflow's source; 0 for the extractor
    result: str = ""
    calls: list[tuple[Request, Reply]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Trace:
    """One execution of one workflow on one task."""

    workflow: str
    task: Task
    repeat: int = 0
    steps: list[Step] = field(default_factory=list)
    output: str = ""  # after the extractor: the text that is graded
    error: str | None = None

    @property
    def replies(self) -> list[Reply]:
        return [reply for step in self.steps for _, reply in step.calls]

    @property
    def tokens(self) -> int | None:
        counts = [count for reply in self.replies for count in (reply.prompt_tokens, reply.reply_tokens)]
        return None if None in counts else sum(filter(None, counts))


def run_workflows(
    jobs: Sequence[tuple[str, Task, int]],
    executor: Executor,
    operators: Mapping[str, Operator],
    settings: Settings,
    keep_going: bool = False,
) -> list[Trace]:
    """Run each (workflow, task, repeat). An execution runs up to its next call, and goes on when that is answered.

    An exception in an operator is a bug, and so no score. With `keep_going` it fails its own execution alone.
    """
    traces = [Trace(workflow, as_asked(task), repeat) for workflow, task, repeat in jobs]
    operators = {**OPERATORS, **BUILT_IN, **operators}  # `dry_run` holds a model to those on offer
    with open_pool() as pool, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        interpreter = Interpreter(pool, operators)
        for start in range(0, len(traces), WAVE):
            wave = zip(traces[start : start + WAVE], jobs[start : start + WAVE])
            live = [execute(trace, task, interpreter, settings, keep_going) for trace, (_, task, _) in wave]
            run_together(live, executor, threads)
    return traces


def run_together(executions: list[Execution], executor: Executor, threads: ThreadPoolExecutor) -> None:
    waiting: dict[Request, list[Execution]] = {}

    def advance(answers: dict[Execution, Any]) -> list[Request]:
        """Give each execution its answer, run it and its programs up to its next request, and return the requests."""
        requests = []
        while answers:
            programs = {}
            for execution, answer in answers.items():
                want = execution.send(answer)
                if isinstance(want, Request):
                    waiting.setdefault(want, []).append(execution)
                    requests.append(want)
                elif want:
                    programs[execution] = want
            distinct = list(dict.fromkeys(programs.values()))
            results = dict(zip(distinct, threads.map(run_sandboxed, distinct), strict=True))
            answers = {execution: results[program] for execution, program in programs.items()}
        return requests

    def go_on(replies: dict[Request, Reply]) -> list[Request]:
        return advance({execution: reply for asked, reply in replies.items() for execution in waiting.pop(asked)})

    executor.converse(advance(dict.fromkeys(executions)), go_on)


def as_asked(task: Task) -> Task:
    """The task as a workflow gets it: without its answer, and with the form that the answer must have."""
    form = ANSWER_FORMS.get(task.metric, "").format(labels=", ".join(task.options))
    return replace(task.visible(), problem=task.problem + form)


@lru_cache(maxsize=4096)
def run_sandboxed(want: Program | Tests) -> Any:
    return run_program(want.code) if isinstance(want, Program) else run_tests(want.task, want.code, want.tests)


def execute(trace: Trace, task: Task, interpreter: Interpreter, settings: Settings, keep_going: bool) -> Execution:
    """One execution. It fills in its trace, and yields what it needs from outside; at its end, nothing."""
    asked: Counter[Ask] = Counter()
    operators = interpreter.operators

    def perform(step: Step, steps: Steps) -> Generator[Any, Any, str]:
        trace.steps.append(step)
        answer = None
        while True:
            try:
                want = steps.send(answer)
            except StopIteration as stop:
                step.result = str(stop.value)
                return step.result
            if isinstance(want, Note):
                step.notes.append(want.text)
            elif isinstance(want, Program | Tests):
                answer = yield want
            else:
                ask = in_style(want, settings.prompts) if isinstance(want, Ask) else Ask(str(want))
                # The same prompt twice in one execution is a second sample; in another workflow it is the same call.
                draw = (settings.shared_seed, trace.repeat, asked[ask])
                asked[ask] += 1
                limits = settings.reply_tokens, settings.executor_temperature
                request = Request(ask.messages(), *limits, draw, ask.prefill, ask.stop, ask.grammar)
                reply = yield request
                step.calls.append((request, reply))
                if reply.error:
                    raise WorkflowError(reply.error)
                if reply.cut:  # whatever it holds so far is not its answer, so nothing may read it
                    step.result = CUT
                    return CUT
                answer = reply.said

    try:
        state = interpreter.start(trace.workflow, trace.task.problem, f"{settings.shared_seed} {trace.repeat}")
        while isinstance(state, Paused):
            step = begin_step(state, trace.workflow, operators, len(trace.steps))
            operator = operators[step.operator]
            result = yield from perform(step, steps_of(operator, trace.task, step.arguments))
            state = interpreter.resume(state, result == YES if operator in QUESTIONS else result)
        output = checked_output(state.output)
        graded = replace(trace.task, answer=task.answer, metric=metric_of(task))
        trace.output = yield from perform(Step("extract", {"output": output}, 0), extract(graded, output))
        if trace.output == CUT:
            raise WorkflowError(f"the reply was cut at reply_tokens = {settings.reply_tokens}, so it earns nothing")
    except WorkflowError as error:
        trace.error = str(error)
    except Exception as error:
        if not keep_going:
            raise
        trace.error = f"the operator {trace.steps[-1].operator} raised {type(error).__name__}: {error}"
    yield None


def steps_of(operator: Operator, task: Task, arguments: dict[str, Any]) -> Steps:
    """A plain function has no steps, and where it finds nothing it states no answer."""
    result = operator(task, **arguments)
    if isinstance(result, Generator):
        return (yield from result)
    return "" if result is None else str(result)


def begin_step(call: Paused, source: str, operators: Mapping[str, Operator], calls_so_far: int) -> Step:
    """Check a workflow's call, since the arguments come from a model."""
    if calls_so_far >= MOST_OPERATOR_CALLS:
        raise WorkflowError(f"the workflow made more than {MOST_OPERATOR_CALLS} operator calls")
    try:
        bound = inspect.signature(operators[call.operator]).bind(None, *call.args, **call.kwargs)
    except TypeError as error:
        raise WorkflowError(f"TypeError: {call.operator}: {error}") from None
    arguments = dict(list(bound.arguments.items())[1:])
    for name, value in arguments.items():
        texts = value if name == "solutions" else [value]
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            wanted = "a list of texts" if name == "solutions" else "text"
            raise WorkflowError(f"TypeError: {call.operator} needs {wanted} for {name}")
        if not 1 <= len(texts) <= 26:  # one for each letter
            raise WorkflowError(f"{call.operator} takes 1 to 26 solutions, not {len(texts)}")
        if sum(map(len, texts)) > MOST_CHARACTERS:
            raise WorkflowError(f"{call.operator} was given more than {MOST_CHARACTERS} characters")
    return Step(call.operator, arguments, line=source.encode()[: call.offset].count(b"\n") + 1)


def checked_output(output: Any) -> str:
    if not isinstance(output, str):
        raise WorkflowError(f"the workflow returned {type(output).__name__}, not text")
    if len(output) > MOST_CHARACTERS:
        raise WorkflowError(f"the workflow returned more than {MOST_CHARACTERS} characters")
    return output


def dry_run(jobs: Sequence[tuple[str, str]], operators: Mapping[str, Operator]) -> list[str | None]:
    """Why each (workflow, problem) fails when every operator returns a placeholder, or None. It costs no call."""

    def fault(source: str, problem: str) -> str | None:
        calls = 0
        try:
            state = interpreter.start(source, problem, "")
            while isinstance(state, Paused):
                begin_step(state, source, operators, calls)
                placeholder = False if operators[state.operator] in QUESTIONS else "Answer: 1"
                state, calls = interpreter.resume(state, placeholder), calls + 1
            checked_output(state.output)
        except WorkflowError as error:
            return str(error)
        return None if calls else "the workflow calls no operator"

    operators = {**BUILT_IN, **operators}
    with open_pool() as pool:
        interpreter = Interpreter(pool, operators)
        faults = {job: fault(*job) for job in set(jobs)}
    return [faults[job] for job in jobs]
