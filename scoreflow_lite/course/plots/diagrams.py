"""Diagrams. Each is a file in svg/, with gaps that Jinja fills."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import jinja2

from ..exercises import library_version
from .views import View, image

FILES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).with_name("svg")), autoescape=True)
LOOP_STEPS = {
    "sample": [],
    "score": ["mean_score"],
    "make_dataset": ["make_pairs", "pair_dataset"],
    "train": ["reference_pass", "train_adapter", "workflow_log_prob", "score_dpo_loss"],
    "validate": ["should_stop"],
}


def diagram(name: str, **values: object) -> View:
    svg = FILES.get_template(f"{name}.svg").render(values)
    return image(svg.encode(), "svg+xml", " ".join(ElementTree.fromstring(svg).findtext("{*}desc", "").split()))


def plot_map(lesson: int) -> View:
    """The method as a loop, with this lesson's part dark. Lesson 0 marks nothing, and lesson 8 the whole loop."""
    return diagram("map", lesson=lesson)


def plot_lora(outputs: int, inputs: int, rank: int) -> View:
    """A frozen matrix, and the two thin ones that are trained beside it."""
    return diagram("lora", outputs=outputs, inputs=inputs, rank=rank)


def plot_own_loop(pieces: Mapping[str, Callable], steps: Mapping[str, Sequence[str]] = LOOP_STEPS) -> View:
    """Algorithm 1. Beside each step stand those of its exercises that are in `pieces`, marked if they are your own."""
    own = {
        step: {name: pieces[name] is not library_version(name) for name in names if name in pieces}
        for step, names in steps.items()
    }
    return diagram("loop", steps=own)


# These have no gaps to fill. Each file's description says what it shows.
plot_operator_call = partial(diagram, "operator_call")
plot_policy_and_reference = partial(diagram, "policy_and_reference")
plot_two_ways = partial(diagram, "two_ways")
