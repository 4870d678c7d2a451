"""Following a valve's samples with the best evidence that each sub-module has. A recording is a stream that ends."""

import collections
import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from hvdc_jax.errors import require
from hvdc_jax.loops import SMALL_STEPS
from hvdc_jax.valve import balance, networks, scores
from hvdc_jax.valve.activity import Activity
from hvdc_jax.valve.balance import Knowledge, Tracking
from hvdc_jax.valve.channels import ValveChannels, ValveSamples
from hvdc_jax.valve.features import FRAMES
from hvdc_jax.valve.scores import Scores

_PIECE = 40  # Samples that the charge balance takes at a time. One compiled program serves every count.
_PRIMING_CYCLES = 3
_EAGER_CYCLES, _LATER_EVERY = 20, 4  # Capacitances and offsets change slowly, and a fit takes a third of a cycle.
# The highest score of a sound valve grows with the logarithm of the time. So do the thresholds, and a little faster,
# which keeps the chance of a false alarm from growing. They stop after ten hours.
_LENGTH_GAIN, _MOST_CYCLES = 1.3, 10 * 3600 * 50
_CAUTION_PER_LENGTH = 0.06

learn = jax.jit(balance.learn, compiler_options=SMALL_STEPS)
_follow = jax.jit(balance.follow, compiler_options=SMALL_STEPS)


class WatchState(NamedTuple):
    """All that is remembered. Its size is bounded."""

    received: int
    unfinished: tuple[ValveSamples, ...]  # The pieces of the present cycle.
    known: Knowledge
    tracking: Tracking
    activity: Activity
    by_voltage: Scores
    by_summary: Scores


@dataclasses.dataclass(frozen=True)
class Watch:
    """How the samples are cut into chunks changes nothing.

    Attributes:
        channels: What the recorder has.
        cycle: The samples in a cycle.
        submodules: In each arm, recorded or not.
    """

    channels: ValveChannels
    cycle: int
    submodules: int

    @classmethod
    def of(cls, channels: ValveChannels, rate: float, frequency: float, submodules: int) -> "Watch":
        """With the higher of the given count of sub-modules and the recorder's highest number."""
        cycle = round(rate / frequency)
        require(cycle >= FRAMES, f"The valve's channels need {FRAMES * frequency:g} Hz or more, not {rate:g} Hz.")
        return cls(channels, cycle, max(submodules, int(channels.numbers.max()), 1))

    def start(self) -> WatchState:
        shape = self.channels.numbers.shape
        by_summary = Scores.start((shape[0], 1))
        return WatchState(
            0, (), Knowledge.none(shape), Tracking.start(shape), Activity.start(shape), Scores.start(shape), by_summary
        )

    def through(self, currents: np.ndarray, values: np.ndarray) -> WatchState:
        """The state after a whole recording. It reads ahead at first, so that the first cycle is judged too."""
        state = self.start()
        for cycle in self.cycles(currents[: _PRIMING_CYCLES * self.cycle], values) if self._has_commands else ():
            state = state._replace(known=learn(state.known, *cycle[:3])[0])
        return collections.deque(self.steps(state, currents, values), maxlen=1).pop()

    def cycles(self, currents: np.ndarray, values: np.ndarray) -> Iterator[ValveSamples]:
        """The whole cycles among some samples."""
        for first in range(0, len(currents) - self.cycle + 1, self.cycle):
            yield self.channels.split(currents[first : first + self.cycle], values[first : first + self.cycle])

    def steps(self, state: WatchState, currents: np.ndarray, values: np.ndarray) -> Iterator[WatchState]:
        """Takes the six [time, arm] currents and the [time, channel] values, and yields a state at each cycle's end.

        The last one is that after all of them.
        """
        first = 0
        while first < len(values):
            end = min(first + self.cycle - state.received % self.cycle, len(values))
            samples = self.channels.split(currents[first:end], values[first:end])
            state = state._replace(
                received=state.received + end - first,
                unfinished=(*state.unfinished, samples),
                tracking=self._followed(state, samples) if self._has_commands else state.tracking,
            )
            state, first = state if state.received % self.cycle else self._after_cycle(state), end
            yield state

    def is_balanced(self, state: WatchState) -> np.ndarray:
        """[arm, place]: where the commands explain the voltages well enough for the charge balance."""
        if not self._has_commands:
            return self.channels.has_command
        return self.channels.has_command & np.isfinite(_threshold(state.known))

    @property
    def has_all_commands(self) -> bool:
        """Whether every sub-module's voltage and command are recorded."""
        return bool(self.channels.has_command.sum() >= len(self.channels.numbers) * self.submodules)

    @property
    def _has_commands(self) -> bool:
        return bool(self.channels.has_command.any())

    def _length(self, state: WatchState) -> float:
        cycles = min(state.received // self.cycle, _MOST_CYCLES)
        return _LENGTH_GAIN * math.log(max(cycles / networks.RECORD_CYCLES, 1))

    def _followed(self, state: WatchState, samples: ValveSamples) -> Tracking:
        tracking, caution = state.tracking, 1 + _CAUTION_PER_LENGTH * self._length(state)
        for first in range(0, len(samples.currents), _PIECE):
            piece = tuple(_padded(values[first : first + _PIECE]) for values in samples[:3])
            count = min(_PIECE, len(samples.currents) - first)
            tracking = _follow(state.known, tracking, piece, count, self.cycle, state.activity.is_noisy, caution)
        return tracking

    def _after_cycle(self, state: WatchState) -> WatchState:
        cycle = ValveSamples(*map(np.concatenate, zip(*state.unfinished, strict=True)))
        cycles = state.received // self.cycle
        is_due = self._has_commands and (cycles <= _EAGER_CYCLES or not cycles % _LATER_EVERY)
        known = learn(state.known, *cycle[:3])[0] if is_due else state.known
        activity = state.activity.after(cycle, state.received - self.cycle)
        state = state._replace(unfinished=(), known=known, activity=activity)
        shipped, when = networks.shipped(), (state.received - 1, self._length(state))
        by_voltage = scores.submodule_features(cycle.voltages, activity.is_live, ~self.is_balanced(state))
        by_summary = scores.summary_features(cycle.summaries, self.channels.has_voltage.sum(axis=1) < self.submodules)
        return state._replace(
            by_voltage=state.by_voltage.after(shipped.submodules, *by_voltage, *when),
            # The cycle in which a converter trips can look like a failure.
            by_summary=state.by_summary.after(shipped.summaries, *by_summary, *when, must_last=True),
        )


@jax.jit
def _threshold(known: Knowledge) -> jax.Array:
    return known.threshold


def _padded(values: np.ndarray) -> np.ndarray:
    if len(values) == _PIECE:
        return values
    padded = np.empty((_PIECE, *values.shape[1:]), values.dtype)  # The rest is never read.
    padded[: len(values)] = values
    return padded
