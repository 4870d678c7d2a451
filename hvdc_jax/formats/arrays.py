"""Recordings in MATLAB and NumPy files: named arrays, structures and tables."""

import dataclasses
import logging
import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hvdc_jax.data import sheets
from hvdc_jax.data.names import fold
from hvdc_jax.errors import InputError, listed, require, unknown_name
from hvdc_jax.formats.columns import Columns, check_size, is_time_name
from hvdc_jax.formats.mat_tags import check_tags
from hvdc_jax.formats.tabular import clock_seconds

_RATE_NAMES = ("fs", "samplerate", "samplingrate", "samplingfrequency")
_CHANNEL_NAMES = ("channels", "channelnames", "names", "columns")
_logger = logging.getLogger("hvdc_jax")


def read_matlab(path: Path, table: str | None) -> Columns:
    """Reads a MAT file of any version. `table` names the variable to take."""
    with warnings.catch_warnings(action="ignore"):
        import matio

    with sheets.parsing("a MAT file"), warnings.catch_warnings(action="ignore"):
        check_tags(path)
        sizes = {name: math.prod(shape) for name, (shape, _) in matio.whosmat(str(path)).items()}
        check_size(sum(sizes.values()), 1)
        variables = matio.load_from_mat(str(path))
        leaves = dict(_leaves("", {k: v for k, v in variables.items() if not k.startswith("__")}))
    return _columns(path, leaves, table)


def read_numpy(path: Path, table: str | None) -> Columns:
    """Reads a .npy or .npz. Object arrays are refused: loading one would run code from the file."""
    with sheets.parsing("a NumPy file of plain numbers"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                sheets.check_bytes(sum(member.file_size for member in archive.infolist()))
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                variables = dict(archive)
        else:  # Mapping it checks the declared shape against the file, and reads nothing yet.
            variables = {"": np.lib.format.open_memmap(path, mode="r")}
        leaves = dict(_leaves("", variables))
    return _columns(path, leaves, table)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays and tables inside structures and cells, under dotted names."""
    fields = value.dtype.names if isinstance(value, np.ndarray | np.void) else None
    if isinstance(value, Mapping):
        if "values" in value and _texts(value.get("label")):  # One of Simulink's logged signals.
            yield f"{name.rpartition('.')[0]}.{_texts(value['label'])[0]}".lstrip("."), value["values"]
            return
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, item)
    elif fields and not value.dtype.hasobject:
        yield from _leaves(name, {field: value[field] for field in fields})
    elif fields or (isinstance(value, np.ndarray) and value.dtype == object and not _texts(value)):
        items = np.ravel(value, "F")
        for number, item in enumerate(items, 1):
            element = {field: item[field] for field in fields} if fields else item
            yield from _leaves(name if len(items) == 1 else f"{name}({number})", element)
    else:
        yield name, value


def _texts(value: Any) -> list[str]:
    """The strings of a character, string or cell array; none for anything else."""
    if isinstance(value, str):
        return [value.strip()] if value.strip() else []
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "UTO":
        return []
    if value.dtype.kind != "O":
        return [str(item).strip() for item in value.ravel()]
    cells = [_texts(item) or ([""] if np.size(item) == 0 else []) for item in value.ravel()]
    return [texts[0] for texts in cells] if all(len(texts) == 1 for texts in cells) else []


def _columns(path: Path, leaves: dict[str, Any], table: str | None) -> Columns:
    series = {name: value for name, value in leaves.items() if _is_series(value)}
    require(series, "it holds no vector, matrix or table of real numbers.")
    chosen = _choose(series, table)
    if unused := sorted(set(series) - set(chosen)) if table is None else None:
        _logger.warning("%s: these variables have another length and are unused: %s.", path, listed(unused))
    facts = {fold(_short(name)): value for name, value in leaves.items()}
    first = next(iter(chosen.values()))
    columns = _from_arrays(chosen, facts) if isinstance(first, np.ndarray) else _from_table(path, first)
    rates = [np.ravel(facts[name]) for name in _RATE_NAMES if isinstance(facts.get(name), np.ndarray)]
    stated = [float(rate[0]) for rate in rates if rate.size == 1 and rate.dtype.kind in "iuf"]
    require(all(0 < rate < np.inf for rate in stated), "the sample rate that it states is not positive.")
    return dataclasses.replace(columns, sample_rate=stated[0] if stated else None)


def _is_series(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "iufbcmM" and value.size > 1
    return hasattr(value, "columns") and value.size > 0


def _choose(series: dict[str, Any], table: str | None) -> dict[str, Any]:
    """The variables that make one recording: a table, or arrays of one length."""
    clocks = {
        name: value
        for name, value in series.items()
        if isinstance(value, np.ndarray) and is_time_name(_short(name)) and value.size == max(value.shape)
    }
    if table is not None:
        picked = {n: v for n, v in series.items() if n == table or n.startswith((f"{table}.", f"{table}("))}
        if not picked:
            raise unknown_name("variable", table, sorted(series))
        if all(isinstance(value, np.ndarray) for value in picked.values()) and not clocks.keys() & picked:
            picked |= {name: value for name, value in clocks.items() if "." not in name and len(name) > 1}
            picked |= {"t": clocks["t"]} if "t" in clocks else {}
        series, clocks = picked, {name: value for name, value in clocks.items() if name in picked}
    several = InputError(f"it holds several sets of numbers: {listed(sorted(series))}. Choose with --table.")
    if not all(isinstance(value, np.ndarray) for value in series.values()):
        if len(series) > 1:
            raise several
        return series
    length = max(max(value.shape) for value in (clocks or series).values())
    chosen = {name: value for name, value in series.items() if length in value.shape}
    # Arrays of settings are short. Another long one may be the signal that the user wants.
    if any(4 * max(value.shape) > length for name, value in series.items() if name not in chosen):
        raise several
    structures = {name.rpartition(".")[0] for name in chosen}
    if sum(name in chosen and fold(_short(name)) != "x" for name in clocks) > 1 or (len(structures) > 1 and not clocks):
        raise several
    return chosen


def _from_arrays(arrays: dict[str, np.ndarray], facts: Mapping[str, Any]) -> Columns:
    length = min(max(array.shape) for array in arrays.values())
    check_size(length, sum(array.size for array in arrays.values()) // length)
    signals = [name for name in arrays if arrays[name].size > length or not is_time_name(_short(name))]
    found: list[tuple[np.ndarray, str, str]] = []
    start = None
    for name, array in arrays.items():
        matrix = np.squeeze(array)
        require(array.dtype.kind != "c", f"{name or 'the array'} is complex. Save real samples.")
        require(
            matrix.ndim <= 2 and length in matrix.shape,
            f"{name or 'the array'} has the shape {array.shape}, and a recording is [time, channel]."
            " Save one record to a file, or pass the array to Dataset.from_arrays.",
        )
        if array.dtype.kind in "mM":
            seconds, start = _seconds(matrix.ravel())
            found.append((seconds, "time", "s"))
            continue
        rows = matrix.reshape(length, -1).T if matrix.shape[0] == length else matrix
        own_names, own_units = [f"{_short(name)}_{k + 1}" for k in range(len(rows))], [""] * len(rows)
        if len(rows) == 1:
            own_names = [_short(name)]
        elif signals == [name]:
            stated = [_texts(facts.get(key)) for key in _CHANNEL_NAMES]
            own_names = next((texts for texts in stated if len(texts) == len(rows)), [""] * len(rows))
        if signals == [name] and len(_texts(facts.get("units"))) == len(rows):
            own_units = _texts(facts["units"])
        found += zip(rows, own_names, own_units, strict=True)
    values, names, units = zip(*found, strict=True)
    return Columns(values, names, units, start=start)


def _from_table(path: Path, frame: Any) -> Columns:
    """A MATLAB table, or a timetable, whose times are its index."""
    columns = [(str(name), column.to_numpy()) for name, column in frame.items()]
    clocks = [values for values in (frame.index.to_numpy(), *dict(columns).values()) if _is_clock(values)]
    found = [(values, name, "") for name, values in columns if values.dtype.kind in "iufb"]
    require(found, "its table has no column of real numbers.")
    if text := [name for name, values in columns if values.dtype.kind not in "iufbmM"]:
        _logger.warning("%s: these columns hold text and are not channels: %s.", path, listed(text))
    start = None
    if clocks:
        seconds, start = _seconds(clocks[0])
        found.insert(0, (seconds, "time", "s"))
    values, names, units = zip(*found, strict=True)
    return Columns(values, names, units, start=start)


def _is_clock(values: np.ndarray) -> bool:
    return values.dtype.kind in "mM"


def _seconds(values: np.ndarray) -> tuple[np.ndarray, Any]:
    if values.dtype.kind == "M":
        return clock_seconds(values)
    return values.astype("timedelta64[ns]") / np.timedelta64(1, "s"), None


def _short(name: str) -> str:
    return name.rpartition(".")[2]
