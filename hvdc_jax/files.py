"""Writing outputs so that a failure leaves the old ones whole, and so that only our own files are replaced."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hvdc_jax.errors import InputError, require

PathLike = str | os.PathLike[str]
PARTIAL = ".partial-"  # Begins the name of a folder in which an output is still being written.
# It keeps others out. On Windows, 0o700 alone, the mode of `tempfile.mkdtemp`, gives a folder an owner-only access
# list, which files would take with them when they leave. Any other mode is ignored there.
_STAGE_MODE = 0o710


def as_path(value: object, what: str) -> Path:
    """A user's argument as a path. `what` opens the sentence of the error, as in "The workdir"."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{what} must be a path, not {type(value).__name__}.")
    require(os.fspath(value), f"{what} must be a path, and not empty.")
    return Path(value)


def check_output(path: PathLike, overwrite: bool, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuses a path that cannot be written, or that holds anything but a `kind` which may be overwritten.

    A long job calls it first, so as not to fail when it comes to save. `is_ours` recognises that kind of file.
    """
    target = as_path(path, f"The {kind}'s name")
    check_writable(target)
    if target.exists():
        require(not target.is_dir(), f"{path} is a folder. Give the name of a file.")
        require(
            target.is_file() and (not target.stat().st_size or is_ours(target)),
            f"{path} exists and is no {kind} that hvdc_jax wrote, so it is not replaced. Choose another name.",
        )
        require_overwrite(path, overwrite)


def require_overwrite(path: PathLike, overwrite: bool) -> None:
    """Refuses to replace an existing output unasked."""
    require(overwrite, f"{path} exists. Choose another name, or pass --overwrite (overwrite=True in Python).")


def check_writable(path: Path) -> None:
    """Refuses a file or folder that could not be written. It finds out by trying, and leaves nothing behind."""
    try:
        target = path.resolve()
        is_file = target.is_file()
        require(not is_file or os.access(target, os.W_OK), f"{path} is read-only. Choose another name.")
        nearest = target.parent if is_file else next(place for place in (target, *target.parents) if place.exists())
        require(nearest.is_dir(), f"{path} cannot be written: {nearest} is not a folder. Choose another name.")
        with stage_in(nearest) as stage:
            (stage / target.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except (OSError, StopIteration) as error:
        cause = getattr(error, "strerror", None) or "there is no such drive"
        raise InputError(f"{path} cannot be written: {cause}. Choose another place.") from None


@contextlib.contextmanager
def stage_in(folder: Path) -> Iterator[Path]:
    """Yields a new folder for drafts, from which a rename puts them in place, and then removes it."""
    folder.mkdir(parents=True, exist_ok=True)
    stage = folder / f"{PARTIAL}{secrets.token_hex(4)}"
    stage.mkdir(_STAGE_MODE)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


@contextlib.contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yields a path to write a file to. On success that file takes the place, and the permissions, of `path`."""
    target = Path(path).resolve()
    with stage_in(target.parent) as stage:
        yield (draft := stage / f"new{target.suffix}")
        if target.exists():
            copy_permissions(target, draft)
        draft.replace(target)


def copy_permissions(old: Path, new: Path) -> None:
    """Gives `new` the group, the mode and, on Linux, the access list of `old`, where the system allows."""
    with contextlib.suppress(OSError, AttributeError):  # Windows has no groups.
        os.chown(new, -1, old.stat().st_gid)
    with contextlib.suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new)  # `copystat` brought the old time too.


def move(file: Path, target: Path, undo: contextlib.ExitStack) -> None:
    """Moves a file, and leaves the way back in `undo`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    file.replace(target)
    undo.callback(target.replace, file)


def remove_empty_folders(root: Path, files: Iterable[Path]) -> None:
    """Removes the folders under `root` that held these files, given relative to it, and now hold nothing."""
    folders = {folder for file in files for folder in file.parents[:-1]}
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            (root / folder).rmdir()
