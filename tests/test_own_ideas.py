"""A student's own loss, f, d and method; sweeps, dry runs and exports. Most run on a made-up score table."""

import csv
import json
import re
from pathlib import Path

import pytest
import torch
from datasets import load_dataset
from peft import PeftModel
from scripted import plant_table, programs_win
from scripted_server import ScriptedServer
from transformers import AutoModelForCausalLM
from trl import DPOConfig

from scoreflow_lite import (
    ScoreDPOTrainer,
    ScoreFlowError,
    Settings,
    compare,
    evaluate,
    export,
    inspect,
    load_tasks,
    optimize,
    storage,
)
from scoreflow_lite.cli import main
from scoreflow_lite.course.own_runs import keep_own_run
from scoreflow_lite.generator import Generator
from scoreflow_lite.ideas import load_function
from scoreflow_lite.models import resident
from scoreflow_lite.pairs import Sample
from scoreflow_lite.reports.inspection import describe_run
from scoreflow_lite.rivals.objectives import grpo
from scoreflow_lite.rivals.optimizer import Optimizer
from scoreflow_lite.runs import identity, open_run
from scoreflow_lite.scoring import open_scorer
from scoreflow_lite.settings import outputs_folder
from scoreflow_lite.tasks.loading import splits_of
from scoreflow_lite.workflows.operators import operators_for

IPO = """
def ipo(p):
    margin = (p.logp_w - p.ref_logp_w) - (p.logp_l - p.ref_logp_l)
    return distance(margin, 1 / (2 * p.beta))

def distance(a, b):
    return (a - b) ** 2
"""
GRPO = """
import torch

def mine(g):
    centred = g.scores - g.shares @ g.scores
    advantage = centred / ((g.shares @ centred**2).sqrt() + 1e-4)
    ratio, back = (g.logp - g.old_logp).exp(), g.ref_logp - g.logp
    gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    return g.shares @ (g.beta * (back.exp() - back - 1) - gain)
"""
PROGRAM = "def workflow():\n    answer = programmer()\n    return answer"


@pytest.fixture
def replay(tiny_llama, monkeypatch):
    plant_table(monkeypatch, programs_win)
    return dict(score_table=True, generator=tiny_llama, warm_start_steps=0, k=8, n_train=6, dtype="float32")


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def test_a_replay_runs_no_executor_and_says_what_it_is(replay, capsys):
    run = optimize("scoreflow", max_calls=0, **replay)
    assert run.summary["executor_calls"] == 0 < run.summary["cost"]["optimization"]["calls"] and run.summary["updates"]
    assert "(replay)" in capsys.readouterr().out and "replay" in describe_run(run)
    assert "replay" in repr(compare([run]))
    assert 0 < run.rows("history")[1]["weight_on_1_0"] <= 1


def test_the_table_holds_what_the_recorded_replies_really_score():
    sizes = dict(profile="cpu", split="train", n_train=12, test_repeats=1)
    replayed, real = (
        evaluate(PROGRAM, **sizes, **how) for how in ({"score_table": True}, {"recorded": True, "max_calls": 0})
    )
    assert replayed.results == real.results and replayed.summary["cost"] == real.summary["cost"]


def test_aflow_on_the_table_reads_the_same_failures_as_on_the_replies(tiny_llama, monkeypatch):
    asked, prompt = [], Optimizer.prompt
    monkeypatch.setattr(Optimizer, "prompt", lambda *given: asked.append(prompt(*given)) or asked[-1])
    sizes = dict(profile="cpu", n_train=12, n_validation=4, n_test=4, rounds=2, optimizer=tiny_llama)
    replayed, real = (optimize("aflow", **sizes, **how) for how in ({"score_table": True}, {"recorded": True}))
    assert len(asked) == 4 and asked[:2] == asked[2:] and "Got: " in asked[0].messages()[-1][1]
    assert replayed.results == real.results
    assert replayed.summary["cost"]["optimization"] == real.summary["cost"]["optimization"]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("judgeflow", {}, "cannot replay"),
        ("aflow", {"optimizer_base_url": "http://localhost:9/v1"}, "that the table lacks"),
        ("scoreflow", {"loss": lambda p: p.logp_w.mean()}, "one loss a pair"),
        ("scoreflow", {"loss": lambda p: p.logp_w.detach()}, "no gradient"),
        ("scoreflow", {"loss": lambda p: p.logp}, "raised AttributeError"),
        ("scoreflow", {"d": lambda s_w, s_l: s_l - s_w}, "0 or more"),
        ("scoreflow", {"f": lambda s: 2 * s}, "from 0 to 1"),
        ("scoreflow", {"loss": "ipo"}, "my_file.py:my_function"),
        ("scoreflow", {"loss": "absent.py:ipo"}, "no file absent.py"),
        ("scoreflow", {"f": abs, "objective": "dpo"}, "no effect"),
        ("scoreflow", {"objective": lambda g: g.logp}, "the group's one loss"),
        ("scoreflow", {"objective": lambda g: g.old_logp.sum()}, "no gradient"),
        ("scoreflow", {"objective": lambda g: g.logp.sum() / (g.scores.max() - g.scores.min())}, "not finite"),
        ("scoreflow", {"objective": "grpo", "loss": abs}, "has no pairs"),
        ("scoreflow", {"objective": "reinforce"}, "or FILE.py:NAME"),
        ("fixed", {"loss": abs}, "Only scoreflow"),
    ],
)
def test_a_mistake_is_named(method, options, message, replay):
    with pytest.raises(ScoreFlowError, match=message):
        optimize(method, **replay | options)


@pytest.mark.parametrize(
    ("options", "message"), [({"executor_temperature": 1}, "recorded with executor_t"), ({"repeats": 4}, "at most 3")]
)
def test_the_table_refuses_what_it_does_not_hold(options, message):
    with pytest.raises(ScoreFlowError, match=message):
        optimize("fixed", score_table=True, **options)


def test_an_objective_in_a_file_or_as_a_function_trains_as_the_built_in_one_does(replay, tmp_path):
    (path := tmp_path / "mine.py").write_text(GRPO)
    built_in = optimize("scoreflow", objective="grpo", **replay)
    assert main(["optimize", "scoreflow", f"--objective={path}:mine", f"--out={tmp_path / 'a'}", *flags(replay)]) == 0
    function = optimize("scoreflow", objective=load_function(f"{path}:mine"), **replay)
    norms = [row["gradient_norm"] for row in built_in.rows("training")]
    assert max(norms) > 0 and function.folder != built_in.folder
    for run in (open_run(tmp_path / "a"), function):
        assert [row["gradient_norm"] for row in run.rows("training")] == pytest.approx(norms, rel=1e-2)
    doubled = optimize("scoreflow", objective=lambda g: 2 * grpo(g), **replay)
    assert doubled.rows("training")[0]["gradient_norm"] == pytest.approx(2 * norms[0], rel=1e-3)


def test_an_own_f_and_d_get_the_real_scores_and_can_make_dpo(replay):
    seen = []

    def flat(s_w, s_l):
        seen.append((s_w, s_l))
        return 1

    def plain(p):
        return -torch.nn.functional.logsigmoid(p.beta * (p.logp_w - p.ref_logp_w - p.logp_l + p.ref_logp_l))

    replay |= dict(learning_rate=1e-3, beta=0.5, token_price=0.5)
    own, dpo = optimize("scoreflow", loss=plain, d=flat, **replay), optimize("scoreflow", objective="dpo", **replay)
    assert [row["loss"] for row in own.rows("training")] == pytest.approx(
        [row["loss"] for row in dpo.rows("training")], abs=1e-4
    )
    scores = [round(row["score"], 9) for row in own.rows("samples")]
    assert len(seen) > 1 and {round(score, 9) for pair in seen[1:] for score in pair} <= set(scores)
    halved = optimize("scoreflow", f=lambda s: 0.5 if s >= 0 else 0, alpha=0, **replay | {"beta": 1.0})
    assert [row["loss"] for row in halved.rows("training")] == pytest.approx(
        [row["loss"] for row in dpo.rows("training")], abs=1e-4
    )
    assert "loss=plain, d=flat" in compare([dpo, own]).rows[1]["method"]


def test_a_sweep_compares_a_loss_in_a_file_and_loads_the_model_once(replay, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(IPO)
    loads, load_model = [], resident.load_model
    monkeypatch.setattr(resident, "LOADED", {})
    monkeypatch.setattr(resident, "load_model", lambda *args: loads.append(args) or load_model(*args))
    command = ["sweep", "scoreflow", "--seed", "0,1", "--loss", "none,mine.py:ipo", *flags(replay)]
    assert main(command) == 0 and len(loads) == 1
    assert re.search(r"mine.py:ipo\)? +\| ", capsys.readouterr().out)
    [table] = outputs_folder().glob("sweeps/*/sweep.csv")
    rows = list(csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines()))
    assert [row["seed"] for row in rows] == ["0", "1", "pooled"] * 2 and table.with_suffix(".png").exists()
    alone = optimize("scoreflow", seed=1, loss="mine.py:ipo", out="alone", **replay)
    swept = optimize("scoreflow", seed=1, loss="mine.py:ipo", **replay)
    assert swept.rows("samples") == alone.rows("samples")
    assert [row["loss"] for row in swept.rows("training")] == pytest.approx(
        [row["loss"] for row in alone.rows("training")], abs=1e-4
    )

    capsys.readouterr()
    assert main(command) == 0 and capsys.readouterr().out.count("nothing was sent now") == 2
    Path("mine.py").write_text(IPO.replace("** 2", "** 4"))  # only the helper changes
    edited = optimize("scoreflow", seed=1, loss="mine.py:ipo", **replay)
    assert not edited.reused and len({row["method"] for row in compare([swept, edited]).rows}) == 2


def test_a_bad_value_stops_a_sweep_before_its_first_run(replay, capsys):
    assert main(["sweep", "scoreflow", "--beta", "0.1,small", *flags(replay)]) == 1
    assert "beta must be" in capsys.readouterr().err and not outputs_folder().exists()


def test_an_own_method_is_scored_like_ours(monkeypatch):
    plant_table(monkeypatch, programs_win)

    def just_program(scorer, train, validation):
        scorer.score([(PROGRAM, task) for task in train])
        return PROGRAM

    run = optimize(just_program, score_table=True)
    assert run.summary["method"] == "just_program" and run.summary["cost"]["optimization"]["calls"] >= 6
    assert run.results == evaluate(PROGRAM, score_table=True, split="test").results
    with pytest.raises(ScoreFlowError, match="returned NoneType"):
        optimize(lambda scorer, train, validation, folder: None, score_table=True)


def test_no_old_result_passes_for_a_new_one(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "sums.csv").write_text("question,answer\nTwice 2?,4\nTwice two?,4\n")
    with ScriptedServer(lambda messages: "Answer: 4") as server:
        options = dict(tasks=path, base_url=server.url)
        first, named = evaluate("io", **options), evaluate("io", out=tmp_path / "run", **options)
        server.reply = lambda messages: "Answer: 5"
        assert (first.summary["score"], evaluate("io", cache=tmp_path / "new", **options).summary["score"]) == (1, 0)
        assert "0 calls sent now; when it ran: 2 calls" in describe_run(evaluate("io", **options))
        anew = evaluate("io", out=named.folder, cache=tmp_path / "new", again=True, **options)
        assert anew.summary["score"] == 0 and (named.folder / ".earlier" / "1" / "summary.json").exists()
        monkeypatch.setattr(identity, "RESULTS_VERSION", identity.RESULTS_VERSION + 1)
        assert evaluate("io", **options).folder != first.folder


def test_a_new_setting_that_is_unset_renames_no_run():
    older = {"results_version": 2, "method": "cot", "settings": {"k": 3}, "inputs": {}}
    newer = older | {"settings": {"k": 3, "budget": None}}
    assert next(identity.folders_for(older, Settings())) == next(identity.folders_for(newer, Settings()))


@pytest.mark.parametrize("command", ["optimize aflow", "sweep router --seed 0,1", "evaluate self_consistency"])
def test_a_dry_run_shows_the_tasks_and_the_cost_and_spends_nothing(command, capsys):
    path = Path(__file__).parent / "data" / "cases" / "files" / "labels.csv"
    with ScriptedServer(lambda messages: "Answer: 4") as server:
        options = flags(dict(tasks=path, base_url=server.url, price_in=1, price_out=2))
        assert main([*command.split(), "--dry-run", *options]) == 0
    shown = capsys.readouterr().out
    assert "4 tasks; family qa; metric label (4)" in shown and "labels is right: negative" in shown
    assert "operators: custom, " in shown and "dollars: 0.0" in shown
    assert not server.requests and not outputs_folder().exists()


def test_an_export_loads_in_plain_peft_and_trl(replay, tiny_llama, tmp_path):
    run = optimize("scoreflow", quantize=False, **replay)
    export(run, tmp_path / "away")
    prompt = json.loads((tmp_path / "away" / "prompt.json").read_text())
    ours = Generator(run.settings, operators_for("mixed", run.settings.operators))
    ours.load(run.folder / "adapters" / f"iteration-{run.summary['best_iteration']}.safetensors")
    task = load_tasks("starter")[0]
    assert ours.messages(task)[0][1] == prompt["system"]
    theirs = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_llama), tmp_path / "away")
    ids = torch.tensor([ours.prompt(task)])
    torch.testing.assert_close(theirs(input_ids=ids).logits, ours.network(input_ids=ids).logits)

    pairs = load_dataset("json", data_files=str(tmp_path / "away" / "pairs.jsonl"), cache_dir=tmp_path)["train"]
    assert len(pairs) == run.rows("history")[1]["pairs"]
    config = DPOConfig(
        tmp_path,
        max_steps=1,
        per_device_train_batch_size=2,
        use_cpu=True,
        bf16=False,
        report_to="none",
        save_strategy="no",
    )
    assert ScoreDPOTrainer(tiny_llama, args=config, train_dataset=pairs).train().global_step == 1


@pytest.mark.parametrize("method", ["scoreflow", "router", "fixed"])
def test_a_finished_run_solves_a_file_and_is_evaluated_elsewhere(method, replay, tmp_path, capsys, monkeypatch):
    run = optimize(method, **replay)
    monkeypatch.chdir(tmp_path)
    Path("ask.csv").write_text("id,question\nfirst,Twice 2?\nsecond,=Twice 3?\n")
    Path("sums.csv").write_text("question,answer\nTwice 2?,4\nTwice 3?,6\n")

    def reply(messages):
        return "print(4)" if "program" in messages[0]["content"] else "Answer: 4"

    with ScriptedServer(reply) as server:
        assert main(["solve", str(run.folder), "ask.csv", "--base-url", server.url, "--out", "answers.csv"]) == 0
        assert (
            main(["evaluate", str(run.folder), "--base-url", server.url, "--tasks", "sums.csv", "--split", "all"]) == 0
        )
    rows = list(csv.DictReader(Path("answers.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["question"], row["answer"]) for row in rows] == [("Twice 2?", "4"), ("'=Twice 3?", "4")]
    assert f"{method}-transfer: score 0.500" in capsys.readouterr().out
    if method == "fixed":
        export(run, "away")
        assert evaluate("away/workflow.py", score_table=True, split="test").results == run.results


@pytest.mark.parametrize("with_samples", [True, False])
def test_the_run_of_a_students_own_loop_is_inspected_and_exported(with_samples, replay, tmp_path):
    settings = Settings(**replay)
    scorer, splits = open_scorer(settings), splits_of(settings)
    generator = Generator(settings, scorer.operators)
    tested = scorer.score(list(zip(generator.write(splits.test), splits.test)), 1)
    task, history = splits.train[0], [{"step": 0, "calls": 0, "validation_score": 0.5}]
    sampled = [[Sample(task.id, PROGRAM, 1.0), Sample(task.id, generator.template, 0.0)]] if with_samples else ()
    run = keep_own_run(scorer, generator, splits, history, 0, tested, sampled)
    assert [row["score"] for row in run.results] == [each.score for each in tested]
    assert splits.test[0].id in inspect(run).path.read_text(encoding="utf-8")
    files = {path.name: storage.read(path) for path in export(run, tmp_path / "away") if "json" in path.suffix}
    assert files["prompt.json"]["system"] == generator.system
    assert files["prompt.json"]["lark_grammar"] == generator.grammar.lark()
    assert [row["chosen"][0]["content"] for row in files.get("pairs.jsonl", [])] == [PROGRAM] * with_samples
