"""Writing outputs so that a failure leaves the old ones whole."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hvdc_jax.errors import require

PathLike = str | os.PathLike[str]
IMAGE_SUFFIXES = (".png", ".pdf", ".svg")


def refuse_existing(path: PathLike, overwrite: bool) -> None:
    """Lets a long job fail before it starts, and not when it comes to save."""
    require(
        overwrite or not Path(path).exists(),
        f"{path} exists. Choose another name, or pass --overwrite (overwrite=True in Python).",
    )


@contextlib.contextmanager
def staged(path: PathLike, overwrite: bool = True) -> Iterator[Path]:
    """Yields a path beside `path` to write a file or folder to, and renames it into place on success."""
    refuse_existing(path, overwrite)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    draft, former = stage / f"new{target.suffix}", stage / "old"
    try:
        yield draft
        if target.is_dir():
            require(draft.is_dir(), f"{path} is a folder. Give the name of a file.")
            target.rename(former)  # No system renames a folder over another.
        draft.replace(target)
    finally:
        if former.exists() and not target.exists():
            former.rename(target)
        shutil.rmtree(stage, ignore_errors=True)


def check_format(path: PathLike, kind: str, found_kind: object, version: object, newest: int) -> None:
    """Refuses a stored object of another kind, or one from a later release."""
    require(found_kind == f"hvdc_jax {kind}" and isinstance(version, int), f"{path} is not a hvdc_jax {kind}.")
    require(
        version in range(1, newest + 1),
        f"{path} has format version {version}, and this release reads up to {newest}. Upgrade hvdc_jax.",
    )
