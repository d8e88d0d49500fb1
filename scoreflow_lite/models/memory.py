"""Memory estimates."""

from typing import Any


def activation_bytes(config: Any, tokens: int, itemsize: int) -> int:
    return int(tokens * config.num_hidden_layers * (config.hidden_size * 40 + config.intermediate_size * 10))
