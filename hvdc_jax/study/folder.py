"""A sweep folder. Each part is renamed into place, so a study that is killed can go on from what is there."""

import contextlib
import dataclasses
import hashlib
import importlib.metadata
import json
import platform
import zipfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
import numpy as np
import pandas as pd

from hvdc_jax import files, integrity
from hvdc_jax.data.dataset import Dataset, usual_healthy
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike, staged
from hvdc_jax.integrity import Description
from hvdc_jax.study.outputs import DESCRIPTION, write_unless_open
from hvdc_jax.study.results import FitKey, FitResult, Results, planned_keys

DATA, TABLE, LOCK = "records.h5", "results.csv", ".lock"
_PACKAGES = ("hvdc_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclasses.dataclass(frozen=True)
class SweepFolder:
    """Where each part of a study lies, and how it is read and written."""

    path: Path

    def description(self) -> Description | None:
        """The stored config, versions and data fingerprint; None if the folder holds no study."""
        file = self.path / DESCRIPTION
        if not file.is_file():
            return None
        with integrity.as_damage(file, "Copy it again, or choose another workdir."):
            stored = integrity.parse_description(file, "sweep", file.read_bytes())
            if not (stored["data_fingerprint"] and stored["config"]["settings"] and planned_keys(stored["config"])):
                raise ValueError("it describes no study")
            return stored

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The system frees the lock if this one dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is working in {self.path}. Wait, or choose another workdir.") from None
        with lock:
            yield

    @property
    def data_path(self) -> Path:
        return self.path / DATA

    def checkpoint_path(self, key: FitKey) -> Path:
        return self._place("checkpoints", key)

    def fit_path(self, key: FitKey) -> Path:
        return self._place("fits", key).with_suffix(".npz")

    def read_data(self, stored: Description) -> Dataset:
        """The data set of the study with this description."""
        data = as_studied(Dataset.load(self.data_path), stored)
        if data is None:
            raise InputError(f"{self.data_path} is not the data of this study.")
        return data

    def write_config(self, stored: Description, config: Description) -> None:
        """Changes the config alone. A folder of format version 1 stays one, as its other files do."""
        values = stored | {"config": config}
        if stored["format_version"] > 1:
            content = integrity.description_bytes("sweep", values)
        else:
            content = json.dumps(values, indent=1, ensure_ascii=False).encode()
        with staged(self.path / DESCRIPTION) as draft:
            draft.write_bytes(content)

    def write_fit(self, key: FitKey, fit: FitResult) -> None:
        with staged(self.fit_path(key)) as draft:
            np.savez(draft, allow_pickle=False, **fit.to_arrays())

    def read_fits(self, keys: list[FitKey]) -> dict[FitKey, FitResult]:
        """Those of the fits that are finished."""
        return {key: _read_fit(self.fit_path(key)) for key in keys if self.fit_path(key).exists()}

    def write_table(self, table: pd.DataFrame) -> bool:
        """Writes results.csv, and says whether it could: another program may hold it open."""
        return write_unless_open(self.path / TABLE, table.to_csv(index=False).encode())

    def read_scores(self, column: str) -> pd.Series:
        """A column as results.csv gives it, by `FitKey`."""
        with integrity.as_damage(self.path / TABLE, "Run `sweep` again to restore it."):
            table = pd.read_csv(self.path / TABLE)
            return table.set_index(list(FitKey._fields))[column]

    def _place(self, kind: str, key: FitKey) -> Path:
        return self.path / kind / key.method / f"test_{key.test_proportion}" / f"repeat_{key.repeat:02d}"


def load_results(workdir: PathLike) -> Results:
    """The results that a sweep folder holds so far."""
    folder = SweepFolder(files.as_path(workdir, "A study's workdir"))
    stored = folder.description()
    if stored is None:
        raise InputError(f"{workdir} holds no study: it has no {DESCRIPTION}. Run `sweep` first.")
    fits = folder.read_fits(planned_keys(stored["config"]))
    require(fits, f"{workdir} has no finished fit yet. Run the same `sweep` again to resume it.")
    return Results(stored["config"], folder.read_data(stored), fits, folder.path)


def description_bytes(config: Description, data: Dataset) -> bytes:
    """The study.json of a study that begins now."""
    values = {
        "config": config,
        "data_fingerprint": data.fingerprint,
        "versions": {"python": platform.python_version()}
        | {package: importlib.metadata.version(package) for package in _PACKAGES},
        "devices": f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}",
    }
    return integrity.description_bytes("sweep", values)


def as_studied(data: Dataset, stored: Description) -> Dataset | None:
    """`data` as the study with this description uses them, or None if it has other data.

    A study of format version 1 knew a healthy class only as "normal". If it began without one, it goes on so.
    """
    if stored["format_version"] > 1:
        return data if data.fingerprint == stored["data_fingerprint"] else None
    for healthy in (data.healthy, None) if data.healthy == usual_healthy(data.classes) else (data.healthy,):
        groups = None if data.groups is None else data.groups.tolist()
        facts = [data.digests.tolist(), data.labels.tolist(), groups, data.channels, data.units, data.sample_rate]
        if hashlib.sha256(json.dumps([*facts, healthy]).encode()).hexdigest() == stored["data_fingerprint"]:
            return data if healthy == data.healthy else dataclasses.replace(data, healthy=healthy)
    return None


def _read_fit(file: Path) -> FitResult:
    with integrity.as_damage(file, "Delete it, and `sweep` will fit it again."), zipfile.ZipFile(file) as archive:
        # NumPy checks an entry's checksum only if it happens to read to the entry's end.
        if damaged := archive.testzip():
            raise ValueError(f"the checksum does not match for {damaged}")
        with np.load(file) as arrays:
            return FitResult.from_arrays(arrays)
