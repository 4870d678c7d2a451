"""The fit of `arm_net`: its losses, and the threshold of its alarm."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.mmc_names import ARMS, SWITCHES
from hvdc_jax.errors import require
from hvdc_jax.models.arm_net import NO_ARM, ArmNet, Doubt, misfit_of
from hvdc_jax.training import minibatch
from hvdc_jax.training.task import Fit, Task

_UNIT_EXAMPLES = 64
_SIGMAS = 7.0  # Of the sensors' usual misfit, past which one of them counts as broken.
_NEVER = -1e4  # A logit that leaves an answer out.
_SPREAD = 2e-3  # Seconds before first exposure, into which a recorder's filter may spread the fault.
# Some exposures leave no mark. These log-probabilities of that keep the network from learning such records by heart.
_UNSEEN_IN_FRAME, _UNSEEN_IN_RECORD, _UNSEEN_BY_ALARM = -3.0, -5.0, -2.2
_ALARM_MARGIN = 3.0  # Healthy scores are pushed this far under 0, and those of faults this far over.
_AGE_KNOWN_FOR = 0.02  # Seconds after first exposure. Later, the exposure has left the network's reach.
_TAIL = 30  # The healthy records with the highest scores, which set the threshold.


@dataclasses.dataclass(frozen=True)
class ArmTraining(minibatch.Minibatch):
    """Settings of `arm_net`'s training. Each batch is varied afresh, so that the fault is all that stays the same.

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


def fit(task: Task, key: jax.Array) -> Fit:
    """Minibatch training on the records' labels and, where the facts allow, on each frame's."""
    settings: ArmTraining = task.settings
    sample = _currents(task, jnp.arange(_UNIT_EXAMPLES) * task.examples.size // _UNIT_EXAMPLES)
    unit = jnp.sqrt(jnp.mean(sample**2))
    sensor_error = _SIGMAS * jnp.sqrt(jnp.median(jnp.mean(misfit_of(sample) ** 2, axis=(1, 2)))) / unit
    steps = jnp.maximum(-(-task.examples.size // settings.batch_size), settings.least_steps)
    variables, losses = minibatch.fit(task, key, functools.partial(_losses, unit), steps, settings.focus)
    params = variables["params"] | {"unit": unit, "sensor_error": sensor_error}
    return Fit({"params": params | {"threshold": _threshold(task, params)}}, losses)


def _losses(unit: jax.Array, task: Task, network: ArmNet, batch: jax.Array, key: jax.Array) -> jax.Array:
    varied_key, flip_key, skip_key = jax.random.split(key, 3)
    currents = _varied(task.settings, varied_key, _currents(task, batch) / unit)
    # Reversing every current turns an open T1's mark into an open T2's, and leaves a healthy record healthy.
    flipped = jax.random.bernoulli(flip_key, 0.5, batch.shape)
    spare = min(network.stride - 1, currents.shape[1] - network.reach)
    skipped = jax.random.randint(skip_key, (), 0, spare + 1)
    currents = jax.lax.dynamic_slice_in_dim(currents, skipped, currents.shape[1] - spare, axis=1)
    evidence, alarm, age, _ = network.frames(jnp.where(flipped[:, None, None], -currents, currents))
    time = network.frame_times(age.shape[1]) + skipped * network.frame_time / network.stride

    is_arm = _arms(task, batch)[:, None] == np.arange(len(ARMS))
    switch = jnp.where(flipped, 1 - task.fact("switch", batch), task.fact("switch", batch))[:, None]
    is_fault = is_arm[..., None] & (jnp.isnan(switch) | (switch == np.arange(len(SWITCHES))))[:, None]
    onset, hidden_until, shown_from, shown_until = (
        task.fact(name, batch)[:, None] for name in ("onset", "hidden_until", "shown_from", "shown_until")
    )
    may_show = is_arm.any(axis=1, keepdims=True) & (time >= hidden_until)
    must_show = may_show & (time >= shown_from) & (time < shown_until)
    by_frame = _surprise(evidence, is_fault[:, None] & may_show[..., None, None], _UNSEEN_IN_FRAME * must_show)
    by_record = _surprise(network.pooled(evidence), is_fault, _UNSEEN_IN_RECORD * may_show.any(axis=1))

    # One false frame is a false alarm, while one true frame is enough, so long as it comes in time.
    since, own = time - shown_from, jnp.sum(alarm * is_arm[:, None], axis=-1)
    is_false = _is_healthy(task, batch, time)[..., None] | ~is_arm[:, None] & (time < hidden_until + 0.005)[..., None]
    false = jax.nn.softplus(jax.nn.logsumexp(jnp.where(is_false, alarm, _NEVER), axis=(1, 2)) + _ALARM_MARGIN)
    in_time, at_once = may_show & ((since < 0.004) | (time < onset + 0.018)), may_show & (since < 0.008)
    lasting = jnp.mean(jax.nn.softplus(-own) * must_show, axis=1)
    by_alarm = false + 0.5 * _missed(own, in_time) + 0.1 * _missed(own, at_once) + 0.1 * lasting

    is_timed = may_show & (time < hidden_until + _AGE_KNOWN_FOR) & ~jnp.isnan(onset)
    error = jnp.sum(age * is_arm[:, None], axis=-1) - (time - jnp.nan_to_num(onset)) / network.frame_time
    by_onset = jnp.sum(jnp.abs(error) * is_timed, axis=1) * network.frame_time / _AGE_KNOWN_FOR
    return by_record + by_frame.mean(axis=1) + by_alarm + 0.01 * by_onset


def _surprise(evidence: jax.Array, is_allowed: jax.Array, healthy_logit: jax.Array) -> jax.Array:
    """Minus the log-probability of the faults that the facts allow, and of "healthy" at the weight they give it."""

    def total(faults: jax.Array, healthy: jax.Array | float) -> jax.Array:
        return jnp.logaddexp(jax.nn.logsumexp(faults, axis=(-2, -1)), healthy)

    return total(evidence, 0.0) - total(jnp.where(is_allowed, evidence, _NEVER), healthy_logit)


def _missed(scores: jax.Array, counts: jax.Array) -> jax.Array:
    """The loss for a fault whose scores stay low in all the frames that count."""
    best = jax.nn.logsumexp(jnp.where(counts, scores, _NEVER), axis=1) - _ALARM_MARGIN
    return (jax.nn.softplus(best) - jnp.logaddexp(best, _UNSEEN_BY_ALARM)) * counts.any(axis=1)


def _varied(settings: ArmTraining, key: jax.Array, currents: jax.Array) -> jax.Array:
    """The same events through other sensors and recorders."""
    level_key, offset_key, noise_key = jax.random.split(key, 3)
    size, blur, loudness = jax.random.uniform(level_key, (3, len(currents), 1, 1))
    padded = jnp.concatenate([currents[:, :1], currents, currents[:, -1:]], axis=1)
    currents += 0.25 * blur * (padded[:, 2:] - 2 * currents + padded[:, :-2])
    offset = jax.random.uniform(offset_key, currents[:, :1].shape, minval=-0.3, maxval=0.3)
    noise = loudness**2 * jax.random.uniform(noise_key, currents.shape, minval=-(3**0.5), maxval=3**0.5)
    return currents * settings.size_spread ** (2 * size - 1) + settings.added_noise * (offset + noise)


def _threshold(task: Task, params: Any) -> jax.Array:
    """Training holds minutes of healthy running, so its highest scores are extended along an exponential tail."""
    network: Any = task.network
    size, capacity = task.settings.batch_size, len(task.examples.rows)

    def measure(number: jax.Array, so_far: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        places = number * size + jnp.arange(size)
        batch = jnp.minimum(places, task.examples.size - 1)
        frames = network.apply({"params": params}, _currents(task, batch), method="frames")
        counts = _is_healthy(task, batch, network.frame_times(frames.age.shape[1]))
        counts &= (frames.doubt < Doubt.MISFIT.value) & (places == batch)[:, None]
        peaks = jnp.where(counts, frames.alarm.max(axis=2), -jnp.inf).max(axis=1)
        return so_far[0].at[places].set(peaks, mode="drop"), so_far[1] + counts.sum() * network.frame_time

    start = jnp.full(capacity + _TAIL + 1, -jnp.inf), jnp.zeros(())
    peaks, seconds = jax.lax.fori_loop(0, -(-task.examples.size // size), measure, start)
    # Where the healthy records are fewer than the tail, the lowest of them stands in for the rest.
    top = jnp.maximum(jax.lax.top_k(peaks, _TAIL + 1)[0], jnp.min(peaks, where=peaks > -jnp.inf, initial=0))
    rarity = jnp.log(_TAIL * task.settings.alarm_hours * 3600 / jnp.maximum(seconds, network.frame_time))
    return jnp.maximum(top[-1] + jnp.mean(top[:-1] - top[-1]) * rarity, jnp.maximum(top[0], _ALARM_MARGIN))


def _currents(task: Task, batch: jax.Array) -> jax.Array:
    return task.inputs(batch)[..., np.array(task.network.currents)]


def _arms(task: Task, batch: jax.Array) -> jax.Array:
    return jnp.array(task.network.arms)[task.labels(batch)]


def _is_healthy(task: Task, batch: jax.Array, time: Any) -> jax.Array:
    """[example, frame]: a faulty record, too, is healthy until its fault may show."""
    return (_arms(task, batch) == NO_ARM)[:, None] | (time < task.fact("hidden_until", batch)[:, None] - _SPREAD)
