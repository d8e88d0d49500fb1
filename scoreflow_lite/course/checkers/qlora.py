"""Checkers for the lesson on QLoRA: loading a model, the reference pass, and the training loop. They use toy models."""

import copy
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import peft
import torch
import transformers
from torch import Tensor, tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ...loss import score_dpo_loss
from ...models.adapters import Weights, get_weights, in_top_blocks, linear_layers, set_weights
from ...models.hardware import Hardware
from ...models.loading import load_network
from ...settings import Settings
from ...train import Term, descend, shuffled
from .expecting import Answer, call, expect_form, same
from .loss import expect_function
from .scores import Entry

Log = list[tuple[int, float]]  # for each update, the entry's place in the data set, and its term of the loss
ENTRIES = [
    {"task_id": 0, "scores": [1.0, 0.0, 0.5], "pairs": [(0, 1), (0, 2), (2, 1)], "weights": [0.4, 0.05, 0.05]},
    {"task_id": 1, "scores": [0.25, 0.75, 0.25], "pairs": [(1, 0), (1, 2)], "weights": [0.1, 0.2]},
    {"task_id": 2, "scores": [0.5, 0.5, 1.0], "pairs": [(2, 0), (2, 1)], "weights": [0.1, 0.05]},
    {"task_id": 3, "scores": [0.0, 0.25, 0.0], "pairs": [(1, 0), (1, 2)], "weights": [0.03, 0.02]},
]


def library_lora_forward(x: Tensor, frozen: Answer, A: Tensor, B: Tensor, lora_alpha: float) -> Tensor:
    return frozen(x) + lora_alpha / len(A) * (x @ A.T) @ B.T


def check_lora_forward(answer: Answer) -> None:
    def pefts(layer: Any, x: Tensor, A: Tensor, B: Tensor) -> Tensor:
        return torch.func.functional_call(layer, {"lora_A.default.weight": A, "lora_B.default.weight": B}, x)

    for rank, hint in ((2, "Add B A x to frozen(x), for each row of x."), (4, "Scale B A x by lora_alpha / rank.")):
        layer = toy_policy(rank)[0].get_base_model()[0]
        xAB = [torch.arange(rows * columns).reshape(rows, -1).cos() for rows, columns in ((2, 5), (rank, 5), (3, rank))]
        expect_function(lambda x, A, B, W=layer.base_layer: answer(x, W, A, B, 2), partial(pefts, layer), xAB, 3, hint)


def library_load_qlora(name: str, rank: int, lora_alpha: int, top_blocks: int, device: str, dtype: torch.dtype) -> Any:
    network = load_network(name, Hardware(device, dtype), quantize=True)
    config = network.config.get_text_config()
    layers = [
        each for each in linear_layers(network) if in_top_blocks(each, config, top_blocks / config.num_hidden_layers)
    ]
    return peft.get_peft_model(network, peft.LoraConfig(r=rank, lora_alpha=lora_alpha, target_modules=layers))


def check_load_qlora(answer: Answer) -> None:
    sizes = dict(vocab_size=32, hidden_size=64, intermediate_size=64, num_attention_heads=2, num_hidden_layers=5)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        toy = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
        toy.save_pretrained(folder)
        network = call(answer, (folder, 4, 12, 2, "cpu", torch.bfloat16), "It was given a folder with a small Llama.")
    assert isinstance(network, peft.PeftModel), "Return what get_peft_model returns."

    blocks = network.get_base_model().model.layers
    frozen = blocks[0].self_attn.q_proj
    frozen = getattr(frozen, "base_layer", frozen)
    assert hasattr(frozen.weight, "quant_type"), "The weights are not in 4 bits. Pass quantization_config."
    assert frozen.weight.quant_type == "nf4", 'The levels are not NF4\'s. Set bnb_4bit_quant_type to "nf4".'
    assert frozen.compute_dtype == torch.bfloat16, "The layers should compute in dtype. Set bnb_4bit_compute_dtype."
    assert network.get_input_embeddings().weight.dtype == torch.bfloat16, "Pass dtype to from_pretrained too."

    counts = [sum(hasattr(module, "lora_A") for module in block.modules()) for block in blocks]
    assert counts == [0, 0, 0, 7, 7], (
        "Adapt all seven linear layers of each of the last top_blocks blocks.\n"
        f"For 2 of 5 blocks, the adapted layers should number [0, 0, 0, 7, 7], and they number {counts}."
    )
    config = network.peft_config["default"]
    assert (config.r, config.lora_alpha) == (4, 12), "Hand rank and lora_alpha to LoraConfig, as r and lora_alpha."
    assert not config.lora_dropout, "Leave out dropout. With it, the policy would never equal the reference."
    trained = [name for name, weight in network.named_parameters() if weight.requires_grad]
    assert len(trained) == 2 * 14 and all("lora_" in name for name in trained), "Train those A and B, and nothing else."


def toy_policy(rank: int = 2) -> tuple[Any, Answer]:
    """An adapted layer that gives each of four tasks a policy over three workflows, and its `log_probs(entry)`."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        config = peft.LoraConfig(r=rank, lora_alpha=2, target_modules=["0"], init_lora_weights=False)
        network, tasks = peft.get_peft_model(torch.nn.Sequential(torch.nn.Linear(5, 3)), config), torch.randn(4, 5)
    return network, lambda entry: network(tasks[entry["task_id"]]).log_softmax(-1)


def library_imitate(weights: list[Tensor], entries: Sequence[Entry], log_probs: Answer, learning_rate: float) -> Any:
    optimizer, losses = torch.optim.AdamW(weights, lr=learning_rate, weight_decay=0), []
    for entry in entries:
        loss = -log_probs(entry).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@torch.enable_grad()
def check_imitate(answer: Answer) -> None:
    def run(loop: Answer) -> tuple[Any, Weights]:
        network, log_probs = toy_policy()
        return loop([x for x in network.parameters() if x.requires_grad], ENTRIES, log_probs, 0.1), get_weights(network)

    (got, weights), (wanted, wanted_weights) = run(answer), run(library_imitate)
    assert isinstance(got, list) and same(got[:1], wanted[:1]), (
        f"Return each update's loss: minus the mean log-probability. The list should open with {wanted[0]:.4f}."
    )
    expect_form(got, wanted)
    assert same(got, wanted) and same(weights, wanted_weights), (
        "The first loss is right, but the updates are not. Make one AdamW with the learning_rate and weight_decay=0. "
        "For each entry, zero the gradient, go backward, and step."
    )


@torch.no_grad()
def library_reference_pass(
    network: Any, reference: Weights, dataset: Sequence[Entry], log_probs: Answer
) -> list[Tensor]:
    """`train.fixed_logp`, inside `Generator.using`."""
    current = get_weights(network)
    set_weights(network, reference)
    try:
        return [log_probs(entry) for entry in dataset]
    finally:
        set_weights(network, current)


@torch.enable_grad()
def check_reference_pass(answer: Answer) -> None:
    network, log_probs = toy_policy()
    current = get_weights(network)
    reference = {name: 0.5 - weight for name, weight in current.items()}
    wanted = library_reference_pass(network, reference, ENTRIES, log_probs)

    got = answer(network, copy.deepcopy(reference), copy.deepcopy(ENTRIES), log_probs)
    assert same(got, wanted), (
        "Return a list with log_probs(entry) for each entry, computed while the network holds the reference's adapter. "
        "That is not the same as having no adapter."
    )
    expect_form(got, wanted)
    assert not any(each.requires_grad for each in got), "These must carry no gradient. Use torch.no_grad()."
    assert same(get_weights(network), current), (
        "Afterwards the network must hold its own adapter again. get_peft_model_state_dict gives the live tensors, "
        "which the reference then overwrites, so clone them first."
    )


def library_train_adapter(
    network: Any,
    dataset: Sequence[Entry],
    references: Sequence[Tensor],
    log_probs: Answer,
    pair_loss: Answer,
    settings: Settings,
    order: Sequence[int] = (),
) -> Log:
    """The library's own training loop, on the lessons' data set."""

    def term_of(place: int, logp: Tensor) -> Tensor:
        entry = dataset[place]
        rewards, scores = settings.beta * (logp - references[place]), tensor(entry["scores"])
        won, lost = tensor(entry["pairs"]).T
        return tensor(entry["weights"]) @ pair_loss(rewards[won], rewards[lost], scores[won], scores[lost])

    order = order or shuffled(range(len(dataset)), settings)
    terms = [Term(cast(Any, dataset[place]), partial(term_of, place)) for place in order]
    updates = descend(network, terms, log_probs, replace(settings, batch_size=1))
    return [(place, term_of(place, update.logp).item()) for place, update in zip(order, updates)]


@torch.enable_grad()
def check_train_adapter(answer: Answer) -> None:
    """Any shuffle is right, so the library's loop is run in the answer's own order."""

    def another_loss(r_w: Tensor, r_l: Tensor, s_w: Tensor, s_l: Tensor) -> Tensor:
        return (s_w - s_l - r_w + r_l) ** 2

    def run(loop: Answer, pair_loss: Answer, dataset: list[Entry] = ENTRIES) -> tuple[Any, Weights, list[Any]]:
        """The log, the trained adapter, and each step's optimizer with its options at that time."""
        network, log_probs = toy_policy()
        references = [tensor([-1.0, -2.0, -0.7]).roll(place) for place in range(len(dataset))]
        settings, steps = Settings(profile="cpu", epochs=5, learning_rate=0.05, beta=0.7), []
        with register_optimizer_step_pre_hook(lambda by, *_: steps.append({"by": by, **by.param_groups[0]})):
            log = loop(network, copy.deepcopy(dataset), references, log_probs, pair_loss, settings)
        return log, get_weights(network), steps

    for pair_loss, hint in (
        (score_dpo_loss, "A term is the sum of each pair's weight times its loss, from rewards that include beta."),
        (another_loss, "Use the pair_loss that you are given."),
    ):
        log, weights, steps = run(answer, pair_loss)
        wanted, wanted_weights, wanted_steps = run(partial(library_train_adapter, order=order_in(log)), pair_loss)
        assert same(log[0], wanted[0]), (
            f"{hint} Log the term itself, before it is scaled.\nThe log should open with {wanted[0]}, not {log[0]}."
        )
        expect_form(log, wanted)
        assert len(steps) == len(log), f"Call optimizer.step() once for each update, and not {len(steps)} times."
        assert len({step["by"] for step in steps}) == 1, "Make one optimizer for all epochs: it remembers gradients."
        assert not steps[0]["weight_decay"], "AdamW decays the weights unless you pass weight_decay=0."
        rates, wanted_rates = ([round(step["lr"], 6) for step in each] for each in (steps, wanted_steps))
        assert rates == wanted_rates, f"The updates should have the learning rates\n{wanted_rates}, and had\n{rates}."
        assert same(log, wanted) and same(weights, wanted_weights), (
            "The optimizer is right, but its gradients are not. Zero them for each update, and go backward on the term "
            "before you step. Do not clip them, and do not divide by the entry's own weight."
        )
    nothing = call(run, (answer, score_dpo_loss, []), "If all workflows tie, the data set is empty.")[0]
    assert same(nothing, []), "An empty data set gives an empty log."


def order_in(log: Any) -> list[int]:
    n = len(ENTRIES)
    is_log = isinstance(log, list) and all(isinstance(row, tuple | list) and len(row) == 2 for row in log)
    assert is_log and len(log) == 5 * n, f"Return a (place, term) for each update: {5 * n} for {n} entries in 5 epochs."
    order = [place for place, _ in log]
    epochs = {tuple(order[start : start + n]) for start in range(0, len(order), n)}
    assert all(sorted(epoch) == list(range(n)) for epoch in epochs), "An epoch takes each entry exactly once."
    assert len(epochs) > 1, "Shuffle the entries anew for each epoch."
    return order
