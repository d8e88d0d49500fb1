"""The generator and the trainer, on tiny random models in float32 with real NF4 weights."""

import math
import os
import socket
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import pytest
import safetensors.torch
import torch
from datasets import Dataset
from scripted import build_tiny_model
from torch.optim.optimizer import register_optimizer_step_pre_hook
from trl import DPOConfig, DPOTrainer

from scoreflow_lite import ScoreDPOTrainer, ScoreFlowError, Settings, load_tasks, processes, score_dpo_loss
from scoreflow_lite.generator import Generator
from scoreflow_lite.pairs import Sample
from scoreflow_lite.rivals.objectives import make_terms
from scoreflow_lite.runs.training import measures_of, pair_measures
from scoreflow_lite.train import train
from scoreflow_lite.warm_start import warm_start
from scoreflow_lite.workflows.grammar import assemble
from scoreflow_lite.workflows.operators import OPERATORS

TASKS = {task.id: task for task in load_tasks("starter")[:2]}
A, B = TASKS
CALLS = ["programmer()", "answer_generate()", "review(programmer())"]
WORKFLOWS = [f"def workflow():\n    return {call}" for call in CALLS]
# (task, workflow, score). The first task's pairs weigh far more than the second's, and one workflow comes twice.
SCORES = [(A, 0, 1.0), (A, 0, 1.0), (A, 1, 0.5), (A, 2, 0.0), (B, 1, 0.7), (B, 2, 0.3)]


def make_generator(model, **options):
    """No model counts as small here, so the weights stay packed in 4 bits, as on a GPU."""
    plain = dict(dtype="float32", blocks="plain", beta=0.1, lora_depth=1, epochs=2, batch_size=2, winner_likelihood=0)
    with patch("scoreflow_lite.models.adapters.SMALL", 0):
        return Generator(Settings(profile="cpu", generator=model, device="cpu", **plain | options), OPERATORS)


def make_samples(generator, scores=SCORES):
    return [Sample(task, WORKFLOWS[w], score, generator.ids_of(WORKFLOWS[w])) for task, w, score in scores]


def nudge(generator, seed=1):
    """Move off the reference, where many wrong losses agree with the right one."""
    rng = torch.Generator().manual_seed(seed)
    generator.set_weights({n: x + 0.02 * torch.randn(x.shape, generator=rng) for n, x in generator.weights().items()})


def plain_log_prob(generator, task, ids):
    prompt = generator.prompt(TASKS[task])
    logits = generator.network(input_ids=torch.tensor([[*prompt, *ids]])).logits[0, len(prompt) - 1 : -1]
    return logits.float().log_softmax(-1)[range(len(ids)), list(ids)].sum()


def total_loss(generator, terms):
    return sum(term.loss(term.inputs.logp(generator)) for term in terms)


def gradient(generator, loss):
    trained = [p for p in generator.network.parameters() if p.requires_grad]
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, trained)])


@pytest.fixture
def generator(tiny_llama):
    return make_generator(tiny_llama)


def gradients_seen(generator, work):
    """The gradient at each step of the optimizer."""
    seen = []

    def watch(*_):
        seen.append(torch.cat([p.grad.flatten() for p in generator.network.parameters() if p.grad is not None]))

    with register_optimizer_step_pre_hook(watch):
        work()
    return seen


def test_with_the_defaults_a_tasks_pull_follows_its_weight(tiny_llama):
    """The two tasks differ only in their weight. At this beta a gradient is longer than 1, so clipping would show."""
    settings = Settings(generator=tiny_llama, device="cpu", dtype="float32", learning_rate=1e-12, use_f=False, beta=1)
    generator, tasks = Generator(settings, OPERATORS), {A: TASKS[A], B: TASKS[A]}
    winner, loser = (assemble([first]) for first in generator.grammar.expand("<first>")[:2])
    scores = [(A, winner, 1), (A, loser, 0), (B, winner, 0.8), (B, loser, 0)]
    terms = make_terms(generator, [Sample(t, w, s, generator.ids_of(w)) for t, w, s in scores], tasks, settings)
    norms = sorted(g.norm().item() for g in gradients_seen(generator, lambda: train(generator, terms, settings)))
    assert norms[-1] > 1 and norms[0] / norms[-1] == pytest.approx(0.8**3, rel=1e-3)


@pytest.mark.parametrize("rows_a_pass", [1, 6])
def test_the_trainer_for_trls_users_takes_the_same_gradient(tiny_llama, tmp_path, rows_a_pass):
    generator = make_generator(tiny_llama, quantize=False, grammar=False, epochs=1)
    samples = make_samples(generator)
    rows = [
        {
            "prompt": generator.model.tokenizer.decode(generator.prompt(TASKS[w.task_id])),
            "chosen": w.workflow,
            "rejected": lo.workflow,
            "score_chosen": w.score,
            "score_rejected": lo.score,
        }
        for w in samples
        for lo in samples
        if w.task_id == lo.task_id and w.score > lo.score
    ]
    config = DPOConfig(
        tmp_path,
        beta=0.1,
        bf16=False,
        use_cpu=True,
        activation_checkpointing=False,
        report_to="none",
        max_grad_norm=0,
        max_steps=1,
        per_device_train_batch_size=rows_a_pass,
        gradient_accumulation_steps=6 // rows_a_pass,
        save_strategy="no",
    )
    tokenizer = generator.model.tokenizer
    theirs = ScoreDPOTrainer(
        generator.network, args=config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
    )
    nudge(generator)
    start = generator.weights()
    [by_rows] = gradients_seen(generator, theirs.train)
    generator = make_generator(tiny_llama, quantize=False, grammar=False, epochs=1)
    generator.set_weights(start)
    terms = make_terms(generator, samples, TASKS, generator.settings)
    [by_tasks] = gradients_seen(generator, lambda: train(generator, terms, generator.settings))
    assert (by_rows - by_tasks).norm() < 1e-3 * by_tasks.norm()
    with pytest.raises(ScoreFlowError, match="Row 0 has score_chosen = None"):
        unscored = Dataset.from_list(rows).remove_columns("score_chosen")
        ScoreDPOTrainer(tiny_llama, args=config, train_dataset=unscored, processing_class=tokenizer)


def test_the_base_is_nf4_and_only_a_float32_adapter_trains(tiny_llama):
    network = make_generator(tiny_llama, dtype="bfloat16").network
    assert {
        m.weight.quant_type for m in network.modules() if type(m).__name__ == "Linear4bit" and hasattr(m, "quant_state")
    } == {"nf4"}
    assert {("lora_" in n, p.dtype) for n, p in network.named_parameters() if p.requires_grad} == {
        (True, torch.float32)
    }


@pytest.mark.parametrize("options", [{"objective": "score_dpo"}, {"objective": "dpo"}])
def test_the_loss_equals_trls_dpo_loss(tiny_llama, tmp_path, options):
    generator = make_generator(tiny_llama, quantize=False, **options)
    scores = (1.0, 0.0) if options["objective"] == "score_dpo" else (0.6, 0.4)
    samples = make_samples(generator, [(A, 0, scores[0]), (A, 2, scores[1])])
    text = generator.model.tokenizer.decode(generator.prompt(TASKS[A]))
    oracle = DPOTrainer(
        generator.network,
        args=DPOConfig(tmp_path, beta=0.1, bf16=False, use_cpu=True, activation_checkpointing=False, report_to="none"),
        train_dataset=Dataset.from_dict({"prompt": [text], "chosen": [WORKFLOWS[0]], "rejected": [WORKFLOWS[2]]}),
        processing_class=generator.model.tokenizer,
    )
    nudge(generator)
    theirs = oracle.compute_loss(generator.network, oracle.data_collator([oracle.train_dataset[0]])).item()
    ours = total_loss(generator, make_terms(generator, samples, TASKS, generator.settings)).item()
    assert abs(theirs - math.log(2)) > 0.01
    assert ours == pytest.approx(theirs, abs=1e-4)


def pooled_pair_loss(generator, samples):
    """The paper's expectation, pair by pair, with no packing and no merging of copies."""
    with generator.using(generator.reference), torch.no_grad():
        reference = [plain_log_prob(generator, s.task_id, s.ids) for s in samples]
    r = [0.1 * (plain_log_prob(generator, s.task_id, s.ids) - ref) for s, ref in zip(samples, reference, strict=True)]
    pairs = [
        ((w.score - lo.score) ** 3, score_dpo_loss(r[i], r[j], w.score, lo.score))
        for i, w in enumerate(samples)
        for j, lo in enumerate(samples)
        if w.task_id == lo.task_id and w.score > lo.score
    ]
    return sum(d * loss for d, loss in pairs) / sum(d for d, _ in pairs)


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "sliding"])
def test_grouped_loss_and_gradient_equal_the_weighted_mean_over_pairs(architecture, tmp_path):
    kind, changes = ("mistral", {"sliding_window": 32}) if architecture == "sliding" else (architecture, {})
    generator = make_generator(build_tiny_model(kind, tmp_path, **changes))
    assert generator.model.packs_up_to(generator.model.context) == (architecture != "sliding")
    nudge(generator)
    samples = make_samples(generator)
    terms = make_terms(generator, samples, TASKS, generator.settings)
    separate, grouped = pooled_pair_loss(generator, samples), total_loss(generator, terms)
    assert grouped.item() == pytest.approx(separate.item(), abs=1e-4)
    ours, theirs = gradient(generator, grouped), gradient(generator, separate)
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_the_trainer_steps_along_the_pooled_gradient(generator):
    nudge(generator)
    samples = make_samples(generator)
    expected = gradient(generator, pooled_pair_loss(generator, samples))
    settings = replace(generator.settings, epochs=1, batch_size=2)
    seen = gradients_seen(
        generator, lambda: train(generator, make_terms(generator, samples, TASKS, settings), settings)
    )
    assert (seen[0] - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_sampling_first_does_not_change_gradients(tiny_llama, dtype):
    def measured(sample_first):
        generator = make_generator(tiny_llama, dtype=dtype)
        nudge(generator)
        if sample_first:
            generator.sample([TASKS[A]], 2, workflow_tokens=16, redraws=0)
        generator.network.train()
        return gradient(generator, plain_log_prob(generator, A, generator.ids_of(WORKFLOWS[0])))

    assert torch.equal(measured(True), measured(False))


@pytest.mark.parametrize(
    "options", [{}, {"sampled_pairs": 4}, *({"objective": name} for name in ("dpo", "sft", "ppo", "grpo"))]
)
def test_each_objective_moves_the_adapter_towards_the_winner(tiny_qwen, options):
    generator = make_generator(tiny_qwen, learning_rate=3e-3, **options)
    samples = make_samples(generator)

    def margin():
        return (plain_log_prob(generator, A, samples[0].ids) - plain_log_prob(generator, A, samples[3].ids)).item()

    def winner():
        return plain_log_prob(generator, A, samples[0].ids).item()

    measure = winner if options.get("objective") == "sft" else margin
    before = measure()
    log = train(generator, make_terms(generator, samples, TASKS, generator.settings), generator.settings)
    assert measure() > before + 0.1
    assert measures_of(log)[0].get("pair_loss", math.log(2)) == pytest.approx(math.log(2))


def test_the_reference_is_the_warm_start_in_every_iteration(tiny_llama):
    generator = make_generator(tiny_llama, warm_start_steps=2, learning_rate=3e-3)
    samples = make_samples(generator)
    untrained = plain_log_prob(generator, A, samples[0].ids).item()
    warm_start(generator, list(TASKS.values()))
    with torch.no_grad():
        warm = torch.stack([plain_log_prob(generator, A, s.ids) for s in samples[1:4]])
    assert abs(warm[0] - untrained) > 0.1
    train(generator, make_terms(generator, samples, TASKS, generator.settings), generator.settings)
    second = make_terms(generator, samples, TASKS, generator.settings)[0]
    assert pair_measures(second.loss, warm)["pair_loss"] == pytest.approx(math.log(2), abs=1e-4)
    assert pair_measures(second.loss, second.inputs.logp(generator))["margin"] > 0.01


def test_a_loss_that_is_not_finite_stops_the_run(generator):
    terms = make_terms(generator, make_samples(generator), TASKS, generator.settings)
    generator.set_weights({name: x * math.nan for name, x in generator.weights().items()})
    with pytest.raises(ScoreFlowError, match="not finite"):
        train(generator, terms, generator.settings)


def test_a_saved_adapter_gives_the_same_log_probabilities(generator, tiny_llama, tmp_path):
    nudge(generator)
    path, ids = tmp_path / "adapter.safetensors", generator.ids_of(WORKFLOWS[0])
    generator.save(path)
    other = make_generator(tiny_llama, seed=5)
    other.load(path)
    assert plain_log_prob(other, A, ids) == plain_log_prob(generator, A, ids)
    with pytest.raises(ScoreFlowError, match="lora_rank"):
        make_generator(tiny_llama, lora_rank=2).load(path)
    safetensors.torch.save_file(generator.weights(), path, {"scoreflow_lite_format": "3"})
    with pytest.raises(ScoreFlowError, match="format 3"):
        other.load(path)
    safetensors.torch.save_file(generator.weights(), path, {"scoreflow_lite_format": "2", "language": "[]"})
    with pytest.raises(ScoreFlowError, match="Cannot read the adapter"):
        other.load(path)


def test_logits_are_made_for_workflow_tokens_only_and_nothing_is_truncated(generator):
    rows, ids = [], generator.ids_of(WORKFLOWS[0])
    generator.network.get_output_embeddings().register_forward_hook(lambda _, x, y: rows.append(y.shape[1]))
    generator.log_probs(generator.prompt(TASKS[A]), [ids])
    assert rows == [len(ids)]
    with pytest.raises(ScoreFlowError, match="holds 4096"):
        generator.log_probs([5] * 4096, [ids])


@pytest.mark.parametrize("model", ["tiny_llama", "tiny_qwen"])
def test_even_a_random_model_writes_valid_varied_workflows_under_the_grammar(model, request):
    generator = make_generator(request.getfixturevalue(model), workflow_tokens=400)
    drafts = generator.sample([TASKS[A]], 6)
    end = generator.model.tokenizer.eos_token_id
    assert [(d.fault, d.redraws, d.ids.count(end), d.ids[-1]) for d in drafts] == [(None, 0, 1, end)] * 6
    assert all(generator.model.text(d.ids) == d.workflow for d in drafts)
    assert len({d.workflow for d in drafts}) > 3


def test_redraws_are_capped_and_the_template_stands_in(tiny_llama):
    generator = make_generator(tiny_llama, grammar=False, workflow_tokens=16, redraws=1)
    assert [(bool(d.fault), d.redraws) for d in generator.sample([TASKS[A]], 2)] == [(True, 1)] * 2
    assert generator.write([TASKS[A]]) == [generator.template]


def test_two_processes_give_the_gradients_of_one(tiny_llama, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    command = [sys.executable, __file__, tiny_llama, str(tmp_path / "two.pt")]
    ranks = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": r, "LOCAL_RANK": r, "OMP_NUM_THREADS": "1"})
        for r in "01"
    ]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    one, two = gradients_for_comparison(tiny_llama), torch.load(tmp_path / "two.pt")
    assert len(one) == len(two) == 5
    for alone, shared in zip(one, two):
        assert (alone - shared).norm() < 1e-3 * alone.norm()


def gradients_for_comparison(model):
    """Of two steps of the warm start, whose one term leaves a process idle, and of three steps on two terms each."""
    generator = make_generator(model, warm_start_steps=2, sampled_pairs=3)

    def work():
        warm_start(generator, list(TASKS.values()))
        train(generator, make_terms(generator, make_samples(generator), TASKS, generator.settings), generator.settings)

    return gradients_seen(generator, work)


if __name__ == "__main__":
    processes.join()
    torch.save(gradients_for_comparison(sys.argv[1]), sys.argv[2])
