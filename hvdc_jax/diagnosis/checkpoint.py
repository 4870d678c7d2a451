"""A model's fields in a folder: model.json and an Orbax checkpoint. docs/files.md describes the layout."""

import contextlib
import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hvdc_jax import files, integrity
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.integrity import Description

FORMAT_VERSION = integrity.FORMAT_VERSION
DESCRIPTION = "model.json"
ArrayTree = dict[str, Any]  # Nested dicts and lists of arrays.

_ARRAYS = "checkpoint"
_STATE = f"{_ARRAYS}/state"
_COMMIT_MARK = "commit_success.txt"  # Orbax writes this machine's path into it, and needs only that it exists.
_LATE_THREAD_SECONDS = 0.1
_SPARE_BYTES = 2**17  # For the small files beside the arrays.
# Format version 1 does not list its files. These are the ones that it can have.
_VERSION_1_FILE = re.compile(
    r"checkpoint/(_CHECKPOINT_METADATA|commit_success\.txt|orbax\.checkpoint|state/(_METADATA|_sharding"
    r"|array_metadatas/process_0|(ocdbt\.process_0/)?(manifest\.ocdbt|d/[0-9a-f]{32})))"
)


def check_target(path: PathLike, overwrite: bool) -> None:
    """Refuses a folder that cannot be written, and to replace anything but a model, even when asked to overwrite."""
    target = files.as_path(path, "The model's folder")
    files.check_writable(target)
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    require(
        integrity.describes(target / DESCRIPTION, "model"),
        f"{path} exists and is not a model, so it is not replaced. Choose another name.",
    )
    files.require_overwrite(path, overwrite)
    files.check_writable(target / DESCRIPTION)


def own_files(folder: Path) -> list[Path]:
    """The files that make up the model in a folder, relative to it, with the description last. Others are a user's."""
    if not integrity.describes(folder / DESCRIPTION, "model"):
        return []
    text = (folder / DESCRIPTION).read_text("utf-8", errors="replace")  # It may be too damaged to parse.
    names = [name for name in _names_in(folder) if _VERSION_1_FILE.fullmatch(name) or f'"{name}":' in text]
    return [*map(Path, names), Path(DESCRIPTION)]


def write(path: PathLike, description: Mapping[str, object], arrays: ArrayTree, overwrite: bool) -> None:
    """Writes a model's plain values and its tree of arrays."""
    check_target(path, overwrite)
    try:
        contents = _serialised(arrays)
        checksums = {name: integrity.checksum(content) for name, content in contents.items()}
        contents[DESCRIPTION] = integrity.description_bytes("model", {**description, "files": checksums})
        with replacing(Path(path)) as draft:
            _write_files(draft, contents)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        raise OSError(f"{path} could not be written: {integrity.first_words(error)}.") from error


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields a path to write a model to. On success it replaces the one in `folder`, where other files stay."""
    folder = folder.resolve()
    with files.stage_in(folder if folder.exists() else folder.parent) as stage:
        yield (draft := stage / "new")
        if not folder.exists():
            draft.rename(folder)
            return
        old, new = own_files(folder), own_files(draft)
        for name in new if old else ():
            files.copy_permissions(folder / (name if name in old else DESCRIPTION), draft / name)
        with contextlib.ExitStack() as undo:
            for name in old[:-1]:
                files.move(folder / name, stage / "old" / name, undo)
            for name in new:
                files.move(draft / name, folder / name, undo)
            undo.pop_all()
        files.remove_empty_folders(folder, old)


def read(path: PathLike) -> tuple[Description, ArrayTree]:
    """What `write` was given, with the description's `format_version` and with NumPy arrays."""
    folder = files.as_path(path, "A stored model").resolve()
    require(folder.exists(), f"{path}: no such model.")
    require((folder / DESCRIPTION).is_file(), f"{path} is not a hvdc_jax model: it has no {DESCRIPTION}.")
    with as_damage(path):
        description = integrity.parse_description(path, "model", _file_within(folder, DESCRIPTION))
        if description["format_version"] == 1:
            contents = {name: _file_within(folder, name) for name in _names_in(folder) if _is_version_1(folder, name)}
            with _without_late_traces():  # It has no checksums, so Orbax is the first to meet any damage.
                return description, _restored(contents)
        checksums = description.pop("files")
        contents = {name: _file_within(folder, name) for name in checksums}
        if changed := [name for name in checksums if integrity.checksum(contents[name]) != checksums[name]]:
            raise ValueError(f"the checksum does not match for {listed(changed, 2)}")
        return description, _restored(contents)


def as_damage(path: PathLike) -> contextlib.AbstractContextManager[None]:
    """Around the reading of a model: whatever goes wrong is told as damage to it."""
    return integrity.as_damage(path, "Copy it again, or train it anew.")


def _serialised(arrays: ArrayTree) -> dict[str, bytes]:
    """The files of an Orbax checkpoint, by their names in a model's folder."""
    import orbax.checkpoint as orbax  # Not its `v1.save`, in which every host must take part.

    alone = orbax.options.MultiprocessingOptions(jax.process_index(), active_processes={jax.process_index()})
    registry = orbax.DefaultCheckpointHandlerRegistry()
    arrays_handler = orbax.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=alone)
    registry.add("state", orbax.args.PyTreeSave, arrays_handler)
    handler = orbax.CompositeCheckpointHandler(
        handler_registry=registry, composite_options=orbax.CompositeOptions(multiprocessing_options=alone)
    )
    arrays = jax.device_get(arrays)  # So that the checkpoint names no device.
    size = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(arrays))
    with _plain_folder() as folder, orbax.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
        # Orbax's threads print traces when a write fails, so a plain file first shows that there is room.
        (folder / "room").write_bytes(bytes(size + _SPARE_BYTES))
        (folder / "room").unlink()
        checkpointer.save(folder / _ARRAYS, orbax.args.Composite(state=orbax.args.PyTreeSave(arrays)))
        return {
            name: b"" if name.endswith(_COMMIT_MARK) else (folder / name).read_bytes() for name in _names_in(folder)
        }


def _restored(contents: Mapping[str, bytes]) -> ArrayTree:
    """The arrays in the files that `_serialised` gave. Orbax sees a copy, in which nothing is a link."""
    from orbax.checkpoint import v1 as orbax

    # In any other storage than OCDBT, Orbax takes an array's name for a path, which could lead anywhere.
    is_ocdbt = json.loads(contents[f"{_STATE}/_METADATA"])["use_ocdbt"] is True
    if not (is_ocdbt and f"{_STATE}/manifest.ocdbt" in contents):
        raise ValueError("its arrays are not stored as hvdc_jax stores them")
    alone = orbax.Context()  # It must wait for no other host.
    alone.multiprocessing.primary_host = jax.process_index()
    alone.multiprocessing.active_processes = {jax.process_index()}
    with _plain_folder() as folder, alone:
        # With NumPy targets, and without the list of the devices that they lay on, arrays load on any machine.
        _write_files(folder, {name: content for name, content in contents.items() if name != f"{_STATE}/_sharding"})
        stored = orbax.metadata(folder / _ARRAYS).metadata
        targets = jax.tree.map(
            lambda leaf: np.empty(leaf.shape, leaf.dtype) if hasattr(leaf, "shape") else leaf, stored
        )
        return orbax.load(folder / _ARRAYS, targets)


@contextlib.contextmanager
def _without_late_traces() -> Iterator[None]:
    """When Orbax fails on one array, its threads that still read the others print traces as they end."""
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        yield
    except Exception:
        time.sleep(_LATE_THREAD_SECONDS)
        raise
    finally:
        sys.unraisablehook = hook


@contextlib.contextmanager
def _plain_folder() -> Iterator[Path]:
    """Yields a temporary folder for Orbax, which would take brackets in the name of a user's for a pattern."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


def _names_in(folder: Path) -> list[str]:
    """All but the subfolders under a model's checkpoint."""
    entries = (entry for entry in (folder / _ARRAYS).rglob("*") if entry.is_symlink() or not entry.is_dir())
    return sorted(entry.relative_to(folder).as_posix() for entry in entries)


def _is_version_1(folder: Path, name: str) -> bool:
    """Whether loading needs this entry. A link to a folder may hide such files."""
    return bool(_VERSION_1_FILE.fullmatch(name)) or (folder / name).is_dir()


def _file_within(folder: Path, name: str) -> bytes:
    """The content of a plain file under a resolved folder."""
    file = folder / name
    if Path(name).anchor or ".." in Path(name).parts or not file.resolve().is_relative_to(folder):
        raise ValueError(f"{name} leads outside the folder")
    if not file.is_file():
        raise ValueError(f"{name} is missing, or is not a plain file")
    return file.read_bytes()


def _write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
