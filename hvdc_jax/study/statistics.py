"""Comparing methods that ran on the same overlapping splits."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from hvdc_jax.methods.table import ABLATIONS, SWITCHES

LEVEL = 0.05  # Intervals are of 95 %.


def corrected_t_test(differences: np.ndarray, test_records: float, train_records: float) -> tuple[float, float]:
    """The p-value and the 95 % half-width of a mean paired difference in accuracy.

    Repeated splits share records, so the variance of the mean is (1/n + test/train) s^2 and not s^2 / n
    (Nadeau and Bengio, Machine Learning 52, 2003). Accuracies move in steps of one record, so a few differences can be
    equal by chance. Neither s^2 nor p may therefore be smaller than the counts of repeats and records allow.
    """
    repeats = len(differences)
    if repeats < 2:
        return np.nan, np.nan
    size = abs(differences.mean())
    variance = max(differences.var(ddof=1), _least_variance(size, test_records, train_records))
    least_p = max(_sign_test(repeats), _sign_test(size * (test_records + train_records)))
    return _t_test(differences, variance, test_records / train_records, least_p)


def _corrected_test_of_errors(
    differences: np.ndarray, test_records: float, train_records: float
) -> tuple[float, float]:
    """`corrected_t_test` for a score that does not move in steps."""
    repeats = len(differences)
    if repeats < 2:
        return np.nan, np.nan
    return _t_test(differences, differences.var(ddof=1), test_records / train_records, _sign_test(repeats))


def _t_test(differences: np.ndarray, variance: float, overlap: float, least_p: float) -> tuple[float, float]:
    size, error = abs(differences.mean()), np.sqrt((1 / len(differences) + overlap) * variance) + 1e-300
    t = stats.t(len(differences) - 1)
    half_width = t.isf(LEVEL / 2) * error
    if least_p > LEVEL:  # The interval must not exclude zero where the test cannot.
        half_width = max(half_width, size)
    return float(max(2 * t.sf(size / error), least_p)), float(half_width)


def _least_variance(size: float, test_records: float, train_records: float) -> float:
    """Of a split's difference, if the methods disagree on no more records than a mean of this size needs.

    Drawing the test records then makes it hypergeometric. A share finer than one test record cannot be told from none.
    """
    step = 1 / (test_records + 1)
    share = np.clip(size, step, 1 - step)
    return share * (1 - share) / test_records * train_records / (test_records + train_records)


def _sign_test(count: float) -> float:
    """The two-sided p-value of so many observations that all favour one side."""
    return min(2 ** (1 - count), 1.0)


def least_repeats(tests: int) -> int:
    """With fewer, the sign test that bounds p keeps all of so many adjusted tests from being significant."""
    return next(count for count in itertools.count(1) if tests * _sign_test(count) < LEVEL)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's step-down adjustment for many tests. NaN is no test."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def compare_methods(table: pd.DataFrame, baseline: str | None = None) -> pd.DataFrame:
    """Paired differences in accuracy, or in `mae`: every pair of methods, or `baseline` against each other one."""
    rows = []
    for proportion, accuracy, records in _by_proportion(table):
        for first, second in itertools.combinations(accuracy.columns, 2):
            if baseline in (None, first, second):
                pair = (second, first) if second == baseline else (first, second)
                test = _tested(accuracy[pair[0]] - accuracy[pair[1]], records, "accuracy" in table)
                rows.append({"test_proportion": proportion, "method": pair[0], "against": pair[1]} | test)
    return _adjusted(rows)


def main_effects(table: pd.DataFrame) -> pd.DataFrame:
    """For each switch of the table's ablation, mean accuracy with it less that without. Empty unless all rows ran."""
    rows = []
    names = [method.name for method in ABLATIONS.values()]
    pairs = len(names) // 2  # Of methods that differ in one switch alone.
    for proportion, accuracy, records in _by_proportion(table):
        if set(names) <= set(accuracy.columns):
            for letter, switch in SWITCHES.items():
                contrast = [(1 if letter in letters else -1) / pairs for letters in ABLATIONS]
                # Each record is judged by every pair, so the mean moves in steps that are so many times finer.
                test = _tested(accuracy[names] @ np.array(contrast), pairs * records, "accuracy" in table)
                rows.append({"test_proportion": proportion, "switch": f"{letter.upper()} {switch}"} | test)
    return _adjusted(rows)


def _by_proportion(table: pd.DataFrame) -> list[tuple[float, pd.DataFrame, np.ndarray]]:
    """For each proportion: accuracy as [repeat, method], and the mean counts of test and of training records."""
    return [
        (
            part["test_proportion"].iloc[0],
            part.pivot(index="repeat", columns="method", values="accuracy" if "accuracy" in table else "mae")[
                part["method"].unique()
            ],
            part[["test_records", "train_records"]].mean().to_numpy(),
        )
        for _, part in table.groupby("test_proportion")
    ]


def _tested(differences: pd.Series, records: np.ndarray, is_accuracy: bool) -> dict[str, float]:
    paired = differences.dropna()
    p, half_width = (corrected_t_test if is_accuracy else _corrected_test_of_errors)(paired.to_numpy(), *records)
    return {"repeats": len(paired), "difference": paired.mean(), "half_width": half_width, "p": p}


def _adjusted(rows: list[dict]) -> pd.DataFrame:
    return pd.DataFrame(rows).assign(p_holm=holm([row["p"] for row in rows]))
