"""One recording, as a file holds it."""

import dataclasses
import datetime
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from hvdc_jax.data.names import distinct, storable
from hvdc_jax.errors import InputError, require

_FARTHEST_TRIGGER = 3600.0  # Seconds outside the recording.


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """Samples of analog and status channels on one time axis.

    Attributes:
        time: [time] seconds, float64. It need not be evenly spaced.
        values: [time, analog channel], as the file scales them. A missing value is NaN.
        channels: The analog channels' names, all different.
        units: One per analog channel; empty where the file gives none.
        status: Status channels by name, each [time].
        start: Date and time of the first sample.
        trigger: Date and time of the trigger.
        to_primary: [analog channel] factors from `values` to primary values, if the file has any.
        source: The file that it was read from.
        by_position: The channels whose names rest on their place in the file, such as ch1 or Vrms#2.
    """

    time: np.ndarray
    values: np.ndarray
    channels: tuple[str, ...]
    units: tuple[str, ...]
    status: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    start: datetime.datetime | None = None
    trigger: datetime.datetime | None = None
    to_primary: np.ndarray | None = None
    source: str = ""
    by_position: tuple[str, ...] = ()

    @functools.cached_property
    def columns(self) -> dict[str, int]:
        """Each analog channel's column in `values`."""
        return {name: column for column, name in enumerate(self.channels)}

    @property
    def trigger_time(self) -> float | None:
        """The trigger on the time axis. None without one, or if its date is far off, as a blank one is."""
        if self.start is None or self.trigger is None:
            return None
        time = round(float(self.time[0]) + (self.trigger - self.start).total_seconds(), 9)
        return time if self.time[0] - _FARTHEST_TRIGGER < time < self.time[-1] + _FARTHEST_TRIGGER else None

    def from_trigger(self, time: float) -> float | None:
        """Seconds from the trigger to a place on the time axis, if the file has one."""
        return None if self.trigger_time is None else round(time - self.trigger_time, 6)

    def clock(self, time: float) -> datetime.datetime | None:
        """The date and time of a place on the time axis, if the file has a start."""
        try:
            return self.start and self.start + datetime.timedelta(seconds=float(time - self.time[0]))
        except OverflowError:  # No sample depends on the date.
            return None

    def primary(self) -> "Recording":
        """The same recording in primary values."""
        if self.to_primary is None:
            return self
        return dataclasses.replace(self, values=self.values * self.to_primary, to_primary=None)

    def select(self, samples: slice) -> "Recording":
        """A run of its samples. They keep their times."""
        start = self.clock(self.time[samples][0]) if len(self.time[samples]) else self.start
        status = {name: states[samples] for name, states in self.status.items()}
        return dataclasses.replace(
            self, time=self.time[samples], values=self.values[samples], status=status, start=start
        )


def named_recording(
    time: np.ndarray, values: np.ndarray, names: Sequence[str], units: Sequence[str], states: np.ndarray | None = None
) -> Recording:
    """From names that may be empty or repeat. Those past the analog channels name the columns of `states`."""
    channels, analog = distinct(names), len(units)
    status = {} if states is None else dict(zip(channels[analog:], states.T, strict=True))
    by_position = tuple(
        channel for channel, name in zip(channels, names, strict=True) if name != channel != storable(name)
    )
    return Recording(time, values, channels[:analog], tuple(units), status, by_position=by_position)


def check_time(time: np.ndarray) -> None:
    """Requires two or more times that increase. The caller's message says whose they are."""
    require(len(time) > 1, f"it holds {len(time)} sample(s), and a recording needs at least 2.")
    if (time[1:] > time[:-1]).all() and np.isfinite(time[[0, -1]]).all():
        return
    missing = np.flatnonzero(~np.isfinite(time))
    if missing.size:
        raise InputError(f"sample {missing[0] + 1} has no time. Fill it in, or remove that row.")
    sample = int(np.argmax(time[1:] <= time[:-1])) + 1
    raise InputError(
        f"time does not increase at sample {sample + 1}: {time[sample - 1]:g} s, then {time[sample]:g} s."
        " Keep one run in a file, in order, and export its times with enough digits."
    )
