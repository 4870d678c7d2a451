"""From a recording of any length, units and rate to one verdict."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hvdc_jax.data.channel_map import ChannelMapLike
from hvdc_jax.data.conform import TooSlow, conform
from hvdc_jax.data.dataset import Label
from hvdc_jax.data.recording import Recording
from hvdc_jax.diagnosis.novelty import Objection
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.read import read_recording

if TYPE_CHECKING:
    from hvdc_jax.diagnosis.model import Model

UNKNOWN = "unknown"
_HOPS_PER_WINDOW = 4
_RUNNERS_UP = 2
_WINDOWS_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A model's answer for one recording.

    Attributes:
        label: One of the model's classes, or "unknown".
        confidence: The calibrated probability of the label; 0 for "unknown".
        runners_up: The next likeliest (label, probability) pairs.
        reason: Why the answer is "unknown"; otherwise empty.
        start: Where the part that decided begins, in seconds on the recording's time axis.
        end: Where it ends.
        signals: [time, channel] of the window in that part that counted most, as the model saw it.
        signals_start: The time of that window's first sample.
        details: What else the method tells, such as `switch`, `onset`, `submodule`, `section` or `position`.
    """

    label: Label
    confidence: float
    runners_up: tuple[tuple[Label, float], ...]
    reason: str
    start: float
    end: float
    signals: np.ndarray = dataclasses.field(repr=False, compare=False)
    signals_start: float = dataclasses.field(repr=False, compare=False)
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    @property
    def known(self) -> bool:
        """False for "unknown", even if a class has that name."""
        return not self.reason

    def to_dict(self) -> dict[str, Any]:
        """The plain fields, ready for JSON."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.repr}
        fields["runners_up"] = [{"label": label, "confidence": p} for label, p in self.runners_up]
        details = fields.pop("details")
        return fields | dict(details)


def diagnose(model: "Model", recording: Recording | PathLike, channel_map: ChannelMapLike = None) -> Verdict:
    """Converts the recording, scans it in windows of the training length, and combines their answers."""
    envelope = model.require_calibrated()
    if not isinstance(recording, Recording):
        recording = read_recording(recording)
    origin, values = _converted(model, recording, channel_map)
    starts = _window_starts(values, model.samples, envelope.template)
    windows = [values[start : start + model.samples] for start in starts]
    objections = [envelope.objection(window, model.channels) for window in windows]
    familiar = [index for index, objection in enumerate(objections) if objection is None]
    chances = np.zeros((len(windows), len(model.classes)))
    for first in range(0, len(familiar), _WINDOWS_AT_ONCE):
        block = familiar[first : first + _WINDOWS_AT_ONCE]
        chances[block] = model.predict_proba(np.stack([windows[index] for index in block]))

    healthy = None if model.healthy is None else model.classes.tolist().index(model.healthy)
    deciding, objection = _deciding_windows(chances, objections, healthy)
    mean = chances[deciding].mean(axis=0)
    ranked = [(model.classes[k].item(), float(mean[k])) for k in np.argsort(-mean, kind="stable")]
    label, confidence = (UNKNOWN, 0.0) if objection else ranked[0]
    strongest = deciding[int(chances[deciding, mean.argmax()].argmax())]
    times = origin + starts / model.sample_rate
    columns = {} if objection else model.details_of(windows[strongest][None], np.array([label]))
    return Verdict(
        label=label,
        confidence=confidence,
        runners_up=() if objection else tuple(ranked[1 : 1 + _RUNNERS_UP]),
        reason=objection.reason if objection else "",
        start=float(times[deciding[0]]),
        end=float(times[deciding[-1]] + (model.samples - 1) / model.sample_rate),
        signals=windows[strongest].copy(),
        signals_start=float(times[strongest]),
        details=first_row(columns),
    )


def first_row(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The first record's details as plain values, less those that do not apply."""
    row = {name: np.asarray(column).tolist()[0] for name, column in columns.items()}
    return {name: value for name, value in row.items() if not pd.isna(value)}


def _converted(model: "Model", recording: Recording, channel_map: ChannelMapLike) -> tuple[float, np.ndarray]:
    try:
        origin, values = conform(recording, model.channels, model.units, model.sample_rate, channel_map)
    except TooSlow as error:
        raise InputError(f"{error} `train --sample_rate={error.rate:g}` makes a model for this recorder.") from None
    # Recorders differ on whether a span includes its last instant, so one sample may be missing.
    require(
        len(values) >= model.samples - 1,
        f"{recording.source or 'The recording'}: it is too short. It lasts {len(values) / model.sample_rate:.4g} s,"
        f" and the model needs {model.samples / model.sample_rate:.4g} s.",
    )
    return origin, np.concatenate([values, values[-1:]]) if len(values) < model.samples else values


def _window_starts(values: np.ndarray, length: int, template: np.ndarray | None) -> np.ndarray:
    """Evenly spaced; or, for a method that needs aligned records, where the recording matches the template."""
    spare = len(values) - length
    if template is None or not spare:
        return np.linspace(0, spare, 1 + -(-spare * _HOPS_PER_WINDOW // length)).round().astype(int)
    from scipy import ndimage, signal

    wave = (template - template.mean(axis=0)).astype(np.float64)
    wave /= np.maximum(template.var(axis=0, dtype=np.float64) + template.mean(axis=0) ** 2, 1e-30)
    match = signal.oaconvolve(values.astype(np.float64), wave[::-1], mode="valid", axes=0).sum(axis=1)
    peaks = np.flatnonzero(match == ndimage.maximum_filter1d(match, 2 * length // _HOPS_PER_WINDOW // 2 + 1))
    # A maximum at an end may be a mere slope. Beside a true peak it is far lower, and is left out.
    peaks = peaks[((peaks > 0) & (peaks < spare)) | (match[peaks] >= match.max() - 1e-3 * abs(match.max()))]
    return peaks[np.unique(peaks * 2 * _HOPS_PER_WINDOW // length, return_index=True)[1]]


def _deciding_windows(
    chances: np.ndarray, objections: list[Objection | None], healthy: int | None
) -> tuple[list[int], Objection | None]:
    """The windows that the verdict rests on, and the objection if it is "unknown".

    A fault stands even if the station then trips and looks unfamiliar, but not if a sensor fails after it:
    the start of that failure may be what looked like a fault. "Healthy" needs every window to be familiar.
    """
    faulty = [objection is None and chances[k].argmax() != healthy for k, objection in enumerate(objections)]
    objected = [index for index, objection in enumerate(objections) if objection]
    if not any(faulty):
        return (objected[:1], objections[objected[0]]) if objected else (list(range(len(faulty))), None)
    first = faulty.index(True)
    for index in objected:
        if index > first and (objection := objections[index]) and objection.sensor:
            return [index], objection
    if healthy is None:
        return list(itertools.compress(range(len(faulty)), faulty)), None
    # The first faulty windows hold the onset. What follows is the fault's aftermath.
    return list(itertools.takewhile(faulty.__getitem__, range(first, len(faulty))))[:_HOPS_PER_WINDOW], None
