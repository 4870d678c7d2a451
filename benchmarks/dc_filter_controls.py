"""Controls for the DC filter study: what the split, the event bits and the preprocessing are worth.

    python -m benchmarks.dc_filter_controls

Each row changes one thing in the `dc_filter_paper` config. All but the leaky one use that study's splits.
"""

import argparse
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import hvdc_jax as hj
from hvdc_jax.data.splits import repeated_splits
from hvdc_jax.study import metrics
from hvdc_jax.training.preprocessing import covering_starts

PROPORTION, WINDOW, WINDOWS = 0.2, 1000, 5


def as_windows(data: hj.Dataset) -> hj.Dataset:
    """Five random windows of each record as records of their own, so that a split leaks."""
    rows = np.repeat(np.arange(len(data)), WINDOWS)
    starts = np.random.default_rng(0).integers(0, data.signals.shape[1] - WINDOW + 1, len(rows))
    signals = np.stack([data.signals[row, start : start + WINDOW] for row, start in zip(rows, starts, strict=True)])
    return hj.Dataset.from_arrays(signals, data.labels[rows], data.sample_rate, data.channels)


def without_event_bits(data: hj.Dataset) -> hj.Dataset:
    kept = [index for index, name in enumerate(data.channels) if not name.startswith("SER")]
    return hj.Dataset.from_arrays(data.signals[..., kept], data.labels, data.sample_rate, np.array(data.channels)[kept])


def show(name: str, accuracy: Any, f1: Any) -> None:
    mean, spread = 100 * np.mean(accuracy), 100 * np.std(accuracy, ddof=1)
    print(f"{name:52} {mean:6.2f} +- {spread:4.2f} %   F1 {np.mean(f1):.4f}   {len(accuracy)} repeats", flush=True)


def on_window_means(name: str, model: Any, data: hj.Dataset, repeats: int) -> None:
    """A scikit-learn model on each window's channel means. A record's verdict averages its windows'."""
    starts = covering_starts(data.signals.shape[1], WINDOW)
    means = np.stack([data.signals[:, start : start + WINDOW].mean(1, dtype=float) for start in starts], axis=1)
    scores = []
    for train, test in repeated_splits(data, PROPORTION, repeats, seed=0):
        model.fit(np.concatenate(means[train]), np.repeat(data.targets[train], len(starts)))
        chances = model.predict_proba(np.concatenate(means[test])).reshape(len(test), len(starts), -1)
        scores.append(metrics.score(data.targets[test], chances.mean(1).argmax(1), None))
    show(name, [one["accuracy"] for one in scores], [one["f1"] for one in scores])


def simple_models(data: hj.Dataset, repeats: int) -> None:
    logarithm = FunctionTransformer(lambda means: np.log(means + 1e-4))
    regression = LogisticRegression(C=1e4, max_iter=1000)
    simple = {
        "Extra trees on window means": ExtraTreesClassifier(200, n_jobs=-1, random_state=0),
        "Logistic regression on window means": make_pipeline(StandardScaler(), regression),
        "Logistic regression on their logarithms": make_pipeline(logarithm, StandardScaler(), regression),
        "Linear discriminant on their logarithms": make_pipeline(
            logarithm, LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-7)
        ),
    }
    for name, model in simple.items():
        on_window_means(name, model, data, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=20)
    repeats = parser.parse_args().repeats
    hj.configure()
    data, paper = hj.simulate("dc_filter_paper"), hj.load_config("dc_filter_paper").settings.all.to_dict()
    controls = {
        "DRNCNN without the 0.9 rule": (lambda: data, {"max_correlation": 1.0}),
        "DRNCNN, min-max scaling alone": (lambda: data, {"knee": 0.0, "whitening": 0.0}),
        "DRNCNN without event bits": (lambda: without_event_bits(data), {}),
        "DRNCNN split by window (leaky)": (lambda: as_windows(data), {}),
    }
    for name, (records, changes) in controls.items():
        table = hj.sweep(
            records(), "drncnn", PROPORTION, repeats, settings={"all": paper | changes}, progress=False
        ).table
        show(name, table["accuracy"], table["f1"])
    simple_models(data, repeats)


if __name__ == "__main__":
    main()
