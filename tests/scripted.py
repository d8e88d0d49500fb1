"""Stand-ins for real models, for tests only."""

import json
import zlib
from dataclasses import dataclass, field, replace

from scoreflow_lite import load_tasks
from scoreflow_lite.executors.calls import Reply
from scoreflow_lite.profiles import MENU_OPERATORS, SMALL
from scoreflow_lite.scoring import open_scorer, replay
from scoreflow_lite.workflows.grammar import grammar_for
from scoreflow_lite.workflows.operators import operators_for


@dataclass
class ScriptedBackend:
    """Answers each request with `script(request)`, and keeps the requests."""

    script: object
    requests: list = field(default_factory=list)
    identity: dict = field(default_factory=lambda: {"model": "scripted"})

    def complete(self, requests, seeds):
        for place, request in enumerate(requests):
            self.requests.append(request)
            text = self.script(request)
            yield place, Reply(text, sum(len(turn.split()) for _, turn in request.messages), len(text.split()))


def scripted_scorer(script, settings, family="mixed", **options):
    scorer = open_scorer(settings, family, **options)
    return replace(scorer, executor=replace(scorer.executor, backend=ScriptedBackend(script)))


def plant_table(monkeypatch, grade):
    """A made-up score table for the starter set, where a run of a workflow gets `grade(workflow, repeat)`."""
    menu = grammar_for(operators_for("mixed", MENU_OPERATORS), blocks="checks").expand("<workflow>")
    runs, calls = {}, []
    for task in load_tasks("starter"):
        runs[replay.key_of(task)] = [[[grade(each, n), [len(calls) + n]] for n in range(3)] for each in menu]
        calls += [[100, 10 * n] for n in (1, 2, 3)]
    table = {"format": 1, "workflows": menu, "runs": runs, "calls": calls}
    monkeypatch.setattr(replay, "read_table", lambda *_: table)


def programs_win(workflow, repeat):
    """A grade for `plant_table`: always right after a first program, and else right at most once in three."""
    return float("programmer()" in workflow.splitlines()[1] or (repeat == 1 and "agree" in workflow))


def build_tiny_model(architecture, folder, **changes):
    """A two-layer random network with SmolLM2's tokenizer, saved as a model folder."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SMALL)
    config = AutoConfig.for_model(
        architecture, vocab_size=len(tokenizer), hidden_size=64, intermediate_size=128, num_hidden_layers=2,
        num_attention_heads=4, num_key_value_heads=2, max_position_embeddings=4096, initializer_range=0.1,
        bos_token_id=tokenizer.bos_token_id, eos_token_id=tokenizer.eos_token_id, pad_token_id=None, **changes,
    )  # fmt: skip
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def right_on_some(tasks):
    """A script for `ScriptedServer`: right on two prompts in three, by their text alone."""

    def reply(messages):
        prompt = messages[-1]["content"]
        task = next(task for task in tasks if prompt.startswith(task.problem))
        draw = zlib.crc32(json.dumps(messages).encode())
        return f"Thought {draw % 7}.\nAnswer: {task.answer if draw % 3 else -1}"

    return reply


def pretend(monkeypatch, capability=None, apple=False, cpu_flags=(), cuda="13.0", kernels=True):
    """Hardware that this machine need not have."""
    import torch

    monkeypatch.setattr("scoreflow_lite.models.hardware.multiplies_on", lambda device: kernels)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: apple)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(cpu_flags, True))
