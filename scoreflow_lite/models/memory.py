"""How much memory a run needs, worked out from the models' configurations without loading their weights."""

import re
from typing import Any

import torch
import transformers

from ..errors import ScoreFlowError
from ..settings import Settings
from .hardware import detect, for_training
from .loading import cannot_load

NF4_BYTES = 0.5 + 4 / 64  # four bits a weight, and one float32 scale for each block of 64
PROMPT_TOKENS = 512  # a long starter task or a GSM8K one; HotpotQA needs about four times as many
USUAL_REPLY = 256  # a batch is planned for replies this long; the few that go on move to a later one
LARGEST_PASS = (900, 600)  # of the course: the tokens of a long prompt, and of two dozen workflows as one tree
READ_TOKENS = 6144  # the most that the jobs which join a batch together may hold
MOST_UNPACKED = 5e8  # weights of a model whose 4 bits may be unpacked for speed
RUNTIME_BYTES = 0.8e9  # an allowance for the CUDA context and the allocator's slack


def skeleton(config: Any) -> Any:
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config)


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


def weight_bytes(config: Any, itemsize: int, nf4: bool) -> int:
    network = skeleton(config)
    quantized = sum(layer.weight.numel() for layer in linear_layers(network).values()) if nf4 else 0
    return int((network.num_parameters() - quantized) * itemsize + quantized * NF4_BYTES)


def adapter_bytes(config: Any, settings: Settings) -> int:
    """The adapter, its gradient and Adam's two moments, all in float32."""
    adapted = adapted_layers(skeleton(config), settings).values()
    return 4 * 4 * settings.lora_rank * sum(layer.in_features + layer.out_features for layer in adapted)


def activation_bytes(
    config: Any, tokens: int, scored: int, itemsize: int, depth: float, checkpointing: bool = False
) -> int:
    """The peak of a pass over `tokens`, of which `scored` get logits. Blocks below the adapter keep nothing."""
    width, inner = config.hidden_size, getattr(config, "intermediate_size", 4 * config.hidden_size)
    norms, attention, mlp = 2 * 4 * width, (4 * width + tokens) * itemsize, 3 * inner * itemsize
    adapter_inputs = 4 * ((2 if itemsize == 4 else 6) * width + inner)  # each cast to float32 makes a copy
    layer = tokens * (norms + attention + mlp + adapter_inputs)
    logits = 3 * 4 * scored * config.vocab_size  # the log-softmax, and the gradients after and before it
    if checkpointing:  # only each layer's input is kept, and a layer is recomputed once the logits are gone
        return int(top_blocks(config, depth) * tokens * width * itemsize + max(layer, logits))
    return int(top_blocks(config, depth) * layer + logits)


def cache_bytes_per_token(config: Any, itemsize: int) -> int:
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(2 * config.num_hidden_layers * heads * size * itemsize)


def row_bytes(config: Any, itemsize: int, length: int) -> int:
    """A decoding row: its keys and values, one layer's copy of them for every head, and four copies of its logits."""
    for_every_head = 2 * config.hidden_size * itemsize
    return int(length * (cache_bytes_per_token(config, itemsize) + for_every_head) + 4 * 4 * config.vocab_size)


def decoding_rows(config: Any, itemsize: int, length: int, free: float) -> int:
    """How many rows fit in `free` bytes, beside the prompts that are being read and a tenth in reserve."""
    reading = max(READ_TOKENS, length) * cache_bytes_per_token(config, itemsize)
    return max(0, int((0.9 * free - reading) // row_bytes(config, itemsize, length)))


def shares_weights(settings: Settings) -> bool:
    """Whether one 4-bit model serves as the executor, and under the generator's adapter."""
    same = settings.executor == settings.generator and settings.quantize and settings.quantize_executor
    return same and not settings.base_url


def has_short_menu(settings: Settings) -> bool:
    """Whether the same few workflows come up again and again on a CPU, so that it pays to spend memory on speed."""
    few = settings.blocks == "checks" and settings.grammar and not settings.free_text
    return few and for_training(settings.device, settings.dtype).device == "cpu"


def is_unpacked(settings: Settings) -> bool:
    """Whether the generator's weights, once rounded to 4 bits, are held at full width."""
    if not (settings.quantize and has_short_menu(settings)) or shares_weights(settings):
        return False
    return bool(skeleton(read_config(settings.generator)).num_parameters() < MOST_UNPACKED)


def held_bytes(settings: Settings, executor_runs: bool = True) -> dict[str, int]:
    """What stays in memory throughout."""
    frozen = detect(settings.device, settings.dtype).dtype
    trained = for_training(settings.device, settings.dtype).dtype
    generator = read_config(settings.generator)
    held = {
        "generator weights": weight_bytes(generator, trained.itemsize, settings.quantize and not is_unpacked(settings)),
        "adapter and optimizer": adapter_bytes(generator, settings),
    }
    if shares_weights(settings):
        if frozen != trained:  # only the 4-bit weights can serve both
            held["executor weights"] = weight_bytes(generator, frozen.itemsize, True) - weight_bytes(generator, 0, True)
    elif executor_runs and not settings.base_url:
        executor = read_config(settings.executor)
        held["executor weights"] = weight_bytes(executor, frozen.itemsize, settings.quantize_executor)
    is_executor = settings.optimizer == settings.executor and not settings.base_url
    if settings.optimizer and not (settings.optimizer_base_url or is_executor):
        optimizer = read_config(settings.optimizer)
        held["weights of the searches' optimizer"] = weight_bytes(
            optimizer, frozen.itemsize, settings.quantize_executor
        )
    return held | {"runtime allowance": int(RUNTIME_BYTES)}


def decoders(settings: Settings, executor_runs: bool = True) -> list[tuple[Any, int, int]]:
    """The configuration, the bytes a number and the length of a row: of the generator, then of a local executor."""
    trained = for_training(settings.device, settings.dtype).dtype.itemsize
    found = [(read_config(settings.generator), trained, PROMPT_TOKENS + settings.workflow_tokens)]
    if executor_runs and not settings.base_url:
        frozen = detect(settings.device, settings.dtype).dtype.itemsize
        found.append((read_config(settings.executor), frozen, PROMPT_TOKENS + min(settings.reply_tokens, USUAL_REPLY)))
    return found


def estimate(settings: Settings, executor_runs: bool = True) -> list[dict[str, Any]]:
    """Gigabytes by part. The last row is the least that the run needs; with more, it uses larger batches."""
    held, writers = held_bytes(settings, executor_runs), decoders(settings, executor_runs)
    generator, trained, _ = writers[0]
    workflows = 2 if settings.sampled_pairs else settings.k * (settings.iterations if settings.keep_history else 1)
    scored = workflows * settings.workflow_tokens // 4  # a workflow is far shorter than the limit, and shares its start
    prompt, scored = LARGEST_PASS[0], max(scored, LARGEST_PASS[1])
    row = max(row_bytes(*each) for each in writers)
    plain, thrifty = (
        activation_bytes(generator, prompt + scored, scored, trained, settings.lora_depth, on) for on in (False, True)
    )
    parts = held | {
        "training pass": plain,
        "training pass, with checkpointing": thrifty,
        "decoding, each row": row,
        "least total": sum(held.values()) + max(thrifty, 4 * row),  # a long reply's row, and a copy while it is read
    }
    return [{"part": part, "GB": size / 1e9} for part, size in parts.items()]


def rows_at_once(settings: Settings, memory: float) -> int:
    """How many of the executor's replies a device with this many bytes decodes together."""
    return decoding_rows(*decoders(settings)[-1], memory - sum(held_bytes(settings).values()))


def read_config(name: str) -> Any:
    try:
        return transformers.AutoConfig.from_pretrained(name).get_text_config()
    except (OSError, ValueError) as error:
        raise cannot_load(name, error) from error
