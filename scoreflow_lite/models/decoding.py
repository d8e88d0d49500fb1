"""Sampling many replies at once, each with its own random stream and, if it has one, its own grammar."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..errors import ScoreFlowError
from .batch import Batch, SingleRow
from .hardware import explaining_memory, free_bytes, is_out_of_memory
from .loading import ChatModel
from .masks import Mask, allowed_tokens, matcher_for

MOST_ROWS = {"cpu": 64, "mps": 32, "cuda": 256}
MEMORY_SHARE = 0.6  # of what is free; the rest is for a pass, its logits, and the stores' slack
CPU_CACHE_BYTES = 1e9
USUAL_REPLY = 256  # a row is given room for a reply this long; one that goes on makes a later row wait


@dataclass(frozen=True)
class Job:
    prompt: list[int]
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    top_p: float = 1.0
    grammar: Mask = ""
    stop: tuple[str, ...] = ()


@dataclass
class Row:
    """A reply being written. `ids` ends with the end-of-turn token if the model wrote one."""

    index: int
    job: Job
    stream: random.Random
    matcher: Any
    ids: list[int] = field(default_factory=list)
    cut: bool = False
    finished: bool = False

    @property
    def tokens(self) -> tuple[int, ...]:
        return (*self.job.prompt, *self.ids)


def decode(model: ChatModel, jobs: Sequence[Job]) -> Iterator[Row]:
    """Yield each reply as it finishes. Jobs that join `jobs` meanwhile are taken up too.

    Out of memory, it goes on with half as many rows.
    """
    device = model.network.device.type
    batch, single, most = Batch(model.network, room_for_tokens(model)), SingleRow(model.network), MOST_ROWS[device]
    rows: list[Row] = []
    started = 0
    while rows or started < len(jobs):
        new = [start_row(model, index, jobs[index]) for index in range(started, len(jobs))]
        rows += sorted(new, key=lambda row: row.job.prompt)  # neighbours share their beginnings
        started += len(new)
        if live := next_rows([row for row in rows if not row.finished], most, batch.room):
            with explaining_memory(device, "choose a smaller model"):
                try:
                    step(model, batch, single, live)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error) or most == 1:
                        raise
                    batch, single = Batch(model.network, len(batch.tree.nodes) // 2), SingleRow(model.network)
                    most = max(1, len(live) // 2)
        yield from (row for row in rows if row.finished)
        rows = [row for row in rows if not row.finished]


def room_for_tokens(model: ChatModel) -> int:
    """How many tokens' keys and values a batch may hold."""
    if not model.packs_up_to(1):
        return 0
    config, device, itemsize = model.config, model.network.device, model.network.dtype.itemsize
    memory = MEMORY_SHARE * free_bytes(device)
    if device.type == "cpu":  # a step reads the weights once, so more rows gain little once their cache outweighs them
        memory = min(memory, max(CPU_CACHE_BYTES, model.block_weights * itemsize))
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(memory // (2 * config.num_hidden_layers * heads * size * itemsize))


def start_row(model: ChatModel, index: int, job: Job) -> Row:
    if (length := len(job.prompt) + job.max_tokens) > model.context:
        raise ScoreFlowError(f"A prompt and its reply need {length} tokens, but the model holds {model.context}.")
    row = Row(index, job, random.Random(job.seed), matcher_for(model, job.grammar))
    write_forced(model, row)
    return row


def next_rows(rows: Sequence[Row], most: int, room: int) -> list[Row]:
    """The first rows, as many as fit, and at least one. Copies of a prompt start together, to share their passes."""
    taken: list[Row] = []
    for row in rows:
        room -= len(row.job.prompt) + max(len(row.ids), min(row.job.max_tokens, USUAL_REPLY))
        if taken and (room < 0 or len(taken) == most):
            return [each for each in taken if each.job.prompt != row.job.prompt or each.ids != row.ids] or taken
        taken.append(row)
    return taken


@torch.no_grad()
def step(model: ChatModel, batch: Batch, single: SingleRow, rows: list[Row]) -> None:
    """Draw each row's next token. A row that cannot share a pass is written to its end first, alone."""
    alone = [row for row in rows if not model.packs_up_to(len(row.tokens))][:1]
    rows = alone or rows
    logits = (single if alone else batch).read([row.tokens for row in rows])
    for row, token in zip(rows, choose(logits.float(), rows)):
        append(model, row, token)
        write_forced(model, row)


def write_forced(model: ChatModel, row: Row) -> None:
    """Most tokens of a workflow are forced by the grammar, so the model is asked only where there is a choice."""
    while row.matcher and not row.finished and len(allowed := allowed_tokens(row.matcher)) == 1:
        row.stream.random()  # every token spends one number, so a draw does not depend on what was skipped
        append(model, row, int(allowed[0]))


def choose(logits: torch.Tensor, rows: Sequence[Row]) -> list[int]:
    """One token a row, by inverting its cumulative distribution at a number from the row's own stream."""
    if not logits.amax(-1).isfinite().all():
        raise ScoreFlowError("The model's output is not finite. Try dtype=float32, or a lower learning_rate.")
    if any(row.matcher for row in rows):
        forbidden = np.ones(logits.shape, dtype=bool)  # built on the host, and moved to the device once
        for place, row in enumerate(rows):
            forbidden[place, allowed_tokens(row.matcher) if row.matcher else slice(None)] = False
        logits.masked_fill_(torch.from_numpy(forbidden).to(logits.device), -torch.inf)
    if all(row.job.temperature == 0 for row in rows):
        return logits.argmax(-1).tolist()
    temperatures = logits.new_tensor([[max(row.job.temperature, 1e-6)] for row in rows])
    probabilities = logits.div_(temperatures).softmax(-1)
    if any(row.job.top_p < 1 for row in rows):
        ranked, order = probabilities.sort(-1, descending=True)
        top_p = logits.new_tensor([[row.job.top_p if row.job.top_p < 1 else torch.inf] for row in rows])
        probabilities.scatter_(-1, order, ranked.masked_fill(ranked.cumsum(-1) - ranked >= top_p, 0))
    cumulative = probabilities.cumsum_(-1)
    draws = logits.new_tensor([[1 - row.stream.random()] for row in rows])  # above 0, so no masked token is drawn
    return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0].tolist()


def append(model: ChatModel, row: Row, token: int) -> None:
    row.ids.append(token)
    ended = token in model.end_ids
    if row.matcher and not ended:
        row.matcher.consume_token(token)
    if row.job.stop and not ended:
        tail = model.text(row.ids[-8:])
        ended = any(stop in tail for stop in row.job.stop)
    row.cut = not ended and len(row.ids) >= row.job.max_tokens
    row.finished = ended or row.cut
