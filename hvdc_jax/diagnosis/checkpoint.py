"""A model's fields in a folder: model.json and an Orbax checkpoint. docs/files.md describes the layout."""

import contextlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from hvdc_jax.diagnosis.stored_arrays import file_within, read_tree
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike, check_format, refuse_existing, staged

FORMAT_VERSION = 2
DESCRIPTION = "model.json"
_ARRAYS = "checkpoint"
_SPARE_BYTES = 2**17  # For the small files beside the arrays.


def check_target(path: PathLike, overwrite: bool) -> None:
    """Refuses to replace anything but a model, even when asked to overwrite."""
    target = Path(path)
    if target.is_dir() and not any(target.iterdir()):
        return
    refuse_existing(path, overwrite)
    require(
        not target.exists() or (target / DESCRIPTION).is_file(),
        f"{path} exists and is not a model, so it is not replaced. Choose another name.",
    )


def write(path: PathLike, description: dict[str, Any], arrays: dict[str, Any], overwrite: bool) -> None:
    """Writes a model's plain values and its tree of arrays."""
    from orbax.checkpoint import v1 as orbax

    check_target(path, overwrite)
    description = {"format": "hvdc_jax model", "format_version": FORMAT_VERSION, **description}
    size = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(arrays))
    with staged(path) as draft:
        try:
            draft.mkdir()
            (draft / DESCRIPTION).write_text(json.dumps(description, indent=1, ensure_ascii=False), "utf-8")
            # Orbax takes brackets in a folder's name for a pattern, and then saves nothing, so it writes elsewhere.
            with tempfile.TemporaryDirectory() as plain:
                # Its threads print traces when a write fails, so a plain file first shows that there is room.
                Path(plain, "room").write_bytes(bytes(size + _SPARE_BYTES))
                Path(plain, "room").unlink()
                orbax.save(Path(plain).resolve() / _ARRAYS, arrays)
                shutil.copytree(Path(plain, _ARRAYS), draft / _ARRAYS)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise OSError(f"{path} could not be written: {_first_words(error)}.") from error


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `write` was given, with the description's `format_version` and with NumPy arrays."""
    folder = Path(path).resolve()
    require(folder.exists(), f"{path}: no such model.")
    require((folder / DESCRIPTION).is_file(), f"{path} is not a hvdc_jax model: it has no {DESCRIPTION}.")
    with as_damage(path):
        description = json.loads(file_within(folder, folder / DESCRIPTION))
    description = description if isinstance(description, dict) else {}
    check_format(path, "model", description.get("format"), description.get("format_version"), FORMAT_VERSION)
    with as_damage(path):
        return description, read_tree(folder, folder / _ARRAYS / "state")


@contextlib.contextmanager
def as_damage(path: PathLike) -> Iterator[None]:
    """Around the reading of a model: whatever goes wrong is told as damage to it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    except Exception as error:  # A damaged file can make a parser raise nearly anything.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else _first_words(error)
        raise InputError(f"{path} is damaged: {cause}. Copy it again, or train it anew.") from None


def _first_words(error: Exception) -> str:
    """TensorStore ends its messages with lists of its source lines."""
    return re.split(r"\n| \[\w+[ =]\w*=?'| \(https:", str(error))[0][:240].rstrip(".") or type(error).__name__
