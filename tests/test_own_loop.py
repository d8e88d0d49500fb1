"""The cells of lessons 07 and 08, run on a tiny model: the student's pieces must train as the library does."""

import linecache
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import nbformat
import pytest
import torch
from answers.training import train as train_adapter
from pretended_card import pretended_card
from solved import solutions_in, with_solutions
from tensor_memory import TensorMemory
from test_training import gradient, nudge

from scoreflow_lite import Settings, load, load_tasks, scoreflow, storage
from scoreflow_lite.course import check, open_scorer, own_run, reading, splits_of, yours
from scoreflow_lite.course.exercises import answer_path
from scoreflow_lite.generator import Generator
from scoreflow_lite.models.checkpointing import training_mode
from scoreflow_lite.train import pair_terms
from scoreflow_lite.workflows import assemble

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
TASK = load_tasks("starter")[0]


def notebook_of(number):
    return nbformat.read(next(NOTEBOOKS.glob(f"{number}_*.ipynb")), as_version=4)


def run_cells(number, settings, until):
    """The lesson's names after its solved cells have run, up to and with the one that holds `until`."""
    for earlier in ("03", "05", "06", "07"):
        for name, solution in solutions_in(notebook_of(earlier)).items():
            storage.write_bytes(answer_path(name), solution.encode())
    names = {"__name__": "__main__"}
    sources = [cell.source for cell in with_solutions(notebook_of(number)).cells if cell.cell_type == "code"]
    for place, source in enumerate(sources[1:]):
        file = f"<lesson {number}, cell {place}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        if place == 0:
            source, names["settings"] = source.partition("settings = ")[0], settings
        exec(compile(source, file, "exec"), names)
        if until in source:
            return names
    raise AssertionError(f"No cell holds {until!r}.")


def on_table(model, **options):
    sizes = dict(n_train=4, n_validation=6, n_test=6, k=6, repeats=3, iterations=2, epochs=2, warm_start_steps=0)
    return Settings.create(score_table=True, generator=model, dtype="float32", **sizes | {"device": "cpu"} | options)


def flat(generator):
    return torch.cat([(x - generator.reference[name]).flatten() for name, x in generator.weights().items()])


@pytest.fixture
def short_of_memory(monkeypatch):
    """As on a GPU. For each of a lesson's passes that keeps a gradient, the list says whether it was checkpointed."""
    passes, logits_before = [], reading.logits_before

    def watched(model, *arguments, **options):
        if torch.is_grad_enabled():
            passes.append(model.network.training and model.network.is_activation_checkpointing)
        return logits_before(model, *arguments, **options)

    monkeypatch.setattr("scoreflow_lite.models.checkpointing.LARGE_PASS", 0)
    monkeypatch.setattr(reading, "logits_before", watched)
    return passes


@pytest.mark.parametrize(
    ("options", "outside"),
    [
        ({}, []),
        ({"free_text": True}, []),
        ({"grammar": False}, []),
        ({"free_text": True}, ["def workflow():\n    return programmer()"]),
    ],
    ids=["menu", "free text", "no grammar", "outside the grammar"],
)
def test_a_reading_gives_the_librarys_log_probability_and_gradient(tiny_llama, options, outside):
    settings = Settings(generator=tiny_llama, device="cpu", dtype="float32", **options)
    generator, workflow_log_prob = Generator(settings, open_scorer(settings).operators), yours("workflow_log_prob")
    nudge(generator)
    sources = [assemble([first]) for first in generator.grammar.expand("<first>")[:3]] + outside
    ours = torch.stack([workflow_log_prob(*each) for each in reading.read(generator, TASK, sources)])
    log_prob = generator.log_probs if outside else generator.log_pi
    theirs = log_prob(generator.prompt(TASK), list(map(generator.ids_of, sources)))
    assert torch.allclose(ours, theirs, atol=1e-4)
    assert torch.allclose(gradient(generator, ours.sum()), gradient(generator, theirs.sum()), atol=1e-3, rtol=1e-3)


def test_the_lessons_largest_pass_takes_no_more_memory_than_the_librarys(tiny_llama):
    settings = on_table(tiny_llama)
    generator, workflow_log_prob = Generator(settings, open_scorer(settings).operators), yours("workflow_log_prob")
    menu = generator.grammar.expand("<workflow>")

    def peak(log_probs):
        with training_mode(generator.model, checkpointing=True), TensorMemory() as memory:
            sum(log_probs()).backward()
        return memory.peak

    theirs = peak(lambda: generator.log_pi(generator.prompt(TASK), list(map(generator.ids_of, menu))))
    assert peak(lambda: [workflow_log_prob(*each) for each in reading.read(generator, TASK, menu)]) <= 1.1 * theirs


def test_lesson_07_trains_the_students_own_4_bit_model_as_the_library_trains_its_own(tiny_llama, short_of_memory):
    settings = on_table(tiny_llama, warm_start_steps=2)
    lesson = run_cells("07", settings, until="plot_menu")
    ours, dataset = lesson["generator"], lesson["dataset"]
    assert ours.network is lesson["network"] and ours.network.is_loaded_in_4bit
    assert short_of_memory == [True] * (2 + len(lesson["log"])) and len(lesson["log"]) == 10 * len(dataset) > 0
    place, term = lesson["log"][0]
    assert term / sum(dataset[place]["weights"]) == pytest.approx(0.6931, abs=1e-4)

    theirs = lesson["warm_started"](lesson["scorer"], lesson["splits"].train)
    scoreflow.train(theirs, pair_terms(theirs, lesson["samples"], lesson["by_id"], settings), lesson["longer"])
    assert (flat(ours) - flat(theirs)).norm() < 0.02 * flat(theirs).norm()


def test_the_students_loop_is_the_librarys_and_its_run_can_be_read_and_used(tiny_llama, short_of_memory):
    settings = on_table(tiny_llama, patience=2)
    assert own_run(settings) is None
    lesson = run_cells("08", settings, until="run = keep_own_run")
    ours, splits, history = lesson["generator"], splits_of(settings), lesson["history"]
    assert len(history) == 3 and short_of_memory and all(short_of_memory)

    scorer = open_scorer(settings)
    theirs = Generator(settings, scorer.operators)
    for number in (1, 2):
        drawn = [replace(each, ids=theirs.ids_of(each.workflow)) for new in lesson["sampled"][:number] for each in new]
        scoreflow.train(theirs, pair_terms(theirs, drawn, lesson["by_id"], settings), settings)
        ours.load(lesson["adapter_file"](number))
        assert (flat(ours) - flat(theirs)).norm() < 0.02 * flat(theirs).norm()

    with torch.no_grad():  # the student's sampler draws each workflow as often as the library says that it should
        readings, rng = reading.read(ours, TASK, lesson["menu"]), Random(0)
        chances = ours.log_pi(ours.prompt(TASK), list(map(ours.ids_of, lesson["menu"]))).exp()
        counts = Counter(lesson["write_workflow"](readings, rng) for _ in range(300))
    assert [counts[each] / 300 for each in lesson["menu"]] == pytest.approx(chances.tolist(), abs=0.08)

    run = own_run(settings)
    assert run == lesson["run"] and len(run.rows("traces")) == 6
    assert run.summary["cost"]["optimization"]["calls"] == run.rows("history")[-1]["calls"] > 0
    assert load(run).policy(splits.test) == [row["workflow"] for row in run.results]
    assert own_run(settings.changed(n_test=5)) is None and own_run(settings.changed(seed=1)) is None


@pytest.mark.parametrize(("number", "until"), [("03", "def write_workflow"), ("07", "plot_menu"), ("08", "plot_menu")])
def test_the_lessons_model_cells_mix_no_devices_on_a_card(tiny_llama, number, until):
    with pretended_card(capability=(8, 6)):
        settings = on_table(tiny_llama, device="cuda", n_train=2, n_validation=2, iterations=1, epochs=1)
        lesson = run_cells(number, settings.changed(warm_start_steps=1), until)
        assert lesson["writer" if number == "03" else "generator"].network.device.type == "cuda"


def test_lesson_08_stops_early_with_its_own_parameters_when_an_iteration_does_not_help(tiny_llama):
    parameters = {}
    exec(notebook_of("08").cells[1].source.replace("%reset -f", ""), parameters)
    iterations = Settings.create(profile="cpu").iterations
    settings = on_table(tiny_llama, iterations=iterations, patience=parameters["patience"], learning_rate=1e-12)
    assert len(run_cells("08", settings, until="history = scoreflow_loop")["history"]) - 1 == 1 < iterations


def test_lesson_08_runs_to_its_end_when_no_task_gives_a_pair(tiny_llama):
    lesson = run_cells("08", on_table(tiny_llama, temperature=0, explore=0), until='show("log_probs")')
    assert lesson["chosen"] == 0 and lesson["trainings"] == [] and lesson["run"].summary["n_tasks"] == 6


@pytest.mark.parametrize(
    ("flaw", "hint"),
    [
        ("decay", "weight_decay=0"),
        ("constant rate", "learning rates"),
        ("no step", r"optimizer.step\(\) once"),
        ("no zeroing", "Zero them"),
        ("new optimizers", "one optimizer"),
    ],
)
def test_each_bug_of_the_training_loop_gets_its_own_hint(flaw, hint):
    with pytest.raises(AssertionError, match=hint):
        check("train_adapter", partial(train_adapter, flaw=flaw))
