"""`load`, `solve` and `export`; and that `evaluate RUN` never tests on a task that the run has seen."""

import json
import os
import shutil
from pathlib import Path

import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, Task, evaluate, export, load, open_run, optimize, solve, storage
from scoreflow_lite.cli import main
from scoreflow_lite.models import resident
from scoreflow_lite.runs.upgrade.exports import grammar_in
from scoreflow_lite.solver import bare_answer
from scoreflow_lite.workflows import OPERATORS, grammar_for

QUESTIONS = ["What is 24 times 17?", "What is 17 times 24?", "Twice 204?"]


def reply(messages):
    return "print(408)" if "program" in messages[0]["content"] else "Answer: There are 408 pens."


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedServer(reply) as running:
        yield running


def sums(numbers, name="sums.csv"):
    Path(name).write_text("question,answer\n" + "".join(f"What is {n} + {408 - n}?,408\n" for n in numbers))
    return name


def asked(server):
    """The first line of each question that the server got since the last look."""
    found = {body["messages"][-1]["content"].splitlines()[0] for body in server.requests}
    server.requests.clear()
    return found


def as_the_last_release_stored_it(run):
    storage.write(run.folder / "summary.json", {k: v for k, v in run.summary.items() if k not in ("seen", "form")})
    return open_run(run.folder)


@pytest.mark.parametrize("method", ["scoreflow", "router", "fixed", "aflow"])
def test_a_run_and_its_export_answer_alike(method, server, tiny_llama, monkeypatch):
    options = dict(generator=tiny_llama, warm_start_steps=2, test_temperature=1, operators="custom,programmer")
    run = optimize(method, tasks=sums(range(12)), base_url=server.url, **options)
    export(run, "away")
    solver = load(run)
    shutil.rmtree(run.folder)
    with monkeypatch.context() as patch:
        patch.delattr(resident, "load_model")
        expected = solver(QUESTIONS)
        assert [solver(question).workflow for question in QUESTIONS] == [each.workflow for each in expected]
    assert [each.answer for each in expected] == ["408"] * 3
    assert (len({each.workflow for each in expected}) > 1) == (method == "scoreflow")
    assert load("away")(QUESTIONS) == expected


@pytest.mark.parametrize("blocks", ["plain", "checks", "all"])
@pytest.mark.parametrize("free_text", [False, True])
def test_an_exported_grammar_reads_back(blocks, free_text):
    lark = grammar_for(OPERATORS, free_text, blocks).lark()
    assert grammar_in(lark).lark() == lark


def test_one_failure_loses_no_other_answer(server, tiny_llama):
    run = optimize("scoreflow", tasks=sums(range(12)), base_url=server.url, generator=tiny_llama, warm_start_steps=0)
    solutions = load(run)([QUESTIONS[0], " ", None, "7 " * 5000, QUESTIONS[1]])
    assert [each.answer for each in solutions] == ["408", "", "", "", "408"]
    for solution, cause in zip(solutions[1:], ("empty", "not NoneType", "the model holds")):
        assert cause in solution.error

    source = 'def workflow():\n    return programmer() if "times" in problem else str(1 / 0)'
    solver = load(evaluate(source, tasks="sums.csv", base_url=server.url))
    assert [bool(each.error) for each in solver(QUESTIONS)] == [False, False, True] and solver([]) == []
    with pytest.raises(ScoreFlowError, match="ZeroDivisionError"):
        solver(QUESTIONS[2])
    server.reply = lambda messages: "raise ValueError"
    assert "ValueError" in solver(["Three times 3?"])[0].error


def test_solve_prints_the_workflow_its_steps_and_the_bare_answer(server, capsys):
    source = "def workflow():\n    return review(programmer())"
    export(evaluate(source, tasks=sums(range(3)), base_url=server.url), "away")
    capsys.readouterr()
    assert main(["solve", "away/workflow.py", QUESTIONS[0]]) == 0
    workflow, first, second, answer = capsys.readouterr().out.strip().split("\n\n")
    assert (workflow, second, answer) == (source, "review:\n    Answer: There are 408 pens.", "Answer: 408")
    assert first.startswith("programmer:") and "print(408)" in first


def test_a_local_model_is_announced_before_it_loads(server, capsys):
    run = evaluate("io", tasks=sums(range(3)), base_url=server.url)
    Path("empty").mkdir()
    with pytest.raises(ScoreFlowError, match="empty"):
        load(run, executor="empty", base_url="none")
    assert capsys.readouterr().out.endswith("Loading the executor, empty.\n")


@pytest.mark.parametrize("source", ["run", "export", "made in Python", "choice"])
def test_a_new_question_is_put_exactly_as_the_runs_tasks_were(source, server):
    server.reply = lambda messages: "Answer: It is good."
    texts = {f"The film number {n} was shown.": ("good", "bad")[n % 2] for n in range(12)}
    if source == "choice":
        texts = {f"{text}\nA. good\nB. bad": answer for text, answer in texts.items()}
    Path("films.csv").write_text("question,answer\n" + "".join(f'"{text}",{label}\n' for text, label in texts.items()))
    made = [Task(text, "qa", text, label, metric="label", options=("good", "bad")) for text, label in texts.items()]
    run = optimize("fixed", tasks=made if source == "made in Python" else "films.csv", base_url=server.url)
    shown = [body["messages"] for body in server.requests]
    server.requests.clear()
    if source == "export":
        run = export(run, "away")[0].parent
    question = next(text for text in texts if shown[-1][-1]["content"].startswith(text))
    assert solve(run, question, cache="new").answer == ("A" if source == "choice" else "good")
    assert server.requests and all(body["messages"] in shown for body in server.requests)


def test_an_export_holds_no_secret(server):
    run = evaluate("io", tasks=sums(range(3)), base_url=server.url, extra_body={"top_k": 5})
    export(run, "plain")
    assert solve("plain", QUESTIONS[0]).answer == "408" and server.requests[-1]["top_k"] == 5
    secrets = {"extra_body": '{"user": ["sk-made-up-key"]}', "optimizer_extra_body": '{"a": "sk-made-up-key"}'}
    storage.write(run.folder / "summary.json", run.summary | {"settings": run.summary["settings"] | secrets})
    run = open_run(run.folder)  # as an earlier release could store it
    assert not [path for path in export(run, "away") if b"sk-made-up-key" in path.read_bytes()]
    with pytest.raises(ScoreFlowError, match="would send .SERVER_SECRET"):
        load("away")
    assert solve("away", QUESTIONS[0], extra_body="none").answer == "408"


def test_an_export_keeps_a_ceiling_that_was_chosen(server):
    export(evaluate("io", tasks=sums(range(3)), base_url=server.url, reply_tokens=77), "away")
    assert load("away").scorer.settings.reply_tokens == 77


@pytest.mark.parametrize("files_written", [0, 1, 2])
def test_a_killed_export_does_not_block_the_next(files_written, server, monkeypatch):
    first = evaluate("io", tasks=sums(range(12)), base_url=server.url)
    left = iter(range(files_written))

    def fsync(descriptor):
        if next(left, None) is None:
            raise SystemExit  # as after a kill, nothing is cleaned up

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "fsync", fsync)
        export(first, "away")
    with pytest.raises(ScoreFlowError, match="did not finish|not a run folder"):
        load("away")
    second = optimize("router", tasks="sums.csv", base_url=server.url)
    Path("away", "notes.txt").write_text("mine")
    with pytest.raises(ScoreFlowError, match="not empty"):
        export(second, "away")
    Path("away", "notes.txt").unlink()
    assert sorted(export(second, "away")) == sorted(Path("away").iterdir())


def test_an_export_says_how_to_render_the_prompt_that_training_used(server, tiny_llama):
    shutil.copytree(tiny_llama, "thinker")
    template = Path("thinker", "chat_template.jinja")
    template.write_text("{% if enable_thinking is not false %}/think{% endif %}" + template.read_text())
    run = optimize("scoreflow", tasks=sums(range(12)), base_url=server.url, generator="thinker", warm_start_steps=0)
    export(run, "away")
    how, model = json.loads(Path("away", "prompt.json").read_text()), load("away").policy.__self__.model
    turns = [{"role": "system", "content": how["system"]}, {"role": "user", "content": QUESTIONS[0]}]
    rendered = model.tokenizer.apply_chat_template(turns, tokenize=False, **how["chat_template"]["arguments"])
    assert rendered == model.render(turns) and "/think" in model.tokenizer.apply_chat_template(turns, tokenize=False)


@pytest.fixture
def learned(server):
    """A run on 30 sums, and the questions that its method was given."""
    seen = set()

    def method(scorer, train, validation):
        seen.update(task.problem for task in [*train, *validation])
        return 'def workflow():\n    return custom("Add.")'

    sizes = dict(n_train="none", n_validation="none", n_test="none")
    run = optimize(method, tasks=sums(range(30)), base_url=server.url, **sizes)
    return run, seen, asked(server)


@pytest.mark.parametrize("earlier", [False, True])
def test_a_run_is_never_tested_on_what_it_has_seen(earlier, learned, server):
    run, seen, tested = learned
    run = as_the_last_release_stored_it(run) if earlier else run
    assert "What is" not in json.dumps(run.summary)

    def scored(**options):
        shutil.rmtree("fresh", ignore_errors=True)
        evaluate(run, cache="fresh", again=True, **options)
        return asked(server)

    everything = scored(tasks=sums(reversed(range(40)), "renamed.csv"), split="all")
    assert not everything & seen and len(everything) == 40 - len(seen)
    assert not scored(tasks="renamed.csv") & seen
    sums([100, 101, 102, *range(30)])
    assert scored() == tested and not scored(split="all") & seen
    Path("seen.csv").write_text("question,answer\n" + "".join(f"{text},408\n" for text in seen))
    with pytest.raises(ScoreFlowError, match=f"has seen all {len(seen)}"):
        scored(tasks="seen.csv", split="all")


def test_an_earlier_run_whose_tasks_are_gone_stops_with_the_cause(learned, server):
    run = as_the_last_release_stored_it(learned[0])
    Path("sums.csv").unlink()
    with pytest.raises(ScoreFlowError, match="did not store which tasks"):
        evaluate(run, tasks=sums(range(50, 60), "other.csv"), split="all")
    assert not server.requests


def test_a_new_label_or_a_new_question_on_a_seen_passage_hides_nothing(server):
    def write(labels, question):
        rows = "".join(f"Story {n}.,{question},{labels[n % len(labels)]}\n" for n in range(12))
        Path("stories.csv").write_text("passage,question,answer\n" + rows)
        Path("plain.csv").write_text("question,answer\n" + rows.replace(".,", ". "))

    write(["good", "bad"], "How is it?")
    sizes = dict(n_train="none", n_validation="none", n_test="none", base_url=server.url)
    stories, plain = (optimize("fixed", tasks=name, **sizes) for name in ("stories.csv", "plain.csv"))
    write(["good", "bad", "odd"], "How is it?")
    assert evaluate(plain, split="all").summary["n_tasks"] == plain.summary["n_tasks"] < 12
    write(["good", "bad"], "How was it?")
    assert evaluate(stories, split="all").summary["n_tasks"] == stories.summary["n_tasks"] < 12


@pytest.mark.parametrize("metric", ["", "number"])
@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Answer: There are 408 pens in 17 boxes.", "408"),
        ("24 times 17 equals 408.", "408"),
        ("We multiply the two.\nSo the 17 boxes hold 408 pens.", "408"),
        ("Answer: it is 408 or 418", "it is 408 or 418"),
    ],
)
def test_the_bare_answer_is_the_number_that_the_grader_reads(metric, output, answer):
    task = Task("", "math", "A box holds 24 pens. How many are in 17 boxes?", "", metric=metric)
    assert bare_answer(task, output) == answer
