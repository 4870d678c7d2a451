"""Which of a recording's channels belong to which sub-module, and their values arm by arm."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hvdc_jax.data import time_axis
from hvdc_jax.data.mmc_names import (
    ARMS,
    SUMMARIES,
    capacitor_channel,
    command_channel,
    is_command,
    submodule_of,
    summary_channel,
)
from hvdc_jax.data.recording import Recording
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.conform import conform

_ABSENT = -1
_LEAST_RATE_SHARE = 0.02  # A recorder may slow down far from its trigger.
_CHANNELS_AT_ONCE = 400  # Conversion works in float64, and a valve has thousands.


class ValveSamples(NamedTuple):
    """What was not recorded is NaN. A sub-module's place in its arm is as in `ValveChannels.numbers`."""

    currents: np.ndarray  # [time, arm, 1]
    voltages: np.ndarray  # [time, arm, place]
    commands: np.ndarray  # [time, arm, place]
    summaries: np.ndarray  # [time, arm, summary]


@dataclasses.dataclass(frozen=True)
class ValveChannels:
    """The valve's channels that a recorder has, in the order of their columns and as `mmc_names` spells them."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, recording: Recording, channel_map: ChannelMap) -> "ValveChannels":
        """Any capacitor voltages with their commands, and whole summaries."""
        given = (*channel_map.channels, *recording.channels, *recording.status)
        places = sorted({place for name in given if (place := submodule_of(name))})
        names = [channel(*place) for channel in (capacitor_channel, command_channel) for place in places]
        names += [summary_channel(arm, summary) for arm in range(len(ARMS)) for summary in SUMMARIES]
        return cls(tuple(channel_map.pick(recording, names)))

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        """[arm, place]: the sub-modules with a voltage, rising. An arm with fewer than the others ends in zeros."""
        places = sorted({place for name in self.names if (place := submodule_of(name))})
        places = [place for place in places if capacitor_channel(*place) in self._columns]
        by_arm = [[number for own, number in places if own == arm] for arm in range(len(ARMS))]
        width = max(1, *map(len, by_arm))
        return np.array([numbers + [0] * (width - len(numbers)) for numbers in by_arm])

    @property
    def has_voltage(self) -> np.ndarray:
        """[arm, place]"""
        return self.numbers > 0

    @property
    def has_command(self) -> np.ndarray:
        """[arm, place]"""
        return self._layout[1] != _ABSENT

    @property
    def has_summary(self) -> np.ndarray:
        """[arm]"""
        return np.all(self._layout[2] != _ABSENT, axis=1)

    @property
    def shows_anything(self) -> bool:
        return bool(self.has_voltage.any() or self.has_summary.any())

    def units(self, recording: Recording, channel_map: ChannelMap, unit: str = "") -> list[str]:
        """To read them in. Where only ratios of voltages matter, the first one's unit serves for all."""
        first = next(name for name in self.names if not is_command(name))
        unit = unit or channel_map.pick(recording, [first])[first].unit
        return ["" if is_command(name) else unit for name in self.names]

    def read(
        self,
        recording: Recording,
        channel_map: ChannelMap,
        currents: Sequence[str],
        current_unit: str = "",
        voltage_unit: str = "",
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The recording's own sample rate, and the arm currents of these names and the valve's values at that rate.

        Both are [time, channel], by default in the file's units. A gap is NaN.
        """
        rate, units = time_axis.typical_rate(recording.time), self.units(recording, channel_map, voltage_unit)

        def evenly(names: Sequence[str], units: Sequence[str]) -> np.ndarray:
            return conform(recording, names, units, rate, channel_map, gaps=True, least_rate=rate * _LEAST_RATE_SHARE)[
                1
            ]

        arms = evenly(currents, [current_unit] * len(currents))
        values = np.empty((len(arms), len(self.names)), np.float32)
        for first in range(0, len(self.names), _CHANNELS_AT_ONCE):
            part = slice(first, first + _CHANNELS_AT_ONCE)
            values[:, part] = evenly(self.names[part], units[part])
        return rate, arms, values

    def split(self, currents: np.ndarray, values: np.ndarray) -> ValveSamples:
        """From the six [time, arm] currents and the [time, channel] values of `names`."""
        with_absent = np.empty((len(values), len(self.names) + 1), np.float32)
        with_absent[:, :_ABSENT], with_absent[:, _ABSENT] = values, np.nan
        voltages, commands, summaries = (with_absent.take(columns, axis=1) for columns in self._layout)
        commands.clip(0, 1, out=commands)
        return ValveSamples(np.asarray(currents[..., None], np.float32), voltages, commands, summaries)

    @functools.cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @functools.cached_property
    def _layout(self) -> list[np.ndarray]:
        """The columns of the voltages, the commands and the summaries."""
        tables = [
            [[channel(arm, number) for number in numbers] for arm, numbers in enumerate(self.numbers.tolist())]
            for channel in (capacitor_channel, command_channel)
        ]
        tables.append([[summary_channel(arm, summary) for summary in SUMMARIES] for arm in range(len(ARMS))])
        return [np.array([[self._columns.get(name, _ABSENT) for name in row] for row in table]) for table in tables]
