"""The outcome of a study."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.integrity import Description

CHOSEN = "chosen_"  # Before a setting's name, the column of the value that each fit took from a list.


class FitKey(NamedTuple):
    """Names one fit of a study."""

    method: str
    test_proportion: float
    repeat: int


@dataclasses.dataclass(frozen=True, eq=False)
class FitResult:
    """One fit.

    Attributes:
        scores: Its row of the table, less the key.
        test_rows: The indices of its test records.
        predictions: For those, indices into the data set's classes; -1 if the fit diverged.
        losses: The training loss by epoch.
        kept_channels: [channel], false where the filters masked one.
    """

    scores: Mapping[str, float]
    test_rows: np.ndarray
    predictions: np.ndarray
    losses: np.ndarray
    kept_channels: np.ndarray

    @property
    def chosen(self) -> dict[str, float]:
        """The value that it took for each setting that lists several."""
        return {name.removeprefix(CHOSEN): value for name, value in self.scores.items() if name.startswith(CHOSEN)}

    def to_arrays(self) -> dict[str, np.ndarray | str]:
        """As a file or a message holds it."""
        return vars(self) | {"scores": json.dumps(self.scores)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FitResult":
        rest = {name: array for name, array in arrays.items() if name != "scores"}
        return cls(json.loads(str(arrays["scores"])), **rest)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A study's resolved config, its data set, and its finished fits. `workdir` is None if it was not saved."""

    config: Description
    data: Dataset
    fits: Mapping[FitKey, FitResult]
    workdir: Path | None

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row per fit, as in results.csv."""
        return table_of(self.fits, planned_keys(self.config))

    def summary(self) -> pd.DataFrame:
        """A row per method and proportion: means over the fits that did not diverge."""
        return self.table.groupby(["method", "test_proportion"], sort=False, as_index=False).agg(
            fits=("repeat", "size"),
            diverged=("diverged", "sum"),
            accuracy=("accuracy", "mean"),
            accuracy_std=("accuracy", "std"),
            detection_accuracy=("detection_accuracy", "mean"),
            f1=("f1", "mean"),
            train_accuracy=("train_accuracy", "mean"),
        )

    def fits_of(self, method: str, proportion: float) -> list[FitResult]:
        """The fits that did not diverge, by repeat."""
        keys = (FitKey(method, proportion, repeat) for repeat in range(self.config["repeats"]))
        return [self.fits[key] for key in keys if key in self.fits and not self.fits[key].scores["diverged"]]

    def confusion(self, method: str, proportion: float) -> np.ndarray:
        """Counts [true class, predicted class], summed over the repeats."""
        counts = np.zeros((len(self.data.classes),) * 2, int)
        for fit in self.fits_of(method, proportion):
            np.add.at(counts, (self.data.targets[fit.test_rows], fit.predictions), 1)
        return counts

    def __repr__(self) -> str:
        return f"Results({len(self.fits)} fits of {', '.join(self.config['methods'])})"


def planned_keys(config: Description) -> list[FitKey]:
    """Every fit of a study, in the order of its table."""
    return [
        FitKey(method, proportion, repeat)
        for method in config["methods"]
        for proportion in config["test_proportions"]
        for repeat in range(config["repeats"])
    ]


def table_of(fits: Mapping[FitKey, FitResult], order: Iterable[FitKey]) -> pd.DataFrame:
    """A row for each finished fit."""
    return pd.DataFrame([key._asdict() | dict(fits[key].scores) for key in order if key in fits])
