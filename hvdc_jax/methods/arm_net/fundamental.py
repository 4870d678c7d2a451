"""The frequency, phase order and size of an MMC's AC currents."""

from typing import NamedTuple

import numpy as np
from scipy import fft

_NOMINAL_FREQUENCIES = (50.0, 60.0)
_NOMINAL_TOLERANCE = 0.06
_LOWEST_FREQUENCY = 10.0  # Hz. Slower swings are offsets and transients.
_OVERSAMPLING = 16  # Of the spectrum, which then places a line to a few per cent of its width.
_PURE = 0.8  # The share of the power that a line must hold to be the fundamental for certain.


class Fundamental(NamedTuple):
    """The strongest line in the spectrum of the AC currents' space vector."""

    frequency: float  # In Hz. It is negative where the phase order is A-C-B.
    rms: float  # Of each phase.
    share: float  # Of the space vector's power.

    @property
    def is_pure(self) -> bool:
        return self.share > _PURE

    @classmethod
    def of(cls, currents: np.ndarray, rate: float) -> "Fundamental":
        """From [time, channel] currents that end with the six arms'."""
        phases = np.nan_to_num(currents[:, -6:-3] - currents[:, -3:])
        vector = phases @ (2 / 3 * np.exp(2j * np.pi / 3 * np.arange(3)))
        size = fft.next_fast_len(_OVERSAMPLING * len(vector))
        frequencies = fft.fftfreq(size, 1 / rate)
        power = np.abs(fft.fft(vector, size) / len(vector)) ** 2 * (np.abs(frequencies) > _LOWEST_FREQUENCY)
        line, total = power.argmax(), np.mean(np.abs(vector) ** 2)
        return cls(float(frequencies[line]), float(np.sqrt(power[line] / 2)), float(power[line] / (total or 1)))


def nominal_frequency(records: np.ndarray, rate: float) -> float | None:
    """That of the grid in [record, time, channel] currents, to a whole Hz. None if no record shows it."""
    lines = [line for record in records if (line := Fundamental.of(record, rate)).is_pure]
    if not lines:
        return None
    measured = float(np.median([abs(line.frequency) for line in lines]))
    usual = (one for one in _NOMINAL_FREQUENCIES if abs(measured / one - 1) < _NOMINAL_TOLERANCE)
    return next(usual, float(round(measured)))
