"""Sampling many replies at once, each with its own random stream and, if it has one, its own grammar."""

import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..errors import ScoreFlowError
from .batch import Batch, SingleRow
from .hardware import free_bytes, is_out_of_memory
from .loading import ChatModel
from .masks import Mask, allowed_tokens, matcher_for
from .memory import READ_TOKENS, USUAL_REPLY, cache_bytes_per_token, decoding_rows, weight_bytes

MOST_ROWS = {"cpu": 64, "mps": 32, "cuda": 256}
CPU_CACHE_BYTES = 1e9
REFILL_SHARE = 1 / 8  # new jobs join once this share of the rows is free
SHORT = 256  # shorter jobs are not worth a batch of their own


@dataclass(frozen=True)
class Job:
    prompt: list[int]
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    top_p: float = 1.0
    grammar: Mask = ""
    stop: tuple[str, ...] = ()

    @property
    def length(self) -> int:
        return len(self.prompt) + self.max_tokens


@dataclass
class Row:
    """A reply being written. `ids` ends with the end-of-turn token if the model wrote one."""

    index: int
    job: Job
    stream: random.Random
    matcher: Any
    ids: list[int] = field(default_factory=list)
    cut: bool = False

    @property
    def tokens(self) -> list[int]:
        return [*self.job.prompt, *self.ids]

    @property
    def planned_length(self) -> int:
        """An ordinary reply's, until this one has outgrown that."""
        usual = len(self.job.prompt) + USUAL_REPLY
        return min(self.job.length, usual) if len(self.ids) < USUAL_REPLY else self.job.length


class Backlog:
    """The replies that are not finished. The list of jobs may grow while they are decoded."""

    def __init__(self, model: ChatModel, jobs: Sequence[Job]) -> None:
        self.model, self.jobs, self.seen = model, jobs, 0
        self.left: dict[int, Row] = {}

    def news(self) -> list[Row]:
        new = [start_row(self.model, index, self.jobs[index]) for index in range(self.seen, len(self.jobs))]
        context = self.model.context
        if (longest := max((row.job.length for row in new), default=0)) > context:
            raise ScoreFlowError(f"A prompt and its reply need {longest} tokens, but the model holds {context}.")
        self.seen = len(self.jobs)
        self.left |= {row.index: row for row in new}
        return new


def decode(model: ChatModel, jobs: Sequence[Job]) -> Iterator[Row]:
    """Yield each reply as it finishes. Jobs that join `jobs` meanwhile are taken up too.

    Out of memory, it goes on with half as many rows.
    """
    backlog, most = Backlog(model, jobs), max(MOST_ROWS.values())
    while backlog.news() or backlog.left:
        size, length = batch_shape(model, [row.planned_length for row in backlog.left.values()], most)
        try:
            for row in decode_rows(model, backlog, size, length):
                del backlog.left[row.index]
                yield row
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            most = min(size, len(backlog.left)) // 2
            if not most:
                raise ScoreFlowError("Out of memory with a single prompt. Choose a smaller model.") from error


def batch_shape(model: ChatModel, lengths: Sequence[int], most: int) -> tuple[int, int]:
    """How many rows the next batch may have, and how long a job in it may be. A few jobs now may bring many later.

    Every row is as wide as the longest, so jobs over twice as long as the shortest wait for a batch of their own.
    """
    limit = 2 * max(min(lengths), SHORT)
    longest = max(length for length in lengths if length <= limit)
    size = min(most, rows_that_fit(model, longest))
    roomy = model.packs_up_to(limit) and size <= rows_in_memory(model, limit)
    return size, limit if roomy else longest


def rows_that_fit(model: ChatModel, length: int) -> int:
    if not model.packs_up_to(length):
        return 1
    device, itemsize = model.network.device, model.network.dtype.itemsize
    rows = min(MOST_ROWS[device.type], rows_in_memory(model, length))
    if device.type == "cpu":  # a step reads the weights once, so more rows gain little once their cache outweighs them
        room = max(CPU_CACHE_BYTES, weight_bytes(model.config, itemsize, False))
        rows = min(rows, int(room // (length * cache_bytes_per_token(model.config, itemsize))))
    return max(1, rows)


def rows_in_memory(model: ChatModel, length: int) -> int:
    return decoding_rows(model.config, model.network.dtype.itemsize, length, free_bytes(model.network.device))


@torch.no_grad()
def decode_rows(model: ChatModel, backlog: Backlog, size: int, length: int) -> Iterator[Row]:
    def in_turn(rows: Iterable[Row]) -> list[Row]:
        fitting = [row for row in rows if row.planned_length <= length]
        return sorted(fitting, key=lambda row: row.job.prompt)  # neighbours share their beginnings

    waiting = deque(in_turn(backlog.left.values()))
    batch = Batch(model) if model.packs_up_to(length) else SingleRow(model)
    rows: list[Row] = []
    while waiting or rows:
        logits = [batch.step([row.ids[-1] for row in rows])] if rows else []
        while waiting and size - len(rows) >= max(1, size * REFILL_SHARE):
            count = min(size - len(rows), len(waiting), max(1, READ_TOKENS // length))
            new = [waiting.popleft() for _ in range(count)]
            logits.append(batch.add([row.tokens for row in new]))
            rows += new
        tokens = choose(torch.cat(logits).float(), rows)
        for place in reversed(range(len(rows))):
            row = rows[place]
            finished = append(model, row, tokens[place])
            if finished:
                yield row
            # Every row is as wide as the longest, so one that outgrows the batch leaves it, and stays in the backlog.
            if finished or len(row.job.prompt) + len(row.ids) >= length:
                batch.drop(place)
                rows[place] = rows[-1]
                rows.pop()
        waiting += in_turn(backlog.news())


def start_row(model: ChatModel, index: int, job: Job) -> Row:
    return Row(index, job, random.Random(job.seed), matcher_for(model, job.grammar))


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


def append(model: ChatModel, row: Row, token: int) -> bool:
    """Add a token, and say whether the reply is finished."""
    row.ids.append(token)
    if token in model.end_ids:
        return True
    if row.matcher:
        row.matcher.consume_token(token)
    if row.job.stop:
        tail = model.text(row.ids[-8:])
        if any(stop in tail for stop in row.job.stop):
            return True
    row.cut = len(row.ids) >= row.job.max_tokens
    return row.cut
