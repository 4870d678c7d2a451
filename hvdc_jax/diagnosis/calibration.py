"""Temperature scaling, so that a confidence of 0.9 is right nine times in ten."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What cross-validation on the training records showed.

    Attributes:
        temperature: Logits are divided by it.
        accuracy: On the held-out records.
        records: How many were held out.
    """

    temperature: float
    accuracy: float
    records: int


def probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Softmax over the last axis, in float64."""
    with np.errstate(invalid="ignore"):  # The caller reports logits that overflowed.
        odds = np.exp((logits - logits.max(axis=-1, keepdims=True)).astype(np.float64) / temperature)
    return odds / odds.sum(axis=-1, keepdims=True)


def calibrate(logits: np.ndarray, targets: np.ndarray) -> Calibration:
    """Fits the temperature to held-out [record, class] logits.

    It makes the mean confidence equal the accuracy. Unlike the likelihood, that is not ruled by a few
    mislabelled records. The accuracy is (right + 1/2) / (n + 1): n right answers do not prove certainty.
    """
    right = logits.argmax(axis=1) == targets
    goal = (right.sum() + 0.5) / (len(right) + 1)
    low, high = -12.0, 12.0
    for _ in range(40):  # Confidence falls as the temperature rises, so bisection finds it.
        middle = (low + high) / 2
        too_sure = probabilities(logits, np.exp(middle)).max(axis=1).mean() > goal
        low, high = (middle, high) if too_sure else (low, middle)
    return Calibration(float(np.exp(low)), float(right.mean()), len(right))


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over equal-width bins."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, confidence - right, bins)).sum() / len(right))
