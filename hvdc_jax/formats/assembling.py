"""From columns to a Recording: one run, on one time axis that rises."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data.recording import Recording, check_time, named_recording
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.formats import clocks
from hvdc_jax.formats.columns import Columns, Roles, find_roles
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.options import ReadOptions

_OVERLOAD = (9.89e37, 9.92e37)  # SCPI instruments write 9.9E+37 for overload, and 9.91E+37 for no value.
_NEARLY_EVEN = 1.2  # Of the longest step to the shortest. Such times have digits enough.
_SAME_TIME = 1e-3  # Of a mean step.


@dataclasses.dataclass(frozen=True, eq=False)
class Traces:
    """Channels that share a time axis. `values` is [channel, time], and names may be empty or repeat."""

    time: np.ndarray
    values: np.ndarray
    names: Sequence[str]
    units: Sequence[str]


def to_recording(columns: Columns, options: ReadOptions) -> Recording:
    """Separates time from the channels. The options' sample rate serves only where the file's time does not."""
    return dataclasses.replace(on_one_axis(to_traces(columns, options)), start=columns.start)


def to_traces(columns: Columns, options: ReadOptions) -> list[Traces]:
    """The channels of the chosen run, apart for each column of time."""
    samples = len(columns.values[0])
    check_size(samples, len(columns.values))
    require(samples > 1, f"it holds {samples} row(s) of numbers, and a recording needs at least 2.")
    require(
        any(columns.names) or len(columns.values) < max(50, 4 * samples),
        f"it has {samples} rows of {len(columns.values)} numbers. Save it with a row for each sample.",
    )
    roles, rate = find_roles(columns, options), columns.sample_rate or options.sample_rate
    rows = _run(columns, next(iter(roles.channels)))
    return [_traces(columns, roles, clock, rows, rate) for clock in roles.channels]


def on_one_axis(parts: Sequence[Traces]) -> Recording:
    """All channels at the times of those with the most samples, and the finest of these."""
    main = max(parts, key=lambda part: (len(part.time), part.time[0] - part.time[-1]))
    time, names = main.time, [name for part in parts for name in part.names]
    check_size(len(time), len(names))
    values = np.concatenate([_at(time, part) for part in parts]) if len(parts) > 1 else main.values
    if (marked := overloads(values)) is not None:
        values = np.where(marked, np.nan, values)
        for channel in np.flatnonzero(marked.any(axis=1)):
            name, first = names[channel] or channel + 1, time[marked[channel].argmax()]
            note("channel %r has an instrument's mark for overload, first at %g s. It counts as missing.", name, first)
    return named_recording(time, values.T, names, [unit for part in parts for unit in part.units])


def overloads(values: np.ndarray) -> np.ndarray | None:
    """Where values are an instrument's mark and not a measurement. None if the values plainly have none."""
    if np.einsum("ij,ij->", values, values) < _OVERLOAD[0] ** 2:  # One pass, with no copy.
        return None
    return (np.abs(values) > _OVERLOAD[0]) & (np.abs(values) < _OVERLOAD[1])


def with_rising_time(traces: Traces, rate: float | None) -> Traces:
    """Undoes the rounding of coarsely printed times, or keeps the last row of those that a solver wrote at one time."""
    time = traces.time
    steps = np.diff(time)
    if len(steps) and 0 < steps.max() < _NEARLY_EVEN * steps.min():
        return traces
    if len(steps) and np.isfinite(time).all() and steps.min() >= 0:
        if even_rate := clocks.rate_behind_rounding(time, rate):
            return dataclasses.replace(traces, time=time[0] + np.arange(len(time)) / even_rate)
        if clocks.repeats(time):
            is_last = np.r_[time[1:] > time[:-1], True]
            first = time[is_last.argmin()]
            note("%d time(s) repeat, first %g s. The last row at each is kept.", np.count_nonzero(~is_last), first)
            traces = dataclasses.replace(traces, time=time[is_last], values=traces.values[:, is_last])
    check_time(traces.time)
    return traces


def _traces(columns: Columns, roles: Roles, clock: int | None, rows: slice, rate: float | None) -> Traces:
    kept = roles.channels[clock]
    values, time = columns.matrix(kept)[:, rows], None
    if clock is not None:
        stamps = np.asarray(columns.values[clock][rows], np.float64)
        if len(roles.channels) > 1:  # The shorter columns end in empty cells.
            stamps = stamps[: len(stamps) - int(np.isnan(stamps[::-1]).argmin())]
            values = values[:, : len(stamps)]
        if scale := clocks.time_scale(stamps, roles.label[clock], roles.units[clock], rate):
            time = stamps - scale[0]
            time /= scale[1]
    if time is None:
        time = np.arange(values.shape[1]) / required_rate(rate)
    return with_rising_time(Traces(time, values, [roles.names[k] for k in kept], [roles.units[k] for k in kept]), rate)


def required_rate(rate: float | None) -> float:
    """The sample rate of a file without time."""
    if rate is None:
        raise InputError(f"it has no time column. {clocks.GIVE_RATE}.")
    return rate


def _run(columns: Columns, clock: int | None) -> slice:
    """A run ends where time starts again or, without time, at a row of text."""
    count, starts = len(columns.values[0]), [row for row in columns.remarks if row > 0]
    if clock is not None:
        time = columns.values[clock]
        back = np.flatnonzero(time[1:] < time[:-1]) + 1
        starts = [int(row) for row in back if row in columns.remarks or time[row] < time[1] or time[row] == time[0]]
    edges = [0, *(row for row in starts if row < count), count]
    if any(end - start < 2 for start, end in itertools.pairwise(edges)):  # A wrong time, which is reported as such.
        edges = [0, count]
    runs = [slice(*pair) for pair in itertools.pairwise(edges)]
    if skipped := [repr(text[:40]) for row, text in columns.remarks.items() if row not in edges[:-1]]:
        note("these rows of text are left out: %s.", listed(skipped))
    if not 1 <= (columns.run if columns.run is not None else len(runs) == 1) <= len(runs):
        titles = listed(f"{k} {columns.remarks.get(run.start, '')[:60]}".strip() for k, run in enumerate(runs, 1))
        raise InputError(
            f"it holds {len(runs)} run{'s' * (len(runs) > 1)}: {titles}. Choose one by its number, as in --table=1"
            " (or --table=SHEET:1)."
        )
    return runs[(columns.run or 1) - 1]


def _at(time: np.ndarray, part: Traces) -> np.ndarray:
    """[channel, time] values at other times. They are NaN outside their own span."""
    margin = _SAME_TIME * (time[-1] - time[0]) / len(time)
    if len(part.time) == len(time) and np.abs(part.time - time).max() <= margin:
        return part.values
    note(
        "%s: %d samples from %g s to %g s are interpolated to the times of the other channels, %d from %g s to %g s.",
        listed(name or "a channel" for name in part.names),
        *(len(part.time), part.time[0], part.time[-1]),
        *(len(time), time[0], time[-1]),
    )
    outside = (time < part.time[0] - margin) | (time > part.time[-1] + margin)
    return np.where(outside, np.nan, [np.interp(time, part.time, channel) for channel in part.values])
