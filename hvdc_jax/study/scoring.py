"""A finished fit's row of the results."""

import numpy as np
import pandas as pd

from hvdc_jax.data import blocks
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.splits import Split
from hvdc_jax.decision.estimates import EstimateRule
from hvdc_jax.decision.rule import healthy_index
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.study import metrics
from hvdc_jax.study.results import CHOSEN, FitResult
from hvdc_jax.training.batches import Outcome
from hvdc_jax.training.forward import record_scores
from hvdc_jax.training.method import Method


def scored(method: Method, data: Dataset, split: Split, outcome: Outcome) -> FitResult:
    """Scores a fit on its split."""
    predictions, scores = (_of_estimates if data.regression else _of_classes)(data, split, outcome)
    if outcome.diverged:
        scores, predictions = dict.fromkeys(scores, np.nan), np.full_like(predictions, metrics.NO_CLASS)
    elif method.targets.declared:
        scores |= further_scores(Model.of(method, outcome.variables(), data), data, split.test, predictions[split.test])
    scores |= {
        "diverged": outcome.diverged,
        "epochs": len(outcome.losses),
        "train_records": len(split.train),
        "test_records": len(split.test),
        "train_seconds": outcome.train_seconds,
        "test_seconds": outcome.score_seconds * len(split.test) / len(data),
    } | {CHOSEN + name: value for name, value in outcome.chosen.items()}
    return FitResult(scores, split.test, predictions[split.test], outcome.losses, outcome.kept_channels)


def _of_classes(data: Dataset, split: Split, outcome: Outcome) -> tuple[np.ndarray, dict[str, float]]:
    predictions = record_scores(outcome.scores).argmax(axis=-1)
    targets = data.targets[split.test]
    scores = metrics.score(targets, predictions[split.test], healthy_index(data))
    scores["train_accuracy"] = float(np.mean(predictions[split.train] == data.targets[split.train]))
    scores["window_accuracy"] = float(np.mean(outcome.scores[split.test].argmax(axis=-1) == targets[:, None]))
    return predictions, scores


def _of_estimates(data: Dataset, split: Split, outcome: Outcome) -> tuple[np.ndarray, dict[str, float]]:
    """A fit that gives held-out estimates has an interval too, which is scored by the share of truths that it holds."""
    estimates = record_scores(outcome.scores)[:, 0]
    errors = np.abs(estimates - data.labels)
    scores = metrics.estimate_scores(data.labels[split.test], estimates[split.test])
    scores |= {"train_mae": float(errors[split.train].mean()), "coverage": np.nan, "half_width": np.nan}
    if outcome.held_out is not None:
        rule = EstimateRule().calibrated(1.0, outcome.held_out[split.train], data.labels[split.train], None)
        scores |= {"coverage": float(np.mean(errors[split.test] <= rule.half_width)), "half_width": rule.half_width}
    return estimates, scores


def further_scores(model: Model, data: Dataset, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """The scores of a model's further targets on the faulty records among the rows, which got these classes."""
    is_faulty = data.labels[rows] != data.healthy
    rows, labels = rows[is_faulty], model.classes[predictions[is_faulty]]
    told = pd.concat(model.details_for(block, labels[span]) for span, block in blocks.each(data.signals, rows))
    return metrics.target_scores(model.method.targets.declared, data.meta.iloc[rows], told, labels == data.labels[rows])
