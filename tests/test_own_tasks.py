"""A user's own tasks are graded right, and nothing of them is dropped. tests/data/cases holds the reported faults."""

import csv
import datetime
import json
from dataclasses import replace
from pathlib import Path
from random import Random

import openpyxl
import pytest
from scripted import scripted_scorer

from scoreflow_lite import ScoreFlowError, Settings, Task, grade, load_tasks
from scoreflow_lite.grading import numbers
from scoreflow_lite.scoring import family_of
from scoreflow_lite.tasks import files
from scoreflow_lite.tasks.splits import split_tasks
from scoreflow_lite.tasks.task import shared_labels, with_labels
from scoreflow_lite.workflows import prompts
from scoreflow_lite.workflows.operators import operators_for

CASES = Path(__file__).parent / "data" / "cases"
REPLIES = [json.loads(line) for line in (CASES / "replies.jsonl").read_text(encoding="utf-8").splitlines()]
USER = {"role": "user", "content": "Twice 2?"}
GASES = {"question": "Which gas do plants take in?", "choices": ["Oxygen", "Carbon dioxide", "Helium", "Neon"]}


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="tasks.jsonl", **how):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load_tasks(tmp_path / name, **how)

    return write_and_load


def through_a_run(task, reply, workflow="custom()"):
    """The score where the extractor, if it is asked, always hands over the right answer."""

    def script(request):
        return f"Answer: {task.answer}" if request.messages[0][1] == prompts.EXTRACT else reply

    return scripted_scorer(script, Settings()).score([(f"def workflow():\n    return {workflow}", task)], 1)[0]


@pytest.mark.parametrize("case", REPLIES, ids=lambda case: case["kind"])
def test_a_reported_reply_gets_its_right_grade(case, load):
    (task,) = load([case["row"]])
    assert grade(task, case["reply"]) == case["right"]
    assert through_a_run(task, case["reply"]).score == case["right"]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        (
            "42",
            ["42!", "Answer: **42** jars", "Answer: 42 (6 * 7 = 42)", "Answer: 6 rows of 7 = 42", "Answer: 42, not 36"],
            [],
        ),
        ("42", ["Answer: 4.2 × 10^1", '{"answer": 42}', "Answer: Forty two.", "Answer: 42 or 42.0"], ["Answer: 42k"]),
        (
            "42",
            [],
            ["Answer: 42 (or 43)", "Answer: 42, maybe 43", "Answer: 42, 43", "Answer: 42-45", "Answer: 42\nOr 43."],
        ),
        (
            "42",
            [],
            ["Answer: between 42 and 50", "Answer: more than 42", "Answer: √42", "Answer: 42^2", "Answer: x + 42"],
        ),
        ("42", [], ["It isn't 42", "Answer: 42 is wrong", "I would say that it could be 36 or 42.", "Answer: 6 * 42"]),
        ("42", [], ["Answer: 42\nWait, that is wrong. The answer is 35.", "\\boxed{36}, \\boxed{42}", "Answer: 42π"]),
        ("-7", ["Answer: minus seven", "Answer: negative 7", "Answer: —7", "Answer: −7"], ["Answer: 7"]),
        ("0.75", ["Answer: ¾", "Answer: three quarters", "Answer: 75%"], ["Answer: 75"]),
        ("2.5 kg", ["2.5kg", "Answer: 2.5 kilograms", "Answer: 2500 g", "Answer: 2½ kg"], ["Answer: 2.5 g", "2.5 km"]),
        ("9 (apples)", ["Answer: 9", "Answer: nine apples"], ["Answer: 19 apples"]),
        ("2", ["Answer: 2 hours"], ["Answer: 2 hours 30 minutes", "Answer: 2:30"]),
        ("[1, 2, 3]", ["Answer: [1,2,3]", "Answer: 1, 2 and 3"], ["Answer: [3, 2, 1]", "[1, 2]", "[1, -2, 3]"]),
        (
            "Lima",
            ["lima.", "Answer: The capital is Lima.", "The capital of Peru is Lima.", "Answer: Lima (the capital)"],
            [],
        ),
        (
            "Lima",
            [],
            ["Answer: Lima or Cusco", "Answer: not Lima", "Answer: Cusco, Lima", "Answer: Lima Bean", "Limassol"],
        ),
        ("9:30 PM", ["Answer: 21:30", "Answer: 9:30 p.m."], ["Answer: 9:30 AM", "Answer: 9:03 PM"]),
        ("2020-01-02", ["Answer: January 2nd, 2020"], ["Answer: 2020-02-01"]),
        ("22/01/2020", ["Answer: January 22, 2020", "Answer: 1/22/2020"], ["Answer: 21/01/2020"]),
        ("2.1.2020", ["Answer: 2 January 2020"], ["Answer: February 1, 2020", "Answer: 01/02/2020"]),
        (
            "y = 2x + 1",
            ["Answer: y=1+2x", "Answer: y - 1 = 2x", "Answer: The line is y = 2x + 1"],
            ["Answer: y = 2x - 1", "Answer: x = 2y + 1", "Answer: The line is not y = 2x + 1"],
        ),
        ("x > 3", ["Answer: 3 < x"], ["Answer: x >= 3", "Answer: 3"]),
        ("(x+1)(x-2)", ["Answer: (x - 2)(x + 1)"], ["Answer: (x-1)(x+2)"]),
        ("401(k)", ["Answer: 401(k)"], ["Answer: k * 401"]),
        ("C++", ["Answer: C++"], ["Answer: C", "Answer: C#"]),
        (
            "x^2 + \\pi",
            ["Answer: x² + π", "\\boxed{x^2+\\pi} or \\boxed{\\pi+x^2}", "\\boxed{x^2+\\pi}. Our answer is correct."],
            ["Answer: x³ + π"],
        ),
        (
            "yes",
            ["Yes.", "Answer: True", "Yes, there is no doubt."],
            ["Answer: yes or no", "No. Some say yes.", "Yesterday"],
        ),
    ],
)
def test_any_ordinary_wording_is_right_and_no_wrong_answer_is(answer, right, wrong, load):
    (task,) = load([{"question": "What is the capital of Peru, or the like?", "answer": answer}])
    assert {reply: grade(task, reply) for reply in right + wrong} == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


def test_choices_in_other_wordings(load):
    (task,) = load([GASES | {"answer": "B"}])
    right = ["b", "Option B", "Answer: b) carbon dioxide", "Answer: B, not A", "Answer: B because A is given off"]
    right += ["A plant gives off oxygen.\nSo it takes in carbon dioxide."]
    wrong = ["Answer: B, C", "Answer: B. Helium", "Answer: B. Or maybe C", "Answer: B is wrong", "Answer: A and B", "E"]
    assert {reply: grade(task, reply) for reply in right + wrong} == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


@pytest.mark.parametrize(
    ("name", "shown", "right", "wrong"),
    [
        ("story_and_question.json", ["14 mugs", "are left?"], ["9"], ["14"]),
        ("index_answers.jsonl", ["C. Mercury"], ["C", "Mercury"], ["2", "B"]),
        ("named_options.csv", ["A. Oxygen", "D. Neon"], ["B"], ["A"]),
        ("lettered_options.jsonl", ["\nC. 12\n"], ["C", "12"], ["10"]),
        ("nested_options.jsonl", ["B. fridge"], ["B"], ["C"]),
        ("ordered_words.json", ["pear fig date"], ["date fig pear"], ["fig date pear"]),
        (
            "labels.csv",
            ["negative, neutral, positive, very negative"],
            ["Negative."],
            ["very negative", "not negative"],
        ),
        ("twin_columns.jsonl", ["12 squared"], ["144"], ["12"]),
        ("ans_columns.jsonl", ["A. The cat", "B. The dog", "C. It is not said"], ["B", "The dog"], ["A"]),
        ("chat_input.jsonl", ["The key was moved from the drawer to the tin. Where is it now?"], ["tin"], ["drawer"]),
        ("leading_zeros.csv", ["Write 5"], ["00000101"], ["101"]),
        ("turkish_cp1254.csv", ["başkenti"], ["Ankara"], ["İstanbul"]),
    ],
)
def test_a_reported_layout_loads_whole(name, shown, right, wrong):
    task = load_tasks(CASES / "files" / name)[0]
    assert all(task.problem.count(text) == 1 for text in shown)
    assert [grade(task, reply) for reply in right + wrong] == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Q?", "choices": {"A": "oven", "B": "fridge"}, "answer": "fridge"},
        {
            "question": {"stem": "Q?", "choices": [{"label": "1", "text": "oven"}, {"label": "2", "text": "fridge"}]},
            "answerKey": "2",
        },
        {"question": "Q?", "opa": "oven", "opb": "fridge", "cop": 1},
        {"question": "Q?", "Choice 1": "oven", "Choice 2": "fridge", "answer": "Fridge"},
        {"question": "Q?", "options": "['oven', 'fridge']", "answer": "(b)"},
        {"question": "Q?", "options": "a ) oven , b ) fridge", "correct": "b"},
        {"question": "Q?", "options": "oven|fridge", "answer": "B. fridge"},
        {"input": "Q?\nA. oven\nB. fridge", "target": "(B)"},
    ],
)
def test_every_layout_of_options_gives_the_same_task(row, load):
    (task,) = load([row])
    assert (task.problem, task.answer, task.metric) == ("Q?\nA. oven\nB. fridge", "B", "choice")


@pytest.mark.parametrize(
    ("options", "answers", "style", "letters"),
    [("wxyz", [1, 2], "from1", "AB"), ("wxyz", [1, 4], "from1", "AD"), ("3210", [0, 1], "text", "DC")],
)
def test_an_unclear_index_is_asked_about(options, answers, style, letters, load):
    rows = [{"question": f"Q{n}?", "choices": list(options), "answer": n} for n in answers]
    with pytest.raises(ScoreFlowError, match="line 1: .*from0"):
        load(rows)
    assert "".join(task.answer for task in load(rows, answer=f"answer:{style}")) == letters


def test_a_classifier_that_is_always_wrong_scores_0_and_is_told_the_labels(load):
    tasks = load("text,label\nWin cash,spam\nLunch?,not spam\n", "mail.csv")
    assert [grade(task, reply) for task, reply in zip(tasks, ["not spam", "spam"])] == [0, 0]
    assert grade(tasks[1], "This isn't spam.") == 1
    [(request, _)] = through_a_run(tasks[0], "spam").traces[0].steps[0].calls
    assert "one of these labels is right: not spam, spam" in request.messages[-1][1]


def test_only_prose_is_graded_by_overlap_and_metric_overrides(load, capsys):
    rows = [{"question": "Why?", "answer": "Because the ice is less dense than water.", "level": 1}]
    assert grade(load(rows)[0], "Answer: Ice is less dense") == pytest.approx(8 / 11)
    assert capsys.readouterr().out == "tasks.jsonl: 1 tasks, family qa, metric f1. Columns not used: level.\n"
    assert grade(load(rows, metric="exact")[0], "Answer: Ice is less dense") == 0


def test_nothing_of_a_task_is_dropped(load):
    (task,) = load([{"instruction": "Add these.", "input": "3 and 4", "output": "7"}])
    assert task.problem == "Add these.\n3 and 4"
    (task,) = load([{"question": "Twice 3?", "answer": "2 * 3\n#### 6", "split": "test"}])
    assert (task.answer, task.split) == ("6", "test")
    (task,) = load("Tale,Ask,Sum\nAnn has {2}.,How many?,2\n", "a.csv", question="{tale}\\n{Ask}", answer="Sum")
    assert (task.problem, task.answer) == ("Ann has {2}.\nHow many?", "2")
    with pytest.raises(ScoreFlowError, match="needs the columns story"):
        load("Tale,Ask,Sum\na,b,2\n", "a.csv", question="{story}", answer="sum")


def test_a_sheet_of_sums_and_words_keeps_programmer(load):
    rows = [{"question": f"Q{n}?", "answer": answer} for n, answer in enumerate(["12 km", "Monday", "Lima", "iron"])]
    tasks = load([*rows, {"passage": "Ann has 3.", "question": "How many?", "answer": 3}])
    assert [task.family for task in tasks] == ["math", "qa", "qa", "qa", "qa"]
    assert "programmer" in operators_for(family_of(tasks))


def test_a_new_question_is_shown_as_the_files_were(load):
    tasks = load("text,label\nWin cash,spam\nLunch?,not spam\n", "mail.csv")
    asked = with_labels("Win cash", shared_labels(tasks))
    assert (asked.problem, asked.metric, asked.options) == (tasks[0].problem, "label", ("not spam", "spam"))
    assert with_labels(asked, asked.options) == asked
    assert shared_labels(tasks + load([GASES | {"answer": "B"}])) == ()
    assert with_labels("Twice 3?", ()).problem == "Twice 3?"


def test_kind_names_a_column_and_changes_nothing_else(load):
    rows = [{"question": f"Q{n}?", "answer": n, "Sub Topic": ["sums", "dates", ""][n % 3]} for n in range(9)]
    plain, by_topic = load(rows), load(rows, kind="sub topic")
    assert [task.kind for task in by_topic] == ["sums", "dates", "tasks"] * 3
    assert [replace(task, kind="tasks") for task in by_topic] == plain
    assert load([{"question": "Q?", "answer": "#### 4", "level": 2}], kind="level")[0].kind == "2"
    with pytest.raises(ScoreFlowError, match="line 1: there is no 'topic' among the fields question, answer, sub_"):
        load(rows, kind="topic")
    with pytest.raises(ScoreFlowError, match="starter is no file"):
        load_tasks("starter", kind="topic")


@pytest.mark.parametrize(
    ("name", "asks", "how", "right", "wrong"),
    [
        ("list_answers.json", "answer:any or answer:all", {"answer": "answer:all"}, ["[3, 2]"], ["2", "[2, 3]"]),
        ("list_answers.json", "is a list", {"answer": "answer:any"}, ["3", "2"], ["5"]),
        ("pick_all.jsonl", "label:all", {"answer": "label:all"}, ["A, C", "C and A", "Iron, Zinc"], ["A", "A, B, C"]),
        ("pick_all.jsonl", "label:any", {"answer": "label:any"}, ["A", "Zinc"], ["B", "A, C"]),
        ("null_answer_column.jsonl", "'answer' is empty, but 'label' is not", {"answer": "label"}, ["D"], ["A"]),
        ("category_beside_answer.csv", "'category' or 'correct_response'", {"answer": "Correct Response"}, ["4"], []),
        ("logged_answers.csv", "'answer' or 'ground_truth'", {"answer": "ground_truth"}, ["4"], ["5"]),
        ("same_question.csv", "line 3: .*line 2.*differ in table", {"question": "{table}\\n{question}"}, ["7"], ["4"]),
    ],
)
def test_an_unclear_file_is_asked_about_and_then_loads(name, asks, how, right, wrong):
    with pytest.raises(ScoreFlowError, match=asks):
        load_tasks(CASES / "files" / name)
    task = load_tasks(CASES / "files" / name, **how)[0]
    assert [grade(task, reply) for reply in right + wrong] == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize(
    ("rows", "asks"),
    [
        ([{"question": "Sort: pear, fig", "answer": ["fig", "pear"]}], "answer:all"),
        ([{"question": "What are the flag's colours?", "answer": ["red", "white"]}], "answer:all"),
        ([{"question": "When?", "answer": "01/02/2024"}], "line 1: the date 01/02/2024 can be read in two ways"),
        ([{"question": "Q?", "answers": [3, 2]}], "answers:all"),
        ([{"question": "Q?", "answer": [[1, 2], [3, 4]]}], "answer:all"),
        ([{"question": "Q?", "category": "sums", "Lösung": 4}], "'category' or 'lösung'"),
        ([{"question": "Q?", "A": "oven", "B": "fridge", "key": "B"}], "looks like an option"),
        ([{"Frage": "Q?", "comment": "easy", "answer": 4}], "'comment' or 'frage'"),
        ([{"prompt": "Q?", "response": "5", "correct response": "4"}], "'response' or 'correct_response'"),
        ([{"question": "Q?", "answer": "2 + 2\n#### 5", "gold": 4}], "'answer' or 'gold'"),
        ([{"question": "Q?", "pick1": "oven", "pick2": "fridge", "label": 1}], "options in 'pick1'"),
        ([{"question": "Q?", "candidates": ["oven", "fridge"], "answer": "B"}], "options in 'candidates'"),
        ([{"question": "Q?", "answer": 4}, {"question": " Q?", "answer": 5}], "line 2: .*Remove one"),
        ([{"input": [USER, {"role": "assistant", "content": "4"}], "target": 4}], "ends with the assistant"),
        ([{"input": [{"role": "user", "content": [{"type": "image"}]}], "target": 4}], "must be text"),
    ],
)
def test_other_files_of_those_kinds_are_asked_about(rows, asks, load):
    with pytest.raises(ScoreFlowError, match=asks):
        load(rows)


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        ([{"question": "Which city never sleeps?", "answer": ["New York", "NYC"]}], "NYC"),
        ([{"question": "Who were they?", "answers": {"text": ["Ann", "Ann and Bo"]}}], "Ann"),
        ([{"question": "Q?", "answer": 4, "solution": "Add 2 and 2.", "category": "sums", "gold": "4.0"}], "4"),
        ([GASES | {"answer": "Carbon dioxide", "label": 1}], "B"),
        ([{"text": "Win cash", "category": "spam", "date": "today"}], "spam"),
        ([{"text": "Fine", "label": "good"}, {"text": "Fine", "label": "bad"}], "good"),
        ([{"question": "Q?", "answer": "4"}, {"question": "Q?", "answer": "4.0"}], "4"),
    ],
)
def test_a_clear_file_is_not_asked_about(rows, answer, load):
    assert grade(load(rows)[0], answer) == 1


def test_a_date_needs_the_form_that_its_question_asks_for(load):
    (task,) = load([{"question": "Write 2020-01-22 as MM/DD/YYYY.", "answer": "01/22/2020"}])
    assert (grade(task, "01/22/2020"), grade(task, "2020-01-22")) == (1, 0)


def test_a_conversation_is_shown_whole(load):
    system = {"role": "system", "content": [{"type": "text", "text": "Be brief."}]}
    assert load([{"input": [system, USER], "ideal": 4}])[0].problem == "Be brief.\nTwice 2?"
    chat = [USER, {"role": "assistant", "content": "4"}, {"role": "user", "content": "And again?"}]
    assert load([{"messages": chat, "answer": 8}])[0].problem == "User: Twice 2?\nAssistant: 4\nUser: And again?"


def test_stray_quotes_never_join_the_rows_of_a_tsv(load):
    text = 'question\tanswer\n"Emma is by?\tAusten\nTwice 2?\t4\nHow long is 5"\t12.7\n'
    assert [task.problem for task in load(text, "a.tsv")] == ['"Emma is by?', "Twice 2?", 'How long is 5"']
    with pytest.raises(ScoreFlowError, match="line 2: a quote here would join"):
        load(text + "ragged\t1\t\n", "a.tsv")
    assert load('question\tanswer\n"two\nlines"\t4\n', "a.tsv")[0].problem == "two\nlines"


@pytest.mark.parametrize(("name", "line"), [("a.csv", "q,1\n"), ("a.jsonl", '{"question": "q", "answer": 1}\n')])
def test_too_many_rows_are_refused_without_reading_on(name, line, load, monkeypatch):
    monkeypatch.setattr(files, "MOST_TASKS", 10)
    with pytest.raises(ScoreFlowError, match="limit of 10 rows"):
        load(("question,answer\n" if name == "a.csv" else "") + line * 11 + '"never reached', name)


def test_a_published_test_split_is_kept_whole_and_apart(load, tmp_path):
    rows = [{"text": f"Mail {n}", "label": "ab"[n % 2] if n < 39 else "c"} for n in range(40)]
    load(rows[29:], "test.jsonl")
    tasks = load(rows[:30], "train.jsonl", test_tasks=tmp_path / "test.jsonl")
    splits = split_tasks(tasks, Settings(profile="cpu", test_tasks="test.jsonl"))
    assert (len(splits.train), len(splits.validation), len(splits.test), splits.dropped) == (19, 10, 11, 1)
    assert {task.kind for task in splits.test} == {"test"} and {task.options for task in tasks} == {("a", "b", "c")}


@pytest.mark.parametrize(
    ("program", "score", "failures"),
    [
        ("raise ValueError(42)", 0, 3),
        ("raise ValueError('The answer is 42')", 0, 3),
        ("print(42)\nraise SystemExit(1)", 0, 3),
        ("import sys\nprint(42)\nsys.exit(0)", 1, 0),
    ],
)
def test_an_error_is_never_an_answer_and_a_normal_exit_is_no_error(program, score, failures):
    scored = through_a_run(Task("t", "math", "6 * 7?", "42"), program, "programmer()")
    assert (scored.score, scored.traces[0].steps[0].notes.count("a program failed")) == (score, failures)


@pytest.mark.parametrize("reply", ["    return x + 1\n", "```python\ndef inc(x):\n    return x + 1\n```"])
def test_a_prompt_that_is_only_a_signature_can_be_solved(reply, load):
    check = "def check(candidate):\n    assert candidate(1) == 2\n"
    (task,) = load(
        [{"prompt": "def inc(x):\n", "entry_point": "inc", "canonical_solution": "    return x + 1", "test": check}]
    )
    assert (grade(task, reply), grade(task, reply.replace("+", "-"))) == (1, 0)


def test_a_unit_library_that_fails_to_load_is_an_error_and_not_a_wrong_grade(monkeypatch):
    def broken():
        raise TypeError("pint cannot load")

    monkeypatch.setattr(numbers, "unit_registry", broken)
    with pytest.raises(TypeError, match="pint cannot load"):
        numbers.known_unit("kg")


def made_up_answer(rng):
    n, x, day = rng.randint(2, 9999), rng.uniform(-50, 50), datetime.date.fromordinal(rng.randint(710_000, 740_000))
    name, other = rng.sample(["Lima", "the Nile", "São Paulo", "Dr. Watson", "C++", "R2-D2", "Vitamin A", "O'Neill"], 2)
    link = rng.choice(["because", "and not", "or", "although", "but maybe", "so"])
    numbers = [n, f"{n:,}", round(x, 3), f"${abs(x):.2f}", f"{x:.1f}%", f"{n} km", f"{x:.2e}", f"{n % 9 + 1}/11"]
    phrases = [name, f"{name} and {other}", f"00{n}", f"{day}", f"{day:%B %Y}", f"{n % 12 + 1}:30 PM", "Yes", "false"]
    sentences = [f"The order from {name} was held {link} the card was declined", f"It is not {name}. It is {other}."]
    return rng.choice([*numbers, *phrases, *sentences, f"[{n}, {n + 1}]", f"y = {n % 9 + 2}x + 1"])


@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx"])
def test_every_loaded_tasks_own_answer_earns_1(kind, tmp_path):
    rng, path = Random(kind), tmp_path / f"tasks.{kind}"
    rows = [["question", "answer"], *([f"What is in box {n}?", made_up_answer(rng)] for n in range(150))]
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell in book.active["B"]:
            cell.number_format = rng.choice(["General", "0", "0.0%", '"$"#,##0.00', "0.00E+00", "# ?/?", "@"])
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            lines = (json.dumps(dict(zip(rows[0], row))) + "\n" for row in rows[1:])
            csv.writer(file).writerows(rows) if kind == "csv" else file.writelines(lines)
    stated = [(task, answer) for task in load_tasks(path) for answer in (task.answer, *task.alternatives)]
    assert len(stated) >= 150 and not [answer for task, answer in stated if grade(task, f"Answer: {answer}") != 1]


@pytest.mark.parametrize(
    ("value", "form", "right", "wrong"),
    [
        (100 / 3, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', ["$33.33", "33.333333333"], ["33.34", "33"]),
        (1234.565, "_-* #,##0.00\\ [$€-407]_-", ["1,234.57", "1234.565"], ["1234.56"]),
        (1 / 3, "0%", ["33%", "0.33", "33.3333333%"], ["34%", "0.3"]),
        (-2.5, '0 "days"', ["-3", "-2.5 days"], ["-2", "3"]),
        (100 / 3, "General", ["33.3333333"], ["33"]),
        (1234.5, "0.00E+00", ["1234.5"], ["1234.50001", "1235"]),
        (datetime.date(1989, 11, 1), "mmm\\-yy", ["Nov-89", "November 1989", "1989-11-01"], ["Dec-89", "1989"]),
        (datetime.date(2024, 7, 4), "d-mmm", ["4-Jul", "July 4", "4 July 2024"], ["July 5"]),
        (datetime.date(2024, 7, 4), "yyyy", ["2024"], ["2023"]),
    ],
)
def test_a_cell_is_right_as_shown_and_as_stored(value, form, right, wrong, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["Q?", value])
    book.active["B2"].number_format = form
    book.save(tmp_path / "a.xlsx")
    (task,) = load_tasks(tmp_path / "a.xlsx")
    assert [grade(task, f"Answer: {reply}") for reply in right + wrong] == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize("column", ["answer", "label", "target"])
@pytest.mark.parametrize("answers", [["Austen", "Dickens", "Eliot"], ["yes", "no"]])
def test_a_prompt_is_its_own_row_however_often_the_answers_recur(column, answers, load):
    rows = [{"question": f"Q{n}?", column: answers[n % len(answers)]} for n in range(12)]
    assert [task.problem for task in load(rows)] == [row["question"] for row in rows]
    assert load(rows, metric="label")[0].problem == f"Q0?\nLabels: {', '.join(sorted(answers))}"


def test_big_benchs_scores_are_options_in_an_order_that_tells_nothing(load):
    rows = [
        {"input": "Is ice cold?", "target_scores": {"Yes": 1, "No": 0}, "target": "Yes. It is frozen."},
        {"input": "Is fire cold?", "target_scores": {"No": 1.0, "Yes": 0.0}},
    ]
    ice, fire = load([{"name": "quiz", "examples": rows}], "task.json")
    assert (ice.problem, ice.answer, fire.answer) == ("Is ice cold?\nA. No\nB. Yes", "B", "A")
    assert (grade(ice, "Answer: Yes"), grade(ice, "Answer: No. It is frozen.")) == (1, 0)


def test_a_path_may_start_at_the_home_folder(load, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("a.csv", "b, c.csv"):
        load(f"question,answer\nWhere is {name[0]}?,1", name)
    assert len(load_tasks("~/b, c.csv")) == 1
    assert [task.split for task in load_tasks("~/a.csv", test_tasks="~/b, c.csv")] == ["", "test"]
