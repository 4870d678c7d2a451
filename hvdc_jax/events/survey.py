"""The voltage dips of any recording, whose AC voltages are known by their units and their waveforms alone."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.recording import Recording
from hvdc_jax.events import cycles, dips
from hvdc_jax.events.cycles import CYCLE

_LOWEST_FREQUENCY, _HIGHEST_FREQUENCY = 40, 80  # Hz
_SPECTRUM_RATE, _LINES_PER_HERTZ = 2000, 10
_LEAST_RATE = 480.0  # Hz. Slower parts of a recording mostly hold RMS values.
_SHORTEST = 0.04  # Seconds: a cycle to compare with, and one to judge.
_VOLTAGE_NAME = re.compile(r"(.*[^a-z])?[uv]", re.IGNORECASE)  # For channels without a unit.
_BALANCE = 0.2  # Of a phase's voltage: the most that three of one system add up to, in their best cycle.
_LEAST_SHARE = 0.3  # Of the highest voltage. A lone channel with less is a residual voltage, or an idle input.


class VoltageDip(NamedTuple):
    """Times are on the recording's axis, and None stands for one beyond the part that was searched."""

    channels: tuple[str, ...]
    start: float | None
    end: float | None
    retained: float


class Survey(NamedTuple):
    """The dips in order of time, the channels that were searched, and the spans that were sampled too slowly."""

    dips: list[VoltageDip]
    channels: list[str]
    too_slow: list[tuple[float, float]]


def survey(recording: Recording) -> Survey:
    """Each part that is sampled fast enough is judged by itself."""
    time, channels = recording.time, zip(recording.channels, recording.units, recording.values.T, strict=True)
    columns = [column for column, channel in enumerate(channels) if _is_ac_voltage(*channel)]
    is_fast = np.diff(time) < 1 / _LEAST_RATE
    found, searched, is_searched = [], set(), np.zeros(len(is_fast), bool)
    for first, last in cycles.runs(is_fast) if columns else ():
        if time[last] - time[first] < _SHORTEST:
            continue
        is_searched[first:last] = True
        grid, voltages = _on_grid(time[first : last + 1], recording.values[first : last + 1, columns])
        for system in _systems(voltages):
            names = [recording.channels[columns[k]] for k in system]
            searched.update(names)
            found += [_worded(dip, names, grid) for dip in dips.find(voltages[:, system])]
    too_slow = [(float(time[first]), float(time[last])) for first, last in cycles.runs(~is_searched)]
    found.sort(key=lambda dip: -np.inf if dip.start is None else dip.start)
    return Survey(found, [name for name in recording.channels if name in searched], too_slow if searched else [])


def _is_ac_voltage(name: str, unit: str, values: np.ndarray) -> bool:
    is_bare = units.is_blank(unit) or units.are_compatible(unit, "pu")
    is_voltage = _VOLTAGE_NAME.match(name) if is_bare else units.are_compatible(unit, "V")
    return bool(is_voltage and -np.fmin.reduce(values) > np.fmax.reduce(values) / 4 > 0)


def _on_grid(time: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times and values at `CYCLE` samples a cycle of the first second's frequency, as shares of the largest."""
    values = np.where(np.isfinite(values), values, np.nan).astype(float)
    values /= np.fmax.reduce(np.abs(values), axis=None, initial=np.finfo(float).tiny)

    def sampled(rate: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        grid = time[0] + np.arange(int((end - time[0]) * rate) + 1) / rate
        return grid, np.column_stack([np.interp(grid, time, column) for column in values.T])

    opening = np.nan_to_num(sampled(_SPECTRUM_RATE, min(time[-1], time[0] + 1))[1])
    spectrum = np.fft.rfft(opening.T * np.hanning(len(opening)), _LINES_PER_HERTZ * _SPECTRUM_RATE)
    lines = np.arange(_LINES_PER_HERTZ * _LOWEST_FREQUENCY, _LINES_PER_HERTZ * _HIGHEST_FREQUENCY)
    frequency = lines[np.sum(np.abs(spectrum[:, lines]) ** 2, axis=0).argmax()] / _LINES_PER_HERTZ
    grid, voltages = sampled(CYCLE * frequency, time[-1])
    return grid, cycles.continued(voltages)


def _systems(voltages: np.ndarray) -> Iterator[list[int]]:
    """Three channels in a row that are balanced at some time make a system. Any other stands alone."""
    phasors = cycles.phasor(voltages)[:: CYCLE // 2]
    sizes, first = np.abs(phasors), 0
    while first < voltages.shape[1]:
        three, is_high = slice(first, first + 3), sizes[:, first] > sizes[:, first].max() / 2
        is_balanced = np.abs(phasors[:, three].sum(axis=1)) < _BALANCE * sizes[:, three].min(axis=1)
        is_system = first + 3 <= voltages.shape[1] and np.any(is_balanced & is_high)
        system = list(range(first, first + (3 if is_system else 1)))
        # A residual voltage rises in a fault, so a lone channel must be near its highest as the recording begins.
        stands_alone = is_high[0] and sizes[0, first] > _LEAST_SHARE * sizes[0].max()
        if (is_system or stands_alone) and dips.reference(voltages[:, system]) is not None:
            yield system
        first += len(system)


def _worded(dip: dips.Dip, names: Sequence[str], grid: np.ndarray) -> VoltageDip:
    start, end = (round(float(grid[min(k, len(grid) - 1)]), 6) if k else None for k in (dip.first, dip.end))
    return VoltageDip(tuple(names[k] for k in dip.phases) or tuple(names), start, end, round(dip.retained, 3))
