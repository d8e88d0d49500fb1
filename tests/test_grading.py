"""Finding answers, and each benchmark's metric."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import scripted_scorer

from scoreflow_lite.errors import ScoreFlowError
from scoreflow_lite.grading import final_answer, find_answer, grade, run_tests, symbolic
from scoreflow_lite.grading.metrics import metric_of
from scoreflow_lite.grading.options import stated_choice
from scoreflow_lite.grading.overlap import drop_f1, f1, hotpotqa_f1
from scoreflow_lite.grading.thinking import without_thinking
from scoreflow_lite.settings import Settings
from scoreflow_lite.tasks import Task
from scoreflow_lite.workflows import prompts

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
DOUBLE = Task("d", "code", "Double x.", "", entry_point="double", hidden_tests="assert double(2) == 4")
SOLUTION = "def double(x):\n    return 2 * x"


def task(answer, metric="", family="math", **fields):
    return Task("t", family, "What does she have after 3 days?", answer, metric=metric, **fields)


@pytest.mark.parametrize(
    ("output", "found"),
    [
        ("So she pays $29.00.\n#### 29", "29"),
        ("The answer is $29.00.", "29.00"),
        ("**Final Answer:** 1,200", "1,200"),
        ("### Final Answer\n18.", "18"),
        ("The answer is 18 eggs in 2 days.\nI checked it 3 times.", "18"),
        ("Answer: 9 * 2 = 18", "18"),
        ("The answer is 5. No, wait.\nThe answer is 6.", "6"),
        ("It is \\boxed{\\frac{3}{4}}, as step 2 shows.", "3/4"),
        ("2 + 2 = 4\nA: -$4", "-4"),
        ("Answer: seven", "7"),
        ("18.0\n", "18.0"),
        ("<think>The answer is 5.</think>6", "6"),
        ("The answer is 5.</think>\n6", "6"),
        ("<think>The answer is 5.", None),
        ("She has 4 apples and buys 5 more, which makes 9.", None),
        ("Answer: 18 or 19", None),
        ("Answer: 3 + 4 = 7\n7 * 2 = 14", None),
        ("Answer:\n1. Add them up.\n2. That gives 14.", None),
        ("#### Step 1\nAdd 3 and 4 to get the total", None),
        ("", None),
    ],
)
def test_stated_numbers(output, found):
    assert find_answer(task("", "number"), output) == found


@pytest.mark.parametrize(
    ("output", "found"),
    [
        ("Oslo", "Oslo"),
        ("Let me see.\nAnswer: **St. Louis**.", "St. Louis"),
        ("The answer is Oslo. It is the capital.", "Oslo"),
        ("The answer is Oslo because the passage says so.", "Oslo"),
        ("The capital of that country has long been Oslo.", None),
    ],
)
def test_stated_phrases(output, found):
    assert find_answer(task("", "f1", "qa"), output) == found


@pytest.mark.parametrize(
    ("metric", "answer", "output", "score"),
    [
        ("number", "29", "$29.00", 1),
        ("number", "1200", "In all, she then has 1,200.", 1),
        ("number", "120", "So she has 60 * 2 = 120 coins after 3 days.", 1),
        ("number", "0.3", "0.30000000000000004", 1),
        ("number", "1.5", "1 1/2", 1),
        ("number", "18", "-18", 0),
        ("number", "18", "1.8", 0),
        ("number", "1000000001", "1000000000", 0),
        ("number", "0.0000001", "0", 0),
        ("number", "1", "1/0", 0),
        ("number", "5", "<think>5</think>", 0),
        ("math", "\\frac{1}{2}", "So \\boxed{\\dfrac12}.", 1),
        ("math", "\\frac{1}{2}", "The answer is $0.5$.", 1),
        ("math", "\\frac{1}{2}", "The answer is $\\frac12$, as $x = 2$ shows.", 1),
        ("math", "1, 2", "The answer is $2$ and $1$.", 1),
        ("math", "1", "The answer is $1$ or $2$.", 0),
        ("math", "1+2i", "1 + 2*I", 1),
        ("math", "6.2e26", "\\boxed{6.2 \\times 10^{26}}", 1),
        ("math", "3e-6", "0.000004", 0),
        ("math", "30^\\circ", "30", 1),
        ("math", "2\\sqrt{2}", "2*sqrt(2)", 1),
        ("math", "\\frac{\\pi}{2}", "pi/2", 1),
        ("math", "x^2+1", "x**2 + 1", 1),
        ("math", "(1, \\infty)", "\\boxed{\\left(1,\\infty\\right)}", 1),
        ("math", "(1, 2]", "\\boxed{[1, 2]}", 0),
        ("math", "52_8", "\\boxed{52_{8}}", 1),
        ("math", "52_8", "\\boxed{52_9}", 0),
        ("math", "52_8", "\\boxed{528}", 0),
        ("math", "2\\sqrt{2}", "\\boxed{2}", 0),
        ("drop", "4.4", "44", 0),
        ("drop", "44", "4.4", 0),
        ("drop", "4.4", "4.40%", 1),
        ("drop", "3", "1 | 2 | 3", 0.5),
        ("drop", "12 yards", "13 yards", 0),
        ("drop", "Ann Lee; Bo", "Bo and Ann Lee", 1),
        ("drop", "Ann Lee; Bo", "Bo", 0.5),
        ("drop", "Ann Lee; Bo", "Bo; Cy; Di; Ann Lee", 0.5),
        ("hotpotqa", "no", "No.", 1),
        ("hotpotqa", "no", "no it was not", 0),
        ("hotpotqa", "the Blue Nile", "Nile", 2 / 3),
        ("f1", "Zürich", "“Zu\u0308rich”", 1),
        ("f1", "A", "Answer: (a)", 1),
        ("f1", "A", "the", 0),
        ("", "7", "7.0", 1),
        ("", "\\frac{1}{4}", "0.25", 1),
    ],
)
def test_metrics(metric, answer, output, score):
    assert grade(task(answer, metric), output) == pytest.approx(score)


def test_any_alternative_is_right():
    assert grade(task("USA", "f1", alternatives=("United States",)), "the United States") == 1


def test_a_task_that_cannot_be_graded_is_an_error():
    with pytest.raises(ScoreFlowError, match="bleu"):
        grade(task("a", "bleu"), "a")
    with pytest.raises(ScoreFlowError, match="no tests"):
        grade(replace(DOUBLE, hidden_tests=""), SOLUTION)


def test_math_works_off_the_main_thread_and_survives_a_huge_answer(monkeypatch, tmp_path):
    monkeypatch.setattr(symbolic.WORKER, "timeout", 2.0)
    touch = f"__import__('pathlib').Path({str(tmp_path / 'made')!r}).touch()"
    outputs = ["0.5", "9^{9^{9^{9}}}", touch, "\\frac{2}{4}"]
    with ThreadPoolExecutor(2) as pool:
        scores = list(pool.map(lambda text: grade(task("\\frac12"), f"\\boxed{{{text}}}"), outputs))
    assert scores == [1, 0, 0, 1] and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "output",
    [
        SOLUTION,
        f"Here it is:\n```python\n{SOLUTION}\n```\nUse it so:\n```python\ndouble(1)\n```",
        f"```python\n{SOLUTION}",
        f"{SOLUTION}\n```\nThat is all.",
        f"Here it is:\n\n{SOLUTION}\n\nThis function doubles x.",
        f"```\ndef double(x): pass\n```\nOr better:\n```py\n{SOLUTION}```",
        f"{SOLUTION}\n<think>\n```python\ndef double(x): pass\n```",
    ],
)
def test_code_is_found(output):
    assert find_answer(DOUBLE.visible(), output) == SOLUTION


def test_prose_is_not_code():
    assert find_answer(DOUBLE, "Multiply it by two.") is None
    assert grade(DOUBLE, "Multiply it by two.") == 0


@pytest.mark.parametrize(
    ("code", "score"),
    [
        (SOLUTION, 1),
        (f"from __future__ import annotations\n{SOLUTION}", 1),
        (f"{SOLUTION}\nif __name__ == '__main__':\n    input()", 1),
        ("def double(x): return x", 0),
        ("def double(x): raise SystemExit(0)", 0),
        ("def double(x): pass\nprint('passed')\nexit(0)", 0),
        ("def double(x):\n    import os; os._exit(0)", 0),
        ("def double(x): pass\nif False:", 0),
    ],
)
def test_only_finishing_the_tests_passes(code, score):
    assert grade(DOUBLE, code) == score


def test_code_gets_its_context():
    prompt = 'import math\ndef two(): return 2\n\ndef double(x):\n    """Twice x."""\n'
    with_prompt = replace(DOUBLE, setup=prompt)
    assert grade(with_prompt, "def double(x):\n    return math.floor(two() * x)") == 1
    assert grade(with_prompt, "    def inner(): return two()\n    return inner() * x") == 1


def test_a_failure_names_the_assertion():
    tests = "assert double(0) == 0\nassert double(2) == 4"
    assert run_tests(DOUBLE, "def double(x): return x", tests) == "AssertionError: assert double(2) == 4"


@pytest.mark.parametrize(
    "piece", ["9", " ", "{", "\\boxed{", "answer is ", "Answer: 1\n", "#", "`", "$", "1,", "\n", "a"]
)
def test_a_runaway_reply_is_graded_quickly(piece):
    started = time.process_time()
    for metric in ("number", "f1", "drop"):
        grade(task("5", metric), piece * 20_000 + "!")
    find_answer(DOUBLE, piece * 20_000 + "!")
    assert time.process_time() - started < 2


FRAGMENTS = ["Answer:", "the answer is ", "####", "\\boxed{", "}", "<think>", "</think>", "\n", " ", *"-/.,$=e019%;"]
replies = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12).map("".join)
phrases = st.lists(st.sampled_from(["red", "fox", "Oslo", "12", "4.4", "river"]), min_size=1, max_size=4).map(" ".join)


@seeded
@given(replies, replies, st.sampled_from(["number", "f1", "drop", "hotpotqa"]))
def test_any_reply_scores_between_0_and_1_and_is_read_blind(output, answer, metric):
    assert 0 <= grade(task(answer, metric), output) <= 1
    as_long = "word " * len(answer.split())
    assert find_answer(task(answer, metric), output) == find_answer(task(as_long, metric), output)


@seeded
@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from(["{}", "{:,}", "${:,}.00", "{}.", "\\boxed{{{}}}"]),
    st.sampled_from(["{}", "2 + 2 = 4\n#### {}", "The answer is {}\nSee step 2.", "<think>Answer: 1</think>{}"]),
)
def test_a_number_is_right_in_any_spelling_and_its_neighbour_is_wrong(number, spelling, frame):
    output = frame.format(spelling.format(number))
    assert (grade(task(str(number)), output), grade(task(str(number + 1)), output)) == (1, 0)


@seeded
@given(phrases, phrases)
def test_overlap_scores(a, b):
    for metric in (f1, hotpotqa_f1, drop_f1):
        assert metric(a, a) == metric(f"The {a.upper()}", a) == 1
        assert metric(f"{a} extra", a) < 1
    assert f1(a, b) == f1(b, a)
    assert drop_f1(f"{a}; {b}", f"{b}; {a}") == 1


@settings(seeded, max_examples=20)
@given(st.integers(1, 50), st.integers(2, 50), st.integers(2, 9))
def test_equal_fractions_are_equal(top, bottom, factor):
    reference = task(f"\\frac{{{top}}}{{{bottom}}}", "math")
    assert grade(reference, f"\\boxed{{\\dfrac{{{top * factor}}}{{{bottom * factor}}}}}") == 1
    assert grade(reference, f"\\boxed{{\\dfrac{{{top + 1}}}{{{bottom}}}}}") == 0


@pytest.mark.parametrize(
    ("statement", "right"),
    [
        ("412 times 37 equals 15,244.", True),
        ("412 multiplied by 37 is 15244", True),
        ("412 x 37 is equal to $15,244", True),
        ("15,250 minus 10 plus 4 is 15244", True),
        ("The product of 412 and 37 is 15244.", True),
        ("50% of 30,488 is 15244", True),
        ("15244 is 412 times 37", True),
        ("15244 divided by 37 is 412", False),
        ("412 times 37 is not 15244", False),
        ("412 times 37 is 15244 or 15245", False),
        ("412 times 37 is more than 15244", False),
    ],
)
def test_an_answer_may_repeat_the_sum_in_words(statement, right):
    assert grade(Task("", "math", "What is 412 times 37?", "15244"), f"Answer: {statement}") == right


@pytest.mark.parametrize(
    ("reply", "place"),
    [("B", 1), ("B.", 1), ("b", 1), ("**C**", 2), ("A: Answer: 12", 0), ("The best is (B)", 1), ("I think C", 2)]
    + [("A good one would be B", 1), ("The answer is A.", 0), ("D", None), ("B or C", None), ("", None), ("42", None)],
)
def test_a_choice_is_read_tolerantly(reply, place):
    assert stated_choice(reply, ["", "", ""]).answer == (None if place is None else "ABC"[place])


ONCE, WHERE = "def workflow():\n    return custom()", "Ivan works in Boston. Ida works in Lima. Where does Ivan work?"


def extracted(reply, picked, metric="f1", answer="Boston"):
    """The score and the number of calls, where the extractor would reply with `picked`."""
    scorer = scripted_scorer(lambda ask: picked if ask.messages[0][1] == prompts.EXTRACT else reply, Settings())
    scorer.executor.backend.identity["script"] = [reply, picked]  # so that no other script's replies are in the cache
    [scored] = scorer.score([(ONCE, Task("where", "qa", WHERE, answer, metric=metric))], 1)
    return scored.score, scored.calls


@pytest.mark.parametrize("metric", ["f1", "drop", "hotpotqa"])
def test_the_extractor_takes_a_short_answer_out_of_a_sentence(metric):
    assert extracted("Answer: Ivan works in Boston", "Answer: Boston", metric) == (1, 2)
    assert extracted("Answer: Boston", "Answer: Lima", metric) == (1, 1)


def test_the_extractor_cannot_mend_a_wrong_sentence_and_leaves_prose_alone():
    assert extracted("Answer: Ivan works in Lima", "Answer: Boston") == (0, 2)
    assert extracted("Answer: Lima or Boston", "Answer: Boston")[1] == 1
    prose = "Ivan works in the city of Boston"
    assert extracted(f"Answer: {prose}", "Answer: Boston", answer=prose) == (1, 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>Answer: 1</think>\n2", "2"),
        ("[THINK]Answer: 1[/THINK]2", "2"),
        ("<reasoning>\nAnswer: 1\n</reasoning>\n2", "2"),
        ("Answer: 1</think>2", "2"),
        ("<think>Answer: 1", ""),
        ("<|channel>thought\nAnswer: 1\n<channel|>2<turn|>", "2"),
        ("<|channel>thought\nAnswer: 1", ""),
        ("◁think▷1◁/think▷2", "2"),
        ("<seed:think>1</seed:think>2<seed:eos>", "2"),
        ("<|START_THINKING|>1<|END_THINKING|><|START_RESPONSE|>2<|END_RESPONSE|>", "2"),
        ("<|begin_of_box|>2<|end_of_box|>.", "2."),
        *((f"2{end}\n", "2") for end in ("<|im_end|>", "</s>", "<end_of_turn>", "<eos>", "<｜end▁of▁sentence｜>")),
        ("<|channel|>analysis<|message|>1<|end|><|start|>assistant<|channel|>final<|message|>2<|return|>", "2"),
    ],
)
def test_thinking_is_removed(text, said):
    assert without_thinking(text) == said


@pytest.mark.parametrize(
    "text",
    [
        "[Reasoning] 41 * 100 [Answer] 4100",
        "def f(d, thought):\n    return d[thought]",
        '```python\nprint(text.split("</think>"))\n```',
        "    return x",
        'text.split("<|im_end|>")',
    ],
)
def test_what_only_looks_like_thinking_stays(text):
    assert without_thinking(text) == text


WORDS = [
    *"the order was held because card declined twice or not maybe It This I Paris St. 12 3.5 -4 25% $5 x=1 (a)".split(),
    *["Answer:", "the answer is", "Error:", "\\boxed{2}", "**bold**", "don't know", "####", "é", "?", ",", "."],
    *["\n", "\n\n"],
]
references = st.lists(st.sampled_from(WORDS), min_size=1, max_size=14).map(" ".join).map(str.strip).filter(bool)


@settings(seeded, max_examples=400)
@given(references, st.sampled_from(["{}", "Answer: {}", "Let me see.\nThe answer is {}.", "**Final answer:** {}<eos>"]))
def test_every_reference_stated_as_the_answer_earns_1(reference, frame):
    for metric in ("f1", "exact"):
        assert grade(task(reference, metric, "qa"), frame.format(reference)) == 1


HELD = "The order was held because the card was declined twice"


@pytest.mark.parametrize("answer", [HELD, f"{HELD}. It was sent on Monday", f"{HELD}.\nIt was sent", "Made in China"])
@pytest.mark.parametrize("metric", ["f1", "exact"])
def test_nothing_is_trimmed_from_an_answer_of_the_wanted_length(answer, metric):
    stated = f"Let me see.\nAnswer: {answer}"
    assert extracted(stated, "Answer: China", metric, answer) == (1, 1)
    if metric == "f1":
        assert grade(task(answer, metric, "qa"), stated.upper()) == 1
        assert final_answer(task("word " * len(answer.split()), metric, "qa"), stated).answer == answer


def test_a_reason_counts_in_a_long_answer_and_is_trimmed_from_a_short_one():
    assert extracted(HELD, "Answer: declined", answer=HELD) == (1, 1)
    assert 0 < grade(task(HELD, "f1", "qa"), "Answer: The order was held because it rained") < 1
    assert grade(task("held", "f1", "qa"), "Answer: Held because the card was declined") == 1


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("42", "Answer: 42. Let me know if you want 2 or more examples."),
        ("Boston", "Answer: Boston. Let me know if that is not clear, or too short."),
        ("Boston", "Answer: Boston (not Lima)"),
        ("Boston", "Answer: Boston, not Lima"),
        ("12", "Answer: The number of those who did not pass the test is 12"),
        ("2x + 3y = 6", "Answer: y = 2 - 2x/3"),
        ("y = 2x + 1", "Answer: 4x - 2y + 2 = 0"),
        ("x^2 + y^2 = 25", "Answer: 25 - y^2 - x^2 = 0"),
    ],
)
def test_a_remark_or_a_rearrangement_costs_nothing(answer, reply):
    assert grade(task(answer, family="qa"), reply) == 1


@pytest.mark.parametrize(
    ("answer", "reply"), [("x = 3", "2x = 6"), ("2x + 3y = 6", "y = 2 + 2x/3"), ("y = x", "y = y")]
)
def test_another_equation_is_wrong(answer, reply):
    assert grade(task(answer, "math"), f"Answer: {reply}") == 0


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: Boston\n\nQuestion: Where does Ida work?\nAnswer: Lima",
        "Answer: Boston\nThe answer is taken from the first sentence.",
    ],
)
def test_the_extractor_decides_where_a_later_claim_may_be_no_correction(reply):
    assert extracted(reply, "Answer: Boston", "exact") == (1, 2)
    assert extracted(reply, "Answer: Oslo", "exact", answer="Oslo") == (0, 2)
    assert extracted("Answer: Boston\nNo, that is wrong.\nAnswer: Lima", "Answer: Boston", "exact") == (0, 1)


@pytest.mark.parametrize("quotes", ['"""', "'''"])
@pytest.mark.parametrize("frame", ["{}", "Here's how:\n```python\n{}\n```\nIt's short."])
def test_a_fence_inside_a_docstring_is_no_fence(quotes, frame):
    example = "Use it so:\n\n    ```python\n    double(1)\n    ```\n    "
    code = f"def double(x):\n    {quotes}{example}{quotes}\n    return 2 * x"
    assert find_answer(DOUBLE, frame.format(code)) == code


@pytest.mark.parametrize("metric", ["", "number"])
@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Answer: 2500 g", "2500 g"),
        ("Answer: 25%", "25%"),
        ("Answer: $1,200.50", "$1,200.50"),
        ("The answer is $408$.", "408"),
        ("Answer: There are 408 pens.", "408"),
        ("24 times 17 equals 408.", "408"),
        ("Answer: cannot be determined without the price of the 2 pens", None),
        ("I need more facts.\nThere are 3 cases to tell apart.", None),
        ("Answer: it is 408 or 418", None),
        ("Traceback (most recent call last):\n  line 2", None),
        ("It ran:\nTraceback (most recent call last):\n  line 2\nAnswer: 2", None),
        ("", None),
    ],
)
def test_a_solvers_answer_is_whole_or_says_why_there_is_none(metric, output, answer):
    found = final_answer(Task("", "math", "2 pens weigh 5 g. And 17 boxes?", "", metric=metric), output)
    assert found.answer == answer and bool(found.refusal) == (answer is None)


def test_a_solver_gives_only_a_known_label():
    mail = Task("", "qa", "Win cash", "", metric="label", options=("spam", "ham"))
    assert final_answer(mail, "Answer: Spam.").answer == "spam"
    assert final_answer(mail, "Answer: phishing").refusal == "it states none of the options"


def test_the_metric_follows_from_the_answer():
    metrics = {"7 kg": "number", "007": "exact", "Lima": "exact", "y = 2x": "math", "A+": "exact", HELD: "f1"}
    assert {answer: metric_of(task(answer, family="qa")) for answer in metrics} == metrics


def test_a_solver_hands_on_no_number_that_only_repeats_the_question():
    pens = Task("", "math", "What do 2 pens cost?", "", metric="number")
    assert final_answer(pens, "Answer: It depends on the price of the 2 pens").answer is None
    assert final_answer(pens, "Answer: the 2 pens cost 2").answer == "2"
    assert final_answer(Task("", "math", "Who won in 1994?", ""), "Brazil won in 1994").answer == "Brazil won in 1994"
