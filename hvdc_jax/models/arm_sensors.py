"""What Kirchhoff's law says of an MMC's nine current sensors.

A network names an arm for anything, so these checks are not learned. Currents are [batch, time, channel], in units of
the training records' RMS current.
"""

import enum
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from hvdc_jax.data.mmc_names import ARMS, CURRENTS

FLAT_SAMPLES = 4  # A sensor whose reading repeats so often is taken as lost.
LARGEST = 6.0  # No load's arm current peaks above this.
QUIETEST = 0.022  # The RMS arm current of a converter that runs.
_MISFIT_FLOOR, _MISFIT_SHARE = 0.07, 0.04  # What sound sensors may disagree by: the floor, and a share of the peak.
# Kirchhoff's law at the three legs and at the star point.
_LAWS = np.block([[np.eye(3), -np.eye(3), np.eye(3)], [np.ones((1, 3)), np.zeros((1, 6))]])
# Currents times this are the part of them that breaks those laws.
_MISFIT = (np.linalg.pinv(_LAWS) @ _LAWS).astype(np.float32)


class Quality(enum.IntEnum):
    """A frame's quality flag, by rising gravity. From `MISFIT` on, its currents can raise no alarm."""

    SOUND = 0
    LOST_SENSOR = 1  # One reads flat, and the others stand in for it.
    MISFIT = 2  # The sensors break Kirchhoff's law.
    NEAR_ZERO = 3
    TOO_LARGE = 4
    NO_SIGNAL = 5  # Every sensor reads flat.


class Readings(NamedTuple):
    """The nine currents, and the six arm currents that fit them best."""

    read: jax.Array
    is_flat: jax.Array
    repaired: jax.Array  # A flat sensor's reading gives way to what the others imply.
    arms: jax.Array

    @classmethod
    def of(cls, currents: jax.Array) -> "Readings":
        """They lack the first `FLAT_SAMPLES - 1` samples."""
        read = currents[:, FLAT_SAMPLES - 1 :]
        earlier = (currents[:, back : back + read.shape[1]] for back in range(FLAT_SAMPLES - 1))
        is_flat = functools.reduce(jnp.logical_and, (read == then for then in earlier))
        repaired = read - jnp.where(is_flat, read @ (_MISFIT / np.diag(_MISFIT)), 0)
        return cls(
            read, is_flat, repaired, repaired @ (np.eye(len(CURRENTS), dtype=np.float32) - _MISFIT)[:, -len(ARMS) :]
        )

    def during(self, span: slice) -> "Readings":
        return Readings(*(part[:, span] for part in self))

    def quality(self, stride: int, frames_back: tuple[int, ...], sensor_error: jax.Array) -> jax.Array:
        """[batch, frame] gravest `Quality` within each frame's reach, which is these steps back in turn.

        `sensor_error` is the most misfit that the training sensors showed.
        """
        frames = (self.read.shape[1] - 1) // stride

        def by_frame(values: jax.Array) -> jax.Array:
            return values[:, 1 : 1 + frames * stride].reshape(len(values), frames, stride, -1)

        def highest_in_reach(values: jax.Array) -> jax.Array:
            for back in frames_back:
                values = jnp.maximum(values[:, back:], values[:, :-back])
            return values

        peak = jnp.abs(by_frame(self.arms)).max(axis=(2, 3))
        allowed = jnp.maximum(_MISFIT_FLOOR, sensor_error) + _MISFIT_SHARE * peak
        causes = {
            Quality.LOST_SENSOR: jnp.abs(by_frame(misfit_of(self.read))).max(axis=(2, 3)) > allowed,
            Quality.MISFIT: jnp.abs(by_frame(misfit_of(self.repaired))).max(axis=(2, 3)) > allowed,
            Quality.TOO_LARGE: peak > LARGEST,
            Quality.NO_SIGNAL: by_frame(self.is_flat).all(axis=3).any(axis=2),
        }
        flag = functools.reduce(jnp.maximum, (jnp.where(cause, kind.value, 0) for kind, cause in causes.items()))
        loudest = highest_in_reach(jnp.mean(by_frame(self.arms) ** 2, axis=(2, 3)))
        return jnp.maximum(highest_in_reach(flag), jnp.where(loudest < QUIETEST**2, Quality.NEAR_ZERO.value, 0))


def misfit_of(currents: ArrayLike) -> jax.Array:
    """The part of [..., channel] currents that breaks Kirchhoff's law."""
    return jnp.matmul(currents, _MISFIT)
