"""Voltage dips and interruptions by the RMS over one cycle, as IEC 61000-4-30 measures them."""

from typing import NamedTuple

import numpy as np

from hvdc_jax.events import cycles
from hvdc_jax.events.cycles import CYCLE

DIP, INTERRUPTION = 0.9, 0.1  # Of the reference voltage.
_RECOVERED = 0.92
_LEAST_FUNDAMENTAL = 0.8  # Of the RMS. Noise on a dead bus has far less.
_HIGHEST_SWELL = 1.35  # Of all phases. If they rise by more, they were in a dip before.
_STEADY = 0.93  # Of the RMS half a cycle before.
_DROP_SHARE = 0.4  # A phase is faulted if it loses this much of what the worst one does. The others only follow.


class Dip(NamedTuple):
    """Places are counted in samples."""

    first: int  # 0 if it began before the first cycle was over.
    end: int | None  # None if it lasts to the end.
    phases: tuple[int, ...]
    retained: float  # The lowest RMS, as a share of the reference.

    @property
    def is_interruption(self) -> bool:
        """Whether it is the loss of all voltage for the rest of the recording."""
        return not self.phases


def reference(voltages: np.ndarray) -> np.ndarray | None:
    """[phase] RMS that counts as undisturbed: the first cycle's, unless that is in a dip. None on a dead bus."""
    levels, fundamentals = cycles.rms(voltages), np.abs(cycles.phasor(voltages))
    is_live = fundamentals > _LEAST_FUNDAMENTAL * levels
    if len(voltages) < CYCLE or not cycles.runs(is_live.any(axis=1), min(CYCLE, len(voltages) // 2)):
        return None
    lowest, is_balanced = fundamentals.min(axis=1), levels[0].min() > DIP * levels[0].max()
    best = cycles.mean(lowest).max()
    if lowest[0] * (_HIGHEST_SWELL if is_balanced else 1 / DIP) < best:
        return np.median(levels[lowest > DIP * best], axis=0)
    return levels[0] if is_balanced else np.full_like(levels[0], levels[0].max())


def find(voltages: np.ndarray) -> list[Dip]:
    """The dips of one system's [time, phase] voltages. A last one that is an interruption has no phases."""
    usual = reference(voltages)
    if usual is None or not usual.all():
        return []
    voltages = voltages / usual
    levels, end = cycles.rms(voltages), len(voltages)
    interruption = []
    if levels[-1].max() < INTERRUPTION:
        end = _loss(voltages, levels)
        interruption = [Dip(end, None, (), float(levels[-1].max()))]
    lowest = levels[:end].min(axis=1)
    is_low = lowest < _RECOVERED
    for first, stop in cycles.runs(~is_low):  # A recovery of less than a cycle does not end a dip.
        is_low[first:stop] = 0 < first < stop < min(end, first + CYCLE)
    spans = [(first, stop) for first, stop in cycles.runs(is_low) if lowest[first:stop].min() < DIP]
    return [*(_dip(voltages[:end], levels[:end], *span) for span in spans), *interruption]


def _loss(voltages: np.ndarray, levels: np.ndarray) -> int:
    """Where the supply was cut off. The voltage may ring down after that, and may have been in a dip before."""
    gone = cycles.runs(np.abs(voltages).max(axis=1) > 2 * INTERRUPTION)[-1][1]
    highest = levels[:gone].max(axis=1)
    steady = np.flatnonzero(highest[CYCLE // 2 :] > _STEADY * highest[: -CYCLE // 2]) + CYCLE // 2
    last = int(np.max(steady, initial=0))
    return gone if gone - last < CYCLE // 10 else _first_sample(voltages, last)


def _dip(voltages: np.ndarray, levels: np.ndarray, first: int, stop: int) -> Dip:
    """From the samples in which the RMS is low, which lag the dip itself by up to a cycle."""
    start = _first_sample(voltages, first)
    # Backwards in time, the end is a beginning.
    end = len(voltages) - _first_sample(voltages[::-1], len(voltages) - stop + CYCLE - 1)
    is_over = stop < len(voltages)
    # The phases are those of its first cycles. Later ones may show the breaker's poles opening.
    drop = 1 - levels[first : min(stop, first + 2 * CYCLE)].min(axis=0)
    phases = tuple(np.flatnonzero(drop >= _DROP_SHARE * drop.max()).tolist())
    # A cycle that straddles a jump of the angle has less than either side, so whole cycles of the dip come first.
    inside = levels[start + CYCLE : end] if is_over else levels[start + CYCLE :]
    retained = inside.min() if inside.size and inside.min() < DIP else levels[first:stop].min()
    return Dip(start, max(end, start + CYCLE // 2) if is_over else None, phases, float(retained))


def _first_sample(voltages: np.ndarray, noticed: int) -> int:
    """Where the change began that the RMS showed at the sample `noticed`."""
    if noticed < CYCLE:
        return 0
    return cycles.onset(cycles.superimposed(voltages), noticed - CYCLE, noticed + CYCLE // 4)
