"""Training one model for use: the fit on all records, its calibration and its envelope."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from tqdm import tqdm

from hvdc_jax import runtime
from hvdc_jax.data import splits
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.diagnosis.calibration import calibrate
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.novelty import Envelope
from hvdc_jax.errors import require
from hvdc_jax.methods import table
from hvdc_jax.settings import whole_number
from hvdc_jax.training.batches import Job, Trainer
from hvdc_jax.training.method import Method, record_scores

_FOLDS = 5


def train(
    data: Dataset,
    method: str | Method | None = None,
    seed: int = 0,
    *,
    settings: Mapping[str, Any] | None = None,
    sample_rate: float | None = None,
    progress: bool = True,
) -> Model:
    """Trains on every record. Up to five more fits, on cross-validation folds, calibrate the confidence.

    Args:
        data: The labelled records.
        method: A name from the table of methods, or a `Method`. The default suits users' own data.
        seed: Of the initial weights, the batches and the folds.
        settings: Changes to the method's settings, such as {"epochs": 10}. Of several learning rates or
            penalties, each fit chooses one on part of its own training records.
        sample_rate: In Hz. Resamples the records first, which makes a model for a slower recorder.
        progress: Whether to show a progress bar on standard error.
    """
    chosen = table.resolve(method or table.DEFAULT, settings)
    if sample_rate is not None:
        data = data.resampled(sample_rate)
    folds = splits.folds(data, _FOLDS, whole_number("seed", seed, least=0))[: chosen.folds]
    require(
        folds,
        "No record can be held out to calibrate the confidence: a class needs 2 records that are neither"
        " duplicates nor of one group. Add records.",
    )
    model, logits = _fit(data, chosen, seed, folds, progress)
    held_out = np.concatenate([scores[fold.test] for scores, fold in zip(logits, folds, strict=True)])
    return dataclasses.replace(
        model,
        calibration=calibrate(held_out, data.targets[np.concatenate([fold.test for fold in folds])]),
        envelope=Envelope.fit(_sample(data), chosen.aligned),
    )


def fit_once(data: Dataset, method: Method, seed: int) -> Model:
    """The weights that `train` gives, without calibration or envelope."""
    return _fit(data, method, whole_number("seed", seed, least=0), [], progress=False)[0]


def _sample(data: Dataset) -> Dataset:
    """All records or, if they are too big to hold, as many as fit, evenly spread within each class."""
    if not runtime.is_large(data.signals.nbytes):
        return data
    step = -(-4 * data.signals.nbytes // runtime.available_memory())
    return data.select(
        np.sort(np.concatenate([np.flatnonzero(data.labels == label)[::step] for label in data.classes]))
    )


def _fit(
    data: Dataset, method: Method, seed: int, folds: list[splits.Split], progress: bool
) -> tuple[Model, list[np.ndarray]]:
    """The model of all records, and each fold's [record, class] logits."""
    rows = [np.arange(len(data)), *(fold.train for fold in folds)]
    jobs = [Job(*job) for job in zip(rows, np.random.SeedSequence(int(seed)).spawn(len(rows)), strict=True)]
    logits: list[np.ndarray] = []
    with tqdm(total=len(jobs), desc=f"Training {method.name}", unit="fit", disable=not progress, delay=2) as bar:
        for chunk in Trainer(method, data).run(jobs, most_rows=len(data)):
            require(
                not any(outcome.diverged for outcome in chunk),
                f"Training {method.name} diverged. Lower its learning_rate, or choose another method.",
            )
            if not logits:
                model = Model.of(method.configured(chunk[0].chosen), chunk[0].variables(), data)
            logits += [record_scores(outcome.scores) for outcome in chunk]
            bar.update(len(chunk))
    return model, logits[1:]
