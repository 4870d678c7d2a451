"""One recording, as a file holds it."""

import dataclasses
import datetime
from collections.abc import Mapping

import numpy as np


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

    def primary(self) -> "Recording":
        """The same recording in primary values."""
        if self.to_primary is None:
            return self
        return dataclasses.replace(self, values=self.values * self.to_primary, to_primary=None)
