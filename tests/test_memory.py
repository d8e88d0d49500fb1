"""What stays in memory, how full the batch is, and what the estimate says of a consumer card."""

import gc
import weakref
from dataclasses import replace
from random import Random
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from scripted import build_tiny_model, pretend
from tensor_memory import TensorMemory
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig

from scoreflow_lite import Settings, load_tasks, optimize
from scoreflow_lite.executors.calls import Request
from scoreflow_lite.executors.executor import open_executor
from scoreflow_lite.generator import Generator
from scoreflow_lite.models import batch, checkpointing, decoding, frozen, hardware, loading, memory, resident
from scoreflow_lite.models.checkpointing import training_mode
from scoreflow_lite.models.choosing import choice_points
from scoreflow_lite.models.decoding import Job, decode
from scoreflow_lite.models.packing import pack
from scoreflow_lite.pairs import Sample
from scoreflow_lite.train import pair_terms, train
from scoreflow_lite.workflows.operators import OPERATORS

CPU = hardware.Hardware("cpu", torch.float32)
# The sizes on the model's card, so that this test downloads nothing.
SMOLLM3 = dict(
    vocab_size=128256, hidden_size=2048, intermediate_size=11008, num_hidden_layers=36, num_key_value_heads=4
)


@pytest.fixture(autouse=True)
def nothing_loaded(monkeypatch):
    monkeypatch.setattr(resident, "LOADED", {})


@pytest.fixture
def steps(monkeypatch):
    """The rows of each decoding step."""
    sizes, step = [], batch.Batch.step
    monkeypatch.setattr(batch.Batch, "step", lambda self, tokens: sizes.append(len(tokens)) or step(self, tokens))
    return sizes


@pytest.fixture
def loads(monkeypatch):
    names, load = [], loading.load_model
    monkeypatch.setattr(resident, "load_model", lambda name, *more: names.append(name) or load(name, *more))
    return names


@pytest.mark.parametrize(("capability", "gigabytes"), [((8, 6), 8), ((7, 5), 15)], ids=["RTX 3060 Ti", "T4"])
def test_by_the_estimate_the_gpu_profile_fits_and_decodes_48_rows(monkeypatch, capability, gigabytes):
    pretend(monkeypatch, capability)
    monkeypatch.setattr(memory, "read_config", lambda name: AutoConfig.for_model("smollm3", **SMOLLM3))
    settings = Settings.create(profile="gpu")
    assert 4 < memory.estimate(settings)[-1]["GB"] < 7
    assert memory.rows_at_once(settings, gigabytes * 1e9) >= 48


@pytest.mark.parametrize("capability", [(7, 5), (8, 6)])
def test_by_the_estimate_the_paper_profile_fits_16_gb(monkeypatch, capability):
    pretend(monkeypatch, capability)
    sizes = dict(vocab_size=128256, hidden_size=4096, intermediate_size=14336, num_hidden_layers=32)
    monkeypatch.setattr(memory, "read_config", lambda name: LlamaConfig(num_key_value_heads=8, **sizes))
    assert 6 < memory.estimate(Settings.create(profile="paper"))[-1]["GB"] < 16


def test_the_estimate_counts_a_local_optimizer(tiny_llama, tiny_qwen):
    alone = Settings(generator=tiny_llama, executor=tiny_llama)
    served = dict(optimizer=tiny_qwen, optimizer_base_url="http://127.0.0.1:9/v1")
    totals = [memory.estimate(replace(alone, **each))[-1]["GB"] for each in ({}, served, {"optimizer": tiny_qwen})]
    assert totals[0] == totals[1] < totals[2]


@pytest.mark.parametrize("blocks", ["checks", "plain"], ids=["unpacked", "in 4 bits"])
def test_the_estimate_counts_the_generators_weights_as_they_are_held(tiny_llama, blocks):
    settings = Settings(generator=tiny_llama, blocks=blocks, device="cpu")
    measured = TensorMemory.weights(Generator(settings, {"custom": OPERATORS["custom"]}).network)
    assert memory.held_bytes(settings, executor_runs=False)["generator weights"] == measured


def test_the_batch_is_sized_from_free_memory(tiny_llama, monkeypatch):
    model = loading.load_model(tiny_llama, CPU)
    needed = 3.5 * memory.row_bytes(model.config, 4, 100) + memory.READ_TOKENS * 512
    monkeypatch.setattr(decoding, "free_bytes", lambda device: needed / 0.9)
    assert decoding.rows_that_fit(model, length=100) == 3


def test_free_rows_are_refilled_early(tiny_llama, steps, monkeypatch):
    monkeypatch.setitem(decoding.MOST_ROWS, "cpu", 16)
    rng = Random(0)
    jobs = [Job([10, 11, 100 + n], rng.randint(5, 40)) for n in range(96)]
    list(decode(loading.load_model(tiny_llama, CPU), jobs))
    assert fmean(steps[:-40]) > 14


def test_one_long_prompt_does_not_shrink_the_batch_of_the_short_ones(tiny_llama, steps, monkeypatch):
    monkeypatch.setattr(decoding, "rows_in_memory", lambda model, length: 4000 // length)
    jobs = [Job([10] * 2000, 3), *(Job([10, 100 + n], 3) for n in range(20))]
    assert len(list(decode(loading.load_model(tiny_llama, CPU), jobs))) == 21 and max(steps) == 20


def test_a_row_that_joins_does_not_read_again_what_a_live_row_has_read(tiny_llama):
    model, start, read = loading.load_model(tiny_llama, CPU), list(range(10, 60)), []
    rows = batch.Batch(model)
    rows.add([[*start, 7]])
    with model.network.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel())):
        logits = rows.add([[*start, 8, 9], start[:20]])
    assert read == [3]
    for row, prompt in zip(logits, ([*start, 8, 9], start[:20])):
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


def test_without_room_for_both_the_first_is_freed_before_the_second_loads(tiny_llama, tiny_qwen, monkeypatch):
    first = weakref.ref(resident.frozen_model(tiny_llama, "cpu", "float32").network)
    monkeypatch.setattr(resident, "free_bytes", lambda device: 0)
    alive, load = [], loading.transformers.AutoTokenizer.from_pretrained
    monkeypatch.setattr(
        loading.transformers.AutoTokenizer, "from_pretrained", lambda x: alive.append(first()) or load(x)
    )
    resident.frozen_model(tiny_qwen, "cpu", "float32")
    assert alive == [None]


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


def test_generators_share_what_the_frozen_blocks_gave_unless_they_freeze_others(tmp_path):
    folder = build_tiny_model("llama", tmp_path)
    config = AutoConfig.from_pretrained(folder, num_hidden_layers=4)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    first, passes, found = menu_generator(folder), [], []
    workflow = first.ids_of(first.grammar.sample(Random(0)))
    for number, depth in enumerate((0.5, 0.5, 0.25)):
        generator = Generator(replace(first.settings, lora_depth=depth), first.operators)
        generator.model.frozen.blocks[0].mlp.register_forward_hook(lambda *_, number=number: passes.append(number))
        found.append(generator.log_probs([10, 11, 12], [workflow]).item())
    assert passes == [0, 2] and found == pytest.approx([found[0]] * 3)


def test_the_frozen_blocks_can_remember_a_whole_default_run(tiny_llama):
    menu = pack([written for written in choice_points(menu_generator(tiny_llama).mask) if written])
    assert (96 + 72 + 312) * (300 + len(menu.tokens)) < frozen.MOST_PREFIXES


def largest_pass(generator):
    """The peak bytes of a pass over a long prompt and every workflow of the menu, and its workflows' tokens."""
    workflows = generator.mask.sequences
    with TensorMemory() as measured:
        generator.log_probs(list(range(10, 10 + memory.LARGEST_PASS[0])), workflows).sum().backward()
    return measured.peak, len(pack(workflows).tokens)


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


def test_a_loop_checkpoints_when_memory_is_short_and_the_librarys_training_does_not_end_that(tiny_llama, monkeypatch):
    generator = menu_generator(tiny_llama)
    for free, expected in ((1e12, False), (1e8, True)):
        monkeypatch.setattr(checkpointing, "free_bytes", lambda device, free=free: free)
        with training_mode(generator.model):
            teach(generator)
            assert generator.network.training and generator.network.is_activation_checkpointing == expected


def test_a_gpu_checkpoints_however_much_is_free(monkeypatch):
    monkeypatch.setattr(checkpointing, "free_bytes", lambda device: 1e12)
    network = SimpleNamespace(device=torch.device("cuda"), dtype=torch.bfloat16)
    model = SimpleNamespace(network=network, config=AutoConfig.for_model("smollm3", **SMOLLM3))
    assert checkpointing.needs_checkpointing(model, [(10, 10)], depth=0.5)


def test_the_estimate_of_the_largest_pass_matches_measured_tensors_at_a_sixteenth_of_the_width(tmp_path):
    folder = build_tiny_model("llama", tmp_path)
    sizes = dict(hidden_size=128, intermediate_size=688, num_hidden_layers=6, num_attention_heads=1, head_dim=128)
    config = AutoConfig.from_pretrained(folder, num_key_value_heads=1, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    generator, peaks = menu_generator(folder, dtype="float32"), {}
    generator.model = replace(generator.model, frozen=None)  # as on a GPU
    for on in (False, True):
        with training_mode(generator.model, checkpointing=on):
            peaks[on], scored = largest_pass(generator)
        estimate = memory.activation_bytes(config, memory.LARGEST_PASS[0] + scored, scored, 4, 0.5, on)
        assert estimate == pytest.approx(peaks[on], rel=0.15)
    assert peaks[True] < peaks[False] and scored <= memory.LARGEST_PASS[1]


@pytest.mark.parametrize("capability", [(8, 6), (7, 5)], ids=["bfloat16", "float32"])
def test_by_the_estimate_the_largest_pass_fits_8_gb_only_with_checkpointing(monkeypatch, capability):
    pretend(monkeypatch, capability)
    config, (prompt, scored) = AutoConfig.for_model("smollm3", **SMOLLM3), memory.LARGEST_PASS
    monkeypatch.setattr(memory, "read_config", lambda name: config)
    settings, itemsize = Settings.create(profile="gpu", lora_depth=0.5), hardware.for_training().dtype.itemsize
    held = sum(memory.held_bytes(settings).values())
    plain, thrifty = (memory.activation_bytes(config, prompt + scored, scored, itemsize, 0.5, on) for on in (0, 1))
    assert held + thrifty < 6.5e9 and held + plain > 8e9


def test_the_estimate_plans_for_a_usual_reply_and_leaves_out_an_executor_that_does_not_run(tiny_llama, tiny_qwen):
    settings = Settings(generator=tiny_llama, executor=tiny_qwen, reply_tokens=1024)
    assert memory.rows_at_once(settings, 2e9) == memory.rows_at_once(replace(settings, reply_tokens=256), 2e9)
    assert memory.held_bytes(settings).keys() - memory.held_bytes(settings, False).keys() == {"executor weights"}


def test_on_an_older_card_the_shared_executor_computes_in_float16_and_the_generator_in_float32(tiny_qwen, monkeypatch):
    monkeypatch.setattr(hardware, "best_dtype", lambda device: torch.float16)  # as on a T4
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


def test_one_4_bit_model_serves_both_roles_and_training_leaves_the_executor_alone(tiny_llama, loads):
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


@pytest.mark.parametrize(("system", "fractions", "free"), [("Windows", [0.825], 5.6e9), ("Linux", [], 6e9)])
def test_on_windows_the_process_is_capped_below_what_the_card_has_free(monkeypatch, system, fractions, free):
    capped = []
    monkeypatch.setattr(hardware.platform, "system", lambda: system)
    pretended = dict(mem_get_info=(6e9, 8e9), memory_reserved=1e9, memory_allocated=1e9, empty_cache=None)
    for name, value in pretended.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", capped.append)
    hardware.make_room("cuda")
    assert capped == pytest.approx(fractions) and hardware.free_bytes(torch.device("cuda")) == pytest.approx(free)
