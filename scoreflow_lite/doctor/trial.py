"""What `doctor` really runs. Each step is timed, and raises an error if its result is wrong."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
import torch

from ..errors import ScoreFlowError
from ..executors.executor import open_executor
from ..generator import Generator
from ..models.checkpointing import training_mode
from ..models.memory import LARGEST_PASS
from ..models.resident import frozen_model
from ..pairs import Sample
from ..runs.checkpoints import adapter_path
from ..runs.training import search
from ..scoring import Scorer, open_scorer
from ..settings import Settings
from ..tasks import Task
from ..tasks.loading import load_tasks, splits_of
from ..train import pair_terms, train
from ..workflows.operators import operators_for
from ..workflows.runner import run_workflows

ROUNDING = 1e-4  # two passes with the same weights can differ by less than this
TASKS, TASKS_ON_A_CARD = 4, 48  # a card shows its speed only with a full batch
# Whatever a run trains with, a few steps of plain Score-DPO must lower its loss, by more than bfloat16 rounds.
FEW_STEPS: dict[str, Any] = dict(sampled_pairs=None, epochs=4, batch_size=1, learning_rate=3e-4, beta=0.5, use_f=True)
VALID: dict[str, Any] = dict(grammar=True, free_text=False, reject_template=False, redraws=0)
SHORT_RUN: dict[str, Any] = dict(score_table=True, n_train=16, n_validation=8)


@dataclass
class Trial:
    """What has been measured so far, so that a failure still leaves a report."""

    scratch: Path
    on_cuda: bool
    lines: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)  # of one task's sampling, reference and update; of a call

    def run(self, settings: Settings) -> None:
        """Starter tasks need no download, and an empty cache makes every call a real one."""
        settings = replace(settings, score_table=False, recorded=False, cache=str(self.scratch), **FEW_STEPS, **VALID)
        tasks = load_tasks("starter")
        with self.peak_memory("peak memory"):
            generator = Generator(settings, operators_for("mixed", settings.operators))
            self.sample(generator, tasks[:TASKS])
            self.update(generator, tasks[0])
            self.reply(generator, tasks[: TASKS_ON_A_CARD if self.on_cuda and not settings.base_url else TASKS])

    def run_the_rest(self, settings: Settings) -> None:
        """The paths that only `doctor --full` takes, with this generator and the recipe of the lessons."""
        profile = "gpu" if settings.profile in ("gpu", "paper") else "cpu"
        model = settings.values(("generator", "device", "dtype", "quantize"))
        settings = Settings.create(profile=profile, cache=self.scratch, **model, **SHORT_RUN)
        scorer = open_scorer(settings)
        generator = Generator(settings, scorer.operators)
        with self.peak_memory("pass memory"):
            self.largest_pass(generator)
        with self.peak_memory("run memory"):
            self.short_run(generator, scorer)

    def sample(self, generator: Generator, tasks: Sequence[Task]) -> None:
        generator.sample(tasks[:1])  # the first call also builds the grammar's mask
        with self.timing("sampling", len(tasks) - 1):
            drafts = generator.sample(tasks[1:], generator.settings.k)
        valid = sum(not draft.fault for draft in drafts)
        if not valid:
            raise ScoreFlowError(f"Sampling gave no valid workflow: {drafts[0].fault}.")
        self.lines["sampling"] = f"{valid} of {len(drafts)} workflows valid, {self.seconds['sampling']:.2f} s a task"

    def update(self, generator: Generator, task: Task) -> None:
        """Prefer one of a few random workflows to the others, and see that it gains on them."""
        drafts = generator.explore([task], 8)
        samples = [Sample(task.id, draft.workflow, float(draft is drafts[0]), draft.ids) for draft in drafts]
        with self.timing("reference"):
            [term] = pair_terms(generator, samples, {task.id: task}, generator.settings)
        with torch.no_grad():
            before = term.loss(term.inputs.logp(generator)).item()
        train(generator, [term], generator.settings)
        with torch.no_grad():
            after = term.loss(term.inputs.logp(generator)).item()
        if not after < before - ROUNDING:
            raise ScoreFlowError(f"Training does not work here: the loss is still {after:.3f}. Try --dtype float32.")
        with self.timing("update"):  # timed apart, since the first ones also set torch's optimizer up
            train(generator, [term], replace(generator.settings, epochs=1))
        self.lines["updates"] = f"{self.seconds['update']:.2f} s each; the loss fell from {before:.3f} to {after:.3f}"

    def reply(self, generator: Generator, tasks: Sequence[Task]) -> None:
        settings = generator.settings
        if not settings.base_url:  # loading is not timed
            frozen_model(settings.executor, settings.device, settings.dtype, settings.quantize_executor)
        executor, executions = open_executor(settings), [(generator.template, task, 0) for task in tasks]
        with self.timing("call", len(tasks)):
            traces = run_workflows(executions, executor, generator.operators, settings)
        replies = [reply for trace in traces for reply in trace.replies]
        if not any(reply.text.strip() for reply in replies):
            raise ScoreFlowError("The executor wrote nothing but empty replies. Try --dtype float32.")
        tokens = sum(reply.reply_tokens or len(reply.text.split()) for reply in replies)
        rate, finished = tokens / len(tasks) / self.seconds["call"], sum(not reply.cut for reply in replies)
        self.lines["replies"] = f"{finished} of {len(replies)} finished, {rate:.1f} tokens a second"

    def largest_pass(self, generator: Generator) -> None:
        """Every workflow of the menu after a long prompt, with activation checkpointing."""
        length, prompt = LARGEST_PASS[0], generator.prompt(load_tasks("starter")[0])
        workflows = [generator.ids_of(each) for each in generator.grammar.expand("<workflow>")]
        with self.timing("largest pass"), training_mode(generator.model, checkpointing=True):
            generator.log_probs((prompt * length)[:length], workflows).sum().backward()
        gradients = [each.grad for each in generator.network.parameters() if each.grad is not None]
        if not 0 < torch.nn.utils.get_total_norm(gradients) < torch.inf:
            raise ScoreFlowError("With checkpointing, the gradient is 0 or not finite. Try --dtype float32.")
        generator.network.zero_grad()
        self.lines["largest pass"] = f"{self.seconds['largest pass']:.1f} s, with checkpointing"

    def short_run(self, generator: Generator, scorer: Scorer) -> None:
        """One iteration on the score table, and a second that resumes from what the first one saved."""
        splits, folder = splits_of(scorer.settings), self.scratch / "run"
        with self.timing("short run"):
            for iterations in (1, 2):
                anew = open_scorer(scorer.settings.changed(iterations=iterations))
                history = search(anew, splits.train, splits.validation, folder).history
        scores = []
        for iteration in (0, len(history) - 1):
            generator.load(adapter_path(folder, iteration))
            scores.append(fmean(expected_score(generator, scorer, task) for task in splits.train))
        change = (
            f"the expected score on {len(splits.train)} training tasks went from {scores[0]:.3f} to {scores[1]:.3f}"
        )
        if len(history) < 3 or not scores[1] > scores[0] + ROUNDING:
            raise ScoreFlowError(f"The generator does not learn here: {change}. Try --dtype float32.")
        self.lines["short run"] = f"{self.seconds['short run']:.0f} s, resumed once; {change}"

    @contextmanager
    def timing(self, name: str, count: int = 1) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.on_cuda:
            torch.cuda.synchronize()
        self.seconds[name] = (time.perf_counter() - start) / count

    @contextmanager
    def peak_memory(self, name: str) -> Iterator[None]:
        """Report the most that the process holds meanwhile: on the card, or else in memory."""
        readings, done = [psutil.Process().memory_info().rss], threading.Event()

        def watch() -> None:
            while not done.wait(0.05):
                readings.append(psutil.Process().memory_info().rss)

        if self.on_cuda:
            torch.cuda.reset_peak_memory_stats()
        else:
            threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self.lines[name] = f"{(torch.cuda.max_memory_reserved() if self.on_cuda else max(readings)) / 1e9:.1f} GB"


@torch.no_grad()
def expected_score(generator: Generator, scorer: Scorer, task: Task) -> float:
    """Each workflow's score, weighted by its chance of being sampled. So it holds no luck of the draw."""
    menu = generator.grammar.expand("<workflow>")
    chances = generator.log_pi(generator.prompt(task), [generator.ids_of(each) for each in menu]).exp().tolist()
    scored = scorer.score([(each, task) for each in menu])
    return float(sum(chance * each.score for chance, each in zip(chances, scored)))
