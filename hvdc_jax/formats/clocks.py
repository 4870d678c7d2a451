"""From a column of times, as a program printed it, to seconds that rise."""

import math

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.names import fold
from hvdc_jax.errors import InputError, require
from hvdc_jax.formats.headings import INDEX_NAMES
from hvdc_jax.formats.notes import note

GIVE_RATE = "Give the sample rate with --sample_rate (sample_rate= in Python)"
_MOSTLY = 0.8  # The share of a counter's steps that are one sample, where the rest are lost ones.
_RARE = 0.1  # Up to this share, steps unlike the others are events or lost samples, and not rounding.
_MORE_THAN_EVENTS = 0.6  # Of the steps, those that are 0. An event repeats a time once or twice, and not every time.
_GRID_FREQUENCIES = (50, 60)
_ROUNDING = 1.001  # How far apart, in last digits, the errors of printing can lie.
_SERIAL_DATES = ((32_874, 73_051), (726_834, 767_011))  # From 1990 to 2100, in Excel and in MATLAB.
_TAIL = 50  # Times that show the last printed digit.


def lacks_unit(values: np.ndarray, name: str, unit: str) -> bool:
    """Whether they are whole numbers without a unit, which may count samples, microseconds or anything else."""
    if (unit and fold(unit) not in INDEX_NAMES) or fold(name) in ("second", "seconds"):
        return False
    return not any((part % 1 > 0).any() for part in (values[:16], values))


def repeats(values: np.ndarray) -> bool:
    """Whether any value equals the one before it."""
    return bool((values[1:] == values[:-1]).any())


def time_scale(values: np.ndarray, name: str, unit: str, rate: float | None) -> tuple[float, float] | None:
    """The value at 0 s and the change in 1 s. None where the sample rate alone gives the time."""
    if not lacks_unit(values, name, unit):
        unit = "" if fold(unit) in INDEX_NAMES else unit
        require(not unit or units.are_compatible(unit, "s"), f"its time is in {unit!r}. Give it in s, ms, us or ns.")
        require(
            unit or not _are_days(values),
            f'its column {name!r} may hold dates as a spreadsheet or MATLAB counts them. Pass --time="{name} (days)" if'
            f' it does, and --time="{name} (s)" if not.',
        )
        return 0.0, units.conversion_factor("s", unit)
    values = values[np.isfinite(values)]
    require(len(values) > 1, f"its column {name!r} holds no times. Fill it in, or pass --time=none.")
    steps = np.diff(values)
    regular = steps[np.abs(steps - np.median(steps)) < np.median(steps) / 4]
    is_even = len(regular) > _MOSTLY * len(steps)
    give_unit = f'give its unit, as in --time="{name} (ms)"'
    require(
        is_even or _fits(values, _mean_step(values), 1),
        f"its column {name!r} holds whole numbers in uneven steps and has no unit: {give_unit}.",
    )
    if rate is None:
        raise InputError(f"its column {name!r} holds whole numbers and has no unit. {GIVE_RATE}, or {give_unit}.")
    return (float(values[0]), float(regular.mean()) * rate) if is_even else None


def rate_behind_rounding(time: np.ndarray, rate: float | None) -> float | None:
    """The rate of even samples whose times were printed with too few digits to tell them apart well; else None.

    `rate` is the one that the user gave. It is needed where the repeats may as well be events.
    """
    mean = _mean_step(time)
    if mean == 0 and not np.ptp(time):
        require(rate, f"all its times are the same. {GIVE_RATE}.")
        return rate
    if not 0 < mean < np.inf or not (digit := _last_digit(time, mean)):
        return None
    # Times that a rate gives exactly were not rounded: what deviates there is a lost sample or an event.
    if rate and _fits(time, 1 / rate, digit) and not math.isclose(1 / rate / digit, round(1 / rate / digit)):
        return rate
    steps = np.diff(time)
    repeated = np.mean(steps == 0)
    if not repeated and np.mean(np.abs(steps - np.median(steps)) > digit / 2) <= _RARE:
        return None
    mean = np.polyfit(np.arange(len(time)), time - time[0], 1)[0] if mean > digit else _step_between_ticks(time, mean)
    candidates = (float(f"{1 / mean:.{digits}e}") for digits in range(9)) if mean > 0 else ()
    found = next((candidate for candidate in candidates if _fits(time, 1 / candidate, digit)), None)
    # Without repeats the steps may be a solver's own, so the rate has to be a usual one, and hold for a while.
    is_usual = found and len(time) >= _TAIL and any(found % frequency == 0 for frequency in _GRID_FREQUENCIES)
    if found and (repeated > _MORE_THAN_EVENTS or (is_usual and not repeated)):
        note("its times have too few digits. They fit even samples at %g Hz, which is used.", found)
        return found
    require(
        repeated <= _MORE_THAN_EVENTS,
        "most of its times repeat, and they fit no even sample rate. Export them with more digits.",
    )
    require(
        not found or rate or repeated <= _RARE or np.count_nonzero(steps == 0) < 3,
        f"its times repeat, through too few digits or at events. Pass --sample_rate={found or 0:g} if each row is a"
        f" sample, or --sample_rate={1 / digit:g} to keep the last row at each time.",
    )
    return None


def _are_days(values: np.ndarray) -> bool:
    """Whether they lie where today's serial dates do, in steps that are round as seconds only if they are days."""
    if len(values) < 2 or not any(first < values[0] < values[-1] < last for first, last in _SERIAL_DATES):
        return False
    step = _mean_step(values) * units.conversion_factor("days", "s")
    return any(math.isclose(number, float(f"{number:.1e}"), rel_tol=1e-3) for number in (step, 1 / step))


def _last_digit(time: np.ndarray, step: float) -> float | None:
    """The place of the times' last digit, if it is over a third of a step."""
    tail = np.unique(time[-max(_TAIL, len(time) // _TAIL) :])
    places = 10.0 ** np.arange(0, math.floor(math.log10(step / 3)), -1) if step > 1e-15 else ()
    for place in places:
        on_grid = all(np.abs(part / place - np.round(part / place)).max() < 1e-3 for part in (tail, time[-2:]))
        if on_grid and place < _ROUNDING * (time[-1] - time[0]):
            return float(place)
    return None


def _step_between_ticks(time: np.ndarray, mean: float) -> float:
    """The first and the last printed time may each hold only a part of their samples, so they are left out."""
    ticks = np.flatnonzero(np.diff(time) > 0) + 1
    return float(np.polyfit(ticks, time[ticks] - time[0], 1)[0]) if len(ticks) > 1 else mean


def _mean_step(time: np.ndarray) -> float:
    return float(time[-1] - time[0]) / (len(time) - 1)


def _fits(time: np.ndarray, step: float, digit: float) -> bool:
    return bool(np.ptp(time - time[0] - step * np.arange(len(time))) <= _ROUNDING * digit)
