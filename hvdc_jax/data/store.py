"""A data set's fields in one HDF5 file. docs/files.md describes the layout."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
import pandas as pd

from hvdc_jax import files, integrity, runtime
from hvdc_jax.data import blocks
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike

Fields = dict[str, Any]  # Those of a `Dataset`, by name.

_KIND = "data set"
# HDF5 leaves the file's first bytes, its user block, to us. They hold the checksum of the rest, so that it is checked
# before HDF5, which can crash or hang on a damaged file, reads any.
_HEADER_BYTES = 512
_HEADER_START = b"hvdc_jax data set\nSHA-256 from byte 512 on: "

_Argument = TypeVar("_Argument")


class _Output(io.FileIO):
    """Keeps a failed write from HDF5, which cannot close a file after one, and notes it in `error`."""

    error: OSError | None = None

    def write(self, content: bytes | memoryview) -> int:  # type: ignore[override]
        rest = memoryview(content).cast("B")
        size = len(rest)
        while rest and not self.error:
            rest = rest[self._attempt(super().write, rest) :]
        return size

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size)

    def _attempt(self, operation: Callable[[_Argument], int], argument: _Argument) -> int:
        try:
            return operation(argument)
        except OSError as error:
            self.error = self.error or error
            return 0


def check_target(path: PathLike, overwrite: bool) -> None:
    """Refuses a path that cannot be written, and to replace anything but a data set."""
    files.check_output(path, overwrite, _KIND, _is_data_set)


def write(path: PathLike, fields: Fields, overwrite: bool) -> None:
    """Writes the fields of a `Dataset`."""
    check_target(path, overwrite)
    with files.staged(path) as draft, _Output(draft, "w+") as output:
        try:
            with h5py.File(output, "w", userblock_size=_HEADER_BYTES) as file:
                _write_fields(file, fields)
            output.seek(0)
            output.write(_header_for(draft))
        finally:
            if output.error:
                raise OSError(output.error.errno, output.error.strerror, str(path)) from None


def read(path: PathLike) -> tuple[Fields, int]:
    """The fields that `write` was given, and the file's format version."""
    place = files.as_path(path, "A stored data set")
    require(not place.is_dir(), f"{path} is a folder, and a data set is one file. `import` makes one of recordings.")
    require(place.is_file(), f"{path}: no such file.")
    damaged = f"{path} is damaged, or another program has changed it"
    remedy = "Copy it again, or make it anew."
    try:
        header = _header_of(place)
        has_checksum = header.startswith(_HEADER_START)
        require(not has_checksum or header == _header_for(place), f"{damaged}: its checksum does not match. {remedy}")
        with h5py.File(path, "r") as file:
            version = np.asarray(file.attrs.get("format_version", 0)).item()
            integrity.check_format(path, _KIND, file.attrs.get("format"), version)
            require(has_checksum or version == 1, f"{damaged}: it lacks its checksum. {remedy}")
            _check_contents(path, file)
            return _read_fields(path, file), version
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} is not a hvdc_jax data set, or is damaged: {error}") from None


def plain_values(column: pd.Series) -> list[object]:
    """A column of `meta` as the values that the file keeps of it."""
    if _is_plain(column):
        return column.to_numpy().tolist()
    as_json = column.to_json(
        orient="values", date_format="iso", date_unit="ns", double_precision=15, default_handler=str
    )
    return json.loads(as_json)


def _header_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _header_for(path: Path) -> bytes:
    """The header that fits the rest of a file."""
    return (_HEADER_START + f"{integrity.file_checksum(path, _HEADER_BYTES)}\n".encode()).ljust(_HEADER_BYTES, b"\0")


def _is_data_set(path: Path) -> bool:
    if _header_of(path).startswith(_HEADER_START):
        return True
    try:
        with h5py.File(path, "r") as file:
            return str(file.attrs.get("format")) == f"hvdc_jax {_KIND}"
    except OSError:
        return False


def _read_fields(path: PathLike, file: h5py.File) -> Fields:
    columns = ("labels", "channels", "units", "groups")
    facts = {column.attrs["name"]: _read_fact(column) for column in file["meta"].values()}
    return {
        "signals": _read_signals(path, file["signals"]),
        **{name: _read_column(file[name]) for name in columns if name != "groups" or name in file},
        "meta": facts or None,
        "sample_rate": float(file.attrs["sample_rate"]),
        "healthy": json.loads(file.attrs["healthy"]),
        "scenario": str(file.attrs["scenario"]),
        "label_unit": str(file.attrs["label_unit"]) if "label_unit" in file.attrs else None,
    }


def _write_fields(file: h5py.File, fields: Fields) -> None:
    file.attrs.update(
        format=f"hvdc_jax {_KIND}",
        format_version=integrity.FORMAT_VERSION,
        sample_rate=fields["sample_rate"],
        healthy=json.dumps(fields["healthy"]),
        scenario=fields["scenario"],
    )
    if fields["label_unit"] is not None:
        file.attrs["label_unit"] = fields["label_unit"]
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
    links: dict[str, h5py.HardLink | h5py.SoftLink | h5py.ExternalLink] = {}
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
    if _is_plain(column):
        return _write_column(group, key, column.to_numpy())
    stored = _write_column(group, key, np.array([json.dumps(cell) for cell in plain_values(column)]))
    stored.attrs["json"] = str(column.dtype)
    return stored


def _is_plain(column: pd.Series) -> bool:
    values = column.to_numpy()
    return values.dtype.kind in "iufb" or all(isinstance(value, str) for value in values)


def _read_fact(column: h5py.Dataset) -> np.ndarray | pd.Series:
    values = _read_column(column)
    if "json" not in column.attrs:
        return values
    return pd.Series([json.loads(cell) for cell in values], dtype=object).astype(column.attrs["json"])
