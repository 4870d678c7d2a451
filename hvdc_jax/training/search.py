"""Choosing among listed values of a training setting, such as several learning rates."""

import copy
import itertools
from collections.abc import Mapping

import jax
import numpy as np
from scipy import special

from hvdc_jax.settings import Settings


def candidates(settings: object) -> list[dict[str, float]]:
    """Every combination of the listed values; none if each setting has one value."""
    values = {name: getattr(settings, name) for name in getattr(settings, "SEARCHABLE", ())}
    lists = {name: value for name, value in values.items() if isinstance(value, tuple)}
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values()) if each]


def with_traced(settings: Settings, values: Mapping[str, jax.Array]) -> Settings:
    """A copy that holds one candidate's traced values, which the dataclass's own checks could not read."""
    settings = copy.copy(settings)
    vars(settings).update(values)
    return settings


def validation_loss(logits: np.ndarray, targets: np.ndarray, balanced: bool) -> tuple[float, float]:
    """The error rate on validation records, then their cross-entropy to break ties. Less is better.

    Of estimates, it is their squared error.
    """
    if logits.shape[1] == 1:
        return float(np.mean((logits[:, 0] - targets) ** 2)), 0.0
    weights = 1 / np.bincount(targets)[targets] if balanced else None
    losses = -special.log_softmax(logits, axis=1)[np.arange(len(targets)), targets]
    wrong = logits.argmax(axis=1) != targets
    return round(float(np.average(wrong, weights=weights)), 9), float(np.average(losses, weights=weights))
