"""Scores of one set of predictions. Targets and predictions are class indices."""

import numpy as np

from hvdc_jax.data.dataset import Dataset

NAMES = ("accuracy", "detection_accuracy", "precision", "recall", "f1")


def healthy_index(data: Dataset) -> int | None:
    """Where the healthy label stands among the classes."""
    return None if data.healthy is None else data.classes.tolist().index(data.healthy)


def score(targets: np.ndarray, predictions: np.ndarray, healthy: int | None) -> dict[str, float]:
    """Top-1 accuracy; healthy against faulty, NaN without a healthy class; macro precision, recall and F1."""
    # Counted here, since importing scikit-learn's would take a third of an `evaluate`.
    size = max(targets.max(), predictions.max()) + 1
    true, named, right = (
        np.bincount(x, minlength=size) for x in (targets, predictions, targets[targets == predictions])
    )
    parts = right / np.maximum(named, 1), right / np.maximum(true, 1), 2 * right / np.maximum(true + named, 1)
    macro = [part[true + named > 0].mean() for part in parts]
    detection = np.nan if healthy is None else np.mean((targets == healthy) == (predictions == healthy))
    return dict(zip(NAMES, map(float, (np.mean(targets == predictions), detection, *macro)), strict=True))
