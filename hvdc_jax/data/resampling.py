"""Changing the sample rate, with one anti-aliasing filter for every ratio."""

import math

import numpy as np

from hvdc_jax.errors import require

# Relays that track the grid frequency sample up to this much off their nominal rate.
RATE_TOLERANCE = 0.02
PASS_BAND, STOP_BAND = 0.4, 0.5  # Fractions of the new rate.
ATTENUATION_DB = 70.0
_BLOCK_VALUES = 4_000_000


def resample(signals: np.ndarray, from_rate: float, to_rate: float) -> np.ndarray:
    """Evenly spaced [..., time, channel] signals at another rate, as float32.

    The first sample keeps its time, and none lies beyond the old last one. Equal rates change nothing.
    """
    require(
        0 < from_rate < np.inf and 0 < to_rate < np.inf,
        f"Sample rates must be positive numbers of Hz, not {from_rate!r} and {to_rate!r}.",
    )
    signals = np.asarray(signals)
    ratio = from_rate / to_rate
    *batch, samples, channels = signals.shape
    if math.isclose(ratio, 1, rel_tol=1e-12) or samples < 2:
        return signals.astype(np.float32)
    count = math.floor((samples - 1) / ratio + 1e-6) + 1
    records = signals.reshape(-1, samples, channels)
    result = np.empty((len(records), count, channels), np.float32)
    block = max(1, _BLOCK_VALUES // (samples * channels))  # Bounds the float64 working copies.
    for first in range(0, len(records), block):
        smooth = _low_pass(records[first : first + block].astype(np.float64), ratio)
        result[first : first + block] = _pick(smooth, ratio, count)
    return result.reshape(*batch, count, channels)


def resample_uneven(time: np.ndarray, values: np.ndarray, to_rate: float) -> np.ndarray:
    """Like `resample`, for [time, channel] values at unevenly spaced times."""
    from scipy import interpolate

    elapsed, steps = time - time[0], np.diff(time)
    # An even grid as fine as the fast part of the record loses nothing that the filter has to remove.
    fine_rate = min(1 / np.quantile(steps, 0.05), 16 * len(time) / elapsed[-1])
    rate = to_rate * max(1, math.ceil(fine_rate / to_rate - RATE_TOLERANCE))
    grid = np.arange(math.floor(elapsed[-1] * rate + 1e-6) + 1) / rate
    # A solver's tiny steps around a switching instant make a spline overshoot wildly.
    abrupt = len(steps) > 1 and np.abs(np.diff(np.log10(steps))).max() > 1
    curve = interpolate.PchipInterpolator if abrupt else interpolate.CubicSpline
    return resample(curve(elapsed, values)(grid), rate, to_rate)


def _low_pass(records: np.ndarray, ratio: float) -> np.ndarray:
    """Removes from [record, time, channel] what a rate `ratio` times lower cannot hold, without delay."""
    from scipy import signal

    if ratio <= 1 + RATE_TOLERANCE:
        return records
    ratio = min(ratio, records.shape[1])  # Beyond this one sample is left, and the filter would only grow.
    length, beta = signal.kaiserord(ATTENUATION_DB, 2 * (STOP_BAND - PASS_BAND) / ratio)
    taps = signal.firwin(length | 1, (PASS_BAND + STOP_BAND) / 2, window=("kaiser", beta), fs=ratio)
    before = _continuation(records, len(taps) // 2, ratio)[:, ::-1]
    after = _continuation(records[:, ::-1], len(taps) // 2, ratio)
    padded = np.concatenate([before, records, after], axis=1)
    return signal.oaconvolve(padded, taps[None, :, None], mode="valid", axes=1)


def _continuation(records: np.ndarray, length: int, ratio: float) -> np.ndarray:
    """What may have preceded the records, nearest sample first: their point reflection.

    It keeps level and slope. The pivot is a fitted value: the first sample itself would carry its noise
    and ripple through the filter unchanged.
    """
    span = min(records.shape[1], max(5, round(4 * ratio)))
    position = np.arange(span) / span
    weights = np.sqrt(np.sin(np.pi * (position + 0.5 / span)))
    fit = np.linalg.pinv(np.vander(position, min(span, 5), increasing=True) * weights[:, None])[0] * weights
    pivot = np.einsum("t,rtc->rc", fit, records[:, :span])[:, None]
    mirrored = np.pad(records[:, : length + 1], [(0, 0), (0, length), (0, 0)], "reflect")[:, 1 : length + 1]
    return 2 * pivot - mirrored


def _pick(records: np.ndarray, ratio: float, count: int) -> np.ndarray:
    """Every `ratio`-th sample, interpolated where that falls between two."""
    from scipy import interpolate

    samples = records.shape[1]
    if math.isclose(ratio, round(ratio), rel_tol=1e-12):
        return records[:, :: round(ratio)][:, :count]
    spline = interpolate.make_interp_spline(np.arange(samples), records, k=min(5, samples - 1), axis=1)
    return spline(np.arange(count) * ratio)
