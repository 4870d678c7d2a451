"""Comparing methods that ran on the same overlapping splits."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from hvdc_jax.methods.table import ABLATIONS, SWITCHES


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> tuple[float, float]:
    """The p-value and the 95 % half-width of a mean paired difference.

    Repeated splits share records, so the variance of the mean is (1/n + test/train) s^2 and not s^2 / n
    (Nadeau and Bengio, Machine Learning 52, 2003).
    """
    if len(differences) < 2:
        return np.nan, np.nan
    error = np.sqrt((1 / len(differences) + test_to_train) * differences.var(ddof=1))
    if error < 1e-12:
        return float(abs(differences.mean()) < 1e-12), 0.0
    t = stats.t(len(differences) - 1)
    return float(2 * t.sf(abs(differences.mean()) / error)), float(t.ppf(0.975) * error)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's step-down adjustment for many tests. NaN is no test."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def compare_methods(table: pd.DataFrame, baseline: str | None = None) -> pd.DataFrame:
    """Paired differences in accuracy: every pair of methods, or `baseline` against each other one."""
    rows = []
    for proportion, accuracy, ratio in _by_proportion(table):
        for first, second in itertools.combinations(accuracy.columns, 2):
            if baseline in (None, first, second):
                pair = (second, first) if second == baseline else (first, second)
                test = _tested(accuracy[pair[0]] - accuracy[pair[1]], ratio)
                rows.append({"test_proportion": proportion, "method": pair[0], "against": pair[1]} | test)
    return _adjusted(rows)


def main_effects(table: pd.DataFrame) -> pd.DataFrame:
    """For each DRNCNN switch, mean accuracy with it less that without. Empty unless all 16 ablations ran."""
    rows = []
    names = [method.name for method in ABLATIONS.values()]
    for proportion, accuracy, ratio in _by_proportion(table):
        if set(names) <= set(accuracy.columns):
            for letter, switch in SWITCHES.items():
                contrast = [(2 if letter in letters else -2) / len(names) for letters in ABLATIONS]
                test = _tested(accuracy[names] @ np.array(contrast), ratio)
                rows.append({"test_proportion": proportion, "switch": f"{letter.upper()} {switch}"} | test)
    return _adjusted(rows)


def _by_proportion(table: pd.DataFrame) -> list[tuple[float, pd.DataFrame, float]]:
    """For each proportion: accuracy as [repeat, method], and the ratio of test to training records."""
    return [
        (
            part["test_proportion"].iloc[0],
            part.pivot(index="repeat", columns="method", values="accuracy")[part["method"].unique()],
            (part["test_records"] / part["train_records"]).mean(),
        )
        for _, part in table.groupby("test_proportion")
    ]


def _tested(differences: pd.Series, ratio: float) -> dict[str, float]:
    paired = differences.dropna()
    p, half_width = corrected_t_test(paired.to_numpy(), ratio)
    return {"repeats": len(paired), "difference": paired.mean(), "half_width": half_width, "p": p}


def _adjusted(rows: list[dict]) -> pd.DataFrame:
    return pd.DataFrame(rows).assign(p_holm=holm([row["p"] for row in rows]))
