"""The loss of `arm_net`, term by term. Each term gives a loss per example, and judges each faulty arm by itself."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.mmc_names import SWITCHES
from hvdc_jax.models.arm_net import ArmFrames, ArmNet

_LEFT_OUT = -1e4  # A logit that gives an answer no weight.
_FILTER_SPREAD = 2e-3  # Seconds before first exposure, into which a recorder's filter may spread the fault.
# Some exposures leave no mark. These log-probabilities of that keep the network from learning such records by heart.
_UNSEEN_IN_FRAME = -3.0
_UNSEEN_IN_RECORD = -5.0
_UNSEEN_BY_ALARM = -2.2
_ALARM_MARGIN = 3.0  # Healthy scores are pushed this far under 0, and those of faults this far over.
_IN_TIME = 0.018  # Seconds from first exposure, by which an alarm should have come.
_AT_ONCE = 0.006
_AGE_KNOWN_FOR = 0.02  # Seconds after first exposure. Later, the exposure has left the network's reach.
# The weights of the terms. Those of the records, the frames and the false alarms are 1.
_GHOST_WEIGHT = 0.3
_IN_TIME_WEIGHT = 0.5
_AT_ONCE_WEIGHT = 0.1
_LASTING_WEIGHT = 0.1
_ONSET_WEIGHT = 0.01


class Truth(NamedTuple):
    """What is known of a batch. Each field broadcasts to [example, frame, arm], and times are in seconds."""

    time: jax.Array  # When each frame ends.
    is_faulty: jax.Array  # 1 in an arm that has an open switch.
    switch: jax.Array  # Its index, or NaN.
    onset: jax.Array
    hidden_until: jax.Array  # Before this the arm looks sound.
    shown_from: jax.Array  # From this to `shown_until` it should not.
    shown_until: jax.Array

    @property
    def looks_sound(self) -> jax.Array:
        return self.time < self.hidden_until - _FILTER_SPREAD

    @property
    def may_show(self) -> jax.Array:
        return self.time >= self.hidden_until

    @property
    def must_show(self) -> jax.Array:
        return (self.time >= self.shown_from) & (self.time < self.shown_until)

    @property
    def may_be_open(self) -> jax.Array:
        """Flags with a further axis of switches."""
        switch = self.switch[..., None]
        return (self.is_faulty[..., None] > 0) & (jnp.isnan(switch) | (switch == np.arange(len(SWITCHES))))


def total(network: ArmNet, frames: ArmFrames, truth: Truth) -> jax.Array:
    """The weighted sum of the terms."""
    since_exposure = truth.time - truth.shown_from
    is_timed = jnp.isfinite(truth.shown_from)
    return (
        record_loss(network.pooled(frames.evidence), truth)
        + frame_loss(frames.evidence, truth)
        + false_alarm_loss(frames.alarm, truth)
        + _GHOST_WEIGHT * ghost_loss(frames.alarm, truth)
        + _IN_TIME_WEIGHT * missed_alarm_loss(frames.alarm, truth.may_show & (~is_timed | (since_exposure < _IN_TIME)))
        + _AT_ONCE_WEIGHT * missed_alarm_loss(frames.alarm, truth.may_show & (since_exposure < _AT_ONCE))
        + _LASTING_WEIGHT * lapsing_alarm_loss(frames.alarm, truth)
        + _ONSET_WEIGHT * onset_loss(frames.age, truth, network.frame_time)
    )


def record_loss(pooled: jax.Array, truth: Truth) -> jax.Array:
    """The negative log-likelihood of a record's faults, from its [example, arm, switch] evidence."""
    return _negative_log_likelihood(pooled, truth.may_be_open[:, 0], _UNSEEN_IN_RECORD * truth.may_show.any(axis=1))


def frame_loss(evidence: jax.Array, truth: Truth) -> jax.Array:
    """The same in each frame, averaged over the frames."""
    is_allowed = truth.may_be_open & truth.may_show[..., None]
    return _negative_log_likelihood(evidence, is_allowed, _UNSEEN_IN_FRAME * truth.must_show).mean(axis=1)


def false_alarm_loss(alarm: jax.Array, truth: Truth) -> jax.Array:
    """Logistic loss of the highest score before any fault shows. One false frame is a false alarm."""
    is_healthy = truth.looks_sound.all(axis=2, keepdims=True)
    return jax.nn.softplus(jax.nn.logsumexp(jnp.where(is_healthy, alarm, _LEFT_OUT), axis=(1, 2)) + _ALARM_MARGIN)


def ghost_loss(alarm: jax.Array, truth: Truth) -> jax.Array:
    """Logistic loss of the highest score of a sound arm in the aftermath of another's fault."""
    is_ghost = truth.looks_sound & ~truth.looks_sound.all(axis=2, keepdims=True)
    return jax.nn.softplus(jax.nn.logsumexp(jnp.where(is_ghost, alarm, _LEFT_OUT), axis=(1, 2)) - _ALARM_MARGIN)


def missed_alarm_loss(alarm: jax.Array, counts: jax.Array) -> jax.Array:
    """Logistic loss of each faulty arm's highest score among the frames that count. One frame is enough."""
    best = jax.nn.logsumexp(jnp.where(counts, alarm, _LEFT_OUT), axis=1) - _ALARM_MARGIN
    return jnp.sum((jax.nn.softplus(best) - jnp.logaddexp(best, _UNSEEN_BY_ALARM)) * counts.any(axis=1), axis=1)


def lapsing_alarm_loss(alarm: jax.Array, truth: Truth) -> jax.Array:
    """Logistic loss of every frame while a fault shows, so that one which began long ago raises an alarm too."""
    return jnp.sum(jax.nn.softplus(-alarm) * truth.must_show, axis=2).mean(axis=1)


def onset_loss(age: jax.Array, truth: Truth, frame_time: float) -> jax.Array:
    """The mean absolute error of a fault's age, in frames, while its first exposure is within reach."""
    is_timed = truth.may_show & (truth.time < truth.hidden_until + _AGE_KNOWN_FOR) & (truth.onset >= 0)
    error = age - (truth.time - jnp.nan_to_num(truth.onset)) / frame_time
    return jnp.sum(jnp.abs(error) * is_timed, axis=(1, 2)) * frame_time / _AGE_KNOWN_FOR


def _negative_log_likelihood(evidence: jax.Array, is_allowed: jax.Array, unseen: jax.Array) -> jax.Array:
    """From [..., arm, switch] evidence. Each faulty arm vies with "healthy" and the sound arms, but not with another.

    Its right answers are the switches that the facts allow, and "healthy" at the [..., arm] log-weight `unseen`.
    """
    is_faulty, by_arm = is_allowed.any(axis=-1), jax.nn.logsumexp(evidence, axis=-1)
    rivals = jax.nn.softplus(jax.nn.logsumexp(jnp.where(is_faulty, _LEFT_OUT, by_arm), axis=-1))
    right = jnp.logaddexp(jax.nn.logsumexp(jnp.where(is_allowed, evidence, _LEFT_OUT), axis=-1), unseen)
    of_faults = jnp.sum((jnp.logaddexp(by_arm, rivals[..., None]) - right) * is_faulty, axis=-1)
    return jnp.where(is_faulty.any(axis=-1), of_faults, rivals)
