"""Loading a chat model, with its weights as they are or in 4-bit NF4."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jinja2
import torch
import transformers

from ..errors import ScoreFlowError
from ..progress import say
from .adapter_file import PROMPT_DATE
from .batch import ATTENTION
from .hardware import Hardware, is_out_of_memory, make_room

TODAY = re.compile(r"""strftime_now\((['"])(.*?)\1\)""")
MARK = "@@@"


@dataclass(frozen=True)
class ChatModel:
    """A network and its tokenizer."""

    network: Any
    tokenizer: Any
    memo: dict[Any, list[torch.Tensor]] | None = field(default=None, repr=False)  # the frozen blocks' output, by pass

    def __post_init__(self) -> None:
        if self.network and self.config._attn_implementation == "sdpa" and self.network.is_backend_compatible():
            self.config._attn_implementation = ATTENTION  # for every caller but our decoder, it is still sdpa

    def encode(self, messages: Sequence[tuple[str, str]], prefill: str = "") -> list[int]:
        """The ids of a conversation, up to where the model's reply goes on from `prefill`."""
        return self.tokenize(self.render(self.turns(messages)) + prefill)

    def turns(self, messages: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
        """For a template that has no system turn, its text opens the first user turn."""
        if len(messages) > 1 and messages[0][0] == "system" and not self.takes_system:
            messages = [("user", f"{messages[0][1]}\n\n{messages[1][1]}"), *messages[2:]]
        return [{"role": role, "content": text} for role, text in messages]

    def render(self, turns: list[dict[str, str]], ready_to_reply: bool = True) -> str:
        template = TODAY.sub(lambda call: repr(PROMPT_DATE.strftime(call[2])), self.tokenizer.get_chat_template())
        options = {"tokenize": False, "add_generation_prompt": ready_to_reply, "enable_thinking": False}
        return str(self.tokenizer.apply_chat_template(turns, chat_template=template, **options))

    @cached_property
    def takes_system(self) -> bool:
        try:
            return MARK in self.render([{"role": "system", "content": MARK}, {"role": "user", "content": "Hello"}])
        except jinja2.TemplateError:
            return False

    @cached_property
    def end_of_turn(self) -> int:
        """The token with which the template closes a reply. In Gemma and Phi it is not the tokenizer's `eos_token`."""
        text = self.render(self.turns([("user", "Hello"), ("assistant", MARK)]), ready_to_reply=False)
        special = {token for token, added in self.tokenizer.added_tokens_decoder.items() if not added.content.isspace()}
        closing = [token for token in self.tokenize(text.rpartition(MARK)[2]) if token in special]
        return int(closing[0] if closing else self.tokenizer.eos_token_id)

    def tokenize(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def text(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=True))

    @cached_property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @cached_property
    def context(self) -> int:
        return int(getattr(self.config, "max_position_embeddings", 2**20))

    @cached_property
    def end_ids(self) -> set[int]:
        listed = self.network.generation_config.eos_token_id or []
        return {self.end_of_turn, self.tokenizer.eos_token_id, *([listed] if isinstance(listed, int) else listed)}

    @cached_property
    def block_weights(self) -> int:
        """Roughly how many weights the blocks have, however they are held."""
        return int(12 * self.config.num_hidden_layers * self.config.hidden_size**2)

    def packs_up_to(self, length: int) -> bool:
        """Whether one attention mask describes every layer. A sliding window hides nothing of a shorter sequence."""
        window = getattr(self.config, "sliding_window", None)
        kinds = set(getattr(self.config, "layer_types", None) or ["sliding_attention" if window else "full_attention"])
        if window and length <= window:
            kinds.discard("sliding_attention")
        return kinds <= {"full_attention"} and self.config._attn_implementation == ATTENTION

    @cached_property
    def grammar_tokenizer(self) -> Any:
        import llguidance.hf

        return llguidance.hf.from_tokenizer(self.tokenizer, n_vocab=self.config.vocab_size, eos_token=self.end_of_turn)


def load_model(name: str, hardware: Hardware, quantize: bool = False) -> ChatModel:
    """A model from the Hugging Face hub or a folder."""
    transformers.logging.set_verbosity_error()
    tokenizer = from_pretrained(transformers.AutoTokenizer, name)
    if "Hello" not in tokenizer.decode(tokenizer.encode("Hello")):  # without its file, transformers makes an empty one
        raise ScoreFlowError(f"The tokenizer of '{name}' has no vocabulary. Copy or download its tokenizer.json again.")
    if not tokenizer.chat_template:
        raise ScoreFlowError(f"'{name}' has no chat template. Choose an instruction-tuned model.")
    model = ChatModel(load_network(name, hardware, quantize), tokenizer)
    if tokenizer.vocab_size > model.config.vocab_size:
        raise ScoreFlowError(f"The tokenizer in '{name}' is another model's: it has more tokens than the weights.")
    return model


def load_network(name: str, hardware: Hardware, quantize: bool) -> Any:
    """The frozen weights. Where NF4 does not work, it says so and loads plain ones."""
    make_room(hardware.device)
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"dtype": hardware.dtype, "device_map": {"": hardware.device}}
    if quantize and (problem := nf4_problem(hardware)):
        say(f"4-bit weights do not work here ({problem}). Using plain LoRA, which needs more memory.")
    elif quantize:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=hardware.dtype
        )
    network, report = from_pretrained(transformers.AutoModelForCausalLM, name, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise ScoreFlowError(
            f"'{name}' lacks {len(missing)} of its weights, such as {missing[0]}, which would be left random. "
            "If you trained it, merge its adapter and save the model itself, not a wrapped or compiled one."
        )
    return never_repacked(network).requires_grad_(False)


def never_repacked(network: Any) -> Any:
    """bitsandbytes repacks 4-bit weights at the first CPU forward pass in eval mode. Later gradients are then wrong."""
    for module in network.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return network


def from_pretrained(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, **options)
    except Exception as error:  # each file has its own parser, and each parser its own errors
        if is_out_of_memory(error):
            raise
        raise ScoreFlowError(
            f"Cannot load the model '{name}': {first_line(error)} Check the name and the connection, and that its "
            "files are whole and belong together. A model on a server needs base_url."
        ) from error


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def nf4_problem(hardware: Hardware) -> str | None:
    """Why a real 4-bit forward and backward pass fails on this machine, or None."""
    try:
        from bitsandbytes.nn import Linear4bit

        layer = Linear4bit(64, 64, bias=False, compute_dtype=hardware.dtype, quant_type="nf4").to(hardware.device)
        with torch.enable_grad():
            layer(torch.ones(2, 64, dtype=hardware.dtype, device=hardware.device, requires_grad=True)).sum().backward()
    except Exception as error:  # a missing or mismatched native library can raise anything
        return None if is_out_of_memory(error) else first_line(error)
    return None
