"""Scoring stored models again."""

import logging

import numpy as np
import pandas as pd
from scipy import special, stats

from hvdc_jax.data import blocks, splits
from hvdc_jax.data.dataset import Dataset, as_dataset
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.calibration import calibration_error
from hvdc_jax.decision.rule import Decision, healthy_index
from hvdc_jax.diagnosis.model import Model, as_model
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.conform import conform
from hvdc_jax.study import metrics
from hvdc_jax.study.folder import SweepFolder, load_results

_logger = logging.getLogger("hvdc_jax")


def evaluate(model: Model | PathLike, data: Dataset | PathLike) -> dict[str, float]:
    """The scores of a model's verdicts on labelled records, whose channels, units and rate are converted to its own.

    "unknown" counts as wrong, and so does a record whose label the model never learned. `accuracy_low` and
    `accuracy_high` are the 95 % Clopper-Pearson interval, in which a group of records counts as one.
    """
    model, data = as_model(model), as_dataset(data)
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
    decisions = [
        one for _, block in blocks.each(data.signals) for one in _decisions(model, _converted(model, data, block))
    ]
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
    listed_scores = folder.read_accuracies()
    rows = []
    for key, fit in results.fits.items():
        if fit.scores["diverged"] or not (key.repeat == 0 or results.config["all_checkpoints"]):
            continue
        model = Model.load(folder.checkpoint_path(key))
        predicted = np.concatenate([model.predict(block) for _, block in blocks.each(data.signals, fit.test_rows)])
        accuracy = float(np.mean(predicted == data.labels[fit.test_rows]))
        reported = listed_scores.get(tuple(key), fit.scores["accuracy"])
        agrees = bool(np.isclose([reported, fit.scores["accuracy"]], accuracy, rtol=0, atol=1e-9).all())
        rows.append(key._asdict() | {"accuracy": accuracy, "sweep_accuracy": reported, "agrees": agrees})
    require(rows, f"{workdir} has no checkpoint: every fit that would have one diverged.")
    if len(rows) < len(results.fits):
        _logger.warning(
            "%d of the %d fits kept a checkpoint. The others are not checked.", len(rows), len(results.fits)
        )
    return pd.DataFrame(rows)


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
