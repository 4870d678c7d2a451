"""Figures of signals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.report import drawing

MOST_CHANNELS = 36
MOST_CLASSES = 30
_OVERLAID_CHANNELS = 10


def waveforms(data: Dataset) -> Figure:
    """A record of each class, with its onset: a panel per class, or per channel where channels are many or unlike."""
    rows = _examples(data)
    unit = f" {data.label_unit}" if data.label_unit else ""
    classes = [f"{label:.4g}{unit}" if data.regression else label for label in data.labels[rows].tolist()]
    names = [drawing.with_unit(*pair) for pair in zip(data.channels, data.units, strict=True)][:MOST_CHANNELS]
    signals = data.signals[rows, :, :MOST_CHANNELS]
    by_class = len(names) <= _OVERLAID_CHANNELS and len(set(data.units)) == 1
    titles, keys = (classes, names) if by_class else (names, classes)
    curves = signals.transpose((0, 2, 1) if by_class else (2, 0, 1))
    time = np.arange(signals.shape[1]) / data.sample_rate
    onsets = pd.to_numeric(data.meta.get("onset", pd.Series(np.nan, data.meta.index)), errors="coerce").to_numpy(float)[
        rows
    ]
    columns = 1 if len(titles) <= 7 else 4
    figure, axes = drawing.panels(len(titles), columns, 1.0, wide=columns > 1, sharey=by_class)
    shades, marks = drawing.colours(len(keys)), []
    for index, (panel, title, group) in enumerate(zip(axes, titles, curves, strict=True)):
        lines = [drawing.trace(panel, time, curve, color=shade)[0] for curve, shade in zip(group, shades, strict=True)]
        panel.set_title(drawing.short(title, 40 if columns == 1 else 22), loc="left")
        panel.set_ylabel(drawing.short(data.units[0 if by_class else index], 12))
        for onset, shade in [(onsets[index], "black")] if by_class else zip(onsets, shades, strict=True):
            if 0 <= onset <= time[-1]:
                marks = [drawing.mark_time(panel, onset, shade)]
    for panel in axes[-columns:]:
        panel.set_xlabel("time in the record (s)")
    drawing.legend(figure, lines + marks, [*keys, *["onset"] * len(marks)])
    return figure


def _examples(data: Dataset) -> np.ndarray:
    """The first record of each class. Of numbers: the least, the median and the greatest."""
    if data.regression:
        return np.argsort(data.labels)[np.unique([0, len(data) // 2, len(data) - 1])]
    return np.unique(data.targets, return_index=True)[1][:MOST_CLASSES]


def channel_traces(
    time: np.ndarray, values: np.ndarray, channels: Sequence[str], units: Sequence[str], marks: Mapping[str, float]
) -> Figure:
    """One recording, a panel per channel, with a line at each of some named times."""
    shown = {name: at for name, at in marks.items() if time[0] <= at <= time[-1]}
    count = min(len(channels), MOST_CHANNELS)
    columns = 1 if count <= 6 else 3
    figure, axes = drawing.panels(count, columns, 0.95, wide=columns > 1)
    for index, panel in enumerate(axes):
        drawing.trace(panel, time, values[:, index], color="#1f4e79")
        panel.set_title(drawing.with_unit(channels[index], units[index]), loc="left")
        panel.set(xlim=(time[0], time[-1]), ylabel=drawing.short(units[index], 12))
        lines = [drawing.mark_time(panel, at) for at in shown.values()]
    for panel in axes[-columns:]:
        panel.set_xlabel("time (s)")
    if shown:
        drawing.legend(figure, lines, list(shown))
    if count < len(channels):
        figure.suptitle(f"The first {count} of {len(channels)} channels")
    return figure


def correlation_matrix(r: np.ndarray, channels: Sequence[str], kept: np.ndarray) -> Figure:
    """Pearson's r between channels. Those that the filters masked are in brackets."""
    wide = 16 < len(channels) <= 64
    figure, (axes,) = drawing.panels(1, 1, 5.8 if wide else 2.6, wide)
    figure.colorbar(axes.imshow(r, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.7, label="Pearson r")
    if len(channels) <= 64:
        names = [
            drawing.short(name) if keep else f"[{drawing.short(name)}]"
            for name, keep in zip(channels, kept, strict=True)
        ]
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
    return figure


def channel_levels(rows: Sequence[Mapping[str, Any]], title: str) -> Figure:
    """A model's channels, each with the range of RMS that it had in training, where the model holds that."""
    rows = rows[: 2 * MOST_CHANNELS]
    figure, (axes,) = drawing.panels(1, 1, 0.6 + 0.18 * len(rows), wide=True)
    for place, row in enumerate(rows):
        levels = [row.get("lowest_rms", np.nan), row.get("highest_rms", np.nan)]
        axes.plot(
            np.log10(levels),
            [place, place],
            marker="|",
            linewidth=3,
            color="#1f4e79" if row["used"] else "grey",
        )
    names = [drawing.with_unit(row["channel"], row["unit"]) + ("" if row["used"] else ", masked") for row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.xaxis.set_major_formatter(lambda exponent, _: f"{10**exponent:.3g}")
    axes.set(title=title, xlabel="RMS of the training records", ylim=(len(rows) - 0.5, -0.5))
    return figure
