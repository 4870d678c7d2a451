"""The variables of a MAT file, out of their structures, cells and Simulink's objects."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.errors import require
from hvdc_jax.formats.isolation import parse_apart
from hvdc_jax.formats.limits import check_bytes, check_size
from hvdc_jax.formats.matlab_values import Fields, fields_of, items_of, numbers_of, text_of, texts_of
from hvdc_jax.formats.variables import UNLABELLED, Variable

if TYPE_CHECKING:
    import pandas as pd

# Where Simulink's outputs, data sets and signals keep what they hold. The rest is their bookkeeping.
_CONTENTS = ("Data", "Storage", "Storage_", "Elements", "Values")
_CONTAINERS = ("Simulink.SimulationOutput", "Simulink.SimulationData.", "Stateflow.SimulationData.")

Place = tuple[str, ...]
Streams = Mapping[str, np.ndarray]  # The bytes that a version 7.3 file keeps apart from a data set, by number.


def read_matlab(path: Path) -> list[Variable]:
    """Reads a MAT file of any version."""
    return parse_apart(_load, path, "a MAT file")


def walk(place: Place, value: object, streams: Streams) -> Iterator[Variable]:
    """Every array and object in a value, each with the way to it."""
    kind, items = str(getattr(value, "classname", "")), items_of(value)
    if isinstance(value, np.ndarray) and value.dtype.names and not value.dtype.hasobject:
        yield from walk(place, {field: value[field] for field in value.dtype.names}, streams)
    elif texts := texts_of(value):
        yield Variable(place, texts=texts)
    elif isinstance(value, np.ndarray) and value.dtype.hasobject and items:
        for number, item in enumerate(items, 1):
            yield from walk(place if len(items) == 1 else (*place[:-1], f"{place[-1]}({number})"), item, streams)
    elif kind == "timeseries":
        yield _timeseries(place, fields_of(value))
    elif kind.startswith(_CONTAINERS):
        yield from _contents(place, fields_of(value), streams)
    elif isinstance(value, Mapping) and (element := text_of(value, "ElementType")):  # A data set in version 7.3.
        yield from [_streamed(place, value, streams)] if element == "timeseries" else _contents(place, value, streams)
    elif isinstance(value, Mapping):
        yield from _structure(place, value, streams)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "iufbcmM":
        yield Variable(place, np.asarray(value))
    elif hasattr(value, "columns") and not getattr(value, "empty", True):
        yield from _table(place, cast("pd.DataFrame", value))
    else:
        yield Variable((*place[:-1], f"{place[-1]} ({kind})" if kind else place[-1]))


def _load(path: Path) -> list[Variable]:
    import h5py
    import matio

    streams, names = {}, None
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if "#sigstream#" in file:
                stored = {key: group["#data#"] for key, group in file["#sigstream#"].items() if key.isdigit()}
                check_bytes(sum(data.nbytes for data in stored.values()))
                streams = {key: data[()] for key, data in stored.items()}
                names = [name for name in file if not name.startswith("#") and name != "SimulationMetadata"]
    require(names != [], "Simulink streamed it in a form that only MATLAB reads. Load it there, and save it with -v7.")
    if names is None:  # mat-io cannot list a file with streams.
        check_size(sum(math.prod(shape) for shape, _ in matio.whosmat(str(path)).values()), 1)
    loaded = matio.load_from_mat(str(path), variable_names=names, add_table_attrs=True)
    variables = {name: value for name, value in loaded.items() if not name.startswith("__")}
    if texts_of(variables.get("Aclass"))[:1] == ["Atrajectory"] and "data_2" in variables:
        return list(_modelica(variables))
    return list(walk((), variables, streams))


def _structure(place: Place, fields: Fields, streams: Streams) -> Iterator[Variable]:
    signals, axes, traces = (list(map(fields_of, items_of(fields.get(key)))) for key in ("signals", "X", "Y"))
    known: tuple[str, ...] = ()
    if signals and all("values" in signal for signal in signals):  # Simulink's structure, with or without time.
        time, known = numbers_of(fields.get("time")).ravel(), ("signals", "blockName")
        for signal in signals:
            own, values = (
                (*place, text_of(signal, "label") or _title(signal) or UNLABELLED),
                numbers_of(signal["values"]),
            )
            yield _timed(own, time, values) if len(time) > 1 else Variable(own, values)
        known += ("time",) * (len(time) != 1)
    elif axes and traces and all("Data" in part for part in axes + traces):  # A dSPACE capture.
        known = ("X", "Y", "Info", "Description", "Capture", "RTProgram")
        for trace in traces:
            axis = axes[int(np.append(numbers_of(trace.get("XIndex")), 1)[0]) - 1]
            time = numbers_of(axis["Data"]).ravel() * units.conversion_factor(text_of(axis, "Unit"), "s")
            own = (*place, text_of(trace, "Name"))
            yield _timed(own, time, numbers_of(trace["Data"]), text_of(trace, "Unit"), text_of(trace, "Path"))
    elif "values" in fields and text_of(fields, "label"):
        known = ("values", "label")
        yield Variable((*place[:-1], text_of(fields, "label")), numbers_of(fields["values"]))
    for key, value in fields.items():
        if key not in known:
            yield from walk((*place, str(key)), value, streams)


def _table(place: Place, frame: "pd.DataFrame") -> Iterator[Variable]:
    """The columns of a table with their units. Its time is a timetable's own, or its first dates or durations."""
    stated = frame.attrs.get("VariableUnits") or frame.attrs.get("varUnits") or []
    if len(stated) != len(frame.columns):  # mat-io splits a matrix into columns, but not its unit.
        if any(stated):
            yield Variable((*place, "VariableUnits"))
        stated = [""] * len(frame.columns)
    if has_time := frame.index.dtype.kind in "mM":
        yield Variable((*place, "time"), frame.index.to_numpy(), in_table=True)
    for (name, column), unit in zip(frame.items(), stated, strict=True):
        own, values = (*place, str(name)), column.to_numpy()
        is_read = values.dtype.kind in ("iufb" if has_time else "iufbmM")
        has_time = has_time or values.dtype.kind in "mM"
        yield Variable(own, values if is_read else np.empty(0), unit=unit, in_table=True)


def _title(signal: Fields) -> str:
    """A scope's axes may have a title, whose default stands for the label."""
    title = text_of(signal, "title")
    return "" if "%<" in title else title


def _contents(place: Place, fields: Fields, streams: Streams) -> Iterator[Variable]:
    """What one of Simulink's containers holds. A data set's elements go by their names, or else by their blocks'."""
    for key in _CONTENTS:
        if key == "Elements":
            for number, element in enumerate(items_of(fields.get(key)), 1):
                own = fields_of(element)
                block = "".join(texts_of(fields_of(own.get("BlockPath")).get("path", own.get("BlockPath")))[-1:])
                name = (
                    text_of(own, "Name") or text_of(own, "PropagatedName") or " ".join(block.rpartition("/")[2].split())
                )
                yield from walk((*place, name or f"{place[-1]}_{number}"), element, streams)
        elif getattr(fields.get(key), "size", fields.get(key) is not None):
            yield from walk(place, fields[key], streams)


def _timeseries(place: Place, fields: Fields) -> Variable:
    """MATLAB stores even times as a start and a step, and others in one of two places."""
    about, values = fields_of(fields.get("TimeInfo")), numbers_of(fields.get("Data_", fields.get("Data")))
    if len(stored := numbers_of(fields_of(fields.get("Storage_")).get("Data"))):  # From a To File block.
        values = stored
    time = max((numbers_of(part.get(key)).ravel() for part in (fields, about) for key in ("Time_", "Time")), key=len)
    start, step, length = (numbers_of(about.get(key)).ravel() for key in ("Start_", "Increment_", "Length"))
    if not len(time) and len(start) == len(step) == len(length) == 1 and length[0] in values.shape:
        time = start + step * np.arange(length[0])
    stated = fields_of(fields.get("DataInfo")).get("Units")
    unit = "".join(texts_of(stated)) or text_of(fields_of(stated), "Name")
    if (name := text_of(fields, "Name")) not in ("", "unnamed") and (place[-1] == "ans" or place[-1].endswith(")")):
        place = (*place[:-1], name)  # Its variable's name says nothing.
    return _timed(place, time * units.conversion_factor(text_of(about, "Units"), "s"), values, unit)


def _streamed(place: Place, fields: Fields, streams: Streams) -> Variable:
    """A timeseries of a data set in version 7.3. Its samples, and uneven times, are numbered streams."""
    about = fields_of(fields.get("SignalAttributes"))
    kind, width = text_of(about, "ClassName").replace("logical", "bool"), int(numbers_of(about.get("Dimension")).prod())
    data, stamps = (streams.get(f"{np.append(numbers_of(fields.get(key)), -1)[0]:.0f}") for key in ("DataR2", "TimeR2"))
    if data is None or kind not in np.sctypeDict or numbers_of(about.get("Complexity")).any():
        return Variable(place)
    values, even = data.view(kind).reshape(-1, width), numbers_of(fields.get("CompressedTime")).ravel()
    time = numbers_of(fields.get("Time")).ravel() if stamps is None else stamps.view(np.float64)
    if len(even) == 3 and even[2] == len(values):
        time = even[0] + even[1] * np.arange(len(values))
    time_unit, unit = (text_of(fields_of(fields.get(key)), "Value") for key in ("TimeUnits", "DataUnits"))
    return _timed(place, time * units.conversion_factor(time_unit, "s"), values, unit)


def _timed(place: Place, time: np.ndarray, values: np.ndarray, unit: str = "", group: str = "") -> Variable:
    """Time runs down a matrix's rows, and along the last axis of an array with more."""
    if values.ndim == 2 and len(values) == len(time):
        values = values.T
    if not values.size or values.shape[-1:] != time.shape:
        return Variable(place)
    return Variable(place, values.reshape(-1, len(time), order="F"), time=time, unit=unit, group=group)


def _modelica(variables: Fields) -> Iterator[Variable]:
    """A result of Dymola or OpenModelica. `dataInfo` gives each name's matrix and column, negative to change sign."""
    names = [str(row) for row in np.asarray(variables["name"]).ravel()]
    info, data = numbers_of(variables["dataInfo"]), numbers_of(variables["data_2"])
    if texts_of(variables["Aclass"])[3:] == ["binTrans"]:
        letters = [row.ljust(info.shape[1]) for row in names]
        names, info, data = list(map("".join, zip(*letters, strict=False))), info.T, data.T
    time = data[:, 0]
    for name, (matrix, column) in list(zip(names, info[:, :2].astype(int), strict=True))[1:]:
        place, is_signal = (name.strip("\0 "),), matrix == 2  # The first matrix holds the parameters.
        yield _timed(place, time, np.sign(column) * data[:, [abs(column) - 1]]) if is_signal else Variable(place)
