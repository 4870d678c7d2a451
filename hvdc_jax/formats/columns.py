"""Named columns of numbers, as a table or an array holds them, and which of them are time."""

import bisect
import dataclasses
import datetime
import functools
import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from hvdc_jax.data import time_axis, units
from hvdc_jax.data.names import NameIndex, distinct, fold
from hvdc_jax.errors import InputError, listed, require, unknown_name
from hvdc_jax.formats import clocks, headings
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.options import NO_TIME, ReadOptions

Arrays = Sequence[np.ndarray]  # One [time] array for each column.

_STRAY_SHARE = 0.02  # Of the steps in a column that is headed like time, so many may go back.
_GLANCE, _FIRST_LOOK = 16, 4096  # Values that are enough to tell noise, and most other signals, from time.


@dataclasses.dataclass(frozen=True, eq=False)
class Columns:
    """What a table or an array holds.

    Attributes:
        blocks: Each is one [time] column, or several as [column, time].
        names: Empty for a column without one.
        units: Empty where the file gives none apart from the name.
        sample_rate: If the file states one.
        start: The date and time of the first row, if the file gives them.
        dated: Whether the first column was dates and times, and is now seconds.
        remarks: Text between the rows, by the index of the row below it.
        run: Which of several runs to take, counting from 1.
    """

    blocks: Sequence[np.ndarray]
    names: Sequence[str]
    units: Sequence[str]
    sample_rate: float | None = None
    start: datetime.datetime | None = None
    dated: bool = False
    remarks: Mapping[int, str] = dataclasses.field(default_factory=dict)
    run: int | None = None

    @functools.cached_property
    def values(self) -> Arrays:
        """The columns, one by one."""
        return [column for block in self.blocks for column in np.atleast_2d(block)]

    def matrix(self, positions: Sequence[int]) -> np.ndarray:
        """The columns at these rising positions as float64 [column, time]. Neighbours in a block are not copied."""
        first, last = positions[0], positions[-1]
        for block in map(np.atleast_2d, self.blocks):
            if 0 <= first <= last < len(block) and last - first + 1 == len(positions):
                return np.require(block[first : last + 1], np.float64, "W")
            first, last = first - len(block), last - len(block)
        return np.array([self.values[k] for k in positions], np.float64)


@dataclasses.dataclass(frozen=True)
class Roles:
    """What each column is.

    Attributes:
        names: Of all columns, without their units.
        units: Of all columns.
        channels: The positions of the signals, by the position of their time. That is None where there is no time.
    """

    names: list[str]
    units: list[str]
    channels: dict[int | None, list[int]]

    @functools.cached_property
    def label(self) -> list[str]:
        """Each column as `--time` takes it."""
        return [
            own if name else str(k + 1)
            for k, (name, own) in enumerate(zip(self.names, distinct(self.names), strict=True))
        ]

    def labels(self, columns: Sequence[int]) -> str:
        """Columns for a message."""
        return listed(repr(self.label[k]) for k in columns)


def find_roles(columns: Columns, options: ReadOptions) -> Roles:
    """Tells time from signals. A column that looks like time is taken for it, refused, or named in a note."""
    values, roles = columns.values, Roles(*headings.names_and_units(columns.names, columns.units), {})
    counters = [k for k, name in enumerate(roles.names) if _counts_rows(values[k], name, k)]
    rising = [k for k, unit in enumerate(roles.units) if _may_be_time(unit) and k not in counters and rises(values[k])]
    for k in rising:
        roles.units[k] = roles.units[k] or headings.time_unit_in(roles.names[k])
    declared = _declared_times(columns, roles)
    if options.time is None:
        rate = columns.sample_rate or options.sample_rate
        clock = declared[0] if declared else _undeclared_time(values, roles, rising, counters, rate)
    else:
        clock = _chosen_time(options.time, roles)
    times = [] if clock is None else sorted({clock, *declared, *_twins(values, roles, rising, clock)})
    for k in times:
        roles.units[k] = roles.units[k] or headings.time_unit_in(roles.names[k])
    others = {*times, *counters, *[0] * columns.dated}
    signals = [k for k in range(len(values)) if k not in others]
    require(signals, "it has no channel beside its time.")
    if clock is not None and _are_paired(values, roles.names, times):
        for k in times:
            roles.units[k] = roles.units[k] or roles.units[clock]
        for channel in signals:  # Times stand before their channels, or all of them after.
            following = bisect.bisect(times, channel)
            own = times[following if times[-1] > signals[-1] else max(following - 1, 0)]
            roles.channels.setdefault(own, []).append(channel)
    else:
        roles.channels[clock] = signals
        if clock is not None and options.time is None:
            _require_one_time(
                values, roles, clock, [k for k in times[columns.dated :] if k + 1 < len(values) and k + 1 not in others]
            )
    if unused := sorted(others - set(roles.channels)):
        note("these columns hold times or row numbers, and are not channels: %s.", roles.labels(unused))
    if options.time is None and (doubtful := [k for k in rising if k not in others and not clocks.repeats(values[k])]):
        note(
            "these columns rise like time, but are read as channels: %s. --time names the time.", roles.labels(doubtful)
        )
    return roles


def _declared_times(columns: Columns, roles: Roles) -> list[int]:
    """The columns that their headings call time, the most trusted first."""
    ranks = {}
    for k, (name, unit) in enumerate(zip(roles.names, roles.units, strict=True)):
        if k == 0 and columns.dated:
            ranks[k] = 3 if clocks.repeats(columns.values[k]) else 1
        elif fold(name) in headings.TIME_NAMES and (0 not in ranks.values() or rises(columns.values[k], True)):
            ranks[k] = 4 if clocks.lacks_unit(columns.values[k], name, unit) else 0
        elif _may_be_time(unit) and (units.are_compatible(unit, "s") or headings.mentions_time(name)):
            is_certain = unit and (k == 0 or fold(name) in headings.MAYBE_TIME_NAMES)
            if is_certain or rises(columns.values[k], is_expected=True):
                ranks[k] = 5 if clocks.lacks_unit(columns.values[k], name, unit) else 2
    return sorted(ranks, key=ranks.__getitem__)


def _undeclared_time(
    values: Arrays, roles: Roles, rising: list[int], counters: list[int], rate: float | None
) -> int | None:
    """Where no heading says "time": a column that can hardly be anything else."""
    for k, name in enumerate(map(fold, roles.names)):
        may_be_time = name in headings.MAYBE_TIME_NAMES or (name in headings.INDEX_NAMES and k in rising)
        if may_be_time and not roles.units[k] and rises(values[k], is_expected=True):
            return k
    if not rising or len(values) == 1:
        return None
    first = rising[0]
    own_rate = time_axis.even_rate(np.asarray(values[first], np.float64))
    leads = not roles.names[first] and (first == 0 or (first == 1 and counters == [0] and not rate))
    is_plain = len(rising) == 1 and own_rate and not clocks.lacks_unit(values[first], "", "")
    if leads or (is_plain and own_rate and np.isclose(rate or own_rate, own_rate, rtol=0.01)):
        if not (leads and own_rate):
            note("column %r is taken for time. If it is a signal, pass --time=%s.", roles.label[first], NO_TIME)
        return first
    require(
        rate,
        f"no column is headed as time, but {roles.labels(rising)} could be it. If so, pass"
        f' --time="{roles.label[first]} (s)", with the right unit. If all are signals, pass --time={NO_TIME} together'
        " with --sample_rate.",
    )
    return None


def _chosen_time(choice: str, roles: Roles) -> int | None:
    """The column that `--time` names or numbers. A unit in brackets becomes that column's."""
    if fold(choice) == NO_TIME:
        return None
    labels = roles.label
    for name, unit in ((choice, ""), headings.split_heading(choice)):
        positions = [str(k + 1) for k in range(len(labels))]
        if (found := NameIndex(labels).find(name)) or name in positions:
            column = labels.index(found) if found else positions.index(name)
            roles.units[column] = unit or roles.units[column]
            return column
    raise unknown_name("time column", choice, [*labels[:20], NO_TIME])


def _twins(values: Arrays, roles: Roles, rising: list[int], clock: int) -> list[int]:
    """Further times that no heading declares: copies of the first, or one before each channel."""
    every_other = list(range(0, len(values), 2))
    if clock == 0 and len(values) % 2 == 0 and rising == every_other and _stems(roles.names, rising) == 1:
        return rising
    return [k for k in rising if k != clock and np.array_equal(values[k], values[clock])]


def _are_paired(values: Arrays, names: list[str], times: list[int]) -> bool:
    """Whether each of several times has channels of its own."""
    is_apart = len(times) > 1 and all(later - earlier > 1 for earlier, later in itertools.pairwise(times))
    has_own = is_apart and (times[0] > 0 or times[-1] < len(names) - 1)
    if not has_own or _stems(names, times) == 1:
        return has_own
    do_overlap = max(values[k][0] for k in times) < min(np.fmax.reduce(values[k]) for k in times)
    return len(names) == 2 * len(times) and bool(do_overlap)


def _stems(names: list[str], columns: list[int]) -> int:
    """How many different names these columns have, their numbering aside."""
    return len({re.sub(r"[\d\W]", "", fold(names[k])) for k in columns})


def _require_one_time(values: Arrays, roles: Roles, clock: int, leading: list[int]) -> None:
    """A further time amid the channels may be that of those after it, unless it keeps step with the first."""
    for k in leading:
        if k == clock or not any(min(k, clock) < channel < max(k, clock) for channel in roles.channels[clock]):
            continue
        elapsed = values[clock] - values[clock][0]
        scales = (1, 1e3, 1e6, 1e9, 1e-3, 1e-6, 1e-9)
        if not any(np.allclose((values[k] - values[k][0]) * s, elapsed, 0, elapsed[1] / 2) for s in scales):
            raise InputError(
                f"its columns {roles.labels([clock, k])} hold different times. If each is that of the channels after"
                ' it, head both "time". If one is that of all channels, name it with --time.'
            )


def _may_be_time(unit: str) -> bool:
    return not units.is_known(unit) or units.are_compatible(unit, "s")


def _counts_rows(values: np.ndarray, name: str, position: int) -> bool:
    numbered = fold(name) in headings.INDEX_NAMES or (position == 0 and not name)
    return numbered and values[0] % 1 == 0 and bool((np.diff(values) == 1).all())


def rises(values: np.ndarray, is_expected: bool = False) -> bool:
    """Whether values run as time does: never back but to start again, and forward in most steps or in equal stairs.

    Where a heading makes time expected, any rise will do, and a few steps may go back.
    """
    first = values[:_GLANCE].tolist()
    if not is_expected and any(earlier > later != first[0] for earlier, later in itertools.pairwise(first)):
        return False
    if len(values) > 2 and (values[1:] > values[:-1]).all():
        return True
    for part in (values[:_FIRST_LOOK], values):
        known = np.asarray(part[np.isfinite(part)], np.float64)
        steps = np.diff(known)
        back = steps < 0
        if np.count_nonzero(back & (known[1:] != known[:1])) > is_expected * _STRAY_SHARE * len(steps):
            return False
    forward = steps[steps > 0]
    if is_expected or len(forward) < 2:
        return is_expected and len(forward) > 2 * back.sum()
    is_stairs = len(forward) > 2 and not back.any() and forward[0] % 1 > 0 and np.allclose(forward, forward[0], atol=0)
    return bool(2 * len(forward) > len(steps) + back.sum() or is_stairs)
