"""Which channels and times decided a verdict."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.diagnosis.model import Model
from hvdc_jax.training.method import record_scores, window_scores
from hvdc_jax.training.preprocessing import Preprocessing
from hvdc_jax.training.task import Variables

_SPANS = 50


def attribution(model: Model, signals: np.ndarray, target: int) -> np.ndarray:
    """[time, channel] shares, summing to 1, of the evidence for a class in one record.

    It is the slope of the class's log-odds, times the signal's distance from what the model takes as usual,
    smoothed over about a fiftieth of the record.
    """
    from scipy import ndimage

    preprocessing = model.method.preprocessing
    slope = np.asarray(_slope(model.network, preprocessing, model.window, model.variables, signals, target), float)
    envelope = model.require_calibrated()
    usual = envelope.centre if envelope.template is None else envelope.template
    size = np.abs(ndimage.gaussian_filter1d(slope * (signals - usual), len(signals) / _SPANS, axis=0))
    return size / (size.sum() or 1)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _slope(
    network: Any,
    preprocessing: Preprocessing,
    window: int,
    variables: Variables,
    signals: jax.Array,
    target: int,
) -> jax.Array:
    def log_odds(signals: jax.Array) -> jax.Array:
        scores = record_scores(window_scores(network, window, variables, preprocessing.decimate(signals[None])))[0]
        return scores[target] - jax.nn.logsumexp(jnp.where(jnp.arange(len(scores)) == target, -jnp.inf, scores))

    return jax.grad(log_odds)(signals)
