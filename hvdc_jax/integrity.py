"""The format version and the checksums of what is stored."""

import contextlib
import errno
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hvdc_jax.errors import InputError
from hvdc_jax.files import PathLike

FORMAT_VERSION = 2  # Of data sets, models and sweep folders. Version 1 has no checksums.
Description = dict[str, Any]  # A JSON object.
_OPENING_BYTES = 100
_SIGNS_OF_DAMAGE = (
    None,
    errno.ENOENT,
    errno.EINVAL,
)  # A parser's own OSError, a lost file, and a seek that went astray.


class FormatError(InputError):
    """A stored object of another kind, or one from a later release."""


def checksum(content: bytes) -> str:
    """SHA-256, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def file_checksum(path: Path, start: int = 0) -> str:
    """The `checksum` of a file of any size, from byte `start` on."""
    with path.open("rb") as file:
        file.seek(start)
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_format(path: PathLike, kind: str, found_kind: object, version: object) -> None:
    """Refuses a stored object of another kind, or one from a later release."""
    if found_kind != f"hvdc_jax {kind}" or not isinstance(version, int):
        raise FormatError(f"{path} is not a hvdc_jax {kind}.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise FormatError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade hvdc_jax."
        )


def description_bytes(kind: str, values: Mapping[str, object]) -> bytes:
    """The JSON file that describes a model or a sweep: its format, these values, and a checksum of them all."""
    header = {"format": f"hvdc_jax {kind}", "format_version": FORMAT_VERSION}
    plain = json.loads(json.dumps(header | dict(values) | header))
    return json.dumps(plain | {"checksum": _values_checksum(plain)}, indent=1, ensure_ascii=False).encode()


def parse_description(path: PathLike, kind: str, content: bytes) -> Description:
    """The values that `description_bytes` stored at `path`, with their format. Damage raises a plain ValueError."""
    values = json.loads(content.decode("utf-8-sig"))
    values = values if isinstance(values, dict) else {}
    found_kind, version, stored = values.get("format"), values.get("format_version"), values.pop("checksum", None)
    is_ours = found_kind == f"hvdc_jax {kind}"
    has_checksum = (is_ours and version == FORMAT_VERSION) or (stored is not None and (is_ours or version is not None))
    if has_checksum and stored != _values_checksum(values):
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise FormatError(
                f"{path} is damaged, or has format version {version}. Upgrade hvdc_jax, or copy it again."
            )
        raise ValueError("its description does not match its checksum")
    check_format(path, kind, found_kind, version)
    return values


def describes(file: Path, kind: str) -> bool:
    """Whether a file opens as our descriptions of this kind do, even if the rest is damaged."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(re.match(rb'\{\s*"format":\s*"hvdc_jax %b"' % kind.encode(), stream.read(_OPENING_BYTES)))


@contextlib.contextmanager
def as_damage(path: PathLike, remedy: str) -> Iterator[None]:
    """Around the reading of what is stored: whatever goes wrong is told as damage, unless the system refuses."""
    try:
        yield
    except FormatError:
        raise
    except Exception as error:  # A damaged file can make a parser raise nearly anything.
        if isinstance(error, OSError) and error.errno not in _SIGNS_OF_DAMAGE:
            raise InputError(f"{path} cannot be read: {error}") from None
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_words(error)
        raise InputError(f"{path} is damaged: {cause}. {remedy}") from None


def first_words(error: Exception) -> str:
    """An error's message without the lists of source lines that TensorStore ends its own with."""
    return (
        re.split(r"\n| in OCDBT database| \[\w+[ =]\w*=?'| \(https:", str(error))[0][:240].rstrip(".")
        or type(error).__name__
    )


def _values_checksum(values: Description) -> str:
    return checksum(json.dumps(values, sort_keys=True).encode())
