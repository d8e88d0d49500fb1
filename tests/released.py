"""What tests/data/released was made with: a tiny random generator, and an executor that follows a script.

To make one release's files again, run this with a checkout of that commit on PYTHONPATH, in a folder that holds only
`tiny`, a copy of the model of the fixture `tiny_llama`.
"""

import contextlib
import re
import shutil
import zlib
from pathlib import Path

import scoreflow_lite
from scoreflow_lite import ScoreFlowError, evaluate, optimize
from scoreflow_lite.executors.calls import Reply
from scoreflow_lite.executors.local import LocalBackend

OPTIONS = dict(
    profile="smoke", tasks="sums.csv", operators="custom,review", generator="tiny", executor="tiny", cache="cache",
    dtype="float32", device="cpu", iterations=2, warm_start_steps=2, lora_rank=2, repeats=2, n_test=2,
)  # fmt: skip
SEED_OF_THE_UNFINISHED = 1  # so that it finds none of its calls in the cache


def complete(backend, requests, seeds):
    """In the place of `LocalBackend.complete`. A third of the replies are wrong, and a third are right but cut."""
    for place, request in enumerate(requests):
        question = re.match(r"What is twice (\d+)", request.messages[-1][1])
        draw = zlib.crc32(repr((request.messages[-1], request.draw)).encode()) % 3
        answer = 2 * int(question[1]) + (draw == 0) if question else "good"
        yield place, Reply(f"Answer: {answer}", 20, 3, cut=bool(question) and draw == 1)


def not_zero(task, output):
    return float("0" not in output)


def write_what_every_release_had():
    Path("sums.csv").write_text("question,answer\n" + "".join(f"What is twice {n}?,{2 * n}\n" for n in range(10, 40)))
    optimize("scoreflow", out="scoreflow", **OPTIONS)
    optimize("fixed", out="fixed", **OPTIONS)
    evaluate("io", out="io", split="test", **OPTIONS)
    evaluate("io", out="own-grader", split="test", grader=not_zero, **OPTIONS)
    trial = optimize("scoreflow", seed=SEED_OF_THE_UNFINISHED, out="trial", **OPTIONS | {"cache": "trial/cache"})
    with contextlib.suppress(ScoreFlowError):
        optimize("scoreflow", seed=SEED_OF_THE_UNFINISHED, max_calls=trial.rows("history")[1]["calls"], **OPTIONS)
    with contextlib.suppress(ScoreFlowError):
        optimize("fixed", out="starter", max_calls=1, **OPTIONS | {"tasks": "starter", "n_train": 24})
    shutil.rmtree("trial")


def write_what_12ca2e3_added():
    optimize("router", out="router", **OPTIONS)
    rows = "".join(f"The film number {n} was shown.,{('good', 'bad')[n % 2]}\n" for n in range(12))
    Path("films.csv").write_text("question,answer\n" + rows)
    evaluate("io", out="labels", split="test", **OPTIONS | {"tasks": "films.csv"})
    optimize("fixed", out="replay", profile="smoke", score_table=True)
    for name in ("scoreflow", "router", "fixed"):
        scoreflow_lite.export(name, f"{name}-export")


def copy_the_records():
    """Its score table, and the first two of its recorded replies."""
    from scoreflow_lite.executors.recorded import encode_recorded, read_recorded

    from scoreflow_lite.settings import reference_folder

    Path("reference").mkdir()
    replies = read_recorded(reference_folder() / "recorded_calls.json.gz")
    Path("reference", "recorded_calls.json.gz").write_bytes(encode_recorded(dict(list(replies.items())[:2])))
    shutil.copy(reference_folder() / "score_table.json.gz", "reference")


if __name__ == "__main__":
    LocalBackend.complete = complete
    if hasattr(scoreflow_lite, "load"):  # since 48f31ab, the default blocks do not call `review`
        OPTIONS |= dict(blocks="plain", warm_start_steps=3)  # and with 2 steps, the template would be the result
    write_what_every_release_had()
    if hasattr(scoreflow_lite, "export"):
        write_what_12ca2e3_added()
        copy_the_records()
