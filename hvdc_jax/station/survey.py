"""What commissioning keeps of each recording: every sensor's DC part and fundamental in a few short windows."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data.mmc_names import ARMS
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import require
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.conform import conform
from hvdc_jax.station.naming import Kind
from hvdc_jax.station.sensors import CURRENT_KINDS, Sensor

_CYCLE = 40  # Samples.
_WINDOW_CYCLES = 4
_MOST_WINDOWS = 16  # Of one recording, evenly spread.
_MOST_CAPACITORS = 8  # Of one arm.
_LEAST_FUNDAMENTAL = 0.5  # Of the RMS of harmonics and noise. Circulating currents can be as large as the fundamental.
_FREQUENCY_TOLERANCE = 0.05
_SPECTRUM_LENGTH = 2**13
_LEAST_PEAK_SHARE = 0.4  # Of a channel's power, in the main lobe of its strongest frequency.


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """Values are in A and V, where the sensor has such a unit. They are NaN where a recording lacks them.

    Attributes:
        sensors: All but the capacitors past an arm's first few.
        files: [window] the recording that each is from.
        dc: [window, sensor] means.
        phasor: [window, sensor] complex peak values of the fundamental.
        rest: [window, sensor] RMS of harmonics and noise.
        charging: [window, arm, sensor] how far the arm's capacitors rose while the sensor read above zero and fell
            while it read below, as a share of all that they moved. It is near 1 for the arm's own current.
    """

    sensors: tuple[Sensor, ...]
    files: np.ndarray
    dc: np.ndarray
    phasor: np.ndarray
    rest: np.ndarray
    charging: np.ndarray

    @classmethod
    def of(cls, recording: Recording, sensors: Sequence[Sensor], frequency: float) -> "Survey":
        """Of one recording. It refuses one that does not alternate at this nominal frequency."""
        sensors, file = _without_spare_capacitors(sensors), recording.source or "The recording"
        signals, length = _signals(recording, sensors, frequency * _CYCLE), _WINDOW_CYCLES * _CYCLE
        require(
            len(signals) >= length,
            f"{file}: it is too short. It lasts {len(signals) / _CYCLE / frequency:.3g} s, and commissioning needs"
            f" {_WINDOW_CYCLES / frequency:.3g} s. Leave it out.",
        )
        starts = np.linspace(0, len(signals) - length, min(len(signals) // length, _MOST_WINDOWS)).astype(int)
        windows = signals[starts[:, None] + np.arange(length)].astype(np.float64)  # [window, time, sensor]
        taper = np.hanning(length + 1)[:-1] / (length / 2)
        wave = np.exp(2j * np.pi * np.arange(length) / _CYCLE)
        dc = taper @ windows
        alternating = windows - dc[:, None]
        phasor = 2 * (taper * wave.conj()) @ alternating
        rest = np.sqrt(taper @ (alternating - (phasor[:, None] * wave[:, None]).real) ** 2)

        is_current = [sensor.meaning.kind in CURRENT_KINDS for sensor in sensors]
        found = frequency * _relative_frequency(alternating[..., is_current] * taper[:, None])
        require(
            not abs(found / frequency - 1) > _FREQUENCY_TOLERANCE,
            f"{file}: its currents alternate at about {found:.0f} Hz, and the station's frequency is {frequency:g} Hz."
            " Correct the station file, or the recording's time or sample rate.",
        )
        return cls(tuple(sensors), np.full(len(starts), file, object), dc, phasor, rest, _charging(windows, sensors))

    @classmethod
    def joined(cls, parts: Sequence["Survey"]) -> "Survey":
        """Of several recordings with the same sensors."""
        arrays = [field.name for field in dataclasses.fields(cls)][1:]
        return cls(parts[0].sensors, *(np.concatenate([getattr(part, name) for part in parts]) for name in arrays))

    def during(self, windows: np.ndarray) -> "Survey":
        """Some of its windows."""
        return Survey(self.sensors, *(getattr(self, field.name)[windows] for field in dataclasses.fields(self)[1:]))

    def of_kind(self, *kinds: Kind) -> list[int]:
        """The indices of the sensors that are claimed to be of these kinds."""
        return [index for index, sensor in enumerate(self.sensors) if sensor.meaning.kind in kinds]

    def names(self, indices: Sequence[int] | np.ndarray) -> list[str]:
        """Those sensors' names, quoted for a message."""
        return [repr(self.sensors[index].name) for index in indices]

    @property
    def alternates(self) -> np.ndarray:
        """[window, sensor] whether the fundamental stands out, also from the rounding of a constant."""
        return np.abs(self.phasor) / np.sqrt(2) > _LEAST_FUNDAMENTAL * self.rest + 1e-4 * np.abs(self.dc)


def typical(values: np.ndarray) -> np.ndarray:
    """The median over windows, of those that are known. It is NaN where none is."""
    return np.ma.filled(np.ma.median(np.ma.masked_invalid(values), axis=0), np.nan)


def _without_spare_capacitors(sensors: Sequence[Sensor]) -> list[Sensor]:
    seen: collections.Counter[int | None] = collections.Counter()
    kept = []
    for sensor in sensors:
        seen[arm := sensor.arm] += 1
        if arm is None or seen[arm] <= _MOST_CAPACITORS:
            kept.append(sensor)
    return kept


def _signals(recording: Recording, sensors: Sequence[Sensor], rate: float) -> np.ndarray:
    """[time, sensor] values at this rate."""
    keys = [f"sensor {index}" for index in range(len(sensors))]
    rules = ChannelMap(tuple(rule for key, one in zip(keys, sensors, strict=True) for rule in one.as_channel(key)))
    picks = rules.pick(recording, keys)
    present = [index for index, key in enumerate(keys) if key in picks]
    require(
        present,
        f"{recording.source or 'The recording'}: it has none of the first recording's currents and voltages."
        " Give recordings of one recorder.",
    )
    channels, units = [keys[index] for index in present], [sensors[index].base_unit for index in present]
    values = conform(dataclasses.replace(recording, by_position=()), channels, units, rate, rules, gaps=True)[1]
    signals = np.full((len(values), len(sensors)), np.nan, np.float32)
    signals[:, present] = values
    return signals


def _relative_frequency(tapered: np.ndarray) -> float:
    """The strongest frequency of [window, time, sensor] signals over the nominal. NaN if few have a strong one."""
    lobe, peaks = 2 * _SPECTRUM_LENGTH / tapered.shape[1], []
    for window in np.nan_to_num(tapered):
        power = np.abs(np.fft.rfft(window, _SPECTRUM_LENGTH, axis=0)) ** 2
        peak = power.argmax(axis=0)
        in_lobe = np.abs(np.arange(len(power))[:, None] - peak) < lobe
        is_strong = power.sum(axis=0, where=in_lobe) > _LEAST_PEAK_SHARE * power.sum(axis=0)
        peaks.append(peak[is_strong & (peak > lobe / 2)])
    if max(map(len, peaks)) < len(ARMS) / 2:
        return np.nan
    found = np.concatenate(peaks) * _CYCLE / _SPECTRUM_LENGTH
    # At light load the second harmonic may be the arms' strongest, and the right frequency then shows in few.
    is_nominal = np.abs(found - 1) <= _FREQUENCY_TOLERANCE
    if is_nominal.mean() > 1 / 4 or abs(np.median(found) / 2 - 1) <= _FREQUENCY_TOLERANCE:
        return 1.0
    return float(np.median(found))


def _charging(windows: np.ndarray, sensors: Sequence[Sensor]) -> np.ndarray:
    """A half-bridge's capacitor can only rise while its arm's current is positive, and only fall while negative."""
    directions = np.sign(windows[:, 1:] + windows[:, :-1])
    shares = np.full((len(windows), len(ARMS), len(sensors)), np.nan)
    for arm in range(len(ARMS)):
        steps = np.diff(np.abs(windows[..., [sensor.arm == arm for sensor in sensors]]), axis=1).sum(axis=2)
        moved = np.abs(steps).sum(axis=1, keepdims=True)
        np.divide(np.einsum("wt,wts->ws", steps, directions), moved, out=shares[:, arm], where=moved > 0)
    return shares
