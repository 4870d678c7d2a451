"""What a decision rule is, what it may ask of a model, and the steps that all rules share.

A model has one rule. `diagnose`, `monitor`, `evaluate` and calibration all go through it, and on a record of the
training length it starts from the very logits that `predict` ranks.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol, Self

import flax.linen as nn
import jax
import numpy as np
from scipy import special

from hvdc_jax.data.dataset import Dataset, Label
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.baseline import Baseline
from hvdc_jax.decision.novelty import Envelope
from hvdc_jax.decision.verdict import UNKNOWN, Details, Finding, Verdict
from hvdc_jax.errors import InputError, require
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.conform import TooSlow, conform
from hvdc_jax.trees import Variables

_RUNNERS_UP = 2


class Trained(Hashable, Protocol):
    """A model, as its rule sees it. `Model` describes each member."""

    @property
    def network(self) -> nn.Module: ...
    @property
    def variables(self) -> Variables: ...
    @property
    def classes(self) -> np.ndarray: ...
    @property
    def channels(self) -> tuple[str, ...]: ...
    @property
    def units(self) -> tuple[str, ...]: ...
    @property
    def sample_rate(self) -> float: ...
    @property
    def samples(self) -> int: ...
    @property
    def decimation(self) -> int: ...
    @property
    def healthy(self) -> Label | None: ...
    @property
    def label_unit(self) -> str | None: ...
    @property
    def rule(self) -> "Rule": ...
    @property
    def envelope(self) -> Envelope | None: ...
    @property
    def baseline(self) -> Baseline | None: ...
    def scaled(self, signals: jax.Array) -> jax.Array: ...
    def logits(self, records: np.ndarray) -> np.ndarray: ...
    def details_at(self, record: np.ndarray, label: Label, start: float) -> Details: ...


class Answer(NamedTuple):
    """A class, and the part of the signals that speaks for it. Places are counted in samples."""

    target: int  # Its index among the classes.
    logits: np.ndarray  # [class], calibrated.
    first: int
    last: int
    window: int  # The start of the record-long window that counted most.
    onset: int | None = None  # Where it began, if that is before the part.


class Decision(NamedTuple):
    """What a rule makes of some signals. With a `reason` the label is "unknown", and `answer` only says where."""

    answer: Answer
    findings: tuple[Answer, ...] = ()
    reason: str = ""


class Rule(Protocol):
    """A frozen dataclass. Its plain fields are the numbers that are stored with a model, apart from its weights."""

    @property
    def temperature(self) -> float:
        """What the network's logits are divided by."""

    @property
    def aligned(self) -> bool:
        """Whether records must start at the same point on the wave as in training."""

    def fitted(self, model: Trained, data: Dataset, rows: np.ndarray) -> Self:
        """With the numbers that follow from the model's own training rows."""

    def calibrated(self, temperature: float, logits: np.ndarray, targets: np.ndarray, healthy: int | None) -> Self:
        """With the numbers that follow from the calibrated [record, class] logits of held-out records."""

    def shortest(self, model: Trained) -> int:
        """The fewest samples that it can decide on."""

    def decide(self, model: Trained, signals: np.ndarray, logits: np.ndarray | None = None) -> Decision:
        """On [time, channel] signals of any length. Whoever has a training-length record's logits may pass them."""

    def diagnose(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> Verdict:
        """Converts a recording to the model's channels, units and rate, and words the decision on it."""


def healthy_index(model: Trained | Dataset) -> int | None:
    """Where the healthy label stands among the classes."""
    return None if model.healthy is None else model.classes.tolist().index(model.healthy)


def converted(
    model: Trained,
    recording: Recording,
    channel_map: ChannelMap,
    columns: Sequence[int],
    least: int,
    least_rate: float | None = None,
) -> tuple[float, np.ndarray]:
    """The time of the first sample, and `least` or more samples of some of the model's channels at its rate.

    With `least_rate`, a recording that is that slow is taken too, and a gap in it comes back as NaN.
    """
    channels, units = ([names[column] for column in columns] for names in (model.channels, model.units))
    try:
        origin, values = conform(
            recording,
            channels,
            units,
            model.sample_rate,
            channel_map,
            gaps=least_rate is not None,
            least_rate=least_rate,
        )
    except TooSlow as error:
        raise InputError(f"{error} `train --sample_rate={error.rate:g}` makes a model for this recorder.") from None
    # Recorders differ on whether a span includes its last instant, so one sample may be missing.
    require(
        len(values) >= least - 1,
        f"{recording.source or 'The recording'}: it is too short. It lasts {len(values) / model.sample_rate:.4g} s,"
        f" and the model needs {least / model.sample_rate:.4g} s.",
    )
    return origin, np.concatenate([values, values[-1:]]) if len(values) < least else values


def verdict_of(model: Trained, decision: Decision, signals: np.ndarray, origin: float, kind: str = "fault") -> Verdict:
    """Puts a decision in labels and seconds, with each finding's details. `origin` is the first sample's time."""

    def time_of(sample: int) -> float:
        return round(origin + sample / model.sample_rate, 9)

    def window_of(answer: Answer) -> np.ndarray:
        return signals[answer.window : answer.window + model.samples].copy()

    def finding_of(answer: Answer) -> Finding:
        label = model.classes[answer.target].item()
        details = model.details_at(window_of(answer), label, time_of(answer.window))
        time = float(details.get("onset", time_of(answer.first if answer.onset is None else answer.onset)))
        return Finding(kind, time, float(special.softmax(answer.logits)[answer.target]), label, details)

    # Of two faults, the one that began first may have shown last.
    found = sorted(((finding_of(answer), answer) for answer in decision.findings), key=lambda pair: pair[0].time)
    answer, findings = found[0][1] if found else decision.answer, tuple(finding for finding, _ in found)
    ranked: list[tuple[Label, float]] = [(UNKNOWN, 0.0)]
    if not decision.reason:
        chances = special.softmax(answer.logits)
        others = [k for k in np.argsort(-chances, kind="stable") if k != answer.target][:_RUNNERS_UP]
        ranked = [(model.classes[k].item(), float(chances[k])) for k in (answer.target, *others)]
    return Verdict(
        *ranked[0],
        runners_up=tuple(ranked[1:]),
        reason=decision.reason,
        start=time_of(answer.first),
        end=time_of(answer.last),
        signals=window_of(answer),
        signals_start=time_of(answer.window),
        details=findings[0].details if findings and not decision.reason else {},
        findings=findings,
    )
