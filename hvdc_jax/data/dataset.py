"""Labelled records of equal length."""

import collections
import dataclasses
import functools
import hashlib
import html
import json
import logging
import numbers
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hvdc_jax import integrity
from hvdc_jax.data import blocks, store
from hvdc_jax.data.names import fold
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.files import PathLike

Label = str | int | float | bool
Meta: TypeAlias = pd.DataFrame | Mapping[str, object] | Sequence[Mapping[str, object]]  # By column, or by record.

# As `_usual_healthy_labels` spells them: in lower case, and with no separator.
_HEALTHY_NAME = re.compile(
    r"(normal|healthy|nominal)(operation|operating|state|condition|case)?"
    r"|ok|okay|good|none|(no|non|not|without)fault(s|y|ed)?|fault(free|less)|unfaulted|nofailure|正常"
)
_LEAST_MEASUREMENTS = 8
_LARGEST_LABEL = 1e15  # Fits square them in float32.
_JOINER = re.compile(r"(?<=\w)[-\u2010-\u2015.](?=\w)")  # A dash or dot between words.
_logger = logging.getLogger("hvdc_jax")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Records with their labels. Build one with `from_arrays` or `load`.

    Attributes:
        signals: [record, time, channel], float32, in physical units.
        labels: [record], exactly as given.
        sample_rate: In Hz.
        channels: The channels' names.
        units: One per channel; empty where unknown.
        groups: [record] or None. A split keeps each group on one side.
        meta: A row of facts per record.
        healthy: The label that means "no fault", if there is one.
        scenario: The scenario that simulated the records; empty for a user's own.
        label_unit: The unit of labels that are numbers to estimate, which may be empty. None if they are classes.
    """

    signals: np.ndarray
    labels: np.ndarray
    sample_rate: float
    channels: tuple[str, ...]
    units: tuple[str, ...]
    groups: np.ndarray | None
    meta: pd.DataFrame
    healthy: Label | None
    scenario: str
    label_unit: str | None = None

    @classmethod
    def from_arrays(
        cls,
        signals: ArrayLike,
        labels: ArrayLike,
        sample_rate: float,
        channels: Sequence[str] | None = None,
        units: Sequence[str] | str | None = None,
        groups: ArrayLike | None = None,
        meta: Meta | None = None,
        healthy: Label | None = None,
        scenario: str = "",
        *,
        regression: bool | None = None,
        label_unit: str = "",
    ) -> "Dataset":
        """Checks the arrays and wraps them. `healthy` defaults to the label with a usual name, such as "normal".

        With `regression`, the labels are numbers to estimate, in `label_unit`. By default they are so if they have a
        unit, or if they are numbers that mostly occur once, which no classifier could learn.
        """
        if regression is None:
            regression = bool(label_unit) or (healthy is None and are_measurements(labels))
            if regression and not label_unit:
                _logger.warning("The labels are taken as numbers to estimate. For classes, pass regression=False.")
        unit = str(label_unit) if regression else None
        data = _checked(signals, labels, sample_rate, channels, units, groups, meta, healthy, scenario, unit)
        return dataclasses.replace(data, healthy=find_healthy(healthy, data.classes.tolist()))

    @classmethod
    def load(cls, path: PathLike) -> "Dataset":
        """Reads a data set that `save` wrote. Signals over a quarter of the memory stay in the file, read-only."""
        fields, version = store.read(path)
        try:
            data = _checked(**fields)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return _from_version_1(data) if version == 1 else data

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes one HDF5 file."""
        store.write(path, {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}, overwrite)

    def select(self, rows: ArrayLike) -> "Dataset":
        """The records at these indices, or where this mask is true."""
        try:
            rows = np.arange(len(self))[np.atleast_1d(np.asarray(rows))]
        except (IndexError, ValueError) as error:
            raise InputError(f"select takes indices of the {len(self)} records, or a mask of them: {error}") from None
        require(rows.ndim == 1, "select takes a flat list of indices.")
        labels = self.labels[rows]
        return dataclasses.replace(
            self,
            signals=blocks.gather(self.signals, rows),
            labels=labels,
            groups=None if self.groups is None else self.groups[rows],
            meta=self.meta.iloc[rows].reset_index(drop=True),
            healthy=self.healthy if self.healthy in labels.tolist() else None,
        )

    def resampled(self, sample_rate: float) -> "Dataset":
        """The records at a lower sample rate, with anti-aliasing."""
        from hvdc_jax.data.resampling import resample, with_commands_held

        require(
            isinstance(sample_rate, numbers.Real) and 0 < sample_rate <= self.sample_rate,
            f"sample_rate must be positive and at most the data's {self.sample_rate:g} Hz, not {sample_rate}.",
        )

        def converted(block: np.ndarray) -> np.ndarray:
            filtered, elapsed = (
                resample(block, self.sample_rate, sample_rate),
                np.arange(block.shape[1]) / self.sample_rate,
            )
            return with_commands_held(filtered, sample_rate, block, elapsed, self.channels)

        signals = blocks.gather(self.signals, change=converted)
        return dataclasses.replace(self, signals=signals, sample_rate=float(sample_rate))

    @property
    def regression(self) -> bool:
        """Whether the labels are numbers to estimate."""
        return self.label_unit is not None

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, sorted. Numbers to estimate have none."""
        return self.labels[:0] if self.regression else np.unique(self.labels)

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """[record] indices into `classes`; all 0 where there are none."""
        return np.searchsorted(self.classes, self.labels).astype(np.int32)

    @functools.cached_property
    def digests(self) -> np.ndarray:
        """[record] hashes of the samples. Duplicate records have equal ones."""
        records = (record for _, block in blocks.each(self.signals) for record in block)
        return np.array([digest(record) for record in records])

    @property
    def meta_digests(self) -> dict[str, str]:
        """A hash of each column of `meta`, which saving and loading leave as it is."""
        columns = {str(name): store.plain_values(column) for name, column in self.meta.items()}
        return {name: integrity.checksum(json.dumps(values).encode()) for name, values in columns.items()}

    @property
    def fingerprint(self) -> str:
        """A hash of all that can change a study's results. It is not cached, since `meta` can be changed in place."""
        groups = None if self.groups is None else self.groups.tolist()
        facts = [self.digests.tolist(), self.labels.tolist(), groups, self.channels, self.units]
        facts += [self.sample_rate, self.healthy, self.meta_digests] + [self.label_unit] * self.regression
        return integrity.checksum(json.dumps(facts, sort_keys=True).encode())

    def __len__(self) -> int:
        return len(self.signals)

    def __repr__(self) -> str:
        records, samples, channels = self.signals.shape
        return (
            f"Dataset({records} records of {samples} samples x {channels} channels"
            f" at {self.sample_rate:g} Hz, {labels_text(self.classes, self.label_unit)})"
        )

    def _repr_html_(self) -> str:
        labels = pd.Series(self.labels, name="label")
        counts = (
            labels.describe().to_frame().T
            if self.regression
            else labels.value_counts().sort_index().rename("records").reset_index()
        )
        channels = pd.DataFrame({"channel": self.channels, "unit": self.units})
        return f"<p>{html.escape(repr(self))}</p>" + "".join(
            table.to_html(index=False, max_rows=40) for table in (counts, channels)
        )


def as_dataset(value: object) -> Dataset:
    """A data set as it is, or the one that a path holds."""
    if isinstance(value, Dataset):
        return value
    if isinstance(value, str | os.PathLike):
        return Dataset.load(value)
    raise InputError(
        f"Expected a Dataset or the path of one, not {type(value).__name__}."
        " Wrap arrays with Dataset.from_arrays(signals, labels, sample_rate)."
    )


def digest(record: np.ndarray) -> str:
    """A hash of one record's samples."""
    return hashlib.sha256(np.ascontiguousarray(record).data).hexdigest()


def labels_text(classes: np.ndarray, unit: str | None) -> str:
    """What the labels of a data set or a model are, as in "3 classes"."""
    return f"{len(classes)} classes" if unit is None else "a number to estimate" + f" in {unit}" * bool(unit)


def are_measurements(labels: ArrayLike) -> bool:
    """Whether labels are numbers of which most records have one of their own."""
    values = pd.Series(np.asarray(labels, dtype=object).ravel()).infer_objects()
    lone = (~values.duplicated(keep=False)).sum() if values.dtype.kind in "iuf" else 0
    return lone >= _LEAST_MEASUREMENTS and lone > len(values) / 2


def usual_healthy(classes: Iterable[Label]) -> Label | None:
    """The label with a usual name for "no fault", such as "normal" or "No-Fault". None unless there is just one."""
    candidates = _usual_healthy_labels(classes)
    return candidates[0] if len(candidates) == 1 else None


def find_healthy(healthy: Label | None, classes: Sequence[Label]) -> Label | None:
    """The label that the user gave as healthy, or else the one with a usual name. Several such are refused."""
    if healthy is None:
        candidates = _usual_healthy_labels(classes)
        require(
            len(candidates) < 2,
            f"The labels {listed(map(repr, candidates))} could each mean that there is no fault. If they all do, give"
            " those records one label. Otherwise name the healthy one with --healthy (healthy= in Python).",
        )
        return usual_healthy(candidates)
    require(
        np.isscalar(healthy) and healthy in classes,
        f"The healthy label {healthy!r} is not among the labels: {listed(map(repr, classes))}.",
    )
    return classes[classes.index(healthy)]


def as_signals(signals: ArrayLike) -> np.ndarray:
    """Signals as a float32 [record, time, channel] array. [record, time] counts as one channel."""
    try:
        require(not np.iscomplexobj(signals), "they are complex")
        with np.errstate(over="ignore"):  # What overflows is infinite, and `check_finite` names it.
            array = np.ascontiguousarray(signals, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"Signals must be real numbers, in records of equal length: {error}") from None
    require(
        array.ndim in (2, 3) and array.size,
        f"Signals must be [record, time, channel] and not empty, but their shape is {array.shape}.",
    )
    return array if array.ndim == 3 else array[..., None]


def check_finite(signals: np.ndarray, channels: Sequence[str]) -> None:
    """Names the first NaN or infinity in [record, time, channel] signals."""
    if all(np.isfinite(block.min()) and np.isfinite(block.max()) for _, block in blocks.each(signals)):
        return
    bad = [index for index, record in enumerate(signals) if not np.isfinite(record).all()]
    sample, channel = np.argwhere(~np.isfinite(signals[bad[0]]))[0]
    raise InputError(
        f"Record {bad[0]} has a NaN or infinite value in channel {channels[channel]!r} at sample {sample}."
        f" Repair or remove the records that have one: {listed(bad)}."
    )


def _checked(
    signals: ArrayLike,
    labels: ArrayLike,
    sample_rate: float,
    channels: Sequence[str] | None = None,
    units: Sequence[str] | str | None = None,
    groups: ArrayLike | None = None,
    meta: Meta | None = None,
    healthy: Label | None = None,
    scenario: str = "",
    label_unit: str | None = None,
) -> Dataset:
    """`Dataset.from_arrays`, but with no healthy class unless one is given."""
    signals = as_signals(signals)
    records, _, width = signals.shape
    for name, texts in (("channels", channels), ("units", units)):
        require(texts is None or isinstance(texts, Collection), f"{name} must be a list of texts, not {texts!r}.")
    names = tuple(str(name) for name in ([f"ch{k + 1}" for k in range(width)] if channels is None else channels))
    require(
        len(names) == width,
        f"Got {len(names)} channel names for {width} channels. Signals are [record, time, channel].",
    )
    repeated = [name for name, count in collections.Counter(names).items() if count > 1]
    require(not repeated, f"Channel names must differ, but these repeat: {listed(repeated)}.")
    units = [units or ""] * width if units is None or isinstance(units, str) else units
    require(len(units) == width, f"Got {len(units)} units for {width} channels.")
    require(
        isinstance(sample_rate, numbers.Real) and 0 < float(sample_rate) < np.inf,
        f"sample_rate must be a positive number of Hz, not {sample_rate!r}.",
    )
    check_finite(signals, names)
    labels = _as_column("labels", labels, records)
    if label_unit is not None:
        require(
            labels.dtype.kind in "iuf" and (np.abs(labels) < _LARGEST_LABEL).all(),
            f"Labels to estimate must be numbers under {_LARGEST_LABEL:g} in size."
            f" Got {listed(map(repr, labels.tolist()))}.",
        )
        require(healthy is None, "Labels to estimate have no healthy class. Leave out the healthy records and label.")
    return Dataset(
        signals=signals,
        labels=labels,
        sample_rate=float(sample_rate),
        channels=names,
        units=tuple(str(unit) for unit in units),
        groups=None if groups is None else _as_column("groups", groups, records),
        meta=_as_meta(meta, records),
        healthy=None if healthy is None else find_healthy(healthy, np.unique(labels).tolist()),
        scenario=str(scenario or ""),
        label_unit=label_unit,
    )


def _from_version_1(data: Dataset) -> Dataset:
    """Format version 1 knew a healthy class only as "normal", and one scenario gave positions as fractions."""
    meta = data.meta
    if data.scenario == "dc_filter_paper" and "position" in meta:
        meta = meta.assign(position=100 * meta["position"])
    return dataclasses.replace(
        data, meta=meta, healthy=usual_healthy(data.classes) if data.healthy is None else data.healthy
    )


def _as_meta(meta: Meta | None, records: int) -> pd.DataFrame:
    try:
        facts = pd.DataFrame(index=range(records)) if meta is None else pd.DataFrame(meta).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise InputError(f"meta must be a DataFrame, or a dict of columns with a value per record: {error}") from None
    require(len(facts) == records, f"meta has {len(facts)} rows for {records} records.")
    require(facts.columns.is_unique, f"meta repeats the columns {listed(facts.columns[facts.columns.duplicated()])}.")
    return facts.reset_index(drop=True)


def _as_column(name: str, values: ArrayLike, records: int) -> np.ndarray:
    """One value per record, all text or all numbers, so that NumPy changes none of them."""
    items = np.asarray(values, dtype=object)
    require(items.shape == (records,), f"Expected {records} {name}, one per record, but got shape {items.shape}.")
    missing = np.flatnonzero(pd.isna(items))
    require(not missing.size, f"These records have no value in {name}: {listed(missing)}.")
    column = np.array(items.tolist())
    require(
        column.dtype.kind in "Uiufb" and column.tolist() == items.tolist(),
        f"The {name} must be all text or all numbers.",
    )
    return column


def _usual_healthy_labels(classes: Iterable[Label]) -> list[Label]:
    texts = dict.fromkeys(str(label) for label in classes if isinstance(label, str))
    return [label for label in texts if _HEALTHY_NAME.fullmatch(_JOINER.sub("", fold(label)))]
