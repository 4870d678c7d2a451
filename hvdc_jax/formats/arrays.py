"""Recordings in MATLAB and NumPy files: named arrays, structures and tables."""

import dataclasses
import logging
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hvdc_jax.data.names import fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, listed, require, unknown_name
from hvdc_jax.formats.assembling import to_recording
from hvdc_jax.formats.columns import Columns
from hvdc_jax.formats.headings import is_time_name
from hvdc_jax.formats.isolation import parse_apart, parsing
from hvdc_jax.formats.limits import check_bytes, check_size
from hvdc_jax.formats.matlab import load_variables
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.text.tabular import clock_seconds
from hvdc_jax.formats.variables import flatten

_RATE_NAMES = ("fs", "samplerate", "samplingrate", "samplingfrequency")
_CHANNEL_NAMES = ("channels", "channelnames", "names", "columns")
_logger = logging.getLogger("hvdc_jax")


def read_matlab(path: Path, options: ReadOptions) -> Recording:
    """Reads a MAT file of any version. `table` names the variable to take."""
    return to_recording(_columns(path, parse_apart(load_variables, path, "a MAT file"), options.table), options)


def read_numpy(path: Path, options: ReadOptions) -> Recording:
    """Reads a .npy or .npz. Object arrays are refused: loading one would run code from the file."""
    with parsing("a NumPy file of plain numbers"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
                check_bytes(sum(member.file_size for member in members))
                variables = {member.filename.removesuffix(".npy"): _unpack(archive, member) for member in members}
        else:  # Mapping it checks the declared shape against the file, and reads nothing yet.
            variables = {"": np.lib.format.open_memmap(path, mode="r")}
        leaves = flatten(variables)
    return to_recording(_columns(path, leaves, options.table), options)


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """NumPy allocates whatever a header declares, so that is checked first."""
    npy = np.lib.format
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
            raise ValueError(f"{member.filename} is too short for the shape {shape}")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _columns(path: Path, leaves: dict[str, Any], table: str | None) -> Columns:
    series = {name: value for name, value in leaves.items() if _is_series(value)}
    require(series, "it holds no vector, matrix or table of real numbers.")
    chosen = _choose(series, table)
    if unused := sorted(set(series) - set(chosen)) if table is None else None:
        _logger.warning("%s: these variables have another length and are unused: %s.", path, listed(unused))
    facts = {fold(_short(name)): value for name, value in leaves.items()}
    first = next(iter(chosen.values()))
    texts = {name: value for name, value in facts.items() if isinstance(value, list)}
    columns = _from_arrays(chosen, texts) if isinstance(first, np.ndarray) else _from_table(path, first)
    rates = [np.ravel(facts[name]) for name in _RATE_NAMES if isinstance(facts.get(name), np.ndarray)]
    stated = [float(rate[0]) for rate in rates if rate.size == 1 and rate.dtype.kind in "iuf"]
    require(all(0 < rate < np.inf for rate in stated), "the sample rate that it states is not positive.")
    return dataclasses.replace(columns, sample_rate=stated[0] if stated else None)


def _is_series(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size > 1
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


def _from_arrays(arrays: dict[str, np.ndarray], texts: Mapping[str, list[str]]) -> Columns:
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
        if _is_clock(array):
            seconds, start = _seconds(matrix.ravel())
            found.append((seconds, "time", "s"))
            continue
        rows = matrix.reshape(length, -1).T if matrix.shape[0] == length else matrix
        own_names, own_units = [f"{_short(name)}_{k + 1}" for k in range(len(rows))], [""] * len(rows)
        if len(rows) == 1:
            own_names = [_short(name)]
        elif signals == [name]:
            stated = [texts.get(key, []) for key in _CHANNEL_NAMES]
            own_names = next((names for names in stated if len(names) == len(rows)), [""] * len(rows))
        if signals == [name] and len(texts.get("units", [])) == len(rows):
            own_units = texts["units"]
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
