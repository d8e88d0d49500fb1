"""The docs' tables of speed and the graders' agreement."""

from collections.abc import Iterable
from typing import Any

from scoreflow_lite.course import read_record

Rows = Iterable[dict[str, Any]]


def references() -> Rows:
    record = read_record("graders")
    titles = {
        "references": f"The reference answers and solutions in all {record['references']['files']} problem files",
        "reasoning": "AFlow's GSM8K solutions, without the line that states the answer",
    }
    return [
        {"Texts": title, "Score 1": "{right:,} of {texts:,}".format(**record[key])} for key, title in titles.items()
    ]


def labels() -> Rows:
    for name in ("GSM8K", "MATH", "MBPP", "HumanEval", "DROP", "HotpotQA"):
        counts = read_record("graders")["labels"][name.lower()]
        yield {
            "Outputs": name,
            "Same score": "{same:,} of {outputs:,}".format(**counts),
            "Marked right, and accepted": "{kept:,} of {right:,}".format(**counts),
        }


def seconds(side: dict[str, Any]) -> str:
    times = side["all_seconds"]
    return f"{side['seconds']:.1f}" + f" ({min(times):.1f} to {max(times):.1f})" * (len(times) > 1)


def speed() -> Rows:
    record = read_record("speed")
    for key in ("train_vs_trl", "executor_vs_generate", "sampling_vs_generate"):
        row = record[key]
        yield {
            "Key": f"`{key}`",
            "Ours, seconds": seconds(row["ours"]),
            "Theirs, seconds": seconds(row["theirs"]),
            "Ratio": f"{row['ratio']:.1f}×",
            "Peak GB, ours and theirs": f"{row['ours']['peak_gb']:.1f}, {row['theirs']['peak_gb']:.1f}",
        }


def executor() -> Rows:
    row = read_record("speed")["executor_vs_generate"]
    share = f"{row['ours']['gflops'] / row['peak_gflops']:.0%} of {row['peak_gflops']:.0f} GFLOP/s"
    yield {"Replies that equal `generate`'s": f"{row['same_text']:.0%}", "Share of the matrix-multiply peak": share}


def llamacpp() -> Rows:
    record = read_record("speed")
    for key in ("executor_vs_llamacpp", "reasoning_vs_llamacpp"):
        row = record[key]
        yield {
            "Key": f"`{key}`",
            "Calls": row["ours"]["calls"],
            "Ours, seconds": seconds(row["ours"]),
            "Theirs, seconds": seconds(row["theirs"]),
            "Tokens written, ours and theirs": f"{row['ours']['tokens']:,}; {row['theirs']['tokens']:,}",
            "Replies cut at 1,024": f"{row['ours']['cut']}; {row['theirs']['cut']}",
            "Ratio per token": f"{row['ratio_per_token']:.2f}×",
        }


def doors() -> Rows:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for each in read_record("doors")["seconds"]:
        door = f"`{each['door']}`" + " in Python" * (each["kind"] == "name")
        row = rows.setdefault((each["kind"], each["door"]), {"Door": door})
        row["Small" if each["size"] == 1 else "Ten times as large"] = f"{each['cold']:.1f}; {each['warm']:.1f}"
        if each["size"] == 1:
            row["First output"] = f"{each['cold_silent']:.1f}" if "cold_silent" in each else ""
    return rows.values()


def busy_machine() -> Rows:
    record = read_record("speed")["busy_machine"]
    for key, title in {"ours": "Sleep (our default)", "spinning": "Spin (OpenMP's default)"}.items():
        row = record[key]
        times = {"Alone, seconds": seconds(row["idle"]), "Beside it, seconds": seconds(row["busy"])}
        yield {"Waiting threads": title} | times | {"Ratio": f"{row['ratio']:.1f}×"}


def server() -> Rows:
    record = read_record("speed")["server_vs_ideal"]
    for key, title in {"ours": "No cap", "with_a_cap": "A dollar cap that is never reached"}.items():
        row = record[key]
        times = {"Ours, seconds": seconds(row), "The least, seconds": f"{row['ideal_seconds']:.1f}"}
        yield {"Spending": title} | times | {"Ratio": f"{row['seconds'] / row['ideal_seconds']:.2f}×"}


def calls_saved() -> Rows:
    row = read_record("speed")["calls_saved"]
    yield {
        "Calls asked for": row["operator_calls"],
        "Calls made": row["executor_calls"],
        "Ratio": f"{row['ratio']:.1f}×",
    }


def int8() -> Rows:
    row = read_record("speed")["executor_in_int8"]
    yield {
        "float32, seconds": seconds(row["theirs"]),
        "int8, seconds": seconds(row["ours"]),
        "Ratio per token": f"{row['ratio_per_token']:.1f}×",
        "Rounding": "{kl:.4f} nats, {same_token:.1%} of {tokens}".format(**row["rounding"]),
    }


def sandbox() -> Rows:
    record = read_record("speed")["sandbox"]
    return [{"Program": f"`{code}`", "Milliseconds": round(1000 * row["seconds"])} for code, row in record.items()]


def harness() -> Rows:
    for tasks, row in read_record("speed")["harness"].items():
        yield {"Tasks": int(tasks), "Seconds": f"{row['seconds']:.1f}", "Peak GB": f"{row['peak_gb']:.2f}"}


def course() -> Rows:
    record = read_record("course")
    lessons = {name[:2]: taken for name, taken in record["seconds"].items()}
    yield lessons | {
        "In all": f"{sum(lessons.values()) / 60:.0f} minutes",
        "Peak GB, at most": str(record["peak_gb"]["cpu"]),
    }
