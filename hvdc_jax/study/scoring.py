"""A finished fit's row of the results."""

from typing import Any

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.splits import Split
from hvdc_jax.study import metrics
from hvdc_jax.study.results import CHOSEN, FitResult
from hvdc_jax.training.batches import Outcome
from hvdc_jax.training.method import record_scores


def scored(data: Dataset, split: Split, outcome: Outcome) -> FitResult:
    predictions = record_scores(outcome.scores).argmax(axis=-1)
    targets = data.targets[split.test]
    scores: dict[str, Any] = metrics.score(targets, predictions[split.test], metrics.healthy_index(data))
    scores["train_accuracy"] = float(np.mean(predictions[split.train] == data.targets[split.train]))
    scores["window_accuracy"] = float(np.mean(outcome.scores[split.test].argmax(axis=-1) == targets[:, None]))
    if outcome.diverged:
        scores, predictions = dict.fromkeys(scores, np.nan), np.full_like(predictions, -1)
    scores |= {
        "diverged": outcome.diverged,
        "epochs": len(outcome.losses),
        "train_records": len(split.train),
        "test_records": len(split.test),
        "train_seconds": outcome.train_seconds,
        "test_seconds": outcome.score_seconds * len(split.test) / len(data),
    } | {CHOSEN + name: value for name, value in outcome.chosen.items()}
    return FitResult(scores, split.test, predictions[split.test], outcome.losses, outcome.kept_channels)
