"""Training on several GPUs, under `accelerate launch`. Nothing else in the library knows of other processes.

The first process runs the command as if it were alone. The others only join in its training: each takes a share of
every batch, on a copy of the generator.
"""

import atexit
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from datetime import timedelta
from functools import cache
from io import StringIO
from typing import Any, TypeVar

LONGEST_WAIT = timedelta(days=2)  # scoring on a slow server can take far longer than torch's ten minutes
T = TypeVar("T")


@cache
def process_group() -> Any:
    """The state of this group of processes, or None for one alone."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return None
    import torch
    from accelerate import PartialState

    group = PartialState(cpu=not torch.cuda.is_available(), timeout=LONGEST_WAIT)  # it also picks this process's card
    atexit.register(group.destroy_process_group)  # or its threads may outlive the interpreter, and abort the process
    if group.is_main_process:
        atexit.register(broadcast, None)
    return group


def join() -> None:
    """The first process returns. Any other helps it for as long as it runs, and then exits."""
    if not (group := process_group()) or group.is_main_process:
        return
    generator = None
    while order := broadcast(None):
        (make, settings, operators), weights, trained, train, arguments = order
        if generator is None or generator.settings != settings:
            generator = make(settings, operators)
        generator.set_weights(weights)
        for parameter, trains in zip(generator.network.parameters(), trained):
            parameter.requires_grad_(trains)
        with redirect_stdout(StringIO()):  # the first process shows the progress
            train(generator, *arguments)
    sys.exit(0)


def call_helpers(train: Callable[..., object], generator: Any, *arguments: Any) -> None:
    """Have the other processes call `train` too, each on a copy of the generator."""
    if (group := process_group()) and group.is_main_process:
        trained = [parameter.requires_grad for parameter in generator.network.parameters()]
        recipe = type(generator), generator.settings, generator.operators
        broadcast((recipe, generator.weights(), trained, train, arguments))


def share_of(batch: Sequence[T]) -> Sequence[T]:
    return batch[group.process_index :: group.num_processes] if (group := process_group()) else batch


def pool(parameters: Sequence[Any], results: list[T]) -> list[T]:
    """Add up the gradients of all processes, and gather their results in the order of the batch."""
    if not process_group():
        return results
    from accelerate.utils import gather_object, reduce

    for weight in parameters:
        weight.grad = reduce(weight.new_zeros(weight.shape) if weight.grad is None else weight.grad, "sum")
    shares = gather_object([results])
    return [shares[place % len(shares)][place // len(shares)] for place in range(sum(map(len, shares)))]


def broadcast(message: Any) -> Any:
    """The first process's message, in all of them. It may hold the user's own loss, which plain pickle cannot send."""
    import cloudpickle
    from accelerate.utils import broadcast_object_list

    [sent] = broadcast_object_list([cloudpickle.dumps(message)])
    return cloudpickle.loads(sent)
