"""Watching a stream of samples: a pure `step` from one state to the next."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hvdc_jax.data.dataset import Label
from hvdc_jax.data.mmc_names import CURRENTS
from hvdc_jax.data.resampling import RATE_TOLERANCE
from hvdc_jax.diagnosis import frames as framing
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.verdict import UNKNOWN
from hvdc_jax.errors import require
from hvdc_jax.models.arm_net import Doubt, Frames
from hvdc_jax.training.arm_details import fault_details

_QUIET_TIME = 0.5  # Seconds without its cause, after which an alarm or a notice may come again.
_MOST_AT_ONCE = 2**16  # Samples. It bounds the working memory, whatever the caller hands over.


@dataclasses.dataclass(frozen=True)
class Alarm:
    """An arm's fault or, with the label "unknown", a notice that the currents are not to be trusted.

    Attributes:
        time: In seconds, of the last sample that it rests on.
        label: The arm's class, or "unknown".
        switch: "T1" or "T2", if the model learned switches.
        onset: When the switch probably opened, if the model learned onsets.
        score: What passed the threshold.
        reason: Of a notice.
    """

    time: float
    label: Label
    switch: str | None = None
    onset: float | None = None
    score: float | None = None
    reason: str = ""

    def later(self, seconds: float) -> "Alarm":
        """The same on another time axis."""
        onset = None if self.onset is None else round(self.onset + seconds, 9)
        return dataclasses.replace(self, time=round(self.time + seconds, 9), onset=onset)


class State(NamedTuple):
    """All that a monitor remembers. Its size is bounded."""

    received: int  # Samples so far.
    recent: np.ndarray  # The last of them, which the rate conversion still needs.
    converted: int  # Samples so far at the model's rate.
    pending: np.ndarray  # Those of the unfinished block, and the cycle before.
    frames: int  # Judged so far.
    last_seen: tuple[float, ...]  # The last frame with a fault, and then with each `Doubt` after NONE.


@dataclasses.dataclass(frozen=True)
class Monitor:
    """An `arm_net` model watching nine currents that arrive at `sample_rate` Hz, by default the model's own.

    A fault that lasts gives one alarm. How the samples are cut into chunks changes nothing. A `threshold`
    under the model's own gives earlier alarms, and more false ones.
    """

    model: Model
    sample_rate: float | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        framing.require_causal(self.model, "Monitoring")
        rate, needed = self.sample_rate, self.model.sample_rate
        require(rate is None or 0 < rate < math.inf, f"sample_rate must be a positive number of Hz, not {rate!r}.")
        require(
            self.threshold is None or math.isfinite(self.threshold), f"threshold must be finite, not {self.threshold}."
        )
        require(
            self._ratio * (1 + RATE_TOLERANCE) >= 1,
            f"The samples come at {self._ratio * needed:g} Hz, and the model needs {needed:g} Hz."
            f" `train --sample_rate={self._ratio * needed:g}` makes a model for this recorder.",
        )

    @property
    def inputs(self) -> tuple[list[str], list[str]]:
        """The names and the units of the channels that `step` takes."""
        return framing.currents_of(self.model)

    def start(self) -> State:
        """The state before the first sample."""
        return State(
            0, np.empty((0, len(CURRENTS)), np.float32), 0, framing.lead(self.model), 0, (-math.inf,) * len(Doubt)
        )

    def step(self, state: State, samples: ArrayLike) -> tuple[State, list[Alarm]]:
        """Takes the next [time, channel] samples of `Ia Ib Ic iap ibp icp ian ibn icn`, in the model's units.

        Returns the new state, and the alarms that they raise. Times count from the first sample.
        """
        with np.errstate(over="ignore"):
            samples = np.atleast_2d(np.asarray(samples, np.float32))
        require(
            samples.shape[1:] == (len(CURRENTS),),
            f"Expected [time, channel] samples of {' '.join(CURRENTS)}, but their shape is {samples.shape}.",
        )
        alarms: list[Alarm] = []
        for first in range(0, len(samples), _MOST_AT_ONCE):
            state, raised = self._judged(self._converted(state, samples[first : first + _MOST_AT_ONCE]))
            alarms += raised
        return state, alarms

    @property
    def _threshold(self) -> float:
        return framing.threshold_of(self.model) if self.threshold is None else self.threshold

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
        (hop, reach), network = framing.sizes(self.model), self.model.network
        count = (state.converted - reach) // hop + 1
        if count <= state.frames:
            return state, []
        frames = framing.scan_after(self.model, state.pending, state.frames % framing.BLOCK)
        causes = [framing.strength(frames) > self._threshold]
        causes += [frames.doubt == doubt for doubt in list(Doubt)[1:]]
        alarms, last_seen = [], list(state.last_seen)
        for kind in np.flatnonzero(np.any(causes, axis=1)).tolist():
            seen = np.r_[last_seen[kind], state.frames + np.flatnonzero(causes[kind])]
            for number in seen[1:][np.diff(seen) * network.frame_time > _QUIET_TIME].astype(int).tolist():
                frame = Frames(*(part[number - state.frames][None] for part in frames))
                alarms.append(self._alarm(Doubt(kind), frame, (reach - 1 + number * hop) / self.model.sample_rate))
            last_seen[kind] = float(seen[-1])
        finished = (count // framing.BLOCK - state.frames // framing.BLOCK) * framing.BLOCK * hop
        state = state._replace(pending=state.pending[finished:].copy(), frames=count, last_seen=tuple(last_seen))
        return state, sorted(alarms, key=lambda alarm: alarm.time)

    def _alarm(self, doubt: Doubt, frame: Frames, time: float) -> Alarm:
        known_at = round(time + self._lookahead / self._ratio / self.model.sample_rate, 9)
        if doubt:
            return Alarm(known_at, UNKNOWN, reason=framing.REASONS[doubt])
        network, arm = self.model.network, int(frame.alarm.argmax())
        told = fault_details(network, frame, np.array([time]), arm, self._threshold)
        return Alarm(known_at, framing.label_of(self.model, arm), score=float(frame.alarm.max()), **told)
