"""Figures of a study's scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hvdc_jax.report import drawing
from hvdc_jax.study.results import Results

Published = Mapping[str, Mapping[float, float]]
_NAMED_CLASSES = 40


def accuracy(table: pd.DataFrame, published: Published) -> Figure:
    """Training and test accuracy, mean and standard deviation."""
    columns = {"train_accuracy": "training accuracy (%)", "accuracy": "test accuracy (%)"}
    return _against_proportion(table, columns, "mean", 100, published={"accuracy": published})


def detection(table: pd.DataFrame, published: Published) -> Figure:
    columns = {"detection_accuracy": "detection accuracy (%)"}
    return _against_proportion(table, columns, "mean", 100, published={"detection_accuracy": published})


def spread(table: pd.DataFrame) -> Figure:
    return _against_proportion(table, {"accuracy": "standard deviation of test accuracy (points)"}, "std", 100)


def times(table: pd.DataFrame) -> Figure:
    columns = {"train_seconds": "training time per fit (s)", "test_seconds": "test time per fit (s)"}
    return _against_proportion(table, columns, "median", 1, log=True)


def confusions(results: Results, methods: Sequence[str], proportion: float) -> Figure:
    """Each true class's predictions in per cent, over all repeats."""
    names = [drawing.short(label, 16) for label in results.data.classes.tolist()]
    side = float(np.clip(1.2 + 0.33 * len(names), 3.5, 10))
    figure, axes = drawing.panels(len(methods), max(int(11 // side), 1), (side, side))
    for panel, method in zip(axes, methods, strict=True):
        counts = results.confusion(method, proportion)
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        panel.set(title=f"{method}, test proportion {proportion:g}", xlabel="predicted", ylabel="true")
        if len(names) <= _NAMED_CLASSES:
            panel.set_xticks(range(len(names)), names, rotation=90)
            panel.set_yticks(range(len(names)), names)
            for row, column in np.argwhere(counts):
                share = shares[row, column]
                ink = "white" if share > 55 else "black"
                panel.text(
                    column,
                    row,
                    f"{share:.1f}".removesuffix(".0"),
                    ha="center",
                    va="center",
                    size=7,
                    color=ink,
                )
    return figure


def training_curves(results: Results, proportion: float) -> Figure:
    """Median training loss by epoch, and the range over repeats."""
    methods = [method for method in results.config["methods"] if results.fits_of(method, proportion)]
    figure, axes = drawing.panels(len(methods), 4 if len(methods) > 6 else 3, (2.9, 2.1))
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
    figure, (axes,) = drawing.panels(1, 1, (8, 6.5))
    shades = drawing.colours(len(classes))
    dots = []
    for target in np.unique(targets):
        own = points[targets == target]
        dots.append(
            axes.scatter(own[:, 0], own[:, 1], s=14, color=shades[target], marker="os^"[target % 3], linewidths=0)
        )
    if len(classes) <= _NAMED_CLASSES:
        drawing.legend(figure, dots, [classes[target] for target in np.unique(targets)])
    axes.set(title=title, xticks=[], yticks=[])
    return figure


def effects(table: pd.DataFrame) -> Figure:
    """Main effects with their 95 % intervals."""
    figure, (axes,) = drawing.panels(1, 1, (6, 0.8 + 0.35 * len(table)))
    names = [f"{row.switch} at {row.test_proportion:g}" for row in table.itertuples()]
    axes.errorbar(100 * table["difference"], names, xerr=100 * table["half_width"], fmt="o", capsize=3)
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="change in test accuracy with the switch on (points)", ylim=(len(names) - 0.5, -0.5))
    return figure


def _against_proportion(
    table: pd.DataFrame,
    columns: Mapping[str, str],
    statistic: str,
    factor: float,
    published: Mapping[str, Published] | None = None,
    log: bool = False,
) -> Figure:
    """A panel per column. With one proportion only, the methods stand side by side instead."""
    methods = table["method"].unique().tolist()
    lone = table["test_proportion"].nunique() == 1
    figure, axes = drawing.panels(len(columns), 2, (5.2 if len(columns) > 1 else 6.5, 3.4))
    starred = []
    for panel, (column, label) in zip(axes, columns.items(), strict=True):
        handles = []
        for place, (method, shade) in enumerate(zip(methods, drawing.colours(len(methods)), strict=True)):
            values = table[table["method"] == method].groupby("test_proportion")[column]
            centre = factor * values.agg(statistic)
            shift = 0.008 * (place - (len(methods) - 1) / 2)
            x = [place] if lone else centre.index + shift
            deviation = factor * values.std().fillna(0)
            bars = [deviation, np.minimum(deviation, 100 - centre).clip(lower=0)] if statistic == "mean" else None
            handles.append(panel.errorbar(x, centre, bars, color=shade, marker="o", markersize=4, capsize=2))
            theirs = (published or {}).get(column, {}).get(method, {})
            for share in theirs.keys() & set(centre.index):
                starred = panel.plot(place if lone else share + shift, theirs[share], "x", color=shade)
        panel.set(ylabel=label, xlabel="" if lone else "test proportion")
        panel.grid(axis="y", alpha=0.3)
        if lone:
            panel.set_xticks(
                range(len(methods)),
                methods,
                rotation=60 if len(methods) > 5 else 0,
                ha="right" if len(methods) > 5 else "center",
            )
            panel.set_xlim(-0.5, len(methods) - 0.5)
        if log:
            _log_scale(panel)
        elif statistic == "mean" and panel.get_ylim()[1] > 100:  # Nothing lies over 100 %.
            low = min(panel.get_ylim()[0], 99) if table[column].min() < 1 or starred else 99
            panel.set_ylim(low, 100 + (100 - low) / 25)
    if not lone or starred:
        keys = ([] if lone else methods) + ["the paper, on its own data"] * len(starred)
        drawing.legend(figure, ([] if lone else handles) + starred, keys)
    return figure


def _log_scale(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))  # Mathtext is off.
    low, high = axes.get_ylim()
    if high < 100 * low:
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())
