"""Right and wrong answers to the exercises of checkers/learning.py."""

from statistics import fmean, median

import numpy as np
import torch


def gains(before, after, matched=True, mean=fmean):
    if matched:
        before, after = (sorted(rows, key=lambda row: row["task_id"]) for rows in (before, after))
    kinds = {row["kind"] for row in after}
    return {kind: mean([b["score"] - a["score"] for a, b in zip(before, after) if b["kind"] == kind]) for kind in kinds}


def difference_of_means(before, after):
    def mean(rows, kind):
        return np.mean([row["score"] for row in rows if row["kind"] == kind])

    return {row["kind"]: mean(after, row["kind"]) - mean(before, row["kind"]) for row in before}


ANSWERS = {
    "lora_forward": {
        "right": [
            lambda x, W, A, B, alpha: x @ W.T + alpha / len(A) * (x @ A.T) @ B.T,
            lambda x, W, A, B, alpha: torch.einsum("oi,bi->bo", W + B @ A * alpha / B.shape[1], x),
        ],
        "wrong": [
            lambda x, W, A, B, alpha: x @ W.T + alpha * (x @ A.T) @ B.T,
            lambda x, W, A, B, alpha: x @ W.T + alpha / len(B) * (x @ A.T) @ B.T,
            lambda x, W, A, B, alpha: alpha / len(A) * (x @ A.T) @ B.T,
            lambda x, W, A, B, alpha: x @ (W + alpha / len(A) * B @ A).detach().T,
            lambda x, W, A, B, alpha: (x @ W.T).detach() + alpha / len(A) * (x @ A.T) @ B.T,
        ],
    },
    "should_stop": {
        "right": [
            lambda scores, patience: len(scores) - 1 - np.argmax(scores) >= patience,
            lambda scores, patience: len(scores) > patience and max(scores[-patience:]) <= max(scores[:-patience]),
        ],
        "wrong": [
            lambda scores, patience: len(scores) - 1 - np.argmax(scores) > patience,
            lambda scores, patience: len(scores) - 1 - np.argmax(scores) == patience,
            lambda scores, patience: np.argmax(scores[::-1]) >= patience,
            lambda scores, patience: len(scores) > patience and scores[-1] <= scores[-1 - patience],
        ],
    },
    "gain_by_kind": {
        "right": [gains, difference_of_means],
        "wrong": [
            lambda before, after: gains(before, after, matched=False),
            lambda before, after: gains(before, after, mean=sum),
            lambda before, after: gains(before, after, mean=median),
            lambda before, after: gains(after, before),
        ],
    },
}
