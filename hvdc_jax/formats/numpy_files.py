"""The variables of a .npy or .npz file. Object arrays are refused: loading one would run code from the file."""

import math
import zipfile
from pathlib import Path

import numpy as np

from hvdc_jax.formats.isolation import parsing
from hvdc_jax.formats.limits import check_bytes
from hvdc_jax.formats.matlab import walk
from hvdc_jax.formats.variables import Variable


def read_numpy(path: Path) -> list[Variable]:
    """Its arrays, and the fields of structured ones."""
    with parsing("a NumPy file of plain numbers"):
        if not zipfile.is_zipfile(path):  # Mapping it checks the declared shape against the file, and reads nothing.
            mapped = np.lib.format.open_memmap(path, mode="r")
            return list(walk(() if mapped.dtype.names else ("",), mapped, {}))
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            check_bytes(sum(member.file_size for member in members))
            return list(walk((), {m.filename.removesuffix(".npy"): _unpack(archive, m) for m in members}, {}))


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
