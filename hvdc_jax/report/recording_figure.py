"""The plot of a recording, and the marks that all plots of recordings share."""

import fnmatch
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from hvdc_jax.data.names import NameIndex
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.events import status
from hvdc_jax.report import data_figures, drawing

INK, PALE, ALERT = "#1f4e79", "#b4c7db", "#c0392b"
MOST_STATUS_CHANNELS = 16
_MOST_CROSSINGS = 120  # Of its mean, in one panel. A signal with more is a solid band.
_RMS_CYCLES = 2


def figure_of(
    recording: Recording, span: Sequence[float] | None = None, channels: Sequence[str] | str | None = None
) -> Figure:
    """A panel for each analog channel and one for the status channels, with the trigger marked.

    Args:
        recording: As its file holds it.
        span: From and to, in seconds on its axis. By default, all of it.
        channels: Names, or patterns such as `I*`. By default the analog ones, and the status channels that change.
    """
    states = status.changing(recording)
    names = [*(name for name in recording.channels if name not in states), *states]
    if channels is not None:
        names = _chosen([*recording.channels, *recording.status], [channels] if isinstance(channels, str) else channels)
    require(names, f"{recording.source} has no channel that changes, so there is nothing to draw.")
    states, part = {**recording.status, **states}, within(recording.time, span)
    analog = [recording.columns[name] for name in names if name not in states][: data_figures.MOST_CHANNELS]
    flags = dict([(name, states[name][part]) for name in names if name in states][:MOST_STATUS_CHANNELS])
    time, columns = recording.time[part], 1 if len(analog) <= 8 else 3
    rows = -(-len(analog) // columns)
    heights = [1.3] * rows + [0.5 + 0.22 * len(flags)] * bool(flags)
    figure = drawing.PrintFigure(figsize=(10.4, sum(heights) + 0.6), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    for place, column in enumerate(analog):
        axes = figure.add_subplot(grid[divmod(place, columns)])
        _trace_with_rms(axes, time, recording.values[part, column])
        axes.set_title(drawing.with_unit(recording.channels[column], recording.units[column]), loc="left")
    if flags:
        status_bars(figure.add_subplot(grid[-1, :]), time, flags)
    for axes in figure.axes:
        axes.set_xlim(time[0], time[-1])
        mark_trigger(axes, recording, named=axes is figure.axes[0])
    figure.supxlabel("time (s)", fontsize="medium")
    if len(analog) + len(flags) < len(names):
        figure.suptitle(f"{len(analog) + len(flags)} of {len(names)} channels. Choose others with --channels.")
    return figure


def within(time: np.ndarray, span: Sequence[float] | None) -> slice:
    """The samples from one time to another."""
    if span is None:
        return slice(None)
    is_pair = np.shape(span) == (2,) and np.issubdtype(np.asarray(span).dtype, np.number)
    require(is_pair and span[0] < span[1], f"The span must be two rising times in seconds, not {span!r}.")
    part = slice(np.searchsorted(time, span[0]), np.searchsorted(time, span[1], "right"))
    require(
        len(time[part]) > 1,
        f"The span {span[0]:g} to {span[1]:g} s holds under two samples. The recording runs from {time[0]:g} to"
        f" {time[-1]:g} s.",
    )
    return part


def mark_trigger(axes: Axes, recording: Recording, named: bool) -> None:
    """A dotted line, if the trigger lies within the axes' limits."""
    if recording.trigger_time is not None:
        mark(axes, recording.trigger_time, "trigger" * named, "black", ":", low=True)


def mark(axes: Axes, time: float, name: str, colour: str, line: str, low: bool = False) -> None:
    """A vertical line with its name beside its top, or its foot."""
    first, last = axes.get_xlim()
    if first <= time <= last:
        axes.axvline(time, color=colour, linestyle=line, linewidth=1)
        if name:
            place = {"y": 0.02, "va": "bottom"} if low else {"y": 0.98, "va": "top"}
            backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
            where = axes.get_xaxis_transform()
            axes.text(time + (last - first) / 250, s=name, color=colour, transform=where, bbox=backing, **place)  # type: ignore[arg-type]


def status_bars(axes: Axes, time: np.ndarray, flags: Mapping[str, np.ndarray]) -> None:
    """A row for each status channel, thick while it is 1."""
    for row, (name, states) in enumerate(flags.items()):
        edges = np.flatnonzero(np.diff(states > 0, prepend=False, append=False)).clip(max=len(time) - 1)
        bars = [(first, last - first) for first, last in time[edges].reshape(-1, 2)]
        axes.axhline(row, color=PALE, linewidth=0.8, zorder=0)
        axes.broken_barh(bars, (row - 0.1, 0.3), color=INK, linewidth=0.5)
        axes.text(0.003, row - 0.15, drawing.short(name, 70), transform=axes.get_yaxis_transform(), size="small")
    axes.set(ylim=(len(flags) - 0.6, -0.8), yticks=[])


def _trace_with_rms(axes: Axes, time: np.ndarray, values: np.ndarray) -> None:
    """Where the waves are too many to see, their RMS is drawn over them."""
    known = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    scale = np.abs(known).max() or 1.0
    known /= scale
    crossings = np.flatnonzero(np.diff(known > 0))
    if len(crossings) < _MOST_CROSSINGS:
        drawing.trace(axes, time, values, color=INK)
        return
    length = max(round(2 * _RMS_CYCLES * np.median(np.diff(crossings))), len(time) // 400, 1)
    drawing.trace(axes, time, values, color=PALE)
    drawing.trace(axes, time, scale * np.sqrt(np.abs(ndimage.uniform_filter1d(known**2, length))), color=INK)
    axes.set_title("RMS in dark", loc="right", color="grey", size="small")


def _chosen(present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    index, names = NameIndex(present), []
    for pattern in map(str, wanted):
        exact = index.find(pattern)
        matches = [exact] if exact else [name for name in present if fnmatch.fnmatchcase(name, pattern)]
        if not matches:
            raise unknown_name("channel", pattern, present)
        names += matches
    return list(dict.fromkeys(names))
