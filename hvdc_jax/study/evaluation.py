"""Scoring stored models again."""

import logging

import numpy as np
import pandas as pd

from hvdc_jax.data import blocks
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.recording import Recording
from hvdc_jax.diagnosis.calibration import calibration_error
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.conform import conform
from hvdc_jax.study import metrics
from hvdc_jax.study.folder import SweepFolder, load_results

_logger = logging.getLogger("hvdc_jax")


def evaluate(model: Model, data: Dataset) -> dict[str, float]:
    """A model's scores on labelled records, whose channels, units and rate are converted to the model's.

    A record whose label the model never learned counts as wrong.
    """
    known = model.classes.tolist()
    strangers = [label for label in data.classes.tolist() if label not in known]
    require(
        len(strangers) < len(data.classes),
        f"The data's labels ({listed(map(repr, strangers))}) are none of the model's ({listed(map(repr, known))}).",
    )
    if strangers:
        _logger.warning("The model never learned %s. Those records count as wrong.", listed(map(repr, strangers)))
    index = {label: k for k, label in enumerate(known + strangers)}
    targets = np.array([index[label] for label in data.labels.tolist()])
    chances = np.concatenate(
        [model.predict_proba(_converted(model, data, block)) for _, block in blocks.each(data.signals)]
    )
    predictions = chances.argmax(axis=1)
    scores = metrics.score(targets, predictions, None if model.healthy is None else index[model.healthy])
    error = calibration_error(chances.max(axis=1), predictions == targets)
    return {"records": len(data), **scores, "calibration_error": error}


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
    return pd.DataFrame(rows)


def _converted(model: Model, data: Dataset, records: np.ndarray) -> np.ndarray:
    if (data.channels, data.units, data.sample_rate) == (model.channels, model.units, model.sample_rate):
        return records
    time = np.arange(data.signals.shape[1]) / data.sample_rate
    recordings = (Recording(time, record, data.channels, data.units, source="The data set") for record in records)
    return np.stack([conform(one, model.channels, model.units, model.sample_rate)[1] for one in recordings])
