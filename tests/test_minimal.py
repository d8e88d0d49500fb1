"""notebooks/minimal_scoreflow.py, on a tiny model: its loss is the library's, and it learns."""

import ast
import importlib.util
import random
from pathlib import Path

import pytest
import torch
from test_training import gradient, nudge

from scoreflow_lite import Settings
from scoreflow_lite.course import open_scorer, splits_of
from scoreflow_lite.generator import Generator
from scoreflow_lite.models.adapters import set_weights
from scoreflow_lite.pairs import Sample
from scoreflow_lite.train import pair_terms

FILE = Path(__file__).parents[1] / "notebooks" / "minimal_scoreflow.py"


@pytest.fixture
def minimal(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    spec = importlib.util.spec_from_file_location(FILE.stem, FILE)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_it_takes_only_the_score_table_from_the_library():
    imports = [node for node in ast.walk(ast.parse(FILE.read_text())) if isinstance(node, ast.Import | ast.ImportFrom)]
    ours = [ast.unparse(node) for node in imports if "scoreflow_lite" in ast.unparse(node)]
    assert ours == ["from scoreflow_lite.course import table_scores"]


def test_its_loss_and_gradient_are_the_librarys(minimal, tiny_llama):
    minimal.MOST_LINES = 7
    recipe = dict(alpha=minimal.ALPHA, beta=minimal.BETA, lora_depth=0.5, lora_rank=8, lora_alpha=16, n_train=6)
    settings = Settings.create(score_table=True, generator=tiny_llama, device="cpu", dtype="float32", **recipe)
    tasks, menu = minimal.load_tasks("train", 6)
    ours, theirs = minimal.Generator(tiny_llama, menu), Generator(settings, open_scorer(settings).operators)
    theirs.system = "Write a workflow for the task."
    by_problem = {task.problem: task for task in splits_of(settings).train}

    nudge(theirs, seed=1)
    theirs.reference = theirs.weights()
    set_weights(ours.network, theirs.reference)
    random.seed(0)
    for task in tasks * 2:
        minimal.sample(ours, task)
    assert tasks[0].reference.exp().sum().item() == pytest.approx(1)
    nudge(theirs, seed=2)  # at the reference, many wrong losses agree with the right one
    set_weights(ours.network, theirs.weights())

    paired = [task for task in tasks if minimal.pairs_of(task)]
    total = sum(d for task in paired for _, _, d in minimal.pairs_of(task))
    got = sum(minimal.score_dpo_loss(ours, task) for task in paired) / total
    samples = [
        Sample(task.problem, menu[place], task.scores[place], theirs.ids_of(menu[place]))
        for task in tasks
        for place in task.samples
    ]
    terms = pair_terms(theirs, samples, by_problem, settings)
    wanted = sum(term.loss(term.inputs.logp(theirs)) for term in terms)
    assert len(terms) == len(paired) > 1 and abs(wanted.item() - 0.6931) > 0.001
    assert got.item() == pytest.approx(wanted.item(), abs=1e-5)
    assert torch.allclose(gradient(ours, got), gradient(theirs, wanted), atol=1e-5)


def test_training_raises_the_expected_score_of_its_samples(minimal, tiny_llama, monkeypatch):
    monkeypatch.setattr(minimal, "LEARNING_RATE", 0.01)
    random.seed(0)
    torch.manual_seed(0)
    tasks, menu = minimal.load_tasks("train", 8)
    generator = minimal.Generator(tiny_llama, menu)

    def expected_score():
        return sum(generator.log_probs(task).exp() @ torch.tensor(task.scores) for task in tasks).item() / len(tasks)

    before = expected_score()
    for task in tasks:
        minimal.sample(generator, task)
    minimal.train(generator, tasks)
    assert expected_score() > before + 0.03


def test_it_runs_from_start_to_end(minimal, tiny_llama, monkeypatch, capsys):
    for name, value in dict(MODEL=tiny_llama, N_TRAIN=4, N_VALIDATION=2, N_TEST=2).items():
        monkeypatch.setattr(minimal, name, value)
    minimal.main()
    printed = capsys.readouterr().out
    assert "Iteration 1: validation" in printed and "On 2 test tasks" in printed and "open with answer = " in printed
    assert any(printed.endswith(f"{workflow}\n") for workflow in minimal.load_tasks("test", 1)[1])
