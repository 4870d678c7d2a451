"""Watching a stream of samples: a pure `step` from one state to the next."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from hvdc_jax.data.names import NameIndex
from hvdc_jax.data.recording import Recording
from hvdc_jax.data.resampling import RATE_TOLERANCE
from hvdc_jax.decision.alarm import Alarm, Companion
from hvdc_jax.decision.streams import Frames, Framing, Remarks, StreamRule
from hvdc_jax.decision.verdict import OPEN_SWITCH, UNKNOWN
from hvdc_jax.diagnosis.model import Model, as_model
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.settings import like

_QUIET_TIME = 0.5  # Seconds without its cause, after which an alarm or a notice may come again.
_MOST_AT_ONCE = 2**16  # Samples. It bounds the working memory, whatever the caller hands over.
# Frames are worked out in blocks of this many, counted from a stream's start, so that no rounding depends on how the
# samples arrived.
_BLOCK = 32
_REMARKS_EVERY = 1000  # Frames.


class State(NamedTuple):
    """All that a monitor remembers. Its size is bounded."""

    received: int  # Samples so far.
    recent: np.ndarray  # The last of them, which the rate conversion still needs.
    converted: int  # Samples so far at the model's rate.
    pending: np.ndarray  # Those of the unfinished block, and as many before it as its frames and details need.
    frames: int  # Judged so far.
    last_seen: tuple[float, ...]  # The last frame with an alarm at each site, and then with each quality flag.
    remarks: Remarks = Remarks()  # The last that the rule made of the stream as a whole.
    companion: object = None  # The state of what follows further channels.


@dataclasses.dataclass(frozen=True)
class Monitor:
    """A model that follows streams, watching samples that arrive at `sample_rate` Hz, by default its own.

    A fault that lasts gives one alarm, and each site has its own. How the samples are cut into chunks changes
    nothing. A `threshold` under the model's own gives earlier alarms, and more false ones. `channels` names
    the columns of the samples, where they are not just the `inputs`: an MMC's valve is then watched too.
    """

    model: Model
    sample_rate: float | None = None
    threshold: float | None = None
    channels: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", as_model(self.model))
        object.__setattr__(self, "channels", tuple(map(str, self.channels)))
        rate, needed = self.sample_rate and like(1.0, self.sample_rate, "sample_rate"), self.model.sample_rate
        require(rate is None or 0 < rate < math.inf, f"sample_rate must be a positive number of Hz, not {rate!r}.")
        require(
            self.threshold is None or math.isfinite(self.threshold), f"threshold must be finite, not {self.threshold}."
        )
        require(
            self._ratio * (1 + RATE_TOLERANCE) >= self._rule.least_rate_share,
            f"The samples come at {self._ratio * needed:g} Hz, and the model needs"
            f" {self._rule.least_rate_share * needed:.0f} Hz."
            f" `train --sample_rate={self._ratio * needed:g}` makes a model for this recorder.",
        )

    @property
    def inputs(self) -> tuple[list[str], list[str]]:
        """The names and the units of the channels that `step` takes."""
        columns = self._framing.columns
        return [self.model.channels[k] for k in columns], [self.model.units[k] for k in columns]

    def start(self) -> State:
        """The state before the first sample."""
        framing = self._framing
        before = np.zeros((self._history, len(framing.columns)), np.float32)
        never = (-math.inf,) * (len(framing.sites) + len(framing.flags) - 1)
        return State(0, before[:0], 0, before, 0, never, companion=self._companion and self._companion.start())

    def step(self, state: State, samples: ArrayLike) -> tuple[State, list[Alarm]]:
        """Takes the next [time, channel] samples of the `inputs`, such as `Ia Ib Ic iap ibp icp ian ibn icn`.

        An MMC's six arm currents will do too. Returns the new state, and the alarms that they raise. Times
        count from the first sample.
        """
        require(isinstance(state, State), "`step` takes the state first: that of `start`, or of the last `step`.")
        try:
            with np.errstate(over="ignore"):
                samples = np.atleast_2d(np.asarray(samples, np.float32))
        except (TypeError, ValueError):
            raise InputError(f"`step` takes an array, not {type(samples).__name__}. `monitor` takes a file.") from None
        further = samples[:, :0]
        if self.channels:
            require(
                samples.shape[1:] == (len(self.channels),),
                f"Expected [time, channel] samples of {len(self.channels)} channels, not the shape {samples.shape}.",
            )
            samples, further = (samples.take(columns, axis=1) for columns in self._columns)
        samples = self._rule.completed(samples)
        require(
            samples.shape[1:] == (len(self._framing.columns),),
            f"Expected [time, channel] samples of {' '.join(self.inputs[0])}, but their shape is {samples.shape}.",
        )
        alarms: list[Alarm] = []
        for first in range(0, len(samples), _MOST_AT_ONCE):
            state, raised = self._judged(self._converted(state, samples[first : first + _MOST_AT_ONCE]))
            alarms += raised
        if self._companion:
            companion, alarms = self._companion.step(state.companion, samples, further, alarms)
            state = state._replace(companion=companion)
        return state, alarms

    @functools.cached_property
    def _names(self) -> tuple[list[str], list[str]]:
        """Of the model's own channels among `channels`, and of the further ones that its rule has a use for."""
        count = len(self.channels)
        empty = Recording(np.empty(0), np.empty((0, count)), tuple(self.channels), ("",) * count)
        own = [self.model.channels[k] for k in self._rule.columns_in(self.model, empty, ChannelMap())]
        return own, self._rule.further_channels(empty, ChannelMap())[0]

    @functools.cached_property
    def _columns(self) -> list[np.ndarray]:
        index, column_of = NameIndex(self.channels), {name: column for column, name in enumerate(self.channels)}
        missing = [name for name in self._names[0] if index.find(name) is None]
        require(not missing, f"The model needs {listed(missing, 9)}, which `channels` does not name.")
        return [np.array([column_of[str(index.find(name))] for name in names], int) for names in self._names]

    @functools.cached_property
    def _companion(self) -> Companion | None:
        return self._rule.companion(self.model, self._names[1], self._ratio * self.model.sample_rate)

    @functools.cached_property
    def _rule(self) -> StreamRule:
        rule = stream_rule(self.model, "Monitoring")
        return rule if self.threshold is None else dataclasses.replace(rule, threshold=self.threshold)

    @functools.cached_property
    def _framing(self) -> Framing:
        return self._rule.framing(self.model)

    @property
    def _history(self) -> int:
        """The samples that are kept from before a block: its lead, and a record's length for an alarm's details."""
        return max(self._framing.lead, self.model.samples - self._framing.reach)

    @property
    def _ratio(self) -> float:
        return (self.sample_rate or self.model.sample_rate) / self.model.sample_rate

    @property
    def _lookahead(self) -> int:
        """The samples past its own time that a converted sample needs."""
        return math.ceil(self._ratio) - (self._ratio % 1 == 0)

    def _converted(self, state: State, samples: np.ndarray) -> State:
        """Brings samples to the model's rate under a triangular window. A sharper filter would delay the alarm."""
        ratio, side, received = self._ratio, self._lookahead, state.received + len(samples)
        recent = np.concatenate([state.recent, samples])
        places = np.arange(state.converted, math.ceil(received / ratio) + 1) * ratio
        places = places[np.floor(places) + side < received]
        index = places.astype(int) + np.arange(-side, side + 1)[:, None]  # [tap, place]
        weights = np.maximum(1 - np.abs(index - places) / max(ratio, 1), 0).astype(np.float32) * (index >= 0)
        taps = recent.take(np.maximum(index - received + len(recent), 0), axis=0)
        with np.errstate(invalid="ignore", over="ignore"):
            # The last column sums the weights. Taps are added in one order, however many places there are.
            totals = (np.dstack([taps, np.ones_like(weights)]) * weights[..., None]).sum(axis=0)
        return state._replace(
            received=received,
            recent=recent[-2 * side - 2 :].copy(),
            converted=state.converted + len(places),
            pending=np.concatenate([state.pending, totals[:, :-1] / totals[:, -1:]]),
        )

    def _judged(self, state: State) -> tuple[State, list[Alarm]]:
        framing = self._framing
        count = (state.converted - framing.reach) // framing.hop + 1
        if count <= state.frames:
            return state, []
        done = state.frames % _BLOCK  # Of the frames that `pending` holds.
        frames = self._rule.scan_blocks(self.model, state.pending[self._history - framing.lead :], _BLOCK)
        is_alarm = self._rule.alarms(frames.score, frames.lasting)
        causes = np.hstack([is_alarm, frames.flag[:, None] == np.arange(1, len(framing.flags))])
        alarms, last_seen = [], list(state.last_seen)
        for cause in np.flatnonzero(causes[done:].any(axis=0)).tolist():
            seen = np.r_[last_seen[cause], state.frames + np.flatnonzero(causes[done:, cause])]
            is_fresh = np.diff(seen) * framing.hop / self.model.sample_rate > _QUIET_TIME
            alarms += [self._alarm(state, frames, int(number), cause) for number in seen[1:][is_fresh]]
            last_seen[cause] = float(seen[-1])
        state, notices = self._remarked(state, frames, count)
        finished = (count // _BLOCK - state.frames // _BLOCK) * _BLOCK * framing.hop
        state = state._replace(pending=state.pending[finished:].copy(), frames=count, last_seen=tuple(last_seen))
        return state, sorted(notices + alarms, key=lambda alarm: alarm.time)

    def _remarked(self, state: State, frames: Frames, count: int) -> tuple[State, list[Alarm]]:
        """Asks the rule for its remarks now and then, up to the frame `count`. Each is told when it first applies."""
        first = (self.model.samples - self._framing.reach) // self._framing.hop
        due = range(state.frames + (first - state.frames) % _REMARKS_EVERY, count, _REMARKS_EVERY)
        notices = []
        for number in due:
            if self._framing.flags[frames.flag[number - state.frames // _BLOCK * _BLOCK]].silences:
                continue  # The flag has its own notice.
            remarks = self._rule.remarks(self.model, self._record(state, number))
            fresh = (text for text, told in zip(remarks, state.remarks, strict=True) if text and not told)
            notices += [Alarm(self._known_at(number), UNKNOWN, reason=text) for text in fresh]
            # A low load hides the phase order, which is still the same afterwards.
            state = state._replace(remarks=remarks._replace(correction=remarks.correction or state.remarks.correction))
        return state, notices

    def _alarm(self, state: State, frames: Frames, number: int, cause: int) -> Alarm:
        """For the stream's frame of this number. `cause` counts the sites and then the flags."""
        model, framing, frame = self.model, self._framing, number - state.frames // _BLOCK * _BLOCK
        if cause >= len(framing.sites):
            return Alarm(self._known_at(number), UNKNOWN, reason=framing.flags[frames.flag[frame]].reason)
        record = self._record(state, number)
        if objection := self._rule.remarks(model, record).objection:
            return Alarm(self._known_at(number), UNKNOWN, reason=objection)
        told = model.details_at(
            record, framing.sites[cause], (int(framing.ends(number)) + 1 - len(record)) / model.sample_rate
        )
        switch, onset = cast(str | None, told.get("switch")), cast(float | None, told.get("onset"))
        label, kind = framing.sites[cause], self._rule.kind
        arm = str(label).lower() if kind == OPEN_SWITCH else None
        return Alarm(
            self._known_at(number), label, switch, onset, float(frames.score[frame, cause]), kind=kind, arm=arm
        )

    def _record(self, state: State, number: int) -> np.ndarray:
        """[time, channel] signals of about a training record's length, whose last frame is the one of this number."""
        framing, samples = self._framing, self.model.samples
        stop = self._history + int(framing.ends(number - state.frames // _BLOCK * _BLOCK)) + 1
        length = samples - (samples - framing.reach) % framing.hop
        return framing.widened(state.pending[stop - length : stop], len(self.model.channels))

    def _known_at(self, number: int) -> float:
        """The time of the last sample that a frame rests on."""
        return round((int(self._framing.ends(number)) + self._lookahead / self._ratio) / self.model.sample_rate, 9)


def stream_rule(model: Model, purpose: str) -> StreamRule:
    """The rule of a model that can follow a stream. `purpose` opens the error for any other."""
    if not isinstance(model.rule, StreamRule):
        raise InputError(
            f"{purpose} needs a model that follows streams, and {model.method.name} classifies whole records."
            " Use `diagnose`, or train one with --config=mmc_field."
        )
    return model.rule
