"""What one of the valve's networks has made of each sub-module, or each arm, cycle by cycle."""

from typing import NamedTuple

import numpy as np

from hvdc_jax.models.valve_net import CLASSES, Memory
from hvdc_jax.valve import features, networks
from hvdc_jax.valve.balance import LEAST_LEVEL, NOT_RAISED
from hvdc_jax.valve.networks import NETWORK, Trained

FAULTS = CLASSES[1:]
# Of an arm's mean voltage, within a cycle. A summary has no more samples than one sensor to average its noise.
_LEAST_FALL, _LEAST_FALL_OF_SUMMARY = 1e-3, 4e-3


class Scores(NamedTuple):
    """Arrays are [arm, place], and times are numbers of samples."""

    memory: Memory
    was_judged: np.ndarray
    log_odds: np.ndarray  # [arm, place, fault]: in the last cycle over the threshold, or else in the highest.
    margin: np.ndarray  # The most by which the log-odds of any fault passed the threshold.
    last_margin: np.ndarray  # That of the last cycle.
    onset: np.ndarray  # Before the alarm: the last end of a cycle in which it looked sound.
    raised: np.ndarray

    @classmethod
    def start(cls, shape: tuple[int, ...]) -> "Scores":
        never, lowest = np.full(shape, NOT_RAISED), np.full((*shape, len(FAULTS)), -np.inf)
        return cls(NETWORK.start(shape), np.zeros(shape, bool), lowest, lowest[..., 0], lowest[..., 0], never, never)

    def after(
        self,
        trained: Trained,
        values: np.ndarray,
        is_known: np.ndarray,
        end: int,
        length: float,
        must_last: bool = False,
    ) -> "Scores":
        """With the [frame, arm, place, feature] values of one more cycle, which ends at the sample `end`.

        `length` is the count of e-folds of time that the threshold is to allow for. With `must_last`, two cycles in a
        row must pass it.
        """
        if not is_known.any():
            return self
        memory, log_odds = networks.judge(trained.variables, self.memory, values, is_known)
        score = np.logaddexp.reduce(np.asarray(log_odds), axis=-1)
        margin, is_waiting = score - trained.threshold - trained.tail_scale * length, self.raised == NOT_RAISED
        margin[np.asarray(memory.cycles) < networks.LEAST_CYCLES] = -np.inf
        last_margin, margin = margin, np.minimum(margin, self.last_margin) if must_last else margin
        return Scores(
            memory,
            self.was_judged | is_known,
            np.where((margin > np.minimum(self.margin, 0))[..., None], log_odds, self.log_odds),
            np.maximum(margin, self.margin),
            last_margin,
            np.where(is_waiting & (score < 0), end, self.onset),
            np.where(is_waiting & (margin > 0), end, self.raised),
        )


def submodule_features(
    voltages: np.ndarray, is_live: np.ndarray, is_wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The features of a cycle's [time, arm, place] voltages, and where they are known. Only live ones are compared."""
    is_known = is_live & is_wanted & (is_live.sum(axis=1, keepdims=True) >= features.LEAST_SUBMODULES)
    values = np.zeros((features.FRAMES - 1, *is_live.shape, features.SUBMODULE_FEATURES), np.float32)
    for arm in np.flatnonzero(is_known.any(axis=1)):
        frames = features.frames_of(voltages[:, arm, is_live[arm]])
        values[:, arm, is_live[arm]] = features.of_submodules(frames)
        is_known[arm] &= _is_running(frames.mean(axis=1), _LEAST_FALL)
    return values, is_known


def summary_features(summaries: np.ndarray, is_wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same of [time, arm, summary] voltages. Each arm has one place."""
    is_known = is_wanted & (summaries.min(axis=(0, 2)) > LEAST_LEVEL * np.abs(summaries[..., -1]).mean(axis=0))
    is_known &= np.all(np.ptp(summaries, axis=0) > 0, axis=1)
    is_known &= _is_running(features.frames_of(summaries[..., -1]), _LEAST_FALL_OF_SUMMARY)
    values = np.zeros((features.FRAMES - 1, len(is_known), 1, features.SUMMARY_FEATURES), np.float32)
    if is_known.any():
        values[:, is_known, 0] = features.of_summaries(features.frames_of(summaries[:, is_known]))
    return values, is_known[:, None]


def _is_running(mean: np.ndarray, least_fall: float) -> np.ndarray:
    """From an arm's [frame, ...] mean voltage. In a blocked or idle arm no capacitor discharges, as with an open T1."""
    return np.max(np.maximum.accumulate(mean) - mean, axis=0) > least_fall * mean[0]
