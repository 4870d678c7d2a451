"""From named columns of numbers to a Recording: which one is time, and in what unit."""

import collections
import dataclasses
import datetime
import re
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data import time_axis, units
from hvdc_jax.data.names import distinct, fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, require
from hvdc_jax.formats.limits import check_size

_TIME_NAMES = {"time", "times", "timestamp", "datetime", "seconds", "tout", "domain", "simtime"}
_TIME_NAMES |= {"elapsedtime", "relativetime", "zeit", "temps", "tiempo", "tempo", "время", "时间", "時間"}
_MAYBE_TIME_NAMES = {"t", "x", "x-axis", "xvalue"}  # Also phase T, and the first axis of an accelerometer.
_INDEX_NAMES = {"index", "idx", "sample", "samples", "sequence", "n", "no", "no.", "nr", "#", "unnamed:0"}


@dataclasses.dataclass(frozen=True, eq=False)
class Columns:
    """What a table or an array holds.

    Attributes:
        values: One [time] array for each column.
        names: Empty for a column without one.
        units: Empty where the file gives none apart from the name.
        sample_rate: If the file states one.
        start: The date and time of the first row, if the file gives them.
    """

    values: Sequence[np.ndarray] | np.ndarray
    names: Sequence[str]
    units: Sequence[str]
    sample_rate: float | None = None
    start: datetime.datetime | None = None


def is_time_name(heading: str) -> bool:
    """Whether a heading may be that of the time column."""
    return fold(_split_heading(heading)[0]) in _TIME_NAMES | _MAYBE_TIME_NAMES


def to_recording(columns: Columns, sample_rate: float | None) -> Recording:
    """Separates time from the channels. `sample_rate` serves only if the file has no time."""
    samples = len(columns.values[0])
    check_size(samples, len(columns.values))
    require(samples > 1, f"it holds {samples} row(s) of numbers, and a recording needs at least 2.")
    require(
        any(columns.names) or len(columns.values) < max(50, 4 * samples),
        f"it has {samples} rows of {len(columns.values)} numbers. Save it with a row for each sample.",
    )
    names, column_units = _names_and_units(columns)
    clock = _find_clock(columns.values, names, column_units)
    time = None if clock is None else _seconds(columns.values[clock], names[clock], column_units[clock])
    if time is None:
        rate = columns.sample_rate or sample_rate
        if rate is None:
            raise InputError(_no_time_message(None if clock is None else names[clock]))
        time = np.arange(samples) / rate
    kept = [k for k, name in enumerate(names) if k != clock and not _is_index(columns.values[k], name, k)]
    require(kept, "it has no channel beside its time.")
    if isinstance(columns.values, np.ndarray) and kept[-1] - kept[0] + 1 == len(kept):
        values = columns.values[kept[0] : kept[-1] + 1]
    else:
        values = np.array([columns.values[k] for k in kept], np.float64)
    return Recording(
        time=time,
        values=values.T,
        channels=distinct(names[k] for k in kept),
        units=tuple("" if units.is_blank(column_units[k]) else column_units[k] for k in kept),
        start=columns.start,
    )


def _names_and_units(columns: Columns) -> tuple[list[str], list[str]]:
    split = [_split_heading(name) for name in columns.names]
    stems = collections.Counter(re.split(r"\s*[(\[]", name)[0] for name in columns.names)
    names, column_units = [], []
    for heading, (name, unit), stated in zip(columns.names, split, columns.units, strict=True):
        # In I(A), I(B), I(C) the brackets hold phases.
        if unit.upper() in ("A", "S", "V", "W") and stems[name] > columns.names.count(heading):
            name, unit = heading, ""
        names.append(name)
        column_units.append(unit if units.is_blank(stated) else stated)
    return names, column_units


def _split_heading(heading: str) -> tuple[str, str]:
    """Time also comes as time_ms or t/s. For a channel, I_A could be a phase."""
    match = re.fullmatch(r"(.+?)(?:\s*[_/ ,]\s*|\s*[(\[])([^\W\d_]+)[)\]]?", heading)
    if match and fold(match[1]) in _TIME_NAMES | {"t"} and units.are_compatible(match[2], "s"):
        return match[1], match[2]
    name, _, unit = heading.rpartition(" in ")  # As PowerFactory heads its columns.
    if name and units.is_known(unit):
        return name, unit
    name, unit = units.split_unit(heading)
    if match and not unit and fold(match[1]) in _TIME_NAMES and heading[-1] in ")]":
        return match[1], match[2]  # An unknown unit of time must be refused, not taken for seconds.
    return name, unit


def _find_clock(values: Sequence[np.ndarray] | np.ndarray, names: list[str], column_units: list[str]) -> int | None:
    """The column of times, or of the sample numbers that stand in for them."""
    folded = [fold(name) for name in names]
    named = [k for k, name in enumerate(folded) if name in _TIME_NAMES]
    if named:
        return named[0]
    for k, (name, unit) in enumerate(zip(folded, column_units, strict=True)):
        timed = units.are_compatible(unit, "s")
        if timed and (k == 0 or name in _MAYBE_TIME_NAMES):
            return k
        if name in _MAYBE_TIME_NAMES and not units.is_known(unit) and (np.diff(values[k]) > 0).all():
            return k
    # Without a name, nothing but its even steps tells time from a signal.
    unnamed = not names[0] and len(values) > 1 and len(values[0]) > 2
    return 0 if unnamed and np.isfinite(values[0]).all() and time_axis.even_rate(values[0]) else None


def _seconds(values: np.ndarray, name: str, unit: str) -> np.ndarray | None:
    """None for whole numbers without a unit, which may count samples, microseconds or anything else."""
    values = np.asarray(values, np.float64)
    if units.is_blank(unit) or fold(unit) in _INDEX_NAMES:
        whole = all((part == np.round(part)).all() for part in (values[:16], values))
        return None if whole and fold(name) != "seconds" else values.copy()
    require(units.are_compatible(unit, "s"), f"its time is in {unit!r}. Give it in s, ms, us or ns.")
    return values / units.conversion_factor("s", unit)


def _is_index(values: np.ndarray, name: str, position: int) -> bool:
    numbered = fold(name) in _INDEX_NAMES or (position == 0 and not name)
    return numbered and values[0] % 1 == 0 and bool((np.diff(values) == 1).all())


def _no_time_message(clock: str | None) -> str:
    remedy = "Give the sample rate with --sample_rate (sample_rate= in Python)"
    if clock is None:
        return f'it has no time column. {remedy}, or head the column of times "time".'
    column = f"column {clock!r}" if clock else "first column"
    return f'its {column} holds whole numbers and has no unit. {remedy}, or head it like "time (ms)".'
