"""The rule of a model that estimates a number, such as the distance to a line fault."""

import dataclasses
import math
from typing import Self

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.rule import Answer, Decision, Trained, converted
from hvdc_jax.decision.verdict import UNKNOWN, Verdict
from hvdc_jax.decision.windows import familiar_windows, window_logits
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.trees import Array

_COVERAGE = 0.9
_DISAGREEMENT = 4  # Half-widths between the estimates of one recording's windows: twice what their intervals allow.


@dataclasses.dataclass(frozen=True)
class EstimateRule:
    """Gives the median estimate of the windows that are like the training records, with a conformal interval.

    Attributes:
        aligned: Whether records must start at the same point on the wave as in training.
        coverage: The share of new records whose interval holds the truth. It is 0 before calibration.
        half_width: Of the interval.
        mean_error: The mean absolute error on held-out records.
        temperature: 1, since an estimate is not rescaled.
    """

    aligned: bool = False
    coverage: float = 0.0
    half_width: float = 0.0
    mean_error: float = 0.0
    temperature: float = 1.0

    def fitted(self, model: Trained, data: Dataset, rows: np.ndarray) -> Self:
        return self

    def calibrated(self, temperature: float, logits: np.ndarray, targets: np.ndarray, healthy: int | None) -> Self:
        """A new error is among the k smallest of n + 1 with the chance k / (n + 1). So few records promise less."""
        errors = np.sort(np.abs(logits[:, 0] - targets))
        rank = min(math.ceil(_COVERAGE * (len(errors) + 1)), len(errors))
        coverage = min(rank / (len(errors) + 1), _COVERAGE)
        return dataclasses.replace(
            self, coverage=coverage, half_width=float(errors[rank - 1]), mean_error=float(errors.mean())
        )

    def interval(self, estimates: Array) -> dict[str, Array]:
        """`low` and `high`, if it is calibrated."""
        return {"low": estimates - self.half_width, "high": estimates + self.half_width} if self.coverage else {}

    def shortest(self, model: Trained) -> int:
        return model.samples

    def decide(self, model: Trained, signals: np.ndarray, logits: np.ndarray | None = None) -> Decision:
        """The answer's one logit is the estimate."""
        starts, objections = familiar_windows(model, signals)
        if not len(starts):
            first = min(objections)
            answer = Answer(0, np.full(1, np.nan), first, first + model.samples - 1, first)
            return Decision(answer, reason=objections[first].reason)
        estimates = (window_logits(model, signals, starts) if logits is None else logits[None])[:, 0]
        median = np.median(estimates, keepdims=True)
        window = int(starts[np.abs(estimates - median).argmin()])
        answer = Answer(0, median, int(starts[0]), int(starts[-1]) + model.samples - 1, window)
        if self.coverage and np.ptp(estimates) > _DISAGREEMENT * self.half_width:
            span = f"{estimates.min():.4g} to {estimates.max():.4g} {model.label_unit}".rstrip()
            return Decision(answer, reason=f"its parts give {span}; cut it as the training records were cut")
        return Decision(answer)

    def diagnose(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> Verdict:
        origin, signals = converted(model, recording, channel_map, range(len(model.channels)), model.samples)
        answer, _, reason = self.decide(model, signals)
        start, end, shown = (
            round(origin + at / model.sample_rate, 9) for at in (answer.first, answer.last, answer.window)
        )
        bounds = {name: _rounded(bound) for name, bound in self.interval(answer.logits).items()}
        return Verdict(
            label=UNKNOWN if reason else _rounded(answer.logits),
            confidence=0.0 if reason else self.coverage,
            runners_up=(),
            reason=reason,
            start=start,
            end=end,
            signals=signals[answer.window : answer.window + model.samples].copy(),
            signals_start=shown,
            details={} if reason else {**bounds, **({"unit": model.label_unit} if model.label_unit else {})},
        )


def _rounded(estimate: np.ndarray) -> float:
    """To the digits that float32 holds."""
    return float(f"{estimate.item():.7g}")
