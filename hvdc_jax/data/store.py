"""A data set's fields in one HDF5 file. docs/files.md describes the layout."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from hvdc_jax import runtime
from hvdc_jax.data import blocks
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike, check_format, staged

FORMAT_VERSION = 1


class _Output(io.FileIO):
    """Keeps a failed write from HDF5, which cannot close a file after one, and notes it in `error`."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        while rest and not self.error:
            rest = rest[self._attempt(super().write, rest) :]
        return size

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size)

    def _attempt(self, operation: Callable[[Any], int], argument: Any) -> int:
        try:
            return operation(argument)
        except OSError as error:
            self.error = self.error or error
            return 0


def write(path: PathLike, fields: dict[str, Any], overwrite: bool) -> None:
    """Writes the fields of a `Dataset`."""
    with staged(path, overwrite) as draft, _Output(draft, "w+") as output:
        try:
            with h5py.File(output, "w") as file:
                _write_fields(file, fields)
        finally:
            if output.error:
                raise OSError(output.error.errno, output.error.strerror, str(path)) from None


def read(path: PathLike) -> dict[str, Any]:
    """The arguments for `Dataset.from_arrays`."""
    require(Path(path).is_file(), f"{path}: no such file.")
    try:
        with h5py.File(path, "r") as file:
            version = np.asarray(file.attrs.get("format_version", 0)).item()
            check_format(path, "data set", file.attrs.get("format"), version, FORMAT_VERSION)
            _check_contents(path, file)
            columns = ("labels", "channels", "units", "groups")
            facts = {column.attrs["name"]: _read_fact(column) for column in file["meta"].values()}
            return {
                "signals": _read_signals(path, file["signals"]),
                **{name: _read_column(file[name]) for name in columns if name != "groups" or name in file},
                "meta": facts or None,
                "sample_rate": float(file.attrs["sample_rate"]),
                "healthy": json.loads(file.attrs["healthy"]),
                "scenario": str(file.attrs["scenario"]),
            }
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} is not a hvdc_jax data set, or is damaged: {error}") from None


def _write_fields(file: h5py.File, fields: dict[str, Any]) -> None:
    file.attrs.update(
        format="hvdc_jax data set",
        format_version=FORMAT_VERSION,
        sample_rate=fields["sample_rate"],
        healthy=json.dumps(fields["healthy"]),
        scenario=fields["scenario"],
    )
    signals = file.create_dataset("signals", fields["signals"].shape, np.float32)
    for span, block in blocks.each(fields["signals"]):
        signals[span] = block
    for name in ("labels", "channels", "units", "groups"):
        if fields[name] is not None:
            _write_column(file, name, np.asarray(fields[name]))
    meta = file.create_group("meta", track_order=True)
    for name, column in fields["meta"].items():
        key = name.replace("%", "%25").replace("/", "%2F").replace(".", "%2E") or "%"  # Not a path.
        _write_fact(meta, key, column).attrs["name"] = name


def _check_contents(path: PathLike, file: h5py.File) -> None:
    """HDF5 can point into any file on the reader's machine, and a small file can declare a vast array."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    for name, link in links.items():
        entry = file[name] if isinstance(link, h5py.HardLink) else None
        require(
            entry is not None and not (isinstance(entry, h5py.Dataset) and (entry.external or entry.is_virtual)),
            f"{path} is refused: its entry {name!r} is a link, or takes its values from another file.",
        )
        if isinstance(entry, h5py.Dataset) and name != "signals":
            runtime.require_memory(entry.nbytes, f"Loading {name!r} from {path}")


def _read_signals(path: PathLike, signals: h5py.Dataset) -> np.ndarray:
    if runtime.is_large(signals.nbytes):
        # `write` stores them as one run of bytes, and only such a run has an offset.
        if signals.dtype == np.float32 and (offset := signals.id.get_offset()) is not None:
            return blocks.mapped(path, offset, signals.shape)
        remedy = "It can be read in pieces only if its signals are float32, and neither chunked nor compressed."
        runtime.require_memory(
            signals.nbytes + 4 * signals.size * (signals.dtype != np.float32), f"Loading {path}", remedy
        )
    return signals[()]


def _write_column(group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    if values.dtype.kind in "iufb":
        return group.create_dataset(name, data=values)
    return group.create_dataset(name, data=[str(value) for value in values], dtype=h5py.string_dtype())


def _read_column(column: h5py.Dataset) -> np.ndarray:
    return column.asstr()[()] if h5py.check_string_dtype(column.dtype) else column[()]


def _write_fact(group: h5py.Group, key: str, column: pd.Series) -> h5py.Dataset:
    """Numbers and plain text are stored as they are; dates, and columns with holes or mixed types, as JSON."""
    values = column.to_numpy()
    if values.dtype.kind in "iufb" or all(isinstance(value, str) for value in values):
        return _write_column(group, key, values)
    cells = json.loads(column.to_json(orient="values", date_format="iso", date_unit="ns", double_precision=15))
    stored = _write_column(group, key, np.array([json.dumps(cell) for cell in cells]))
    stored.attrs["json"] = str(column.dtype)
    return stored


def _read_fact(column: h5py.Dataset) -> np.ndarray | pd.Series:
    values = _read_column(column)
    if "json" not in column.attrs:
        return values
    return pd.Series([json.loads(cell) for cell in values], dtype=object).astype(column.attrs["json"])
