"""Temperature scaling, so that a confidence of 0.9 is right nine times in ten."""

import dataclasses

import numpy as np
from scipy import optimize, special

from hvdc_jax.data.dataset import Label

_LOG_TEMPERATURE_RANGE = (-12.0, 12.0)


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What the model's rule gave on held-out records.

    Attributes:
        right: The share that got their own label. "unknown" counts as wrong.
        records: How many were held out.
        never_held_out: The classes of which none was, since the model could not have learned them without it.
    """

    right: float
    records: int
    never_held_out: tuple[Label, ...] = ()

    @property
    def accuracy(self) -> float | None:
        """The share right, if every class was tested. Otherwise that share would hide the untested ones."""
        return None if self.never_held_out else self.right


def fit_temperature(logits: np.ndarray, answers: np.ndarray, targets: np.ndarray) -> float:
    """The temperature at which the mean confidence in the `answers` to [record, class] logits equals their accuracy.

    Unlike the likelihood, that is not ruled by a few mislabelled records. The accuracy is (right + 1/2) / (n + 1):
    n right answers do not prove certainty.
    """
    accuracy = (np.sum(answers == targets) + 0.5) / (len(targets) + 1)

    def overconfidence(log_temperature: float) -> float:
        chances = special.softmax(logits.astype(np.float64) / np.exp(log_temperature), axis=1)
        return chances[np.arange(len(answers)), answers].mean() - accuracy

    coldest, hottest = _LOG_TEMPERATURE_RANGE
    if overconfidence(coldest) <= 0 or overconfidence(hottest) >= 0:  # Ties, or answers no better than chance.
        return 1.0 if overconfidence(coldest) <= 0 else float(np.exp(hottest))
    return float(np.exp(optimize.brentq(overconfidence, coldest, hottest)))


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, over equal-width bins."""
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, confidence - right, bins)).sum() / len(right))
