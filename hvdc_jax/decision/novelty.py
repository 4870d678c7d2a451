"""Telling whether a record is like the training records, and if not, why.

A classifier names a class for anything. So each channel of a record is reduced to a few plain traits, and
each trait must lie near a value that it had in training.
"""

import dataclasses
import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hvdc_jax.data import blocks
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import listed


class Trait(enum.IntEnum):
    """What is measured of each channel. The last three matter only to methods that need aligned records."""

    LEVEL = 0  # Log of the RMS.
    OFFSET = 1  # Mean over RMS.
    FLAT = 2  # 1 if the channel is constant.
    ROUGHNESS = 3  # Log of the RMS of sample-to-sample steps, over the RMS.
    DROPOUT = 4  # Log of the RMS over that of the quietest eighth.
    MISFIT = 5  # Log of the error in predicting the channel from the others, as by Kirchhoff's law.
    SHAPE = 6  # Log of the RMS distance from the mean training record.
    GAIN = 7  # Projection on the mean training record.
    LAG = 8  # Projection on its slope: the phase error in radians.


# The least change in each trait that counts, however alike the training records are. 0.7 is a factor of 2.
_LEAST_TOLERANCE = np.array([0.7, 0.35, 0.5, 0.7, 1.2, 0.7, 0.7, 0.02, 0.02])
_ONLY_EXCESS_COUNTS = [Trait.FLAT, Trait.ROUGHNESS, Trait.DROPOUT, Trait.MISFIT, Trait.SHAPE]
_MOST_REFERENCES = 1000
_MOST_FLIPS = 12


class Objection(NamedTuple):
    """Why a record is unlike the training records. `sensor` is set where a measurement looks broken."""

    reason: str
    sensor: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Envelope:
    """The traits of the training records.

    Attributes:
        floor: [channel] RMS far under any seen in training, which keeps logarithms finite.
        centre: [channel] means.
        relation: [channel, channel]. Centred signals times this are the errors of `Trait.MISFIT`.
        seen: [reference, trait, channel] values in training.
        tolerance: [trait, channel] how far a value may lie from the nearest in `seen`.
        template: [time, channel] mean record, for methods that need aligned records.
        healthy: [time, channel] one healthy record, which explanations compare with.
    """

    floor: np.ndarray
    centre: np.ndarray
    relation: np.ndarray
    seen: np.ndarray
    tolerance: np.ndarray
    template: np.ndarray | None = None
    healthy: np.ndarray | None = None

    @classmethod
    def unfitted(cls, data: Dataset, aligned: bool) -> "Envelope":
        """One that can measure traits, on the scales of these records."""
        means, levels, total = [], [], np.zeros(data.signals.shape[1:])
        for record in records_of(data):
            means.append(record.mean(axis=0, dtype=np.float64))
            levels.append(_rms(record.astype(np.float64)))
            total += record
        quietest = np.where(np.array(levels) > 0, levels, np.inf).min(axis=0)
        floor, centre = np.where(np.isfinite(quietest), quietest / 100, 1e-12), np.mean(means, axis=0)
        template = (total / len(data)).astype(np.float32) if aligned else None
        healthy = None if data.healthy is None else data.signals[data.labels.tolist().index(data.healthy)].copy()
        return cls(floor, centre, _relation(data, centre), np.empty(0), np.empty(0), template, healthy)

    def spanning(self, traits: np.ndarray) -> "Envelope":
        """Fitted to the [record, trait, channel] traits of the training records."""
        seen = np.sort(traits, axis=0)
        least = _LEAST_TOLERANCE[: seen.shape[1], None]
        # A new record may stray as far as the loneliest training record does, and more where values scatter.
        gaps = np.diff(seen, axis=0, prepend=-np.inf, append=np.inf)
        loneliest = np.minimum(gaps[:-1], gaps[1:]).max(axis=0)
        tolerance = np.maximum(least, np.minimum(2 * loneliest, least + seen.std(axis=0) * 2))
        tolerance = np.maximum(tolerance, seen.std(axis=0) * (0.25 + 3 / np.sqrt(len(seen))))
        kept = np.linspace(0, len(seen) - 1, min(len(seen), _MOST_REFERENCES)).round().astype(int)
        return dataclasses.replace(self, seen=seen[kept].astype(np.float32), tolerance=tolerance)

    def rescaled(self, factor: float) -> "Envelope":
        """For the same records in a unit of which they hold `factor` times as many."""
        seen = self.seen + np.log(factor) * (np.arange(self.seen.shape[1]) == Trait.LEVEL)[:, None]
        sized = {name: getattr(self, name) for name in ("floor", "centre", "template", "healthy")}
        return dataclasses.replace(
            self, seen=seen, **{name: factor * part for name, part in sized.items() if part is not None}
        )

    def levels(self) -> np.ndarray:
        """[2, channel]: the lowest and the highest RMS of a training record."""
        return np.exp(self.seen[[0, -1], Trait.LEVEL])

    def traits(self, record: np.ndarray) -> np.ndarray:
        """[trait, channel] for one [time, channel] record."""
        x = record.astype(np.float64)
        level = _rms(x) + self.floor
        quietest = np.min([_rms(part) for part in np.array_split(x, min(8, len(x)))], axis=0) + self.floor
        # The small constants make a trait blind to differences in noise and in sensor accuracy.
        traits = [
            np.log(level),
            x.mean(axis=0) / level,
            np.ptp(x, axis=0) <= 1e-7 * level,
            np.log(_rms(np.diff(x, axis=0, prepend=x[:1])) / level + 0.04),
            -np.log(quietest / level + 0.01),
            np.log(_rms((x - self.centre) @ self.relation) / level + 0.05),
        ]
        if self.template is not None:
            slope = np.gradient(self.template, axis=0) if len(x) > 1 else np.zeros_like(x)
            size, error = _rms(self.template.astype(np.float64)) + self.floor, x - self.template
            traits += [
                np.log(_rms(error) / size + 0.05),
                (error * self.template).mean(axis=0) / size**2,
                (error * slope).mean(axis=0) / (size * (_rms(slope) + self.floor * 1e-3)),
            ]
        return np.array(traits)

    def objection(self, record: np.ndarray, channels: Sequence[str]) -> Objection | None:
        """None if the record is like the training records."""
        traits = self.traits(record)
        strays = self._strays(traits)
        if not strays.any():
            return None

        def names(which: np.ndarray) -> str:
            return listed(repr(channels[index]) for index in np.flatnonzero(which).tolist())

        usual = np.median(self.seen[:, Trait.LEVEL], axis=0)
        raw_level = _rms(record.astype(np.float64))
        ratio = raw_level / np.exp(usual)
        odd_level = strays[Trait.LEVEL] != 0
        live = self.seen[0, Trait.LEVEL] > np.log(self.floor * 10)
        rough = strays[Trait.ROUGHNESS] > 0
        flat = strays[Trait.FLAT] > 0
        rescaled = odd_level & ~rough & ~flat & (np.abs(np.abs(np.log10(ratio + 1e-30)) - 3) < 0.7)
        if live.any() and (ratio[live] < 0.1).all() and not rescaled[live].mean() > 0.5:
            return Objection("every channel is near zero: the station looks de-energised", False)
        if rescaled.any():
            size = "larger" if np.median(ratio[rescaled]) > 1 else "smaller"
            return Objection(f"{names(rescaled)}: about 1000 times {size} than in training; check the units", True)
        if (dead := flat | (odd_level & (ratio < 0.1))).any():
            return Objection(f"{names(dead)}: flat or near zero, like a dead sensor", True)
        if rough.any():
            return Objection(f"{names(rough)}: far noisier than in training", True)
        if (reversed_channel := self._reversed(record, strays)) is not None:
            return Objection(f"{channels[reversed_channel]!r}: looks reversed; check the sensor's polarity", True)
        if odd_level.any():
            factor = ratio[np.abs(strays[Trait.LEVEL]).argmax()]
            return Objection(f"{names(odd_level)}: at a level not seen in training ({factor:.3g} x the usual)", False)
        trait = Trait(int(np.flatnonzero(strays.any(axis=1))[0]))
        return Objection(f"{names(strays[trait] != 0)}: {_COMPLAINTS.get(trait, _MISALIGNED)}", False)

    def _strays(self, traits: np.ndarray) -> np.ndarray:
        """[trait, channel] distance from the training values in tolerances, or 0 where it is within one."""
        distance = np.abs(self.seen - traits).min(axis=0)
        one_sided = [trait for trait in _ONLY_EXCESS_COUNTS if trait < len(traits)]
        distance[one_sided] = (traits - self.seen[-1])[one_sided]
        return np.where(distance > self.tolerance, distance / self.tolerance, 0.0)

    def _reversed(self, record: np.ndarray, strays: np.ndarray) -> int | None:
        """The channel whose reversal makes the record ordinary."""
        for channel in np.argsort(-strays.sum(axis=0))[:_MOST_FLIPS]:
            signs = np.where(np.arange(record.shape[1]) == channel, -1, 1)
            if not self._strays(self.traits(record * signs)).any():
                return int(channel)
        return None


_MISALIGNED = "waveform unlike those in training; this method needs the same load and point on the wave"
_COMPLAINTS = {
    Trait.OFFSET: "a DC part not seen in training",
    Trait.DROPOUT: "the signal drops out for part of the record",
    Trait.MISFIT: "at odds with the other channels; sensors may be reversed or swapped",
}


def records_of(data: Dataset, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """The [time, channel] records in turn, or those at `rows`. Few are in memory at a time."""
    for _, block in blocks.each(data.signals, rows):
        yield from block


def _relation(data: Dataset, centre: np.ndarray) -> np.ndarray:
    """Least squares of each channel on the others, from the inverse of their correlation matrix."""
    covariance = sum((x := record - centre).T @ x for record in records_of(data)) / data.signals[..., 0].size
    scale = np.sqrt(np.diag(covariance))
    scale = np.where(scale > 0, scale, 1.0)
    precision = np.linalg.inv(covariance / scale / scale[:, None] + 1e-3 * np.eye(len(scale)))
    return precision / np.diag(precision) * scale / scale[:, None]


def _rms(x: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("tc,tc->c", x, x) / len(x))
