"""Scores of one set of predictions. Targets and predictions are class indices, or numbers and their estimates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.training.method import Target

NO_CLASS = -1  # The prediction "unknown", which is always wrong.


class Score(NamedTuple):
    """A column of the results, and how it is shown: times `factor`, in `unit`. `sign` is -1 where less is better."""

    column: str
    name: str
    unit: str = "%"
    factor: float = 100.0
    sign: int = 1

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


ACCURACY = Score("accuracy", "accuracy")


def main_score(data: Dataset) -> Score:
    """Accuracy, or the mean absolute error of numbers."""
    return ACCURACY if data.label_unit is None else Score("mae", "MAE", data.label_unit, 1.0, -1)


def record_values(data: Dataset, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """What `main_score` is the mean of, for each of these rows."""
    return np.abs(predictions - data.labels[rows]) if data.regression else 1.0 * (predictions == data.targets[rows])


def estimate_scores(truth: np.ndarray, estimates: np.ndarray) -> dict[str, float]:
    """The mean absolute and the root mean square error, and the share of the variance that is explained."""
    errors, variance = estimates.astype(float) - truth, np.var(truth)
    explained = 1 - np.mean(errors**2) / variance if variance else np.nan
    return {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt(np.mean(errors**2))), "r2": float(explained)}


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
