"""The rule of a model that classifies whole records: it reads a longer recording in windows of their length."""

import dataclasses
from typing import Self

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision import segments
from hvdc_jax.decision.novelty import Objection
from hvdc_jax.decision.rule import Answer, Decision, Trained, converted, healthy_index, verdict_of
from hvdc_jax.decision.verdict import Verdict
from hvdc_jax.errors import listed
from hvdc_jax.formats.channel_map import ChannelMap

_HOPS_PER_WINDOW = 4
_WINDOWS_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class WindowRule:
    """Weighs the evidence of the windows that are like the training records, and lists the faults that it finds.

    A fault stands even if the station then trips and looks unfamiliar, but not if a sensor fails after it: the start
    of that failure may be what looked like a fault. "Healthy" needs every window to be like the healthy records.

    Attributes:
        aligned: Whether records must start at the same point on the wave as in training.
        settled: Whether the model knows faults only once their transient is over. The last windows then decide.
        temperature: What the network's logits are divided by.
        tail_scale: How far the odds of a wrong class stray, as `segments` explains.
    """

    aligned: bool = False
    settled: bool = False
    temperature: float = 1.0
    tail_scale: float = 1.0

    def fitted(self, model: Trained, data: Dataset, rows: np.ndarray) -> Self:
        return self

    def calibrated(self, temperature: float, logits: np.ndarray, targets: np.ndarray, healthy: int | None) -> Self:
        scale = segments.tail_scale(logits, targets, healthy)
        return dataclasses.replace(self, temperature=temperature, tail_scale=scale)

    def shortest(self, model: Trained) -> int:
        return model.samples

    def diagnose(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> Verdict:
        origin, signals = converted(model, recording, channel_map, range(len(model.channels)), model.samples)
        return verdict_of(model, self.decide(model, signals), signals, origin)

    def decide(self, model: Trained, signals: np.ndarray, logits: np.ndarray | None = None) -> Decision:
        healthy, (starts, objections) = healthy_index(model), familiar_windows(model, signals)
        if not len(starts):
            return _unknown(model, min(objections), objections[min(objections)].reason)
        logits = window_logits(model, signals, starts) if logits is None else logits[None]
        findings = self._findings(model, starts, logits)

        if not findings:
            assert healthy is not None
            if objections:
                return _unknown(model, min(objections), objections[min(objections)].reason)
            return healthy_if_alike(model, signals, starts, _answer(model, healthy, starts, logits))
        for start, objection in objections.items():
            if objection.sensor and start > findings[0].first:
                return _unknown(model, start, objection.reason)
        if healthy is None and len({finding.target for finding in findings}) > 1:
            labels = listed(repr(model.classes[finding.target].item()) for finding in findings)
            return Decision(
                findings[0], findings, f"its parts disagree: {labels} in turn, and no class is the healthy one"
            )
        return Decision(findings[0], findings)

    def _findings(self, model: Trained, starts: np.ndarray, logits: np.ndarray) -> tuple[Answer, ...]:
        """The segments that are not healthy, in order of time."""
        fresh = np.minimum(np.diff(starts) / model.samples, 1) / 2  # Of a window, on either side.
        weights = np.r_[0.5, fresh] + np.r_[fresh, 0.5]
        faults = [
            one for one in segments.segments(logits, weights, self.tail_scale) if one.target != healthy_index(model)
        ]
        if self.settled and faults:
            last = faults[-1].windows[-_HOPS_PER_WINDOW:]
            answer = _answer(model, int(logits[last].mean(axis=0).argmax()), starts[last], logits[last])
            # It began where the last healthy window ends. Those in its transient are faulty, or unfamiliar.
            healthy = np.setdiff1d(range(last[0]), [window for fault in faults for window in fault.windows])
            return (answer._replace(onset=int(starts[healthy[-1]]) + model.samples if len(healthy) else 0),)
        # Windows that hold an onset may look like another class. They all overlap the longer segment beside them.
        kept: list[segments.Segment] = []
        for fault in sorted(faults, key=lambda one: (-len(one.windows), -logits[one.windows, one.target].sum())):
            own = starts[fault.windows]
            if not any(
                starts[other.windows[0]] - model.samples < own[0]
                and own[-1] < starts[other.windows[-1]] + model.samples
                for other in kept
            ):
                kept.append(fault)
        kept.sort(key=lambda one: one.windows[0])
        return tuple(_answer(model, one.target, starts[one.windows], logits[one.windows]) for one in kept)


def familiar_windows(model: Trained, signals: np.ndarray) -> tuple[np.ndarray, dict[int, Objection]]:
    """The starts of the windows that are like the training records, and the objection to each other one."""
    envelope = model.envelope
    starts = window_starts(signals, model.samples, envelope.template if envelope else None)
    objections = {
        int(start): objection
        for start in starts
        if envelope and (objection := envelope.objection(signals[start : start + model.samples], model.channels))
    }
    return np.setdiff1d(starts, list(objections)) if objections else starts, objections


def healthy_if_alike(model: Trained, signals: np.ndarray, starts: np.ndarray, answer: Answer) -> Decision:
    """The healthy answer, unless one of the windows at these starts is unlike the healthy training records."""
    windows = (signals[start : start + model.samples] for start in starts)
    if model.baseline and (stray := model.baseline.objection(windows, len(starts), model.channels)):
        return _unknown(model, int(starts[stray[0]]), stray[1])
    return Decision(answer)


def window_starts(signals: np.ndarray, length: int, template: np.ndarray | None = None) -> np.ndarray:
    """Evenly spaced; or, for a method that needs aligned records, where the signals match the template."""
    spare = max(len(signals) - length, 0)
    if template is None or not spare:
        return np.linspace(0, spare, 1 + -(-spare * _HOPS_PER_WINDOW // length)).round().astype(int)
    from scipy import ndimage, signal

    wave = (template - template.mean(axis=0)).astype(np.float64)
    wave /= np.maximum(template.var(axis=0, dtype=np.float64) + template.mean(axis=0) ** 2, 1e-30)
    match = np.zeros(spare + 1)
    for channel, pattern in zip(signals.T, wave.T, strict=True):
        match += signal.correlate(channel.astype(np.float64), pattern, "valid")
    peaks = np.flatnonzero(match == ndimage.maximum_filter1d(match, length // _HOPS_PER_WINDOW + 1))
    # A maximum at an end may be a mere slope. Beside a true peak it is far lower, and is left out.
    peaks = peaks[((peaks > 0) & (peaks < spare)) | (match[peaks] >= match.max() - 1e-3 * abs(match.max()))]
    return peaks[np.unique(peaks * 2 * _HOPS_PER_WINDOW // length, return_index=True)[1]]


def window_logits(model: Trained, signals: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[window, class], of the record-long windows at these starts."""
    blocks = (starts[first : first + _WINDOWS_AT_ONCE] for first in range(0, len(starts), _WINDOWS_AT_ONCE))
    return np.concatenate([model.logits(signals[block[:, None] + np.arange(model.samples)]) for block in blocks])


def _answer(model: Trained, target: int, starts: np.ndarray, logits: np.ndarray) -> Answer:
    """Its logits are the windows' mean and not their sum, since the errors of one recording's windows go together."""
    strongest = int(starts[logits[:, target].argmax()])
    return Answer(target, logits.mean(axis=0), int(starts[0]), int(starts[-1]) + model.samples - 1, strongest)


def _unknown(model: Trained, start: int, reason: str) -> Decision:
    return Decision(Answer(0, np.zeros(len(model.classes)), start, start + model.samples - 1, start), reason=reason)
