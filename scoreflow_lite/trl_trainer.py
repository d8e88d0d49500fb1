"""Score-DPO for TRL's users: a `DPOTrainer` for any preference data that has scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any

import torch
from datasets import IterableDataset
from trl import DPOTrainer
from trl.trainer.utils import selective_log_softmax

from . import pairs
from .errors import ScoreFlowError
from .loss import PairBatch, PairLoss, score_dpo

SCORES = ("score_chosen", "score_rejected")
# The options that change TRL's own loss, which ours replaces, each with the value that turns it off.
TRL_LOSSES = dict(
    loss_type=["sigmoid"], loss_weights=None, ld_alpha=None, f_divergence_type="reverse_kl", label_smoothing=0,
    use_weighting=False,
)  # fmt: skip
STREAM_ROWS = 1000  # a stream may have no end, so its mean weight is taken from this many rows


@dataclass(frozen=True)
class ScoreCollator:
    """TRL's own collator drops the columns that it does not know."""

    collate: Callable[[list[dict[str, Any]]], dict[str, Any]]

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        scores = torch.tensor([scores_of(row, "A row") for row in rows])
        return self.collate(rows) | dict(zip(SCORES, scores.unbind(1)))


class ScoreDPOTrainer(DPOTrainer):
    """Takes `DPOTrainer`'s arguments, and data with the further columns `score_chosen` and `score_rejected`.

    The loss is the mean over rows, each weighted by d = (score_chosen - score_rejected)^alpha, or by your own `d`.
    `loss` is a pair loss, as in loss.py.
    """

    def __init__(
        self, *args: Any, alpha: float = 3.0, d: pairs.Weigh | None = None, loss: PairLoss = score_dpo, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if changed := [name for name, off in TRL_LOSSES.items() if getattr(self.args, name) != off]:
            raise ScoreFlowError(f"Score-DPO has no {changed[0]}. Leave it out, or pass a pair loss as `loss`.")
        self.args.remove_unused_columns = False
        self.data_collator: Any = ScoreCollator(self.data_collator)
        self.d, self.pair_loss = d or partial(pairs.d, alpha=alpha), loss
        # Over the whole data set: within a batch of one, every weight would be 1.
        rows: Any = self.train_dataset
        rows = islice(rows, STREAM_ROWS) if isinstance(rows, IterableDataset) else rows
        weights = [self.weight(*scores_of(row, f"Row {number}")) for number, row in enumerate(rows)]
        self.mean_weight = fmean(weights or [0])
        if not self.mean_weight > 0:
            raise ScoreFlowError(
                f"None of the {len(weights):,} rows that were read has any weight: "
                "score_chosen never exceeds score_rejected, or d is always 0."
            )

    def weight(self, s_w: float, s_l: float) -> float:
        return float(self.d(s_w, s_l)) if s_w > s_l + pairs.TIE else 0.0

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        s_w, s_l = (inputs[name] for name in SCORES)
        text = {name: value for name, value in inputs.items() if name not in SCORES}
        if "ref_chosen_logps" in text:
            reference = text["ref_chosen_logps"], text["ref_rejected_logps"]
        else:
            reference = self.compute_ref_log_probs(self.ref_model or self.model, text)

        # The batch holds every chosen reply, and then every rejected one.
        ids, counted = text["input_ids"], text["completion_mask"][:, 1:]
        outputs = model(input_ids=ids, attention_mask=text["attention_mask"], use_cache=False)
        each_token = selective_log_softmax(outputs.logits[:, :-1], ids[:, 1:]).float()
        logp_w, logp_l = (each_token * counted).sum(1).chunk(2)
        len_w, len_l = counted.sum(1).float().chunk(2)

        batch = PairBatch(logp_w, logp_l, reference[0], reference[1], len_w, len_l, s_w, s_l, self.beta)
        self.note_rewards(batch.r_w.detach(), batch.r_l.detach(), "train" if model.training else "eval")
        each = self.pair_loss(batch)
        weights = each.new_tensor(list(map(self.weight, s_w.tolist(), s_l.tolist()))) / self.mean_weight
        loss = (weights * each).mean()
        return (loss, outputs) if return_outputs else loss

    def note_rewards(self, r_w: torch.Tensor, r_l: torch.Tensor, mode: str) -> None:
        """TRL's `rewards/*`, as it defines them: before f and d."""
        rewards = {"chosen": r_w, "rejected": r_l, "accuracies": (r_w > r_l).float(), "margins": r_w - r_l}
        for name, values in rewards.items():
            self._metrics[mode][f"rewards/{name}"].append(self.accelerator.gather(values).mean().item())


def scores_of(row: dict[str, Any], where: str) -> tuple[float, float]:
    s_w, s_l = (row.get(name) for name in SCORES)
    if not (isinstance(s_w, int | float) and isinstance(s_l, int | float) and 0 <= s_l <= s_w <= 1):
        raise ScoreFlowError(
            f"{where} has score_chosen = {s_w} and score_rejected = {s_l}. "
            "Both must be numbers from 0 to 1, and the chosen one may not be lower."
        )
    return float(s_w), float(s_l)
