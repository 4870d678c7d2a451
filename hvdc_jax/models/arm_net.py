"""A small causal network that scores each of an MMC's six arms with the same weights.

Rotating the phases, or swapping upper and lower, maps a converter onto itself. So one network, shown the
currents as each arm would see them, learns from every fault six times over. A frame depends on its last
`reach` samples and on the same ones a cycle earlier, so a stream needs no other memory than those.
"""

import functools
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.mmc_names import ARMS, CURRENTS, SWITCHES
from hvdc_jax.models.arm_sensors import FLAT_SAMPLES, LARGEST, Quality, Readings
from hvdc_jax.models.layers import Conv, convolve

NO_ARM = len(ARMS)
_PERSISTENCE = 3  # The frames in a row that an alarm needs.
# The sizes of the features, in units of the training records' RMS current.
_NEAR_ZERO = 0.05
_USUAL_STEP = 0.06
_USUAL_CHANGE = 0.15
_USUAL_ASYMMETRY = 0.08
_HEALTHY_START = -4.0  # Added to each score, so that training starts at "healthy".
_USUAL_AGE = 5.0  # Frames.
# [view, place]: the arms in the order that each of them sees them. Its own comes first.
_VIEWS = np.array([[(own // 3 + k // 3) % 2 * 3 + (own + k) % 3 for k in range(6)] for own in range(6)])
_B_AND_C_EXCHANGED = np.array([0, 2, 1, 3, 5, 4])


class ArmFrames(NamedTuple):
    """What the network makes of each frame."""

    evidence: jax.Array  # [batch, frame, arm, switch] log-odds against "healthy".
    alarm: jax.Array  # [batch, frame, arm]: a warier score, for where a false alarm costs far more.
    age: jax.Array  # [batch, frame, arm]: frames since the onset, if that arm is faulty.
    quality: jax.Array  # [batch, frame]: the gravest `Quality` within the frame's reach.


class ArmNet(nn.Module):
    """Frames of `stride` samples, then residual pairs of taps at these `dilations`.

    With `half_cycle`, it also compares each arm with the other of its leg half a cycle earlier. In a sound converter
    the two are alike, so a fault still shows once it repeats from cycle to cycle.

    `frequency` is the grid's, in Hz. It and `stride` follow from the data set unless they are given, and the
    fields after them always do.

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
    half_cycle: bool = False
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
        return FLAT_SAMPLES + self.stride * (_PERSISTENCE + sum(self.dilations))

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

    def frames(self, currents: jax.Array) -> ArmFrames:
        """From the nine [batch, time, channel] currents of whole records."""
        return self.frames_after(jnp.pad(currents, [(0, 0), (self.cycle, 0), (0, 0)]))

    @nn.compact
    def frames_after(self, currents: jax.Array, early_frames: int = 0) -> ArmFrames:
        """From nine [batch, time, channel] currents whose first `cycle` samples are only compared with.

        Those are zeros where nothing came before. So may be the start of the first `early_frames` frames, and the
        phase order is read from the frame after them.
        """
        chex.assert_shape(currents, (None, None, len(CURRENTS)))
        if self.cycle < 2 or min(self.dilations) < 1:
            raise ValueError("a cycle must hold 2 samples or more, and each dilation be at least 1")
        if currents.shape[1] < self.cycle + self.reach:
            raise ValueError(f"a record needs {self.reach * self.frame_time / self.stride:.3g} s")
        self.param("prior", nn.initializers.zeros, ())
        # The fit measures these two, and does not learn them.
        unit = jax.lax.stop_gradient(self.param("unit", nn.initializers.ones, ()))
        sensor_error = self.param("sensor_error", nn.initializers.zeros, ())
        readings = Readings.of(currents / unit)
        now, before = readings.during(slice(self.cycle, None)), readings.during(slice(-self.cycle))

        frames_back = (*self.dilations, *[1] * (_PERSISTENCE - 1))
        quality, earlier = (part.quality(self.stride, frames_back, sensor_error) for part in (now, before))
        # What is wrong in the cycle before spoils the comparison with it. Where it is absent, none is made.
        is_spoilt = (earlier == Quality.MISFIT.value) | (earlier == Quality.TOO_LARGE.value)

        def difference(then: Readings, arms: jax.Array) -> jax.Array:
            return jnp.where((then.is_flat | (then.read == 0)).all(axis=-1, keepdims=True), 0, now.arms - arms)

        differences = [difference(before, before.arms) / _USUAL_CHANGE]
        if self.half_cycle:
            half = readings.during(slice(self.cycle - self.cycle // 2, -(self.cycle // 2)))
            differences.append(difference(half, jnp.roll(half.arms, len(ARMS) // 2, axis=-1)) / _USUAL_ASYMMETRY)

        # The network knows the phase order A-B-C. For A-C-B, b and c change places on the way in and out.
        known = readings.arms[:, early_frames * self.stride :]
        is_acb = _turns_backwards(known[:, : self.cycle + self.reach - FLAT_SAMPLES + 1], self.cycle)

        def in_order(by_arm: jax.Array) -> jax.Array:
            return jnp.where(is_acb.reshape(-1, *[1] * (by_arm.ndim - 1)), by_arm[:, :, _B_AND_C_EXCHANGED], by_arm)

        outputs = in_order(self._outputs(_features(*map(in_order, (now.arms, *differences)))))
        evidence, alarm, age = outputs[..., :-2] + _HEALTHY_START, outputs[..., -2] + _HEALTHY_START, outputs[..., -1]
        lasting = (alarm[:, k : k + alarm.shape[1] - _PERSISTENCE + 1] for k in range(_PERSISTENCE))
        return ArmFrames(
            evidence[:, _PERSISTENCE - 1 :],
            functools.reduce(jnp.minimum, lasting),
            _USUAL_AGE * age[:, _PERSISTENCE - 1 :],
            jnp.maximum(quality, jnp.where(is_spoilt, earlier, 0)),
        )

    @nn.nowrap
    def _outputs(self, features: jax.Array) -> jax.Array:
        """[batch, frame, arm, output]: one for each switch, then the alarm's and the age's."""
        shape = (self.stride, features.shape[-1] // len(ARMS), len(ARMS), self.width)
        kernel = self.param("kernel", nn.initializers.lecun_normal(in_axis=(0, 1, 2)), shape)
        # Turning the kernel to each arm costs less than turning the currents.
        turned = jnp.concatenate([kernel[:, :, np.argsort(view)] for view in _VIEWS], axis=-1)
        x = convolve(features, turned.reshape(self.stride, features.shape[-1], -1), self.stride)
        # Arms take turns along the time axis, so the same arm's last frame lies six places back.
        x = nn.relu(x.reshape(len(x), -1, self.width) + self.param("bias", nn.initializers.zeros, (self.width,)))
        for depth, dilation in enumerate(self.dilations):
            back = dilation * len(ARMS)
            x = x[:, back:] + nn.relu(Conv(self.width, 2, dilation=back, name=f"conv_{depth}")(x))
        outputs = nn.Dense(len(SWITCHES) + 2, kernel_init=nn.initializers.zeros, name="head")(x)
        return outputs.reshape(len(x), -1, len(ARMS), len(SWITCHES) + 2)


def _turns_backwards(arms: jax.Array, cycle: int) -> jax.Array:
    """[batch] flags: whether the AC currents' negative sequence outweighs their positive one."""
    phases = arms[..., :3] - arms[..., 3:]
    angle = (2 * np.pi / cycle * np.arange(arms.shape[1])).astype(np.float32)[:, None]
    cosine, sine = (jnp.sum(phases * wave(angle), axis=1) for wave in (np.cos, np.sin))
    # The difference of the two sequences' squares is proportional to the area of the phasors' triangle.
    following = np.array([1, 2, 0])
    return jnp.sum(cosine * sine[:, following] - sine * cosine[:, following], axis=1) < 0


def _features(arms: jax.Array, *differences: jax.Array) -> jax.Array:
    """[batch, time, feature x arm]: the current, its step, sign, nearness to zero, and the differences."""
    step, now = (arms[:, 1:] - arms[:, :-1]) / _USUAL_STEP, arms[:, 1:]
    closeness = 2 / (1 + (now / _NEAR_ZERO) ** 2)
    sign = now / (_NEAR_ZERO + jnp.abs(now))
    features = [now, step, sign, closeness, *(difference[:, 1:] for difference in differences)]
    return jnp.clip(jnp.concatenate(features, axis=-1), -LARGEST, LARGEST)
