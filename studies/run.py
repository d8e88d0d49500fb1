"""Measures our speed beside the stock tools, and writes outputs/reference/speed.json.

python studies/run.py [--only KEY ...] [--repeats 3]

The two comparisons with llama.cpp need `llama-server` and `llama-quantize` on PATH, with kernels for this CPU. Set
GGUF to what its `convert_hf_to_gguf.py --outtype f16` makes of the executor.

Each side of a comparison runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

import psutil

HERE = Path(__file__).parent
RECORD = HERE.parent / "outputs" / "reference" / "speed.json"
Json = dict[str, Any]


def measure(case: str, repeats: int, **options: Any) -> Json:
    command = [sys.executable, str(HERE / "cases.py"), case, json.dumps({"repeats": repeats, **options})]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1])
    print(case, options, {name: value for name, value in result.items() if name != "texts"}, flush=True)
    return {name: value for name, value in options.items() if name != "source"} | result  # it may be a path


def against(
    ours: str, rival: str, variants: list[Json], repeats: int, our_options: Json | None = None, **options: Any
) -> Json:
    """The rival gets one try at each variant. Its fastest is run again after ours, until it has as many times."""
    tried = [measure(rival, 1, **options, **variant) for variant in variants]
    first, best = min(zip(tried, variants, strict=True), key=lambda pair: pair[0]["seconds"])
    mine = measure(ours, repeats, **options, **our_options or {})
    again = measure(rival, repeats - 1, **options, **best)["all_seconds"] if repeats > 1 else []
    theirs = first | {"all_seconds": [first["seconds"], *again], "seconds": median([first["seconds"], *again])}
    row = {"ratio": theirs["seconds"] / mine["seconds"], "ours": mine, "theirs": theirs, "tried": tried}
    if "texts" in mine and "texts" in theirs:
        row["same_text"] = sum(a == b for a, b in zip(mine["texts"], theirs["texts"], strict=True)) / len(mine["texts"])
    if "tokens" in mine and "tokens" in theirs:  # the two sides round differently, so their replies differ in length
        row["ratio_per_token"] = row["ratio"] * mine["tokens"] / theirs["tokens"]
    for result in (mine, theirs, *tried):
        result.pop("texts", None)
    return row


def train_vs_trl(repeats: int) -> Json:
    return against("train_ours", "train_trl", [{"batch": 4}], repeats)


def executor_vs_generate(repeats: int) -> Json:
    row = against("executor_ours", "executor_generate", [{"batch": 16}], repeats)
    return row | {"peak_gflops": measure("matmul_peak", 1)["gflops"]}


def against_llamacpp(repeats: int, source: str, tasks: int) -> Json:
    """A round as a run makes it. The two sides draw differently, so see `ratio_per_token` too."""
    variants = [{"quantization": "Q4_0", "slots": 32}]
    return against("executor_round", "executor_llamacpp", variants, repeats, source=source, tasks=tasks)


def executor_vs_llamacpp(repeats: int) -> Json:
    """Direct answers, programs and reasoning, on the starter set."""
    return against_llamacpp(repeats, "starter", tasks=8)


def reasoning_vs_llamacpp(repeats: int) -> Json:
    """Chains of thought on GSM8K, which is downloaded unless the variable GSM8K names a file of it."""
    return against_llamacpp(repeats, os.environ.get("GSM8K", "gsm8k"), tasks=6)


def busy_machine(repeats: int) -> Json:
    """How many times as long scoring takes beside one busy process. Here a lower ratio is better."""
    ours, spinning = (measure("beside_a_busy_process", repeats, spinning=on) for on in (False, True))
    return {"ratio": ours["ratio"], "ours": ours, "spinning": spinning}


def server_vs_ideal(repeats: int) -> Json:
    """Here a lower ratio is better."""
    shape = dict(tasks=96, concurrency=32)
    plain, capped = (
        measure("slow_replies", repeats, **shape),
        measure("slow_replies", repeats, **shape, max_dollars=100),
    )
    return {"ratio": plain["seconds"] / plain["ideal_seconds"], "ours": plain, "with_a_cap": capped}


def executor_in_int8(repeats: int) -> Json:
    """The rival is our own float32."""
    row = against("executor_ours", "executor_ours", [{"dtype": "float32"}], repeats, {"dtype": "int8"})
    return row | {"rounding": measure("rounding", 1)}


def sampling_vs_generate(repeats: int) -> Json:
    return against("sampling_ours", "sampling_generate", [{"batch": 4}], repeats)


def calls_saved(repeats: int) -> Json:
    return measure("calls_saved", 1)


def harness(repeats: int) -> Json:
    return {str(tasks): measure("harness", repeats, tasks=tasks) for tasks in (1000, 10000)}


def sandbox(repeats: int) -> Json:
    return {code: measure("program", 7 * repeats, code=code) for code in ("print(1)", "import sympy")}


def main() -> None:
    benchmarks = (
        train_vs_trl,
        executor_vs_generate,
        executor_vs_llamacpp,
        reasoning_vs_llamacpp,
        busy_machine,
        server_vs_ideal,
        executor_in_int8,
        sampling_vs_generate,
        calls_saved,
        harness,
        sandbox,
    )
    keys = {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=keys, default=list(keys))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    has_llamacpp = shutil.which("llama-server") and os.path.isfile(os.environ.get("GGUF", ""))
    if any(key.endswith("llamacpp") for key in args.only) and not has_llamacpp:
        parser.error("The comparisons with llama.cpp need llama-server on PATH, and GGUF. See --help.")
    if "busy_machine" in args.only and (chosen := [name for name in os.environ if name.startswith(("OMP_", "GOMP_"))]):
        parser.error(f"busy_machine measures the defaults. Unset {', '.join(chosen)}.")
    record = json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else {}
    record |= {"format": 1, "machine": f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores"}
    for key in args.only:
        record[key] = keys[key](args.repeats)
        RECORD.parent.mkdir(parents=True, exist_ok=True)
        RECORD.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
