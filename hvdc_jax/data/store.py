"""A data set's fields in one HDF5 file. docs/files.md describes the layout."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike, check_format, staged

FORMAT_VERSION = 1


def write(path: PathLike, fields: dict[str, Any], overwrite: bool) -> None:
    """Writes the fields of a `Dataset`."""
    with staged(path, overwrite) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(
            format="hvdc_jax data set",
            format_version=FORMAT_VERSION,
            sample_rate=fields["sample_rate"],
            healthy=json.dumps(fields["healthy"]),
            scenario=fields["scenario"],
        )
        file["signals"] = fields["signals"]
        for name in ("labels", "channels", "units", "groups"):
            if fields[name] is not None:
                _write_column(file, name, np.asarray(fields[name]))
        meta = file.create_group("meta", track_order=True)
        for name, column in fields["meta"].items():
            key = name.replace("%", "%25").replace("/", "%2F").replace(".", "%2E") or "%"  # Not a path.
            _write_fact(meta, key, column).attrs["name"] = name


def read(path: PathLike) -> dict[str, Any]:
    """The arguments for `Dataset.from_arrays`."""
    require(Path(path).is_file(), f"{path}: no such file.")
    try:
        with h5py.File(path, "r") as file:
            version = np.asarray(file.attrs.get("format_version", 0)).item()
            check_format(path, "data set", file.attrs.get("format"), version, FORMAT_VERSION)
            columns = ("labels", "channels", "units", "groups")
            facts = {column.attrs["name"]: _read_fact(column) for column in file["meta"].values()}
            return {
                "signals": file["signals"][()],
                **{name: _read_column(file[name]) for name in columns if name != "groups" or name in file},
                "meta": facts or None,
                "sample_rate": float(file.attrs["sample_rate"]),
                "healthy": json.loads(file.attrs["healthy"]),
                "scenario": file.attrs["scenario"],
            }
    except InputError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a hvdc_jax data set, or is damaged: {error}") from None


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
