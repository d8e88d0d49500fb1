"""What a ScoreFlow run keeps on disk: all that is needed to go on after an iteration."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from .. import storage
from ..generator import Generator
from ..pairs import Sample
from ..progress import say
from ..scoring import Scorer
from ..scoring.validation import Policy
from ..tasks import Task
from ..warm_start import warm_started
from .diagnostics import Measures
from .folder import FORMAT, read_versioned
from .upgrade import RESULTS_VERSION, is_older
from .upgrade.resuming import regraded_history, regraded_samples


@dataclass
class State:
    """Everything but the adapters that is needed to go on after a finished iteration."""

    history: list[dict[str, Any]] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    training: list[Measures] = field(default_factory=list)

    @property
    def scores(self) -> list[float]:
        return [row["validation_score"] for row in self.history]


def policy(generator: Generator, folder: Path, iteration: int) -> Policy:
    def write(tasks: Sequence[Task]) -> list[str]:
        generator.load(adapter_path(folder, iteration))
        return generator.write(tasks)

    return write


def adapter_path(folder: Path, iteration: int) -> Path:
    return folder / "adapters" / f"iteration-{iteration}.safetensors"


def save(state: State, generator: Generator, scorer: Scorer, folder: Path) -> None:
    """The checkpoint goes last, so it never names a missing adapter."""
    generator.save(adapter_path(folder, len(state.history) - 1))
    storage.write(folder / "samples.jsonl", map(asdict, state.samples))
    storage.write(folder / "training.jsonl", state.training)
    versions = {"format": FORMAT, "results_version": RESULTS_VERSION}
    storage.write(folder / "checkpoint.json", versions | {"history": state.history, "meter": scorer.meter.state()})


def resume(scorer: Scorer, tasks: Sequence[Task], validation: Sequence[Task], folder: Path) -> tuple[Generator, State]:
    """The generator and the state after the last finished iteration, or else after the warm start."""
    if not (folder / "checkpoint.json").exists():
        generator = warm_started(scorer, tasks)
        generator.save(adapter_path(folder, 0))
        return generator, State()
    saved = read_versioned(folder / "checkpoint.json")
    done = len(saved["history"]) - 1
    say(f"Resuming after iteration {done}.")
    scorer.meter.restore(saved["meter"])
    generator = Generator(scorer.settings, scorer.operators)
    generator.load(adapter_path(folder, 0))
    generator.reference = generator.weights()
    history = saved["history"]
    rows = [row for row in storage.read(folder / "samples.jsonl") if row["iteration"] <= done]
    if is_older(saved):
        samples = regraded_samples(rows, generator, scorer, tasks)
        history = regraded_history(history, partial(policy, generator, folder), scorer, validation)
    else:
        samples = [Sample(**row | {"ids": tuple(row["ids"])}) for row in rows]
    generator.load(adapter_path(folder, done))
    training = [row for row in storage.read(folder / "training.jsonl") if row["iteration"] <= done]
    return generator, State(history, samples, training)
