"""Training on several GPUs, under `accelerate launch`. Nothing else in the library knows of other processes.

The first process runs the command as if it were alone. The others only help with its gradients: each takes a share of
every batch, on a copy of the generator.
"""

import atexit
import os
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache, partial
from typing import Any

LONGEST_WAIT = timedelta(days=2)  # scoring on a slow server can take far longer than torch's ten minutes

Backward = Callable[[Any, Any], Any]  # adds a term's gradient to a generator's, and returns its log-probabilities


@cache
def join() -> Any:
    """The state of this group of processes, or None for one alone. In all but the first, it helps and then exits."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return None
    import torch
    from accelerate import PartialState

    group = PartialState(cpu=not torch.cuda.is_available(), timeout=LONGEST_WAIT)  # it also picks this process's card
    atexit.register(group.destroy_process_group)  # or its threads may outlive the interpreter, and abort the process
    if group.is_main_process:
        atexit.register(broadcast, None)
        return group
    help_the_first(group)
    sys.exit(0)


def share_out(backward: Backward, generator: Any, batch: Sequence[Any]) -> list[Any]:
    """Call `backward` for each term of the batch, and leave the sum of the gradients in this generator."""
    if not (group := join()):
        return [backward(generator, term) for term in batch]
    trained = [parameter.requires_grad for parameter in generator.network.parameters()]
    recipe = type(generator), generator.settings, generator.operators
    broadcast((recipe, generator.weights(), trained, backward, batch))
    return pool(generator, [backward(generator, term) for term in batch[:: group.num_processes]], len(batch))


def help_the_first(group: Any) -> None:
    from .models.checkpointing import within_memory

    generator = None
    while order := broadcast(None):
        (make, settings, operators), weights, trained, backward, batch = order
        if generator is None or generator.settings != settings:
            generator = make(settings, operators)
        generator.set_weights(weights)
        for parameter, trains in zip(generator.network.parameters(), trained):
            parameter.requires_grad_(trains)
        share = batch[group.process_index :: group.num_processes]
        work = partial(do_share, backward, generator, share, len(batch))
        within_memory(generator.model, [term.inputs.size for term in batch], settings.lora_depth, work)


def do_share(backward: Backward, generator: Any, share: Sequence[Any], size: int) -> None:
    pool(generator, [backward(generator, term) for term in share], size)


def pool(generator: Any, results: list[Any], size: int) -> list[Any]:
    """Add up the gradients of all processes, and gather their results in the order of the batch."""
    import torch
    from accelerate.utils import gather_object, reduce

    for parameter in generator.network.parameters():
        if parameter.requires_grad:
            parameter.grad = reduce(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad, "sum")
    shares = gather_object([results])
    return [shares[place % len(shares)][place // len(shares)] for place in range(size)]


def broadcast(message: Any) -> Any:
    """The first process's message, in all of them. It may hold the user's own loss, which plain pickle cannot send."""
    import cloudpickle
    from accelerate.utils import broadcast_object_list

    [sent] = broadcast_object_list([cloudpickle.dumps(message)])
    return cloudpickle.loads(sent)
