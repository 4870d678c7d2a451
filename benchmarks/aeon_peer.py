"""aeon's MiniRocket and MultiRocket, for `benchmarks.mmc_field`. It runs in an environment that has aeon.

    python benchmarks/aeon_peer.py SPLITS.npz PREDICTIONS.npz

The first file holds `test` signals, and `train_K` signals with `labels_K` for K from 0.
"""

import sys

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketClassifier

_AT_ONCE = 500  # MultiRocket makes 50,000 features of each record.


def main(source: str, target: str) -> None:
    splits, predictions = np.load(source), {}
    test = np.ascontiguousarray(splits["test"].swapaxes(1, 2))
    for k in range(sum(name.startswith("train_") for name in splits)):
        for name, kind in {"MiniRocket": MiniRocketClassifier, "MultiRocket": MultiRocketClassifier}.items():
            train = np.ascontiguousarray(splits[f"train_{k}"].swapaxes(1, 2))
            model = kind(random_state=k, n_jobs=-1).fit(train, splits[f"labels_{k}"])
            parts = [model.predict(test[first : first + _AT_ONCE]) for first in range(0, len(test), _AT_ONCE)]
            predictions[f"{name}_{k}"] = np.concatenate(parts)
    np.savez(target, **predictions)


if __name__ == "__main__":
    main(*sys.argv[1:])
