"""Measures over one cycle, on [time, ...] signals of `CYCLE` samples a nominal cycle."""

import numpy as np

CYCLE = 100
_ONSET_SHARE = 0.15  # Of a deviation's peak: the least that counts as its beginning.
_OVER_BACKGROUND = 1.25
_SHARPNESS = 4


def mean(values: np.ndarray, length: int = CYCLE) -> np.ndarray:
    """Over the `length` samples up to each one. Those before the first whole window get its value."""
    length = min(length, len(values))
    sums = np.cumsum(values, axis=0, dtype=np.result_type(values, float))
    means = np.concatenate([sums[length - 1 : length], sums[length:] - sums[:-length]]) / length
    return np.concatenate([np.repeat(means[:1], length - 1, axis=0), means])


def rms(values: np.ndarray, length: int = CYCLE) -> np.ndarray:
    """Over the same windows as `mean`."""
    return np.sqrt(np.maximum(mean(np.square(values), length), 0))


def phasor(values: np.ndarray, harmonic: int = 1) -> np.ndarray:
    """The complex RMS value of a harmonic, by the full-cycle Fourier filter."""
    turn = np.exp(-2j * np.pi * harmonic * np.arange(len(values)) / CYCLE)
    return np.sqrt(2) * mean((values.T * turn).T)


def superimposed(values: np.ndarray) -> np.ndarray:
    """[time] largest change in any of [time, channel] values since a cycle before. It is 0 in the first cycle."""
    change = np.abs(values[CYCLE:] - values[:-CYCLE]).max(axis=1)
    return np.r_[np.zeros(len(values) - len(change)), change]


def onset(deviation: np.ndarray, first: int, last: int, threshold: float | None = None) -> int:
    """The sample from `first` to `last` at which a deviation leaves its background: Page's CUSUM change point."""
    first = max(first, 0)
    part = deviation[first : last + 1]
    background = np.max(deviation[max(first - CYCLE // 2, 0) : first], initial=0)
    threshold = threshold or np.clip(_OVER_BACKGROUND * background, _ONSET_SHARE * part.max(), part.max() / 2)
    drift = np.cumsum(np.r_[0, np.minimum(part, 2 * threshold) - threshold])
    return first + int(drift[: int((drift - np.minimum.accumulate(drift)).argmax()) + 1].argmin())


def runs(flags: np.ndarray, least: int = 1) -> list[tuple[int, int]]:
    """The first sample of each run of at least so many true flags, and the sample after its last."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [(first, end) for first, end in edges.tolist() if end - first >= least]


def continued(values: np.ndarray) -> np.ndarray:
    """With each NaN replaced by the value a whole number of cycles away, so that a gap looks like no event."""
    if not np.isnan(values).any():
        return values
    values = values.copy()
    for view in values, values[::-1]:
        for first in range(CYCLE, len(view), CYCLE):
            part = view[first : first + CYCLE]
            np.copyto(part, view[first - CYCLE :][: len(part)], where=np.isnan(part))
    return np.nan_to_num(values)


def confidence(measure: float, pickup: float) -> float:
    """A half where a measure just reaches its pick-up value, and 0.94 at twice that. It is not calibrated."""
    return float(1 / (1 + (pickup / max(measure, pickup)) ** _SHARPNESS))
