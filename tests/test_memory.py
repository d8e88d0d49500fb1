"""What stays in memory, how full the batch is, and what happens when memory runs out."""

import gc
import weakref
from dataclasses import replace
from random import Random
from statistics import fmean

import pytest
import torch
from scripted import pretend
from tensor_memory import TensorMemory
from transformers import AutoModelForCausalLM

from scoreflow_lite import ScoreFlowError, Settings, load_tasks, optimize
from scoreflow_lite.executors.calls import Request
from scoreflow_lite.executors.executor import open_executor
from scoreflow_lite.generator import Generator
from scoreflow_lite.models import adapters, batch, decoding, hardware, loading, passes, resident
from scoreflow_lite.models.checkpointing import training_mode
from scoreflow_lite.models.decoding import Job, decode
from scoreflow_lite.pairs import Sample
from scoreflow_lite.train import pair_terms, train
from scoreflow_lite.workflows.operators import OPERATORS

CPU = hardware.Hardware("cpu", torch.float32)


@pytest.fixture(autouse=True)
def nothing_loaded(monkeypatch):
    monkeypatch.setattr(resident, "LOADED", {})


@pytest.fixture
def steps(monkeypatch):
    """The rows of each decoding step."""
    sizes, read = [], batch.Batch.read
    monkeypatch.setattr(batch.Batch, "read", lambda self, rows: sizes.append(len(rows)) or read(self, rows))
    return sizes


@pytest.fixture
def loads(monkeypatch):
    names, load = [], loading.load_model
    monkeypatch.setattr(resident, "load_model", lambda name, *more: names.append(name) or load(name, *more))
    return names


def test_the_batch_is_sized_from_free_memory_and_its_cache_stays_within_that(tiny_llama, steps, monkeypatch):
    held, read = [], batch.Batch.read

    def measured(self, rows):
        held.append(sum(store.nbytes for store in self.stores.values()))
        return read(self, rows)

    monkeypatch.setattr(batch.Batch, "read", measured)
    monkeypatch.setattr(decoding, "free_bytes", lambda device: 150_000)
    jobs = [Job([100 + n] * 45, 5) for n in range(30)]
    assert len(list(decode(loading.load_model(tiny_llama, CPU), jobs))) == 30
    assert max(steps) == 3 and 70_000 < max(held) < 0.8 * 150_000


def test_free_rows_are_refilled_early(tiny_llama, steps, monkeypatch):
    monkeypatch.setitem(decoding.MOST_ROWS, "cpu", 16)
    rng = Random(0)
    jobs = [Job([10, 11, 100 + n], rng.randint(5, 40)) for n in range(96)]
    list(decode(loading.load_model(tiny_llama, CPU), jobs))
    assert fmean(steps[:-40]) > 14


def test_one_long_prompt_does_not_shrink_the_batch_of_the_short_ones(tiny_llama, steps, monkeypatch):
    monkeypatch.setattr(decoding, "room_for_tokens", lambda model: 4000)
    jobs = [Job([10] * 2000, 3), *(Job([10, 100 + n], 3) for n in range(20))]
    assert len(list(decode(loading.load_model(tiny_llama, CPU), jobs))) == 21 and max(steps) == 21


def test_a_shared_beginning_is_read_once_whenever_a_row_joins(tiny_llama):
    model, start, read = loading.load_model(tiny_llama, CPU), tuple(range(10, 60)), []
    rows, later = batch.Batch(model.network, room=1000), [(*start, 8, 9), start[:20], (*start, 8, 9)]
    with model.network.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel())):
        rows.read([(*start, 7)])
        logits = rows.read(later)
    assert read == [51, 3]
    for row, prompt in zip(logits, later, strict=True):
        torch.testing.assert_close(row, model.network(torch.tensor([prompt])).logits[0, -1], atol=1e-4, rtol=1e-4)


def test_in_the_local_batch_a_workflow_goes_on_while_another_call_is_still_running(tiny_llama):
    def ask(text, tokens):
        return Request((("user", text),), tokens, 0.0)

    order, follow_ups = [], {"first": [ask("second", 2)], "second": [ask("third", 2)]}

    def go_on(replies):
        texts = [request.messages[0][1] for request in replies]
        order.extend(texts)
        return [request for text in texts for request in follow_ups.get(text, [])]

    open_executor(Settings(executor=tiny_llama)).converse([ask("slow", 30), ask("first", 2)], go_on)
    assert order == ["first", "second", "third", "slow"]


def test_the_executor_and_the_optimizer_are_loaded_once_each(tiny_llama, tiny_qwen, loads):
    sizes = dict(n_train=2, n_validation=1, n_test=1, repeats=1, rounds=2, reply_tokens=4, workflow_tokens=16)
    optimize("aflow", executor=tiny_llama, optimizer=tiny_qwen, **sizes)
    assert loads == [tiny_llama, tiny_qwen]


def test_without_room_for_both_the_first_is_freed_and_the_second_loads(tiny_llama, tiny_qwen, monkeypatch):
    first, load = (
        weakref.ref(resident.frozen_model(tiny_llama, "cpu", "float32").network),
        AutoModelForCausalLM.from_pretrained,
    )

    def alone(name, **options):
        if first() is not None:
            raise torch.OutOfMemoryError
        return load(name, **options)

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", alone)
    assert resident.frozen_model(tiny_qwen, "cpu", "float32").config.model_type == "qwen2"


def test_a_card_that_is_too_full_to_load_on_says_who_may_hold_it(monkeypatch):
    def full(*args):
        raise torch.OutOfMemoryError

    pretend(monkeypatch, (8, 6))
    monkeypatch.setattr(resident, "load_model", full)
    with pytest.raises(ScoreFlowError, match=r"another notebook kernel or program.*smaller model"):
        resident.frozen_model("any", "auto", "auto")


def test_released_models_are_freed_and_a_living_generator_still_works(tiny_llama, tiny_qwen):
    generator, tasks = menu_generator(tiny_llama), load_tasks("starter")[:1]
    executor, written = weakref.ref(resident.frozen_model(tiny_qwen, "cpu", "auto").network), generator.write(tasks)
    resident.release_models()
    assert executor() is None and not resident.LOADED and generator.write(tasks) == written


def teach(generator):
    task = load_tasks("starter")[0]
    workflows = generator.grammar.expand("<workflow>")[:2]
    samples = [Sample(task.id, each, score, generator.ids_of(each)) for each, score in zip(workflows, (1, 0))]
    train(generator, pair_terms(generator, samples, {task.id: task}, generator.settings), generator.settings)


def menu_generator(model, **options):
    settings = Settings(generator=model, blocks="checks", lora_depth=0.5, learning_rate=0.05, epochs=1, **options)
    return Generator(settings, {name: OPERATORS[name] for name in ("custom", "programmer")})


def test_an_old_generator_is_freed_before_another_model_loads(tiny_llama, tiny_qwen):
    gc.disable()
    try:
        old = weakref.ref(menu_generator(tiny_llama).network.get_input_embeddings().weight.untyped_storage())
        assert old() is not None
        menu_generator(tiny_qwen)
    finally:
        gc.enable()
    assert old() is None


def test_two_generators_live_at_once_on_one_loaded_model(tiny_llama, loads):
    first, ids = menu_generator(tiny_llama), torch.arange(10, 30)[None]
    untrained = first.network(ids).logits
    teach(first)
    trained, second = first.network(ids).logits, menu_generator(tiny_llama, seed=1)
    assert torch.equal(second.network(ids).logits, untrained) and not torch.equal(trained, untrained)
    teach(second)
    assert torch.equal(first.network(ids).logits, trained) and loads == [tiny_llama]


def test_what_the_frozen_blocks_remember_is_bounded(tiny_llama, monkeypatch):
    monkeypatch.setattr(passes, "MOST_REMEMBERED", 20)
    generator = menu_generator(tiny_llama)
    for first in range(10, 20):
        generator.log_probs([first] * 10, [(5, 6)])
    assert 0 < len(generator.model.memo) <= 2


def test_checkpointing_leaves_no_hook_and_the_blocks_below_the_adapter_keep_nothing(tiny_llama):
    generator = menu_generator(tiny_llama)
    network, tracked = generator.network, []
    network.get_decoder().layers[0].register_forward_hook(lambda _, __, output: tracked.append(output.requires_grad))
    for _ in range(2):
        with training_mode(generator.model, checkpointing=True):
            assert network.training and network.is_activation_checkpointing
            network(torch.tensor([[10, 11]]), use_cache=False)
        network(torch.tensor([[10, 11]]))
    assert tracked == [False] * 4 and not network.get_input_embeddings()._forward_hooks
    assert not network.training and not network.is_activation_checkpointing


def test_a_loop_checkpoints_for_a_large_pass_and_the_librarys_training_does_not_end_that(tiny_llama):
    generator = menu_generator(tiny_llama)
    for tokens, expected in ((1500, False), (10**6, True)):
        with training_mode(generator.model, tokens=tokens):
            teach(generator)
            assert generator.network.training and generator.network.is_activation_checkpointing == expected


def test_checkpointing_keeps_less_for_the_gradient(tiny_llama):
    generator, peaks = menu_generator(tiny_llama, dtype="float32"), []
    for on in (False, True):
        with training_mode(generator.model, checkpointing=on), TensorMemory() as measured:
            logp = generator.log_probs(list(range(10, 400)), [(5, 6)])
            peaks.append(measured.now)
            logp.sum().backward()
    assert peaks[1] < peaks[0] / 2


def test_training_that_runs_out_of_memory_says_what_to_change_and_leaves_no_gradient(tiny_llama):
    generator = menu_generator(tiny_llama)
    with pytest.raises(ScoreFlowError, match="Out of memory: lower k"), training_mode(generator.model):
        generator.log_probs([10, 11], [(5, 6)]).sum().backward()
        raise MemoryError
    assert all(parameter.grad is None for parameter in generator.network.parameters())


def test_on_an_older_card_the_shared_executor_computes_in_float16_and_the_generator_in_float32(tiny_qwen, monkeypatch):
    monkeypatch.setattr(hardware, "best_dtype", lambda device: torch.float16)  # as on a T4
    monkeypatch.setattr(adapters, "SMALL", 0)
    generator = menu_generator(tiny_qwen, executor=tiny_qwen, quantize_executor=True, device="cpu")
    executor, ids = resident.frozen_model(tiny_qwen, "cpu", "auto", True).network, torch.arange(10, 30)[None]
    before = executor(ids).logits
    torch.testing.assert_close(generator.network(ids).logits, before.float(), atol=0.02, rtol=0)
    teach(generator)
    assert before.dtype == torch.float16 and torch.equal(executor(ids).logits, before)
    layers = [[m for m in each.modules() if hasattr(m, "compute_dtype")] for each in (executor, generator.network)]
    assert [{m.compute_dtype for m in each} for each in layers] == [{torch.float16}, {torch.float32}]
    assert all(ours.weight is theirs.weight for ours, theirs in zip(*layers, strict=True))
    assert {p.dtype for p in generator.network.parameters()} == {torch.uint8, torch.float32}


def test_one_4_bit_model_serves_both_roles_and_training_leaves_the_executor_alone(tiny_llama, loads, monkeypatch):
    monkeypatch.setattr(adapters, "SMALL", 0)
    settings = Settings(generator=tiny_llama, executor=tiny_llama, quantize_executor=True, learning_rate=0.05, epochs=1)
    generator, task, ids = Generator(settings, OPERATORS), load_tasks("starter")[0], torch.arange(10, 30)[None]
    executor = resident.frozen_model(tiny_llama, "auto", "auto", True).network
    before = executor(ids).logits
    workflows = [generator.grammar.sample(Random(seed)) for seed in (0, 1)]
    samples = [Sample(task.id, each, score, generator.ids_of(each)) for each, score in zip(workflows, (1, 0))]
    train(generator, pair_terms(generator, samples, {task.id: task}, settings), settings)
    assert torch.equal(executor(ids).logits, before) and not torch.equal(generator.network(ids).logits, before)
    shared = {parameter.data_ptr() for parameter in generator.network.parameters()}
    assert loads == [tiny_llama] and {parameter.data_ptr() for parameter in executor.parameters()} < shared
    plain = open_executor(replace(settings, quantize_executor=False))
    assert plain.backend.identity != open_executor(settings).backend.identity


def card_of_8_gb(monkeypatch, cap):
    """This process holds 1 GB of it, and another program 1 GB."""
    pretended = dict(mem_get_info=(6e9, 8e9), memory_reserved=1e9, memory_allocated=1e9, empty_cache=None)
    for name, value in (pretended | {"get_per_process_memory_fraction": cap}).items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)


@pytest.mark.parametrize(("cap", "free"), [(1.0, 6e9), (0.25, 1e9)])
def test_free_memory_respects_a_cap_on_the_process(monkeypatch, cap, free):
    card_of_8_gb(monkeypatch, cap)
    assert hardware.free_bytes(torch.device("cuda")) == free


@pytest.mark.parametrize(("system", "fractions"), [("Windows", [0.825]), ("Linux", [])])
def test_on_windows_the_process_is_capped_below_what_the_card_has_free(monkeypatch, system, fractions):
    capped = []
    monkeypatch.setattr(hardware.platform, "system", lambda: system)
    card_of_8_gb(monkeypatch, cap=1.0)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", capped.append)
    hardware.make_room("cuda")
    assert capped == pytest.approx(fractions)
