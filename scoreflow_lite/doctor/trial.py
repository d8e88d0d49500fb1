"""What `doctor` really runs. Each step gives a line of the report, or raises an error if its result is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
import torch

from ..commands import optimize
from ..errors import ScoreFlowError
from ..executors.calls import Request
from ..executors.executor import open_executor
from ..generator import Generator
from ..models.checkpointing import training_mode
from ..pairs import Sample
from ..runs.folder import adapter_path
from ..sandbox import run_program
from ..scoring import open_scorer
from ..settings import Settings
from ..tasks import Task
from ..tasks.loading import load_tasks, splits_of
from ..train import pair_terms, train
from ..workflows.operators import operators_for
from ..workflows.runner import run_workflows

ROUNDING = 1e-4  # two passes with the same weights can differ by less than this
LONG_PROMPT = 900  # tokens
# Whatever a run trains with, a few steps of plain Score-DPO must lower its loss, by more than bfloat16 rounds.
FEW_STEPS: dict[str, Any] = dict(sampled_pairs=None, epochs=4, batch_size=1, learning_rate=3e-4, beta=0.5, use_f=True)
VALID: dict[str, Any] = dict(grammar=True, free_text=False, reject_template=False, redraws=0)
SHORT_RUN: dict[str, Any] = dict(score_table=True, iterations=1, n_train=16, n_validation=8, n_test=8)


def trial(settings: Settings, full: bool, scratch: Path) -> Iterator[tuple[str, str]]:
    """Starter tasks need no download, and an empty cache makes every call a real one."""
    if (result := run_program("print(6 * 7)")).output.strip() != "42":
        raise ScoreFlowError(f"The sandbox cannot run a program: {result.error}")
    yield "sandbox", "works"
    settings = replace(settings, score_table=False, recorded=False, cache=str(scratch), **FEW_STEPS, **VALID)
    tasks, generator = load_tasks("starter"), Generator(settings, operators_for("mixed", settings.operators))
    on_a_card = next(generator.network.parameters()).is_cuda
    yield "sampling", sample(generator, tasks[:4])
    yield "updates", update(generator, tasks[0])
    # A card shows its speed only with a full batch.
    yield "replies", reply(generator, tasks[: 48 if on_a_card and not settings.base_url else 4])
    if full:
        yield "largest pass", largest_pass(generator, tasks[0])
        del generator
        yield "short run", short_run(settings, scratch)
    held = torch.cuda.max_memory_reserved() if on_a_card else psutil.Process().memory_info().rss
    yield "memory", f"{held / 1e9:.1f} GB " + ("of the card at the peak" if on_a_card else "held at the end")


def sample(generator: Generator, tasks: Sequence[Task]) -> str:
    generator.sample(tasks[:1])  # the first call also builds the grammar's mask
    start = perf_counter()
    drafts = generator.sample(tasks[1:], generator.settings.k)
    if not (valid := sum(not draft.fault for draft in drafts)):
        raise ScoreFlowError(f"Sampling gave no valid workflow: {drafts[0].fault}.")
    return f"{valid} of {len(drafts)} workflows valid, {(perf_counter() - start) / len(tasks[1:]):.2f} s per task"


def update(generator: Generator, task: Task) -> str:
    """Prefer one of a few random workflows to the others, and see that it gains on them."""
    drafts = generator.explore([task], 8)
    samples = [Sample(task.id, draft.workflow, float(draft is drafts[0]), draft.ids) for draft in drafts]
    [term] = pair_terms(generator, samples, {task.id: task}, generator.settings)
    before = term.loss(term.inputs.logp(generator)).item()
    train(generator, [term], generator.settings)
    after = term.loss(term.inputs.logp(generator)).item()
    if not after < before - ROUNDING:
        raise ScoreFlowError(f"Training does not work here: the loss is still {after:.3f}. Try --dtype float32.")
    start = perf_counter()  # timed apart, since the first updates also set torch's optimizer up
    train(generator, [term], replace(generator.settings, epochs=1))
    return f"{perf_counter() - start:.2f} s each; the loss fell from {before:.3f} to {after:.3f}"


def reply(generator: Generator, tasks: Sequence[Task]) -> str:
    settings, executor = generator.settings, open_executor(generator.settings)
    if not settings.base_url:  # this loads the model, which is not timed
        executor.ask([Request((("user", "Hello"),), 1, 0)])
    start = perf_counter()
    traces = run_workflows([(generator.template, task, 0) for task in tasks], executor, generator.operators, settings)
    replies = [each for trace in traces for each in trace.replies]
    rate = sum(each.reply_tokens or 0 for each in replies) / (perf_counter() - start)
    if not (finished := sum(bool(each.said.strip()) and not each.cut for each in replies)):
        cause = replies[0].error or "each was empty or cut. Raise reply_tokens, or try --dtype float32."
        raise ScoreFlowError(f"None of the executor's {len(replies)} replies finished: {cause}")
    return f"{finished} of {len(replies)} finished" + (f", {rate:.1f} tokens a second" if rate else "")


def largest_pass(generator: Generator, task: Task) -> str:
    """Two dozen random workflows after a long prompt, with activation checkpointing."""
    workflows = [draft.ids for draft in generator.explore([task], 24)]
    start = perf_counter()
    with training_mode(generator.model, checkpointing=True):
        generator.log_probs((generator.prompt(task) * LONG_PROMPT)[:LONG_PROMPT], workflows).sum().backward()
    gradients = [each.grad for each in generator.network.parameters() if each.grad is not None]
    if not 0 < torch.nn.utils.get_total_norm(gradients) < torch.inf:
        raise ScoreFlowError("With checkpointing, the gradient is 0 or not finite. Try --dtype float32.")
    return f"{perf_counter() - start:.1f} s, with checkpointing"


def short_run(settings: Settings, scratch: Path) -> str:
    """A whole run on the score table, with this generator and the recipe of the lessons."""
    profile = "gpu" if settings.profile in ("gpu", "paper") else "cpu"
    model = settings.values(("generator", "device", "dtype", "quantize", "cache"))
    run = optimize("scoreflow", profile=profile, out=scratch / "run", **model, **SHORT_RUN)
    scorer, tasks, scores = open_scorer(run.settings), splits_of(run.settings).train, []
    generator = Generator(run.settings, scorer.operators)
    menu = generator.grammar.expand("<workflow>")
    grades = torch.tensor([[each.score for each in scorer.score([(one, task) for one in menu])] for task in tasks])
    for iteration in (0, 1):  # each workflow's score is weighted by its chance, so this holds no luck of the draw
        generator.load(adapter_path(run.folder, iteration))
        with torch.no_grad():
            log_pi = [generator.log_pi(generator.prompt(task), list(map(generator.ids_of, menu))) for task in tasks]
        scores.append((torch.stack(log_pi).exp().cpu() * grades).sum(1).mean().item())
    change = f"the expected score on {len(tasks)} training tasks went from {scores[0]:.3f} to {scores[1]:.3f}"
    if not scores[1] > scores[0] + ROUNDING:
        raise ScoreFlowError(f"The generator does not learn here: {change}. Try --dtype float32.")
    return f"{run.summary['seconds']:.0f} s; {change}"
