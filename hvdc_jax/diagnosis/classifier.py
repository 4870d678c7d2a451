"""Any method as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hvdc_jax.data.dataset import Dataset, Label, as_signals
from hvdc_jax.diagnosis.fitting import fit_once, train
from hvdc_jax.errors import require
from hvdc_jax.methods import table
from hvdc_jax.training.method import Method


class Classifier(ClassifierMixin, BaseEstimator):
    """Takes X as [record, time, channel] or [record, time], so `cross_val_score` and `GridSearchCV` work.

    Args:
        method: A name from the table of methods, or a `Method`.
        settings: Changes to its settings. A search may also name one as `settings__epochs`.
        seed: Of the initial weights and the batches.
        calibrate: Whether to calibrate `predict_proba`, which costs most methods five more fits. No label changes.
        channels: The channels' names, by which a method such as `arm_net` finds its own.
        sample_rate: In Hz.
        units: One for each channel, or one for all. With the two above, they let `model_` diagnose recordings.
        healthy: The label that means "no fault". By default, the one with a usual name.
    """

    def __init__(
        self,
        method: str | Method = table.DEFAULT,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        calibrate: bool = True,
        *,
        channels: Sequence[str] | None = None,
        sample_rate: float = 1.0,
        units: Sequence[str] | str | None = None,
        healthy: Label | None = None,
    ) -> None:
        self.method, self.settings, self.seed, self.calibrate = method, settings, seed, calibrate
        self.channels, self.sample_rate, self.units, self.healthy = channels, sample_rate, units, healthy

    def set_params(self, **params: Any) -> "Classifier":
        nested = {
            name.removeprefix("settings__"): params.pop(name) for name in list(params) if name.startswith("settings__")
        }
        super().set_params(**params)
        if nested:
            self.settings = {**(self.settings or {}), **nested}
        return self

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> "Classifier":
        signals, labels = validate_data(self, X, y, allow_nd=True)
        check_classification_targets(labels)
        require(len(np.unique(labels)) > 1, "y holds 1 class. Training needs at least 2 classes.")
        data = Dataset.from_arrays(
            signals, labels, self.sample_rate, self.channels, self.units, groups, healthy=self.healthy, regression=False
        )
        if self.calibrate:
            self.model_ = train(data, self.method, self.seed, settings=self.settings, progress=False)
        else:
            self.model_ = fit_once(data, table.resolve(self.method, self.settings), self.seed)
        self.classes_ = np.unique(labels)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        signals = validate_data(self, X, allow_nd=True, reset=False)
        return self.model_.predict_proba(as_signals(signals))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
