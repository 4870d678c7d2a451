"""Whether an `arm_net` model is made for a recording, and whether it would have found an open switch there."""

import dataclasses
import functools
import math

import numpy as np

from hvdc_jax.decision.streams import LEAST_DETECTION, Remarks
from hvdc_jax.methods.arm_net import spectra
from hvdc_jax.methods.arm_net.coverage import Coverage

_MOST_CYCLES = 25  # The checks read so many at a recording's end. An open switch stays open until then.
_FREQUENCY_TOLERANCE = 0.02
_STEADY_SHARE, _STEADY_TOLERANCE = 0.95, 0.05  # So pure a line is placed this well, however short the record.
_PHASE_SWING = 0.6  # Cycles that a change of set point may add to a record, or take from it.
_LEAST_LEVEL = 0.03  # Of the highest load. Weaker AC currents show no frequency or phase order.
_OVERLOAD, _IMPLAUSIBLE = 1.3, 2.5  # Times the highest load: too much for "healthy", and for any finding.
_MOST_SUBMODULES = 60  # In a larger converter a fault hardly shows in the currents.
_SMOOTHER_THAN_TRAINING = 8.0
_CLEAR_OF_NOISE = 4.0  # Times the noise's power. Training records with less ripple than this have none to compare with.
RECORD_VOLTAGES = "Record the capacitor voltages and commands"


@dataclasses.dataclass(frozen=True)
class Converter:
    """What a model was made for. Currents are in the model's unit, and 0 stands for what is not known.

    Attributes:
        submodules: In each arm.
        rated_current: RMS, of an arm.
        least_ripple: What so many sub-modules leave in the arm currents.
        name: The station's.
    """

    submodules: int = 0
    rated_current: float = 0.0
    least_ripple: float = 0.0
    name: str = ""

    def too_large(self, coverage: Coverage) -> str:
        """Why its currents cannot clear this converter at any load, if they cannot."""
        if coverage.rates and self.submodules:
            rate = coverage.rate(self.submodules, 1.0, coverage.cycles[-1], has_ac=True)
            share = f"at best {math.floor(100 * rate)} %" if rate else "few"
            is_covered = rate >= LEAST_DETECTION
        else:
            share, is_covered = "few", self.submodules <= _MOST_SUBMODULES
        reason = f"among {self.submodules} sub-modules, the currents show {share} of open switches. {RECORD_VOLTAGES}"
        return "" if is_covered else reason


@dataclasses.dataclass(frozen=True)
class Inspection:
    """A recording's last cycles beside what a model is made for.

    Attributes:
        currents: The nine, [time, channel].
        cycle: The samples in a nominal cycle.
        frequency: The nominal one, in Hz.
        loads: The lowest and the highest RMS arm current that the model is made for.
    """

    currents: np.ndarray
    cycle: int
    frequency: float
    loads: tuple[float, float]

    @classmethod
    def of(cls, currents: np.ndarray, cycle: int, frequency: float, loads: tuple[float, float]) -> "Inspection":
        """Zeros before a stream's start are left out."""
        last = np.nan_to_num(currents[-_MOST_CYCLES * cycle :]).astype(np.float64)
        return cls(last[last.any(axis=1).argmax() :], cycle, frequency, loads)

    @functools.cached_property
    def line(self) -> spectra.Fundamental:
        return spectra.Fundamental.of(self.currents, self.cycle * self.frequency)

    @functools.cached_property
    def levels(self) -> np.ndarray:
        """[cycle] RMS arm current."""
        cycles = np.array_split(self.currents[:, 3:], max(len(self.currents) // self.cycle, 1))
        return np.sqrt([np.mean(part**2) for part in cycles])

    @property
    def has_ac(self) -> bool:
        """Whether the AC currents have sensors of their own."""
        ac, upper, lower = np.split(self.currents, 3, axis=1)
        return not np.allclose(ac, upper - lower, rtol=0, atol=1e-5 * self.levels.max())

    def remarks(self) -> Remarks:
        """What is certain, whatever a fault may do to the currents."""
        if self.levels.min() > _IMPLAUSIBLE * self.loads[1]:
            return Remarks(self._too_large)
        if not self.line.is_pure or self.line.rms < _LEAST_LEVEL * self.loads[1]:
            return Remarks()
        if not self._is_at_frequency:
            return Remarks(self._other_frequency)
        corrected = "the phase order is A-C-B, which is allowed for. Arms keep the names of their channels"
        return Remarks(correction=corrected * (self.line.frequency < 0))

    def blind_spot(self, converter: Converter, coverage: Coverage, healthy: np.ndarray | None) -> str:
        """Why an open switch might have been missed, if it might. `healthy` is a training record's nine currents."""
        level = float(np.median(self.levels))
        if reason := converter.too_large(coverage):
            return reason
        if self.levels.min() > _OVERLOAD * self.loads[1]:
            return self._too_large
        if level < self.loads[0]:
            return "the currents are lower than in training. Record at a higher load, or check the sensors' ratios"
        if coverage.rates and converter.submodules and (reason := self._rarely_found(converter, coverage, level)):
            return reason
        if not self._is_at_frequency:
            return self._other_frequency
        if self.is_too_smooth(converter, healthy):
            return (
                "the currents are too smooth for the converter that the model is for. It has more sub-modules, or the"
                f" ratios are too low, or the recorder filters them. Check the station file. {RECORD_VOLTAGES}"
            )
        return ""

    def is_too_smooth(self, converter: Converter, healthy: np.ndarray | None) -> bool:
        """Whether the currents have less ripple than so few sub-modules leave."""
        least = converter.least_ripple
        if not least and healthy is not None:
            least = spectra.ripple(healthy[:, 3:], self.cycle, _CLEAR_OF_NOISE) / _SMOOTHER_THAN_TRAINING
        return spectra.ripple(self.currents[:, 3:], self.cycle) < least

    def _rarely_found(self, converter: Converter, coverage: Coverage, level: float) -> str:
        count, cycles = converter.submodules, (len(self.currents) + 1) / self.cycle
        level /= converter.rated_current or 1  # A model without a station is in per unit.
        if (rate := coverage.rate(count, level, cycles, self.has_ac)) >= LEAST_DETECTION:
            return ""
        longest = coverage.cycles[-1]
        remedies = {
            f"Record {longest / self.frequency:.2g} s or more": (level, longest, self.has_ac),
            "Record the AC currents too": (level, cycles, True),
            f"Record {longest / self.frequency:.2g} s or more at a higher load, with the AC currents": (
                1,
                longest,
                True,
            ),
        }
        helpful = (text for text, better in remedies.items() if coverage.rate(count, *better) >= LEAST_DETECTION)
        return (
            f"among {count} sub-modules, in {len(self.currents) / self.cycle / self.frequency:.2g} s of"
            f" {'nine' if self.has_ac else 'six'} currents at {level:.2f} pu, only {math.floor(100 * rate)} % of open"
            f" switches are found. {next(helpful, RECORD_VOLTAGES)}"
        )

    @property
    def _is_at_frequency(self) -> bool:
        tolerance = _FREQUENCY_TOLERANCE + _PHASE_SWING * self.cycle / len(self.currents)
        tolerance = min(tolerance, _STEADY_TOLERANCE) if self.line.share > _STEADY_SHARE else tolerance
        return abs(abs(self.line.frequency) / self.frequency - 1) < tolerance

    @property
    def _other_frequency(self) -> str:
        return (
            f"the AC currents are at {abs(self.line.frequency):.0f} Hz, and the model is for {self.frequency:g} Hz."
            " Check the station's frequency and the recording's sample rate"
        )

    @property
    def _too_large(self) -> str:
        return (
            f"the arm currents are {self.levels.min() / self.loads[1]:.1f} times the highest load that the model is"
            " for. Check the sensors' ratios and the station's rating"
        )
