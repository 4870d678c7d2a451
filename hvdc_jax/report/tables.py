"""The report's tables, as text for reading and as CSV."""

import re

import numpy as np
import pandas as pd

from hvdc_jax.report import published
from hvdc_jax.study.metrics import ACCURACY, Score
from hvdc_jax.study.results import Results

_FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?![+-]?\d+(\.\d+)?$)")
_NEVER_ZERO = ("p", "p, Holm", "95 % half-width")  # Rounding must not make them so.
_SHOWN_UNITS = {"s": ("ms", 1e3), "percent": ("%", 1)}
_DEVIATION = " s.d."  # Ends the name of a column that is shown with the one before it, as mean ± s.d.


def scores(results: Results) -> pd.DataFrame:
    """The main scores by method and proportion, beside the paper's where the data are its scenario."""
    if results.data.regression:
        return _means(results, [results.score, results.score._replace(column="rmse", name="RMSE")])
    return _means(results, [results.score, Score("f1", "F1")])


def other_scores(results: Results) -> pd.DataFrame:
    """The rest of results.csv's scores, and how many fits they are of."""
    score, table = results.score, results.table
    if results.data.regression:
        width = score._replace(column="half_width", name="interval's half-width")
        shown = [Score("r2", "R squared", "", 1), Score("coverage", "interval's coverage"), width]
    else:
        shown = [Score("detection_accuracy", "detection"), Score("precision", "precision"), Score("recall", "recall")]
        if not np.allclose(table["window_accuracy"], table["accuracy"], equal_nan=True):
            shown.append(Score("window_accuracy", "single windows"))
    means = _means(results, [*shown, score._replace(column=f"train_{score.column}", name=f"training {score.name}")])
    counts = results.summary()
    return means.join(counts[["fits", "diverged"] if counts["diverged"].any() else ["fits"]])


def further_targets(results: Results) -> pd.DataFrame:
    """Means over the repeats of what methods tell beside the label. It has no rows if none tells more."""
    scores = {}
    for column, values in results.table.items():
        if match := re.fullmatch(r"(?!detection|train|window)(\w+)_accuracy", str(column)):
            scores[f"{match[1]} right (%)"] = 100 * values
        elif match := re.fullmatch(r"(\w+)_error_(.+)", str(column)):
            unit, factor = _SHOWN_UNITS.get(match[2], (match[2], 1))
            scores[f"median {match[1]} error ({unit})"] = factor * values
    keys = [results.table["method"], results.table["test_proportion"]]
    groups = pd.DataFrame(scores, results.table.index).replace(np.inf, np.nan).groupby(keys, sort=False)
    table = pd.DataFrame(index=groups.size().index)
    for name, values in scores.items():
        table[name] = values.groupby(keys, sort=False).mean()
        table[name.rpartition(" (")[0] + _DEVIATION] = groups[name].std()
    return _presentable(table.dropna(how="all").reset_index())


def times(results: Results) -> pd.DataFrame:
    """Medians over all fits of a method."""
    table = results.table.assign(per_record=1e3 * results.table["test_seconds"] / results.table["test_records"])
    names = {
        "train_seconds": "training per fit (s)",
        "per_record": "test per record (ms)",
        "epochs": "epochs",
    }
    medians = table.groupby("method", sort=False)[list(names)].median().round({"epochs": 0}).astype({"epochs": int})
    return medians.rename(columns=names).reset_index()


def comparisons(tests: pd.DataFrame, score: Score = ACCURACY) -> pd.DataFrame:
    """A table of `statistics`, in points of accuracy or in the labels' unit."""
    difference = score._replace(name="difference", unit="points" if score.factor == 100 else score.unit).heading
    names = {"difference": difference, "half_width": "95 % half-width", "p_holm": "p, Holm"}
    scaled = tests.assign(**{name: score.factor * tests[name] for name in ("difference", "half_width")})
    return _presentable(scaled.rename(columns=names))


def correlated_pairs(r: np.ndarray, results: Results, limit: float) -> pd.DataFrame:
    """Pairs of channels with |r| over the limit, and those that the scenario's paper lists."""
    channels = results.data.channels
    theirs = published.paper_of(results).correlations
    paper = {
        tuple(sorted(map(channels.index, pair))): value for pair, value in theirs.items() if set(pair) <= set(channels)
    }
    pairs = {(int(a), int(b)) for a, b in np.argwhere(np.triu(np.abs(r) > limit, 1))} | paper.keys()
    rows = [
        (channels[a], channels[b], r[a, b], paper.get((a, b), np.nan))
        for a, b in sorted(pairs, key=lambda at: -abs(r[at]))
    ]
    table = pd.DataFrame(rows, columns=["channel", "other channel", "r", "paper's r"])
    return table if paper else table.drop(columns="paper's r")


def confusion(results: Results, method: str, proportion: float) -> pd.DataFrame:
    """Counts, with a row per true class."""
    names = [str(label) for label in results.data.classes.tolist()]
    table = pd.DataFrame(results.confusion(method, proportion), columns=names)
    table.insert(0, "true \\ predicted", names, allow_duplicates=True)
    return table


def is_deviation(table: pd.DataFrame, name: object) -> bool:
    """Whether a column is that of the deviations of the one before it. A class's counts may have any name."""
    return str(name).endswith(_DEVIATION) and all(dtype.kind == "f" for dtype in table.dtypes[table.columns == name])


def headings(table: pd.DataFrame) -> list[str]:
    """Those of `cells`."""
    return [str(name) for name in table.columns if not is_deviation(table, name)]


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The rows as text for reading, with each mean and its deviation in one cell."""
    digits = 0
    columns: list[list[str]] = []
    for name, values in table.items():
        if is_deviation(table, name):
            texts = (_text(value, digits, "") for value in values)
            columns[-1] = [" ± ".join(filter(None, pair)) for pair in zip(columns[-1], texts, strict=True)]
            continue
        digits = _digits(str(name), values)
        columns.append([_text(value, digits, str(name)) for value in values])
    return [list(row) for row in zip(*columns, strict=True)]


def as_csv(table: pd.DataFrame) -> str:
    """A table for a spreadsheet, in which users' text stays text."""

    def guarded(value: object) -> object:
        return _FORMULA.sub("'", value) if isinstance(value, str) else value

    return table.map(guarded).rename(columns=guarded).to_csv(index=False)


def _means(results: Results, shown: list[Score]) -> pd.DataFrame:
    """Each score's mean and deviation by method and proportion, and the paper's. One that no fit has is left out."""
    groups = results.table.groupby(["method", "test_proportion"], sort=False)
    table = pd.DataFrame(index=groups.size().index)
    for score in shown:
        table[score.heading] = score.factor * groups[score.column].mean()
        table[score.name + _DEVIATION] = score.factor * groups[score.column].std()
        theirs = published.paper_of(results).scores.get(score.column, {})
        table[f"paper's {score.heading}"] = [theirs.get(key, np.nan) for key in table.index]
    return _presentable(table.reset_index().dropna(axis="columns", how="all"))


def _digits(name: str, values: pd.Series) -> int:
    """After the point. Numbers of any unit keep three significant digits of the least."""
    if name in ("p", "p, Holm", "r", "paper's r"):
        return 4
    if values.dtype.kind != "f" or name.endswith(("(%)", "(points)")):
        return 2
    sizes = values.abs()[np.isfinite(values) & (values != 0)]
    return int(np.clip(2 - np.floor(np.log10(max(sizes.min(), sizes.max() / 100))), 0, 12)) if len(sizes) else 2


def _text(value: object, digits: int, column: str) -> str:
    if not isinstance(value, float):
        return str(value)
    if column in _NEVER_ZERO and value < 10**-digits:
        return f"< {10**-digits:.{digits}f}"
    return "" if np.isnan(value) else f"{value:.{digits}f}"


def _presentable(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(test_proportion=table["test_proportion"].map("{:g}".format))
    return table.rename(columns={"test_proportion": "test proportion"})
