"""A small causal network that scores each of an MMC's six arms with the same weights.

Rotating the phases, or swapping upper and lower, maps a converter onto itself. So one network, shown the
currents as each arm would see them, learns from every fault six times over. A frame depends on its last
`reach` samples and on the same ones a cycle earlier, so a stream needs no other memory than those.
"""

import enum
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.mmc_names import ARMS, CURRENTS, SWITCHES
from hvdc_jax.models.layers import Conv, convolve

NO_ARM = len(ARMS)
_FLAT_STEPS = 4  # A sensor whose reading repeats so often is taken as lost.
_PERSISTENCE = 3  # The frames in a row that an alarm needs.
_NEAR_ZERO, _USUAL_STEP, _USUAL_CHANGE, _LARGEST = (
    0.05,
    0.06,
    0.15,
    6.0,
)  # In units of the training records' RMS current.
# [view, place]: the arms in the order that each of them sees them. Its own comes first.
_VIEWS = np.array([[(own // 3 + k // 3) % 2 * 3 + (own + k) % 3 for k in range(6)] for own in range(6)])
_QUIETEST = 0.022  # The RMS arm current of a converter that runs, in the same units.
_MISFIT_FLOOR, _MISFIT_SHARE = 0.07, 0.04  # What sound sensors may disagree by: the floor, and a share of the peak.
# Kirchhoff's law at the three legs and at the star point.
_LAWS = np.block([[np.eye(3), -np.eye(3), np.eye(3)], [np.ones((1, 3)), np.zeros((1, 6))]])
# Currents times this are the part of them that breaks those laws.
_MISFIT = (np.linalg.pinv(_LAWS) @ _LAWS).astype(np.float32)


class Doubt(enum.IntEnum):
    """Why a frame's currents are not to be trusted. From `MISFIT` on, they can raise no alarm."""

    NONE = 0
    LOST_SENSOR = 1  # One reads flat, and the others stand in for it.
    MISFIT = 2  # The sensors break Kirchhoff's law.
    NEAR_ZERO = 3
    TOO_LARGE = 4
    NO_SIGNAL = 5  # Every sensor reads flat.


class Frames(NamedTuple):
    """What the network makes of each frame."""

    evidence: jax.Array  # [batch, frame, arm, switch] log-odds against "healthy".
    alarm: jax.Array  # [batch, frame, arm]: a warier score, for a stream, where a false alarm costs far more.
    age: jax.Array  # [batch, frame, arm]: frames since the onset, if that arm is faulty.
    doubt: jax.Array  # [batch, frame]: the gravest `Doubt` within the frame's reach.


class ArmNet(nn.Module):
    """Frames of `stride` samples, then residual pairs of taps at these `dilations`.

    `frequency` is the grid's, in Hz. The fields after it follow from the data set.

    Attributes:
        currents: Where `Ia Ib Ic iap ibp icp ian ibn icn` stand among the channels.
        arms: Each class's arm, or `NO_ARM`.
        frame_time: In seconds.
        knows_switch: Whether the training records named the open switch.
        knows_onset: Whether they gave the onset.
    """

    classes: int = 0
    width: int = 48
    dilations: tuple[int, ...] = (1, 2, 4, 8, 8)
    frequency: float = 50.0
    stride: int = 5
    currents: tuple[int, ...] = tuple(range(len(CURRENTS)))
    arms: tuple[int, ...] = (3, 0, 4, 1, 5, 2, NO_ARM)
    frame_time: float = 1e-3
    knows_switch: bool = False
    knows_onset: bool = False

    @property
    def reach(self) -> int:
        """The samples that a frame depends on. Frame f ends with sample `reach - 1 + f * stride`."""
        return _FLAT_STEPS + self.stride * (_PERSISTENCE + sum(self.dilations))

    @property
    def cycle(self) -> int:
        """The samples in a cycle of the grid."""
        return round(self.stride / self.frame_time / self.frequency)

    def frame_times(self, frames: int) -> np.ndarray:
        """When so many frames end, in seconds from the first sample."""
        return ((self.reach - 1) / self.stride + np.arange(frames)) * self.frame_time

    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        by_arm = self.pooled(self.frames(x[..., np.array(self.currents)]).evidence)
        return jnp.pad(jax.nn.logsumexp(by_arm, axis=-1), [(0, 0), (0, 1)])[:, np.array(self.arms)]

    def pooled(self, evidence: jax.Array) -> jax.Array:
        """[batch, arm, switch] log-odds of whole records. A fault need show in only a few frames."""
        return jax.nn.logsumexp(evidence, axis=1) - np.log(evidence.shape[1]) + self.get_variable("params", "prior")

    def frames(self, currents: jax.Array) -> Frames:
        """From the nine [batch, time, channel] currents of whole records."""
        return self.frames_after(jnp.pad(currents, [(0, 0), (self.cycle, 0), (0, 0)]))

    @nn.compact
    def frames_after(self, currents: jax.Array) -> Frames:
        """The first `cycle` samples are only compared with. They are zeros where nothing came before."""
        if self.cycle < 2 or min(self.dilations) < 1:
            raise ValueError("a cycle must hold 2 samples or more, and each dilation be at least 1")
        if currents.shape[1] < self.cycle + self.reach:
            raise ValueError(f"a record needs {self.reach * self.frame_time / self.stride:.3g} s")
        self.param("prior", nn.initializers.zeros, ())
        unit = jax.lax.stop_gradient(self.param("unit", nn.initializers.ones, ()))
        self.param("sensor_error", nn.initializers.zeros, ())  # The most misfit that the training sensors showed.
        self.param("threshold", nn.initializers.zeros, ())  # Of `alarm`. `fit` sets these three.
        read, is_flat = _with_flat(currents / unit)
        # A flat sensor's reading gives way to what the others imply. Then the arms' currents are fitted to all nine.
        repaired = read - jnp.where(is_flat, _exactly(read, _MISFIT / np.diag(_MISFIT)), 0)
        arms = _exactly(repaired, (np.eye(len(CURRENTS), dtype=np.float32) - _MISFIT)[:, -len(ARMS) :])
        stages = read, is_flat, repaired, arms
        now, before = [part[:, self.cycle :] for part in stages], [part[:, : -self.cycle] for part in stages]
        # What is wrong in the cycle before spoils the comparison with it. Where it is absent, none is made.
        earlier = self._doubt(*before)
        is_spoilt = (earlier == Doubt.MISFIT.value) | (earlier == Doubt.TOO_LARGE.value)
        doubt = jnp.maximum(self._doubt(*now), jnp.where(is_spoilt, earlier, 0))
        change = jnp.where((before[1] | (before[0] == 0)).all(axis=-1, keepdims=True), 0, now[-1] - before[-1])
        traits = _traits(now[-1], change)
        shape = (self.stride, traits.shape[-1] // len(ARMS), len(ARMS), self.width)
        kernel = self.param("kernel", nn.initializers.lecun_normal(in_axis=(0, 1, 2)), shape)
        # Turning the kernel to each arm costs less than turning the currents.
        turned = jnp.concatenate([kernel[:, :, np.argsort(view)] for view in _VIEWS], axis=-1)
        x = convolve(traits, turned.reshape(self.stride, traits.shape[-1], -1), self.stride)
        # Arms take turns along the time axis, so the same arm's last frame lies six places back.
        x = nn.relu(x.reshape(len(x), -1, self.width) + self.param("bias", nn.initializers.zeros, (self.width,)))
        for depth, dilation in enumerate(self.dilations):
            back = dilation * len(ARMS)
            x = x[:, back:] + nn.relu(Conv(self.width, 2, dilation=back, name=f"conv_{depth}")(x))
        outputs = nn.Dense(len(SWITCHES) + 2, kernel_init=nn.initializers.zeros, name="head")(x)
        outputs = outputs.reshape(len(x), -1, len(ARMS), len(SWITCHES) + 2)
        lasting = (outputs[:, k : k + outputs.shape[1] - _PERSISTENCE + 1, :, -2] for k in range(_PERSISTENCE))
        alarm, outputs = functools.reduce(jnp.minimum, lasting), outputs[:, _PERSISTENCE - 1 :]
        # The offset starts training at "healthy", and the factor at ages of the right size.
        return Frames(outputs[..., :-2] - 4, alarm - 4, 5 * outputs[..., -1], doubt)

    def _doubt(self, read: jax.Array, is_flat: jax.Array, repaired: jax.Array, arms: jax.Array) -> jax.Array:
        """A network names an arm for anything, so these checks come from physics, and are not learned."""
        frames = (read.shape[1] - 1) // self.stride

        def by_frame(values: jax.Array) -> jax.Array:
            return values[:, 1 : 1 + frames * self.stride].reshape(len(values), frames, self.stride, -1)

        def within_reach(values: jax.Array) -> jax.Array:
            for dilation in (*self.dilations, *[1] * (_PERSISTENCE - 1)):
                values = jnp.maximum(values[:, dilation:], values[:, :-dilation])
            return values

        peak = jnp.abs(by_frame(arms)).max(axis=(2, 3))

        def breaks_law(currents: jax.Array) -> jax.Array:
            misfit = jnp.abs(by_frame(misfit_of(currents))).max(axis=(2, 3))
            return (
                misfit > jnp.maximum(_MISFIT_FLOOR, self.get_variable("params", "sensor_error")) + _MISFIT_SHARE * peak
            )

        doubt = jnp.where(breaks_law(read), Doubt.LOST_SENSOR.value, Doubt.NONE.value)
        doubt = jnp.where(breaks_law(repaired), Doubt.MISFIT.value, doubt)
        doubt = jnp.where(peak > _LARGEST, Doubt.TOO_LARGE.value, doubt)
        doubt = within_reach(jnp.where(by_frame(is_flat).all(axis=3).any(axis=2), Doubt.NO_SIGNAL.value, doubt))
        loudest = within_reach(jnp.mean(by_frame(arms) ** 2, axis=(2, 3)))
        return jnp.maximum(doubt, jnp.where(loudest < _QUIETEST**2, Doubt.NEAR_ZERO.value, 0))


def misfit_of(currents: Any) -> jax.Array:
    """The part of [..., channel] currents that breaks Kirchhoff's law."""
    return _exactly(currents, _MISFIT)


def _with_flat(currents: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The currents less their first samples, and where each has not changed over those before it."""
    now = currents[:, _FLAT_STEPS - 1 :]
    earlier = (currents[:, back : back + now.shape[1]] for back in range(_FLAT_STEPS - 1))
    return now, functools.reduce(jnp.logical_and, (now == then for then in earlier))


def _exactly(currents: jax.Array, matrix: np.ndarray) -> jax.Array:
    return jnp.matmul(currents, matrix, precision="highest")


def _traits(arms: jax.Array, change: jax.Array) -> jax.Array:
    """[batch, time, trait x arm]: the current, its step and sign, its nearness to zero, and its change over a cycle."""
    step, now = (arms[:, 1:] - arms[:, :-1]) / _USUAL_STEP, arms[:, 1:]
    closeness = 1 / (1 + (now / _NEAR_ZERO) ** 2)
    sign = now / (_NEAR_ZERO + jnp.abs(now))
    return jnp.clip(
        jnp.concatenate([now, step, sign, 2 * closeness, change[:, 1:] / _USUAL_CHANGE], axis=-1), -_LARGEST, _LARGEST
    )
