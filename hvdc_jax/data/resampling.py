"""Changing the sample rate, with one anti-aliasing filter for every ratio."""

import math
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data.mmc_names import is_command
from hvdc_jax.errors import require

# Relays that track the grid frequency sample up to this much off their nominal rate.
RATE_TOLERANCE = 0.02
PASS_BAND, STOP_BAND = 0.4, 0.5  # Fractions of the new rate.
ATTENUATION_DB = 70.0
_PREDICTOR_ORDER = 16
_MARGIN = 8  # Predicted samples kept beyond each end, since a spline is poor near its own ends.
_BLOCK_VALUES = 500_000
_BAND_OUTPUTS = 32
SAME_INSTANT = 1e-3  # Of a time step.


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
    taps = _low_pass(min(ratio, samples))  # Beyond this one sample is left, and the filter would only grow.
    block = max(1, _BLOCK_VALUES // (samples * channels))  # Bounds the float64 working copies.
    for first in range(0, len(records), block):
        series = records[first : first + block].swapaxes(1, 2).astype(np.float64, order="C").reshape(-1, samples)
        picked = _pick(_extended(series, len(taps) // 2 + _MARGIN, ratio), taps, ratio, count)
        result[first : first + block] = picked.reshape(-1, channels, count).swapaxes(1, 2)
    return result.reshape(*batch, count, channels)


def with_commands_held(
    resampled: np.ndarray, rate: float, signals: np.ndarray, elapsed: np.ndarray, channels: Sequence[str]
) -> np.ndarray:
    """Replaces each command channel of `resampled`, which is at this rate, by its last value among the `signals`.

    Both are [..., time, channel], and `elapsed` holds the seconds of each of the signals' samples from the first.
    """
    if columns := [column for column, name in enumerate(channels) if is_command(name)]:
        rows = np.searchsorted(elapsed * rate, np.arange(resampled.shape[-2]) + SAME_INSTANT, "right") - 1
        resampled[..., columns] = signals[..., rows[:, None], columns]
    return resampled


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


def _low_pass(ratio: float) -> np.ndarray:
    """Taps that remove what a rate `ratio` times lower cannot hold."""
    from scipy import signal

    if ratio <= 1 + RATE_TOLERANCE:
        return np.ones(1)
    length, beta = signal.kaiserord(ATTENUATION_DB, 2 * (STOP_BAND - PASS_BAND) / ratio)
    return signal.firwin(length | 1, (PASS_BAND + STOP_BAND) / 2, window=("kaiser", beta), fs=ratio)


def _extended(series: np.ndarray, length: int, ratio: float) -> np.ndarray:
    """[series, time] with `length` predicted samples before and after."""
    before = _continuation(series[:, ::-1], length, ratio)[:, ::-1]
    return np.concatenate([before, series, _continuation(series, length, ratio)], axis=1)


def _continuation(series: np.ndarray, length: int, ratio: float) -> np.ndarray:
    """The `length` samples that would follow each series, by linear prediction.

    Padding with zeros or a mirror image bends the waveform at its ends and lets ripple through there.
    Predicting from every `stride`-th sample keeps the predictor short at any ratio.
    """
    count, samples = series.shape
    stride = max(1, min(int(ratio / 2), samples // 16))
    steps = min(samples // stride, 8 * _PREDICTOR_ORDER)
    level = series[:, -steps * stride :].mean(axis=1, keepdims=True)
    recent, order = series[:, -steps * stride :] - level, min(_PREDICTOR_ORDER, steps // 2)
    weights = _burg(recent, order, stride)[:, None, ::-1].copy()
    ahead = -(-length // stride)
    phases = np.concatenate([recent.reshape(count, steps, stride)[:, -order:], np.empty((count, ahead, stride))], 1)
    for step in range(ahead):
        phases[:, step + order] = (weights @ phases[:, step : step + order])[:, 0]
    return phases[:, order:].reshape(count, -1)[:, :length] + level


def _burg(series: np.ndarray, order: int, stride: int) -> np.ndarray:
    """[series, lag] weights that predict a sample from each `stride`-th before it. Burg's are always stable."""
    forward = backward = series
    weights = np.zeros((len(series), 0))
    floor = 1e-12 * np.vecdot(series, series) + 1e-300  # Stops at rounding noise, and at a constant channel.
    for _ in range(order):
        forward, backward = forward[:, stride:], backward[:, :-stride]
        power = np.vecdot(forward, forward) + np.vecdot(backward, backward) + floor
        reflection = (2 * np.vecdot(forward, backward) / power)[:, None]
        weights = np.concatenate([weights - reflection * weights[:, ::-1], reflection], axis=1)
        forward, backward = forward - reflection * backward, backward - reflection * forward
    return weights


def _pick(extended: np.ndarray, taps: np.ndarray, ratio: float, count: int) -> np.ndarray:
    """Every `ratio`-th sample of the filtered series, interpolated where that falls between two."""
    if math.isclose(ratio, round(ratio), rel_tol=1e-12):
        return _filter_at_steps(extended[:, _MARGIN:], taps, round(ratio), count)
    from scipy import interpolate, signal

    smooth = signal.oaconvolve(extended, taps[None], mode="valid", axes=1)
    spline = interpolate.make_interp_spline(np.arange(smooth.shape[1]) - _MARGIN, smooth, k=7, axis=1)
    return spline(np.arange(count) * ratio)


def _filter_at_steps(series: np.ndarray, taps: np.ndarray, step: int, count: int) -> np.ndarray:
    """Works out only the outputs that are kept, a few at a time, as products with a banded matrix.

    That is about four times as fast as `scipy.signal.upfirdn`, and every simulated record passes through it.
    """
    size = max(1, min(_BAND_OUTPUTS, count, _BLOCK_VALUES // len(taps)))
    band = np.zeros((size, (size - 1) * step + len(taps)))
    for output, row in enumerate(band):
        row[output * step :][: len(taps)] = taps
    parts = (series[:, first * step :][:, : band.shape[1]] for first in range(0, count, size))
    return np.concatenate([part @ band[:, : part.shape[1]].T for part in parts], axis=1)[:, :count]
