"""A LoRA adapter: putting one on a model, and keeping it in a file."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch

from ..errors import ScoreFlowError
from ..settings import Settings
from ..storage import write_bytes
from .adapter_file import ADAPTER_FORMAT, Language, read_header
from .hardware import IN_USE, explaining_memory, for_training
from .loading import ChatModel
from .resident import frozen_model, release_models, resident, twin

SMALL = 4e8  # weights in the blocks of a model on which a CPU spends memory for speed
Weights = dict[str, torch.Tensor]


def adapted_model(settings: Settings) -> ChatModel:
    """A twin of the generator's frozen model, with a fresh adapter. The model itself is loaded only once."""
    hardware = for_training(settings.device, settings.dtype)
    with IN_USE, explaining_memory(hardware.device, "choose a smaller generator"):
        release_models(but=(settings.generator, settings.executor))  # so that training has the room
        is_executor = settings.executor == settings.generator and not settings.base_url
        if is_executor and settings.quantize and settings.quantize_executor:  # one 4-bit model serves both
            base = frozen_model(settings.executor, settings.device, settings.dtype, quantize=True)
        else:
            base = resident(settings.generator, hardware, "nf4" if settings.quantize else "plain")
        network = twin(base, hardware.dtype)
        torch.manual_seed(settings.seed)
        layers, rank, scale = adapted_layers(network, settings), settings.lora_rank, settings.lora_alpha
        config = peft.LoraConfig(r=rank, lora_alpha=scale, target_modules=layers, task_type="CAUSAL_LM")
        return as_generator(peft.get_peft_model(network, config), base.tokenizer)


def as_generator(network: Any, tokenizer: Any) -> ChatModel:
    """Make a network with an adapter ready to sample and train. It must be the caller's own, since this changes it.

    A small one on a CPU gets two shortcuts. Its weights, once rounded to 4 bits, are unpacked now and not in every
    pass. And the blocks below the adapter never train, so a pass that comes again, as in each epoch, skips them.
    """
    model = ChatModel(network.eval(), tokenizer)
    if network.device.type != "cpu" or not model.packs_up_to(1) or model.block_weights > SMALL:
        return model
    if hasattr(network, "hf_quantizer"):
        network.dequantize(dtype=network.dtype)
        for name, weight in network.named_parameters():
            weight.requires_grad_("lora_" in name)
    blocks = getattr(network.get_decoder(), "layers", [])
    frozen = list(takewhile(lambda block: not any("lora_" in name for name, _ in block.named_parameters()), blocks))
    for block in frozen:
        block.forward = partial(frozen_block, block.forward, block is frozen[-1])
    return ChatModel(network, tokenizer, memo={})


def frozen_block(
    forward: Callable[..., torch.Tensor], is_last: bool, *inputs: Any, remembered: Any = None, **options: Any
) -> torch.Tensor:
    """`remembered` is a list that comes with the pass: it holds what the last frozen block gave, or else gets it."""
    if remembered:
        return torch.clone(remembered[0])
    states = forward(*inputs, **options)
    if is_last and remembered is not None:
        remembered.append(states.detach())
    return states


def linear_layers(network: Any) -> dict[str, torch.nn.Linear]:
    """The layers that are quantized and can take an adapter: every linear one but the output head."""
    head = network.get_output_embeddings()
    return {name: m for name, m in network.named_modules() if isinstance(m, torch.nn.Linear) and m is not head}


def in_top_blocks(name: str, config: Any, share: float) -> bool:
    """Whether the module or parameter of this name lies in that share of the blocks, counted from the output."""
    block = re.search(r"\.(\d+)\.", name)
    blocks = config.num_hidden_layers
    return block is not None and int(block[1]) >= blocks - max(1, round(blocks * share))


def adapted_layers(network: Any, settings: Settings) -> list[str]:
    layers, config = linear_layers(network), network.config.get_text_config()
    known = {name.split(".")[-1] for name in layers}
    wanted = known if settings.lora_targets == "all-linear" else set(settings.lora_targets.replace(" ", "").split(","))
    if not wanted <= known:
        raise ScoreFlowError(f"lora_targets must be all-linear, or some of {', '.join(sorted(known))}.")
    chosen = [name for name in layers if name.split(".")[-1] in wanted]
    return [name for name in chosen if in_top_blocks(name, config, settings.lora_depth)]


def get_weights(network: Any) -> Weights:
    adapter = peft.get_peft_model_state_dict(network, save_embedding_layers=False)  # or it asks the hub each time
    return {name: x.detach().cpu().clone() for name, x in adapter.items()}


def set_weights(network: Any, weights: Weights) -> None:
    peft.set_peft_model_state_dict(network, weights)


def save_adapter(path: Path, weights: Weights, generator: str, language: Language) -> None:
    metadata = {
        "format": "pt",
        "scoreflow_lite_format": str(ADAPTER_FORMAT),
        "generator": generator,
        "language": json.dumps(asdict(language)),
    }
    write_bytes(path, safetensors.torch.save(weights, metadata))


def open_adapter(path: Path, like: Weights | None = None) -> tuple[Weights, Language | None]:
    language, weights = read_header(path)[1], safetensors.torch.load_file(path)
    if like and {name: x.shape for name, x in weights.items()} != {name: x.shape for name, x in like.items()}:
        raise ScoreFlowError(f"{path} was made for another generator, lora_rank, lora_depth or lora_targets.")
    return weights, language
