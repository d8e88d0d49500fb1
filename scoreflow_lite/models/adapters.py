"""A LoRA adapter: putting one on a model, and keeping it in a file."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch

from ..errors import ScoreFlowError
from ..settings import Settings
from ..storage import encode, write_bytes
from .frozen import FrozenBlocks
from .hardware import for_training
from .loading import ChatModel
from .memory import has_short_menu, is_unpacked, shares_weights
from .resident import Layout, Recipe, frozen_model, release_models, resident, twin

ADAPTER_FORMAT = 2
Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Language:
    """The system prompt and the grammar's rules that an adapter was trained on. With others it means nothing."""

    system: str
    rules: Mapping[str, Sequence[str]]


def adapted_model(settings: Settings) -> ChatModel:
    """A twin of the generator's frozen model, with a fresh adapter. The model itself is loaded only once."""
    hardware = for_training(settings.device, settings.dtype)
    release_models(but=(settings.generator, settings.executor))  # so that training has the room
    if shares_weights(settings):
        base = frozen_model(settings.executor, settings.device, settings.dtype, quantize=True)
    else:
        layout: Layout = "unpacked" if is_unpacked(settings) else "as loaded"
        base = resident(Recipe(settings.generator, hardware, settings.quantize, layout))
    network = twin(base, hardware.dtype)
    frozen = frozen_blocks(base, network, settings)
    torch.manual_seed(settings.seed)
    adapted = peft.get_peft_model(network, lora_config(settings, adapted_layers(network, settings)))
    return ChatModel(adapted.eval(), base.tokenizer, frozen)


def linear_layers(network: Any) -> dict[str, torch.nn.Linear]:
    """The layers that are quantized and can take an adapter: every linear one but the output head."""
    head = network.get_output_embeddings()
    return {name: m for name, m in network.named_modules() if isinstance(m, torch.nn.Linear) and m is not head}


def in_top_blocks(name: str, config: Any, share: float) -> bool:
    """Whether the module or parameter of this name lies in that share of the blocks, counted from the output."""
    block = re.search(r"\.(\d+)\.", name)
    return block is not None and int(block[1]) >= config.num_hidden_layers - top_blocks(config, share)


def top_blocks(config: Any, share: float) -> int:
    return max(1, round(config.num_hidden_layers * share))


def adapted_layers(network: Any, settings: Settings) -> dict[str, torch.nn.Linear]:
    layers, config = linear_layers(network), network.config.get_text_config()
    known = {name.split(".")[-1] for name in layers}
    wanted = known if settings.lora_targets == "all-linear" else set(settings.lora_targets.replace(" ", "").split(","))
    if not wanted <= known:
        raise ScoreFlowError(f"lora_targets must be all-linear, or some of {', '.join(sorted(known))}.")
    return {
        name: layer
        for name, layer in layers.items()
        if name.split(".")[-1] in wanted and in_top_blocks(name, config, settings.lora_depth)
    }


def lora_config(settings: Settings, layers: Iterable[str]) -> Any:
    return peft.LoraConfig(
        r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules=list(layers), task_type="CAUSAL_LM"
    )


def frozen_blocks(base: ChatModel, network: Any, settings: Settings) -> FrozenBlocks | None:
    """The blocks of a twin of `base` that lie below the adapter. All twins share what those have computed."""
    below = base.config.num_hidden_layers - top_blocks(base.config, settings.lora_depth)
    blocks = getattr(network.get_decoder(), "layers", [])[:below]
    if not (has_short_menu(settings) and blocks):
        return None
    return FrozenBlocks(list(blocks), base.memo)


def get_weights(network: Any) -> Weights:
    return {name: x.detach().cpu().clone() for name, x in peft.get_peft_model_state_dict(network).items()}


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
    """The language is None for format 1, which does not hold it."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        weights: Weights = safetensors.torch.load_file(path)
        version = int(metadata.get("scoreflow_lite_format", 0))
        language = Language(**json.loads(metadata["language"])) if version == ADAPTER_FORMAT else None
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ScoreFlowError(f"Cannot read the adapter {path}: {error}") from error
    if not 1 <= version <= ADAPTER_FORMAT:
        raise ScoreFlowError(f"{path} has adapter format {version}; this release reads 1 to {ADAPTER_FORMAT}.")
    if like and {name: x.shape for name, x in weights.items()} != {name: x.shape for name, x in like.items()}:
        raise ScoreFlowError(f"{path} was made for another generator, lora_rank, lora_depth or lora_targets.")
    return weights, language


def read_adapter(path: Path, like: Weights | None = None) -> Weights:
    return open_adapter(path, like)[0]


def peft_files(path: Path, settings: Settings) -> dict[str, bytes]:
    """An adapter's file as the two that `PeftModel.from_pretrained` reads."""
    weights = read_adapter(path)
    layers = {name.removeprefix("base_model.model.").rpartition(".lora_")[0] for name in weights}
    config = lora_config(settings, layers).to_dict()
    config |= {"base_model_name_or_path": settings.generator, "target_modules": sorted(layers), "inference_mode": True}
    return {
        "adapter_config.json": encode(config),
        "adapter_model.safetensors": safetensors.torch.save(weights, {"format": "pt"}),
    }
