"""Running workflows: the seven operators, the extractor, the sandbox and the quality condition."""

import functools
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest
from scripted import scripted_scorer

from scoreflow_lite import ScoreFlowError, Settings, Task
from scoreflow_lite.pairs import canonical
from scoreflow_lite.workflows import prompts, runner
from scoreflow_lite.workflows.grammar import grammar_for
from scoreflow_lite.workflows.operators import OPERATORS, Note, Program, operators_for
from scoreflow_lite.workflows.quality import faults, workflow_in, workflows_in

SUM = Task("sum", "math", "What is 6 * 7?", "42")
WHO = Task("who", "qa", "Who runs the forge?", "Abel")
RIGHT, WRONG = "def double(x):\n    return 2 * x", "def double(x):\n    return x"
DOUBLE = Task(
    "double", "code", "Write double(x).", RIGHT, entry_point="double",
    public_tests=("assert double(1) == 2",), hidden_tests="assert double(4321) == 8642",
)  # fmt: skip


def workflow(body):
    return "def workflow():\n" + textwrap.indent(body, "    ")


def run(body, replies, task=SUM, **options):
    """One execution, whose calls get `replies` in turn and use them all. Returns it with the prompts sent."""
    waiting = list(replies)
    scorer = scripted_scorer(lambda request: waiting.pop(0), Settings(), **options)
    [scored] = scorer.score([(workflow(body), task)], 1)
    assert not waiting
    return scored, [request.messages[-1][1] for request in scorer.executor.backend.requests]


def notes(scored):
    return [note for step in scored.traces[0].steps for note in step.notes]


def test_custom_and_review_see_the_problem_and_their_argument():
    scored, sent = run('draft = custom("Be quick.")\nreturn review(draft)', ["Answer: 41", "No.\nAnswer: 42"])
    assert sent == ["What is 6 * 7?\nBe quick.", "What is 6 * 7?\nProposed: Answer: 41"]
    assert [(step.operator, step.line) for step in scored.traces[0].steps] == [
        ("custom", 2), ("review", 3), ("extract", 0),
    ]  # fmt: skip
    assert (scored.score, scored.calls) == (1, 2)


def test_answer_generate():
    scored, sent = run("return answer_generate()", ["It is run by Abel.\nAnswer: Abel"], WHO)
    assert (scored.score, sent) == (1, [WHO.problem])


def test_programmer_runs_its_program_and_retries_with_the_error():
    scored, sent = run('return programmer("Multiply.")', ["print(6 * seven)", "6 * 7", "```python\nprint(6 * 7)\n```"])
    assert "Notes: Multiply." in sent[0] and "NameError" in sent[1] and "printed nothing" in sent[2]
    assert scored.score == 1


def test_programmer_gives_up_after_three_attempts_and_a_failed_exit_is_no_answer():
    scored, _ = run('return "Answer: 0" if "Error" in programmer() else "Answer: 42"', ["print(42); exit(1)"] * 3)
    assert scored.score == 0 and scored.traces[0].steps[0].result.startswith("Error: ")


@pytest.mark.parametrize("call", ["code_generate()", "custom()", "review('pass')"])
def test_code_is_taken_out_of_its_prose(call):
    scored, _ = run(f"return {call}", [f"Here it is:\n```python\n{RIGHT}\n```\nEnjoy."], DOUBLE)
    assert (scored.score, scored.traces[0].output) == (1, prompts.fenced(RIGHT))


def test_test_repairs_by_the_public_tests_alone():
    scored, sent = run("return test(code_generate())", [WRONG, RIGHT], DOUBLE)
    assert scored.score == 1 and "AssertionError" in sent[1] and WRONG in sent[1]
    assert "4321" not in "".join(sent)


def test_test_reports_a_solution_that_it_cannot_repair():
    scored, _ = run("return test(code_generate())", [WRONG] * 3, DOUBLE)
    assert scored.score == 0 and scored.traces[0].output.startswith("# Error: AssertionError")


def test_without_public_tests_nothing_is_said_to_have_passed():
    scored, _ = run("return test(code_generate())", [RIGHT], replace(DOUBLE, public_tests=()))
    assert "Nothing was tested" in scored.traces[0].output and notes(scored) == ["nothing was tested"]
    assert scored.score == 1


def test_without_a_majority_the_ensemble_follows_the_executor_and_else_counts_a_vote():
    body = 'return sc_ensemble(["Answer: 41", "Answer: 42", "So the answer is 42", "Answer: 43"])'
    chosen, [prompt] = run(body, ["A."])
    voted, _ = run(body.replace("41", "40"), ["Hard to say."])
    assert f"A: {chosen.traces[0].output}\n" in prompt and notes(chosen) == []
    assert (voted.score, notes(voted)) == (1, ["sc_ensemble fell back to a vote"])


def test_an_ensemble_that_agrees_costs_no_call():
    assert run('return sc_ensemble(["Answer: 42", "The answer is 42."])', [])[0].score == 1


def test_the_extractor_asks_the_executor_only_where_the_rules_find_nothing():
    wordy = "After some thought it seems that Abel is the one who runs it."
    scored, sent = run("return custom()", [wordy, "Answer: Abel"], WHO)
    assert scored.score == 1 and sent[1].endswith(f"Solution: {wordy}")
    assert run('return ""', [], WHO)[0].score == 0


def test_an_own_operator_sees_no_answer_and_can_ask_run_and_remark():
    seen = []

    def calculate(task, hint):
        """works out an expression"""
        seen.append(task)
        result = yield Program(f"print({(yield hint)})")
        yield Note("calculated")
        return result.output

    scored, sent = run('return calculate("An expression?")', ["6 * 7"], extra_operators=[calculate])
    assert (scored.score, sent, notes(scored)) == (1, ["An expression?"], ["calculated"])
    run('return calculate("Another?")', ["1"], DOUBLE, extra_operators=[calculate])
    assert [(task.answer, task.hidden_tests) for task in seen] == [("", "")] * 2


def test_an_unusable_operator_is_refused():
    def undescribed(task):
        yield ""

    async def returns(task):
        """would never be awaited"""

    def format(task, draft):
        """would lose to Python's own `format` in a workflow"""
        yield draft

    for operator in (undescribed, returns, functools.partial(format, draft="")):
        with pytest.raises(ScoreFlowError, match="with a docstring"):
            operators_for("qa", extra=[operator])
    with pytest.raises(ScoreFlowError, match="another name"):
        operators_for("qa", extra=[format])
    with pytest.raises(ScoreFlowError, match="Did you mean 'review'"):
        operators_for("qa", "custom, reveiw")


def test_an_operator_is_a_value_like_any_function():
    scored, _ = run("return [solve() for solve in (custom, answer_generate)][1]", ["Answer: 1", "Answer: 42"])
    assert scored.score == 1


def test_random_follows_the_seed_and_the_repeat_also_after_a_call():
    source = workflow("import random\ncustom()\nreturn str(random.random())")

    def draws(seed):
        [scored] = scripted_scorer(lambda request: "", Settings(seed=seed)).score([(source, SUM)], 2)
        return [trace.output for trace in scored.traces]

    assert draws(0) == draws(0) and len({*draws(0), *draws(1)}) == 4


def test_a_workflow_that_misbehaves_fails_alone_with_a_reason(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    private = tmp_path / "private.txt"
    private.write_text("Answer: 42")
    reasons = {
        "custom()\nwhile True: pass": "computed for too long",
        "while True: custom()": "more than 24 operator calls",
        "return workflow()": "RecursionError",
        "kept = []\nwhile True: kept.append('x' * 10**6)": "too much memory",
        "return 'x' * (6 * 10**7)": "memory",  # this one ends the worker process
        "for _ in range(1000): print('x' * 1000)": "printed too much",
        "return 'x' * 10**6": "more than 50000 characters",
        "return custom('x' * 10**6)": "more than 50000 characters",
        "raise SystemExit": "SystemExit",
        "raise KeyboardInterrupt": "KeyboardInterrupt",
        "import os\nreturn os.environ['OPENAI_API_KEY']": "cannot use os.environ",
        f"return open({str(private)!r}).read()": "cannot use open",
        f"import pathlib\npathlib.Path({str(private)!r}).write_text('')": "cannot use",
        "import subprocess": "cannot use import",
        "import time\ntime.sleep(60)": "cannot use time.sleep",
        "import time\nreturn str(time.time())": "cannot use time.time",
        "return task.answer": "'task' is not defined",
        "return programer()": "'programer' is not one of",
        "return custom(3)": "needs text",
        "return custom('a', 'b')": "too many",
        "return sc_ensemble('ab')": "a list of texts",
        "return sc_ensemble([])": "1 to 26",
        "custom()": "returned NoneType",
        "return (": "SyntaxError",
    }
    healthy = workflow("return review(custom())")
    scorer = scripted_scorer(lambda request: "Answer: 42", Settings())
    first, *failed, last = scorer.score([(w, SUM) for w in (healthy, *map(workflow, reasons), healthy)], 1)
    assert (first.score, last.score) == (1, 1) and private.read_text() == "Answer: 42"
    for (body, reason), scored in zip(reasons.items(), failed, strict=True):
        assert scored.score == 0 and reason in scored.error, body


def test_many_workflows_share_one_worker_and_one_batch_a_round(monkeypatch):
    before, workers, batches = set(psutil.Process().children()), set(), []
    scorer = scripted_scorer(lambda request: "Answer: 42", Settings())
    complete = scorer.executor.backend.complete

    def watched(requests, seeds):
        batches.append(len(requests))
        workers.update(set(psutil.Process().children()) - before)
        return complete(requests, seeds)

    scorer.executor.backend.complete = watched
    monkeypatch.setattr(runner, "WAVE", 300)
    jobs = [(workflow("return review(custom())"), replace(SUM, problem=f"Task {n}")) for n in range(310)]
    assert [scored.task for scored in scorer.score(jobs, 1)] == [task for _, task in jobs]
    assert batches == [300, 300, 10, 10] and len(workers) == 1


def test_the_quality_condition():
    problem = "Ida fills 120 crates with jars of plum jam. How many are left?"
    expected = {
        'return custom("Count the crates.")': None,
        'return custom("Ida fills them: crates with jars of plum.")': "the workflow quotes the task",
        'return custom("Start from 120.")': "the workflow quotes the task",
        'return "Answer: 1"': "the workflow calls no operator",
        'custom("Count."); return "Answer: 1"': "the workflow returns an answer of its own",
        "return review(draft)": "NameError: name 'draft' is not defined",
    }
    assert faults([(workflow(body), problem) for body in expected], OPERATORS) == list(expected.values())


def test_a_workflow_is_found_in_a_reply_but_never_in_its_thoughts():
    draft, final = workflow("return custom()"), workflow("return programmer()")
    assert workflow_in(f"<think>{prompts.fenced(draft)}</think>Sure:\n{prompts.fenced(final)}\nDone.") == final
    assert workflow_in(f"```python\n{final}") == workflow_in(f"\n{final}\n") == final
    assert workflow_in(f"<think>{prompts.fenced(draft)}") == ""


@pytest.mark.filterwarnings("error")
def test_layout_does_not_make_a_new_workflow():
    assert canonical(workflow('return custom( "\\d" )  # why')) == canonical(workflow("\nreturn custom('\\\\d')"))
    assert canonical(workflow("return custom('a')")) != canonical(workflow("return custom('b')"))
    for source in ("def (", workflow("return " + "1+" * 500 + "1")):
        assert canonical(source) == source


@pytest.mark.parametrize(
    ("style", "call", "turns"),
    [
        ("examples", 'custom("Think step by step.")', 6),
        ("rules", 'custom("Think step by step.")', 2),
        ("rules", 'custom("Give only the answer.")', 6),
        ("rules", "programmer()", 2),
    ],
)
def test_the_rules_replace_the_worked_examples_except_for_a_bare_answer(style, call, turns):
    scorer = scripted_scorer(lambda request: "Answer: 1", Settings(prompts=style))
    scorer.score([(f"def workflow():\n    return {call}", Task("a", "math", "What is 1?", "1"))], 1)
    assert len(scorer.executor.backend.requests[0].messages) == turns


def test_an_operators_exception_stops_scoring_but_can_fail_one_question_alone():
    def look_up(task):
        """finds the answer in a table"""
        yield Note("looked up")
        return {SUM.problem: "42"}[task.problem]

    scorer = scripted_scorer(lambda request: "", Settings(), extra_operators=[look_up])
    run_all = functools.partial(runner.run_workflows, [(workflow("return look_up()"), task, 0) for task in (WHO, SUM)])
    failed, solved = run_all(scorer.executor, scorer.operators, scorer.settings, keep_going=True)
    assert failed.error.startswith("the operator look_up raised KeyError") and solved.output == "42"
    with pytest.raises(KeyError):
        run_all(scorer.executor, scorer.operators, scorer.settings)


def test_threads_run_workflows_side_by_side():
    all_asking = threading.Barrier(4, timeout=60)  # it opens only if four calls are under way at once

    def echo(request):
        all_asking.wait()
        return f"Answer: {request.messages[-1][1].split()[0]}"

    scorer = scripted_scorer(echo, Settings())

    def solve(number):
        jobs = [(workflow("return review(custom())"), replace(SUM, problem=f"{number} is what?"), 0)]
        return runner.run_workflows(jobs, scorer.executor, scorer.operators, scorer.settings)[0].output

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(solve, range(4))) == [f"Answer: {number}" for number in range(4)]


@pytest.mark.parametrize(
    ("instruction", "reasons"),
    [
        ("Answer in one word.", False),
        ("Use minutes.", False),
        ("", True),
        ("You are a judge. Think step by step.", True),
    ],
)
def test_reasoning_is_demanded_only_where_the_instruction_leaves_room_for_it(instruction, reasons):
    scorer = scripted_scorer(lambda request: "Answer: 1", Settings(prompts="rules"))
    scorer.score([(workflow(f"return custom({instruction!r})"), SUM)], 1)
    [(_, system), _] = scorer.executor.backend.requests[0].messages
    assert ("reasoning" in system) == reasons


def test_an_operator_may_be_a_plain_function():
    def look_up(task):
        """finds the answer in a table"""
        return {SUM.problem: 42}.get(task.problem)

    body = "answer = look_up()\nreturn answer if passes(answer) else custom()"
    assert run(body, [], extra_operators=[look_up])[0].score == 1
    assert run(body, ["Answer: Abel"], WHO, extra_operators=[look_up])[0].score == 1


FILE = '''"""My ideas."""
import re
HINT: str = "A year has 365 days."

def _digits(text):
    return re.sub(r"[^0-9]", "", text)

def hinted():
    # two steps
    return _digits(review(custom(HINT)))

def workflow():
    return programmer()

if __name__ == "__main__":
    print(hinted())
'''


def test_each_function_of_a_file_is_a_workflow_with_the_names_that_it_uses():
    hinted, plain = workflows_in(FILE, operators_for("math", "custom"))
    assert plain == workflow("return programmer()") and "# two steps" in hinted
    scorer = scripted_scorer(lambda request: "Answer: 4 2", Settings())
    assert scorer.score([(hinted, SUM)], 1)[0].score == 1
    assert scorer.executor.backend.requests[0].messages[-1][1].endswith("A year has 365 days.")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def mine(:", "not valid Python.*line 1"),
        ("def mine(problem):\n    return custom()", "holds no workflow"),
        ("def mine():\n    return costum()", r"mine\(\).*costum"),
        ("def mine():\n    return 'Answer: 1'", "calls no operator"),
    ],
)
def test_an_unusable_file_of_workflows_is_refused(text, cause):
    with pytest.raises(ScoreFlowError, match=cause):
        workflows_in(text, OPERATORS)


def test_what_the_user_wrote_quotes_no_task():
    own, given = "A year has 365 days.", workflow('return review(custom("Use 365."))')
    sources = [workflow(f"return custom({own!r})"), given, workflow('return custom("Try 365.")')]
    grammar = grammar_for(OPERATORS, instructions=[own], workflows=[given])
    found = faults([(source, "What is 365 * 2?") for source in sources], OPERATORS, grammar)
    assert found == [None, None, "the workflow quotes the task"]
