"""The currents and voltages at an MMC's terminals, as the measures of events take them."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from hvdc_jax.data.mmc_names import ARMS, CURRENTS, TERMINAL_VOLTAGES
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.verdict import Finding
from hvdc_jax.events import cycles
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.conform import conform

AC_CURRENTS, ARM_CURRENTS = CURRENTS[: -len(ARMS)], CURRENTS[-len(ARMS) :]
AC_VOLTAGES, DC_VOLTAGE = TERMINAL_VOLTAGES[:-1], TERMINAL_VOLTAGES[-1]
_DC_SHARE = 0.54  # Of an arm's rated RMS current, the DC part. Modulation indices of 0.7 to 1 give 0.44 to 0.58.
_LEAST_SAMPLES = 4  # In a cycle.


@dataclasses.dataclass(frozen=True, eq=False)
class Terminal:
    """Signals of `cycles.CYCLE` samples a cycle, without gaps. A group that was not recorded is None.

    Attributes:
        origin: The time of the first sample.
        frequency: Nominal, in Hz.
        arms: [time, arm] currents, in per unit of the rated RMS arm current.
        ac_currents: [time, phase], in the same unit.
        ac_voltages: [time, phase], in the file's unit. They are judged against their own level, so any ratio will do.
        dc_voltage: [time], likewise. It is the lowest of each sample's readings, since a fault's wave is short.
        names: What the file calls each channel.
    """

    origin: float
    frequency: float
    arms: np.ndarray
    ac_currents: np.ndarray | None
    ac_voltages: np.ndarray | None
    dc_voltage: np.ndarray | None
    names: Mapping[str, str]

    @classmethod
    def of(
        cls, recording: Recording, channel_map: ChannelMap, frequency: float, rated_current: float, unit: str
    ) -> "Terminal":
        """`rated_current` is an arm's, RMS and in `unit`."""
        picks = channel_map.pick(recording, [*CURRENTS, *TERMINAL_VOLTAGES])
        present = {name for name, pick in picks.items() if np.isfinite(pick.values).any()}
        optional = [group for group in (AC_CURRENTS, AC_VOLTAGES) if present.issuperset(group)]
        names = [name for group in (ARM_CURRENTS, *optional) for name in group]
        units = [unit if name in CURRENTS else "" for name in names]
        rate, least = cycles.CYCLE * frequency, _LEAST_SAMPLES * frequency
        origin, values = conform(recording, names, units, rate, channel_map, gaps=True, least_rate=least)
        values = cycles.continued(values.astype(float)) / np.where(np.isin(names, CURRENTS), rated_current, 1)

        def group(channels: tuple[str, ...]) -> np.ndarray | None:
            return values[:, [names.index(name) for name in channels]] if channels[0] in names else None

        arms, ac, dc = values[:, : len(ARMS)], group(AC_CURRENTS), None
        if DC_VOLTAGE in present:
            read = np.where(np.isfinite(picks[DC_VOLTAGE].values), picks[DC_VOLTAGE].values, np.nan)
            edges = np.searchsorted(recording.time, origin + (np.arange(len(arms)) - 0.5) / rate)
            dc = cycles.continued(np.fmin.reduceat(read * np.sign(np.nanmean(read)), edges.clip(max=len(read) - 1)))
        if ac is not None and np.allclose(ac, arms[:, :3] - arms[:, 3:], rtol=0, atol=1e-5):
            ac = None  # Worked out from the arms, they check nothing.
        sources = {name: pick.source for name, pick in picks.items()}
        return cls(origin, frequency, arms, ac, group(AC_VOLTAGES), dc, sources)

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def phases(self) -> np.ndarray:
        """[time, phase] AC currents, from the arms."""
        return self.arms[:, :3] - self.arms[:, 3:]

    @property
    def legs(self) -> np.ndarray:
        """[time, phase] currents from pole to pole."""
        return (self.arms[:, :3] + self.arms[:, 3:]) / 2

    @functools.cached_property
    def outflow(self) -> np.ndarray:
        """[time] DC current into the line, in per unit of about its rating. It is positive in a rectifier."""
        return -self.arms.mean(axis=1) / _DC_SHARE

    def time(self, sample: int) -> float:
        return round(self.origin + sample / (cycles.CYCLE * self.frequency), 6)

    def sample(self, time: float) -> int:
        return round((time - self.origin) * cycles.CYCLE * self.frequency)

    def finding(self, kind: str, sample: int, confidence: float, **details: str | float) -> Finding:
        return Finding(kind, self.time(sample), confidence, kind, details)
