"""Changing the sample rate, with one anti-aliasing filter for every ratio."""

import math

import numpy as np

from hvdc_jax.errors import require

# Relays that track the grid frequency sample up to this much off their nominal rate.
RATE_TOLERANCE = 0.02
PASS_BAND, STOP_BAND = 0.4, 0.5  # Fractions of the new rate.
ATTENUATION_DB = 70.0
_PREDICTOR_ORDER = 16
_MARGIN = 8  # Predicted samples kept beyond each end, since a spline is poor near its own ends.
_BLOCK_VALUES = 500_000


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
    """Removes from [record, time, channel] what a rate `ratio` times lower cannot hold. Adds the margins."""
    from scipy import signal

    ratio = min(ratio, records.shape[1])  # Beyond this one sample is left, and the filter would only grow.
    taps = np.ones(1)
    if ratio > 1 + RATE_TOLERANCE:
        length, beta = signal.kaiserord(ATTENUATION_DB, 2 * (STOP_BAND - PASS_BAND) / ratio)
        taps = signal.firwin(length | 1, (PASS_BAND + STOP_BAND) / 2, window=("kaiser", beta), fs=ratio)
    before = _continuation(records[:, ::-1], len(taps) // 2 + _MARGIN, ratio)[:, ::-1]
    after = _continuation(records, len(taps) // 2 + _MARGIN, ratio)
    padded = np.concatenate([before, records, after], axis=1)
    return signal.oaconvolve(padded, taps[None, :, None], mode="valid", axes=1)


def _continuation(records: np.ndarray, length: int, ratio: float) -> np.ndarray:
    """The `length` samples that would follow the records, by linear prediction.

    Padding with zeros or a mirror image bends the waveform at its ends and lets ripple through there.
    Predicting from every `stride`-th sample keeps the predictor short at any ratio.
    """
    count, samples, channels = records.shape
    stride = max(1, min(int(ratio / 2), samples // 16))
    steps = min(samples // stride, 8 * _PREDICTOR_ORDER)
    recent = records[:, -steps * stride :].reshape(count, steps, stride, channels)
    level = recent.mean(axis=(1, 2), keepdims=True)
    series = np.moveaxis(recent - level, 1, 0)  # [step, record, phase, channel]
    weights = _burg(series, min(_PREDICTOR_ORDER, steps // 2))[::-1]
    ahead = -(-length // stride)
    series = np.concatenate([series[-len(weights) :], np.empty((ahead, *series.shape[1:]))])
    for step in range(ahead):
        series[step + len(weights)] = np.einsum("krc,krpc->rpc", weights, series[step : step + len(weights)])
    return (np.moveaxis(series[-ahead:], 0, 1) + level).reshape(count, -1, channels)[:, :length]


def _burg(series: np.ndarray, order: int) -> np.ndarray:
    """[lag, record, channel] weights that predict a step from those before it. Burg's are always stable."""

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("srpc,srpc->rc", first, second)

    forward = backward = series
    weights = np.zeros((0, series.shape[1], series.shape[3]))
    floor = 1e-12 * dot(series, series) + 1e-300  # Stops at rounding noise, and at a constant channel.
    for _ in range(order):
        forward, backward = forward[1:], backward[:-1]
        reflection = 2 * dot(forward, backward) / (dot(forward, forward) + dot(backward, backward) + floor)
        weights = np.concatenate([weights - reflection * weights[::-1], reflection[None]])
        forward, backward = forward - reflection[:, None] * backward, backward - reflection[:, None] * forward
    return weights


def _pick(records: np.ndarray, ratio: float, count: int) -> np.ndarray:
    """Every `ratio`-th sample, interpolated where that falls between two."""
    from scipy import interpolate

    if math.isclose(ratio, round(ratio), rel_tol=1e-12):
        return records[:, _MARGIN :: round(ratio)][:, :count]
    spline = interpolate.make_interp_spline(np.arange(records.shape[1]) - _MARGIN, records, k=7, axis=1)
    return spline(np.arange(count) * ratio)
