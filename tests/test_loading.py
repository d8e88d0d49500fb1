"""Users' files, the benchmarks' layouts, and the hub. Every row here is made up."""

import datetime
import gzip
import json
from dataclasses import replace

import openpyxl
import pytest

from scoreflow_lite.errors import ScoreFlowError
from scoreflow_lite.grading import grade, run_tests
from scoreflow_lite.tasks import files
from scoreflow_lite.tasks.loading import load_tasks

CLEAN = 'question,answer\n"Café, or tea?",Café\nHalf of 5?,2.5\n'
PAIRS = [("Café, or tea?", "Café"), ("Half of 5?", "2.5")]
RECORDS = [{"question": "Café, or tea?", "answer": "Café"}, {"question": "Half of 5?", "answer": 2.5}]
LINES = "\n".join(map(json.dumps, RECORDS))
MBPP = {
    "task_id": 9001,
    "prompt": "Write a function for a circle's area.",
    "code": "def square(r): return r * r\ndef area(r): return 3.14159265 * square(r)",
    "test_imports": ["import math"],
    "test_list": ["assert math.isclose(area(1), math.pi, rel_tol=1e-3)", "assert area(0) == 0"],
}
NO_DATE = {"day": "", "month": "", "year": ""}
HUB = {
    "gsm8k": {"question": "Twice 600?", "answer": "2 * 600 = <<2*600=1200>>1200\n#### 1,200"},
    "math": {"problem": "Half of 1?", "level": "Level 5", "type": "Prealgebra", "solution": "$\\boxed{\\frac{1}{2}}$"},
    "humaneval": {
        "task_id": "Made/0",
        "prompt": 'def inc(x):\n    """Add one.\n    >>> inc(1)\n    2\n    inc(5) ==> 6\n    """\n',
        "canonical_solution": "    return x + 1\n",
        "test": "def check(candidate):\n    assert candidate(7) == 8\n",
        "entry_point": "inc",
    },
    "mbpp": MBPP,
    "drop": {
        "section_id": "s",
        "query_id": "q",
        "passage": "Ann and Bo scored.",
        "question": "Who scored?",
        "answer": {"number": "", "date": NO_DATE, "spans": ["Ann", "Bo"]},
        "validated_answers": {"number": ["", "2"], "date": [NO_DATE] * 2, "spans": [["Bo", "Ann"], []]},
    },
    "hotpotqa": {
        "id": "h",
        "question": "Is Ann tall?",
        "answer": "yes",
        "supporting_facts": {"title": ["Ann"], "sent_id": [0]},
        "context": {"title": ["Ann"], "sentences": [["Ann is tall.", " She sings."]]},
    },
}


@pytest.fixture
def load(tmp_path):
    def write_and_load(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_tasks(tmp_path / name)

    return write_and_load


def pairs(tasks):
    return [(task.problem, task.answer) for task in tasks]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a, b.CSV", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", CLEAN.replace("\n", "\r\n").encode("cp1252")),
        ("a.csv", CLEAN.replace("\n", "\r").encode("mac_roman")),
        ("a.csv", CLEAN.encode("utf-16")),
        ("a.csv", CLEAN.encode("utf-16-le")),
        ("a.csv", 'My "quiz, week 1\n\n' + CLEAN.replace("\n", "\n,\n\n") + CLEAN.split("\n")[0]),
        ("a.csv", "sep=;\nNo.; PROMPT ;Correct Answer\n1;Café, or tea?;Café\n2;Half\u00a0of 5?;2,5"),
        ("a.csv", 'answer, question, notes\nCafé, "Café, or tea?" , easy\n２．５, Half of 5?'),
        ("a.tsv", "input\ttarget\nCafé, or tea?\tCafé\nHalf of 5?\t2.5\n"),
        ("a.jsonl", f"\ufeff{LINES}\n\n"),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("a.json", LINES),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"version": 1, "data": RECORDS})),
    ],
)
def test_a_file_reads_as_the_clean_one_does(load, name, content):
    tasks = load(name, content)
    assert pairs(tasks) == PAIRS
    assert [(task.family, task.metric) for task in tasks] == [("qa", "exact"), ("math", "number")]


@pytest.mark.parametrize(
    ("question", "encoding"),
    [
        ("Какая река течёт через этот старый город?", "cp1251"),
        ("מהי בירת צרפת?", "cp1255"),
        ("日本の首都はどこですか", "cp932"),
        ("Quelle est la capitale du Pérou ? Où est né Molière ?", "mac_roman"),
        ("What is 6 × 7?", "cp1252"),
        ("One costs £5. What do two cost?", "cp1252"),
    ],
)
def test_a_legacy_encoding_is_read_and_named(question, encoding, load, caplog):
    assert load("a.csv", f"question,answer\n{question},1".encode(encoding))[0].problem == question
    assert "is not UTF-8, and was read as" in caplog.text


@pytest.mark.parametrize(
    ("question", "encoding"),
    [
        ("Какая река течёт через этот старый город?", "koi8-r"),
        ("Wie groß ist München? Wer wohnt in Köln?", "cp850"),
        ("Café, or tea?", "cp850"),
        ("Jaka jest największa rzeka? Gdzie leży Śląsk?", "iso8859-2"),
    ],
)
def test_a_rare_encoding_is_refused_and_never_garbled(question, encoding, load):
    with pytest.raises(ScoreFlowError, match="a.csv: the encoding could be .* Save it as UTF-8"):
        load("a.csv", f'question,answer\n"{question}",1'.encode(encoding))


def test_an_accent_far_down_a_file_is_read(load):
    rows = "".join(f"{'What is it? ' * 100}{n},1\n" for n in range(200))
    assert load("a.csv", f"question,answer\n{rows}Café?,1")[-1].problem == "Café?"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "question,answer\n", "holds no tasks"),
        ("a.csv", "name,age\nAnn,3", "no header.*'question'"),
        ("a.csv", " \n" * 60 + "x", "no header"),
        ("a.csv", 'title\nquestion,answer\n"two\nlines",1\nWhy?,', "line 5: 'answer' is empty"),
        ("a.csv", "question,answer\nSum?,1,200", "line 2: more cells"),
        ("a.csv", 'question,answer\n"Open?,1\nNext?,2', "line 2: a quote"),
        ("a.csv", "question,problem,answer\na,b,1", "line 2: the question could be"),
        ("a.csv", "question,answer,Answer\na,1,2", "line 2: two columns"),
        ("a.csv", "question;answer\na;1.200", "line 2: the answer 1.200 can be read in two ways"),
        ("a.csv", "question;answer\na;1.5\nb;2,5", "line 3: .* two ways"),
        ("a.csv", "question,answer\na,#DIV/0!", "line 2: .*spreadsheet error"),
        ("a.csv", "question,answer\na,1\nb,(7)", "line 3: .*among numbers"),
        ("a.csv", "question,answer\na,1\nTotal,1", "line 3: .*summary row"),
        ("a.csv", "question,answer,split\na,1,later", "line 2: the split"),
        ("a.csv", bytes(range(256)) * 9, "the encoding"),
        pytest.param("a.csv", "question,answer\n" + "x" * 200_000 + ",1", "line 2: .*limit", id="long"),
        ("a.jsonl", LINES + '\n{"question": ', "line 3: invalid JSON"),
        ("a.jsonl", LINES + "\n7", "line 3: expected an object"),
        ("a.jsonl", '{"question": "a", "answer": 1, "answer": 2}', "line 1: .*two values"),
        ("a.jsonl", '{"question": {"a": 1}, "answer": 1}', "line 1: 'question' must be text"),
        ("a.jsonl", '{"question": "\\ud800", "answer": 1}', "line 1: .*surrogate"),
        ("a.json", '[{"question": "a", "answer": 0}, {"question": "b"}]', "item 2: there is no answer"),
        pytest.param("a.json", "[" * 100_000, "invalid JSON", id="deep"),
        ("a.jsonl", json.dumps(MBPP) + '\n{"prompt": "p"}', "line 2: .*mbpp's layout.*'code'"),
        ("a.jsonl", '{"entry_point": "f", "test": []}', "no question among the fields entry_point, test"),
        ("a.xlsx", CLEAN, "not a readable .xlsx"),
        ("a.pdf", CLEAN, "Save it as"),
    ],
)
def test_bad_input_names_the_file_the_line_and_the_cause(load, name, content, message):
    with pytest.raises(ScoreFlowError, match=f"{name}.*{message}"):
        load(name, content)


def test_size_limits(load, monkeypatch):
    monkeypatch.setattr(files, "MOST_TASKS", 1)
    with pytest.raises(ScoreFlowError, match="line 3: more than the limit"):
        load("a.csv", CLEAN)
    monkeypatch.setattr(files, "MOST_BYTES", 1000)
    for name, content in [("a.csv", CLEAN * 100), ("a.csv.gz", gzip.compress(CLEAN.encode() * 100))]:
        with pytest.raises(ScoreFlowError, match="limit of .* MB"):
            load(name, content)


def test_numbers(load):
    tasks = load("a.csv", 'question,answer\na,"1,200"\nb,$1200.00\nc,1 200\nd,1.2E+03')
    tasks += load("b.csv", "question;answer\na;1.200\nb;1.200,0")
    assert {(task.family, grade(task, "1200")) for task in tasks} == {("math", 1)}


def test_optional_columns(load):
    row = {"id": 7, "context": ["Ann sings."], "question": "Who?", "choices": ["Ann", "Bo"], "answers": ["A", "Ann"]}
    (task,) = load("a.jsonl", json.dumps({**row, "split": "Dev"}))
    assert task.problem == "Passage: Ann sings.\nQuestion: Who?\nA. Ann\nB. Bo"
    assert (task.id, task.answer, task.split) == ("a/7", "A", "validation")


def test_a_tsv_may_hold_bare_quotes(load):
    assert pairs(load("a.tsv", 'question\tanswer\n"Emma" is by?\tAusten')) == [('"Emma" is by?', "Austen")]


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Notes come first"])
    sheet = book.create_sheet("Quiz")
    rows = [["a", 0.1 + 0.2], ["b", 0], ["c", datetime.date(2020, 1, 2)], [], ["d", 0.25]]
    for row in [["Title"], [], ["Question", "Answer"], *rows]:
        sheet.append([None, *row])
    sheet["C8"].number_format = "0%"
    sheet["C5"].number_format = "000"
    book.save(path)
    assert pairs(load_tasks(path)) == [("a", "0.3"), ("b", "000"), ("c", "2020-01-02"), ("d", "25%")]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ScoreFlowError, match="sheets Quiz, Quiz Copy"):
        load_tasks(path)
    book.remove(book["Quiz Copy"])
    sheet["C4"] = "=1+1"
    book.save(path)
    with pytest.raises(ScoreFlowError, match="sheet 'Quiz', row 4: 'answer' is empty"):
        load_tasks(path)


def test_sources_combine_with_unique_ids(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "a.tsv"]
    for path in paths:
        path.write_text(CLEAN, encoding="utf-8")
    tasks = load_tasks(paths)
    assert tasks == load_tasks(f"{paths[0]}, {paths[1]}")
    assert len({task.id for task in tasks}) == len({task.group for task in tasks}) == 4


def test_unknown_sources(tmp_path):
    for source, message in [
        ("gsm8", "Did you mean 'gsm8k'"),
        (tmp_path, "neither a file"),
        ("", "neither a file"),
        (3, "neither a file"),
    ]:
        with pytest.raises(ScoreFlowError, match=message):
            load_tasks(source)


@pytest.fixture
def fake_hub(monkeypatch):
    """Serves the given rows as every split of every data set."""
    import datasets

    def serve(rows):
        table = datasets.Dataset.from_list(rows)
        monkeypatch.setattr(datasets, "load_dataset", lambda *_: dict.fromkeys(("train", "validation", "test"), table))

    return serve


@pytest.mark.parametrize("name", HUB)
def test_hub_layouts(fake_hub, name):
    fake_hub([HUB[name]])
    tasks = load_tasks(name.upper())
    assert len(tasks) == {"math": 4, "mbpp": 3}.get(name, 1)  # four subjects; all of MBPP's splits
    assert (tasks[0].kind, grade(tasks[0], tasks[0].answer), grade(tasks[0], "nothing")) == (name, 1, 0)


def test_the_papers_subsets(fake_hub):
    fake_hub([HUB["math"], {**HUB["math"], "level": "Level 4"}])
    assert len(load_tasks("math")) == 4
    fake_hub([{**HUB["drop"], "question": f"Who scored goal {n}?"} for n in range(1100)])
    tasks = load_tasks("drop")
    assert len(tasks) == 1000 and tasks == load_tasks("drop", seed=1) and grade(tasks[0], "Bo and Ann") == 1


def test_one_span_of_several_earns_part_of_the_marks(fake_hub, load):
    fake_hub([HUB["drop"]])
    (task,) = load_tasks("drop")
    assert [grade(task, reply) for reply in ("Ann", "Ann and Bo", "2")] == [0.5, 1, 1]
    passage, answer = {"passage": HUB["drop"]["passage"]}, HUB["drop"]["answer"]
    others = [answer | {"spans": ["Bo", "Ann"]}, answer | {"number": "2", "spans": []}]
    pair = {"question": "Who scored?", "answer": answer, "validated_answers": others}
    (published,) = load("a.json", json.dumps({"p": passage | {"qa_pairs": [pair]}}))
    assert replace(published, source="drop") == task


def test_spans_that_were_run_together_are_refused_only_if_they_differ(load):
    def file_with(*spans):
        answers = {"spans": spans, "types": ["span"] * len(spans)}
        return json.dumps({"passage": "Ann and Bo scored.", "question": "Who?", "answers_spans": answers})

    [task] = load("a.json", file_with("Ann", "Ann"))
    assert (task.answer, task.metric) == ("Ann", "drop")
    with pytest.raises(ScoreFlowError, match="line 1: 'answers_spans' does not say"):
        load("a.json", file_with("Ann", "Bo"))


def test_an_unreachable_hub_is_reported(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("datasets.load_dataset", offline)
    with pytest.raises(ScoreFlowError, match="(?s)openai/gsm8k.*no route.*path of your own copy"):
        load_tasks("gsm8k")


def test_mbpp_shows_its_first_test_and_grades_all(load):
    (task,) = load("a.jsonl", json.dumps(MBPP))
    first, second = MBPP["test_list"]
    assert (task.entry_point, task.public_tests) == ("area", (first,))
    assert first in task.problem and second not in repr(task.visible()) and "3.14159265" not in repr(task.visible())
    assert run_tests(task, "def area(r): return 3.1416", first) is None
    assert grade(task, "def area(r): return 3.1416") == 0


def test_humanevals_public_tests_are_its_docstrings_examples(load):
    (task,) = load("a.jsonl", json.dumps(HUB["humaneval"]))
    assert task.public_tests == ("assert inc(1) == 2", "assert inc(5) == 6")


def test_publishers_and_aflows_layouts_give_the_same_tasks(load):
    answer = {"number": "2", "date": {"day": "", "month": "", "year": ""}, "spans": []}
    pair = {"question": "How many?", "answer": answer, "validated_answers": [{**answer, "number": "3"}]}
    published = load("a.json", json.dumps({"p": {"passage": "Ann and Bo scored.", "qa_pairs": [pair]}}))
    context = "Passage: Ann and Bo scored.\nQuestion: How many?\nAnswer:"
    assert published == load("a.json", json.dumps({"context": context, "completion": " 2", "ref_text": "2|3"}))
    articles = {**HUB["hotpotqa"], "context": [["Ann", ["Ann is tall.", " She sings."]]]}
    assert load("a.json", json.dumps(articles)) == load("a.json", json.dumps(HUB["hotpotqa"]))
    aflow = {"question": "Twice 600?", "answer": "1200", "cot": "2 * 600"}
    assert load("a.json", json.dumps(aflow)) == load("a.json", json.dumps(HUB["gsm8k"]))
