"""Scores of one set of predictions. Targets and predictions are class indices."""

import numpy as np

from hvdc_jax.data.dataset import Dataset

NAMES = ("accuracy", "detection_accuracy", "precision", "recall", "f1")


def healthy_index(data: Dataset) -> int | None:
    """Where the healthy label stands among the classes."""
    return None if data.healthy is None else data.classes.tolist().index(data.healthy)


def score(targets: np.ndarray, predictions: np.ndarray, healthy: int | None) -> dict[str, float]:
    """Top-1 accuracy; healthy against faulty, NaN without a healthy class; macro precision, recall and F1."""
    from sklearn.metrics import precision_recall_fscore_support

    macro = precision_recall_fscore_support(targets, predictions, average="macro", zero_division=0)[:3]
    detection = np.nan if healthy is None else np.mean((targets == healthy) == (predictions == healthy))
    return dict(zip(NAMES, map(float, (np.mean(targets == predictions), detection, *macro)), strict=True))
