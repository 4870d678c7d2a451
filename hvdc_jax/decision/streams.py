"""The rule of a causal model, which scores a frame every few samples and so can follow a stream.

A site, such as an MMC's arm, is at fault from the first frame in which its alarm score passes the threshold, or its
mean over the last frames a lower one. That is all that a stream can go by. A recording also ends, so its threshold need
outlast only its own length. If it raised no alarm, the record-long window around its highest score is classified as
`predict` would, with the odds of "healthy" raised by the recording's length.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self, cast

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.dataset import Dataset, Label
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision import windows
from hvdc_jax.decision.alarm import Companion
from hvdc_jax.decision.novelty import records_of
from hvdc_jax.decision.rule import Answer, Decision, Trained, converted, healthy_index, verdict_of
from hvdc_jax.decision.verdict import Verdict
from hvdc_jax.errors import require
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.trees import Array

_TAIL = 30  # Rare healthy scores are foreseen from the highest quarter, and from at most so many.
_LEAST_THRESHOLD = 3.0
LEAST_DETECTION = 0.95
_AFTER_ALARM = 0.4  # The share of a deciding window that follows its alarm.
_BLOCK = 96  # Frames of a recording that are worked out at a time, so that one compiled program serves every length.


class Causal(Protocol):
    """A linen module that can follow a stream. Its `__call__` classifies a whole record, as any module's does."""

    stride: int  # Samples from one frame to the next.
    reach: int  # Samples that a frame depends on.

    def frames(self, x: jax.Array) -> jax.Array:
        """[batch, frame, class] logits. Frame f sees `reach` samples of [batch, time, channel] from `f * stride` on."""


class Flag(NamedTuple):
    """A quality flag: why a frame's samples are not to be trusted."""

    reason: str
    silences: bool  # Whether the frame can raise no alarm.
    voids: bool  # Whether an alarm close by may be its doing, so that a recording's verdict is "unknown".


class Framing(NamedTuple):
    """How a model reads a stream. Lengths are in samples at the model's rate."""

    hop: int
    reach: int
    lead: int  # Further samples before a frame's reach, for comparisons and means. Before a stream they are zeros.
    columns: tuple[int, ...]  # The model's channels that it reads.
    sites: tuple[Label, ...]  # The label of each place where it looks for a fault.
    variants: tuple[str, ...]  # The kinds of fault that it tells apart at a site.
    flags: tuple[Flag, ...]  # The first is that of a sound frame.

    def ends(self, frames: np.ndarray | int) -> np.ndarray:
        """The last sample of each of these frames."""
        return np.asarray(self.reach - 1 + frames * self.hop)

    def widened(self, values: Array, channels: int) -> Array:
        """[time, column] values, of NumPy or JAX, among all of a model's channels. The others are zeros."""
        if self.columns == tuple(range(channels)):
            return values
        places = np.array([self.columns.index(k) if k in self.columns else 0 for k in range(channels)])
        return values[:, places] * np.isin(range(channels), self.columns)


class Frames(NamedTuple):
    """What a model makes of each frame."""

    evidence: np.ndarray  # [frame, site, variant] log-odds against "healthy".
    score: np.ndarray  # [frame, site]: what raises an alarm. It is minus infinity where a flag silences it.
    lasting: np.ndarray  # [frame, site]: its mean over the last `lasting_frames`.
    flag: np.ndarray  # [frame] indices into the framing's flags.


class Remarks(NamedTuple):
    """What a rule has to say of signals as a whole. Mostly that is nothing."""

    objection: str = ""  # Why the model is not made for them, so that nothing it finds can be trusted.
    correction: str = ""  # What it corrects in them.
    caveat: str = ""  # Why its silence says little, whatever the signals.


SOUND = Flag("", silences=False, voids=False)


@dataclasses.dataclass(frozen=True)
class StreamRule:
    """The rule for a `Causal` module. A method that knows more of its signals overrides `framing` and `frames`.

    Attributes:
        temperature: What the network's logits are divided by.
        threshold: The score above which a site raises an alarm.
        lasting_frames: A disturbance scores high for a moment, and a fault for long. So the mean score of so many
            frames raises an alarm too.
        lasting_discount: By how much the threshold of that mean is lower.
        tail_scale: The odds of "healthy" rise by this for each e-fold of a recording's length over a training record's.
        ghost_margin: A site raises no alarm in a frame where another's score is higher by more than this.
        alarm_hours: The hours of healthy running that the threshold is meant to outlast.
        detection: The share of the held-out faults that it found. "Healthy" needs 95 %.
    """

    temperature: float = 1.0
    threshold: float = _LEAST_THRESHOLD
    lasting_frames: int = 1
    lasting_discount: float = 0.0
    tail_scale: float = 1.0
    ghost_margin: float = 0.0
    alarm_hours: float = 40.0
    detection: float = 1.0

    aligned = False
    kind = "fault"
    least_rate_share = 1.0  # Of the model's sample rate, that a recorder needs.

    def framing(self, model: Trained) -> Framing:
        """How the model reads a stream."""
        network, step = cast(Causal, model.network), model.decimation
        require(
            model.healthy is not None, "A model that follows streams needs a healthy class. Name it in the data set."
        )
        faults = tuple(label for label in model.classes.tolist() if label != model.healthy)
        flags = SOUND, Flag("values are missing", silences=True, voids=False)
        hop, columns = network.stride * step, tuple(range(len(model.channels)))
        return Framing(hop, network.reach * step, (self.lasting_frames - 1) * hop, columns, faults, ("",), flags)

    def frames(self, model: Trained, signals: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The evidence, the score and the flag of raw [time, channel] signals that start with the lead.

        The first `lasting_frames - 1` frames end within the lead.
        """
        framing, healthy = self.framing(model), healthy_index(model)
        is_known = jnp.isfinite(signals)
        inputs = model.scaled(jnp.where(is_known, signals, 0)[None])
        logits = jnp.asarray(model.network.apply(model.variables["network"], inputs, method="frames"))[0]
        odds = (logits - logits[:, healthy, None])[:, np.flatnonzero(model.classes != model.healthy)]
        gaps = jnp.cumsum(jnp.pad(~is_known.all(axis=1), (1, 0)).astype(jnp.int32))
        starts = np.arange(len(odds)) * framing.hop
        return odds[..., None], odds, (gaps[starts + framing.reach] > gaps[starts]).astype(jnp.int32)

    def columns_in(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> tuple[int, ...]:
        """The model's channels to take from a recording. `completed` works out any others that it reads."""
        return self.framing(model).columns

    def further_channels(self, recording: Recording, channel_map: ChannelMap) -> tuple[list[str], list[str]]:
        """The names and the units of the recording's channels that its `companion` follows."""
        return [], []

    def companion(self, model: Trained, channels: Sequence[str], sample_rate: float) -> Companion | None:
        """What follows these further channels of a stream, if anything does."""
        return None

    def completed(self, values: np.ndarray) -> np.ndarray:
        """All the [time, column] values that it reads, from those that a recorder has."""
        return values

    def remarks(self, model: Trained, signals: np.ndarray) -> Remarks:
        """On [time, channel] signals as a whole."""
        return Remarks()

    def judged_frames(self, model: Trained, signals: jax.Array) -> tuple[jax.Array, ...]:
        """The fields of `Frames`, from `frames`. It is pure, and the same on every device."""
        with jax.default_matmul_precision("highest"):
            evidence, score, flag = self.frames(model, signals)
        is_silenced = jnp.array([one.silences for one in self.framing(model).flags])[flag]
        score, early = jnp.where(is_silenced[:, None], -jnp.inf, score), self.lasting_frames - 1
        total = functools.reduce(jnp.add, (score[k : k + len(score) - early] for k in range(self.lasting_frames)))
        return evidence[early:], score[early:], total / self.lasting_frames, flag[early:]

    def alarms(self, score: Array, lasting: Array) -> Array:
        """Where [..., site] scores and their means, of NumPy or JAX, raise an alarm."""
        is_high = (score > self.threshold) | (lasting > self.threshold - self.lasting_discount)
        return is_high & (score >= score.max(axis=-1, keepdims=True) - self.ghost_margin)

    def shortest(self, model: Trained) -> int:
        return self.framing(model).reach + 1

    def fitted(self, model: Trained, data: Dataset, rows: np.ndarray) -> Self:
        """Sets the threshold from the healthy records among the rows."""
        healthy = rows[data.labels[rows] == data.healthy]
        peaks = [self.scan(model, record).score.max() for record in records_of(data, healthy)]
        hours = len(healthy) * (model.samples - self.framing(model).reach + 1) / model.sample_rate / 3600
        return dataclasses.replace(self, threshold=threshold_over(peaks, hours, self.alarm_hours))

    def calibrated(self, temperature: float, logits: np.ndarray, targets: np.ndarray, healthy: int | None) -> Self:
        scale = 1.0
        if healthy is not None and np.sum(targets == healthy) > 1:
            own = logits[targets == healthy]
            scale = max(tail_of(np.delete(own, healthy, axis=1).max(axis=1) - own[:, healthy])[1], scale)
        is_found = logits[targets != healthy].argmax(axis=1) != healthy
        detection = float(is_found.mean()) if len(is_found) else 0.0
        return dataclasses.replace(self, temperature=temperature, tail_scale=scale, detection=detection)

    def scan(self, model: Trained, signals: np.ndarray) -> Frames:
        """The whole frames of a recording's raw [time, channel] signals. There must be one."""
        framing = self.framing(model)
        return self.scan_blocks(model, np.pad(signals[:, framing.columns], [(framing.lead, 0), (0, 0)]), _BLOCK)

    def scan_blocks(self, model: Trained, signals: np.ndarray, block: int) -> Frames:
        """The whole frames of [time, column] signals that start with their lead, in blocks of so many."""
        framing = self.framing(model)
        reach, program = framing.lead + framing.reach, _program(model)
        count, length = (len(signals) - reach) // framing.hop + 1, reach + (block - 1) * framing.hop
        blocks = []
        for start in range(0, count * framing.hop, block * framing.hop):
            padded = np.zeros((length, signals.shape[1]), np.float32)
            padded[: len(signals) - start] = signals[start : start + length]
            blocks.append(program(padded))
        return Frames(*(np.concatenate(parts)[:count] for parts in zip(*blocks, strict=True)))

    def converted(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> tuple[float, np.ndarray]:
        """The time of the first sample, and [time, channel] signals as the model takes them. A gap is NaN."""
        columns, least_rate = self.columns_in(model, recording, channel_map), self.least_rate_share * model.sample_rate
        origin, values = converted(model, recording, channel_map, columns, self.shortest(model), least_rate)
        return origin, self.framing(model).widened(self.completed(values), len(model.channels))

    def diagnose(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> Verdict:
        origin, signals = self.converted(model, recording, channel_map)
        return verdict_of(model, self.decide(model, signals), signals, origin, self.kind)

    def decide(self, model: Trained, signals: np.ndarray, logits: np.ndarray | None = None) -> Decision:
        framing, frames, classes = self.framing(model), self.scan(model, signals), model.classes.tolist()
        leeway = max(self.threshold - _LEAST_THRESHOLD - self._length_penalty(model, signals), 0)
        is_alarm = self.alarms(frames.score + leeway, frames.lasting)
        # Each site that raises an alarm, by the frame in which it first does.
        alarms = sorted(
            (int(is_alarm[:, site].argmax()), site) for site in np.flatnonzero(is_alarm.any(axis=0)).tolist()
        )
        frame, site = alarms[0] if alarms else divmod(int(frames.score.argmax()), len(framing.sites))
        first = _answer(model, framing, frames, signals, frame, logits)

        if (flags := _objecting_flags(model, framing, frames, frame if alarms else None)).any():
            flagged = _answer(model, framing, frames, signals, int(flags.argmax()), first.logits)
            return Decision(flagged, reason=framing.flags[flags.max()].reason)
        if objection := self.remarks(model, signals).objection:
            return Decision(first, reason=objection)
        if framing.sites[site] not in classes and frames.score[frame, site] > 0:
            return Decision(first, reason=f"it looks like {framing.sites[site]}, which is not among the classes")
        if not alarms:
            return self._without_alarm(model, signals, first)

        found = {classes.index(framing.sites[site]): frame for frame, site in alarms if framing.sites[site] in classes}
        findings = []
        for target, own_frame in found.items():
            answer = first if own_frame == frame else _answer(model, framing, frames, signals, own_frame, logits)
            is_other_finding = np.isin(range(len(classes)), list(found.keys() - {target}))  # That is no rival to this.
            findings.append(answer._replace(target=target, logits=np.where(is_other_finding, -np.inf, answer.logits)))
        return Decision(findings[0], tuple(findings))

    def healthy_if_earned(self, model: Trained, signals: np.ndarray, answer: Answer) -> Decision:
        """The healthy answer for signals in which nothing was found, unless a fault might have been missed there."""
        if self.detection < LEAST_DETECTION:
            return Decision(answer, reason=self.too_few_found)
        return windows.healthy_if_alike(model, signals, windows.window_starts(signals, model.samples), answer)

    @property
    def too_few_found(self) -> str:
        """The reason for "unknown" where the held-out records speak against the model."""
        return (
            f"nothing was found, but the model found only {self.detection:.0%} of its held-out faults. Train it on more"
            " records, or on channels in which the faults show"
        )

    def _length_penalty(self, model: Trained, signals: np.ndarray) -> float:
        """By how much the highest healthy score of a recording passes that of one training record.

        It grows with the logarithm of the length, and at least so fast as to reach the threshold in `alarm_hours`.
        """
        records_outlasted = self.alarm_hours * 3600 * model.sample_rate / model.samples
        scale = (self.threshold - _LEAST_THRESHOLD) / np.log(max(records_outlasted, np.e))
        return float(max(scale, self.tail_scale) * np.log(max(len(signals) / model.samples, 1)))

    def _without_alarm(self, model: Trained, signals: np.ndarray, answer: Answer) -> Decision:
        if (healthy := healthy_index(model)) is None:
            return Decision(answer, reason="it raises no alarm, and no class is the healthy one")
        logits = answer.logits.copy()
        logits[healthy] += self._length_penalty(model, signals)
        answer = answer._replace(target=int(logits.argmax()), logits=logits)
        if answer.target != healthy:
            return Decision(answer, (answer,))
        return self.healthy_if_earned(model, signals, answer._replace(first=0, last=len(signals) - 1))


def threshold_over(peaks: Sequence[float] | np.ndarray, hours: float, alarm_hours: float) -> float:
    """The score that healthy running passes once in `alarm_hours`, from the peaks of its pieces, `hours` in all.

    It extends the highest peaks along an exponential tail: the peaks-over-threshold method.
    """
    peaks = np.array(peaks)[np.isfinite(peaks)]
    if len(peaks) < 2:
        return float(np.max(peaks, initial=_LEAST_THRESHOLD))
    base, scale, count = tail_of(peaks)
    return float(max(base + scale * np.log(count * alarm_hours / hours), peaks.max(), _LEAST_THRESHOLD))


def tail_of(values: np.ndarray) -> tuple[float, float, int]:
    """A high value, the mean excess of those above it, and their count."""
    base, *above = np.sort(values)[-min(len(values) // 4 + 2, _TAIL + 1) :].tolist()
    return base, float(np.mean(above)) - base, len(above)


def _objecting_flags(model: Trained, framing: Framing, frames: Frames, alarm: int | None) -> np.ndarray:
    """[frame] flags that make the verdict "unknown", and 0 for the rest.

    An alarm stands even if the converter then trips. Anything less needs every frame to be sound.
    """
    if alarm is None:
        return frames.flag
    records_later = (np.arange(len(frames.flag)) - alarm) * framing.hop / model.samples
    voids = np.array([flag.voids for flag in framing.flags])[frames.flag]
    return np.where(voids & (records_later >= -1) & (records_later < _AFTER_ALARM), frames.flag, 0)


def _answer(
    model: Trained, framing: Framing, frames: Frames, signals: np.ndarray, frame: int, logits: np.ndarray | None
) -> Answer:
    """With the logits of the window around a frame, which stops short of unsound frames where it can."""
    end = int(framing.ends(frame))
    unsound = framing.ends(frame + np.flatnonzero(frames.flag[frame:] > frames.flag[frame])) - framing.hop + 1
    stop = min(end + round(_AFTER_ALARM * model.samples), len(signals), *unsound[:1].tolist())
    start = max(stop - model.samples, 0)
    window = signals[start : start + model.samples]
    logits = model.logits(np.nan_to_num(window)[None])[0] if logits is None else logits
    return Answer(int(logits.argmax()), logits, end - framing.reach + 1, start + len(window) - 1, start)


@functools.lru_cache(maxsize=8)
def _program(model: Trained) -> jax.stages.Wrapped:
    """No threshold enters it, so it serves the model under any."""
    return jax.jit(functools.partial(cast(StreamRule, model.rule).judged_frames, model))
