"""The benchmarks by name, from the Hugging Face hub, cut to the subsets that the paper uses."""

import random
from dataclasses import dataclass
from typing import Any

from ..errors import ScoreFlowError
from .rows import SourceRow


@dataclass(frozen=True)
class Benchmark:
    repository: str
    configs: tuple[str | None, ...] = (None,)
    splits: tuple[str, ...] = ("test",)
    level: str | None = None  # keep only problems of this level
    sample: int | None = None  # keep only this many, the same ones in every run


MATH_SUBJECTS = ("counting_and_probability", "number_theory", "prealgebra", "precalculus")
BENCHMARKS = {
    "gsm8k": Benchmark("openai/gsm8k", ("main",)),
    "math": Benchmark("EleutherAI/hendrycks_math", MATH_SUBJECTS, level="Level 5"),
    "humaneval": Benchmark("openai/openai_humaneval"),
    "mbpp": Benchmark("google-research-datasets/mbpp", ("sanitized",), ("prompt", "test", "validation", "train")),
    "drop": Benchmark("EleutherAI/drop", splits=("validation",), sample=1000),
    "hotpotqa": Benchmark("hotpotqa/hotpot_qa", ("distractor",), ("validation",), sample=1000),
}


def hub_rows(name: str, whole: bool = False) -> list[SourceRow]:
    benchmark = BENCHMARKS[name]
    records = [record for config in benchmark.configs for record in download(name, config)]
    rows = [
        SourceRow.of(f"{benchmark.repository}, row {number}", record.items())
        for number, record in enumerate(records, 1)
        if benchmark.level is None or record.get("level") == benchmark.level
    ]
    return rows if whole or not benchmark.sample else random.Random(0).sample(rows, min(benchmark.sample, len(rows)))


def download(name: str, config: str | None) -> list[dict[str, Any]]:
    import datasets

    benchmark, was_offline = BENCHMARKS[name], datasets.config.HF_HUB_OFFLINE
    outage = None if was_offline else hub_failure(benchmark.repository)
    # Offline, datasets turns to its cache at once. Otherwise it first retries for half a minute or more.
    datasets.config.HF_HUB_OFFLINE = was_offline or outage is not None
    try:
        splits = datasets.load_dataset(benchmark.repository, config)
    except Exception as error:  # datasets raises a different type for each way in which the hub can fail
        cause = str(outage or error).strip().partition("\n")[0]
        raise ScoreFlowError(
            f"Could not get {name} ({benchmark.repository}) from the Hugging Face hub or its cache: {cause}\n"
            "Check the connection, or give the path of your own copy, or use 'starter', which needs no download."
        ) from None
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline
    return [record for split in benchmark.splits if split in splits for record in splits[split]]


def hub_failure(repository: str) -> Exception | None:
    import datasets
    from huggingface_hub import HfApi

    try:
        HfApi(endpoint=datasets.config.HF_ENDPOINT).dataset_info(repository, timeout=10)
    except Exception as error:
        return error
    return None
