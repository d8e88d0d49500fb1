"""Training within the memory that there is.

With activation checkpointing, a pass keeps only each block's input, and computes the rest again for the gradient.
The result is the same. It takes about a third more time, and a fraction of the memory.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .hardware import explaining_memory
from .loading import ChatModel

LARGE_PASS = 5e7  # tokens x blocks x width; without checkpointing, such a pass holds a few gigabytes


@contextmanager
def training_mode(model: ChatModel, checkpointing: bool | None = None, tokens: int = 1500) -> Iterator[None]:
    """Put a training loop inside `with training_mode(generator.model):`. Afterwards the model is as it was.

    Unless told, it checkpoints on any GPU, and on a CPU if a pass over `tokens` is large for this model.
    """
    network, config = model.network, model.config
    was_training, was_checkpointing = network.training, network.is_activation_checkpointing
    if checkpointing is None:
        is_large = tokens * config.num_hidden_layers * config.hidden_size > LARGE_PASS
        checkpointing = is_large or network.device.type != "cpu"
    try:
        network.train()
        set_checkpointing(network, checkpointing)
        with explaining_memory(network.device.type, "lower k, set sampled_pairs, or choose a smaller generator"):
            yield
    except BaseException:
        network.zero_grad()  # or half an update would join the next training's first
        raise
    finally:
        set_checkpointing(network, was_checkpointing)
        network.train(was_training)


def set_checkpointing(network: Any, on: bool) -> None:
    if on:
        network.activation_checkpointing_enable({"use_reentrant": False})
    else:
        network.activation_checkpointing_disable()
    # transformers adds a hook that asks for the embeddings' gradient, and never takes it off a peft model. Only the
    # reentrant kind of checkpointing needs it, and it makes the blocks below the adapter keep their activations too.
    network.disable_input_require_grads()
