"""Weighing the evidence of a recording's windows over time: change-point detection by the Viterbi algorithm.

Each window gives each class a logit. The recording is cut into the segments, each of one class, that have the highest
total, less a penalty for each change of class. Where the log-odds x of a wrong class satisfy E exp(x / s) = 1, their
running sum ever passes h with a chance under exp(-h / s): Lundberg's inequality. So a penalty that grows as s times the
logarithm of the length keeps false segments as rare in a long recording as in a short one.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_FALSE_SHARE = 0.01  # The bound on the share of recordings with a false segment.
# Of s. True log-likelihood ratios have 1, a sure model has less, and one that is surer than it should be has more.
_TAIL_SCALE_RANGE = (0.03, 2.5)


class Segment(NamedTuple):
    """A run of windows of one class."""

    target: int
    windows: range


def tail_scale(logits: np.ndarray, targets: np.ndarray, healthy: int | None) -> float:
    """Lundberg's s from held-out [record, class] logits: the worst among the rivals of the healthy class, or of any."""
    scales: list[float] = []
    for own in np.unique(targets) if healthy is None else [healthy]:
        odds = logits[targets == own] - logits[targets == own][:, [own]]
        scales += map(_tail_scale_of, np.delete(odds, own, axis=1).T)
    return max(scales)


def segments(logits: np.ndarray, weights: np.ndarray, scale: float) -> list[Segment]:
    """From [window, class] logits. A window's weight is the share of it that no other window has counted."""
    classes = logits.shape[1]
    penalty = scale * np.log(weights.sum() * (classes - 1) / _FALSE_SHARE) / 2  # A segment has two ends.
    totals, came_from = np.zeros(classes), np.empty(logits.shape, int)
    for window, evidence in enumerate(logits * weights[:, None]):
        changed = totals.max() - penalty
        came_from[window] = np.where(totals >= changed, np.arange(classes), totals.argmax())
        totals = np.maximum(totals, changed) + evidence
    path = [int(totals.argmax())]
    for choices in came_from[:0:-1]:
        path.append(int(choices[path[-1]]))
    path.reverse()
    edges = [0, *(np.flatnonzero(np.diff(path)) + 1).tolist(), len(path)]
    return [Segment(path[first], range(first, end)) for first, end in itertools.pairwise(edges)]


def _tail_scale_of(odds: np.ndarray) -> float:
    """The larger of the sample's own, and a normal distribution's whose mean is a standard error worse."""
    least, most = _TAIL_SCALE_RANGE
    if len(odds) < 2:
        return 1.0
    variance = odds.var(ddof=1)
    drift = odds.mean() + np.sqrt(variance / len(odds))

    def log_moment(scale: float) -> float:
        return special.logsumexp(odds / scale) - np.log(len(odds))

    if drift >= 0 or log_moment(most) >= 0:
        return most
    sampled = optimize.brentq(log_moment, least, most) if log_moment(least) > 0 else least
    return float(np.clip(variance / (-2 * drift), sampled, most))
