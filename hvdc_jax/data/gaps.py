"""Lost samples: making room for them on a time axis, and bridging them."""

import numpy as np

MOST_BRIDGED = 2  # Lost samples in a row that a straight line stands in for.


def with_lost_rows(time: np.ndarray, values: np.ndarray, lost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times and [time, channel] values with `lost[k]` evenly spaced rows of NaN put in after sample k."""
    if not lost.any():
        return time, values
    rows = np.arange(len(time)) + np.r_[0, np.cumsum(lost)]
    widened = np.full((rows[-1] + 1, values.shape[1]), np.nan)
    widened[rows] = values
    return np.interp(np.arange(len(widened)), rows, time), widened


def bridged(time: np.ndarray, values: np.ndarray, most: int | None = MOST_BRIDGED) -> np.ndarray:
    """[time, channel] values with a straight line through each run of up to `most` NaN between two numbers.

    With None every NaN is replaced: at the ends by the nearest number, and in a channel without any by 0.
    """
    missing = np.isnan(values)
    if not missing.any():
        return values
    values = values.copy()
    for channel in np.flatnonzero(missing.any(axis=0)):
        known, unknown = np.flatnonzero(~missing[:, channel]), np.flatnonzero(missing[:, channel])
        if most is not None:
            run_lengths = np.r_[np.inf, np.diff(known) - 1, np.inf]
            unknown = unknown[run_lengths[np.searchsorted(known, unknown)] <= most]
        values[unknown, channel] = np.interp(time[unknown], time[known], values[known, channel]) if len(known) else 0
    return values
