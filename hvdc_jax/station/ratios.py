"""The ratios of the current sensors against one another, from Kirchhoff's laws.

The arms' fundamentals are nearly equal, but circulating currents can part them by a fifth. So their sizes only name
suspects. A ratio counts as wrong if the laws fail without mending it.
"""

import numpy as np

from hvdc_jax.station.currents import LEAST_LOAD, MOST_LOAD, Currents
from hvdc_jax.station.naming import AC, LOWER, UPPER
from hvdc_jax.station.survey import typical

_RATIO_TOLERANCE = 0.05
_LAW_TOLERANCE = 0.025  # Of the AC current. Sensors of 1 % can break a law by 0.02.
_DC_LAW_TOLERANCE = 0.1  # Per unit, for the offsets of six sensors.
_LAW_WEIGHT = 10  # Of the exact laws, against the assumption that no fundamental circulates.
_MOST_CIRCULATING = 0.15  # Of the AC current, in the mean over the legs.
_LEAST_GROUP = 3  # So many sensors must agree before the rating can prefer them to a larger group.


def sensor_ratios(currents: Currents, place: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """[current] what each reads over what flows, against the largest group that agrees.

    It is exactly 1 within the tolerance. It is NaN outside the group, if another is as large.
    """
    laws, circulating = _laws(place, currents.step % 3)
    windows, dc_law = currents.relative * sign, (place == UPPER) * 1.0 - (place == LOWER)
    relative = windows.mean(axis=0)

    def obeys(scales: np.ndarray) -> bool:
        mended = relative * scales
        ac = 2 * np.abs(mended[place != AC]).mean()
        return bool(
            np.abs(laws @ mended).max() < _LAW_TOLERANCE * ac
            and np.abs(circulating @ mended).mean() < _MOST_CIRCULATING * ac
            and abs(np.median(currents.dc @ (dc_law * sign * scales))) < _DC_LAW_TOLERANCE
        )

    if obeys(np.ones(len(place))):
        return np.ones(len(place))
    sizes = np.abs(relative)
    rows = np.vstack([*(_LAW_WEIGHT / np.sqrt(len(windows)) * laws * windows[:, None]), circulating * relative])
    rows = np.vstack([rows.real, rows.imag])
    gains = sizes / np.abs(np.linalg.svd(rows / sizes, full_matrices=False)[2][-1])
    group, is_certain = _reference(currents, gains, place)
    if not is_certain:
        return np.where(group, 1.0, np.nan)

    def fitted(free: np.ndarray) -> np.ndarray:
        scales = np.ones(len(place))
        scales[free] = np.linalg.lstsq(rows[:, free], -rows[:, ~free].sum(axis=1))[0]
        return scales

    errors = np.abs(np.log(gains / np.median(gains[group])))
    suspects = errors > _RATIO_TOLERANCE
    for index in np.argsort(errors)[np.count_nonzero(~suspects) :]:
        fewer = suspects & (np.arange(len(place)) != index)
        suspects = fewer if obeys(fitted(fewer)) else suspects
    return 1 / np.abs(fitted(suspects))


def _laws(place: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[row, current] weights of the sums that are always zero, and of each leg's circulating current."""
    legs, difference = axis == np.arange(3)[:, None], (place == UPPER) * 1.0 - (place == LOWER)
    nodes = legs * (difference - (place == AC))
    return np.vstack([difference, nodes] if AC in place else [difference]), legs * (place != AC) / 2


def _reference(currents: Currents, gains: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, bool]:
    """[current] flags of the sensors that are taken to be right, and whether no other group has as good a claim."""
    agree = np.abs(np.log(gains[:, None] / gains)) < _RATIO_TOLERANCE
    rms = typical(np.hypot(currents.dc, np.abs(currents.phasor) / np.sqrt(2)))
    load = gains * np.median((rms / gains)[place != AC])  # Of the arms, if this sensor is right.
    is_credible = (agree.sum(axis=1) >= _LEAST_GROUP) & (load > LEAST_LOAD) & (load < MOST_LOAD)
    votes = agree.sum(axis=1) + len(gains) * is_credible
    group = agree[votes.argmax()]
    return group, bool(agree[votes == votes.max()][:, group].any(axis=1).all())
