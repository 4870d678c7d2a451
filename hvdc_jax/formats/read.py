"""Opening a recording in any format, and finding the recordings in a folder."""

import collections
import dataclasses
import glob
import logging
import numbers
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hvdc_jax.data.names import storable
from hvdc_jax.data.recording import Recording, check_time
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats import arrays, columns, comtrade, pscad
from hvdc_jax.formats.text import sheets, tabular

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".asc", ".prn", ".dat", ".out")
_SUFFIXES = (".cfg", ".cff", ".inf", ".mat", ".npy", ".npz", *sheets.WORKBOOK_SUFFIXES, *_TEXT_SUFFIXES)
_REFUSED = {
    ".psout": "PSCAD's .psout has no open reader. Have PSCAD save the channels as .out files, or export CSV.",
    ".zip": "it is an archive. Unzip it first.",
    ".h5": "HDF5 files are read as data sets, not as recordings. Export the recording as CSV or MAT.",
    ".pkl": "loading a pickle would run code from the file. Save the recording as CSV or .npz.",
}
_LITTER = re.compile(
    r"[.~].*|__macosx|thumbs\.db|desktop\.ini|\$recycle\.bin|(readme|licen[cs]e)(\.txt|\.md)?|source\.txt",
    re.I,
)
_logger = logging.getLogger("hvdc_jax")


def read_recording(
    path: PathLike, sample_rate: float | None = None, encoding: str | None = None, table: str | None = None
) -> Recording:
    """Reads COMTRADE, PSCAD, delimited text, a workbook, a MAT file or a NumPy file.

    Args:
        path: The file. Either file of a COMTRADE pair, or any file of a PSCAD run, opens all of it.
        sample_rate: In Hz, for a file without time. A file's own time comes first.
        encoding: Of names and units. By default it is guessed.
        table: The sheet of a workbook, or the variable of a MAT or .npz file, where there are several.
    """
    path = Path(path)
    require(
        sample_rate is None or (isinstance(sample_rate, numbers.Real) and 0 < float(sample_rate) < np.inf),
        f"sample_rate must be a positive number of Hz, not {sample_rate!r}.",
    )
    with sheets.reading(path), np.errstate(all="ignore"):  # What overflows is reported where it is used.
        recording = _read(path, sample_rate, encoding, table)
        check_time(recording.time)
        own_rate = (len(recording.time) - 1) / (recording.time[-1] - recording.time[0])
    if sample_rate and abs(own_rate / sample_rate - 1) > 0.01:
        _logger.warning("%s: its own time is used (%g Hz), not the sample rate given.", path, own_rate)
    return dataclasses.replace(recording, units=tuple(map(storable, recording.units)), source=str(path))


def find_recordings(folder: PathLike) -> list[Path]:
    """One path for each recording in and below a folder, sorted. Warns of other files that it passes over."""
    require(Path(folder).is_dir(), f"{folder}: no such folder.")
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        # A link may lead back to a folder above it.
        if (place := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(place)
        folders[:] = sorted(filter(_is_wanted, folders))
        found += _recordings_among([Path(parent, name) for name in names if _is_wanted(name)])
    return sorted(found)


def expand(arguments: Iterable[str]) -> list[str]:
    """The recordings that command-line arguments name: files, folders, or patterns that the shell left alone.

    Of the files that make up one recording only the first is kept, so that `records/*` gives each once.
    """
    files: list[str] = []
    for argument in arguments:
        matches = [] if Path(argument).exists() else sorted(glob.glob(argument))  # noqa: PTH207
        for path in matches or [argument]:
            found = find_recordings(path) if Path(path).is_dir() else [path]
            require(found, f"{path} holds no recording.")
            files += map(str, found)
    by_folder = collections.defaultdict(set)
    for file in files:
        by_folder[Path(file).parent].add(Path(file).name.lower())
    return [file for file in dict.fromkeys(files) if not _is_companion(Path(file), by_folder[Path(file).parent])]


def _is_wanted(name: str) -> bool:
    """False for the files and folders that systems and editors leave behind, and for read-me files."""
    return not _LITTER.fullmatch(name)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: it cannot be listed: {error.strerror}.")


def _is_companion(path: Path, names: set[str]) -> bool:
    """Whether a file is part of a recording that another of these lower-case names opens."""
    stem, suffix = path.stem.lower(), path.suffix.lower()
    part = pscad.PART_NAME.fullmatch(path.name.lower())
    return bool(
        (suffix in (".dat", ".hdr", ".inf") and names & {f"{stem}.cfg", f"{stem}.cff"})
        or (suffix in (".infx", ".psout") and f"{stem}.inf" in names)
        or (part and f"{part[1]}.inf" in names)
    )


def _recordings_among(files: list[Path]) -> list[Path]:
    names = {path.name.lower() for path in files}
    has_run = any(pscad.PART_NAME.fullmatch(name) for name in names)
    found = []
    for path in files:
        if _is_companion(path, names):
            continue
        suffix = path.suffix.lower()
        is_log = suffix == ".out" and has_run and not pscad.PART_NAME.fullmatch(path.name.lower())
        if suffix in (*_SUFFIXES, ".psout") and not is_log:
            found.append(path)
        else:
            _logger.warning("%s: passed over, as it is not a kind of recording.", path)
    return found


def _read(path: Path, sample_rate: float | None, encoding: str | None, table: str | None) -> Recording:
    suffix = path.suffix.lower()
    if suffix in _REFUSED:
        raise InputError(_REFUSED[suffix])
    if suffix == ".cff":
        return comtrade.read_combined(path, encoding, sample_rate)
    if suffix in (".cfg", ".dat", ".hdr", ".inf") and (cfg := _beside(path, path.stem, ".cfg")):
        dat = _beside(path, path.stem, ".dat")
        if dat is None:
            name = path.stem + (".DAT" if cfg.suffix.isupper() else ".dat")
            raise InputError(f"its data file {name} is missing. Copy it into the same folder.")
        return comtrade.read_pair(cfg, dat, encoding, sample_rate)
    part = pscad.PART_NAME.fullmatch(path.name)
    if part or suffix in (".inf", ".infx"):
        stem = part[1] if part else path.stem
        inf = _beside(path, stem, ".inf")
        if inf is None:
            raise InputError(f"{stem}.inf, which names its channels, is missing. Copy it into the same folder.")
        return pscad.read_run(inf, encoding)
    if suffix == ".mat":
        found = arrays.read_matlab(path, table)
    elif suffix in (".npy", ".npz"):
        found = arrays.read_numpy(path, table)
    elif suffix == ".dat":
        found = _read_lone_dat(path, encoding)
    else:
        found = tabular.read_columns(path, encoding, table)
    return columns.to_recording(found, sample_rate)


def _read_lone_dat(path: Path, encoding: str | None) -> columns.Columns:
    """Many programs name their text .dat. COMTRADE's raw counts must not pass for that."""
    remedy = f"If it is COMTRADE, copy {path.stem}.cfg into the same folder."
    try:
        found = tabular.read_columns(path, encoding)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    numbered = not any(found.names) and len(found.values) > 2 and (np.diff(found.values[0]) == 1).all()
    require(not numbered, f"it holds numbered samples without names or scales. {remedy} If not, name it .csv.")
    return found


def _beside(path: Path, stem: str, suffix: str) -> Path | None:
    """A file in the same folder, in any letter case."""
    for name in (stem + suffix, stem + suffix.upper()):
        if path.with_name(name).is_file():
            return path.with_name(name)
    wanted = (stem + suffix).lower()
    return next((other for other in path.parent.iterdir() if other.name.lower() == wanted), None)
