"""The fit of `arm_net`: minibatches that are varied afresh, so that the fault is all that stays the same."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.errors import require
from hvdc_jax.methods.arm_net import losses
from hvdc_jax.models.arm_net import ArmNet
from hvdc_jax.models.arm_sensors import misfit_of
from hvdc_jax.training import minibatch
from hvdc_jax.training.task import Fit, Task

_MEASURED_EXAMPLES = 64
_BROKEN_SENSOR = 7.0  # Standard deviations of the sensors' usual misfit, past which one of them counts as broken.
_OFFSET_SHARE = 0.3  # Of the added noise, that added sensor offsets reach.
_MOST_BLUR = 0.25  # The weight of each neighbour in a three-sample filter.
_SIX_CURRENTS_SHARE = 0.25  # Of the examples, whose AC currents are worked out from the arms'.


@dataclasses.dataclass(frozen=True)
class ArmTraining(minibatch.Minibatch):
    """Settings of `arm_net`'s training.

    Attributes:
        least_steps: In an epoch, however few the records.
        focus: The share of the examples that are drawn by how hard they are.
        added_noise: The most white noise, as a share of the RMS current. Sensor offsets reach 0.3 of it.
        size_spread: Currents are scaled by up to this factor, either way.
        alarm_hours: How far the threshold looks past the healthy training records, in hours of such running.
    """

    epochs: int = 22
    batch_size: int = 16
    learning_rate: float = 4e-3
    l2: float = 1e-4
    least_steps: int = 60
    focus: float = 0.5
    added_noise: float = 0.04
    size_spread: float = 1.15
    alarm_hours: float = 40.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.least_steps, self.added_noise) >= 0, "least_steps and added_noise must not be negative.")
        require(0 <= self.focus < 1, f"focus must lie in [0, 1), not {self.focus}.")
        require(self.size_spread >= 1, f"size_spread must be at least 1, not {self.size_spread}.")
        require(self.alarm_hours > 0, f"alarm_hours must be positive, not {self.alarm_hours}.")


ArmTask = Task[ArmNet, ArmTraining]


def fit(task: ArmTask, key: jax.Array) -> Fit:
    """Measures the currents' size and the sensors' misfit, and trains on the labels and what the facts add."""
    settings = task.settings
    sample = _currents(task, jnp.arange(_MEASURED_EXAMPLES) * task.examples.size // _MEASURED_EXAMPLES)
    unit = jnp.sqrt(jnp.mean(sample**2))
    sensor_error = _BROKEN_SENSOR * jnp.sqrt(jnp.median(jnp.mean(misfit_of(sample) ** 2, axis=(1, 2)))) / unit
    steps = jnp.maximum(-(-task.examples.size // settings.batch_size), settings.least_steps)
    variables, history = minibatch.fit(task, key, functools.partial(_objective, unit), steps, settings.focus)
    return Fit({"params": variables["params"] | {"unit": unit, "sensor_error": sensor_error}}, history)


def _objective(unit: jax.Array, task: ArmTask, network: ArmNet, batch: jax.Array, key: jax.Array) -> jax.Array:
    varied_key, flip_key, skip_key = jax.random.split(key, 3)
    currents = _varied(task.settings, varied_key, _currents(task, batch) / unit)
    # Frames start anywhere among the samples.
    spare = min(network.stride - 1, currents.shape[1] - network.reach)
    skipped = jax.random.randint(skip_key, (), 0, spare + 1)
    currents = jax.lax.dynamic_slice_in_dim(currents, skipped, currents.shape[1] - spare, axis=1)
    # Reversing every current turns an open T1's mark into an open T2's, and leaves a healthy record healthy.
    is_reversed = jax.random.bernoulli(flip_key, 0.5, (len(batch), 1, 1))
    frames = network.frames(jnp.where(is_reversed, -currents, currents))
    time = network.frame_times(frames.age.shape[1])[:, None] + skipped * network.frame_time / network.stride
    truth = losses.Truth(time, *(task.fact(name, batch)[:, None] for name in losses.Truth._fields[1:]))
    return losses.total(network, frames, truth._replace(switch=jnp.where(is_reversed, 1 - truth.switch, truth.switch)))


def _varied(settings: ArmTraining, key: jax.Array, currents: jax.Array) -> jax.Array:
    """The same events through other sensors and recorders."""
    level_key, offset_key, noise_key = jax.random.split(key, 3)
    size, blur, loudness, wiring = jax.random.uniform(level_key, (4, len(currents), 1, 1))
    padded = jnp.concatenate([currents[:, :1], currents, currents[:, -1:]], axis=1)
    currents += _MOST_BLUR * blur * (padded[:, 2:] - 2 * currents + padded[:, :-2])
    offset = _OFFSET_SHARE * jax.random.uniform(offset_key, currents[:, :1].shape, minval=-1, maxval=1)
    noise = loudness**2 * np.sqrt(3) * jax.random.uniform(noise_key, currents.shape, minval=-1, maxval=1)
    currents = currents * settings.size_spread ** (2 * size - 1) + settings.added_noise * (offset + noise)
    ac, upper, lower = jnp.split(currents, 3, axis=-1)
    return jnp.concatenate([jnp.where(wiring < _SIX_CURRENTS_SHARE, upper - lower, ac), upper, lower], axis=-1)


def _currents(task: ArmTask, batch: jax.Array) -> jax.Array:
    return task.inputs(batch)[..., np.array(task.network.currents)]
