"""Stacks of panels on one time axis, drawn from a recording under its own channel names, for a page."""

import dataclasses
import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hvdc_jax.data import units
from hvdc_jax.data.recording import Recording
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.report import drawing, recording_figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#56b4e9", "#e69f00", "#cc79a7")  # Okabe and Ito's.
# In inches. A fixed layout takes a third of the time of one that Matplotlib works out.
_WIDTH, _LEFT, _RIGHT, _TITLE, _FOOT = 7.4, 0.65, 0.2, 0.26, 0.42
# The browser sets the text, so any name that it can show is legible.
STYLE = {
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.size": 8,
    "axes.titlesize": 8,
    "path.simplify_threshold": 0.3,
}


class Curve(NamedTuple):
    """Values at each of the recording's times."""

    name: str
    values: np.ndarray
    unit: str


class Panel(NamedTuple):
    """`draw` takes the axes, and the samples to show."""

    draw: Callable[[Axes, slice], object]
    height: float = 1.05


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet:
    """A recording as a model reads it."""

    recording: Recording
    channel_map: ChannelMap

    def curves(self, channels: Sequence[str]) -> list[Curve]:
        """Those of the model's channels that were recorded: in primary values, and in the first one's unit."""
        picks = list(self.channel_map.pick(self.recording, channels).values())
        curves = []
        for pick in picks:
            unit = picks[0].unit if units.are_compatible(pick.unit, picks[0].unit) else pick.unit
            values = pick.values * (pick.factor * units.conversion_factor(pick.unit, unit))
            curves.append(Curve(pick.source, np.where(np.isfinite(values), values, np.nan), unit))
        return curves

    def lines(self, title: str, curves: Sequence[Curve], from_zero: bool = False) -> list[Panel]:
        """A panel of these curves, or none if there are none. On an axis from zero, noise does not fill it."""

        def draw(axes: Axes, part: slice) -> None:
            if from_zero:
                axes.axhline(0, linewidth=0)
            self.draw_lines(title, curves, axes, part)

        return [Panel(draw)] * bool(curves)

    def draw_lines(self, title: str, curves: Sequence[Curve], axes: Axes, part: slice) -> None:
        """The legend also names what was drawn on the axes before."""
        for curve, colour in zip(curves, COLOURS, strict=False):
            label = f" {drawing.short(curve.name, 90 // (len(curves) + 1))}"
            drawing.trace(axes, self.recording.time[part], curve.values[part], color=colour, label=label)
        unit = f" ({drawing.short(curves[0].unit)})" if curves[0].unit else ""
        axes.set_title(title + unit, loc="left", y=1, pad=3, fontweight="bold")
        tight = {"borderaxespad": 0, "borderpad": 0.2, "columnspacing": 0.8, "handlelength": 1.2, "handletextpad": 0.1}
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(COLOURS), **tight)

    def figure(self, panels: Sequence[Panel], span: Sequence[float], marks: Iterable[tuple[float, str]]) -> Figure:
        """The panels over a span of seconds, with the trigger and these named times marked."""
        time, marks = self.recording.time, list(marks)
        part = slice(max(np.searchsorted(time, span[0]) - 1, 0), np.searchsorted(time, span[1]) + 1)
        height = sum(panel.height + _TITLE for panel in panels) + _FOOT
        figure, top = Figure(figsize=(_WIDTH, height)), height
        for panel in panels:
            top -= _TITLE + panel.height
            axes = figure.add_axes((_LEFT / _WIDTH, top / height, 1 - (_LEFT + _RIGHT) / _WIDTH, panel.height / height))
            axes.set_xlim(time[part][0], time[part][-1])
            axes.yaxis.set_major_locator(MaxNLocator(4))
            panel.draw(axes, part)
            if panel is not panels[-1]:
                axes.set_xticks([])
            recording_figure.mark_trigger(axes, self.recording, named=panel is panels[0])
            for when, name in marks:
                recording_figure.mark(axes, when, name * (panel is panels[0]), recording_figure.ALERT, "--")
        axes.set_xlabel("time (s)")
        return figure


def inline_svg(figure: Figure) -> str:
    """The figure as an element of a page. Matplotlib escapes its text."""
    content = io.StringIO()
    with mpl.rc_context({"svg.hashsalt": "page"}):
        figure.savefig(content, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    figure.clear()  # Its parts refer to each other, and would wait for the garbage collector.
    return re.sub(r'.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', r"<svg \1>", content.getvalue(), count=1, flags=re.S)
