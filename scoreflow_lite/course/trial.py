"""A short real run of a profile's own models: sampling, scoring and one update, each timed."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import psutil
import torch

from ..errors import ScoreFlowError
from ..generator import Draft, Generator
from ..models.resident import frozen_model
from ..pairs import Sample
from ..scoring import Scorer, open_scorer
from ..settings import Settings
from ..tasks import Task, load_tasks
from ..train import pair_terms, train
from ..workflows.quality import canonical
from ..workflows.templates import template_for

ROUNDING = 1e-4  # two passes with the same weights can differ by less than this
TASKS = {"cuda": 48, "other": 4}  # a card shows its speed only with a full batch
REPLY_TOKENS = 48
SAMPLES = 8
# Whatever a run trains with, one small step of plain Score-DPO must raise the margin.
ONE_STEP: dict[str, Any] = dict(sampled_pairs=None, epochs=1, batch_size=1, learning_rate=1e-4, beta=0.1, use_f=True)
VARIED: dict[str, Any] = dict(
    grammar=True, free_text=False, reject_template=False, temperature=1.5, top_p=1.0, redraws=0
)


@dataclass
class Trial:
    """What has been measured so far, so that a failure still leaves a report."""

    lines: dict[str, str] = field(default_factory=dict)
    seconds_a_sample: float = 0.0
    seconds_a_token: float = 0.0  # of a reply, with the reading of its prompt
    seconds_an_update: float = 0.0

    def run(self, settings: Settings, on_cuda: bool) -> None:
        # Starter tasks need no download. A cache of its own makes every call a real one.
        tasks = load_tasks("starter")[: TASKS["cuda" if on_cuda and not settings.base_url else "other"]]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            short = settings.reply_tokens if settings.base_url else min(settings.reply_tokens, REPLY_TOKENS)
            real = replace(settings, score_table=False, recorded=False, cache=cache, reply_tokens=short, operators=None)
            settings = replace(real, **ONE_STEP, **VARIED)
            scorer = open_scorer(settings)
            generator = Generator(settings, scorer.operators)
            drafts = self.sample(generator, tasks[0])
            self.update(generator, drafts)
            self.score(scorer, tasks)

    def sample(self, generator: Generator, task: Task) -> list[Draft]:
        start = time.perf_counter()
        drafts = generator.sample([task], SAMPLES)
        seconds = time.perf_counter() - start
        distinct = list({canonical(draft.workflow): draft for draft in drafts if not draft.fault}.values())
        if len(distinct) < 2:
            raise ScoreFlowError("Sampling gave fewer than two valid workflows. Try --dtype float32.")
        self.seconds_a_sample = seconds / SAMPLES
        rate = sum(len(draft.ids) for draft in drafts) / seconds
        self.lines["sampling"] = f"{len(distinct)} distinct valid workflows of {SAMPLES}, {rate:.1f} tokens a second"
        return distinct

    def update(self, generator: Generator, drafts: list[Draft]) -> None:
        """Prefer the first of the generator's own samples to the others, and see that it gains on them."""
        task, settings = drafts[0].task, generator.settings
        samples = [Sample(task.id, draft.workflow, float(draft is drafts[0]), draft.ids) for draft in drafts]
        [term] = pair_terms(generator, samples, {task.id: task}, settings)
        start = time.perf_counter()
        train(generator, [term], settings)
        self.seconds_an_update = time.perf_counter() - start
        with torch.no_grad():
            margin = term.loss(term.inputs.logp(generator))[1]["margin"]
        if not margin > ROUNDING:
            raise ScoreFlowError(f"Training does not work here: the margin is {margin:.3f}. Try --dtype float32.")
        self.lines["one update"] = f"{self.seconds_an_update:.1f} s; the margin rose from 0 to {margin:.3f}"

    def score(self, scorer: Scorer, tasks: list[Task]) -> None:
        if not scorer.settings.base_url:  # loading is not timed
            s = scorer.settings
            frozen_model(s.executor, s.device, s.dtype, s.quantize_executor)
        start = time.perf_counter()
        scored = scorer.score([(template_for(scorer.operators), task) for task in tasks], repeats=1)
        seconds = time.perf_counter() - start
        replies = [reply for each in scored for reply in each.traces[0].replies]
        if not any(reply.text.strip() for reply in replies):
            raise ScoreFlowError("The executor wrote nothing but empty replies. Try --dtype float32.")
        self.seconds_a_token = seconds / sum(reply.reply_tokens or len(reply.text.split()) for reply in replies)
        right = sum(each.score == 1 for each in scored)
        self.lines["scoring"] = f"{right} of {len(tasks)} right, {1 / self.seconds_a_token:.1f} reply tokens a second"


@contextmanager
def peak_memory(on_cuda: bool) -> Iterator[list[int]]:
    """Afterwards, the list's largest entry is the most bytes that the process held: on the card, or in memory."""
    readings, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            readings.append(psutil.Process().memory_info().rss)

    if not on_cuda:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield readings
    finally:
        done.set()
        readings.append(torch.cuda.max_memory_reserved() if on_cuda else psutil.Process().memory_info().rss)
