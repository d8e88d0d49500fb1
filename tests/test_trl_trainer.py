"""`ScoreDPOTrainer` as TRL's users meet it. test_training.py holds its gradient equal to ours."""

from dataclasses import replace

import pytest
from datasets import Dataset
from trl import DPOConfig, DPOTrainer

from scoreflow_lite import ScoreDPOTrainer, ScoreFlowError, trl_trainer

ROWS = [
    {"prompt": f"Double {n}.", "chosen": f" {2 * n}", "rejected": " 0", "score_chosen": 0.9, "score_rejected": 0.2}
    for n in range(1, 5)
]


@pytest.fixture
def config(tmp_path):
    sizes = dict(max_steps=2, per_device_train_batch_size=2, logging_steps=1, learning_rate=1e-2)
    return DPOConfig(tmp_path, use_cpu=True, bf16=False, report_to="none", save_strategy="no", **sizes)


def test_it_trains_on_a_stream_without_an_end_and_checks_its_later_rows(tiny_llama, config, monkeypatch):
    def trainer(rows):
        stream = Dataset.from_list(rows).to_iterable_dataset().repeat(None)
        return ScoreDPOTrainer(tiny_llama, args=config, train_dataset=stream)

    assert trainer(ROWS).train().global_step == 2
    monkeypatch.setattr(trl_trainer, "STREAM_ROWS", 1)
    with pytest.raises(ScoreFlowError, match="A row has score_chosen = 7"):
        trainer([ROWS[0], ROWS[1] | {"score_chosen": 7.0}]).train()


@pytest.mark.parametrize("option", [{"ld_alpha": 0.5}, {"loss_type": ["ipo"]}, {"label_smoothing": 0.1}])
def test_it_refuses_the_options_of_trls_own_losses(tiny_llama, config, option):
    with pytest.raises(ScoreFlowError, match=f"no {min(option)}"):
        ScoreDPOTrainer(tiny_llama, args=replace(config, **option), train_dataset=Dataset.from_list(ROWS))


def test_it_logs_the_rewards_that_trl_logs(tiny_llama, config):
    pairs = Dataset.from_list([row | {"score_chosen": 1.0, "score_rejected": 0.0} for row in ROWS])  # so it is DPO
    logged = []
    for kind in (DPOTrainer, ScoreDPOTrainer):
        trainer = kind(tiny_llama, args=config, train_dataset=pairs)
        trainer.train()
        logged.append({name: x for name, x in trainer.state.log_history[1].items() if name.startswith("rewards/")})
    assert len(logged[0]) == 4 and logged[0]["rewards/margins"] != 0
    assert logged[1] == pytest.approx(logged[0], abs=1e-3)
