"""The DC filter field model on unseen operating states, beside scikit-learn on the same records.

    python -m benchmarks.dc_filter_field

The model is the one that `hvdc-jax train --config=dc_filter_field` makes. Every test record goes through
`diagnose`, and "unknown" counts as wrong. All settings, the peers' too, were chosen on seed 1.
"""

import argparse
import dataclasses
import itertools
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import hvdc_jax as hj
from hvdc_jax.decision.calibration import calibration_error
from hvdc_jax.plants.dc_filter.measurement import TRANSFORMER_CHANNELS
from hvdc_jax.training.algebra import whitener

LOAD_BANDS = (0.1, 0.3, 0.5, 0.7, 1.0)
RESISTANCE_BANDS = (0.01, 0.1, 1, 10, 100)
# In seconds from the fault.
SPANS = ((-0.2, 0.2), (-0.2, 0.6), (-0.2, 1.3), (0.2, 0.3), (0.5, 0.6), (1.1, 1.2), (3.0, 3.1))
CHANNELS = 32
FLOOR = 1e-3  # Under the logarithms, in each channel's unit.


def features(data: hj.Dataset) -> np.ndarray:
    """Log means, log relative spreads over time, and the log ratio of each pair of filter currents."""
    smooth = data.signals.reshape(len(data), -1, 20, CHANNELS).mean(axis=2, dtype=float) + FLOOR
    means = np.log(smooth.mean(axis=1))
    spreads = np.log(smooth.std(axis=1) / smooth.mean(axis=1) + 0.003)
    ratios = [means[:, a] - means[:, b] for a, b in itertools.combinations(range(len(TRANSFORMER_CHANNELS)), 2)]
    return np.column_stack([means, spreads, *ratios])


def on_whitened_means(model: Any) -> Any:
    """Decorrelated log means give a dense model what ratios give a tree. Spreads only cost it accuracy."""
    means = FunctionTransformer(lambda x: x[:, :CHANNELS])
    return make_pipeline(means, StandardScaler(), Whitener(), model)


class Whitener(TransformerMixin, BaseEstimator):
    """Unlike PCA's whitening, it leaves small the directions that hold only sensor errors."""

    def fit(self, x: np.ndarray, y: Any = None) -> "Whitener":
        self.mixing_ = np.asarray(whitener(np.cov(x.T), noise=1e-3))
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        return x @ self.mixing_


def peers() -> dict[str, Any]:
    dense = {
        "linear discriminant": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-6),
        "quadratic discriminant": QuadraticDiscriminantAnalysis(reg_param=1e-3, tol=0),
        "logistic regression": LogisticRegression(C=100, max_iter=500),
        "support vectors": SVC(C=1e4, gamma=1e-3),
        "dense network": MLPClassifier((128, 128), alpha=0.03, max_iter=150, random_state=0),
    }
    return {name: on_whitened_means(model) for name, model in dense.items()} | {
        "extra trees": ExtraTreesClassifier(200, max_features=0.7, random_state=0),
        "gradient boosting": HistGradientBoostingClassifier(
            max_iter=150, max_features=0.2, l2_regularization=1.0, early_stopping=False, random_state=0
        ),
    }


def plain_detection(train: hj.Dataset, test: hj.Dataset) -> dict[str, float]:
    """The share of the test records that two rules without learning rightly call healthy or faulty."""

    def ratio(data: hj.Dataset) -> np.ndarray:
        difference, total = (data.signals[..., data.channels.index(name)].mean(axis=1) for name in ("DIFrms", "IZrms"))
        return difference / total

    is_faulty = test.labels != test.healthy
    # Midway, on a log scale, between the training records' two classes.
    limit = np.sqrt(
        ratio(train)[train.labels == train.healthy].max() * ratio(train)[train.labels != train.healthy].min()
    )
    has_flag = test.signals[..., [name.startswith("SER") for name in test.channels]].any(axis=(1, 2))
    return {
        "any flag": np.mean(has_flag == is_faulty),
        f"DIFrms / IZrms over {limit:.3f}": np.mean((ratio(test) > limit) == is_faulty),
    }


def verdicts(model: hj.Model, data: hj.Dataset) -> pd.DataFrame:
    seconds = np.arange(data.signals.shape[1]) / data.sample_rate
    recordings = (hj.Recording(seconds, values, data.channels, data.units) for values in data.signals)
    blank = dict.fromkeys(("section", "position", "position_low", "position_high"), np.nan)
    return pd.DataFrame(blank | model.diagnose(recording).to_dict() for recording in recordings)


def position_error(position: Any, section: Any, data: hj.Dataset) -> pd.Series:
    """For bank faults, in % of the bank. It is 100 where the answer does not name the right bank."""
    error = (data.meta["position"] - position).abs().where(data.meta["section"] == section, 100)
    return error.where(data.meta["position"].notna())


def marks(told: pd.DataFrame, data: hj.Dataset) -> pd.DataFrame:
    """A row per record. The position's columns are NaN outside the banks."""
    truth, healthy = data.meta["position"], data.labels == data.healthy
    known, right = told["reason"] == "", told["label"] == data.labels
    right_section = (told["section"] == data.meta["section"]) | right
    covered = right_section & (told["position_low"] <= truth) & (truth <= told["position_high"])
    return pd.DataFrame(
        {
            "label": right,
            "detection": known & ((told["label"] == data.healthy) == healthy),
            "section": right_section,
            "unknown": ~known,
            "covered": covered.astype(float).where(truth.notna()),
            "error": position_error(told["position"], told["section"], data),
            "width": (told["position_high"] - told["position_low"]).where(truth.notna()),
        }
    )


def summary(rows: pd.DataFrame) -> pd.Series:
    """Shares in %, then errors and widths in % of the bank."""
    shares = 100 * rows.drop(columns=["error", "width"]).mean()
    errors = {"median error": rows["error"].median(), "95 % error": rows["error"].quantile(0.95)}
    return pd.Series({"records": len(rows), **shares, **errors, "median width": rows["width"].median()})


def by_span(model: hj.Model, seed: int) -> pd.DataFrame:
    """Recordings that cover other times than the training records do."""
    data = hj.simulate("dc_filter_field", seed=seed, states=8, fault_time=0.2, stored_from=0.0, stored_until=3.3)
    rows = {}
    for span in SPANS:
        start, end = (round((0.2 + seconds) * data.sample_rate) for seconds in span)
        part = dataclasses.replace(data, signals=data.signals[:, start:end])
        rows["{} to {} s".format(*span)] = summary(marks(verdicts(model, part), part))
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="of the training records and the fit")
    parser.add_argument("--test_seed", type=int, default=2)
    parser.add_argument("--test_states", type=int, default=200, help="28 records each")
    flags = parser.parse_args()
    hj.configure()
    warnings.simplefilter("ignore", ConvergenceWarning)
    train = hj.simulate("dc_filter_field", seed=flags.seed)
    test = hj.simulate("dc_filter_field", seed=flags.test_seed, states=flags.test_states)
    if set(train.meta["operating_state"]) & set(test.meta["operating_state"]):
        parser.error("Training and test share operating states. Give two different seeds.")
    for rule, share in plain_detection(train, test).items():
        print(f"Healthy or faulty by {rule}: {100 * share:.2f} %")
    config = hj.load_config("dc_filter_field")
    model = hj.train(train, config.methods[0], flags.seed, settings=config.settings.all.to_dict())
    told = verdicts(model, test)
    table = marks(told, test)

    known, seen = features(train), features(test)
    hits = {}
    for name, peer in peers().items():
        started = time.process_time()
        hits[name] = peer.fit(known, train.labels).predict(seen) == test.labels
        print(f"{name:24} {100 * hits[name].mean():6.2f} %  {time.process_time() - started:4.0f} core-s", flush=True)
    best = max(hits, key=lambda name: hits[name].mean())  # Chosen on the test records, which favours the peers.
    table.insert(1, "best peer", hits[best])
    ours, theirs = (table["label"] & ~hits[best]).sum(), (~table["label"] & hits[best]).sum()
    print(f"Right for ours alone: {ours}; for {best} alone: {theirs}; p = {binomtest(ours, ours + theirs).pvalue:.2g}")
    in_bank = train.meta["position"].notna()
    trees = ExtraTreesRegressor(200, max_features=0.3, random_state=0)
    positions = trees.fit(known[in_bank], train.meta["position"][in_bank]).predict(seen)
    error = position_error(positions, test.meta["section"], test).median()
    print(f"Median position error of extra trees, on bank faults alone: {error:.2f} % of the bank")
    print(f"Our calibration error: {calibration_error(told['confidence'].to_numpy(), table['label'].to_numpy()):.3f}")

    print(summary(table).to_frame("all").T.round(2).to_string())
    for bands in (
        pd.cut(test.meta["power_pu"], LOAD_BANDS),
        pd.cut(test.meta["fault_resistance"], RESISTANCE_BANDS),
        test.meta["wiring"],
        test.meta["section"],
    ):
        print(table.groupby(bands, observed=True).apply(summary).round(2).to_string())
    print(by_span(model, flags.test_seed).round(2).to_string())
    confusions = pd.DataFrame({"true": test.labels, "told": told["label"]})[~table["label"]]
    print(confusions.value_counts().head(8).to_string(), told["reason"].value_counts().iloc[1:].to_string(), sep="\n")


if __name__ == "__main__":
    main()
