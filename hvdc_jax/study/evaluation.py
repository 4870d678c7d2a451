"""Scoring stored models again."""

import logging

import numpy as np
import pandas as pd
from scipy import special, stats

from hvdc_jax.data import blocks, splits, units
from hvdc_jax.data.dataset import Dataset, as_dataset, labels_text
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.calibration import calibration_error
from hvdc_jax.decision.estimates import EstimateRule
from hvdc_jax.decision.rule import Decision, healthy_index
from hvdc_jax.diagnosis.model import Model, as_model
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.conform import conform
from hvdc_jax.study import metrics
from hvdc_jax.study.folder import SweepFolder, load_results

_ROUNDING = 1e-4
_logger = logging.getLogger("hvdc_jax")


def evaluate(model: Model | PathLike, data: Dataset | PathLike) -> dict[str, float]:
    """The scores of a model's verdicts on labelled records, whose channels, units and rate are converted to its own.

    "unknown" counts as wrong, and so does a record whose label the model never learned. `accuracy_low` and
    `accuracy_high` are the 95 % Clopper-Pearson interval, in which a group of records counts as one. The errors of
    estimates are over the records that are not "unknown", and `coverage` is over all.
    """
    model, data = as_model(model), as_dataset(data)
    require(
        data.regression == (model.label_unit is not None),
        f"The model has {labels_text(model.classes, model.label_unit)}, and the data have"
        f" {labels_text(data.classes, data.label_unit)}. Import them as the training data were, with or without"
        " --regression.",
    )
    if isinstance(model.rule, EstimateRule):
        return _evaluate_estimates(model, model.rule, data)
    known = model.classes.tolist()
    strangers = [label for label in data.classes.tolist() if label not in known]
    require(
        len(strangers) < len(data.classes),
        f"The data's labels ({listed(map(repr, strangers))}) are none of the model's ({listed(map(repr, known))}).",
    )
    if strangers:
        _logger.warning("The model never learned %s. Those records count as wrong.", listed(map(repr, strangers)))
    if untested := [label for label in known if label not in data.classes.tolist()]:
        _logger.warning("The data hold no record of %s, so the scores say nothing of it.", listed(map(repr, untested)))
    index = {label: k for k, label in enumerate(known + strangers)}
    targets = np.array([index[label] for label in data.labels.tolist()])
    decisions = _all_decisions(model, data)
    predictions = np.array([metrics.NO_CLASS if one.reason else one.answer.target for one in decisions])
    confidence = np.array([special.softmax(one.answer.logits)[one.answer.target] for one in decisions])
    is_right, is_known = predictions == targets, predictions != metrics.NO_CLASS
    independent = len(np.unique(splits.bundles(data)))
    interval = stats.binomtest(round(independent * is_right.mean()), independent).proportion_ci()
    return {
        "records": len(data),
        **metrics.score(targets, predictions, healthy_index(model)),
        "accuracy_low": float(interval.low),
        "accuracy_high": float(interval.high),
        "unknown": float(np.mean(~is_known)),
        "untested_classes": len(untested),
        "calibration_error": calibration_error(confidence[is_known], is_right[is_known]) if is_known.any() else np.nan,
    }


def evaluate_sweep(workdir: PathLike) -> pd.DataFrame:
    """Restores each kept checkpoint and scores it on its test rows. `agrees` compares that with the sweep."""
    results = load_results(workdir)
    assert results.workdir is not None
    folder, data = SweepFolder(results.workdir), results.data
    listed_scores = folder.read_scores(name := results.score.column)
    rows = []
    for key, fit in results.fits.items():
        is_kept = key.repeat == 0 or results.config["all_checkpoints"] or folder.checkpoint_path(key).exists()
        if fit.scores["diverged"] or not is_kept:
            continue
        model = Model.load(folder.checkpoint_path(key))
        predictions = predictions_of(model, data.signals, fit.test_rows)
        score = float(metrics.record_values(data, fit.test_rows, predictions).mean())
        reported = listed_scores.get(tuple(key), fit.scores[name])
        # A count must agree exactly. Estimates are rounded differently in another batch.
        tolerance = _ROUNDING * data.labels.std() if data.regression else 1e-9
        agrees = bool(np.isclose([reported, fit.scores[name]], score, rtol=0, atol=tolerance).all())
        rows.append(key._asdict() | {name: score, f"sweep_{name}": reported, "agrees": agrees})
    require(rows, f"{workdir} has no checkpoint: every fit that would have one diverged.")
    if len(rows) < len(results.fits):
        _logger.warning(
            "%d of the %d fits kept a checkpoint. The others are not checked.", len(rows), len(results.fits)
        )
    return pd.DataFrame(rows)


def predictions_of(model: Model, signals: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """As a `FitResult` holds them."""
    logits = np.concatenate([model.logits(block) for _, block in blocks.each(signals, rows)])
    return logits.argmax(axis=1) if model.label_unit is None else logits[:, 0]


def _evaluate_estimates(model: Model, rule: EstimateRule, data: Dataset) -> dict[str, float]:
    truth = data.labels * units.conversion_factor(data.label_unit or "", model.label_unit or "")
    estimates = np.array([np.nan if one.reason else one.answer.logits[0] for one in _all_decisions(model, data)])
    is_known = ~np.isnan(estimates)
    return {
        "records": len(data),
        **(metrics.estimate_scores(truth[is_known], estimates[is_known]) if is_known.any() else {"mae": np.nan}),
        "coverage": float(np.mean(np.abs(estimates - truth) <= rule.half_width)) if rule.coverage else np.nan,
        "unknown": float(np.mean(~is_known)),
    }


def _all_decisions(model: Model, data: Dataset) -> list[Decision]:
    return [one for _, block in blocks.each(data.signals) for one in _decisions(model, _converted(model, data, block))]


def _decisions(model: Model, records: np.ndarray) -> list[Decision]:
    """Records of the training length are scored together, which is quicker."""
    shortest = model.rule.shortest(model)
    require(
        records.shape[1] >= shortest,
        f"The records have {records.shape[1]} samples at the model's rate, and it needs {shortest}.",
    )
    logits = model.logits(records) if records.shape[1] == model.samples else [None] * len(records)
    return [model.rule.decide(model, *pair) for pair in zip(records, logits, strict=True)]


def _converted(model: Model, data: Dataset, records: np.ndarray) -> np.ndarray:
    if (data.channels, data.units, data.sample_rate) == (model.channels, model.units, model.sample_rate):
        return records
    time = np.arange(data.signals.shape[1]) / data.sample_rate
    recordings = (Recording(time, record, data.channels, data.units, source="The data set") for record in records)
    return np.stack([conform(one, model.channels, model.units, model.sample_rate)[1] for one in recordings])
