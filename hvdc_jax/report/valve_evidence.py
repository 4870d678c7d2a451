"""What the capacitor voltages add to a recording's page."""

import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hvdc_jax.data.mmc_names import ARM_LABELS, SUMMARIES, capacitor_channel, summary_channel
from hvdc_jax.decision.verdict import Verdict
from hvdc_jax.report.panels import Panel, Sheet
from hvdc_jax.report.recording_figure import PALE
from hvdc_jax.report.valve_map import draw_valve
from hvdc_jax.valve.channels import ValveChannels


def capacitor(sheet: Sheet, arm: int, number: int) -> list[Panel]:
    """A sub-module's voltage over the band of its arm's others. Without it, whatever there is of the arm's."""
    numbers = ValveChannels.of(sheet.recording, sheet.channel_map).numbers[arm]
    own = sheet.curves([capacitor_channel(arm, number)])
    others = sheet.curves([capacitor_channel(arm, other) for other in numbers.tolist() if other not in (0, number)])
    if not own or not others:
        return sheet.lines("Capacitors", own + sheet.curves([summary_channel(arm, summary) for summary in SUMMARIES]))

    def draw(axes: Axes, part: slice) -> None:
        values = np.stack([curve.values[part] for curve in others])
        band = np.fmin.reduce(values), np.fmax.reduce(values)
        axes.fill_between(sheet.recording.time[part], *band, color=PALE, label=f" the arm's {len(others)} others")
        sheet.draw_lines("Capacitor", own, axes, part)

    return [Panel(draw, 1.3)]


def valve_map(sheet: Sheet, verdict: Verdict, cycle: float) -> tuple[str, Figure] | None:
    """The caption and the figure, if capacitor voltages were recorded."""
    numbers = ValveChannels.of(sheet.recording, sheet.channel_map).numbers
    if not numbers.any():
        return None
    last = sheet.recording.select(slice(np.searchsorted(sheet.recording.time, sheet.recording.time[-1] - cycle), None))
    levels = np.full((len(ARM_LABELS), numbers.max()), np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # What is missing or dead stays grey.
        for arm, own in enumerate(row[row > 0] for row in numbers):
            curves = Sheet(last, sheet.channel_map).curves([capacitor_channel(arm, number) for number in own])
            levels[arm, own - 1] = [np.nanmean(curve.values) for curve in curves]
        departures = 100 * (levels / np.nanmedian(levels, axis=1, keepdims=True) - 1)
    figure = Figure(figsize=(7.4, 2.0), layout="constrained")
    failed = [(ARM_LABELS.index(str(one.arm)), int(one.submodule)) for one in verdict.findings if one.submodule]
    draw_valve(figure.add_subplot(), departures, "% from the arm's median", failed)
    rings = " Those of the findings are ringed." * bool(failed)
    return f"Each capacitor's voltage in the last cycle, beside its arm's. Grey ones were not recorded.{rings}", figure
