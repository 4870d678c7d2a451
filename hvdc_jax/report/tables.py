"""The report's tables, and their CSV and LaTeX forms."""

import re

import numpy as np
import pandas as pd

from hvdc_jax.report import published
from hvdc_jax.study.results import Results

_FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?![+-]?\d+(\.\d+)?$)")
_NEVER_ZERO = ("p", "p, Holm", "95 % half-width")  # Rounding must not make them so.
_SHOWN_UNITS = {"s": ("ms", 1e3), "percent": ("%", 1)}
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    "\r": " ",
}


def scores(results: Results) -> pd.DataFrame:
    """Mean and standard deviation by method and proportion, beside the paper's where the data are its scenario."""
    groups = results.table.groupby(["method", "test_proportion"], sort=False)
    table = pd.DataFrame({"fits": groups.size()})
    if results.table["diverged"].any():
        table["diverged"] = groups["diverged"].sum()

    def add(name: str, column: str, spread: bool = False) -> None:
        table[f"{name} (%)"] = 100 * groups[column].mean()
        if spread:
            table[f"{name} s.d."] = 100 * groups[column].std()
        theirs = published.paper_of(results).scores.get(column, {})
        table[f"paper's {name} (%)"] = [theirs.get(key, np.nan) for key in table.index]

    add("accuracy", "accuracy", spread=True)
    add("detection", "detection_accuracy")
    add("precision", "precision")
    add("recall", "recall")
    add("F1", "f1", spread=True)
    if not np.allclose(results.table["window_accuracy"], results.table["accuracy"], equal_nan=True):
        add("single windows", "window_accuracy")
    add("training accuracy", "train_accuracy")
    return _presentable(table.reset_index().dropna(axis="columns", how="all"))


def further_targets(results: Results) -> pd.DataFrame:
    """Means over the repeats of what methods tell beside the label. It has no rows if none tells more."""
    scores = {}
    for column, values in results.table.items():
        if match := re.fullmatch(r"(?!detection|train|window)(\w+)_accuracy", str(column)):
            scores[f"{match[1]} right (%)"] = 100 * values
        elif match := re.fullmatch(r"(\w+)_error_(.+)", str(column)):
            unit, factor = _SHOWN_UNITS.get(match[2], (match[2], 1))
            scores[f"median {match[1]} error ({unit})"] = factor * values
    means = (
        pd.DataFrame(scores, results.table.index)
        .groupby([results.table["method"], results.table["test_proportion"]], sort=False)
        .mean()
    )
    return _presentable(means.dropna(how="all").reset_index())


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


def comparisons(tests: pd.DataFrame) -> pd.DataFrame:
    """A table of `statistics`, in points of accuracy."""
    names = {"difference": "difference (points)", "half_width": "95 % half-width", "p_holm": "p, Holm"}
    scaled = tests.assign(difference=100 * tests["difference"], half_width=100 * tests["half_width"])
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


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The rows as text for reading."""
    digits = [
        4 if name in ("p", "p, Holm", "r", "paper's r") else 3 if name.endswith("s)") and "points" not in name else 2
        for name in table.columns
    ]

    def text(value: object, digits: int, column: str) -> str:
        if not isinstance(value, float):
            return str(value)
        if column in _NEVER_ZERO and value < 10**-digits:
            return f"< {10**-digits:.{digits}f}"
        return "" if np.isnan(value) else f"{value:.{digits}f}"

    return [list(map(text, row, digits, table.columns)) for row in table.itertuples(index=False)]


def as_csv(table: pd.DataFrame) -> str:
    """A table for a spreadsheet, in which users' text stays text."""

    def guarded(value: object) -> object:
        return _FORMULA.sub("'", value) if isinstance(value, str) else value

    return table.map(guarded).rename(columns=guarded).to_csv(index=False)


def as_latex(table: pd.DataFrame) -> str:
    """A table for LaTeX, in which users' text stays text."""
    escape = str.maketrans(_LATEX)
    header, *body = (
        " & ".join(cell.translate(escape) for cell in row) + r" \\" for row in [list(table.columns), *cells(table)]
    )
    alignment = "".join("r" if kind.kind in "iuf" else "l" for kind in table.dtypes)
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        header,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _presentable(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(test_proportion=table["test_proportion"].map("{:g}".format))
    return table.rename(columns={"test_proportion": "test proportion"})
