"""Scores of one set of predictions. Targets and predictions are class indices."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from hvdc_jax.training.method import Target

NO_CLASS = -1  # The prediction "unknown", which is always wrong.


def score(targets: np.ndarray, predictions: np.ndarray, healthy: int | None) -> dict[str, float]:
    """Top-1 accuracy; healthy against faulty, NaN without a healthy class; macro precision, recall and F1."""
    is_known = predictions != NO_CLASS
    classes = np.union1d(targets, predictions[is_known])
    macro = precision_recall_fscore_support(targets, predictions, labels=classes, average="macro", zero_division=0)
    detection = np.nan if healthy is None else np.mean(((targets == healthy) == (predictions == healthy)) & is_known)
    scores = np.mean(targets == predictions), detection, *macro[:3]
    return dict(zip(("accuracy", "detection_accuracy", "precision", "recall", "f1"), map(float, scores), strict=True))


def target_scores(
    declared: tuple[Target, ...], truth: pd.DataFrame, told: pd.DataFrame, is_right: np.ndarray
) -> dict[str, float]:
    """Of the further targets that `truth` has, over the faulty records that these tables hold a row each of.

    A name is right only with the right label. A number's error is the median, and infinite where none was told.
    """
    scores = {}
    for target in declared:
        if target.name not in truth or target.name not in told:
            continue
        true, given = (table[target.name].reset_index(drop=True) for table in (truth, told))
        if target.unit:
            true = pd.to_numeric(true, errors="coerce")
            errors = (given.astype(float) - true).abs().fillna(np.inf)
            scores[f"{target.name}_error_{target.unit}"] = float(errors[true.notna()].median())
        else:
            true, given = (column.fillna("").astype(str).str.strip().str.casefold() for column in (true, given))
            scores[f"{target.name}_accuracy"] = float(((true == given) & is_right)[true != ""].mean())
    return scores
