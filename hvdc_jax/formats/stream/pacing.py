"""From rows with any times to unbroken stretches of evenly spaced samples."""

from collections.abc import Generator, Iterator

import numpy as np

from hvdc_jax.data import gaps, time_axis
from hvdc_jax.errors import require
from hvdc_jax.formats.stream.events import Flaw, Samples

_SHORTEST_STEP, _LONGEST_STEP = 0.4, 1.6  # Between samples, as a share of the usual. Printed times are rounded.
_BRIDGED_SECONDS = 0.0005  # So short a gap is bridged too, however many samples it is.
_REMEMBERED_ROWS, _REMEMBERED_VALUES = 2**13, 2**20  # Among these, rows that a writer sends again are recognised.
_ROUNDING = 1.01  # How far off, in last digits, printing can put a step.
_MOST_MISFITS = 100  # Rows in a row whose times do not fit the rate.


def usual_rate(time: np.ndarray) -> float:
    """The rate of a stream's first rows, whatever flaws are among them."""
    time = time[np.isfinite(time)]
    steps = np.diff(time)
    require((steps > 0).any(), "its time does not increase.")
    usual = np.median(steps[steps > 0])
    fits = (steps > _SHORTEST_STEP * usual) & (steps < _LONGEST_STEP * usual)
    require(fits.any(), "its samples are not evenly spaced. `diagnose` takes uneven times.")
    return time_axis.typical_rate(time if fits.all() else np.r_[0, np.cumsum(steps[fits])])


class RowCounter:
    """Times the rows of a stream by counting them, where they have no times or ones with too few digits.

    Args:
        rate: In Hz.
        start: The first row's time, in seconds.
        last_digit: Of the printed times, in seconds. A step that is wrong by more is a jump, which the count follows.
    """

    def __init__(self, rate: float, start: float = 0.0, last_digit: float = np.inf) -> None:
        self._rate, self._start, self._last_digit = rate, start, last_digit
        self._next = 0.0  # The number of the next sample.
        self._lead = 0.0  # Of the last printed time over its count, in seconds.

    def times(self, printed: np.ndarray) -> np.ndarray:
        """The times of the next rows, from their printed ones. Those are NaN where a row has none."""
        numbers, known = self._next + np.arange(len(printed)), np.isfinite(printed)
        leads = np.r_[self._lead, (printed - self._start - numbers / self._rate)[known]]
        errors, jumps = np.diff(leads), np.zeros(len(printed))
        jumps[known] = np.where(np.abs(errors) > _ROUNDING * self._last_digit, np.round(errors * self._rate), 0)
        numbers += np.cumsum(jumps)
        self._next, self._lead = numbers[-1] + 1, leads[-1] - jumps.sum() / self._rate
        return self._start + numbers / self._rate


class Pacer:
    """Bridges lost samples, drops stray and repeated rows, and begins a new stretch where time jumps."""

    def __init__(self, rate: float, channels: tuple[str, ...]) -> None:
        self.rate, self.channels = rate, channels
        self._most = max(gaps.MOST_BRIDGED, round(_BRIDGED_SECONDS * rate))
        self._context = 2 * self._most + 2  # Rows that show how long each missing value has lasted.
        self._remembered = max(min(_REMEMBERED_ROWS, _REMEMBERED_VALUES // len(channels)), self._context)
        self._empty = np.empty(0), np.empty((0, len(channels)))
        self._time, self._values = self._empty  # The stretch's last rows.
        self._unsent = 0  # Of those, the ones that wait for the end of a missing value.
        self._sent = 0
        self._waiting = self._empty  # A row whose time jumps. Only the next shows whether that time is right.
        self._misfits = 0

    def take(self, time: np.ndarray, values: np.ndarray) -> Iterator[Samples | Flaw]:
        """The next rows: [time] seconds and [time, channel] values."""
        if len(self._waiting[0]):
            time, values = np.r_[self._waiting[0], time], np.concatenate([self._waiting[1], values])
        if not (known := np.isfinite(time)).all():
            time, values = time[known], values[known]
        self._waiting, first = self._empty, 0
        jumps = np.r_[np.flatnonzero(~self._fit(np.diff(time) * self.rate)) + 1, len(time)]
        while first < len(time):
            end = jumps[np.searchsorted(jumps, first, "right")]
            step = (time[first] - self._time[-1]) * self.rate if len(self._time) else 1
            if not self._fit(step):
                if first + 1 == len(time) and not 0 < step < self._most + _LONGEST_STEP:
                    self._waiting = time[first:], values[first:]
                    return
                self._misfits += 1
                require(
                    self._misfits < _MOST_MISFITS,
                    f"from {time[first]:g} s it does not keep to {self.rate:g} Hz. `diagnose` takes uneven times.",
                )
                dropped = yield from self._jump(time[first:], values[first:], step, end - first)
                if dropped:
                    first += dropped
                    continue
            if self._fit(step) or end - first > 1:
                self._misfits = 0
            yield from self._append(time[first:end], values[first:end])
            first = end

    def forget_rows(self) -> None:
        """A new file may begin as the old one did, and is no repeat of it."""
        self._time, self._values = self._time[-self._context :], self._values[-self._context :]

    def _jump(
        self, time: np.ndarray, values: np.ndarray, step: float, fitting: int
    ) -> Generator[Samples | Flaw, None, int]:
        """Deals with rows whose first is `step` samples after the last. Returns how many of them to drop."""
        last = self._time[-1]
        if step >= _LONGEST_STEP and (lost := round(step) - 1) <= self._most:
            yield Flaw("lost", f"{lost} sample(s) are missing, and are bridged")
            filler = np.linspace(last, time[0], lost + 2)[1:-1]
            yield from self._append(filler, np.full((lost, values.shape[1]), np.nan))
            return 0
        if len(time) > 1 and fitting == 1 and 0 < (time[1] - last) * self.rate < self._most + _LONGEST_STEP:
            yield Flaw("step back", f"a row with the time {time[0]:.9g} s is out of place, and is skipped")
            return 1
        overlap = max(1, int(np.searchsorted(time[:fitting], last + _SHORTEST_STEP / self.rate)))
        if step < 1 and (step >= -self._most or self._were_seen(time[:overlap], values[:overlap])):
            yield Flaw("step back", f"time steps back to {time[0]:.9g} s, and rows are skipped until it has caught up")
            self._misfits -= bool(step < 0)
            return overlap
        if step > 0:
            yield Flaw("gap", f"{step - 1:.0f} samples are missing, so monitoring starts again")
        else:
            yield Flaw("gap", f"time steps back to {time[0]:.9g} s, so monitoring starts again")
        (self._time, self._values), self._unsent, self._sent = self._empty, 0, 0
        return 0

    def _were_seen(self, time: np.ndarray, values: np.ndarray) -> bool:
        """Whether these very rows came before. Those that were lost then have no values to compare."""
        rows = np.minimum(np.searchsorted(self._time, time - _SHORTEST_STEP / self.rate), len(self._time) - 1)
        is_near = np.abs(self._time[rows] - time) < _SHORTEST_STEP / self.rate
        return bool(is_near.all() and ((self._values[rows] == values) | np.isnan(self._values[rows])).all())

    def _append(self, time: np.ndarray, values: np.ndarray) -> Iterator[Samples | Flaw]:
        """Hands on all but the last rows of a missing value that may yet turn out short."""
        unsent = self._unsent + len(time)
        recent_time = np.r_[self._time[-self._context :], time]
        recent = np.concatenate(
            [self._values[-self._context :].T, values.T], axis=1
        ).T  # Channels lie together, as they came.
        self._time = np.r_[self._time, time[-self._remembered :]][-self._remembered :]
        self._values = np.concatenate([self._values, values[-self._remembered :]])[-self._remembered :]
        self._unsent = 0
        if np.isnan(recent).any():
            recent, raw = gaps.bridged(recent_time, recent, self._most), recent
            self._unsent = min(unsent, int(np.isnan(raw[::-1][: self._most + 1]).argmin(axis=0).max()))
            rows = slice(len(recent) - unsent, len(recent) - self._unsent)
            if ((np.isnan(raw) & ~np.isnan(recent))[rows].any(axis=1) & ~np.isnan(raw[rows]).all(axis=1)).any():
                yield Flaw("lost", "a value is missing, and is bridged")
        if unsent > self._unsent:
            rows = slice(len(recent) - unsent, len(recent) - self._unsent)
            yield Samples(recent_time[rows], recent[rows], self.rate, self._sent, self.channels)
            self._sent += unsent - self._unsent

    @staticmethod
    def _fit(steps: np.ndarray | float) -> np.ndarray:
        return np.asarray((steps > _SHORTEST_STEP) & (steps < _LONGEST_STEP))
