"""Training within the memory that there is.

With activation checkpointing, a pass keeps only each block's input, and computes the rest again for the gradient.
The result is the same. It takes about a third more time, and a fraction of the memory.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ..errors import ScoreFlowError
from .adapters import get_weights, set_weights
from .hardware import free_bytes, is_out_of_memory
from .loading import ChatModel
from .memory import activation_bytes

T = TypeVar("T")


@contextmanager
def training_mode(model: ChatModel, checkpointing: bool | None = None, tokens: int = 1500) -> Iterator[None]:
    """Put a training loop inside `with training_mode(generator.model):`. Afterwards the model is as it was.

    Unless told, it checkpoints on any GPU, and on a CPU that is short of memory for the course's largest pass.
    """
    network = model.network
    was_training, was_checkpointing = network.training, network.is_activation_checkpointing
    if checkpointing is None:
        checkpointing = needs_checkpointing(model, [(tokens, 0)], depth=1.0)
    try:
        network.train()
        set_checkpointing(network, checkpointing)
        yield
    finally:
        set_checkpointing(network, was_checkpointing)
        network.train(was_training)


def needs_checkpointing(model: ChatModel, passes: list[tuple[int, int]], depth: float) -> bool:
    """A GPU always does: its memory is small, and a desktop or a browser may take some of it at any time."""
    network = model.network
    needed = max(activation_bytes(model.config, p + w, w, network.dtype.itemsize, depth) for p, w in passes)
    return network.device.type != "cpu" or needed > 0.7 * free_bytes(network.device)


def set_checkpointing(network: Any, on: bool) -> None:
    if on:
        network.activation_checkpointing_enable({"use_reentrant": False})
    else:
        network.activation_checkpointing_disable()
    # transformers adds a hook that asks for the embeddings' gradient, and never takes it off a peft model. Only the
    # reentrant kind of checkpointing needs it, and it makes the blocks below the adapter keep their activations too.
    network.disable_input_require_grads()


def within_memory(model: ChatModel, passes: list[tuple[int, int]], depth: float, work: Callable[[], T]) -> T:
    """Run `work` in training mode. If memory runs out without checkpointing, start over with it.

    `passes` holds the prompt tokens and the workflow tokens of each of its passes.
    """
    before = get_weights(model.network)
    for checkpointing in [True] if needs_checkpointing(model, passes, depth) else [False, True]:
        try:
            with training_mode(model, checkpointing):
                return work()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            set_weights(model.network, before)
        finally:
            model.network.zero_grad()
    raise ScoreFlowError("Out of memory in training. Lower k, set sampled_pairs, or choose a smaller generator.")
