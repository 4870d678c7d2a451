"""Telling whether a record is like the healthy training records.

A classifier calls healthy whatever matches none of the faults that it knows. So "healthy" also needs each of a few
traits of each channel to lie in its prediction interval from the healthy records. No trait depends on where on the
wave a record starts.
"""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import fft, special

from hvdc_jax.errors import listed

_FALSE_SHARE = 0.002  # Of healthy recordings that may fall outside an interval, were the traits normal.
_MOST_DEVIATIONS = 12.0  # Student's quantile knows no bound for two or three records, and would pass anything.
_OCTAVES = 8
_STRETCHES = 5  # The quietest and the loudest stretch each last this fraction of a record.
# What a stray in each trait means, and the least change that counts however alike the healthy records are.
# Logarithms and shares of the RMS, so 0.05 is about 5 %.
_TRAITS = (
    ("out of balance with the other channels", 0.05),
    ("at another level", 0.12),
    ("a dip in part of the record", 0.1),
    ("a swell in part of the record", 0.1),
    ("another DC part", 0.1),
    ("other peaks", 0.25),
    ("another frequency", 0.04),
    *[("another angle to the next channel", 0.12)] * 2,
    *[("other harmonics or noise", 0.06)] * _OCTAVES,
)
_LEAST_CHANGE = np.array([least for _, least in _TRAITS])[:, None]


@dataclasses.dataclass(frozen=True, eq=False)
class Baseline:
    """The traits of the healthy training records.

    Attributes:
        floor: [channel] RMS under which a channel counts as silent.
        family: [channel] numbers, equal for channels of one unit, which rise and fall together with the load.
        summary: [4, trait, channel] mean, standard deviation, lowest and highest value.
        records: How many records those are of.
    """

    floor: np.ndarray
    family: np.ndarray
    summary: np.ndarray
    records: np.ndarray

    @classmethod
    def unfitted(cls, loudest: np.ndarray, units: Sequence[str]) -> "Baseline":
        """One that can measure traits, for channels whose RMS reaches `loudest` in training."""
        family = np.unique(units, return_inverse=True)[1]
        return cls(loudest.astype(np.float64) / 100, family, np.zeros((4, len(_TRAITS), len(units))), np.array(0))

    def spanning(self, traits: np.ndarray) -> "Baseline":
        """Fitted to the [record, trait, channel] traits of healthy records."""
        deviation = traits.std(axis=0, ddof=int(len(traits) > 1))
        summary = np.stack([traits.mean(axis=0), deviation, traits.min(axis=0), traits.max(axis=0)])
        return dataclasses.replace(self, summary=summary, records=np.array(len(traits)))

    def traits(self, record: np.ndarray) -> np.ndarray:
        """[trait, channel] for one [time, channel] record."""
        x = record.T.astype(np.float64, order="C")
        taper = np.hanning(len(record) + 2)[1:-1]  # Without it, a part cycle would bias each average.
        mean, power = x @ taper / taper.sum(), x**2 @ taper / taper.sum() + self.floor**2
        level = np.log(power) / 2
        usual_level = np.empty_like(level)
        for family in np.unique(self.family):
            usual_level[self.family == family] = np.median(level[self.family == family])

        length = max(len(record) // _STRETCHES, 1)
        energy = np.cumsum(np.pad(x**2, [(0, 0), (1, 0)]), axis=1)
        stretches = np.maximum(energy[:, length:] - energy[:, :-length], 0) / length + self.floor[:, None] ** 2

        spectrum = fft.rfft((x - mean[:, None]) * taper) * np.sqrt(2 / (len(record) * power * (taper @ taper)))[:, None]
        shares = spectrum.real**2 + spectrum.imag**2
        lines = np.arange(shares.shape[1])
        octave = np.log2(len(lines) / (lines + 0.5)).astype(int).clip(max=_OCTAVES - 1)
        # Squared shares pick out the main line. It counts for as much as the channel alternates.
        pitch = np.log1p(shares**2 @ lines / (np.sum(shares**2, axis=1) + 1e-30)) * (1 - mean**2 / power > 0.5)
        coherency = np.vecdot(np.roll(spectrum, -1, axis=0), spectrum)
        return np.array(
            [
                level - usual_level,
                level,
                np.sqrt(stretches.min(axis=1) / power),
                np.log(stretches.max(axis=1) / power) / 2,
                mean / np.sqrt(power),
                np.log1p(np.abs(x).max(axis=1) / np.sqrt(power)) * 2,
                pitch,
                coherency.real,
                coherency.imag,
                *np.sqrt(shares @ (octave[:, None] == np.arange(_OCTAVES))).T,
            ]
        )

    def objection(self, windows: Iterable[np.ndarray], count: int, channels: Sequence[str]) -> tuple[int, str] | None:
        """The first of a recording's `count` windows that is unlike the healthy records, and in what way.

        The intervals widen with the count, so that a long healthy recording strays no more often than a short one.
        """
        mean, deviation, lowest, highest = self.summary
        records, tests = int(self.records), count * mean.size
        quantile = -special.stdtrit(max(records - 1, 1), _FALSE_SHARE / 2 / tests) * np.sqrt(1 + 1 / records)
        reach = min(quantile, _MOST_DEVIATIONS) * deviation
        margin = np.maximum(_LEAST_CHANGE, deviation * (1 + np.log10(count)))  # For traits that are far from normal.
        low, high = np.minimum(mean - reach, lowest - margin), np.maximum(mean + reach, highest + margin)
        for index, window in enumerate(windows):
            traits = self.traits(window)
            if (strays := (traits < low) | (traits > high)).any():
                trait = int(strays.any(axis=1).argmax())
                names = listed(repr(channels[k]) for k in np.flatnonzero(strays[trait]).tolist())
                return (
                    index,
                    f"it matches no known fault, but is unlike the healthy records; {names}: {_TRAITS[trait][0]}",
                )
        return None
