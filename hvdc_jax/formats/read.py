"""Opening a recording in any format."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hvdc_jax.data.names import storable
from hvdc_jax.data.recording import Recording, check_time
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike, as_path
from hvdc_jax.formats import arrays, comtrade, folders, instruments, matlab, notes, numpy_files, pscad
from hvdc_jax.formats.assembling import to_recording
from hvdc_jax.formats.columns import Columns
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.text import sheets, tabular

Recordings = Iterable[Recording | PathLike] | Recording | PathLike

_VARIABLE_READERS = {
    ".mat": matlab.read_matlab,
    ".npy": numpy_files.read_numpy,
    ".npz": numpy_files.read_numpy,
    ".tdms": instruments.read_tdms,
    ".mf4": instruments.read_mdf,
    ".mdf": instruments.read_mdf,
}


def read_recording(
    path: PathLike,
    sample_rate: float | None = None,
    encoding: str | None = None,
    table: str | None = None,
    time: str | None = None,
) -> Recording:
    """Reads COMTRADE, PSCAD, delimited text, a workbook, or a MAT, NumPy, TDMS or MDF file. Any may be gzipped.

    Args:
        path: The file. Either file of a COMTRADE pair, or any file of a PSCAD run, opens all of it.
        sample_rate: In Hz, for a file without time, or with too few digits in it. A file's own time comes first.
        encoding: Of names and units. By default it is guessed.
        table: The sheet, variable or group, or the number of the run, where there are several.
        time: The name or number of the time column, with a unit if it has none, as in "stamp (us)"; or "none".
    """
    path, options = as_path(path, "The recording"), ReadOptions(sample_rate, encoding, table, time)
    with notes.naming(path):
        return read_file(path, options)


def sources_of(recordings: Recordings) -> list[Recording | str]:
    """Each recording that is in memory, with a name, and each file that the paths and folders hold."""
    items = list(recordings) if isinstance(recordings, Iterable) and not isinstance(recordings, str) else [recordings]
    for item in items:
        require(
            isinstance(item, Recording | str | os.PathLike),
            f"The recordings must be files, folders or Recordings, not {type(item).__name__}.",
        )
    require(items, "There are no recordings. Give at least one.")
    files = folders.expand(os.fspath(item) for item in items if not isinstance(item, Recording))
    in_memory = [item for item in items if isinstance(item, Recording)]
    named = [dataclasses.replace(one, source=one.source or f"Recording {k}") for k, one in enumerate(in_memory, 1)]
    return [*named, *files]


def read_file(path: Path, options: ReadOptions) -> Recording:
    """`read_recording`, for a caller that names the file in notes and errors."""
    # What overflows is reported where it is used.
    with sheets.reading(path), folders.unpacked(path) as plain, np.errstate(all="ignore"):
        recording = _read(plain, options)
        check_time(recording.time)
        own_rate = (len(recording.time) - 1) / (recording.time[-1] - recording.time[0])
    if options.sample_rate and abs(own_rate / options.sample_rate - 1) > 0.01:
        notes.note("its own time is used (%g Hz), not the sample rate given.", own_rate)
    return dataclasses.replace(recording, units=tuple(map(storable, recording.units)), source=str(path))


def _read(path: Path, options: ReadOptions) -> Recording:
    suffix = path.suffix.lower()
    if suffix in folders.NOT_READ:
        raise InputError(folders.NOT_READ[suffix])
    if suffix == ".cff":
        return comtrade.read_combined(path, options.encoding, options.sample_rate)
    if suffix in (".cfg", ".dat", ".hdr", ".inf") and (cfg := folders.beside(path, path.stem, ".cfg")):
        return comtrade.read_pair(cfg, folders.data_file(cfg), options.encoding, options.sample_rate)
    if folders.is_of_pscad_run(path):
        stem = folders.recording_stem(path.name)
        inf = folders.beside(path, stem, ".inf")
        if inf is None:
            raise InputError(f"{stem}.inf, which names its channels, is missing. Copy it into the same folder.")
        return pscad.read_run(inf, options.encoding)
    if suffix in _VARIABLE_READERS:
        return arrays.from_variables(_VARIABLE_READERS[suffix](path), options)
    return to_recording((_read_lone_dat if suffix == ".dat" else tabular.read_columns)(path, options), options)


def _read_lone_dat(path: Path, options: ReadOptions) -> Columns:
    """Many programs name their text .dat. COMTRADE's raw counts must not pass for that."""
    remedy = f"If it is COMTRADE, copy {path.stem}.cfg into the same folder."
    try:
        found = tabular.read_columns(path, options)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    numbered = not any(found.names) and len(found.values) > 2 and (np.diff(found.values[0]) == 1).all()
    require(not numbered, f"it holds numbered samples without names or scales. {remedy} If not, name it .csv.")
    return found
