"""Training one model for use: the fit on all records, its calibration and its envelope."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from tqdm import tqdm

from hvdc_jax.data import splits
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.diagnosis.calibration import calibrate
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.novelty import Envelope
from hvdc_jax.errors import require
from hvdc_jax.settings import whole_number
from hvdc_jax.training import table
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
    """Trains on every record. Five more fits, on cross-validation folds, calibrate the confidence.

    Args:
        data: The labelled records.
        method: A name from the table of methods, or a `Method`. The default suits users' own data.
        seed: Of the initial weights, the batches and the folds.
        settings: Changes to the method's settings, such as {"epochs": 10}.
        sample_rate: In Hz. Resamples the records first, which makes a model for a slower recorder.
        progress: Whether to show a progress bar on standard error.
    """
    chosen = table.resolve(method or table.DEFAULT, settings)
    seed = whole_number("seed", seed, least=0)
    if sample_rate is not None:
        data = data.resampled(sample_rate)
    trainer = Trainer(chosen, data)
    folds = splits.folds(data, _FOLDS, seed)
    require(
        folds,
        "No record can be held out to calibrate the confidence: a class needs 2 records that are neither"
        " duplicates nor of one group. Add records.",
    )
    rows = [fold.train for fold in folds] + [np.arange(len(data))]
    jobs = [Job(*job) for job in zip(rows, np.random.SeedSequence(seed).spawn(len(rows)), strict=True)]
    logits = []
    with tqdm(
        total=len(jobs), desc=f"Training {chosen.name}", unit="fit", disable=not progress, delay=2
    ) as bar:
        for chunk in trainer.run(jobs, most_rows=len(data)):
            require(
                not any(outcome.diverged for outcome in chunk),
                f"Training {chosen.name} diverged. Lower its learning_rate, or choose another method.",
            )
            logits += [record_scores(outcome.scores) for outcome in chunk]
            bar.update(len(chunk))
    held_out = np.concatenate([scores[fold.test] for scores, fold in zip(logits, folds, strict=False)])
    return dataclasses.replace(
        Model.of(chosen, chunk[-1].variables(), data),
        calibration=calibrate(held_out, data.targets[np.concatenate([fold.test for fold in folds])]),
        envelope=Envelope.fit(data.signals, chosen.aligned),
    )
