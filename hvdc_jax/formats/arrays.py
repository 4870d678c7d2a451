"""From the variables of a MAT, NumPy, TDMS or MDF file to a Recording."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hvdc_jax.data.names import fold, qualified
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import listed, require
from hvdc_jax.formats import assembling, headings
from hvdc_jax.formats.assembling import Traces
from hvdc_jax.formats.columns import Columns
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.text.tabular import clock_seconds
from hvdc_jax.formats.variables import Variable, chosen, on_each_axis

if TYPE_CHECKING:
    import pandas as pd

_RATE_NAMES = ("fs", "samplerate", "samplingrate", "samplingfrequency")
_CHANNEL_NAMES = ("channels", "channelnames", "names", "columns")
_MOST_NAMED = 30


def from_variables(variables: Sequence[Variable], options: ReadOptions) -> Recording:
    """All signals that belong together. Where a file holds several sets, `options.table` has to choose."""
    table, run = options.table_and_run({".".join(v.path[:k]) for v in variables for k in range(1, len(v.path) + 1)})
    considered = variables if table is None else chosen(variables, table)
    axes = on_each_axis(considered, options.time)
    used = [v for axis in axes for v in axis]
    check_size(sum(v.numbers.size for v in used), 1)
    signals = [v for v in used if not v.is_clock and v.name != headings.split_heading(options.time or "-")[0]]
    owners = [v.group or ".".join(v.path[:-1]) for v in signals]
    names = dict(zip(signals, qualified([v.name for v in signals], owners), strict=True))
    facts = {fold(v.name): v for v in (*variables, *considered) if v.texts or v.numbers.size == 1}
    parts, start = [], None
    for axis in axes:
        if axis[0].time is not None:
            parts += _timed_traces(axis[0].time, axis, names, options.sample_rate)
            continue
        columns = _from_arrays(axis, names, facts) if axis[0].table is None else _from_table(axis[0].table)
        columns = dataclasses.replace(columns, sample_rate=_stated_rate(facts), run=run)
        parts, start = parts + assembling.to_traces(columns, options), start or columns.start
    require(parts, "it has no channel beside its time.")
    times = [part.time for part in parts]
    used += [v for v in considered if v.is_clock and any(np.array_equal(v.numbers.ravel(), time) for time in times)]
    taken = {v.path for v in used} | {
        facts[key].path for key in (*_RATE_NAMES, *_CHANNEL_NAMES, "units") if key in facts
    }
    if unused := sorted((v for v in considered if v.path not in taken), key=lambda v: v.numbers.size == 1):
        note("these variables are not used: %s.", listed(unused, _MOST_NAMED))
    recording = assembling.on_one_axis(parts)
    if origin := next((v.start for v in used if v.start), None):
        start = origin + datetime.timedelta(seconds=recording.time[0]) if abs(recording.time[0]) < 1e9 else None
    return dataclasses.replace(recording, start=start)


def _timed_traces(
    time: np.ndarray, axis: list[Variable], names: Mapping[Variable, str], rate: float | None
) -> list[Traces]:
    found = []
    for variable in axis:
        for name, row in zip(_numbered(names[variable], variable.numbers, variable.first_number), variable.numbers):  # noqa: B905
            if not variable.unit.strip("s") and np.array_equal(row, time):
                note("%s holds the time, and is not a channel.", name)
            else:
                found.append((row, name, variable.unit))
    if not found:
        return []
    rows, labels, units = zip(*found, strict=True)
    traces = Traces(np.asarray(time, np.float64), np.array(rows, np.float64), *headings.names_and_units(labels, units))
    return [assembling.with_rising_time(traces, rate)]


def _from_arrays(axis: list[Variable], names: Mapping[Variable, str], facts: Mapping[str, Variable]) -> Columns:
    length = min(max(variable.numbers.shape) for variable in axis)
    is_alone = sum(variable in names for variable in axis) == 1
    found: list[tuple[np.ndarray, str, str]] = []
    start = None
    for variable in axis:
        matrix = np.squeeze(variable.numbers)
        require(matrix.dtype.kind != "c", f"{variable} is complex. Save real samples.")
        require(
            matrix.ndim <= 2 and length in matrix.shape,
            f"{variable} has the shape {variable.numbers.shape}, and a recording is [time, channel]."
            " Save one record to a file, or pass the array to Dataset.from_arrays.",
        )
        if matrix.dtype.kind in "mM":
            seconds, start = _seconds(matrix.ravel())
            found.append((seconds, "time", "s"))
            continue
        rows = matrix.reshape(length, -1).T if matrix.shape[0] == length else matrix
        check_size(length, len(found) + len(rows))
        own_names, own_units = _numbered(names.get(variable, variable.name), rows), [variable.unit] * len(rows)
        if is_alone and variable in names:
            stated = {key: list(fact.texts) for key, fact in facts.items() if len(fact.texts) == len(rows)}
            own_units = stated.get("units", own_units)
            if len(rows) > 1:
                own_names = next((stated[key] for key in _CHANNEL_NAMES if key in stated), [""] * len(rows))
        found += zip(rows, own_names, own_units, strict=True)
    values, all_names, units = zip(*found, strict=True)
    return Columns(values, all_names, units, start=start)


def _from_table(frame: "pd.DataFrame") -> Columns:
    """A MATLAB table, or a timetable, whose times are its index."""
    columns = [(str(name), column.to_numpy()) for name, column in frame.items()]
    clocks = [(name, values) for name, values in [("", frame.index.to_numpy()), *columns] if values.dtype.kind in "mM"]
    found = [(values, name, "") for name, values in columns if values.dtype.kind in "iufb"]
    require(found, "its table has no column of real numbers.")
    kept = [name for _, name, _ in found] + [name for name, _ in clocks[:1]]
    if others := [name for name, _ in columns if name not in kept]:
        note("these columns hold no real numbers, and are not channels: %s.", listed(others))
    start = None
    if clocks:
        seconds, start = _seconds(clocks[0][1])
        found.insert(0, (seconds, "time", "s"))
    values, names, units = zip(*found, strict=True)
    return Columns(values, names, units, start=start)


def _stated_rate(facts: Mapping[str, Variable]) -> float | None:
    rates = [facts[name].numbers for name in _RATE_NAMES if name in facts]
    stated = [float(rate.item()) for rate in rates if rate.size == 1 and rate.dtype.kind in "iuf"]
    require(all(0 < rate < np.inf for rate in stated), "the sample rate that it states is not positive.")
    return stated[0] if stated else None


def _numbered(heading: str, rows: np.ndarray, first: int = 1) -> list[str]:
    """A heading for each row: I_1 (A), I_2 (A) ..."""
    name, unit = headings.split_heading(heading)
    numbers = range(first, first + len(rows))
    return [heading] if len(rows) == 1 else [f"{name}_{k}" + f" ({unit})" * bool(unit) for k in numbers]


def _seconds(values: np.ndarray) -> tuple[np.ndarray, datetime.datetime | None]:
    if values.dtype.kind == "M":
        return clock_seconds(values)
    return values.astype("timedelta64[ns]") / np.timedelta64(1, "s"), None
