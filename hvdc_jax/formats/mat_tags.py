"""A check of a version 5 MAT file's structure. Its parser crashes Python where it finds no numbers."""

import struct
from pathlib import Path
from typing import BinaryIO

from hvdc_jax.errors import require

_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_SPARSE_CLASS, _PLAIN_CLASSES, _COMPLEX_FLAG = 5, range(4, 16), 0x800


def check_tags(path: Path) -> None:
    """Walks the uncompressed elements. Compressed ones have a checksum, and other versions another parser."""
    with path.open("rb") as file:
        if order := {b"\0\1IM": "<", b"\1\0MI": ">"}.get(file.read(128)[124:]):
            _element_types(file, order, path.stat().st_size)


def _element_types(file: BinaryIO, order: str, end: int) -> list[int]:
    types = []
    while (start := file.tell()) + 8 <= end:
        kind, length = struct.unpack(f"{order}II", file.read(8))
        if kind >> 16:  # Up to four bytes of data lie in the tag itself.
            kind, length = kind & 0xFFFF, 0
        stop = start + 8 + length
        is_sound = kind in (*_PLAIN_TYPES, _MATRIX, _COMPRESSED) and stop <= end
        if is_sound and kind == _MATRIX and length:
            is_sound = _is_sound_matrix(file, order, stop)
        require(is_sound, f"it is damaged or cut off after byte {start}. Save it again.")
        file.seek(stop if kind == _COMPRESSED else stop + -length % 8)
        types.append(kind)
    return types


def _is_sound_matrix(file: BinaryIO, order: str, end: int) -> bool:
    """Whether it has the parts that its flags promise, after the flags, the shape and the name."""
    (flags,) = struct.unpack(f"{order}8xI", file.read(12))
    file.seek(-12, 1)
    types = _element_types(file, order, end)
    parts = 4 + bool(flags & _COMPLEX_FLAG) + 2 * (flags & 0xFF == _SPARSE_CLASS)
    return flags & 0xFF not in _PLAIN_CLASSES or (len(types) >= parts and set(types) <= _PLAIN_TYPES)
