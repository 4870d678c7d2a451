"""Which files are recordings, and which of them make up one."""

import collections
import contextlib
import glob
import gzip
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.isolation import parsing
from hvdc_jax.formats.limits import check_bytes
from hvdc_jax.formats.text.sheets import WORKBOOK_SUFFIXES

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".asc", ".prn", ".dat", ".out", ".lvm")
_PSCAD_PART = re.compile(r"(.+)_(\d{2,})\.out", re.IGNORECASE)
NOT_READ = {
    suffix: remedy
    for suffixes, remedy in {
        ".psout": "PSCAD's .psout is not read. Convert it to .out files with PSCAD's PSOUT Reader Utility, or on"
        " Windows open it with the mhi-psout package and export CSV.",
        ".pl4": "ATP's .pl4 is not read. Open it in PlotXY or ATP Analyzer, and save it as COMTRADE.",
        ".raw": "a SPICE .raw file is not read. Export the waveforms as text: File > Export data as text in LTspice,"
        " wrdata in ngspice.",
        ".outx": "PSS/E's channel file is not read. Convert it to CSV with PSS/E's dyntools.",
        ".mldatx": "Simulink's .mldatx is not read. Export the run to a MAT file from the Simulation Data Inspector.",
        ".wfm .isf .trc .wdf": "an oscilloscope's binary waveform is not read. Save it as CSV on the instrument, or"
        " with its maker's software.",
        ".dxd .d7d": "Dewesoft's data file is not read. Export it as MAT, MDF or CSV from DewesoftX.",
        ".pqd .pqdif": "PQDIF is not read. Export the waveform as COMTRADE or CSV from the meter's software.",
        ".parquet .feather": "it is not read. Convert it to CSV, as with pandas' to_csv.",
        ".zip .7z .rar .tar .tgz .bz2 .xz .zst": "it is an archive. Unzip it first; only gzip is read as it is.",
        ".h5 .hdf5": "HDF5 files are read as data sets, not as recordings. Export the recording as CSV or MAT.",
        ".pkl": "loading a pickle would run code from the file. Save the recording as CSV or .npz.",
    }.items()
    for suffix in suffixes.split()
}
_SUFFIXES = (
    ".cfg",
    ".cff",
    ".inf",
    ".mat",
    ".npy",
    ".npz",
    ".tdms",
    ".mf4",
    ".mdf",
    *WORKBOOK_SUFFIXES,
    *_TEXT_SUFFIXES,
)
_SHARING_SUFFIXES = (".cfg", ".dat", ".inf", ".out")  # Of files that make up a recording together.
_SIMULATOR_SUFFIXES = (".psout", ".pl4")  # Surely recordings, so an import must not go on without them.
_LITTER = re.compile(
    r"[.~].*|__macosx|thumbs\.db|desktop\.ini|\$recycle\.bin|(readme|licen[cs]e)(\.txt|\.md)?|source\.txt",
    re.I,
)
_logger = logging.getLogger("hvdc_jax")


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
    for file in map(Path, files):
        by_folder[file.parent].add(_plain(file).name.lower())
    return [file for file in dict.fromkeys(files) if not _is_companion(Path(file), by_folder[Path(file).parent])]


def beside(path: Path, stem: str, suffix: str) -> Path | None:
    """A file in the same folder, in any letter case."""
    for name in (stem + suffix, stem + suffix.upper()):
        if path.with_name(name).is_file():
            return path.with_name(name)
    wanted = (stem + suffix).lower()
    return next((other for other in path.parent.iterdir() if other.name.lower() == wanted), None)


def data_file(cfg: Path) -> Path:
    """The .dat of a COMTRADE .cfg."""
    dat = beside(cfg, cfg.stem, ".dat")
    if dat is None:
        name = cfg.stem + (".DAT" if cfg.suffix.isupper() else ".dat")
        raise InputError(f"its data file {name} is missing. Copy it into the same folder.")
    return dat


def is_delimited_text(path: Path) -> bool:
    """Whether its name leaves nothing else that it could be."""
    suffix, others = path.suffix.lower(), (*_SUFFIXES, *NOT_READ, ".gz", ".hdr")
    return (suffix in _TEXT_SUFFIXES or suffix not in others) and not is_of_pscad_run(path)


def is_of_pscad_run(path: Path) -> bool:
    """Whether it is named like NAME.inf, NAME.infx or NAME_01.out."""
    return path.suffix.lower() in (".inf", ".infx") or bool(_PSCAD_PART.fullmatch(path.name))


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The path itself or, if a file of its recording is gzipped, its like in a temporary folder with all of them."""
    name, stem, members = _plain(path), recording_stem(path.name), [path]
    if name.suffix.lower() in _SHARING_SUFFIXES and (
        path != name or any(path.with_name(stem + end).exists() for end in (".dat.gz", ".DAT.gz", "_01.out.gz"))
    ):
        others = (other for other in path.parent.iterdir() if recording_stem(other.name).lower() == stem.lower())
        members = [*(other for other in others if _plain(other).suffix.lower() in _SHARING_SUFFIXES), path]
    if all(member == _plain(member) for member in members):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        for target, member in {Path(folder, _plain(member).name): member for member in members}.items():
            (shutil.copyfile if member == _plain(member) else _gunzip)(member, target)
        require(Path(folder, name.name).stat().st_size, "the file is empty. Export it again.")
        yield Path(folder, name.name)


def _gunzip(source: Path, target: Path) -> None:
    """Only unpacking shows the size, so a first pass counts, and nothing past the limit reaches the disk."""
    with parsing("a gzip file"), gzip.open(source) as packed:
        while packed.read(2**20):
            check_bytes(packed.tell())
    with gzip.open(source) as packed, target.open("wb") as file:
        shutil.copyfileobj(packed, file)


def _plain(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def recording_stem(name: str) -> str:
    """What the names of all files of one recording begin with."""
    plain = _plain(Path(name))
    return part[1] if (part := _PSCAD_PART.fullmatch(plain.name)) else plain.stem


def _is_wanted(name: str) -> bool:
    """False for the files and folders that systems and editors leave behind, and for read-me files."""
    return not _LITTER.fullmatch(name)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: it cannot be listed: {error.strerror}.")


def _is_companion(path: Path, names: set[str]) -> bool:
    """Whether a file is part of a recording that another of these lower-case names opens."""
    stem, suffix = recording_stem(path.name).lower(), _plain(path).suffix.lower()
    return bool(
        (suffix in (".dat", ".hdr", ".inf") and names & {f"{stem}.cfg", f"{stem}.cff"})
        or ((suffix in (".infx", ".psout") or _PSCAD_PART.fullmatch(_plain(path).name)) and f"{stem}.inf" in names)
        or (suffix == ".tdms_index" and f"{stem}.tdms" in names)
    )


def _recordings_among(files: list[Path]) -> list[Path]:
    names = {_plain(path).name.lower() for path in files}
    has_run = any(map(_PSCAD_PART.fullmatch, names))
    stems = {Path(name).stem for name in names if Path(name).suffix in _SUFFIXES}
    found = []
    for path in files:
        if _is_companion(path, names):
            continue
        suffix = _plain(path).suffix.lower()
        is_log = suffix == ".out" and has_run and not is_of_pscad_run(_plain(path))
        is_unconverted = suffix in _SIMULATOR_SUFFIXES and _plain(path).stem.lower() not in stems
        if (suffix in _SUFFIXES and not is_log) or is_unconverted:
            found.append(path)
        else:
            _logger.warning("%s: passed over: %s", path, NOT_READ.get(suffix, "it is not a kind of recording."))
    return found
