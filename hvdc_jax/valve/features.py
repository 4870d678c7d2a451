"""One cycle of capacitor voltages as the valve's networks take it: against the arm's own, and free of any unit.

No current enters, so the sensors' polarity and ratios cannot mislead them. The arm's own slope tells what it does.
"""

import numpy as np

FRAMES = 20  # In a cycle.
LEAST_SUBMODULES = 3  # In an arm. Of two, either could be the odd one.
SUBMODULE_FEATURES, SUMMARY_FEATURES = 16, 15
_LEAST_RIPPLE = 0.002  # Of the voltage, RMS.
_USUAL_RIPPLE = 0.02
_SLOPE_GAIN = FRAMES / (2 * np.pi)  # Makes a sine's slope as large as the sine.
_FINE = 4.0  # A gain on differences that matter while they are small.
_LEAST_SWING = 0.01  # Of the ripple.
_EDGE = 0.1  # The quantile that stands for an arm's extremes, unmoved by a few failed sub-modules.


def frames_of(cycle: np.ndarray) -> np.ndarray:
    """[frame, ...] means of a cycle's [time, ...] samples, of which there must be `FRAMES` or more."""
    # Frames of unequal length would make slopes jitter, so a sample may be shared between two.
    edges = np.linspace(0, len(cycle), FRAMES + 1)
    rows = np.minimum(edges.astype(int), len(cycle) - 1)
    past_edge = (rows + 1 - edges).reshape(-1, *[1] * (cycle.ndim - 1))
    integrals = np.cumsum(cycle, axis=0, dtype=np.float64)[rows] - past_edge * cycle[rows]
    return (np.diff(integrals, axis=0) * (FRAMES / len(cycle))).astype(np.float32)


def of_submodules(voltages: np.ndarray) -> np.ndarray:
    """[frame - 1, ..., sub-module, feature] from one arm's [frame, ..., sub-module] voltages."""
    low, middle, high = _quantiles(voltages)
    level, ripple = _level_and_ripple(middle)
    slopes = np.diff(voltages, axis=0) * (_SLOPE_GAIN / ripple)
    fastest_fall, _, fastest_rise = _quantiles(slopes)
    excess = voltages - middle
    own = [
        excess / ripple,
        excess / (_USUAL_RIPPLE * level),
        (excess - excess.mean(axis=0)) / ripple,
        (voltages - high) / ripple,
        (voltages - middle.max(axis=0)) / ripple,
        _FINE * (voltages - np.maximum.accumulate(voltages, axis=0)) / ripple,  # With an open T1 it never falls.
    ]
    arm = [(middle - level) / ripple, (high - low) / ripple]
    # A sub-module that is inserted for a whole frame has the arm's steepest slope.
    arm_slope = slopes.mean(axis=-1, keepdims=True)
    lead = _FINE * (slopes - np.where(arm_slope > 0, fastest_rise, fastest_fall))
    sizes = [
        np.log(voltages.std(axis=0) / ripple + _LEAST_SWING),
        np.log(ripple / (_USUAL_RIPPLE * level)),
        np.array(LEAST_SUBMODULES / voltages.shape[-1], np.float32),
    ]
    return _stacked([*map(_between_frames, own + arm), slopes, lead, arm_slope, fastest_fall, fastest_rise, *sizes])


def of_summaries(summaries: np.ndarray) -> np.ndarray:
    """[frame - 1, ..., arm, feature] from the [frame, ..., arm, summary] highest, lowest and mean voltages."""
    highest, lowest, mean = np.moveaxis(summaries, -1, 0)
    level, ripple = _level_and_ripple(mean)
    levels, peers = [(mean - level) / ripple, (highest - mean.max(axis=0)) / ripple], []
    for excess in highest - mean, lowest - mean:
        swing = excess - excess.mean(axis=0)
        levels += [excess / ripple, excess / (_USUAL_RIPPLE * level), swing / ripple]
        peers.append(np.median(swing.std(axis=0) / ripple, axis=-1, keepdims=True))  # All arms are balanced alike.
    slopes = [np.diff(one, axis=0) * (_SLOPE_GAIN / ripple) for one in (highest, lowest, mean)]
    spread = np.median((highest - lowest).mean(axis=0) / ripple, axis=-1, keepdims=True)
    return _stacked([*map(_between_frames, levels), *slopes, *peers, spread, np.log(ripple / (_USUAL_RIPPLE * level))])


def _quantiles(values: np.ndarray) -> list[np.ndarray]:
    """The low edge, the median and the high edge along the last axis, which is kept."""
    ordered, last = np.sort(values, axis=-1), values.shape[-1] - 1
    places = [
        (share * last, ordered[..., [int(share * last), int(np.ceil(share * last))]])
        for share in (_EDGE, 0.5, 1 - _EDGE)
    ]
    return [pair[..., :1] + np.float32(place % 1) * np.diff(pair) for place, pair in places]


def _level_and_ripple(voltage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level = voltage.mean(axis=0)
    return level, np.maximum(voltage.std(axis=0), _LEAST_RIPPLE * level)


def _between_frames(values: np.ndarray) -> np.ndarray:
    return (values[1:] + values[:-1]) / 2


def _stacked(features: list[np.ndarray]) -> np.ndarray:
    """Large values are compressed to their square root."""
    compressed = (one / np.sqrt(1 + np.abs(one)) for one in features)
    return np.stack(np.broadcast_arrays(*compressed), axis=-1, dtype=np.float32)
