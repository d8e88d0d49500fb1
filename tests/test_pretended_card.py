"""Sampling, training and the executor on a pretended card mix no devices, and give what the CPU gives."""

import pytest
import torch
from pretended_card import pretended_card

from scoreflow_lite import Settings, load_tasks
from scoreflow_lite.executors.calls import Request
from scoreflow_lite.executors.local import LocalBackend
from scoreflow_lite.generator import Generator
from scoreflow_lite.models.passes import last_state
from scoreflow_lite.pairs import Sample
from scoreflow_lite.train import pair_terms, train
from scoreflow_lite.workflows.operators import OPERATORS


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.zeros(3),
        lambda x: torch.cat([x.cpu(), 2 * x]),
        lambda x: torch.zeros(3)[x.long()],
        lambda x: x.sum().numpy(),
    ],
)
def test_it_refuses_what_a_card_would(mistake):
    with pretended_card():
        x = torch.ones(3).to("cuda")
        assert (x[torch.tensor([0, 1])] * torch.tensor(2.0)).device.type == "cuda" and x.cpu().numpy().sum() == 3
        with pytest.raises((RuntimeError, TypeError), match=r"one device|numpy"):
            mistake(x)


@pytest.mark.parametrize("writing", [{}, dict(free_text=True, blocks="all", winner_likelihood=1.0)])
def test_a_generator_and_an_executor_on_one_4_bit_model(tiny_llama, tmp_path, writing):
    def work(device):
        shared = dict(generator=tiny_llama, executor=tiny_llama, quantize_executor=True)
        settings = Settings(**shared, **writing, dtype="float32", learning_rate=0.01, epochs=2)
        generator, task = Generator(settings, {"custom": OPERATORS["custom"]}), load_tasks("starter")[0]
        assert generator.network.device.type == device and generator.network.is_loaded_in_4bit
        drawn, prompt = [draft.workflow for draft in generator.sample([task], 3)], generator.prompt(task)
        workflows = generator.grammar.expand("<workflow>")[:2]
        samples = [Sample(task.id, each, score, generator.ids_of(each)) for each, score in zip(workflows, (1, 0))]
        updates = train(generator, pair_terms(generator, samples, {task.id: task}, settings), settings)
        assert updates[1].logp.diff() < updates[0].logp.diff()
        generator.save(tmp_path / "adapter")
        generator.load(tmp_path / "adapter")
        requests = [Request((("user", text),), 6, 0.0) for text in ("Hello", "Hello there", "What is 2 + 2?")]
        replies = dict(LocalBackend(tiny_llama, dtype="float32", quantize=True).complete(requests, [0, 1, 2]))
        return drawn, replies, [updates[1].logp, last_state(generator.model, prompt)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scoreflow_lite.models.hardware.has_cuda", lambda: False)
        patch.setattr("scoreflow_lite.models.adapters.SMALL", 0)
        *texts, numbers = work("cpu")
    with pretended_card():
        *its_texts, its_numbers = work("cuda")
    assert its_texts == texts
    torch.testing.assert_close(its_numbers, numbers, atol=1e-3, rtol=1e-3)
