"""Any method as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hvdc_jax.data.dataset import Dataset, as_signals
from hvdc_jax.diagnosis.fitting import fit_once, train
from hvdc_jax.methods import table
from hvdc_jax.training.method import Method


class Classifier(ClassifierMixin, BaseEstimator):
    """Takes X as [record, time, channel] or [record, time], so `cross_val_score` and `GridSearchCV` work.

    Args:
        method: A name from the table of methods, or a `Method`.
        settings: Changes to its settings. A search may also name one as `settings__epochs`.
        seed: Of the initial weights and the batches.
        calibrate: Whether to calibrate `predict_proba`, at the cost of five more fits. No label changes.
    """

    def __init__(
        self,
        method: str | Method = table.DEFAULT,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        calibrate: bool = True,
    ) -> None:
        self.method, self.settings, self.seed, self.calibrate = method, settings, seed, calibrate

    def set_params(self, **params: Any) -> "Classifier":
        nested = {
            name.removeprefix("settings__"): params.pop(name) for name in list(params) if name.startswith("settings__")
        }
        super().set_params(**params)
        if nested:
            self.settings = {**(self.settings or {}), **nested}
        return self

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> "Classifier":
        data = Dataset.from_arrays(X, y, sample_rate=1.0, groups=groups)
        if self.calibrate:
            self.model_ = train(data, self.method, self.seed, settings=self.settings, progress=False)
        else:
            self.model_ = fit_once(data, table.resolve(self.method, self.settings), self.seed)
        self.classes_ = self.model_.classes
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(as_signals(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
