"""From a recording of any length, units and rate to one verdict."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Label
from hvdc_jax.data.recording import Recording
from hvdc_jax.diagnosis.novelty import Objection
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.channel_map import ChannelMapLike
from hvdc_jax.formats.conform import TooSlow, conform
from hvdc_jax.formats.read import read_recording
from hvdc_jax.models.arm_net import ArmNet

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
    if isinstance(model.network, ArmNet):
        from hvdc_jax.diagnosis import arm_verdict

        return arm_verdict.diagnose(model, recording, channel_map)
    origin, values = converted(model, recording, channel_map, model.channels, model.units, model.samples)
    starts = _window_starts(values, model.samples, envelope.template)
    windows = [values[start : start + model.samples] for start in starts]
    objections = [envelope.objection(window, model.channels) for window in windows]
    familiar = [index for index, objection in enumerate(objections) if objection is None]
    chances = np.zeros((len(windows), len(model.classes)))
    for first in range(0, len(familiar), _WINDOWS_AT_ONCE):
        block = familiar[first : first + _WINDOWS_AT_ONCE]
        chances[block] = model.predict_proba(np.stack([windows[index] for index in block]))

    healthy = None if model.healthy is None else model.classes.tolist().index(model.healthy)
    deciding, objection = _deciding_windows(chances, objections, healthy, model.method.settled)
    mean = chances[deciding].mean(axis=0)
    strongest = deciding[int(chances[deciding, mean.argmax()].argmax())]
    times = origin + starts / model.sample_rate
    span = times[deciding[0]], times[deciding[-1]] + (model.samples - 1) / model.sample_rate
    shown = windows[strongest].copy(), times[strongest]
    if objection:
        return ranked_verdict(model, None, objection.reason, span, shown, {})
    columns = model.details_of(windows[strongest][None], model.classes[[mean.argmax()]])
    return ranked_verdict(model, mean, "", span, shown, _first_row(columns))


def ranked_verdict(
    model: "Model",
    chances: np.ndarray | None,
    reason: str,
    span: tuple[float, float],
    shown: tuple[np.ndarray, float],
    details: Mapping[str, Any],
) -> Verdict:
    """From each class's probability, or from none and the reason for that. `shown` is a window and its time."""
    ranked: list[tuple[Label, float]] = [(UNKNOWN, 0.0)]
    if chances is not None:
        ranked = [(model.classes[k].item(), float(chances[k])) for k in np.argsort(-chances, kind="stable")]
    others = tuple(ranked[1 : 1 + _RUNNERS_UP])
    return Verdict(*ranked[0], others, reason, float(span[0]), float(span[1]), shown[0], float(shown[1]), details)


def _first_row(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The first record's details as plain values, less those that do not apply."""
    row = {name: np.asarray(column).tolist()[0] for name, column in columns.items()}
    return {name: value for name, value in row.items() if not pd.isna(value)}


def converted(
    model: "Model",
    recording: Recording,
    channel_map: ChannelMapLike,
    channels: Sequence[str],
    units: Sequence[str],
    least: int,
) -> tuple[float, np.ndarray]:
    """The time of the first sample, and `least` or more samples of these channels at the model's rate."""
    try:
        origin, values = conform(recording, channels, units, model.sample_rate, channel_map)
    except TooSlow as error:
        raise InputError(f"{error} `train --sample_rate={error.rate:g}` makes a model for this recorder.") from None
    # Recorders differ on whether a span includes its last instant, so one sample may be missing.
    require(
        len(values) >= least - 1,
        f"{recording.source or 'The recording'}: it is too short. It lasts {len(values) / model.sample_rate:.4g} s,"
        f" and the model needs {least / model.sample_rate:.4g} s.",
    )
    return origin, np.concatenate([values, values[-1:]]) if len(values) < least else values


def _window_starts(values: np.ndarray, length: int, template: np.ndarray | None) -> np.ndarray:
    """Evenly spaced; or, for a method that needs aligned records, where the recording matches the template."""
    spare = len(values) - length
    if template is None or not spare:
        return np.linspace(0, spare, 1 + -(-spare * _HOPS_PER_WINDOW // length)).round().astype(int)
    from scipy import fft, ndimage

    wave = (template - template.mean(axis=0)).astype(np.float64)
    wave /= np.maximum(template.var(axis=0, dtype=np.float64) + template.mean(axis=0) ** 2, 1e-30)
    size = fft.next_fast_len(len(values), real=True)  # scipy.signal would take a second to import.
    spectra = (
        fft.rfft(x.astype(np.float64), size) * fft.rfft(y, size).conj() for x, y in zip(values.T, wave.T, strict=True)
    )
    match = fft.irfft(sum(spectra), size)[: spare + 1]
    peaks = np.flatnonzero(match == ndimage.maximum_filter1d(match, 2 * length // _HOPS_PER_WINDOW // 2 + 1))
    # A maximum at an end may be a mere slope. Beside a true peak it is far lower, and is left out.
    peaks = peaks[((peaks > 0) & (peaks < spare)) | (match[peaks] >= match.max() - 1e-3 * abs(match.max()))]
    return peaks[np.unique(peaks * 2 * _HOPS_PER_WINDOW // length, return_index=True)[1]]


def _deciding_windows(
    chances: np.ndarray, objections: list[Objection | None], healthy: int | None, settled: bool
) -> tuple[list[int], Objection | None]:
    """The windows that the verdict rests on, and the objection if it is "unknown".

    A fault stands even if the station then trips and looks unfamiliar, but not if a sensor fails after it:
    the start of that failure may be what looked like a fault. "Healthy" needs every window to be familiar.
    """
    faulty = [objection is None and chances[k].argmax() != healthy for k, objection in enumerate(objections)]
    objected = [index for index, objection in enumerate(objections) if objection]
    if not any(faulty):
        return (objected[:1], objections[objected[0]]) if objected else (list(range(len(faulty))), None)
    found = list(itertools.compress(range(len(faulty)), faulty))
    for index in objected:
        if index > found[-1 if settled else 0] and (objection := objections[index]) and objection.sensor:
            return [index], objection
    if healthy is None or settled:
        return found[-_HOPS_PER_WINDOW:] if settled else found, None
    # The first faulty windows hold the onset. What follows is the fault's aftermath.
    return list(itertools.takewhile(faulty.__getitem__, range(found[0], len(faulty))))[:_HOPS_PER_WINDOW], None
