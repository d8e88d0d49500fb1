"""What a workflow can find out about its drafts without asking the executor, and without the right answer."""

from ..grading.answers import read_answer
from ..tasks import Task
from .operators import Operator, Steps, Tests, commonest

YES, NO = "True", "False"


def passes(task: Task, solution: str) -> Steps:
    """whether it states an answer, and passes any public tests"""
    answer = read_answer(task, solution).answer
    if answer is None:
        return NO
    if task.family == "code" and task.public_tests:
        failure = yield Tests(task, answer, "\n".join(task.public_tests))
        return YES if failure is None else NO
    return YES


def agree(task: Task, first: str, second: str) -> Steps:
    """whether both state the same answer"""
    yield from ()  # it needs nothing from outside
    _, votes = commonest(task, [first, second])
    return YES if votes == 2 else NO


def vote(task: Task, solutions: list[str]) -> Steps:
    """takes the commonest answer, and of equals the first"""
    yield from ()  # it asks the executor nothing
    return commonest(task, solutions)[0]


def best(task: Task, solutions: list[str]) -> Steps:
    """the commonest of those that pass"""
    passing = []
    for solution in solutions:
        if (yield from passes(task, solution)) == YES:
            passing.append(solution)
    return commonest(task, passing or solutions)[0]


CHECKS: dict[str, Operator] = {check.__name__: check for check in (passes, agree, best)}
BUILT_IN = {"vote": vote, **CHECKS}  # any workflow may call these
QUESTIONS = (passes, agree)  # a trace holds their result as text, and the workflow gets True or False
