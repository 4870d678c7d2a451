"""Training one model for use: the fit on all records, its calibration and its envelope."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from hvdc_jax import runtime
from hvdc_jax.data import splits
from hvdc_jax.data.dataset import Dataset, as_dataset, digest
from hvdc_jax.decision.baseline import Baseline
from hvdc_jax.decision.calibration import Calibration, fit_temperature
from hvdc_jax.decision.novelty import Envelope, records_of
from hvdc_jax.decision.rule import healthy_index
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.methods import table
from hvdc_jax.settings import like, whole_number
from hvdc_jax.training.batches import Job, Outcome, Trainer
from hvdc_jax.training.forward import record_scores
from hvdc_jax.training.method import Method

_FOLDS = 5
_OUTLIER = 1e4  # A record's peak this many times the usual one is no measurement.
_logger = logging.getLogger("hvdc_jax")


class Trial(NamedTuple):
    """A finished model, records that it has not seen, and its uncalibrated [record, class] logits of them."""

    model: Model
    rows: np.ndarray
    logits: np.ndarray


def train(
    data: Dataset | PathLike,
    method: str | Method | None = None,
    seed: int = 0,
    *,
    settings: Mapping[str, Any] | None = None,
    sample_rate: float | None = None,
    progress: bool = True,
) -> Model:
    """Trains on every record. Held-out predictions calibrate the confidence, which costs most methods five more fits.

    Args:
        data: The labelled records, or their file.
        method: A name from the table of methods, or a `Method`. The default suits users' own data.
        seed: Of the initial weights, the batches and the folds.
        settings: Changes to the method's settings, such as {"epochs": 10}. Of several learning rates or
            penalties, each fit chooses one on part of its own training records.
        sample_rate: In Hz. Resamples the records first, which makes a model for a slower recorder.
        progress: Whether to show a progress bar on standard error.
    """
    data, seed = as_dataset(data), whole_number("seed", seed, least=0)
    chosen = table.resolve(table.DEFAULT if method is None else method, settings)
    if sample_rate is not None:
        data = data.resampled(like(1.0, sample_rate, "sample_rate"))
    folds = splits.folds(data, _FOLDS, seed)[: chosen.folds or _FOLDS]
    require(
        folds,
        "No record can be held out to calibrate the confidence: a class needs 2 records that are neither"
        " duplicates nor of one group. Add records.",
    )
    everything = np.arange(len(data))
    measuring = runtime.threads().submit(Traits.of, data, chosen.rule.aligned)  # Meanwhile, on a spare core.
    fits = list(_fits(data, chosen, seed, [everything, *(fold.train for fold in folds[: chosen.folds])], progress))
    traits = measuring.result()
    trials = [
        Trial(traits.for_trial(fold_model, fold.train), fold.test, record_scores(outcome.scores)[fold.test])
        for fold, (fold_model, outcome) in zip(folds, fits[1:] or fits * len(folds), strict=True)
    ]
    return calibrated(traits.finished(fits[0][0], everything), data, trials)


def fit_once(data: Dataset, method: Method, seed: int, progress: bool = False) -> Model:
    """The weights that `train` gives, with nothing calibrated."""
    return next(_fits(data, method, whole_number("seed", seed, least=0), [np.arange(len(data))], progress))[0]


class Traits(NamedTuple):
    """The traits of a data set's records, measured once for every fit's envelope and baseline."""

    data: Dataset
    envelope: Envelope
    of_all: np.ndarray
    baseline: Baseline
    of_healthy: np.ndarray

    @classmethod
    def of(cls, data: Dataset, aligned: bool) -> "Traits":
        envelope = Envelope.unfitted(data, aligned)
        of_all = np.array([envelope.traits(record) for record in records_of(data)])
        baseline = Baseline.unfitted(envelope.spanning(of_all).levels()[1], data.units)
        healthy = np.flatnonzero(data.labels == data.healthy)
        return cls(
            data, envelope, of_all, baseline, np.array([baseline.traits(one) for one in records_of(data, healthy)])
        )

    def finished(self, model: Model, rows: np.ndarray) -> Model:
        """A model that was trained on these rows, with all else that follows from them."""
        healthy = self.of_healthy[np.isin(np.flatnonzero(self.data.labels == self.data.healthy), rows)]
        return dataclasses.replace(
            model,
            rule=model.rule.fitted(model, self.data, rows),
            envelope=self.envelope.spanning(self.of_all[rows]),
            baseline=self.baseline.spanning(healthy) if len(healthy) else None,
        )

    def for_trial(self, model: Model, rows: np.ndarray) -> Model:
        """`finished`, for deciding on the other records. It looks their traits up, which saves most of the work."""
        model, digests = self.finished(model, rows), self.data.digests
        of_healthy = dict(zip(digests[self.data.labels == self.data.healthy], self.of_healthy, strict=True))
        return dataclasses.replace(
            model,
            envelope=_KnowingEnvelope(**vars(model.envelope), known=dict(zip(digests, self.of_all, strict=True))),
            baseline=model.baseline and _KnowingBaseline(**vars(model.baseline), known=of_healthy),
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _KnowingEnvelope(Envelope):
    known: Mapping[str, np.ndarray]  # Traits by the record's digest.

    def traits(self, record: np.ndarray) -> np.ndarray:
        return self.known[key] if (key := digest(record)) in self.known else super().traits(record)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _KnowingBaseline(Baseline):
    known: Mapping[str, np.ndarray]

    def traits(self, record: np.ndarray) -> np.ndarray:
        return self.known[key] if (key := digest(record)) in self.known else super().traits(record)


def calibrated(model: Model, data: Dataset, trials: Sequence[Trial]) -> Model:
    """The model with the numbers that follow from its rule's decisions on held-out records."""
    rows, logits = (
        np.concatenate([one.rows for one in trials]),
        np.concatenate([one.logits for one in trials], dtype=float),
    )
    if data.regression:
        rule = model.rule.calibrated(1.0, logits, data.labels[rows], None)
        return dataclasses.replace(model, rule=rule)
    targets, healthy, decisions = data.targets[rows], healthy_index(data), []
    for trial in trials:
        rule = trial.model.rule.calibrated(1.0, logits, targets, healthy)  # No label depends on the temperature.
        records = zip(records_of(data, trial.rows), trial.logits.astype(float), strict=True)
        decisions += [rule.decide(trial.model, *record) for record in records]
    answers = np.array([decision.answer.target for decision in decisions])
    is_known = np.array([not decision.reason for decision in decisions])
    rated = is_known | ~is_known.any()  # "unknown" has no confidence to calibrate.
    temperature = fit_temperature(logits[rated], answers[rated], targets[rated])
    untested = tuple(np.delete(data.classes, np.unique(targets)).tolist())
    if untested:
        _logger.warning(
            "%s: never held out, so the accuracy is unknown. A class needs 2 records that are neither duplicates nor"
            " of one group, such as windows of one file.",
            listed(map(repr, untested)),
        )
    return dataclasses.replace(
        model,
        rule=model.rule.calibrated(temperature, logits / temperature, targets, healthy),
        calibration=Calibration(float(np.mean(is_known & (answers == targets))), len(rows), untested),
    )


def _fits(
    data: Dataset, method: Method, seed: int, rows: Sequence[np.ndarray], progress: bool
) -> Iterator[tuple[Model, Outcome]]:
    """A model for each set of training rows."""
    jobs = [Job(*job) for job in zip(rows, np.random.SeedSequence(seed).spawn(len(rows)), strict=True)]
    with tqdm(total=len(jobs), desc=f"Training {method.name}", unit="fit", disable=not progress, delay=2) as bar:
        for chunk in Trainer(method, data, scoring=method.folds > 0).run(jobs, most_rows=len(data)):
            bar.update(len(chunk))
            for outcome in chunk:
                require(
                    method.folds or outcome.held_out is not None,
                    f"{method.name} has folds=0, so its fit must return a ValidatedFit.",
                )
                if outcome.diverged:
                    raise InputError(f"Training {method.name} diverged. {_advice(method, data)}")
                yield Model.of(method.configured(outcome.chosen), outcome.variables(), data), outcome


def _advice(method: Method, data: Dataset) -> str:
    """What to do about a fit that diverged."""
    peaks = np.array([np.abs(record).max(axis=0) for record in records_of(data)], np.float64)
    excess = peaks / (np.median(peaks, axis=0) + 1)
    if excess.max() > _OUTLIER or peaks.max() ** 2 > np.finfo(np.float32).max:
        row, channel = np.unravel_index(excess.argmax(), excess.shape)
        return (
            f"Record {row} reaches {peaks[row, channel]:.3g} in channel {data.channels[channel]!r}. Check its units,"
            " and whether that is an instrument's mark for overload."
        )
    if "training" in method.groups_with("learning_rate"):
        return "Lower its learning_rate, or choose another method."
    return "Choose another scaling, or another method."
