"""`load`, `solve` and `export`; and that `evaluate RUN` never tests on a task that the run has seen."""

import itertools
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scripted_server import ScriptedServer

from scoreflow_lite import ScoreFlowError, Task, evaluate, export, load, open_run, optimize, solve, storage
from scoreflow_lite.cli import main
from scoreflow_lite.models import resident
from scoreflow_lite.runs.older import rules_in
from scoreflow_lite.workflows import OPERATORS, grammar_for
from scoreflow_lite.workflows.grammar import Grammar

QUESTIONS = ["What is 24 times 17?", "What is 17 times 24?", "Twice 204?"]


def reply(messages):
    return "print(408)" if "program" in messages[0]["content"] else "There are 408 pens.\nAnswer: 408"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedServer(reply) as running:
        yield running


def sums(numbers, name="sums.csv"):
    Path(name).write_text("question,answer\n" + "".join(f"What is {n} + {408 - n}?,408\n" for n in numbers))
    return name


def trained(server, method="scoreflow", **options):
    """The grader likes programs, which the template has none of, so that there are pairs and the generator is kept."""

    def grader(task, output):
        return "pens" not in output

    return optimize(method, tasks=sums(range(12)), base_url=server.url, grader=grader, **options)


def asked(server):
    """The first line of each question that the server got since the last look."""
    found = {body["messages"][-1]["content"].splitlines()[0] for body in server.requests}
    server.requests.clear()
    return found


def as_version_2_stored_it(run):
    kept = {name: value for name, value in run.summary.items() if name not in ("seen", "form")}
    storage.write(run.folder / "summary.json", kept | {"results_version": 2})
    return open_run(run.folder)


@pytest.mark.parametrize("method", ["scoreflow", "router", "fixed", "aflow"])
def test_a_run_and_its_export_answer_alike(method, server, tiny_llama, monkeypatch):
    options = dict(generator=tiny_llama, warm_start_steps=2, test_temperature=1, operators="custom,programmer")
    run = trained(server, method, **options)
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
    assert Grammar(rules_in(lark), free_text).lark() == lark


def test_one_failure_loses_no_other_answer(server, tiny_llama):
    run = trained(server, generator=tiny_llama, warm_start_steps=0)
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
    assert (workflow, second, answer) == (source, "review:\n    There are 408 pens.\n    Answer: 408", "Answer: 408")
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
    given = dict(tasks="films.csv", metric="choice" if source == "choice" else "label")
    run = optimize("fixed", base_url=server.url, **{"tasks": made} if source == "made in Python" else given)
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
    older = {"results_version": 2, "settings": run.summary["settings"] | secrets}
    storage.write(run.folder / "summary.json", run.summary | older)
    run = open_run(run.folder)  # as an earlier release could store it
    assert not [path for path in export(run, "away") if b"sk-made-up-key" in path.read_bytes()]
    with pytest.raises(ScoreFlowError, match="would send .SERVER_SECRET"):
        load("away")
    assert solve("away", QUESTIONS[0], extra_body="none").answer == "408"


def test_an_export_keeps_a_ceiling_that_was_chosen(server):
    export(evaluate("io", tasks=sums(range(3)), base_url=server.url, reply_tokens=77), "away")
    assert load("away").scorer.settings.reply_tokens == 77


@pytest.mark.parametrize("files_written", [0, 1])
def test_a_killed_export_goes_on_and_no_other_file_is_overwritten(files_written, server, monkeypatch):
    run = evaluate("io", tasks=sums(range(12)), base_url=server.url)
    left = iter(range(files_written))

    def fsync(descriptor):
        if next(left, None) is None:
            raise SystemExit  # as after a kill, nothing is cleaned up

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "fsync", fsync)
        export(run, "away")
    with pytest.raises(ScoreFlowError, match="workflow.py|not a run folder"):
        load("away")
    assert sorted(export(run, "away")) == sorted(Path("away").glob("[!.]*")) and load("away")
    Path("away", "workflow.py").write_text("# mine")
    with pytest.raises(ScoreFlowError, match="not empty"):
        export(run, "away")


def test_an_export_says_how_to_render_the_prompt_that_training_used(server, tiny_llama):
    shutil.copytree(tiny_llama, "thinker")
    template = Path("thinker", "chat_template.jinja")
    template.write_text("{% if enable_thinking is not false %}/think{% endif %}" + template.read_text())
    run = trained(server, generator="thinker", warm_start_steps=0)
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
    run = as_version_2_stored_it(run) if earlier else run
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
    run = as_version_2_stored_it(learned[0])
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
    stories, plain = (optimize("fixed", tasks=name, metric="label", **sizes) for name in ("stories.csv", "plain.csv"))
    write(["good", "bad", "odd"], "How is it?")
    assert evaluate(plain, split="all").summary["n_tasks"] == plain.summary["n_tasks"] < 12
    write(["good", "bad"], "How was it?")
    assert evaluate(stories, split="all").summary["n_tasks"] == stories.summary["n_tasks"] < 12


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Answer: There are 408 pens.", "408"),
        ("Answer: 2500 g", "2500 g"),
        ("Answer: 25%", "25%"),
        ("Answer: it is 408 or 418", ""),
        ("Answer: cannot be determined without the price of the 2 pens", ""),
        ("Traceback (most recent call last):\n  File main.py, line 2\nZeroDivisionError: division by zero", ""),
    ],
)
def test_an_answer_is_whole_or_is_an_error(output, answer, server):
    solver = load(evaluate("io", tasks=sums(range(3)), base_url=server.url))
    server.reply = lambda messages: output
    [solution] = solver(["A box holds 24 pens. How many are in 17 boxes?"])
    assert solution.answer == answer and bool(solution.error) == (not answer)


def test_an_explanation_is_not_cut_short(server):
    tasks = [Task("a", "math", QUESTIONS[0], "408"), Task("b", "qa", "Who wrote Emma?", "Austen")]
    solver, said = load(evaluate("io", tasks=tasks, base_url=server.url)), "It is blue because air scatters blue light"
    server.reply = lambda messages: f"Answer: {said}"
    for question in ("Why is the sky blue?", Task("sky", "qa", "Why is the sky blue?", "")):
        assert solver(question).answer == said


def test_eight_threads_get_what_one_would_while_their_calls_overlap(server, tiny_llama):
    options = dict(generator=tiny_llama, warm_start_steps=2, test_temperature=1)
    export(trained(server, **options), "away")
    questions = [f"What is {n} + {408 - n} in all?" for n in range(100, 116)]
    # In bfloat16 a list rounds differently from one question, which can tip a close draw.
    alone, solver = (load("away", cache=cache, dtype="float32") for cache in ("alone", "threads"))
    expected = [(each.workflow, each.answer) for each in alone(questions)]
    together, first = threading.Barrier(8, timeout=60), itertools.count()
    server.intercept = lambda body: next(first) < 8 and together.wait() < 0 or None
    with ThreadPoolExecutor(8) as threads:
        assert [(each.workflow, each.answer) for each in threads.map(solver, questions)] == expected
    assert not together.broken and [(each.workflow, each.answer) for each in solver(questions)] == expected
    assert len({workflow for workflow, _ in expected}) > 1


def test_a_solver_keeps_the_question_and_the_servers_fields_but_not_the_caps(server):
    Path("parts.csv").write_text("x,y,answer\n400,8,408\n")
    caps = dict(max_calls=2, max_tokens=10**6, max_dollars=1, price_in=1, price_out=1)
    options = dict(question="What is {x} + {y}?", extra_body={"top_k": 5}, base_url=server.url)
    export(evaluate("io", tasks="parts.csv", out="run", **options, **caps), "away")
    Path("ask.csv").write_text("x,y\n" + "".join(f"{n},{408 - n}\n" for n in range(5)))
    for folder in ("run", "away"):
        server.requests.clear()
        assert main(["solve", folder, "ask.csv", "--base-url", f"{server.url}/", "--cache", f"{folder}-cache"]) == 0
        assert all(body["top_k"] == 5 for body in server.requests)
        assert asked(server) == {f"What is {n} + {408 - n}?" for n in range(5)}
    assert "top_k" not in (load("away", base_url=f"{server.url}/other").scorer.settings.extra_body or "")


def test_a_table_is_refused_and_an_operators_exception_fails_one_question(server):
    def look_up(task):
        """looks it up"""
        return f"Answer: {dict.fromkeys(QUESTIONS[:2], 408)[task.problem]}"
        yield

    tasks = [Task("a", "math", QUESTIONS[0], "408")]
    run = evaluate("def workflow():\n    return look_up()", tasks=tasks, extra_operators=[look_up], base_url=server.url)
    solver = load(run, extra_operators=[look_up])
    assert [(each.answer, "KeyError" in str(each.error)) for each in solver(QUESTIONS)] == [
        ("408", False), ("408", False), ("", True)
    ]  # fmt: skip
    table = pytest.importorskip("pandas").DataFrame({"question": QUESTIONS[:2]})
    with pytest.raises(ScoreFlowError, match="not a whole DataFrame"):
        solver(table)
    assert [each.answer for each in solver(table["question"])] == ["408"] * 2


def test_a_model_in_a_relative_folder_is_found_from_elsewhere(server, tiny_llama, monkeypatch):
    shutil.copytree(tiny_llama, "models/small")
    export(trained(server, generator="models/small", warm_start_steps=0, out="mine"), "away")
    Path("notebooks", "models", "small").mkdir(parents=True)
    monkeypatch.chdir("notebooks")
    assert solve("../mine", QUESTIONS[0]).answer == solve("../away", QUESTIONS[0]).answer == "408"


def test_an_untrained_generator_is_never_the_result(server, tiny_llama, monkeypatch):
    scores = iter([0.5, 0.9, 0.4])  # the template, the untrained generator, the trained one
    for module in ("runs.training", "scoreflow"):
        monkeypatch.setattr(f"scoreflow_lite.{module}.validate", lambda *_: {"validation_score": next(scores)})
    run = trained(server, generator=tiny_llama, warm_start_steps=0)
    assert run.summary["updates"] and run.summary["holds"] == "workflow" and run.results == run.rows("start_results")
