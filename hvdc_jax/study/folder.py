"""A sweep folder. Each part is renamed into place, so a study that is killed can go on from what is there."""

import contextlib
import dataclasses
import importlib.metadata
import json
import platform
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.files import PathLike, check_format, staged
from hvdc_jax.study.results import FitKey, FitResult, Results, planned_keys

FORMAT_VERSION = 1
DESCRIPTION = "study.json"
_DATA, _TABLE, _REPLACED = "records.h5", "results.csv", "replaced"
# The description comes last: while it stands, the folder still counts as the old study's.
_ENTRIES = ("report.html", "figures", "tables", _TABLE, "robustness", "fits", "checkpoints", _DATA, DESCRIPTION)
_PACKAGES = ("hvdc_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclasses.dataclass(frozen=True)
class SweepFolder:
    """Where each part of a study lies, and how it is read and written."""

    path: Path

    def description(self) -> dict[str, Any] | None:
        """The stored config, versions and data fingerprint; None if the folder holds no study."""
        file = self.path / DESCRIPTION
        if not file.is_file():
            return None
        with _reading(file):
            stored = json.loads(file.read_text("utf-8"))
            check_format(file, "sweep", stored.get("format"), stored.get("format_version"), FORMAT_VERSION)
            if not (stored["data_fingerprint"] and stored["config"]["settings"] and planned_keys(stored["config"])):
                raise ValueError("it describes no study")
            return stored

    def check_usable(self) -> None:
        """Refuses a folder where a study would overwrite files that are not a study's."""
        require(self.path.is_dir() or not self.path.exists(), f"{self.path} is a file. The workdir is a folder.")
        taken = [name for name in (*_ENTRIES, _REPLACED) if (self.path / name).exists()]
        require(
            not taken or (self.path / DESCRIPTION).exists() or (self.path / _REPLACED / DESCRIPTION).exists(),
            f"{self.path} holds no study but has {listed(taken)}, which one would overwrite. Choose another workdir.",
        )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The system frees the lock if this one dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is working in {self.path}. Wait, or choose another workdir.") from None
        with lock:
            yield

    def start(self, config: dict[str, Any], data: Dataset) -> None:
        """Begins a study. One that the folder held waits in a subfolder until `finish`."""
        description = {
            "format": "hvdc_jax sweep",
            "format_version": FORMAT_VERSION,
            "config": config,
            "data_fingerprint": data.fingerprint,
            "versions": {"python": platform.python_version()}
            | {package: importlib.metadata.version(package) for package in _PACKAGES},
            "devices": f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}",
        }
        # Both are written before the old study is touched, so a full disk leaves that where it is.
        with staged(self.data_path) as records, staged(self.path / DESCRIPTION) as draft:
            data.save(records)
            draft.write_text(json.dumps(description, indent=1, ensure_ascii=False), "utf-8")
            self._set_aside()

    def finish(self) -> None:
        """Drops the study that this one replaced, and what a killed run left half written."""
        leftovers = [*self.path.glob(".partial-*"), *self.path.glob("*/*/*/.partial-*")]
        if (self.path / _REPLACED / DESCRIPTION).exists():
            leftovers.append(self.path / _REPLACED)
        for folder in leftovers:
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def data_path(self) -> Path:
        return self.path / _DATA

    def checkpoint_path(self, key: FitKey) -> Path:
        return self._place("checkpoints", key)

    def write_fit(self, key: FitKey, fit: FitResult) -> None:
        with staged(self._place("fits", key).with_suffix(".npz")) as draft:
            np.savez(draft, **fit.to_arrays())

    def read_fits(self, keys: list[FitKey]) -> dict[FitKey, FitResult]:
        """Those of the fits that are finished."""
        fits = {}
        for key in keys:
            if (file := self._place("fits", key).with_suffix(".npz")).exists():
                with _reading(file, " Delete it, and `sweep` will fit it again."), np.load(file) as arrays:
                    fits[key] = FitResult.from_arrays(arrays)
        return fits

    def write_table(self, table: pd.DataFrame) -> None:
        with staged(self.path / _TABLE) as draft:
            table.to_csv(draft, index=False)

    def read_accuracies(self) -> pd.Series:
        """As results.csv gives them, by `FitKey`."""
        with _reading(self.path / _TABLE, " Run `sweep` again to restore it."):
            table = pd.read_csv(self.path / _TABLE)
            return table.set_index(list(FitKey._fields))["accuracy"]

    def _set_aside(self) -> None:
        aside = self.path / _REPLACED
        keep = not (aside / DESCRIPTION).exists()  # Otherwise this one is itself an unfinished replacement.
        with contextlib.ExitStack() as undo:  # Windows refuses to move a file that is open, as in a spreadsheet.
            for entry in (self.path / name for name in _ENTRIES if (self.path / name).exists()):
                if keep:
                    aside.mkdir(exist_ok=True)
                    _remove(aside / entry.name)  # A killed run may have left one.
                    undo.callback(entry.rename(aside / entry.name).rename, entry)
                else:
                    _remove(entry)
            undo.pop_all()

    def _place(self, kind: str, key: FitKey) -> Path:
        return self.path / kind / key.method / f"test_{key.test_proportion}" / f"repeat_{key.repeat:02d}"


def load_results(workdir: PathLike) -> Results:
    """The results that a sweep folder holds so far."""
    folder = SweepFolder(Path(workdir))
    stored = folder.description()
    if stored is None:
        raise InputError(f"{workdir} holds no study: it has no {DESCRIPTION}. Run `sweep` first.")
    fits = folder.read_fits(planned_keys(stored["config"]))
    require(fits, f"{workdir} has no finished fit yet. Run the same `sweep` again to resume it.")
    data = Dataset.load(folder.data_path)
    require(data.fingerprint == stored["data_fingerprint"], f"{folder.data_path} is not the data of this study.")
    return Results(stored["config"], data, fits, folder.path)


def _remove(entry: Path) -> None:
    shutil.rmtree(entry) if entry.is_dir() else entry.unlink(missing_ok=True)


@contextlib.contextmanager
def _reading(file: Path, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{file} is damaged: {cause}.{remedy}") from None
