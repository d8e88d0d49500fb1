"""What an adapter's file says of itself. Reading that needs no torch, so `export` starts quickly."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import safetensors

from ..errors import ScoreFlowError
from ..settings import Settings
from ..storage import check_format

ADAPTER_FORMAT = 2
# Some templates write today's date into the prompt, which would change cached replies and an adapter's prompt daily.
PROMPT_DATE = datetime(2025, 1, 1)


@dataclass(frozen=True)
class Language:
    """The system prompt and the grammar's rules that an adapter was trained on. With others it means nothing."""

    system: str
    rules: Mapping[str, Sequence[str]]


def read_header(path: Path) -> tuple[list[str], Language | None]:
    """The names of its weights, and its language. That is None for format 1, which does not hold it."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names, metadata = file.keys(), file.metadata() or {}
        version = int(metadata.get("scoreflow_lite_format", 0))
        language = Language(**json.loads(metadata["language"])) if version == ADAPTER_FORMAT else None
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ScoreFlowError(f"Cannot read the adapter {path}: {error}") from error
    check_format(path, version or None, ADAPTER_FORMAT)
    return names, language


def peft_config(path: Path, settings: Settings) -> dict[str, Any]:
    """The adapter_config.json beside which `PeftModel.from_pretrained` reads this file."""
    layers = {name.removeprefix("base_model.model.").rpartition(".lora_")[0] for name in read_header(path)[0]}
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": settings.generator}
    return config | {"r": settings.lora_rank, "lora_alpha": settings.lora_alpha, "target_modules": sorted(layers)}
