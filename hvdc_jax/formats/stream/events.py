"""What a stream hands on."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Flaw:
    """Something wrong in a stream that reading gets past. Those of one `kind` are told together when they are many."""

    kind: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Notice:
    """A flaw as the user hears of it, at the time in seconds that the stream had reached."""

    time: float
    reason: str


@dataclasses.dataclass(frozen=True, eq=False)
class Samples:
    """The next samples of an unbroken stretch.

    Attributes:
        time: [time] seconds on the stream's own axis.
        values: [time, channel]. A value that is missing for long is NaN.
        rate: In Hz.
        before: How many samples of the stretch came earlier. With 0, what was seen so far does not go on in these.
        channels: The names of the columns.
    """

    time: np.ndarray
    values: np.ndarray
    rate: float
    before: int
    channels: tuple[str, ...]

    def offset(self, elapsed: float) -> float:
        """What puts a time that counts from the stretch's start on the stream's own axis, whose clock may drift."""
        sample = min(max(round(elapsed * self.rate) - self.before, 0), len(self.time) - 1)
        return float(self.time[sample]) - (self.before + sample) / self.rate
