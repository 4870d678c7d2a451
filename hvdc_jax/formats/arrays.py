"""From the variables of a MAT, NumPy, TDMS or MDF file to a Recording."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence

import numpy as np

from hvdc_jax.data.names import qualified
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import listed, require
from hvdc_jax.formats import assembling, headings
from hvdc_jax.formats.assembling import Traces
from hvdc_jax.formats.columns import Columns
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.text.tabular import clock_seconds
from hvdc_jax.formats.variables import Variable, chosen, on_each_axis, stated_for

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
    parts, start = [], None
    for axis in axes:
        if axis[0].time is not None:
            require(run in (None, 1), "its signals have no numbered runs. Give --table a name, or leave it out.")
            parts += _timed_traces(axis[0].time, axis, names, options.sample_rate)
            continue
        columns, settings = _from_arrays(axis, names, variables)
        parts += assembling.to_traces(dataclasses.replace(columns, run=run), options)
        used, start = used + settings, start or columns.start
    require(parts, "it has no channel beside its time.")
    spare_clocks = [v for v in considered if v.is_clock and v not in used]
    used += [v for v in spare_clocks if any(np.array_equal(v.numbers.ravel(), part.time) for part in parts)]
    taken = {v.path for v in used}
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


def _from_arrays(
    axis: list[Variable], names: Mapping[Variable, str], variables: Sequence[Variable]
) -> tuple[Columns, list[Variable]]:
    """Arrays of one length as columns, and those of the file's variables that give their rate, names or units."""
    length = min(_samples_in(variable, variables) for variable in axis)
    is_alone = sum(variable in names for variable in axis) == 1
    rate, settings = None, []
    numeric = [v for v in variables if not v.texts and v.numbers.dtype.kind in "iuf"]
    if stated := stated_for(axis[-1], numeric, _RATE_NAMES):
        rate, settings = float(stated.numbers.item()), [stated]
        require(0 < rate < np.inf, "the sample rate that it states is not positive.")
    blocks, start = [], None
    all_names: list[str] = []
    all_units: list[str] = []
    for variable in axis:
        matrix = np.squeeze(variable.numbers)
        require(matrix.dtype.kind != "c", f"{variable} is complex. Save real samples.")
        require(
            matrix.ndim <= 2 and length in matrix.shape,
            f"{variable} has the shape {variable.numbers.shape}, and a recording is [time, channel]."
            " Save one record to a file, or pass the array to Dataset.from_arrays.",
        )
        rows = matrix.reshape(length, -1).T if matrix.shape[0] == length else matrix
        check_size(length, len(all_names) + len(rows))
        own_names, own_units = _numbered(names.get(variable, variable.name), rows), [variable.unit] * len(rows)
        if matrix.dtype.kind in "mM":
            rows, first = _seconds(matrix.ravel())
            own_names, own_units, start = ["time"], ["s"], start or first
        elif is_alone and variable in names:
            labels, units = _labels_and_units(variable, len(rows), variables)
            settings += [stated for stated in (labels, units) if stated]
            own_units = list(units.texts) if units else own_units
            if len(rows) > 1:
                own_names = list(labels.texts) if labels else [""] * len(rows)
        blocks.append(rows)
        all_names += own_names
        all_units += own_units
    return Columns(blocks, all_names, all_units, rate, start), settings


def _samples_in(signal: Variable, variables: Sequence[Variable]) -> int:
    """The length of its time axis: the longer one, unless that alone has as many rows as there are channel names."""
    shorter, longer = (1, 1, *sorted(signal.numbers.shape))[-2:]
    named = [_labels_and_units(signal, size, variables)[0] is not None for size in (shorter, longer)]
    return shorter if shorter > 1 and named == [False, True] else longer


def _labels_and_units(
    signal: Variable, channels: int, variables: Sequence[Variable]
) -> tuple[Variable | None, Variable | None]:
    """The variables that list a lone array's names and its units. A vector keeps its own name."""
    fitting = [v for v in variables if len(v.texts) == channels or v.is_series]
    labels = (stated_for(signal, fitting, [name]) for name in _CHANNEL_NAMES if channels > 1)
    return next(filter(None, labels), None), stated_for(signal, fitting, ["units"])


def _numbered(heading: str, rows: np.ndarray, first: int = 1) -> list[str]:
    """A heading for each row: I_1 (A), I_2 (A) ..."""
    name, unit = headings.split_heading(heading)
    numbers = range(first, first + len(rows))
    return [heading] if len(rows) == 1 else [f"{name}_{k}" + f" ({unit})" * bool(unit) for k in numbers]


def _seconds(values: np.ndarray) -> tuple[np.ndarray, datetime.datetime | None]:
    if values.dtype.kind == "M":
        return clock_seconds(values)
    return values.astype("timedelta64[ns]") / np.timedelta64(1, "s"), None
