"""What a recording's time axis says about its sample rate."""

import numpy as np

from hvdc_jax.data.resampling import RATE_TOLERANCE

_HOLE = 1.5  # A step this many times too long has lost a sample.
_NEIGHBOURS = 17  # Steps that tell a hole from a part that is sampled slowly.
_JITTER_SPAN = 64  # Steps over which the jitter of time stamps averages out.


def even_rate(time: np.ndarray) -> float | None:
    """The rate of an evenly spaced axis, as the roundest number that fits it. None if it is uneven."""
    if len(time) < 2 or not time[-1] > time[0]:
        return None
    index = np.arange(len(time)) - (len(time) - 1) / 2
    mean = float(np.sum(index**2) / np.sum(index * (time - time[0])))  # The least-squares line.
    if not 0 < mean < np.inf or not is_even_at(time, mean):
        return None
    # Only the rounding of the time values may be rounded away, so 30707.244140625 Hz stays what it is.
    scatter = np.abs(time - time[0] - np.arange(len(time)) / mean).max()
    slack = mean * (2 * scatter / (time[-1] - time[0]) + 1e-13)
    return next(rate for digits in range(17) if abs((rate := float(f"{mean:.{digits}e}")) - mean) <= slack)


def is_even_at(time: np.ndarray, rate: float) -> bool:
    """Whether the times are those of this rate, but for the digits that the file left off."""
    error = np.ptp(time - time[0] - np.arange(len(time)) / rate)
    return bool(error <= 0.02 / rate or error <= 1.25 * _last_digit(time, 1 / rate))


def typical_rate(time: np.ndarray) -> float:
    """The rate at which most samples were taken."""
    return even_rate(time) or float(f"{1 / np.median(_mean_steps(time)):.4g}")


def slowest_rate(time: np.ndarray) -> float:
    """The lowest rate that the axis keeps up for a while. A single hole does not count."""
    from scipy import ndimage

    if rate := even_rate(time):
        return rate
    steps = np.diff(time)
    usual = ndimage.median_filter(steps, 5, mode="mirror")
    without_holes = np.r_[0, np.cumsum(np.where(steps > _HOLE * usual, usual, steps))]
    slowest, typical = float(f"{1 / _mean_steps(without_holes).max():.4g}"), typical_rate(time)
    return typical if slowest * (1 + RATE_TOLERANCE) >= typical else slowest


def long_steps(time: np.ndarray, rate: float) -> np.ndarray:
    """[time - 1] flags: the steps that are too long for this rate, through a hole or slow sampling."""
    steps, limit = np.diff(time) * rate, 1 + RATE_TOLERANCE
    if is_even_at(time, rate):
        return np.zeros(len(steps), bool)
    return (steps > _HOLE) | ((steps > limit) & (_mean_steps(time) * rate > limit))


def lost_samples(time: np.ndarray, rate: float) -> np.ndarray:
    """[time - 1] counts of the samples that each step has lost, where that leaves a hole at this rate."""
    from scipy import ndimage

    steps = np.diff(time)
    usual = ndimage.median_filter(steps, _NEIGHBOURS, mode="mirror")
    holes = (steps > _HOLE * usual) & (steps * rate > _HOLE)
    if not holes.any() or even_rate(time):
        return np.zeros(len(steps), int)
    # The mean step is free of the rounding of printed times. Where the rate varies, the local one must serve.
    mean = steps[steps <= _HOLE * usual].mean()
    step = np.where(np.abs(np.log(usual / mean)) < np.log(_HOLE), mean, usual)
    return np.where(holes, np.clip(np.round(steps / step) - 1, 1, 2**40), 0).astype(int)


def _mean_steps(time: np.ndarray) -> np.ndarray:
    span = min(_JITTER_SPAN, len(time) - 1)
    return np.pad((time[span:] - time[:-span]) / span, (span // 2, (span - 1) // 2), "edge")


def _last_digit(time: np.ndarray, step: float) -> float:
    """The place of the last digit that the times were printed with, if it is well below a step."""
    far_end = time[-50:] if abs(time[-1]) > abs(time[0]) else time[:50]
    for place in 10.0 ** (np.floor(np.log10(step / 2.5)) - np.arange(3)):
        if np.abs(far_end / place - np.round(far_end / place)).max() < 1e-3:
            # Times on a coarser grid than that are exact, and what deviates there is a lost sample.
            exact = np.abs(far_end / step - np.round(far_end / step)).max() < 1e-3
            return 0.0 if exact else float(place)
    return float(np.spacing(np.abs(far_end).max()))
