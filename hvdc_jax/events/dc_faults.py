"""Faults on the DC side, by overcurrent, undervoltage and the voltage's rate of change.

Each is directional: a fault draws current out of the converter as the voltage falls.
"""

import numpy as np

from hvdc_jax.decision.verdict import DC_FAULT, Finding
from hvdc_jax.events import cycles
from hvdc_jax.events.cycles import CYCLE
from hvdc_jax.events.terminal import Terminal

POLE_TO_POLE, POLE_TO_EARTH = "pole_to_pole", "pole_to_earth"
_OVERCURRENT = 1.5  # Of the rated DC current.
_AC_PER_DC = 1.5  # The least RMS AC current, in pu of an arm's, that supplies the rated DC current.
_UNDERVOLTAGE = 0.12  # The share that the voltage has lost,
_LEAST_OUTFLOW, _LEAST_RISE = 0.25, 0.5  # while so much flows out, and so much more than before.
_STEP, _STEP_OVER_RIPPLE, _STEP_RISE = 0.15, 0.13, 0.1  # A sudden fall of the voltage, and the current's answer.
_COLLAPSED = 0.3  # Of the voltage. An earthed pole leaves more.
_EARTH_SHIFT = 0.4  # Of the AC peak. An earthed pole shifts the converter's AC side by half the DC voltage.
_SMOOTHING = CYCLE // 4
_LOOK_BACK = 4 * CYCLE  # A fault through a resistance may take so long to reach a pick-up value.


def find(terminal: Terminal, running: int, calm: int) -> list[Finding]:
    """The first one. The converter blocks at the sample `running`, and an AC fault upsets it from `calm` on."""
    calm = min(running, calm)
    picked_up = [*_sustained(terminal, running, calm), *_sudden(terminal, calm), *_shifted(terminal)]
    if not picked_up:
        return []
    first = min(sample for sample, _, _ in picked_up)
    close = {poles: sure for sample, sure, poles in sorted(picked_up)[::-1] if sample - first < _LOOK_BACK}
    poles = POLE_TO_POLE if POLE_TO_POLE in close else POLE_TO_EARTH
    return [terminal.finding(DC_FAULT, first, max(close.values()), poles=poles)]


def _sustained(terminal: Terminal, running: int, calm: int) -> list[tuple[int, float, str]]:
    """Only a path between the poles goes on drawing current."""
    outflow = cycles.mean(terminal.outflow, _SMOOTHING)
    supplied = np.sqrt(cycles.mean(np.mean(terminal.phases**2, axis=1), _SMOOTHING)) / _AC_PER_DC
    excess = np.minimum(outflow / _OVERCURRENT, (outflow - supplied) / _LEAST_RISE)
    if terminal.dc_voltage is not None and (usual := _usual_voltage(terminal.dc_voltage)):
        loss = 1 - cycles.mean(terminal.dc_voltage, _SMOOTHING) / usual
        excess = np.where((loss > _UNDERVOLTAGE / 2) | (outflow > 2 * _OVERCURRENT), excess, 0)
        earlier = cycles.mean(terminal.outflow)[np.maximum(np.arange(len(outflow)) - _LOOK_BACK, 0)]
        drawn = np.minimum.reduce([loss / _UNDERVOLTAGE, outflow / _LEAST_OUTFLOW, (outflow - earlier) / _LEAST_RISE])
        excess[:calm] = np.maximum(excess, drawn)[:calm]
    for first, end in cycles.runs(excess > 1, _SMOOTHING // 2):
        start = _start(terminal.outflow, first)
        # An open switch makes the current swing at the AC frequency. A fault's goes one way until it is cleared.
        swings = outflow[first : min(first + CYCLE, running)].min(initial=0) < -_LEAST_OUTFLOW
        if not swings:
            return [(start, cycles.confidence(excess[first:end].max(), 1), POLE_TO_POLE)]
    return []


def _start(outflow: np.ndarray, noticed: int) -> int:
    """Where the current left the level that it had before."""
    first = max(noticed - _LOOK_BACK, 0)
    rise = cycles.mean(outflow, CYCLE // 20) - np.median(outflow[max(first - CYCLE // 2, 0) : first + CYCLE // 2])
    if rise[: noticed + 1].max() <= 0 or noticed < _SMOOTHING:
        return 0
    return cycles.onset(np.maximum(rise, 0), first, noticed)


def _sudden(terminal: Terminal, end: int) -> list[tuple[int, float, str]]:
    """The wave from an earthed pole takes up to half of the voltage, until the converter has charged the other."""
    if terminal.dc_voltage is None or not (usual := _usual_voltage(terminal.dc_voltage)):
        return []
    voltage, outflow = terminal.dc_voltage / usual, terminal.outflow
    fall = np.roll(cycles.mean(voltage, _SMOOTHING), 2) - voltage
    for first, stop in cycles.runs(fall[:end] > _STEP):
        before, after = slice(max(first - CYCLE, 0), first - 2), slice(first, first + CYCLE // 20)
        if first < CYCLE // 2 or fall[first:stop].max() < _STEP_OVER_RIPPLE + np.abs(fall[before]).max():
            continue
        if outflow[after].max() - outflow[before].mean() > _STEP_RISE:
            poles = POLE_TO_POLE if voltage[first : first + _SMOOTHING // 2].mean() < _COLLAPSED else POLE_TO_EARTH
            return [(first, cycles.confidence(fall[first:stop].max(), _STEP), poles)]
    return []


def _shifted(terminal: Terminal) -> list[tuple[int, float, str]]:
    """This shows only where the AC voltages are taken on the converter's side of the transformer."""
    if terminal.ac_voltages is None:
        return []
    offsets, peak = cycles.mean(terminal.ac_voltages), np.sqrt(2) * terminal.ac_voltages[:CYCLE].std(axis=0).max()
    shift = np.abs(offsets - offsets[0]).min(axis=1)
    for first, end in cycles.runs(shift > _EARTH_SHIFT * peak, CYCLE // 2)[:1]:
        start = cycles.onset(cycles.superimposed(terminal.ac_voltages), first - CYCLE, first)
        return [(start, cycles.confidence(shift[first:end].max(), _EARTH_SHIFT * peak), POLE_TO_EARTH)]
    return []


def _usual_voltage(voltage: np.ndarray) -> float:
    """The first cycle's, or 0 if that is only noise."""
    level = float(np.median(voltage[:CYCLE]))
    return level if level > 2 * voltage[: CYCLE // 2].std() else 0.0
