"""Figures of a study's scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from hvdc_jax.report import drawing
from hvdc_jax.study.metrics import Score
from hvdc_jax.study.results import Results

Published = Mapping[str, Mapping[float, float]]
_COLUMN_CLASSES, _NAMED_CLASSES = 10, 40  # The most that fit a column, and the page.


def means(table: pd.DataFrame, score: Score, published: Published | None = None) -> Figure:
    """A score's mean and standard deviation against the test proportion."""
    return _against_proportion(table, score, "mean", published or {})


def spread(table: pd.DataFrame, score: Score) -> Figure:
    unit = "points" if score.unit == "%" else score.unit
    return _against_proportion(table, score._replace(name=f"s.d. of test {score.name}", unit=unit), "std", {})


def times(table: pd.DataFrame) -> Figure:
    figure = _against_proportion(table, Score("train_seconds", "training time per fit", "s", 1), "median", {})
    _log_scale(figure.axes[0])
    return figure


def error_bars(
    panel: Axes, x: ArrayLike, mean: pd.Series, deviation: pd.Series, score: Score, look: Mapping[str, Any]
) -> ErrorbarContainer:
    """Points with bars of one deviation, which stop where the score does."""
    mean, deviation = score.factor * mean, score.factor * deviation.fillna(0)
    room = (100 - mean).clip(lower=0) if score.factor == 100 else deviation
    bars = [np.minimum(deviation, mean), np.minimum(deviation, room)]
    return panel.errorbar(x, mean, bars, capsize=1.5, elinewidth=0.6, capthick=0.6, **look)


def finish(panel: Axes, score: Score) -> None:
    """Rules a panel of scores. No share lies over 100 %."""
    panel.grid(axis="y", alpha=0.3)
    if score.factor == 100 and panel.get_ylim()[1] > 100:
        low = min(panel.dataLim.y0, 99)
        panel.set_ylim(low - (100 - low) / 20, 100 + (100 - low) / 20)


def confusion(results: Results, method: str, proportion: float) -> Figure:
    """Each true class's predictions in per cent, over all repeats."""
    names = [drawing.short(label, 16) for label in results.data.classes.tolist()]
    wide = _COLUMN_CLASSES < len(names) <= _NAMED_CLASSES
    figure, (panel,) = drawing.panels(1, 1, (drawing.PAGE if wide else drawing.COLUMN) - 0.3, wide)
    counts = results.confusion(method, proportion)
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    panel.set(xlabel="predicted", ylabel="true")
    if len(names) <= _NAMED_CLASSES:
        drawing.name_ticks(panel, range(len(names)), names)
        panel.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            share = shares[row, column]
            text = f"{share:.1f}".removesuffix(".0")
            panel.text(column, row, text, ha="center", va="center", size=6, color="white" if share > 55 else "black")
    return figure


def estimates(results: Results, method: str, proportion: float) -> Figure:
    """The estimates of the test records against their labels, over all repeats."""
    fits, unit = results.fits_of(method, proportion), results.data.label_unit or ""
    truth = results.data.labels[np.concatenate([fit.test_rows for fit in fits])]
    figure, (panel,) = drawing.panels(1, 1, 2.7)
    panel.plot(
        truth, np.concatenate([fit.predictions for fit in fits]), ".", markersize=2, rasterized=len(truth) > 5000
    )
    panel.axline((truth[0], truth[0]), slope=1, color="black", linewidth=0.6)
    panel.set(xlabel=drawing.with_unit("label", unit), ylabel=drawing.with_unit("estimate", unit))
    return figure


def training_curves(results: Results, proportion: float) -> Figure:
    """Median training loss by epoch, and the range over repeats."""
    methods = [method for method in results.config["methods"] if results.fits_of(method, proportion)]
    figure, axes = drawing.panels(len(methods), 4 if len(methods) > 6 else 2, 1.4, wide=len(methods) > 6)
    for panel, method in zip(axes, methods, strict=True):
        losses = pd.DataFrame([pd.Series(fit.losses) for fit in results.fits_of(method, proportion)]).clip(lower=1e-12)
        epochs = np.arange(losses.shape[1]) + 1
        panel.plot(epochs, losses.median(), marker="o" if len(epochs) == 1 else "")
        panel.fill_between(epochs, losses.min(), losses.max(), alpha=0.25, linewidth=0)
        panel.set(title=method, xlabel="epoch", ylabel="loss")
        _log_scale(panel)
    return figure


def embedding(points: np.ndarray, targets: np.ndarray, classes: Sequence[object], title: str) -> Figure:
    """Points in the plane, by class."""
    figure, (axes,) = drawing.panels(1, 1, 2.8)
    shades = drawing.colours(len(classes))
    dots = []
    for target in np.unique(targets):
        own = points[targets == target]
        dots.append(
            axes.scatter(own[:, 0], own[:, 1], s=9, color=shades[target], marker="os^vDP*"[target % 7], linewidths=0)
        )
    if len(classes) <= _NAMED_CLASSES:
        drawing.legend(figure, dots, [classes[target] for target in np.unique(targets)])
    axes.set(title=title, xticks=[], yticks=[])
    return figure


def effects(table: pd.DataFrame) -> Figure:
    """Main effects with their 95 % intervals."""
    figure, (axes,) = drawing.panels(1, 1, 0.4 + 0.25 * len(table))
    names = [f"{row.switch} at {row.test_proportion:g}" for row in table.itertuples()]
    axes.errorbar(100 * table["difference"], names, xerr=100 * table["half_width"], fmt="o", capsize=3)
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="change in accuracy (points)", ylim=(len(names) - 0.5, -0.5))
    return figure


def _against_proportion(table: pd.DataFrame, score: Score, statistic: str, published: Published) -> Figure:
    """With one proportion only, the methods stand side by side instead."""
    methods, lone = table["method"].unique().tolist(), table["test_proportion"].nunique() == 1
    figure, (panel,) = drawing.panels(1, 1, 2.0)
    handles, papers = [], []
    for place, (method, look) in enumerate(zip(methods, drawing.looks(len(methods)), strict=True)):
        values = table[table["method"] == method].groupby("test_proportion")[score.column]
        centre, shift = values.agg(statistic), 0.008 * (place - (len(methods) - 1) / 2)
        deviation = values.std() * (statistic == "mean")
        handles.append(error_bars(panel, [place] if lone else centre.index + shift, centre, deviation, score, look))
        theirs = published.get(method, {})
        for share in theirs.keys() & set(centre.index):
            x = place + 0.2 if lone else share + shift
            papers = panel.plot(
                x, theirs[share], linestyle="", marker=look["marker"], color="0.6", markerfacecolor="0.8"
            )
    panel.set(ylabel=score.heading, xlabel="" if lone else "test proportion")
    finish(panel, score)
    if lone:
        drawing.name_ticks(panel, range(len(methods)), methods)
        panel.set_xlim(-0.5, len(methods) - 0.5)
    if not lone or papers:
        keys = ([] if lone else methods) + ["paper's own data"] * len(papers)
        drawing.legend(figure, ([] if lone else handles) + papers, keys)
    return figure


def _log_scale(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))  # Mathtext is off.
    low, high = axes.get_ylim()
    if high < 100 * low:
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())
