"""Which channels and times decided a verdict."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage, signal

from hvdc_jax.diagnosis.model import Model
from hvdc_jax.trees import Variables

_SPANS = 50
_PIECES = 4


def attribution(model: Model, signals: np.ndarray, target: int) -> np.ndarray:
    """[time, channel] shares, summing to 1, of the evidence for a class in one record.

    It is gradient times input: the gradient of the class's log-odds, times the signal's distance from what the
    model takes as usual, smoothed over about a fiftieth of the record.
    """

    def log_odds(variables: Variables, signals: jax.Array) -> jax.Array:
        logits = model.apply(variables, signals)
        if model.label_unit is not None:  # The evidence for an estimate is what moves it.
            return logits[0]
        return logits[target] - jax.nn.logsumexp(jnp.where(jnp.arange(len(logits)) == target, -jnp.inf, logits))

    gradient = np.asarray(jax.grad(log_odds, argnums=1)(model.variables, signals), float)
    usual = _usual(model, signals, target)
    size = np.abs(ndimage.gaussian_filter1d(gradient * (signals - usual), len(signals) / _SPANS, axis=0))
    return size / (size.sum() or 1)


def _usual(model: Model, signals: np.ndarray, target: int) -> np.ndarray:
    """What to compare a record with: for a fault, a healthy record brought into step with it piece by piece."""
    envelope = model.require_calibrated()
    if envelope.healthy is None or model.classes[target] == model.healthy or len(signals) < _PIECES:
        return envelope.centre if envelope.template is None else envelope.template
    if envelope.template is not None:
        return envelope.healthy
    weights = 1 / (envelope.healthy.var(axis=0, dtype=float) + envelope.floor**2)
    pieces = []
    for piece in np.array_split(signals.astype(float), _PIECES):
        wave = (piece - piece.mean(axis=0)) * weights
        start = signal.oaconvolve(envelope.healthy, wave[::-1], mode="valid", axes=0).sum(axis=1).argmax()
        pieces.append(envelope.healthy[start : start + len(piece)])
    return np.concatenate(pieces)
