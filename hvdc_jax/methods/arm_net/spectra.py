"""What the spectrum of an MMC's currents tells: the frequency, the phase order, and the ripple of switching."""

from typing import NamedTuple

import numpy as np
from scipy import fft

_NOMINAL_FREQUENCIES = (50.0, 60.0)
_NOMINAL_TOLERANCE = 0.06
_LOWEST_FREQUENCY = 10.0  # Hz. Slower swings are offsets and transients.
_OVERSAMPLING = 16  # Of the spectrum, which then places a line to a few per cent of its width.
_PURE = 0.8  # The share of the power that a line must hold to be the fundamental for certain.
_RIPPLE_ORDERS = (8, 40)  # Multiples of the fundamental. Below them lie a converter's own harmonics.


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


def ripple(arms: np.ndarray, cycle: int, noise_margin: float = 1.0) -> float:
    """The RMS of switching ripple in the six [time, arm] currents, which have so many samples a cycle.

    It is that of the quietest two cycles, since a disturbance would pass for ripple. The upper arms' currents sum to
    the lower arms', so their difference shows the sensors' noise. Its power times `noise_margin` is left out.
    """
    length = min(2 * cycle, len(arms))
    taper, orders = np.hanning(length), fft.rfftfreq(length, 1 / cycle)
    band = (orders > _RIPPLE_ORDERS[0]) & (orders < _RIPPLE_ORDERS[1])

    def power_by_window(currents: np.ndarray) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(currents, length, axis=0)[:: cycle // 2]
        return np.sum(np.abs(fft.rfft(windows * taper)[..., band]) ** 2, axis=-1).mean(axis=1)

    noise = (arms[:, :3] - arms[:, 3:]).sum(axis=1, keepdims=True) / np.sqrt(6)
    power = power_by_window(arms).min() - noise_margin * power_by_window(noise).mean()
    return float(np.sqrt(max(power, 0) * 2 / length / (taper @ taper)))
