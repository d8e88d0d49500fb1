"""Sampling under a grammar, from one choice to the next.

Most tokens of a workflow are forced, so the model is asked only where there is a choice. Replies that have chosen
alike so far are read once, as branches of one tree. The draws are the same as `decode`'s.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import torch
from transformers import DynamicCache

from .decoding import Job, Row, append, choose, decode, start_row
from .loading import ChatModel
from .masks import Menu, allowed_tokens
from .packing import shared_length
from .passes import logits_before

WAVE_TOKENS = 1200  # every node of a tree attends over all the others, so trees are kept small
TOKENS_A_REPLY = 16  # about what one reply adds to a tree
SHORT_MENU = 64
TOKENS_A_SHORT_MENU = 160  # it is read whole, in one pass, so a smaller tree costs no further passes


def decode_choices(model: ChatModel, jobs: Sequence[Job]) -> Iterator[Row]:
    """As `decode`, for jobs that share one grammar."""
    longest = max((len(job.prompt) + job.max_tokens for job in jobs), default=0)
    if not (jobs and jobs[0].grammar and model.packs_up_to(longest)) or longest > model.context:
        yield from decode(model, jobs)
        return
    mask = jobs[0].grammar
    short_menu = mask if isinstance(mask, Menu) and len(mask.sequences) <= SHORT_MENU else None
    for wave in waves(jobs, short_menu):
        yield from decode_wave(model, [start_row(model, index, jobs[index]) for index in wave], short_menu)


def waves(jobs: Sequence[Job], short_menu: Menu | None) -> Iterator[list[int]]:
    wave: list[int] = []
    tokens = 0
    previous: list[int] = []
    for index, job in enumerate(jobs):
        if job.prompt != previous:
            if tokens > WAVE_TOKENS:
                yield wave
                wave, tokens, previous = [], 0, []
            tokens += len(job.prompt) - shared_length(previous, job.prompt) + (TOKENS_A_SHORT_MENU if short_menu else 0)
        tokens += 0 if short_menu else TOKENS_A_REPLY
        wave.append(index)
        previous = job.prompt
    yield wave


@torch.no_grad()
def decode_wave(model: ChatModel, rows: list[Row], short_menu: Menu | None) -> list[Row]:
    reader = WholeMenu(model, rows, short_menu) if short_menu else GrowingTree(model)
    live = [row for row in rows if not skip_forced(model, row)]
    while live:
        tokens = choose(reader.logits(live), live)
        live = [row for row, token in zip(live, tokens) if not (append(model, row, token) or skip_forced(model, row))]
    return rows


def skip_forced(model: ChatModel, row: Row) -> bool:
    """Write on up to the next choice, and say whether the reply is finished."""
    while len(allowed := allowed_tokens(row.matcher)) == 1:
        row.stream.random()  # `decode` spends one number on every token
        if append(model, row, int(allowed[0])):
            return True
    return False


class WholeMenu:
    """The logits at every choice of a short menu, from a single pass."""

    def __init__(self, model: ChatModel, rows: Sequence[Row], menu: Menu) -> None:
        self.model, self.menu = model, menu
        prompts = tuple(dict.fromkeys(tuple(row.job.prompt) for row in rows))
        # The runs of a sweep that share a seed also share their warm start, and all that it writes.
        known = model.frozen.memo.menus if model.frozen else {}
        key = (adapter_digest(model.network) if model.frozen else "", menu, prompts)
        if key not in known:
            known[key] = self.read(prompts)
        self.table, self.rows = known[key]

    def read(self, prompts: Sequence[tuple[int, ...]]) -> tuple[torch.Tensor, dict[tuple[int, ...], list[int]]]:
        """The logits of the menu's tokens, and for each prompt, the rows of them that belong to `choice_points`."""
        points = choice_points(self.menu)
        pairs = [(prompt, written) for prompt in prompts for written in points]
        places = [[len(written)] for _, written in pairs]
        logits, rows = logits_before(self.model, [p for p, _ in pairs], [w for _, w in pairs], places, mask=self.menu)
        by_prompt: dict[tuple[int, ...], list[int]] = {prompt: [] for prompt in prompts}
        for (prompt, _), [row] in zip(pairs, rows):
            by_prompt[prompt].append(row)
        return logits[:, self.menu.tokens], by_prompt

    def logits(self, rows: Sequence[Row]) -> torch.Tensor:
        points = choice_points(self.menu)
        places = [self.rows[tuple(row.job.prompt)][points.index(tuple(row.ids))] for row in rows]
        logits = self.table.new_zeros(len(rows), self.model.config.vocab_size)
        logits[:, self.menu.tokens] = self.table[places]
        return logits


@lru_cache(maxsize=4)
def choice_points(menu: Menu) -> list[tuple[int, ...]]:
    """Every beginning of a text after which the menu leaves a choice."""
    beginnings = {ids[:place] for ids in menu.sequences for place in range(len(ids))}
    return sorted(written for written in beginnings if len(menu.after(written)) > 1)


def adapter_digest(network: Any) -> str:
    adapter = [x.detach().flatten().cpu() for name, x in network.named_parameters() if "lora_" in name]
    scales = {name: module.scaling for name, module in network.named_modules() if hasattr(module, "lora_A")}
    return hashlib.sha256(torch.cat(adapter).numpy().tobytes() + repr(scales).encode()).hexdigest()


class GrowingTree:
    """A prefix tree with its attention state. Each pass reads only the nodes that are new."""

    def __init__(self, model: ChatModel) -> None:
        self.network, self.cache = model.network, DynamicCache()
        self.nodes: dict[tuple[int, int], int] = {}  # (parent, token) -> node

    def logits(self, rows: Sequence[Row]) -> torch.Tensor:
        start = len(self.nodes)
        paths = [self.path([*row.job.prompt, *row.ids]) for row in rows]
        tokens = [token for _, token in list(self.nodes)[start:]]
        visible = torch.zeros(len(tokens), len(self.nodes), dtype=torch.bool)
        for path in map(torch.tensor, set(paths)):
            new = path[path >= start]
            visible[new[:, None] - start, path] = path <= new[:, None]  # a node sees itself and its ancestors
        ends = sorted({path[-1] for path in paths})
        device = self.network.device
        logits = self.network(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=(visible.sum(1) - 1)[None].to(device),
            attention_mask=visible[None, None].to(device),
            cache=self.cache,
            use_cache=True,
            logits_to_keep=torch.tensor(ends, device=device) - start,
        ).logits[0]
        return logits[[ends.index(path[-1]) for path in paths]].float()

    def path(self, sequence: Sequence[int]) -> tuple[int, ...]:
        path = [-1]
        for token in sequence:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        return tuple(path[1:])
