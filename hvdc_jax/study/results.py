"""The outcome of a study."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import require
from hvdc_jax.integrity import Description
from hvdc_jax.study import breakdown, metrics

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
        predictions: For those, indices into the data set's classes, or estimates; -1 if the fit diverged.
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
        return table_of(self.fits, self.config)

    @property
    def score(self) -> metrics.Score:
        """What the methods are ranked by."""
        return metrics.main_score(self.data)

    def summary(self) -> pd.DataFrame:
        """A row per method and proportion: means over the fits that did not diverge."""
        main = self.score.column
        others = ("rmse", "r2", "coverage") if self.data.regression else ("detection_accuracy", "f1")
        return self.table.groupby(["method", "test_proportion"], sort=False, as_index=False).agg(
            fits=("repeat", "size"),
            diverged=("diverged", "sum"),
            **{main: (main, "mean"), f"{main}_std": (main, "std")},
            **{name: (name, "mean") for name in (*others, f"train_{main}")},
        )

    def by(self, column: str, proportion: float | None = None) -> pd.DataFrame:
        """The score for each method and `level` of a column of `meta`: its mean and deviation over the repeats.

        A column of many numbers is cut into bands. By default it is at the smallest test proportion.
        """
        share = min(self.config["test_proportions"]) if proportion is None else proportion
        require(share in self.config["test_proportions"], f"The study has no test proportion {share}.")
        tested = {
            method: [(fit.test_rows, fit.predictions) for fit in self.fits_of(method, share)]
            for method in self.config["methods"]
        }
        return breakdown.by_column(self.data, column, tested, banded=column != self.config.get("split_by"))

    def fits_of(self, method: str, proportion: float) -> list[FitResult]:
        """The fits that did not diverge, by repeat."""
        keys = (FitKey(method, proportion, repeat) for repeat in range(self.config["repeats"]))
        return [self.fits[key] for key in keys if key in self.fits and not self.fits[key].scores["diverged"]]

    def confusion(self, method: str, proportion: float) -> np.ndarray:
        """Counts [true class, predicted class], summed over the repeats."""
        require(not self.data.regression, "These labels are numbers to estimate, which have no confusion matrix.")
        counts = np.zeros((len(self.data.classes),) * 2, int)
        for fit in self.fits_of(method, proportion):
            np.add.at(counts, (self.data.targets[fit.test_rows], fit.predictions), 1)
        return counts

    def __repr__(self) -> str:
        return f"Results({len(self.fits)} fits of {', '.join(self.config['methods'])})"

    def _repr_html_(self) -> str:
        return (
            self.summary()
            .dropna(axis="columns", how="all")
            .to_html(index=False, na_rep="", float_format="{:.4g}".format)
        )


def planned_keys(config: Description) -> list[FitKey]:
    """Every fit of a study, in the order of its table."""
    return [
        FitKey(method, proportion, repeat)
        for method in config["methods"]
        for proportion in config["test_proportions"]
        for repeat in range(config["repeats"])
    ]


def table_of(fits: Mapping[FitKey, FitResult], config: Description) -> pd.DataFrame:
    """A row for each finished fit."""
    left_out = config.get("left_out")
    return pd.DataFrame(
        key._asdict() | ({"left_out": left_out[key.repeat]} if left_out else {}) | dict(fits[key].scores)
        for key in planned_keys(config)
        if key in fits
    )
