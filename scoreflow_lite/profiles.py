"""The defaults that differ from those of `Settings`: by the kind of machine, and by what else was chosen."""

import os
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from .score_tables import table_defaults

SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "1.7B"))
GRANITE, SMOLLM3 = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B"

PROFILES: dict[str, dict[str, Any]] = {
    "smoke": dict(
        n_train=3, n_validation=3, n_test=3, k=4, repeats=2, iterations=1, epochs=1, warm_start_steps=8, rounds=1
    ),
    "cpu": dict(),
    "gpu": dict(generator=SMOLLM3, executor=SMOLLM3, quantize_executor=True, learning_rate=3e-4, rounds=20),
    "paper": dict(
        generator="meta-llama/Llama-3.1-8B-Instruct",
        executor="gpt-4o-mini",
        base_url="https://api.openai.com/v1",
        tasks="gsm8k",
        n_train=None,
        n_validation=None,
        n_test=None,
        executor_temperature=0.0,
        grammar=False,
        blocks="plain",
        free_text=True,
        warm_start_steps=0,
        temperature=0.2,
        top_p=0.95,
        workflow_tokens=1000,
        reject_template=True,
        iterations=3,
        learning_rate=1e-6,
        winner_likelihood=0.0,
        lora_targets="q_proj,v_proj",
        lora_depth=1.0,
        beta=0.1,
        epochs=1,
        keep_history=False,
        sampled_pairs=2000,
        explore=0.0,
        rounds=20,
    ),
}

# Score-DPO's rate and beta are those of `Settings`. Each other objective has its own, chosen on validation tasks.
OBJECTIVES: dict[str, dict[str, Any]] = {
    "score_dpo": dict(),
    "dpo": dict(learning_rate=1e-3, beta=0.2),
    "sft": dict(learning_rate=1e-3),
    "ppo": dict(learning_rate=3e-4, beta=0.02),
    "grpo": dict(learning_rate=3e-4, beta=0.02),
}
# Without the grammar, a small model must keep the form by itself. These were chosen on training tasks.
FREE_WRITING: dict[str, Any] = dict(blocks="plain", temperature=0.6, learning_rate=3e-4, winner_likelihood=1.0)
# With free text, it has words to learn first, and the winners' likelihood keeps its sentences whole as it trains.
OWN_WORDS: dict[str, Any] = dict(warm_start_steps=40, temperature=0.8, winner_likelihood=1.0)
MENU_OPERATORS = "custom,programmer"  # with the checks, they make the 21 workflows of the score table
SERVER_REPLY_TOKENS = 16_384  # a server's model may think at length before it answers


def defaults_for(chosen: Mapping[str, Any], plain: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting's default, for a run that has `chosen` these values. `plain` holds the defaults of `Settings`."""
    profile = PROFILES[chosen["profile"]]
    defaults = {**plain, **profile, "profile": chosen["profile"]}

    def value(name: str) -> Any:
        return chosen.get(name, defaults[name])

    if chosen["profile"] == "gpu" and value("generator") != SMOLLM3:  # its rate was chosen for its own generator
        profile = {name: each for name, each in profile.items() if name != "learning_rate"}
        defaults["learning_rate"] = plain["learning_rate"]
    # An objective of your own starts from GRPO's values, since it too learns from fresh samples.
    defaults |= OBJECTIVES.get(value("objective"), OBJECTIVES["grpo"])
    defaults |= (FREE_WRITING if not value("grammar") else OWN_WORDS if value("free_text") else {}) | profile
    defaults["operators"] = MENU_OPERATORS if value("blocks") == "checks" else None
    if value("score_table"):
        defaults |= table_defaults(chosen.get("tasks", "starter"), profile)
    if value("executor") != defaults["executor"]:  # the profile chose these two for its own executor
        defaults["quantize_executor"] = False
        defaults["base_url"] = None if is_local_model(value("executor")) else defaults["base_url"]
    if value("token_price"):  # a higher power would all but ignore the narrow wins that a price makes
        defaults["alpha"] = 1.0
    if value("base_url"):
        defaults["reply_tokens"] = SERVER_REPLY_TOKENS
    return defaults


def is_local_model(name: str) -> bool:
    """A folder, or a name on the Hugging Face hub."""
    return "/" in name or os.path.isdir(name)


@cache
def detect_profile(device: str | None = None) -> str:
    """gpu where the NVIDIA driver shows a card of 8 GB, and torch can really compute on it."""
    if device in ("cpu", "mps"):
        return "cpu"
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        megabytes = max(map(float, subprocess.run(query, capture_output=True, text=True, timeout=20).stdout.split()))
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return "cpu"
    # Tried in another process, so that a run against a server still loads no torch.
    trial = "import torch; x = torch.ones(8, 8, device='cuda'); assert (x @ x).sum().item() == 512"
    works = megabytes >= 7500 and subprocess.run([sys.executable, "-c", trial], capture_output=True).returncode == 0
    return "gpu" if works else "cpu"
